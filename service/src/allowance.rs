//! A number of bytes that a queue may hold.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// So many bytes, shared among its clones.
#[derive(Clone)]
pub struct Allowance(Arc<Semaphore>, u32);

impl Allowance {
    /// With all its bytes free.
    pub fn new(bytes: u32) -> Self {
        Self(Arc::new(Semaphore::new(bytes as usize)), bytes)
    }

    /// Waits for `bytes`, or for all if it has fewer. Dropping the permit gives them back.
    pub fn take(&self, bytes: usize) -> impl Future<Output = OwnedSemaphorePermit> + use<> {
        let taking = Arc::clone(&self.0).acquire_many_owned(self.share(bytes));
        async { taking.await.expect("it is never closed") }
    }

    /// The same, unless that would mean waiting.
    pub fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.0).try_acquire_many_owned(self.share(bytes)).ok()
    }

    /// The bytes that nobody has taken.
    pub fn free(&self) -> usize {
        self.0.available_permits()
    }

    /// Keeps the queue's metrics up to date for as long as it is polled.
    pub async fn report(self) {
        metrics::gauge!("plimsoll_queue_limit_bytes").set(self.1);
        loop {
            metrics::gauge!("plimsoll_queue_bytes").set(self.1 - self.share(self.free()));
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        }
    }

    fn share(&self, bytes: usize) -> u32 {
        u32::try_from(bytes).map_or(self.1, |it| it.min(self.1))
    }
}
