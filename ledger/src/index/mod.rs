//! The state that the ledger works from. All of it is derived from the journal.
//!
//! It has two kinds of content, which `keys` lists: values, each under a [`Key`], and postings, which
//! file a number under a [`Label`] for good. A commit changes them in memory alone. Every so often, a
//! thread saves all recent changes in one atomic step (`saved`); a start replays the journal from there.
//! So a hash or a counter that changes a thousand times costs sled one write.

mod keys;
mod run;
mod saved;
mod view;

use std::{
    collections::BTreeSet,
    io,
    path::Path,
    sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
    thread::{self, JoinHandle},
};

use foldhash::HashMap;
use itertools::Itertools;
use plimsoll_canon::Digest;

use self::{keys::Posting, run::Run, saved::Saved};
pub(crate) use self::{
    keys::{Key, Label, Shelf, Table},
    view::View,
};
use crate::{
    batch::Batch,
    error::{Error, Result},
};

/// Changes are saved once they weigh an eighth of the journal, within these bounds.
const SAVE_FROM_BYTES: u64 = 64 << 10;
const SAVE_BY_BYTES: u64 = 32 << 20;
/// Here the writer waits for a save that is still under way.
const UNSAVED_BYTES: u64 = 3 * SAVE_BY_BYTES;
/// About the memory that an unsaved posting takes.
const POSTING_WEIGHT: u64 = 64;

pub(crate) struct Index {
    shared: Arc<Shared>,
    saving: Mutex<Option<JoinHandle<Result<()>>>>,
}

struct Shared {
    saved: Saved,
    layers: RwLock<Layers>,
}

/// Where to look, newest first. Below these, the values are in sled.
struct Layers {
    recent: Changes,
    being_saved: Arc<Changes>,
    runs: Vec<Arc<Run>>,
}

#[derive(Default)]
struct Changes {
    /// No bytes stand for a key that is removed.
    values: HashMap<Key, Vec<u8>>,
    postings: BTreeSet<Posting>,
    /// The memory that these take, and the journal that a start would replay.
    weight: u64,
}

