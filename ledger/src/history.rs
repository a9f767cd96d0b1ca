//! Reads every history connected to a seal or a record, as of one checkpoint.
//!
//! Histories are walked with no lock, since entries never change. The writer waits only while each
//! subject's latest entry and tally proof are taken.

use std::collections::HashMap;

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{HistoryEnd, ProvenLeaf, TallySlot, read_history_response::Part};
use plimsoll_tlog::{Action, Entry};

use crate::{
    error::Result,
    index::inconsistent,
    store::{Signed, Store},
    tree::Tree,
};

/// Entries that share one view, which keeps all that it has read.
const ENTRIES_PER_VIEW: usize = 256;

/// Which entries make up the histories at one checkpoint.
pub(crate) struct Histories {
    subject: Digest,
    signed: Signed,
    /// Each subject's entry indexes, in the order of their first.
    subjects: Vec<(Vec<u64>, TallySlot)>,
}

impl Histories {
    /// `None` if `digest` is neither a logged seal's nor a logged event's.
    pub(crate) fn find(store: &Store, digest: Digest) -> Result<Option<Self>> {
        let mut view = store.index.view();
        let Some(index) = view.logged(&digest)? else { return Ok(None) };
        let &Entry { subject, action, .. } = store.leaf(&mut view, index)?.entry()?;
        if !matches!(action, Action::Seal { .. } | Action::Event { .. }) {
            return Ok(None);
        }
        let mut walk = Walk { store, entries: HashMap::new(), unvisited: vec![subject] };
        loop {
            while let Some(seal) = walk.unvisited.pop() {
                let state = store.index.view().subject(&seal)?.ok_or_else(inconsistent)?;
                walk.back_from(seal, state.latest)?;
            }
            let (guard, mut view) = (store.signed(), store.index.view());
            let states = walk
                .entries
                .keys()
                .map(|seal| Ok((*seal, view.subject(seal)?.ok_or_else(inconsistent)?)));
            let states: Vec<_> = states.collect::<Result<_>>()?;
            let size = view.progress()?.subjects;
            let mut tally = Tree::Tally.prover(&mut view, size);
            let proofs: Vec<_> = states
                .iter()
                .map(|(_, state)| tally.inclusion(state.slot))
                .collect::<Result<_>>()?;
            let signed = guard.clone();
            drop(guard);

            for (seal, state) in &states {
                walk.back_from(*seal, state.latest)?;
            }
            // Otherwise a supersession came in meanwhile, and its seal needs a tally proof too.
            if walk.unvisited.is_empty() {
                let subjects = states.iter().zip(proofs).map(|((seal, state), proof)| {
                    let slot = TallySlot { index: state.slot, proof: proof.to_bytes().into() };
                    (walk.entries.remove(seal).unwrap_or_default(), slot)
                });
                let mut subjects: Vec<_> = subjects.collect();
                subjects.sort_by_key(|(_, slot)| slot.index);
                return Ok(Some(Self { subject, signed, subjects }));
            }
        }
    }

    /// Reads the entries and passes each part to `send`, until that returns `false`.
    pub(crate) fn send(self, store: &Store, mut send: impl FnMut(Part) -> bool) -> Result<()> {
        let size = self.signed.head.size;
        if !send(Part::Subject(self.subject.0.to_vec().into())) {
            return Ok(());
        }
        for (indexes, slot) in self.subjects {
            if !send(Part::History(slot)) {
                return Ok(());
            }
            for indexes in indexes.chunks(ENTRIES_PER_VIEW) {
                if !prove(store, size, indexes, |entry| send(Part::Entry(entry)))? {
                    return Ok(());
                }
            }
        }
        let end = |tally| {
            Part::End(HistoryEnd { tally: Some(tally), checkpoint: self.signed.checkpoint.clone() })
        };
        prove(store, size, &[size - 1], |tally| send(end(tally))).map(drop)
    }
}

/// Passes on each leaf with its proof in the log of `size`, and tells whether `send` wants more.
fn prove(
    store: &Store,
    size: u64,
    indexes: &[u64],
    mut send: impl FnMut(ProvenLeaf) -> bool,
) -> Result<bool> {
    let (mut view, mut tiles) = (store.index.view(), store.index.view());
    let mut prover = Tree::Log.prover(&mut tiles, size);
    for &index in indexes {
        let proof = prover.inclusion(index)?.to_bytes().into();
        if !send(ProvenLeaf { proof, ..store.served(&mut view, index, true)? }) {
            return Ok(false);
        }
    }
    Ok(true)
}

struct Walk<'a> {
    store: &'a Store,
    entries: HashMap<Digest, Vec<u64>>,
    unvisited: Vec<Digest>,
}

impl Walk<'_> {
    /// Follows `previous` from `latest` to what is already known, and notes the subjects it meets.
    fn back_from(&mut self, seal: Digest, latest: u64) -> Result<()> {
        let known = self.entries.get(&seal).and_then(|indexes| indexes.last().copied());
        let (mut next, mut found) = (Some(latest), Vec::new());
        while let Some(index) = next.filter(|_| next > known) {
            let stored = self.store.leaf(&mut self.store.index.view(), index)?;
            let entry = stored.entry()?;
            let relative = match entry.action {
                Action::Seal { supersedes, .. } => supersedes,
                Action::Supersession => Some(entry.digest),
                Action::Event { seal, .. } => seal,
                Action::Start | Action::Attestation { .. } | Action::Team { .. } => None,
            };
            let relatives = relative.into_iter().chain(entry.action.team());
            self.unvisited.extend(relatives.filter(|it| !self.entries.contains_key(it)));
            found.push(index);
            next = entry.previous;
        }
        self.entries.entry(seal).or_default().extend(found.into_iter().rev());
        Ok(())
    }
}
