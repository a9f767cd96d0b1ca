//! Brings the index level with the journal, before anything is signed.

use std::{fs, io::ErrorKind, panic, path::Path};

use crate::{
    batch::{Batch, Place},
    draft::Draft,
    error::{Error, Result},
    index::{Index, inconsistent},
    journal::{Journal, JournalFile},
};

/// How far the index on disk is believed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum IndexTrust {
    /// It has been found wrong.
    None,
    /// Once all of it has been read, and has its checksum.
    Checked,
    /// Likewise, unless that was done since the machine started: it cannot have lost power since.
    ThisBoot,
}

/// Opens the index and replays what it lacks. An index that is unusable is rebuilt.
pub(crate) fn recover(
    file: &JournalFile,
    folder: &Path,
    trust: IndexTrust,
) -> Result<(Index, Journal)> {
    let kept = if trust == IndexTrust::None {
        Err(inconsistent())
    } else {
        unless_sled_panics(|| catch_up(file, folder, trust))
    };
    let Err(Error::Index(cause)) = kept else { return kept };
    tracing::warn!(cause, "rebuilding the index from the journal");
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Error::Index(format!("{cause}; {error}")))
        }
        _ => catch_up(file, folder, IndexTrust::Checked),
    }
}

/// The last batch that a sound index has saved. It takes in only what was synced, so if the journal
/// lacks that batch, or a later one that it had reached, entries are lost.
pub(crate) fn reached(file: &JournalFile, index: &Index) -> Result<Option<Batch>> {
    let what = "the batch that the index has reached is missing or changed, so entries are lost; restore them";
    let read = |(position, checksum)| {
        let batch = file.batch_at(position, file.length()?)?.filter(|it| it.checksum() == checksum);
        batch.ok_or(Error::Damaged { position, what })
    };
    index.reached()?.map(read).transpose()?;
    index.view().progress()?.last_batch.map(read).transpose()
}

/// On damaged files sled panics about as often as it returns an error.
pub(crate) fn unless_sled_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::Index("sled panicked".into())))
}

fn catch_up(file: &JournalFile, folder: &Path, trust: IndexTrust) -> Result<(Index, Journal)> {
    let index = Index::open(folder)?;
    if trust == IndexTrust::ThisBoot { index.check_once_a_boot() } else { index.check() }?;
    let applied = reached(file, &index)?;
    let mut replayed = 0;
    let journal = file.replay(applied.as_ref().map_or(Place::FIRST, Batch::place), |batch| {
        if applied.as_ref().is_some_and(|it| it.place() == batch.place()) {
            return compare(&mut Draft::new(&index)?, batch, false);
        }
        replayed += 1;
        redraft(&index, batch)?.apply(batch);
        index.keep_up(batch)
    })?;
    let size = index.view().progress()?.size;
    tracing::info!(size, replayed_batches = replayed, "the log is open");
    Ok((index, journal))
}

/// What the next batch, which was decided earlier or elsewhere, does to the index.
pub(crate) fn redraft<'a>(index: &'a Index, batch: &Batch) -> Result<Draft<'a>> {
    let mut draft = Draft::new(index)?;
    compare(&mut draft, batch, true).map(|()| draft)
}

/// Checks that both trees have the roots that `batch` states, after adding its leaves if it is `new`.
fn compare(draft: &mut Draft<'_>, batch: &Batch, new: bool) -> Result<()> {
    let (leaves, tally) = batch.leaves()?;
    for (leaf, record) in leaves.iter().filter(|_| new) {
        draft.add(leaf, record)?;
    }
    let agrees = draft.tally_head()? == tally.head && draft.log_head()?.root == batch.root();
    agrees.then_some(()).ok_or_else(inconsistent)
}
