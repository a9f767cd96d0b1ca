//! The ledger across restarts, with its files as a crash or an operator may leave them.

use std::fs;

use plimsoll_tests::{
    Backend, Process, Ran, Registry, User,
    documents::{attestation, hash, key, seal, start, superseding},
};

use crate::{receipt, submit};

plimsoll_tests::on_both_backends!(
    the_log_goes_on_after_a_torn_write_or_the_loss_of_its_index,
    damage_to_acknowledged_data_is_never_served_or_cut_off,
    a_journal_that_is_behind_its_index_stops_the_ledger,
);

/// A registry with a history in it, and a user who holds its receipt.
async fn with_history(backend: Backend) -> (Registry, User) {
    let registry = Registry::backed_by(backend, 1);
    registry.await_serving().await;
    let (client, old) = (registry.client(0), seal("claim"));
    let new = superseding("claim", &old);
    for document in [&old, &new, &start(hash(&new), 1), &attestation(hash(&new), 1, "1")] {
        submit(&client, document).await.unwrap();
    }
    let user = User::of(&registry, &key(1));
    user.write("receipt.json", receipt(&client, hash(&new)).await);
    (registry, user)
}

fn edit(registry: &Registry, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(registry.path(name)).unwrap();
    change(&mut bytes);
    fs::write(registry.path(name), bytes).unwrap();
}

async fn the_log_goes_on_after_a_torn_write_or_the_loss_of_its_index(backend: Backend) {
    let (mut registry, user) = with_history(backend).await;
    let mishaps: [fn(&Registry); 4] = [
        |_| {},
        |registry| edit(registry, "data/journal", |journal| journal.extend_from_within(..300)),
        |registry| fs::remove_dir_all(registry.path("data/index")).unwrap(),
        |registry| {
            edit(registry, "data/index/conf", |settings| {
                *settings = b"segment_size: 1024\nuse_compression: false\nversion: 0.1\nxxxx".into()
            })
        },
    ];
    for (attempt, mishap) in (2..).zip(mishaps) {
        registry.ledger.kill();
        mishap(&registry);
        registry.restart_ledger().unwrap();
        user.json("verify receipt.json", 0);
        user.write("results.jsonl", crate::rows(&format!("1 1 1 {attempt}")));
        assert_eq!(user.json("attest receipt.json results.jsonl", 0)["attempt"], attempt);
        assert_eq!(user.json("attest receipt.json results.jsonl", 0)["duplicate"], true);
    }
    assert!(registry.ledger.log().contains("rebuilding the index"));
}

async fn damage_to_acknowledged_data_is_never_served_or_cut_off(backend: Backend) {
    let (mut registry, user) = with_history(backend).await;
    edit(&registry, "data/journal", |journal| journal[900] ^= 1);
    user.refused("history receipt.json", "the journal is damaged at byte");
    edit(&registry, "data/journal", |journal| journal[100] ^= 1);
    assert_eq!(
        submit(&registry.client(0), &seal("claim")).await.unwrap_err().code(),
        tonic::Code::DataLoss
    );
    submit(&registry.client(0), &seal("unharmed")).await.unwrap();

    registry.ledger.kill();
    fs::remove_dir_all(registry.path("data/index")).unwrap();
    let before = fs::read(registry.path("data/journal")).unwrap();
    assert!(registry.restart_ledger().unwrap_err().contains("the journal is damaged at byte 0"));
    assert_eq!(fs::read(registry.path("data/journal")).unwrap(), before);
}

async fn a_journal_that_is_behind_its_index_stops_the_ledger(backend: Backend) {
    let (mut registry, _) = with_history(backend).await;
    assert!(registry.ledger.terminate().success());
    edit(&registry, "data/journal", |journal| journal.truncate(journal.len() - 100));
    assert!(
        registry
            .restart_ledger()
            .unwrap_err()
            .contains("the batch that the index has reached is missing")
    );
}

#[test]
fn an_operators_mistakes_are_refused_at_start() {
    let (mut registry, other) = (Registry::start(0), Registry::start(0));
    let start = |registry: &Registry, arguments: &str| {
        let arguments: Vec<_> = ["serve", "--listen", "127.0.0.1:0"]
            .into_iter()
            .chain(arguments.split_whitespace())
            .collect();
        Process::start(&mut registry.ledger_command(&arguments), registry.path("second.log"))
            .err()
            .unwrap()
    };
    assert!(start(&registry, "").contains("another ledger is using this data directory"));
    registry.ledger.kill();
    assert!(
        start(&registry, &format!("--secrets {}", other.path("secrets").display()))
            .contains("is not the key of the log")
    );
    assert!(start(&registry, "--data empty").contains("holds no log"));
    let again = Ran::of(&mut registry.ledger_command(&[
        "init",
        "--origin",
        "example.org/test",
        "--data",
        "empty",
    ]));
    assert!(
        again.stderr.contains("a new log needs new directories and a new key")
            && !registry.path("empty").exists()
    );
    fs::write(registry.path("data/log.json"), r#"{"format": 2}"#).unwrap();
    assert!(start(&registry, "").contains("is in format 2"));
}
