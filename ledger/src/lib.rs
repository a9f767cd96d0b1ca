//! The log's one writer.
//!
//! A submission is decided against the index (`sequencer`), appended to the `journal` and synced,
//! applied to the `index`, and only then answered under a signed checkpoint (`writer`). The journal
//! is the log; the index is derived from it and can always be rebuilt. Witnesses are asked afterwards
//! (`witnessing`), and nothing waits for them.

mod batch;
mod catalog;
mod cosigned;
mod directory;
mod draft;
mod error;
mod grpc;
mod history;
mod index;
mod journal;
mod ranges;
mod recovery;
mod sequencer;
mod store;
mod submission;
mod tree;
mod witnessing;
mod writer;

use std::sync::Arc;

use anyhow::Context;
use plimsoll_service::Service;
use plimsoll_tlog::Policy;
use tokio::{sync::oneshot, task::JoinHandle};
use tokio_util::sync::CancellationToken;

pub use crate::directory::Directories;
use crate::{
    error::Error,
    writer::{Queue, Writer},
};

/// A running ledger.
pub struct Ledger {
    queue: Queue,
    writer: JoinHandle<Result<(), Error>>,
    released: oneshot::Receiver<()>,
}

impl Ledger {
    /// Recovers the log and starts its writer. If the writer fails, it cancels `shutdown`.
    /// The witnesses in `policy` that have a URL are asked to cosign.
    pub async fn start(
        directories: &Directories,
        policy: Option<Policy>,
        shutdown: CancellationToken,
    ) -> anyhow::Result<(Self, Service)> {
        let (signer, token) = directories.load()?;
        let (in_use, released) = oneshot::channel();
        let paths = directories.clone();
        let writer =
            tokio::task::spawn_blocking(move || Writer::recover(&paths, signer, in_use)).await??;

        let gather = |policy| {
            witnessing::start(writer.store(), policy, &directories.cosigned_folder(), &shutdown)
        };
        let cosigned = policy.map(gather).transpose()?;
        let (queue, jobs) = Queue::new();
        let service = grpc::service(
            Arc::clone(writer.store()),
            queue.clone(),
            cosigned,
            token,
            shutdown.clone(),
        )
        .await;
        let writer = tokio::task::spawn_blocking(move || {
            let _stop_serving = shutdown.drop_guard();
            writer.run(jobs)
        });
        Ok((Self { queue, writer, released }, service))
    }

    /// Commits what is queued and stops the writer.
    pub async fn stop(self) -> anyhow::Result<Stopped> {
        self.queue.stop().await;
        self.writer
            .await?
            .context("the writer stopped, and a restart will recover from the journal")?;
        Ok(Stopped(self.released))
    }
}

/// A ledger whose writer has ended.
pub struct Stopped(oneshot::Receiver<()>);

impl Stopped {
    /// Waits until the last reader has let go of the data directory, so that it can be opened again.
    pub async fn released(self) {
        self.0.await.ok();
    }
}
