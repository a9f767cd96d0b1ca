//! Damage to the data directory while the ledger is stopped.

use std::{collections::BTreeMap, fs, path::Path};

use plimsoll_tests::{Promises, Registry, Witness};
use tonic::Code;

use crate::{copy, edit_journal, files, rounds, write};

/// A log whose index has a snapshot and several segments since, kept in `before/`.
async fn prepared() -> (Registry, Promises) {
    let mut registry = Registry::start(1);
    let witness = Witness::start("w", &registry.log_key);
    let promises = write(&registry, Promises::default(), 100).await;
    registry.ask_witnesses(&witness.policy());
    let promises = write(&registry, promises, rounds(300, 3000)).await;
    registry.ledger.await_log("a witness cosigns");
    registry.ledger.terminate();
    copy(&registry, "data", "before");
    (registry, promises)
}

/// Damages a fresh copy, and says how that showed. Whatever is served must be what was promised.
async fn outcome(
    (registry, promises): &mut (Registry, Promises),
    path: &Path,
    damage: impl FnOnce(&mut [u8]) -> usize,
) -> &'static str {
    registry.ledger.kill();
    copy(registry, "before", "data");
    registry.restart_validators();
    let mut bytes = fs::read(path).unwrap();
    let position = damage(&mut bytes);
    fs::write(path, &bytes).unwrap();
    let place = format!("byte {position} of {}", path.display());

    if let Err(log) = registry.restart_ledger() {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(log.contains(name) || log.contains("in format"), "{place}: {log}");
        assert_eq!(fs::read(path).unwrap(), bytes, "{place}");
        return "refused at start";
    }
    registry.await_serving().await;
    let mut client = registry.client(0);
    for (request, promised) in &promises.replies {
        match client.submit(request.clone()).await {
            Ok(reply) => assert_eq!(
                (reply.get_ref().index, &reply.get_ref().leaf),
                (promised.index, &promised.leaf),
                "{place}"
            ),
            Err(status) => assert_eq!(status.code(), Code::DataLoss, "{place}: {status}"),
        }
    }
    let checked = registry.run("fsck");
    if checked.code != 0 {
        let reported =
            checked.stderr.split("damaged at byte ").nth(1).and_then(|it| it.split(':').next());
        let reported: usize = reported.unwrap().parse().unwrap();
        assert!(
            path.ends_with("journal") && (reported..reported + 20_000).contains(&position),
            "{place}"
        );
        registry.ledger.await_log(&format!("the journal is damaged at byte {reported}"));
        return "reported with its position";
    }
    let judged = write(registry, promises.clone(), 10).await.judge(registry);
    judged.unwrap_or_else(|fault| panic!("{place}: {fault}"));
    if registry.ledger.log().contains("rebuilding") { "repaired" } else { "harmless" }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flipped_bit_is_detected_or_harmless() {
    let (mut log, mut random) = (prepared().await, fastrand::Rng::with_seed(3));
    // Every file has its turn, the largest two more often.
    let mut paths = files(&log.0.path("data"));
    paths.retain(|path| path.metadata().unwrap().len() > 0);
    paths.extend(
        ["data/journal", "data/index/db"].repeat(rounds(0, 3)).iter().map(|it| log.0.path(it)),
    );
    let mut outcomes = BTreeMap::<_, usize>::new();
    for path in paths.iter().cycle().take(rounds(paths.len(), 120)) {
        let flip = |bytes: &mut [u8]| {
            // Much of sled's file is zeros that stand for nothing.
            let position =
                std::iter::repeat_with(|| random.usize(..bytes.len())).find(|it| bytes[*it] != 0);
            bytes[position.unwrap()] ^= 1 << random.u8(..8);
            position.unwrap()
        };
        let name = path.strip_prefix(log.0.path("data")).unwrap().display();
        *outcomes.entry(format!("{name}: {}", outcome(&mut log, path, flip).await)).or_default() +=
            1;
    }
    println!("{outcomes:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_index_that_loses_a_whole_segment_is_rebuilt() {
    const SEGMENT: usize = 512 << 10;
    let mut log = prepared().await;
    let (path, mut causes) = (log.0.path("data/index/db"), String::new());
    for position in (0..fs::read(&path).unwrap().len()).step_by(SEGMENT) {
        let flip = |bytes: &mut [u8]| {
            bytes[position] ^= 1;
            position
        };
        let outcome = outcome(&mut log, &path, flip).await;
        assert!(["repaired", "harmless"].contains(&outcome));
        causes += &log.0.ledger.log();
    }
    assert!(causes.contains("rebuilding the index"), "{causes}");
    println!("{:?}", causes.lines().filter(|it| it.contains("rebuilding")).collect::<Vec<_>>());
}

/// Believed, such an index would give an attempt's number a second time, which no audit would ever pass.
#[tokio::test(flavor = "multi_thread")]
async fn an_index_that_opens_well_but_has_forgotten_attempts_is_rebuilt() {
    let mut registry = Registry::start(1);
    let promises = write(&registry, Promises::default(), 100).await;
    registry.ledger.terminate();
    let index = sled::open(registry.path("data/index")).unwrap();
    // The first seals' attempt counters.
    index.remove([&b"v"[..], &[0; 16]].concat()).unwrap().unwrap();
    index.flush().unwrap();
    drop(index);
    assert!(registry.done("fsck").contains("The next start rebuilds the index"));
    registry.restart_ledger().unwrap();
    assert!(registry.ledger.log().contains("it fails its checksum"));
    write(&registry, promises, 10).await.judge(&registry).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_last_sector_that_is_lost_with_its_marker_is_not_taken_for_a_torn_write() {
    let mut registry = Registry::start(1);
    write(&registry, Promises::default(), 5).await;
    registry.ledger.terminate();
    fs::remove_dir_all(registry.path("data/index")).unwrap();
    edit_journal(&registry, |bytes| bytes.last_chunk_mut::<512>().unwrap().fill(0));
    for line in ["fsck", "backup --to backup", "serve --listen 127.0.0.1:0"] {
        registry.refused(line, "a committed batch is missing");
    }
}
