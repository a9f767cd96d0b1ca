//! The ledger's state, as metrics.

use std::{sync::Arc, time::Duration};

use metrics::{counter, gauge};

use crate::{floor::Floor, store::Store};

const EVERY: Duration = Duration::from_secs(1);

/// Keeps them up to date for as long as it is polled.
pub(crate) async fn keep(store: Arc<Store>, floor: Floor) {
    counter!("plimsoll_recoveries_total").increment(0);
    gauge!("plimsoll_journal_damaged").increment(0);
    gauge!("plimsoll_disk_floor_bytes").set(as_sample(floor.bytes));
    loop {
        gauge!("plimsoll_tree_size").set(as_sample(store.size()));
        gauge!("plimsoll_disk_free_bytes").set(floor.free().map_or(f64::NAN, as_sample));
        tokio::time::sleep(EVERY).await;
    }
}

pub(crate) fn set_halted(is_halted: bool) {
    gauge!("plimsoll_halted").set(u8::from(is_halted));
}

/// A ledger with its journal in a file leads whenever it serves.
pub(crate) fn set_leading(is_leading: bool) {
    gauge!("plimsoll_leader").set(u8::from(is_leading));
}

/// Notes damage to acknowledged data, which no restart mends.
pub(crate) fn journal_is_damaged() {
    gauge!("plimsoll_journal_damaged").set(1);
}

#[expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]
pub(crate) fn as_sample(count: u64) -> f64 {
    count as f64
}
