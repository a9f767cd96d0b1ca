//! Three ledgers and two validators under load, while a ledger or the database is lost.

use std::time::{Duration, Instant};

use plimsoll_proto::v1::{GetCheckpointRequest, ledger_client::LedgerClient};
use plimsoll_tests::{
    CommitFault, DatabaseRelay, Postgres, Promises, Proxy, Registry, Traffic, Witness,
};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::{disks::Disk, rounds, write};

/// Whether a commit is waiting for its standby, with its batch on the primary alone.
const IS_WAITING: &str = "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

struct Cluster {
    registry: Registry,
    traffic: Traffic,
    /// From each fault until both validators had taken a new write.
    pauses: Vec<Duration>,
}

impl Cluster {
    async fn start(url: &str) -> Self {
        let registry = Registry::replicated(url, 3, 2);
        let traffic = Traffic::start(&registry, Promises::default(), 16, 100);
        traffic.advance(50, || ()).await;
        Self { registry, traffic, pauses: Vec::new() }
    }

    /// Waits until writes have resumed after a fault at `began`, and then for a few more.
    async fn resumed(&mut self, began: Instant) {
        for validator in 0..2 {
            self.traffic.probe(self.registry.client(validator)).await;
        }
        self.pauses.push(began.elapsed());
        self.traffic.advance(fastrand::usize(20..rounds(100, 500)), || ()).await;
    }

    /// Every ledger must have come to the very same journal, and none may have halted.
    async fn judge(self, fault: &str) {
        let Self { registry, traffic, mut pauses } = self;
        let promises = traffic.stop().await;
        promises.judge(&registry).unwrap();
        await_same_journals(&registry).await;
        for log in registry.ledgers().map(plimsoll_tests::Process::log) {
            assert!(!log.contains("ERROR") && !log.contains("panicked"), "{log}");
        }
        pauses.sort();
        let (count, middle, longest) =
            (pauses.len(), pauses[pauses.len() / 2], pauses[pauses.len() - 1]);
        println!(
            "{count} times {fault}: writes paused for {middle:.1?}, at most {longest:.1?}; {promises}"
        );
    }
}

