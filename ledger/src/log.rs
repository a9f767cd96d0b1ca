//! The log, open for appending. Only a recovery makes one.

use std::sync::Arc;

use anyhow::Context;
use plimsoll_tlog::{Frontier, TreeHead};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    Data,
    batch::{Batch, BatchBuilder},
    draft::Draft,
    error::Result,
    index::inconsistent,
    journal::{Journal, JournalFile},
    recovery::{self, Trust},
    store::{Signed, Store},
    tree::Tree,
};

pub(crate) struct Log {
    pub store: Arc<Store>,
    journal: Journal,
    /// The edge of the last tree that was committed, kept apart from the index.
    frontier: Frontier,
}

impl Log {
    /// Nothing is signed yet. `stop` is cancelled if a reader finds the index broken, and the receiver
    /// is told when the files are closed again.
    pub(crate) fn open(
        data: &Data,
        trust: Trust,
        stop: CancellationToken,
    ) -> anyhow::Result<(Self, oneshot::Receiver<()>)> {
        data.identity()?;
        let open = || -> Result<_> {
            let file = JournalFile::open(&data.journal())?;
            let (index, journal) = recovery::recover(&file, &data.index(), trust)?;
            let mut view = index.view();
            let size = view.progress()?.size;
            let frontier = Tree::Log.frontier(&mut view, size)?;
            let (store, released) = Store::new(index, file, frontier.head(), stop);
            Ok((Self { store: Arc::new(store), journal, frontier }, released))
        };
        open().with_context(|| data.folder.display().to_string())
    }

    /// Begins the next batch.
    pub(crate) fn batch(&self, capacity: usize) -> BatchBuilder {
        BatchBuilder::new(self.journal.next(), capacity)
    }

    /// Makes `batch` durable, applies its `draft`, and only then has it signed. Takes `self`: after a
    /// failed write the disk's contents are unknown, so the only way on is another recovery.
    pub(crate) fn commit(
        mut self,
        draft: &mut Draft<'_>,
        batch: &Batch,
        sign: impl FnOnce(&TreeHead) -> String,
    ) -> Result<Self> {
        // The root is worked out a second time, from the last tree and the very bytes that go to disk.
        // A bit that flips in the index or in memory would otherwise be a fork that nothing repairs.
        let head = batch.extend(&mut self.frontier).ok_or_else(inconsistent)?;
        self.journal.append(batch)?;
        self.store.advance(|| {
            draft.apply(batch);
            Signed { checkpoint: sign(&head), head }
        });
        self.store.index.keep_up(batch)?;
        Ok(self)
    }

    /// Puts the last commit marker on disk, and shortens the next replay.
    pub(crate) fn close(self) -> Result<()> {
        self.journal.sync()?;
        self.store.index.close()
    }
}
