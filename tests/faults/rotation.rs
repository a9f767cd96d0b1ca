//! Changes of the log's key.

use std::fs;

use plimsoll_canon::SigningKey;
use plimsoll_proto::v1::ReportCheckpointRequest;
use plimsoll_tests::{
    Backend, Promises, Registry, User, Witness,
    documents::{key, seal},
};
use plimsoll_tlog::{Checkpoint, Hash, LogKey, LogSigner, TreeHead};
use serde_json::Value;

use crate::{
    copy,
    restores::{assert_halted, checkpoint, lose_the_disk},
    write,
};

plimsoll_tests::on_both_backends!(
    both_keys_sign_until_the_witness_has_switched_and_old_receipts_verify,
    a_change_that_is_cut_short_is_finished_by_the_next_run_and_logged_once,
    after_a_leak_true_receipts_are_refreshed_and_the_thiefs_are_not,
);

fn rotate(registry: &mut Registry, line: &str) -> LogKey {
    registry.ledger.terminate();
    let printed = registry.done(line);
    assert_eq!(printed, fs::read_to_string(registry.path("secrets/log.vkey")).unwrap());
    registry.restart_ledger().unwrap();
    printed.trim().parse().unwrap()
}

async fn signers(registry: &Registry, keys: &[LogKey]) -> Vec<bool> {
    let note = checkpoint(registry).await;
    keys.chunks(1).map(|key| Checkpoint::verify(&note, key).is_ok()).collect()
}