impl Index {
    /// The caller holds the journal's lock.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let (saved, runs) = Saved::open(folder)?;
        let layers = Layers { recent: Changes::default(), being_saved: Arc::default(), runs };
        let shared = Arc::new(Shared { saved, layers: RwLock::new(layers) });
        Ok(Self { shared, saving: Mutex::default() })
    }

    /// Reads all that is saved, and fails unless it is just as some save left it.
    pub(crate) fn check(&self) -> Result<()> {
        self.shared.saved.check(&self.shared.layers().runs)
    }

    /// The same, unless it was done since the machine started, and no read has failed since.
    pub(crate) fn check_once_a_boot(&self) -> Result<()> {
        if self.shared.saved.was_checked_this_boot() { Ok(()) } else { self.check() }
    }

    pub(crate) fn view(&self) -> View<'_> {
        View::of(self)
    }

    /// The position and checksum of the last batch known to have been applied, saved or not.
    pub(crate) fn reached(&self) -> Result<Option<(u64, Digest)>> {
        self.shared.saved.reached()
    }

    /// The numbers that are filed under a label and below `before`, from the greatest down.
    pub(crate) fn filed(
        &self,
        label: Label,
        before: u64,
    ) -> impl Iterator<Item = Result<u64>> + use<'_> {
        let layers = self.shared.layers();
        let unsaved =
            layers.unsaved().flat_map(|it| it.postings.range((label, 0)..(label, before)));
        let unsaved = unsaved.map(|posting| posting.1).sorted_unstable().rev().map(Ok);
        let saved =
            layers.runs.iter().map(|run| Arc::clone(run).filed(label, before)).collect_vec();
        drop(layers);
        // An error comes out as soon as it is met.
        let is_first = |a: &Result<u64>, b: &Result<u64>| match (a, b) {
            (Ok(a), Ok(b)) => a > b,
            _ => a.is_err(),
        };
        let merged = itertools::kmerge_by(saved, is_first).merge_by(unsaved, is_first);
        merged.map(|number| self.shared.saved.watch(number))
    }

    /// Shortens the next replay, unless that is short already.
    pub(crate) fn close(&self) -> Result<()> {
        self.await_save()?;
        if self.shared.layers().recent.weight >= SAVE_FROM_BYTES {
            self.begin_save()?;
            self.await_save()?;
        }
        self.shared.saved.flush()
    }

    /// No bytes if there is no such key.
    fn get(&self, key: Key) -> Result<Vec<u8>> {
        let unsaved = self.shared.layers().unsaved().find_map(|it| it.values.get(&key)).cloned();
        unsaved.map_or_else(|| self.shared.saved.get(key), Ok)
    }

    /// The number under a label that has at most one.
    fn find(&self, label: Label) -> Result<Option<u64>> {
        let layers = self.shared.layers();
        let all = || (label, 0)..=(label, u64::MAX);
        if let Some(posting) = layers.unsaved().find_map(|it| it.postings.range(all()).next()) {
            return Ok(Some(posting.1));
        }
        let runs = layers.runs.iter().filter(|run| run.may_have(label)).cloned().collect_vec();
        drop(layers);
        let found = runs.into_iter().find_map(|run| run.filed(label, u64::MAX).next());
        self.shared.saved.watch(found.transpose())
    }

    /// Takes in what `batch` changes, in one step that cannot fail. Only the writer calls this.
    fn apply(&self, batch: &Batch, values: Vec<(Key, Vec<u8>)>, postings: Vec<Posting>) {
        let recent = &mut self.shared.layers_mut().recent;
        recent.weight += batch.bytes().len() as u64 + postings.len() as u64 * POSTING_WEIGHT;
        recent.postings.extend(postings);
        for (key, bytes) in values {
            recent.weight += bytes.len() as u64;
            recent.weight -= recent.values.insert(key, bytes).map_or(0, |it| it.len() as u64);
        }
    }

    /// Follows each batch that is applied, and begins a save if one is due. It may wait for the last.
    pub(crate) fn keep_up(&self, batch: &Batch) -> Result<()> {
        let (position, weight) = (batch.place().position, self.shared.layers().recent.weight);
        self.shared.saved.set_reached(position, &batch.checksum())?;
        let is_due = weight >= (position / 8).clamp(SAVE_FROM_BYTES, SAVE_BY_BYTES);
        let is_idle = self.saving().as_ref().is_none_or(JoinHandle::is_finished);
        if is_idle || weight >= UNSAVED_BYTES {
            self.await_save()?;
            if is_due {
                self.begin_save()?;
            }
        }
        Ok(())
    }

    /// The last save has ended well.
    fn begin_save(&self) -> Result<()> {
        let mut layers = self.shared.layers_mut();
        let changes = Arc::new(std::mem::take(&mut layers.recent));
        layers.being_saved = Arc::clone(&changes);
        let (runs, shared) = (layers.runs.clone(), Arc::clone(&self.shared));
        drop(layers);
        let save = move || {
            let runs = shared.saved.save(&changes.values, &changes.postings, runs)?;
            let mut layers = shared.layers_mut();
            (layers.being_saved, layers.runs) = (Arc::default(), runs);
            Ok(())
        };
        *self.saving() = Some(thread::Builder::new().name("index".into()).spawn(save)?);
        Ok(())
    }

    fn await_save(&self) -> Result<()> {
        let joined = self.saving().take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.unwrap_or_else(|_| Err(Error::Index("sled panicked".into())))
    }

    fn saving(&self) -> std::sync::MutexGuard<'_, Option<JoinHandle<Result<()>>>> {
        self.saving.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whoever opens the folder next, or removes it, must have it alone.
impl Drop for Index {
    fn drop(&mut self) {
        self.await_save().ok();
    }
}

impl Shared {
    fn layers(&self) -> RwLockReadGuard<'_, Layers> {
        self.layers.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn layers_mut(&self) -> RwLockWriteGuard<'_, Layers> {
        self.layers.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Layers {
    fn unsaved(&self) -> impl Iterator<Item = &Changes> {
        [&self.recent, &*self.being_saved].into_iter()
    }
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        Self::Index(error.to_string())
    }
}

/// A file of the index that cannot be read is no fault of the journal's. One that cannot be written is
/// the disk's, and leaves the last save as it was.
#[expect(clippy::needless_pass_by_value, reason = "for `map_err`")]
fn unusable(error: io::Error) -> Error {
    Error::Index(error.to_string())
}

fn damaged() -> Error {
    Error::Index("it fails its checksum".into())
}

