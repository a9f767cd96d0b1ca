//! Backups, restores, and a ledger that comes back from an old disk.

use std::fs;

use plimsoll_proto::v1::{GetCheckpointRequest, ReportCheckpointRequest};
use plimsoll_tests::{
    Backend, Promises, Registry, Traffic, User, Witness,
    documents::{hash, key, seal, signed, superseding},
    receipt,
    records::{NULL, with_plan},
};
use plimsoll_tlog::{Checkpoint, LogSigner, TreeHead};
use tonic::Code;

use crate::{copy, edit_journal, rounds, write};

plimsoll_tests::on_both_backends!(
    a_backup_taken_under_load_restores_and_catches_up_from_a_mirror,
    a_mirror_alone_gives_back_the_very_journal,
    a_validator_that_has_seen_more_halts_a_stale_ledger,
    a_witness_that_has_seen_more_halts_it_at_start_or_when_it_is_back,
    a_client_or_an_auditor_that_has_seen_more_halts_it,
    nothing_but_the_logs_own_signature_halts_it,
);

pub(crate) async fn checkpoint(registry: &Registry) -> String {
    registry.await_serving().await;
    registry
        .client(0)
        .get_checkpoint(GetCheckpointRequest {})
        .await
        .unwrap()
        .into_inner()
        .checkpoint
}

/// Keeps the newest checkpoint in `newest` and a mirror in `mirror/`, and loses the data directory and
/// any database.
pub(crate) async fn lose_the_disk(registry: &mut Registry) {
    fs::write(registry.path("newest"), checkpoint(registry).await).unwrap();
    let mirror = format!("audit --mirror {}", registry.path("mirror").display());
    User::of(registry, &key(2)).json(&mirror, 0);
    registry.ledger.kill();
    fs::rename(registry.path("data"), registry.path("lost")).unwrap();
    registry.database.as_ref().inspect(|it| it.copy("template0", "log"));
    registry.restart_validators();
}

/// It takes no write, serves reads, and has signed nothing but what it had signed before.
pub(crate) async fn assert_halted(registry: &Registry, promises: &Promises) {
    let journal = fs::read(registry.path("data/journal")).unwrap();
    registry.await_serving().await;
    let refusal = registry.client(0).submit(signed(&seal("new"), &key(1))).await.unwrap_err();
    assert_eq!(refusal.code(), Code::FailedPrecondition);
    assert!(refusal.message().contains("the log is halted"));
    let replay =
        registry.client(0).submit(promises.replies[0].0.clone()).await.unwrap().into_inner();
    assert!(replay.duplicate && promises.checkpoints.contains(&replay.checkpoint));
    assert!(promises.checkpoints.contains(&checkpoint(registry).await));
    assert!(fs::read(registry.path("data/journal")).unwrap() == journal);
    registry.refused("fsck", "the log is halted");
}

async fn a_backup_taken_under_load_restores_and_catches_up_from_a_mirror(backend: Backend) {
    let mut registry = Registry::backed_by(backend, 1);
    let traffic = Traffic::start(&registry, Promises::default(), 16, 50);
    for _ in 0..rounds(3, 30) {
        traffic.advance(rounds(50, 500), || ()).await;
        registry.done("backup --to backup");
        assert!(registry.done("fsck").contains("A ledger is using the index"));
    }
    traffic.advance(50, || ()).await;
    let promises = traffic.stop().await;
    lose_the_disk(&mut registry).await;
    registry.done("fsck --data backup");
    registry.refused("fsck --data backup --checkpoint newest", "does not contain the checkpoint");
    registry.refused("serve --data backup --listen 127.0.0.1:0", "is a backup");

    // Alone, the backup audits clean, and stays read-only across restarts.
    registry.refused("restore --from backup --checkpoint newest", "so it is read-only");
    for _ in 0..2 {
        registry.restart_ledger().unwrap();
        assert_halted(&registry, &promises).await;
    }
    User::of(&registry, &key(2)).json("audit", 0);
    registry.refused("restore --mirror mirror --checkpoint newest", "another ledger is using");
    registry.ledger.kill();
    registry.refused("restore --from backup --checkpoint newest", "is not empty");
    registry.refused("rotate-key", "the log is halted");

    registry.done("restore --mirror mirror --checkpoint newest");
    registry.restart_ledger().unwrap();
    write(&registry, promises, 20).await.judge(&registry).unwrap();
    registry.done("backup --to backup");
}

