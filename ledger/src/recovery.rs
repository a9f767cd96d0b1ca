//! Brings the index level with the journal, before anything is signed.

use std::{fs, path::Path};

use plimsoll_tlog::{Leaf, TreeHead};

use crate::{
    batch::{Batch, Place},
    draft::Draft,
    error::{Error, Result},
    index::{Index, inconsistent},
    journal::{Journal, JournalFile},
};

/// Opens the index and replays what it lacks. An index that is unusable is rebuilt.
pub(crate) fn recover(file: &JournalFile, folder: &Path) -> Result<(Index, Journal, TreeHead)> {
    match catch_up(file, folder) {
        Err(Error::Index(cause)) => {
            tracing::warn!(cause, "rebuilding the index from the journal");
            fs::remove_dir_all(folder)
                .map_err(|error| Error::Index(format!("{cause}; {error}")))?;
            catch_up(file, folder)
        }
        recovered => recovered,
    }
}

fn catch_up(file: &JournalFile, folder: &Path) -> Result<(Index, Journal, TreeHead)> {
    let index = Index::open(folder)?;
    let applied = index.view().progress()?.last_batch;
    let from = match applied {
        None => Place::FIRST,
        Some((position, checksum)) => {
            // The index holds only what was synced. If the journal lacks it, entries are lost.
            let what = "the batch that the index has reached is missing or changed";
            let batch = file.batch_at(position)?.filter(|batch| batch.checksum() == checksum);
            batch.ok_or(Error::Damaged { position, what })?.place()
        }
    };
    let mut replayed = 0;
    let journal = file.replay(from, |batch| {
        let mut draft = Draft::new(&index)?;
        if applied.is_some_and(|(_, checksum)| checksum == batch.checksum()) {
            return compare(&mut draft, batch, false);
        }
        replayed += 1;
        compare(&mut draft, batch, true)?;
        draft.apply(batch)
    })?;
    let head = Draft::new(&index)?.log_head()?;
    tracing::info!(size = head.size, replayed_batches = replayed, "the log is open");
    Ok((index, journal, head))
}

/// Checks that both trees have the roots that `batch` states, after adding its leaves if it is `new`.
fn compare(draft: &mut Draft<'_>, batch: &Batch, new: bool) -> Result<()> {
    let unreadable =
        || Error::Damaged { position: batch.place().position, what: "a batch cannot be decoded" };
    let mut last = None;
    for record in batch.records().ok_or_else(unreadable)? {
        let leaf = last.insert(Leaf::parse(record.leaf).map_err(|_| unreadable())?);
        if new {
            draft.add(leaf, &record)?;
        }
    }
    let Some(Leaf::Tally(tally)) = last else { return Err(unreadable()) };
    let agrees = draft.tally_head()? == tally.head && draft.log_head()?.root == batch.root();
    agrees.then_some(()).ok_or_else(inconsistent)
}
