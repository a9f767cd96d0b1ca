//! A disk that loses power or fills up.

use std::{fs, io::Write, path::PathBuf, process::Command, time::Duration};

use plimsoll_tests::{
    Promises, Registry, Traffic,
    documents::{hash, key, seal, signed},
    receipt, repository,
};
use tempfile::TempDir;
use tonic::Code;

use crate::{rounds, succeed};

pub(crate) struct Disk(TempDir);

impl Disk {
    pub(crate) fn new(size: &str) -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        succeed(disk.tool("create").arg(size));
        disk
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("disk")
    }

    fn tool(&self, verb: &str) -> Command {
        let mut command = Command::new(repository().join("../shared/tools/scratch-disk"));
        command.arg(verb).arg(self.path());
        command
    }

    /// Takes all the room there is.
    pub(crate) fn fill(&self) {
        let mut file =
            fs::File::options().create(true).append(true).open(self.path().join("filler")).unwrap();
        while file.write_all(&[1; 4096]).is_ok() {}
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.tool("destroy").status().ok();
    }
}

/// The ledger runs under `wrapper`. Its validator loses power too, so that nothing else remembers.
async fn power_cuts(cuts: usize, wrapper: &[&str]) -> Result<Promises, String> {
    let (disk, mut random) = (Disk::new("4G"), fastrand::Rng::with_seed(2));
    let mut registry = Registry::on(&disk.path());
    registry.restart_ledger_under(wrapper)?;
    let traffic = Traffic::start(&registry, Promises::default(), 32, 40);
    for _ in 0..cuts {
        traffic.advance(random.usize(50..rounds(200, 3000)), || ()).await;
        succeed(disk.tool("cut").arg(registry.ledger.id().to_string()));
        registry.restart_validators();
        registry.restart_ledger_under(wrapper)?;
    }
    let promises = traffic.stop().await;
    promises.judge(&registry).map(|()| promises)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and ../shared"]
async fn nothing_is_lost_through_power_cuts() {
    let cuts = rounds(6, 50);
    println!("{cuts} power cuts: {}", power_cuts(cuts, &[]).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root, strace and ../shared"]
async fn a_ledger_that_does_not_sync_fails_that_test() {
    let skipping =
        "strace -Dfq -o /dev/null --seccomp-bpf -e trace=fdatasync -e inject=fdatasync:retval=0";
    let fault = power_cuts(2, &skipping.split(' ').collect::<Vec<_>>()).await.err().unwrap();
    let losses = ["is lost", "not in this log", "the journal is damaged", "no such seal"];
    assert!(losses.iter().any(|loss| fault.contains(loss)), "{fault}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root and ../shared"]
async fn a_full_disk_refuses_writes_and_goes_on_with_reads() {
    let disk = Disk::new("96M");
    let mut registry = Registry::on(&disk.path());
    fs::write(disk.path().join("spare"), vec![1; 48 << 20]).unwrap();
    let traffic = Traffic::start(&registry, Promises::default(), 8, 4);
    while traffic.promises(|it| it.exhausted < 50 && it.surprises.is_empty()) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    for restarts in [false, true] {
        // Something else takes what the floor had left.
        disk.fill();
        if restarts {
            registry.restart_ledger().unwrap();
        }
        registry.await_serving().await;
        let mut client = registry.client(0);
        receipt(&mut client, hash(&seal("common"))).await.unwrap();
        assert!(client.submit(signed(&seal("common"), &key(1))).await.unwrap().get_ref().duplicate);
        let large = plimsoll_tests::documents::with(
            seal("new"),
            "/analysis_plan",
            "x".repeat(1_000_000).into(),
        );
        let refusal = client.submit(signed(&large, &key(1))).await.unwrap_err();
        assert_eq!(refusal.code(), Code::ResourceExhausted);
        assert!(refusal.message().contains("floor of 16 MiB of free space"), "{refusal}");
    }
    for name in ["filler", "spare"] {
        fs::remove_file(disk.path().join(name)).unwrap();
    }
    traffic.advance(10, || ()).await;
    traffic.stop().await.judge(&registry).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root, strace and ../shared"]
async fn with_no_floor_a_write_that_finds_the_disk_full_loses_nothing() {
    // On a disk that is already full, batches are refused unwritten. So a write fails only if it is under
    // way as the disk fills, which is likeliest in a new log.
    let (mut failures, mut logs) = (0, 0..12);
    while failures == 0 && logs.next().is_some() {
        failures = fill_under_load().await;
    }
    assert!(failures > 0, "no write has failed");
}

/// Fills a new log's disk a few times and judges the log. Returns a count that is 0 unless a write failed.
async fn fill_under_load() -> usize {
    // It pauses between its look at the free space and its write, so that the disk fills just then.
    let wrapper = "env PLIMSOLL_MIN_FREE=0 strace -Dfq -o /dev/null --seccomp-bpf -e trace=fstatfs -e inject=fstatfs:delay_exit=50000";
    let (disk, wrapper) = (Disk::new("64M"), wrapper.split(' ').collect::<Vec<_>>());
    let mut registry = Registry::on(&disk.path());
    registry.restart_ledger_under(&wrapper).unwrap();
    let traffic = Traffic::start(&registry, Promises::default(), 8, 100);
    let mut failures = 0;
    for _ in 0..rounds(3, 20) {
        traffic.advance(50, || ()).await;
        disk.fill();
        // Long enough for sled to write what it holds back.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        fs::remove_file(disk.path().join("filler")).unwrap();
        failures += registry.ledger.log().matches("No space left").count();
        let revive = || {
            if registry.ledger.has_ended() {
                registry.restart_ledger_under(&wrapper).unwrap();
            }
        };
        traffic.advance(10, revive).await;
    }
    traffic.stop().await.judge(&registry).unwrap();
    failures
}
