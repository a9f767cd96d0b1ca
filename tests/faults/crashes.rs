//! Kills under load.

use std::time::Duration;

use plimsoll_tests::{Promises, Registry, Traffic};

use crate::rounds;

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_through_kills() {
    let (mut registry, mut random) = (Registry::start(2), fastrand::Rng::with_seed(1));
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
