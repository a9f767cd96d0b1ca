//! Times the commands of users and operators.

use std::fs;

use plimsoll_tests::{Registry, User, documents::seal};

use crate::timing::{RUNS, median};

/// `#` stands for the number of the run.
const QUICK: [&str; 16] = [
    "init --out #.yaml",
    "check seal.json",
    "hash --dataset #.jsonl",
    "results #.jsonl",
    "history seal.json --out receipt.json",
    "verify receipt.json",
    "verify receipt.json --offline",
    "report receipt.json --out report.html",
    "verify report.html --offline",
    "list",
    "list --name first",
    "list --verdict PASS",
    "seal #.json",
    "attest #.json #.jsonl",
    "run #.json --results out.jsonl -- cp #.jsonl out.jsonl",
    "keygen --key #.key",
];

/// Logs what the reads look for. Entries at the start of a log have its longest proofs, and are the
/// last that a search comes to.
pub(crate) fn prepare(user: &User) {
    user.write("seal.json", seal("first").to_string());
    for run in 0..RUNS {
        user.write(&format!("{run}.json"), seal(&format!("late-{run}")).to_string());
        user.write(&format!("{run}.jsonl"), "{\"acc\": 1}\n".repeat(4));
    }
    for _ in 0..3 {
        user.json("run seal.json --results out.jsonl -- cp 0.jsonl out.jsonl", 0);
    }
}

pub(crate) async fn time_quick(user: &User) {
    for command in QUICK {
        let mut lines = (0..).map(|run| command.replace('#', &run.to_string()));
        median(&format!("`{command}`"), RUNS, async || user.json(&lines.next().unwrap(), 0)).await;
    }
}

/// Those that read the whole log.
pub(crate) async fn time_slow(registry: &mut Registry, user: &User) {
    for command in ["audit", "audit", "audit --mirror copy", "audit copy"] {
        median(&format!("`{command}`"), 1, async || user.json(command, 0)).await;
    }
    for command in ["fsck", "backup --to backup"] {
        median(&format!("`plimsoll-ledger {command}`"), 1, async || registry.done(command)).await;
    }
    registry.ledger.kill();
    if let Some(database) = &registry.database {
        database.copy("template0", "log");
        let restore = format!(
            "restore --data moved --from backup --checkpoint {}",
            user.path("copy/checkpoint").display()
        );
        median("`plimsoll-ledger restore` into an empty database", 1, async || {
            registry.done(&restore)
        })
        .await;
        fs::remove_dir_all(registry.path("data")).unwrap();
        return median("a new replica, until it leads", 1, async || {
            registry.restart_ledger().unwrap()
        })
        .await;
    }
    fs::remove_dir_all(registry.path("data/index")).unwrap();
    median("a start with no index", 1, async || registry.restart_ledger().unwrap()).await;
}
