//! Kills under load.

use std::time::Duration;

use plimsoll_tests::{Backend, Promises, Registry, Traffic};
use plimsoll_tlog::Leaf;

use crate::{rounds, write};

plimsoll_tests::on_both_backends!(nothing_is_lost_through_kills,);

async fn nothing_is_lost_through_kills(backend: Backend) {
    let (mut registry, mut random) = (Registry::backed_by(backend, 2), fastrand::Rng::with_seed(1));
    let (traffic, kills) = (Traffic::start(&registry, Promises::default(), 32, 40), rounds(6, 200));
    for kill in 0..kills {
        traffic.advance(random.usize(1..rounds(100, 1000)), || ()).await;
        registry.ledger.kill();
        if kill % 3 == 0 {
            // And once more, somewhere in its recovery.
            let mut serve =
                registry.ledger_command(&["serve", "--listen", &registry.ledger.address]);
            let mut recovering = serve.env("PLIMSOLL_LOG", "off").spawn().unwrap();
            tokio::time::sleep(Duration::from_millis(random.u64(..100))).await;
            recovering.kill().and_then(|()| recovering.wait()).unwrap();
        }
        if kill % 5 == 4 {
            // With no validator that remembers, only the ledger's own disk keeps its promises.
            registry.restart_validators();
        }
        registry.restart_ledger().unwrap();
    }
    let promises = traffic.stop().await;
    promises.judge(&registry).unwrap();
    println!("{kills} kills: {promises}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn time_in_the_log_does_not_go_back_with_the_clock() {
    let mut registry = Registry::start(1);
    registry.restart_ledger_at("+365d");
    let promises = write(&registry, Promises::default(), 5).await;
    registry.ledger.kill();
    std::fs::remove_dir_all(registry.path("data/index")).unwrap();
    registry.restart_ledger().unwrap();
    let promises = write(&registry, promises, 5).await;
    let last = Leaf::parse(&promises.replies.last().unwrap().1.leaf).unwrap().time();
    assert!(last.timestamp().unwrap() > jiff::Timestamp::now() + Duration::from_hours(24));
    promises.judge(&registry).unwrap();
}