async fn both_keys_sign_until_the_witness_has_switched_and_old_receipts_verify(backend: Backend) {
    let mut registry = Registry::backed_by(backend, 1);
    let mut witness = Witness::start("w", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    let promises = write(&registry, Promises::default(), 20).await;
    registry.done("backup --to backup");
    registry.refused("rotate-key", "another ledger is using");
    let keys = [registry.log_key.clone(), rotate(&mut registry, "rotate-key")];
    let promises = write(&registry, promises, 20).await;
    assert_eq!(signers(&registry, &keys).await, [true, true]);
    let audit = |registry: &Registry, policy: String| {
        let auditor = User::of(registry, &key(2)).set("PLIMSOLL_LOG_KEY", "");
        auditor.write("policy", policy);
        auditor.json("audit --trust policy", 0)["notes"].to_string()
    };
    assert!(audit(&registry, witness.policy()).contains(&format!("key became {}", keys[1])));

    registry.ledger.terminate();
    registry.refused("rotate-key", "the last change is not finished");
    witness.log = keys[1].clone();
    witness.restart().unwrap();
    fs::remove_file(registry.path("secrets/log.old.key")).unwrap();
    registry.restart_ledger().unwrap();
    let promises = write(&registry, promises, 20).await;
    assert_eq!(signers(&registry, &keys).await, [false, true]);
    audit(&registry, witness.policy());
    promises.judge_under(&registry, &keys).unwrap();
    let reader = User::of(&registry, &key(2));
    reader.write("old.json", &promises.receipts[0]);
    reader.json("verify old.json --offline", 0);
    reader.json(&format!("verify old.json --log-key {} --log-key {}", keys[0], keys[1]), 0);

    // A backup from before the change takes the change from a mirror.
    registry.log_key = keys[1].clone();
    lose_the_disk(&mut registry).await;
    registry.done("restore --data alone --mirror mirror --checkpoint newest");
    registry.done("restore --from backup --mirror mirror --checkpoint newest");
    registry.done("backup --data alone --to backup");
    registry.restart_ledger().unwrap();
    write(&registry, promises, 10).await.judge_under(&registry, &keys).unwrap();
}

async fn a_change_that_is_cut_short_is_finished_by_the_next_run_and_logged_once(backend: Backend) {
    let mut registry = Registry::backed_by(backend, 1);
    let promises = write(&registry, Promises::default(), 5).await;
    fs::write(registry.path("secrets/log.next.key"), key(8).to_pem()).unwrap();
    copy(&registry, "secrets", "before");
    let keys = [registry.log_key.clone(), rotate(&mut registry, "rotate-key")];
    assert!(keys[1] == *LogSigner::new(keys[0].name(), key(8)).unwrap().public());
    let changed = checkpoint(&registry).await;
    for has_renamed in [false, true] {
        copy(&registry, "before", "secrets");
        if has_renamed {
            fs::rename(registry.path("secrets/log.key"), registry.path("secrets/log.old.key"))
                .unwrap();
        }
        registry.restart_ledger().unwrap();
        assert_eq!(checkpoint(&registry).await, changed);
        assert!(rotate(&mut registry, "rotate-key") == keys[1]);
        assert_eq!(checkpoint(&registry).await, changed);
    }
    promises.judge_under(&registry, &keys).unwrap();

    copy(&registry, "before", "secrets");
    fs::remove_file(registry.path("secrets/log.next.key")).unwrap();
    assert!(registry.restart_ledger().unwrap_err().contains("is not the key of the log"));
}

async fn after_a_leak_true_receipts_are_refreshed_and_the_thiefs_are_not(backend: Backend) {
    let mut registry = Registry::backed_by(backend, 1);
    let mut witness = Witness::start("w", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    let promises = write(&registry, Promises::default(), 5).await;
    let (thief, author) =
        (registry.twin(), User::of(&registry, &key(1)).set("PLIMSOLL_LOG_KEY", ""));
    author.write("policy", witness.policy());
    author.write("seal.json", seal("a").to_string());
    let sealed = author.json("seal seal.json --out receipt.json --trust policy", 0);
    author.json("audit --trust policy --mirror copy", 0);
    let accomplice = User::of(&thief, &key(1));
    accomplice.write("seal.json", seal("backdated").to_string());
    accomplice.json("seal seal.json --out forged.json", 0);
    let promises = Promises { checkpoints: [checkpoint(&registry).await].into(), ..promises };

    // The thief can halt the log, and only a change of keys that owns up to it ends that.
    let stolen = fs::read_to_string(registry.path("secrets/log.key")).unwrap();
    let stolen = LogSigner::new(registry.log_key.name(), SigningKey::from_pem(&stolen).unwrap());
    let forged = Checkpoint::sign(&TreeHead { size: 1000, root: Hash::empty() }, &stolen.unwrap());
    let report = ReportCheckpointRequest { checkpoint: forged };
    assert!(
        !registry.client(0).report_checkpoint(report.clone()).await.unwrap().get_ref().reproduced
    );
    assert_halted(&registry, &promises).await;
    registry.done("backup --to backup");
    let keys = [registry.log_key.clone(), rotate(&mut registry, "rotate-key --leaked")];
    registry.done("backup --to backup");
    registry.done("fsck --data backup");
    assert!(
        !registry.path("secrets/log.old.key").exists()
            && crate::files(&registry.path("data/halted")).is_empty()
    );
    assert_eq!(signers(&registry, &keys).await, [false, true]);
    registry.client(0).report_checkpoint(report).await.unwrap_err();
    witness.log = keys[1].clone();
    witness.restart().unwrap();

    let reader = author.set("PLIMSOLL_TRUST", "policy");
    reader.write("policy", witness.policy());
    assert!(
        reader.run("verify receipt.json").stdout.contains("`plimsoll history` with this receipt")
    );
    reader.json("history receipt.json --out receipt.json", 0);
    let dated = |report: &Value| report["log"]["existed_by"].as_str().unwrap().to_owned();
    assert_eq!(dated(&reader.json("verify receipt.json --offline", 0)), dated(&sealed));
    reader.write("forged.json", accomplice.read("forged.json"));
    reader.refused("history forged.json", "does not contain its checkpoint");
    let notes = reader.json("audit --mirror copy", 0)["notes"].to_string();
    assert!(
        notes.contains("has leaked")
            && notes.contains("disowns a checkpoint under it, of size 1000")
    );
    reader.write("seal.json", seal("b").to_string());
    reader.json("seal seal.json", 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_from_before_a_change_is_known_by_the_secrets_and_harms_none_of_them() {
    let mut registry = Registry::start(1);
    write(&registry, Promises::default(), 5).await;
    registry.done("backup --to backup");
    lose_the_disk(&mut registry).await;
    copy(&registry, "lost", "data");
    rotate(&mut registry, "rotate-key");
    let key = fs::read(registry.path("secrets/log.key")).unwrap();
    for line in [
        "serve --data lost --listen 127.0.0.1:0",
        "rotate-key --data lost --leaked",
        "restore --data a --from backup --checkpoint newest",
        "restore --data b --mirror mirror --checkpoint newest",
    ] {
        registry.refused(line, "log.key is newer than the log");
    }
    assert!(fs::read(registry.path("secrets/log.key")).unwrap() == key);
}