pub(crate) async fn await_same_journals(registry: &Registry) {
    let journal = |number| std::fs::read(registry.data_of(number).join("journal")).unwrap();
    for _ in 0..600 {
        if (1..=registry.replicas.len()).all(|it| journal(it) == journal(0)) {
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
    panic!("the replicas' journals differ");
}

/// A URL with the addresses of both.
pub(crate) fn either(one: &Postgres, other: &Postgres) -> String {
    one.url().replace("/log", &format!(",127.0.0.1:{}/log", other.port))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_killed_leader_is_replaced_and_rejoins_with_or_without_its_disk() {
    let database = Postgres::start();
    let mut cluster = Cluster::start(&database.url()).await;
    for round in 0..rounds(2, 30) {
        let (leader, began) = (cluster.registry.leader(), Instant::now());
        cluster.registry.ledger_mut(leader).kill();
        cluster.resumed(began).await;
        if round % 2 == 0 {
            std::fs::remove_dir_all(cluster.registry.data_of(leader)).unwrap();
        }
        cluster.registry.restart_replica(leader).unwrap();
    }
    cluster.judge("a killed leader").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_leader_that_is_stopped_hands_over_without_waiting_for_a_validator_that_hangs() {
    let database = Postgres::start();
    let mut cluster = Cluster::start(&database.url()).await;
    cluster.registry.add_validator("secrets/validator.token");
    cluster.registry.validators[2].await_log("connected to the ledger");
    cluster.registry.validators[2].signal(Signal::STOP);
    for _ in 0..rounds(2, 20) {
        let (leader, began) = (cluster.registry.leader(), Instant::now());
        assert!(cluster.registry.ledger_mut(leader).terminate().success());
        assert!(!cluster.registry.ledger_mut(leader).log().contains("outlived the grace period"));
        cluster.resumed(began).await;
        cluster.registry.restart_replica(leader).unwrap();
    }
    cluster.judge("a stopped leader").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_leader_that_wakes_after_the_takeover_serves_nothing() {
    let database = Postgres::start();
    let mut cluster = Cluster::start(&database.url()).await;
    let token = plimsoll_service::Token::read(&cluster.registry.path("secrets/validator.token"));
    let credentials = plimsoll_service::Credentials(Some(token.unwrap()));
    for _ in 0..rounds(2, 30) {
        let leader = cluster.registry.leader();
        let channel = cluster.registry.ledger_mut(leader).channel();
        let mut direct = LedgerClient::new(credentials.clone().on(channel));
        direct.get_checkpoint(GetCheckpointRequest {}).await.unwrap();
        let began = Instant::now();
        cluster.registry.ledger_mut(leader).signal(Signal::STOP);
        cluster.resumed(began).await;

        // The call is in its socket when it wakes.
        let stale =
            tokio::spawn(async move { direct.get_checkpoint(GetCheckpointRequest {}).await });
        sleep(Duration::from_millis(50)).await;
        let woken = cluster.registry.ledger_mut(leader);
        let followed = woken.log().matches("following").count();
        woken.signal(Signal::CONT);
        stale.await.unwrap().unwrap_err();
        woken.await_count("following", followed + 1);
    }
    cluster.judge("a frozen leader").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_connection_that_is_cut_in_mid_commit_loses_and_repeats_nothing() {
    let database = Postgres::start();
    let relay = DatabaseRelay::to(&database);
    let mut cluster = Cluster::start(&relay.url).await;
    for round in 0..rounds(4, 40) {
        relay.spoil([CommitFault::CutBefore, CommitFault::CutAfter][round % 2]).await;
        cluster.resumed(Instant::now()).await;
    }
    let ended = cluster.registry.ledgers().map(|it| it.log().matches("no longer leading").count());
    assert!(ended.sum::<usize>() >= rounds(4, 40));
    cluster.judge("a cut connection").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_database_may_restart_or_crash_even_if_its_default_is_to_commit_lazily() {
    let mut database = Postgres::start();
    database.set("synchronous_commit", "off");
    database.set("wal_writer_delay", "10s");
    let mut cluster = Cluster::start(&database.url()).await;
    for round in 0..rounds(2, 20) {
        let began = Instant::now();
        if round % 2 == 0 {
            database.crash()
        } else {
            database.stop()
        }
        database.resume();
        cluster.resumed(began).await;
    }
    cluster.judge("a restart of the database").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_synchronous_standby_may_be_promoted() {
    for _ in 0..rounds(1, 5) {
        let mut primary = Postgres::start();
        let standby = primary.standby(true);
        let mut cluster = Cluster::start(&either(&primary, &standby)).await;
        let began = Instant::now();
        primary.crash();
        standby.promote();
        cluster.resumed(began).await;
        cluster.judge("a promotion").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_is_visible_but_never_reached_the_standby_is_neither_signed_nor_followed() {
    for is_restarted in [false, true] {
        let mut primary = Postgres::start();
        primary.set("client_min_messages", "error");
        let mut standby = primary.standby(true);
        let mut cluster = Cluster::start(&either(&primary, &standby)).await;
        standby.crash();
        primary.await_sql(IS_WAITING);
        // Both make a waiting commit visible. The first tells its sender so, with only a warning.
        if is_restarted {
            primary.crash();
            primary.resume();
        }
        for _ in 0..40 {
            primary.sql(
                "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
            );
            sleep(Duration::from_millis(50)).await;
        }
        let began = Instant::now();
        primary.crash();
        standby.resume();
        standby.promote();
        cluster.resumed(began).await;
        assert!(cluster.registry.ledgers().any(|it| it.log().contains("a commit is in doubt")));
        cluster.judge("a promotion after commits in doubt").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_leader_whose_last_message_never_arrives_does_not_keep_the_lease_locked() {
    let database = Postgres::start();
    let relay = DatabaseRelay::to(&database);
    let mut cluster = Cluster::start(&relay.url).await;
    relay.spoil(CommitFault::LeftOpen).await;
    database.await_sql("SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND wait_event = 'ClientRead'");
    cluster.resumed(Instant::now()).await;
    cluster.judge("a commit left open").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_witness_neither_halts_a_leader_that_wakes_nor_holds_up_a_successor() {
    let mut registry = Registry::on_postgres(2, 1);
    let witness = Witness::start("w", &registry.log_key);
    let proxy = Proxy::to(&witness.process.address);
    std::fs::write(registry.path("witnesses"), witness.policy()).unwrap();
    std::fs::write(
        registry.path("slow"),
        witness.policy().replace(&witness.process.url(), &proxy.url),
    )
    .unwrap();
    registry.replicas[0].kill();
    registry.restart_ledger_under(&["env", "PLIMSOLL_WITNESSES=slow"]).unwrap();
    registry.restart_replica(1).unwrap();
    registry.ledger.await_log("a witness cosigns");

    // Its request reaches the witness only after one of its successor's.
    proxy.hold(Some("add-checkpoint"));
    let promises = write(&registry, Promises::default(), 5).await;
    sleep(Duration::from_millis(1500)).await;
    registry.ledger.signal(Signal::STOP);
    let promises = write(&registry, promises, 5).await;
    sleep(Duration::from_millis(1500)).await;
    proxy.hold(None);
    registry.ledger.signal(Signal::CONT);
    registry.ledger.await_count("following", 2);

    // Once it has seen the other lead for a while, it has no need to ask before it takes over.
    let database = registry.database.as_ref().unwrap();
    database.await_sql(&format!(
        "SELECT beat > {} + 10 FROM plimsoll_log",
        database.sql("SELECT beat FROM plimsoll_log")
    ));
    witness.process.signal(Signal::STOP);
    let before = registry.ledger.log().len();
    registry.replicas[0].kill();
    write(&registry, promises, 5).await.judge(&registry).unwrap();
    let log = registry.ledger.log();
    assert!(!log.contains("halted") && !log[before..].contains("shows no checkpoint"), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, root and ../shared"]
async fn a_leader_whose_disk_fills_makes_way_and_catches_up_when_it_has_room() {
    let disk = Disk::new("256M");
    let mut registry = Registry::on_postgres(2, 1);
    registry.replicas[0].kill();
    registry.ledger.kill();
    std::fs::remove_dir_all(registry.data_of(0)).unwrap();
    std::os::unix::fs::symlink(disk.path(), registry.data_of(0)).unwrap();
    registry.restart_ledger().unwrap();
    registry.restart_replica(1).unwrap();
    let promises = write(&registry, Promises::default(), 5).await;
    disk.fill();
    let promises = write(&registry, promises, 5).await;
    registry.ledger.await_log("waiting for room");
    std::fs::remove_file(disk.path().join("filler")).unwrap();
    await_same_journals(&registry).await;
    promises.judge(&registry).unwrap();
}
