//! A journal in PostgreSQL as its operator meets it: settings, secrets, moves and losses.

use std::fs;

use plimsoll_tests::{
    Backend, Postgres, Process, Promises, Registry, User, Witness,
    documents::{key, seal, signed},
    issue_certificate,
};
use tonic::Code;

use crate::{
    failovers::{await_same_journals, either},
    restores::checkpoint,
    write,
};

const SERVE: &str = "serve --listen 127.0.0.1:0";

fn stop_all(registry: &mut Registry) {
    (0..=registry.replicas.len()).for_each(|it| registry.ledger_mut(it).kill());
}

fn start_all(registry: &mut Registry) {
    (0..=registry.replicas.len()).for_each(|it| registry.restart_replica(it).unwrap());
}

async fn assert_takes_no_write(registry: &Registry) {
    registry.await_serving().await;
    let refusal = registry.client(0).submit(signed(&seal("new"), &key(1))).await.unwrap_err();
    assert!(refusal.code() == Code::FailedPrecondition && refusal.message().contains("halted"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_failover_that_loses_entries_halts_every_ledger_until_one_gives_them_back() {
    let mut primary = Postgres::start();
    let mut standby = primary.standby(false);
    let mut registry = Registry::replicated(&either(&primary, &standby), 3, 1);
    assert!(registry.ledger.log().contains("synchronous_standby_names is empty"));
    let promises = write(&registry, Promises::default(), 10).await;
    primary.await_sql("SELECT flush_lsn = pg_current_wal_lsn() FROM pg_stat_replication");
    standby.stop();
    let promises = write(&registry, promises, 10).await;
    fs::write(registry.path("newest"), checkpoint(&registry).await).unwrap();
    await_same_journals(&registry).await;
    primary.crash();
    // Only the ledgers can tell.
    registry.validators[0].kill();
    standby.resume();
    standby.promote();
    registry
        .ledgers()
        .for_each(|it| it.await_log("the database lacks entries that this ledger has"));
    registry.restart_validators();
    assert_takes_no_write(&registry).await;
    assert_eq!(checkpoint(&registry).await, fs::read_to_string(registry.path("newest")).unwrap());
    registry.refused(&format!("fsck --journal {}", standby.url()), "the log is halted");
    registry.refused("restore --data spare --checkpoint newest", "a ledger is leading");

    // So does one that knows no better, with all the others gone.
    stop_all(&mut registry);
    registry.restart_validators();
    fs::remove_dir_all(registry.data_of(2)).unwrap();
    registry.restart_replica(2).unwrap();
    assert_takes_no_write(&registry).await;

    stop_all(&mut registry);
    registry.done("restore --checkpoint newest");
    start_all(&mut registry);
    write(&registry, promises, 10).await.judge(&registry).unwrap();
    await_same_journals(&registry).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_old_primary_that_comes_back_gets_no_leader() {
    let mut old = Postgres::start();
    let new = old.standby(false);
    let mut registry = Registry::replicated(&either(&old, &new), 1, 1);
    let promises = write(&registry, Promises::default(), 5).await;
    old.stop();
    new.promote();
    let promises = write(&registry, promises, 5).await;
    old.resume();
    registry.refused("fsck", "shut down the old primary");
    new.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'ledger'");
    registry.ledger.await_log("shut down the old primary");
    old.stop();
    let promises = write(&registry, promises, 5).await;

    // One server under two names is no such case.
    fs::write(
        registry.path("journal.url"),
        new.url().replace('@', &format!("@localhost:{},", new.port)),
    )
    .unwrap();
    registry.restart_ledger().unwrap();
    write(&registry, promises, 5).await.judge(&registry).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_is_full_refuses_writes_alone_and_a_slow_one_needs_a_longer_lease() {
    let mut registry = Registry::backed_by(Backend::Postgres, 1);
    let database = registry.database.take().unwrap();
    let promises = write(&registry, Promises::default(), 5).await;
    database.before("INSERT ON plimsoll_journal", Some("RAISE disk_full"));
    let refusal = registry.client(0).submit(signed(&seal("new"), &key(1))).await.unwrap_err();
    assert!(
        refusal.code() == Code::ResourceExhausted && refusal.message().contains("database's disk")
    );
    let replay = registry.client(0).submit(promises.replies[0].0.clone()).await.unwrap();
    assert!(replay.get_ref().duplicate && !registry.ledger.log().contains("no longer leading"));

    registry.ledger.terminate();
    database.before("UPDATE ON plimsoll_log", Some("PERFORM pg_sleep(1.4)"));
    registry.restart_ledger_under(&["env", "PLIMSOLL_LEASE=30"]).unwrap();
    let promises = write(&registry, promises, 1).await;
    database.before("", None);
    promises.judge(&registry).unwrap();
    assert!(!registry.ledger.log().contains("no longer leading"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_replica_with_the_same_entries_under_other_labels_makes_way_and_halts_nothing() {
    let mut registry = Registry::backed_by(Backend::Postgres, 1);
    registry.await_serving().await;
    registry.client(0).submit(signed(&seal("Claim"), &key(1))).await.unwrap();
    registry.ledger.terminate();
    let database = registry.database.as_ref().unwrap();
    let label = "overlay(batch PLACING 'x' FROM position('claim\\000' IN batch))";
    let summed = format!("substr({label}, 1, length(batch) - 32)");
    database.sql(&format!("UPDATE plimsoll_journal SET batch = {summed} || sha256({summed}), checksum = sha256({summed})"));
    registry.refused(SERVE, "in other bytes");
    registry.done("fsck");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_log_moves_into_the_database_and_out_again_with_its_receipts_and_cosignatures() {
    let (database, mut registry) = (Postgres::start(), Registry::start(1));
    let witness = Witness::start("w", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    let author =
        User::of(&registry, &key(1)).set("PLIMSOLL_LOG_KEY", "").set("PLIMSOLL_TRUST", "policy");
    author.write("policy", witness.policy());
    let date = |line: &str| author.json(line, 0)["log"]["existed_by"].as_str().unwrap().to_owned();
    let (mut promises, mut dates) = (Promises::default(), Vec::new());
    for (name, is_moving_in) in [("a", true), ("b", false)] {
        registry.await_serving().await;
        let request = signed(&seal(name), &key(1));
        let reply = registry.client(0).submit(request.clone()).await.unwrap().into_inner();
        promises.checkpoints.insert(reply.checkpoint.clone());
        promises.replies.push((request, reply));
        author.write("seal.json", seal(name).to_string());
        dates.push((name, date(&format!("seal seal.json --out {name}.json"))));
        promises = write(&registry, promises, 30).await;
        if !is_moving_in {
            // A leader passes its cosignatures on once a second.
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
        fs::write(registry.path("newest"), checkpoint(&registry).await).unwrap();
        registry.ledger.kill();
        registry.done(&format!("backup --to {name}"));
        if is_moving_in {
            fs::write(registry.path("journal.url"), database.url()).unwrap();
            registry.refused(SERVE, "has a journal of its own");
        } else {
            fs::remove_file(registry.path("journal.url")).unwrap();
            registry.refused(SERVE, "is a replica of a journal in PostgreSQL");
        }
        let journal = fs::read(registry.path("data/journal")).unwrap();
        fs::remove_dir_all(registry.path("data")).unwrap();
        registry.done(&format!("restore --from {name} --checkpoint newest"));
        if is_moving_in {
            // What is served then comes from the database alone.
            fs::remove_dir_all(registry.path("data")).unwrap();
        }
        registry.restart_ledger().unwrap();
        registry.await_serving().await;
        assert!(fs::read(registry.path("data/journal")).unwrap() == journal);
        for (name, sealed) in &dates {
            assert_eq!(date(&format!("history {name}.json")), *sealed);
        }
        promises.judge(&registry).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_new_replica_takes_nothing_that_was_changed_in_the_database() {
    let registry = Registry::backed_by(Backend::Postgres, 1);
    write(&registry, Promises::default(), 10).await;
    let database = registry.database.as_ref().unwrap();
    database.sql("CREATE TABLE sound AS TABLE plimsoll_journal");
    let flip = "set_byte(batch, 700, get_byte(batch, 700) # 1)";
    let summed = format!("substr({flip}, 1, length(batch) - 32)");
    for (number, (change, cause)) in [
        (format!("UPDATE plimsoll_journal SET batch = {flip}"), "fails its checksum"),
        ("UPDATE plimsoll_journal SET batch = ''".into(), "fails its checksum"),
        (
            format!("UPDATE plimsoll_journal SET batch = {summed} || sha256({summed})"),
            "does not match its digest",
        ),
        ("DELETE FROM plimsoll_journal".into(), "does not follow the one before"),
    ]
    .into_iter()
    .enumerate()
    {
        database.sql(&format!("{change} WHERE position = 0"));
        registry.refused(&format!("{SERVE} --data new-{number}"), cause);
        assert!(fs::read(registry.path(&format!("new-{number}/journal"))).unwrap().is_empty());
        registry.refused("fsck", cause);
        registry.refused("backup --to backup", cause);
        database.sql("DELETE FROM plimsoll_journal WHERE position = 0; INSERT INTO plimsoll_journal SELECT * FROM sound WHERE position = 0");
    }
    registry.done("fsck");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn settings_that_can_lose_a_commit_and_an_operators_mistakes_are_refused() {
    let mut registry = Registry::backed_by(Backend::Postgres, 1);
    let database = registry.database.take().unwrap();
    let promises = write(&registry, Promises::default(), 5).await;
    database.set("full_page_writes", "off");
    registry.ledger.await_log("full_page_writes is off");
    database.set("fsync", "off");
    registry.ledger.await_log("waiting for the database cause=\"fsync is off");
    registry.refused(&format!("{SERVE} --data new"), "fsync is off");
    registry.done("backup --to backup");
    database.set("fsync", "on");
    write(&registry, promises, 5).await.judge(&registry).unwrap();

    registry.ledger.terminate();
    database.sql("ALTER TABLE plimsoll_journal SET UNLOGGED");
    registry.refused(SERVE, "is UNLOGGED");
    database.sql("ALTER TABLE plimsoll_journal SET LOGGED; UPDATE plimsoll_log SET format = 2");
    registry.refused(SERVE, "its log is in format 2");
    database.sql("UPDATE plimsoll_log SET format = 1");
    fs::rename(registry.path("secrets/validator.token"), registry.path("token")).unwrap();
    registry.refused(SERVE, "cannot read the token");
    fs::rename(registry.path("token"), registry.path("secrets/validator.token")).unwrap();
    let init = "init --origin example.org/test --data other --secrets other-secrets";
    registry.refused(init, "the database holds a log");
    assert!(!registry.path("other-secrets").exists());

    database.copy("template0", "log");
    registry.refused(SERVE, "it holds no log");
    registry
        .refused("init --origin example.org/test --data other", "a new log needs new directories");
    registry.done(init);
    registry.refused(SERVE, "holds another log");
    registry.refused(&format!("{SERVE} --data other"), "is not the key of the log");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_database_is_reached_under_tls_with_a_password_that_is_never_shown() {
    let mut registry = Registry::backed_by(Backend::Postgres, 1);
    let mut database = registry.database.take().unwrap();
    registry.ledger.kill();
    issue_certificate(registry.folder.path());
    database.write("server.crt", &fs::read(registry.path("tls.crt")).unwrap());
    database.write("server.key", &fs::read(registry.path("tls.key")).unwrap());
    database
        .write("pg_hba.conf", b"host all admin all trust\nhostssl log ledger all scram-sha-256\n");
    database.sql("ALTER ROLE ledger PASSWORD 'open@sesame #1'");
    database.set("ssl", "on");
    let url = database.url() + "?sslmode=verify-full";
    fs::write(registry.path("password"), "\u{feff}open@sesame #1 \r\n\r").unwrap();
    fs::write(registry.path("wrong"), "sesame\n").unwrap();
    let (trusting, inline) =
        ("--journal-ca-file ca.pem", |it: &str| url.replace("ledger@", &format!("ledger:{it}@")));
    for (options, cause) in [
        (format!("{} --journal-password-file password", database.url()), "no encryption"),
        (format!("{url} --journal-password-file password"), "UnknownIssuer"),
        (format!("{url} {trusting}"), "password missing"),
        (
            format!("{url} {trusting} --journal-password-file wrong"),
            "password authentication failed",
        ),
        (format!("{url} {trusting} --journal-password-file sesame"), "a file that does not exist"),
        (format!("{} {trusting}", inline("sesame")), "password authentication failed"),
        (inline("open@sesame"), "%40"),
        (url.clone() + "&password=open&sesame=1", "--journal-password-file"),
        (inline("sesame") + "&sslrootcert=ca.pem", "--journal-ca-file"),
        (inline("sesame").replace("postgres:", "mysql:"), "not a postgres:// URL"),
    ] {
        let ran = registry.run(&format!("{SERVE} --journal {options}"));
        assert!(
            ran.code == 1 && ran.stderr.contains(cause) && !ran.stderr.contains("sesame"),
            "{ran:?}"
        );
    }
    fs::write(registry.path("journal.url"), inline("open%40sesame%20%231")).unwrap();
    registry.done(&format!("fsck {trusting}"));
    assert!(!registry.done("serve --help").contains("sesame"));

    // It waits for a database that is not up, and takes a new password without a restart.
    database.stop();
    let line = format!(
        "serve --listen {} --journal {url} {trusting} --journal-password-file password",
        registry.ledger.address
    );
    let mut serve = registry.ledger_command(&line.split(' ').collect::<Vec<_>>());
    let log = registry.path("ledger.log");
    let starting = std::thread::spawn(move || Process::start(&mut serve, log).unwrap());
    registry.ledger.await_log("waiting for the database");
    database.resume();
    registry.ledger = starting.join().unwrap();
    let promises = write(&registry, Promises::default(), 5).await;
    fs::write(registry.path("password"), "another").unwrap();
    database.sql("ALTER ROLE ledger PASSWORD 'another'");
    database.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'ledger'");
    write(&registry, promises, 5).await;
}