async fn a_mirror_alone_gives_back_the_very_journal(backend: Backend) {
    let mut registry = Registry::backed_by(backend, 1);
    fs::write(
        registry.path("teams.toml"),
        format!("[[team]]\nname = 't'\nkeys = ['{}']", key(1).public_key()),
    )
    .unwrap();
    registry.restart_ledger_under(&["env", "PLIMSOLL_POLICY=teams.toml"]).unwrap();
    let user = with_plan(User::of(&registry, &key(1)), &[]);
    user.write("old.json", seal("Claim").to_string());
    user.write("new.json", superseding("Claim", &seal("Claim")).to_string());
    for line in [
        "seal old.json",
        "run new.json --results out.jsonl -- printf '{\"acc\": 1}\\n%.0s' 1 2 3 4 >out.jsonl",
        "record new plan.yaml --out r.json",
        "record publish r.json",
        &format!("record add r.json result {NULL} --evidence counts.csv"),
        "record add r.json evaluation",
        "record publish r.json --out receipt.json",
    ] {
        user.json(line, 0);
    }
    lose_the_disk(&mut registry).await;
    let restore =
        format!("restore --mirror mirror --checkpoint {}", user.path("receipt.json").display());

    // A mirror that is damaged gives what it can, and a sound one the rest.
    copy(&registry, "mirror", "sound");
    let documents = crate::files(&registry.path("mirror/document"));
    fs::write(&documents[0], "{}").unwrap();
    registry.refused(&restore, "lacks the document of entry");
    registry.refused("fsck", "the log is halted");
    copy(&registry, "sound", "mirror");
    registry.done(&restore);
    assert!(
        fs::read(registry.path("data/journal")).unwrap()
            == fs::read(registry.path("lost/journal")).unwrap()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_is_never_made_worse_and_a_bad_one_is_never_restored() {
    let (mut registry, other) = (Registry::start(1), Registry::start(1));
    let promises = write(&registry, Promises::default(), 10).await;
    let twin = registry.twin();
    write(&registry, promises.clone(), 10).await;
    registry.done("backup --to backup");
    let (backup, sound) =
        (registry.path("backup"), fs::read(registry.path("backup/journal")).unwrap());
    let elsewhere = format!("backup --to {}", backup.display());
    other.refused(&elsewhere, "a backup of another log");
    twin.refused(&elsewhere, "has more than the log");
    twin.client(0).submit(signed(&seal("fork"), &key(1))).await.unwrap();
    twin.refused(&elsewhere, "of another history");
    registry.refused("backup --to secrets", "neither empty nor a backup");
    assert!(fs::read(backup.join("journal")).unwrap() == sound);

    fs::write(registry.path("foreign"), checkpoint(&other).await).unwrap();
    fs::write(registry.path("forked"), checkpoint(&twin).await).unwrap();
    let newest = checkpoint(&registry).await;
    lose_the_disk(&mut registry).await;
    registry.refused("restore --from backup --checkpoint foreign", "is no checkpoint of");
    registry
        .refused("restore --from backup --checkpoint secrets/log.vkey", "neither a checkpoint nor");
    registry.refused(
        "restore --from backup --checkpoint newest --checkpoint forked --data a",
        "read-only",
    );
    fs::write(registry.path("newest"), format!("\u{feff}{}\r\n", newest.replace('\n', " \r\n")))
        .unwrap();
    fs::write(backup.join("journal"), &sound[..sound.len() - 100]).unwrap();
    registry.refused("fsck --data backup", "the backup is damaged");
    registry.refused("restore --from backup --checkpoint newest --data b", "the backup is damaged");
    registry.refused("serve --data b --listen 127.0.0.1:0", "holds no log");
    fs::write(backup.join("journal"), &sound).unwrap();
    registry.done("restore --from backup --checkpoint newest");
}

/// A registry that has acknowledged more than the copy in `old/` has.
async fn outgrown(registry: &mut Registry) -> Promises {
    registry.await_serving().await;
    let promises = write(registry, Promises::default(), 10).await;
    registry.ledger.terminate();
    copy(registry, "data", "old");
    registry.database.as_ref().inspect(|it| it.copy("log", "old"));
    registry.restart_ledger().unwrap();
    write(registry, promises, 10).await
}

fn roll_back(registry: &mut Registry) {
    registry.ledger.kill();
    copy(registry, "old", "data");
    registry.database.as_ref().inspect(|it| it.copy("old", "log"));
}

async fn a_validator_that_has_seen_more_halts_a_stale_ledger(backend: Backend) {
    let mut registry = Registry::backed_by(backend, 1);
    let promises = outgrown(&mut registry).await;
    // The second time, the validator has last seen the stale checkpoint.
    for _ in 0..2 {
        roll_back(&mut registry);
        registry.restart_ledger().unwrap();
        assert_halted(&registry, &promises).await;
        assert!(registry.ledger.log().contains("writes are halted: a validator has a checkpoint"));
    }
    registry.restart_validators();
    registry.restart_ledger().unwrap();
    assert_halted(&registry, &promises).await;
}

async fn a_witness_that_has_seen_more_halts_it_at_start_or_when_it_is_back(backend: Backend) {
    let mut registry = Registry::backed_by(backend, 1);
    let mut witness = Witness::start("w", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    let promises = outgrown(&mut registry).await;
    let auditor = User::of(&registry, &key(2));
    auditor.write("policy", witness.policy());
    auditor.json("audit --trust policy", 0);
    for is_down in [false, true] {
        roll_back(&mut registry);
        registry.restart_validators();
        if is_down {
            witness.process.kill();
        }
        registry.restart_ledger().unwrap();
        assert_eq!(registry.ledger.log().contains("the witness w has a checkpoint"), !is_down);
        witness.restart().unwrap();
        registry.ledger.await_log("the witness w has a checkpoint");
        assert_halted(&registry, &promises).await;
    }
}

async fn a_client_or_an_auditor_that_has_seen_more_halts_it(backend: Backend) {
    let mut registry = Registry::backed_by(backend, 1);
    let promises = outgrown(&mut registry).await;
    let user = User::of(&registry, &key(1));
    user.write("seal.json", seal("new").to_string());
    user.json("audit", 0);
    for (line, code) in [("seal seal.json", 3), ("audit", 1)] {
        roll_back(&mut registry);
        registry.restart_validators();
        registry.restart_ledger().unwrap();
        user.json(line, code);
        assert_halted(&registry, &promises).await;
    }
}

async fn nothing_but_the_logs_own_signature_halts_it(backend: Backend) {
    let registry = Registry::backed_by(backend, 1);
    let promises = write(&registry, Promises::default(), 10).await;
    let report = async |checkpoint: String| {
        let reported =
            registry.client(0).report_checkpoint(ReportCheckpointRequest { checkpoint }).await;
        reported.map(|it| it.into_inner().reproduced).map_err(|it| it.code())
    };
    let own = checkpoint(&registry).await;
    let head = Checkpoint::unverified(&own).unwrap().head;
    let stranger = LogSigner::new(registry.log_key.name(), key(3)).unwrap();
    for forged in [
        Checkpoint::sign(&TreeHead { size: u64::MAX, ..head }, &stranger),
        own.replacen(&format!("\n{}\n", head.size), "\n1000000\n", 1),
        String::new(),
    ] {
        assert_eq!(report(forged).await, Err(Code::InvalidArgument));
    }
    for earlier in promises.checkpoints.clone() {
        assert_eq!(report(earlier).await, Ok(true));
    }
    write(&registry, promises, 10).await.judge(&registry).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_validator_that_has_only_served_a_receipt_halts_it_too() {
    let mut registry = Registry::start(1);
    let promises = outgrown(&mut registry).await;
    registry.add_validator("secrets/validator.token");
    receipt(&mut registry.client(1), hash(&seal("common"))).await.unwrap();
    roll_back(&mut registry);
    let remembering = registry.validators.pop().unwrap();
    registry.restart_validators();
    registry.validators.push(remembering);
    registry.restart_ledger().unwrap();
    registry.ledger.await_log("writes are halted: a validator");
    assert_halted(&registry, &promises).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn catching_up_with_one_checkpoint_does_not_pass_over_another() {
    let mut registry = Registry::start(1);
    let twin = registry.twin();
    twin.client(0).submit(signed(&seal("fork"), &key(1))).await.unwrap();
    let forked = checkpoint(&twin).await;
    outgrown(&mut registry).await;
    lose_the_disk(&mut registry).await;
    roll_back(&mut registry);
    registry.restart_ledger().unwrap();
    registry.await_serving().await;
    for checkpoint in [forked, fs::read_to_string(registry.path("newest")).unwrap()] {
        registry.client(0).report_checkpoint(ReportCheckpointRequest { checkpoint }).await.unwrap();
    }
    registry.ledger.kill();
    registry.refused(
        "restore --mirror mirror --checkpoint newest",
        "checkpoint of size 2, so it is read-only",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ledger_whose_directory_is_replaced_writes_no_more_into_the_old_one() {
    let registry = Registry::start(1);
    let promises = write(&registry, Promises::default(), 5).await;
    registry.done("backup --to backup");
    fs::write(registry.path("newest"), checkpoint(&registry).await).unwrap();
    fs::rename(registry.path("data"), registry.path("aside")).unwrap();
    registry.done("restore --from backup --checkpoint newest");
    let promises = write(&registry, promises, 5).await;
    assert!(registry.ledger.log().contains("the journal has been replaced"));
    fs::write(registry.path("newest"), checkpoint(&registry).await).unwrap();
    registry.done("fsck --checkpoint newest");
    promises.judge(&registry).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_stands_in_for_a_damaged_part_of_the_log_and_takes_the_rest() {
    let mut registry = Registry::start(1);
    let promises = write(&registry, Promises::default(), 5).await;
    registry.done("backup --to backup");
    let promises = write(&registry, promises, 5).await;
    fs::write(registry.path("newest"), checkpoint(&registry).await).unwrap();
    registry.ledger.terminate();
    edit_journal(&registry, |bytes| bytes[900] ^= 1);
    registry.refused("backup --to backup", "It is whole, but the log needs restoring from it");
    fs::remove_dir_all(registry.path("data")).unwrap();
    registry.done("restore --from backup --checkpoint newest");
    registry.restart_ledger().unwrap();
    write(&registry, promises, 5).await.judge(&registry).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_ledger_logs_no_change_of_teams_before_a_validator_has_spoken() {
    let mut registry = Registry::start(1);
    let promises = outgrown(&mut registry).await;
    roll_back(&mut registry);
    registry.validators[0].signal(rustix::process::Signal::STOP);
    let teams = |name| {
        format!(
            "unlisted_keys = 'allow'\n[[team]]\nname = '{name}'\nkeys = ['{}']",
            key(2).public_key()
        )
    };
    fs::write(registry.path("teams.toml"), teams("a")).unwrap();
    registry.restart_ledger_under(&["env", "PLIMSOLL_POLICY=teams.toml"]).unwrap();
    fs::write(registry.path("teams.toml"), teams("b") + "\n[[team]]\nname = 'c'\nkeys = []")
        .unwrap();
    registry.ledger.await_log("reloaded");
    registry.validators[0].signal(rustix::process::Signal::CONT);
    registry.ledger.await_log("writes are halted");
    assert_halted(&registry, &promises).await;
}
