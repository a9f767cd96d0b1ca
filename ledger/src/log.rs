//! The log, open for appending. Only a recovery makes one.

use std::sync::Arc;

use anyhow::Context;
use plimsoll_tlog::{Frontier, TreeHead};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    Data,
    batch::{Batch, BatchBuilder, Place},
    draft::Draft,
    error::Result,
    index::inconsistent,
    journal::{Journal, JournalFile},
    postgres::Term,
    recovery::{self, IndexTrust},
    scan::Scan,
    store::{Signed, Store},
    tree::Tree,
};

pub(crate) struct Log {
    pub store: Arc<Store>,
    journal: Journal,
    /// The edge of the last tree that was committed, kept apart from the index.
    frontier: Frontier,
    /// While a replica leads.
    pub term: Option<Arc<Term>>,
    /// Whether that term began with the database lacking some of this log.
    pub is_ahead: bool,
}

impl Log {
    /// Nothing is signed yet. `stop` is cancelled if a reader finds the index broken, and the receiver
    /// is told when the files are closed again.
    pub(crate) fn open(
        data: &Data,
        trust: IndexTrust,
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
            Ok((
                Self { store: Arc::new(store), journal, frontier, term: None, is_ahead: false },
                released,
            ))
        };
        open().with_context(|| data.folder.display().to_string())
    }

    /// Where the next batch goes.
    pub(crate) fn next(&self) -> Place {
        self.journal.next()
    }

    /// Begins the next batch.
    pub(crate) fn batch(&self, capacity: usize) -> BatchBuilder {
        BatchBuilder::new(self.next(), capacity)
    }

    /// Makes `batch` durable, applies its `draft`, and only then has it signed. A failure of the database
    /// leaves the log as it was. After any other, the only way on is another recovery.
    pub(crate) fn commit(
        &mut self,
        draft: &mut Draft<'_>,
        batch: &Batch,
        sign: impl FnOnce(&TreeHead) -> String,
    ) -> Result<()> {
        // The root is worked out a second time, from the last tree and the very bytes that go to disk.
        // A bit that flips in the index or in memory would otherwise be a fork that nothing repairs.
        let mut frontier = self.frontier.clone();
        let head = batch.extend(&mut frontier).ok_or_else(inconsistent)?;
        let batches = std::slice::from_ref(batch);
        self.term.iter().try_for_each(|term| term.append(batches))?;
        self.journal.append(batches)?;
        self.frontier = frontier;
        self.apply(draft, batch, || Signed { checkpoint: sign(&head), head })
    }

    /// Checks batches that are durable in the database, and adds them. Nothing is signed.
    pub(crate) fn take(&mut self, batches: Vec<Batch>) -> Result<()> {
        let store = Arc::clone(&self.store);
        let mut scan = Scan {
            batches: batches.into_iter().map(Ok),
            end: self.next(),
            frontier: self.frontier.clone(),
            time: store.index.view().progress()?.time,
            changes: store.key_changes()?,
        };
        let (mut sound, mut heads) = (Vec::new(), Vec::new());
        while let Some(batch) = scan.next()? {
            heads.push(TreeHead { size: scan.frontier.size(), root: batch.root() });
            sound.push(batch);
        }
        self.journal.append(&sound)?;
        self.frontier = scan.frontier;
        for (batch, head) in sound.iter().zip(heads) {
            let mut draft = recovery::redraft(&store.index, batch)?;
            self.apply(&mut draft, batch, || Signed { checkpoint: String::new(), head })?;
        }
        Ok(())
    }

    fn apply(
        &self,
        draft: &mut Draft<'_>,
        batch: &Batch,
        signed: impl FnOnce() -> Signed,
    ) -> Result<()> {
        self.store.advance(|| {
            draft.apply(batch);
            signed()
        });
        self.store.index.keep_up(batch)
    }

    /// Puts the last commit marker on disk, and shortens the next replay.
    pub(crate) fn close(self) -> Result<()> {
        self.journal.sync()?;
        self.store.index.close()
    }
}
