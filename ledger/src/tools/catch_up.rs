//! Takes from a mirror the commits that a log lacks, leaf for leaf as they were.
//!
//! A mirror has no labels, so here alone the ledger reads documents, to make them again.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll_canon::{Canonical, Digest};
use plimsoll_prereg::{Body, Document, Judgement};
use plimsoll_receipt::{LoggedRecord, Step, Summary, status_code};
use plimsoll_service::Source;
use plimsoll_tlog::{Action, Checkpoint, Entry, Layer, Leaf, LogKey, TILE_WIDTH, TiledLog};

use crate::{
    catalog,
    draft::Draft,
    guard::{Guard, Holder},
    log::Log,
    store::Store,
};

/// A leaf, its bytes and its document.
type Fetched = (Leaf, Vec<u8>, Vec<u8>);

/// The mirror's checkpoint must be signed by one of `keys`, or by the key that the log has come to
/// from its `first`.
pub(super) fn catch_up(
    log: &mut Log,
    mirror: &Source,
    guard: &Guard,
    first: &LogKey,
    keys: &[LogKey],
) -> Result<()> {
    let (store, note) = (Arc::clone(&log.store), mirror.checkpoint("checkpoint")?);
    let note = note.context("it has no checkpoint")?;
    let changed = store.key_changes()?.last().and_then(|it| it.keys(first.name()));
    let keys = [keys, &[changed.map_or_else(|| first.clone(), |[_, new]| new)]].concat();
    let head = Checkpoint::verify(&note, &keys).context("its checkpoint")?.head;
    guard.observe(&store, &note, Holder::Operator)?.ok();
    let own = store.signed().head;
    if head.size <= own.size {
        return Ok(());
    }
    let tiles = TiledLog::open(mirror, head)?;
    ensure!(tiles.root_at(own.size)? == own.root, "it does not begin with this log's entries");

    let mut commit = Vec::new();
    for tile in Layer::Entries.tiles(head.size, own.size / TILE_WIDTH) {
        for (index, bytes) in
            tile.range().zip(tiles.leaves(tile.index)?).filter(|it| it.0 >= own.size)
        {
            let leaf = Leaf::parse(&bytes).with_context(|| format!("entry {index}"))?;
            let document = leaf.document().map(|digest| {
                let found = mirror.document(digest)?.filter(|it| Digest::of(&[it]) == digest);
                found.with_context(|| format!("it lacks the document of entry {index}"))
            });
            let is_last = matches!(leaf, Leaf::Tally(_));
            commit.push((leaf, bytes, document.transpose()?.unwrap_or_default()));
            if is_last {
                append(log, &store, &std::mem::take(&mut commit))?;
            }
        }
    }
    Ok(())
}

fn append(log: &mut Log, store: &Store, commit: &[Fetched]) -> Result<()> {
    let (mut draft, mut batch) = (Draft::new(&store.index)?, log.batch(0));
    let entries = Entries { store, commit, first: draft.progress.size };
    let mut record = None;
    for (index, (leaf, bytes, document)) in (entries.first..).zip(commit) {
        let label = match leaf {
            Leaf::Entry(entry) => entries.label(index, entry, &mut draft, &mut record),
            _ => Ok(Vec::new()),
        };
        let label = label.with_context(|| format!("entry {index}"))?;
        draft.add(leaf, &batch.push(bytes, document, &label))?;
    }
    let Some((Leaf::Tally(tally), ..)) = commit.last() else { unreachable!("a tally ends it") };
    ensure!(draft.tally_head()? == tally.head, "the tally after entry {} is false", entries.first);
    let batch = batch.finish(&draft.log_head()?.root);
    Ok(log.commit(&mut draft, &batch, |_| String::new())?)
}

/// The log's entries, with those of the commit at hand.
struct Entries<'a> {
    store: &'a Store,
    commit: &'a [Fetched],
    first: u64,
}

impl Entries<'_> {
    /// `record` is the last one summed up, and the index of its last event.
    fn label(
        &self,
        index: u64,
        entry: &Entry,
        draft: &mut Draft<'_>,
        record: &mut Option<(u64, Summary)>,
    ) -> Result<Vec<u8>> {
        let body = |index| {
            Ok::<_, anyhow::Error>(
                Document::from_canonical(&self.at(index)?.1)
                    .map_err(|it| anyhow!("{it}"))?
                    .into_parts()
                    .0,
            )
        };
        let summary = match entry.action {
            Action::Supersession => return Ok(Vec::new()),
            Action::Start | Action::Team { .. } => return Ok(vec![0]),
            Action::Seal { .. } => {
                let Body::Seal(seal) = body(index)? else { bail!("it is no seal") };
                Summary::from(*seal)
            }
            Action::Attestation { .. } => {
                let seal = draft.view.logged(&entry.subject)?.context("its seal is not logged")?;
                let (Body::Seal(seal), Body::Attestation(attestation)) =
                    (body(seal)?, body(index)?)
                else {
                    bail!("it is no attestation of a seal")
                };
                return Ok(vec![status_code(Judgement::of(&seal, &attestation).verdict)]);
            }
            Action::Event { .. } => match record.take().filter(|(last, _)| index <= *last) {
                Some(same) => record.insert(same),
                None => record.insert(self.record(index, entry.subject)?),
            }
            .1
            .clone(),
        };
        Ok(if entry.action.opens() { catalog::label(&summary) } else { vec![summary.status] })
    }

    /// The record as it stood after the events that were published together with the one at `index`.
    fn record(&self, mut last: u64, subject: Digest) -> Result<(u64, Summary)> {
        while self.at(last + 1).is_ok_and(|(entry, _)| entry.subject == subject) {
            last += 1;
        }
        let (mut events, mut next) = (Vec::new(), Some(last));
        while let Some(index) = next {
            let (entry, document) = self.at(index)?;
            next = entry.previous.filter(|it| *it < index);
            events.push((index, entry, document));
        }
        events.reverse();
        let cores: Vec<_> =
            events.iter().map(|it| Canonical::json_of(&it.2)).collect::<Result<_, _>>()?;
        let steps = events.iter().zip(&cores).map(|((index, entry, _), core)| Step {
            index: *index,
            entry: entry.clone(),
            document: Some(core),
        });
        let logged = LoggedRecord::of(&steps.collect::<Vec<_>>()).map_err(|it| anyhow!(it))?;
        Ok((last, Summary::from(&logged.record)))
    }

    fn at(&self, index: u64) -> Result<(Entry, Vec<u8>)> {
        let Some(offset) = index.checked_sub(self.first) else {
            let mut view = self.store.index.view();
            let entry = self.store.leaf(&mut view, index)?.entry()?.clone();
            let document = self.store.document(&mut view, index, &entry.digest)?;
            return Ok((entry, document));
        };
        match self.commit.get(usize::try_from(offset)?) {
            Some((Leaf::Entry(entry), _, document)) => Ok((entry.clone(), document.clone())),
            _ => bail!("entry {index} is in no history"),
        }
    }
}
