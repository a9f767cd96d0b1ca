//! What a leaf does to the index. A live commit and a replay both go through here, so they cannot
//! come to differ.

use std::collections::BTreeSet;

use plimsoll_tlog::{Action, Entry, Hash, Leaf, TreeHead};

use crate::{
    batch::{Batch, Record},
    catalog,
    entries::Progress,
    error::Result,
    index::{Index, View, inconsistent},
    subjects::Subject,
    teams,
    tree::Tree,
};

/// The index as it will be after one more batch.
pub(crate) struct Draft<'a> {
    pub view: View<'a>,
    pub progress: Progress,
    /// The leaves of each tree whose tiles are yet to be renewed.
    log: Vec<u64>,
    tally: BTreeSet<u64>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(index: &'a Index) -> Result<Self> {
        let mut view = index.view();
        Ok(Self { progress: view.progress()?, view, log: Vec::new(), tally: BTreeSet::new() })
    }

    /// Adds the next leaf, which `record` holds, and returns its index.
    pub(crate) fn add(&mut self, leaf: &Leaf, record: &Record<'_>) -> Result<u64> {
        let index = self.progress.size;
        self.progress.size += 1;
        self.log.push(index);
        Tree::Log.set(&mut self.view, 0, index, Hash::leaf(record.leaf))?;
        self.view.set_location(index, record.location)?;
        match leaf {
            Leaf::Entry(entry) => self.extend_history(index, entry, record)?,
            Leaf::Key(_) => self.view.add_key_change(index)?,
            Leaf::Tally(tally) => self.progress.time = tally.time,
        }
        Ok(index)
    }

    /// The tally tree after the leaves so far.
    pub(crate) fn tally_head(&mut self) -> Result<TreeHead> {
        Tree::Tally.renew(
            &mut self.view,
            std::mem::take(&mut self.tally),
            self.progress.subjects,
        )?;
        Tree::Tally.prover(&mut self.view, self.progress.subjects).head()
    }

    /// The log after the leaves so far.
    pub(crate) fn log_head(&mut self) -> Result<TreeHead> {
        Tree::Log.renew(&mut self.view, self.log.drain(..), self.progress.size)?;
        Tree::Log.prover(&mut self.view, self.progress.size).head()
    }

    /// Writes the draft to the index. `batch` holds its leaves, and is on disk.
    pub(crate) fn apply(&mut self, batch: &Batch) {
        assert!(self.log.is_empty() && self.tally.is_empty(), "both heads have been taken");
        self.progress.last_batch = Some((batch.place().position, batch.checksum()));
        self.view.set_progress(&self.progress);
        self.view.apply(batch)
    }

    fn extend_history(&mut self, index: u64, entry: &Entry, record: &Record<'_>) -> Result<()> {
        let (view, seal) = (&mut self.view, &entry.subject);
        let mut subject = if entry.action.opens() {
            let slot = self.progress.subjects;
            self.progress.subjects += 1;
            catalog::add(view, slot, index, entry, record.label)?;
            Subject { slot, ..Subject::default() }
        } else {
            if entry.action != Action::Supersession {
                view.set_logged(&entry.digest, index);
            }
            view.subject(seal)?.ok_or_else(inconsistent)?
        };
        if matches!(entry.action, Action::Start | Action::Supersession) {
            view.set_aside(&subject, index, entry.action == Action::Supersession)?;
        }
        subject.latest = index;
        catalog::set_status(view, &mut subject, record.label)?;
        match entry.action {
            Action::Seal { .. } | Action::Supersession => {}
            Action::Event { sequence, .. } => {
                subject.count = sequence + 1;
            }
            Action::Team { sequence } => {
                teams::add(view, seal, record.document)?;
                subject.count = sequence + 1;
            }
            Action::Start => {
                let open = view.open_starts(seal, &entry.key)?;
                view.set_open_starts(seal, &entry.key, open + 1);
            }
            Action::Attestation { attempt, results_digest } => {
                subject.count = attempt.get();
                if let Some(open) = view.open_starts(seal, &entry.key)?.checked_sub(1) {
                    view.set_open_starts(seal, &entry.key, open);
                }
                if let Some(results) = results_digest
                    && view.attested(seal, &results)?.is_none()
                {
                    view.set_attested(seal, &results, index);
                }
            }
        }
        self.tally.insert(subject.slot);
        view.set_subject(&subject)
    }
}