pub(crate) fn inconsistent() -> Error {
    Error::Index("it does not agree with the journal".into())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use plimsoll_tlog::Hash;

    use super::*;
    use crate::batch::{BatchBuilder, Place};

    #[derive(Default)]
    struct Model {
        values: BTreeMap<(u8, u64), Vec<u8>>,
        documents: Vec<Label>,
        groups: BTreeMap<u8, BTreeSet<u64>>,
    }

    const TABLES: [Table; 2] = [Table::States, Table::Texts];

    fn group(number: u8) -> Label {
        Shelf::Groups.label(&[number])
    }

    /// One batch of random changes, heavy enough that most begin a save.
    fn commit(index: &Index, model: &mut Model, random: &mut fastrand::Rng) {
        let mut view = index.view();
        for _ in 0..20 {
            let (table, id) = (random.u8(..2), random.u64(..50));
            let bytes = vec![random.u8(..); random.usize(..3) * 100];
            view.set(TABLES[usize::from(table)].key(id), &bytes);
            model.values.insert((table, id), bytes);
        }
        for _ in 0..random.usize(..200) {
            let label = view.secret_label(Shelf::Documents, &[&random.u64(..).to_be_bytes()]);
            view.file(label, model.documents.len() as u64);
            model.documents.push(label);
            let (label, number) = (random.u8(..5), random.u64(..u64::MAX));
            view.file(group(label), number);
            model.groups.entry(label).or_default().insert(number);
        }
        let mut batch = BatchBuilder::new(Place::FIRST, 0);
        batch.push(b"leaf", &vec![0; random.usize(..100_000)], b"");
        let batch = batch.finish(&Hash::empty());
        view.apply(&batch);
        index.keep_up(&batch).unwrap();
    }

    fn compare(index: &Index, model: &Model, random: &mut fastrand::Rng) {
        let mut view = index.view();
        for (&(table, id), bytes) in &model.values {
            assert_eq!(view.get(TABLES[usize::from(table)].key(id)).unwrap(), bytes);
        }
        for (number, label) in (0..).zip(&model.documents).step_by(7) {
            assert_eq!(view.find(*label).unwrap(), Some(number));
            let other = view.secret_label(Shelf::Documents, &[b"other", &number.to_be_bytes()]);
            assert_eq!(view.find(other).unwrap(), None);
        }
        for (label, numbers) in &model.groups {
            let before = random.u64(..);
            let filed: Vec<_> = index.filed(group(*label), before).try_collect().unwrap();
            assert_eq!(filed, numbers.range(..before).rev().copied().collect_vec());
        }
    }

    #[test]
    fn it_agrees_with_a_model_through_saves_merges_and_restarts() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(5));
        let (mut model, mut most_runs) = (Model::default(), 0);
        for _ in 0..8 {
            let index = Index::open(folder.path()).unwrap();
            index.check().unwrap();
            compare(&index, &model, &mut random);
            for _ in 0..8 {
                commit(&index, &mut model, &mut random);
                compare(&index, &model, &mut random);
                index.await_save().unwrap();
                most_runs = most_runs.max(index.shared.layers().runs.len());
            }
            index.begin_save().unwrap();
        }
        assert!((4..12).contains(&most_runs), "{most_runs}");
    }

    #[test]
    fn a_save_that_fails_is_the_disks_fault_and_leaves_the_last_one_whole() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
        let (index, mut model) = (Index::open(folder.path()).unwrap(), Model::default());
        commit(&index, &mut model, &mut random);
        index.await_save().and_then(|()| index.begin_save()).unwrap();
        index.await_save().unwrap();
        let next = index.shared.layers().runs.last().unwrap().description.id + 1;
        std::fs::create_dir(run::path(folder.path(), next)).unwrap();
        let mut view = index.view();
        view.set(Table::States.key(0_u64), b"later");
        view.apply(&BatchBuilder::new(Place::FIRST, 0).finish(&Hash::empty()));
        index.begin_save().unwrap();
        assert!(matches!(index.await_save(), Err(Error::Disk(_))));
        drop(index);
        let index = Index::open(folder.path()).unwrap();
        index.check().unwrap();
        compare(&index, &model, &mut random);
    }

    #[test]
    fn a_flipped_bit_in_a_run_or_the_heap_is_an_error_and_never_an_answer() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(6));
        let (index, mut model) = (Index::open(folder.path()).unwrap(), Model::default());
        let mut view = index.view();
        view.set(Table::Texts.key(99_u64), b"text");
        model.documents = (0..300_u64)
            .map(|it| view.secret_label(Shelf::Documents, &[&it.to_be_bytes()]))
            .collect();
        (0..).zip(&model.documents).for_each(|(number, label)| view.file(*label, number));
        view.apply(&BatchBuilder::new(Place::FIRST, 0).finish(&Hash::empty()));
        index.begin_save().unwrap();
        drop(index);
        for path in ["heap", "run.0"].repeat(10).iter().map(|it| folder.path().join(it)) {
            Index::open(folder.path()).unwrap().check().unwrap();
            let sound = std::fs::read(&path).unwrap();
            let mut bytes = sound.clone();
            bytes[random.usize(..sound.len())] ^= 1 << random.u8(..8);
            std::fs::write(&path, bytes).unwrap();
            if let Ok(index) = Index::open(folder.path()) {
                index.check_once_a_boot().unwrap();
                let mut view = index.view();
                let found = (0..).zip(&model.documents).map(|(number, label)| {
                    view.find(*label).map(|found| assert_eq!(found, Some(number)))
                });
                let failed = found.filter(Result::is_err).count();
                assert_eq!(view.get(Table::Texts.key(99_u64)).is_ok(), failed > 0);
                assert!(index.check_once_a_boot().is_err());
            }
            std::fs::write(&path, sound).unwrap();
        }
    }
}
