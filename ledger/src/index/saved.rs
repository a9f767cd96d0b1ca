//! The index on disk: one sled tree, and the files that it names.
//!
//! | file | holds |
//! |---|---|
//! | sled | every key; the values that change; the address and checksum of each value in the heap; the [`Manifest`] |
//! | `heap` | the values that only grow. It is only appended to |
//! | `run.N` | postings |
//!
//! sled takes 20 µs for a key at a random place, writes each byte several times over, and reads its
//! whole file at each start. So what is written once stays out of it. A save syncs those files first, and
//! then changes sled in one batch, which is atomic.
//!
//! After a power cut or a flipped bit, sled may open with some updates missing from the middle. The number
//! of an attempt that it had forgotten would be given twice; hence the sum over all keys and values.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Buf;
use foldhash::HashMap;
use itertools::{Either, Itertools};
use plimsoll_canon::Digest;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::{
    damaged,
    keys::{Key, Posting, is_in_heap},
    run::{self, Description, Run, checksum, read_checked},
    unusable,
};
use crate::{
    error::{Error, Result},
    floor::free_beside,
};

/// sled's default is a gigabyte, and its resident size is several times the setting.
const CACHE_BYTES: u64 = 8 << 20;
/// An index of another layout is rebuilt.
const LAYOUT: u32 = 5;
const MANIFEST: &[u8] = b"c";
/// The last batch applied. It is written at each commit, so it is not part of the sum.
const REACHED: &[u8] = b"h";
/// Holds the id of the boot in which the index was last checked.
const CHECKED: &str = "checked";
/// Runs are merged into none larger, which bounds the time that a merge takes.
const LARGEST_RUN: usize = 32 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    layout: u32,
    secret: [u8; 16],
    /// Of every other key's [`fingerprint`].
    sum: u64,
    heap_bytes: u64,
    /// The oldest first.
    runs: Vec<Description>,
}

pub(super) struct Saved {
    db: sled::Db,
    heap: File,
    folder: PathBuf,
    /// Goes into hashed labels, so that nobody can search for two that collide.
    pub secret: [u8; 16],
}

impl Saved {
    pub(super) fn open(folder: &Path) -> Result<(Self, Vec<Arc<Run>>)> {
        // sled's threads can keep its own lock for a moment after the last ledger let go. That must
        // not be taken for damage.
        if let Ok(file) = File::open(folder.join("db")) {
            file.lock()?;
            file.unlock()?;
        }
        let db = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).open()?;
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let heap = options.open(folder.join("heap")).map_err(unusable)?;
        let secret = plimsoll_service::files::random()?;
        let saved = Self { db, heap, folder: folder.to_owned(), secret };
        let Manifest { secret, runs, .. } = saved.manifest()?;
        let runs = runs.into_iter().map(|it| Run::open(folder, it).map(Arc::new)).try_collect()?;
        Ok((Self { secret, ..saved }, runs))
    }

    /// No bytes if there is no such key.
    pub(super) fn get(&self, key: Key) -> Result<Vec<u8>> {
        let key = key.to_bytes();
        self.watch(match self.db.get(key) {
            Ok(Some(address)) if is_in_heap(&key) => self.in_heap(&address),
            stored => Ok(stored?.map(|it| it.to_vec()).unwrap_or_default()),
        })
    }

    /// After a failed read, the next start checks the index whatever it has checked before.
    pub(super) fn watch<T>(&self, read: Result<T>) -> Result<T> {
        read.inspect_err(|_| drop(fs::remove_file(self.folder.join(CHECKED))))
    }

    pub(super) fn was_checked_this_boot(&self) -> bool {
        boot().is_some_and(|boot| fs::read(self.folder.join(CHECKED)).is_ok_and(|it| it == boot))
    }

    pub(super) fn check(&self, runs: &[Arc<Run>]) -> Result<()> {
        let mut sum = 0_u64;
        for stored in self.db.iter() {
            let (key, value) = stored?;
            if ![MANIFEST, REACHED].contains(&&*key) {
                sum = sum.wrapping_add(fingerprint(&key, &value));
            }
            if is_in_heap(&key) {
                self.in_heap(&value)?;
            }
        }
        runs.iter().flat_map(|run| run.pages()).try_for_each(|page| page.map(drop))?;
        (self.manifest()?.sum == sum).then_some(()).ok_or_else(damaged)?;
        fs::write(self.folder.join(CHECKED), boot().unwrap_or_default()).ok();
        Ok(())
    }

    pub(super) fn reached(&self) -> Result<Option<(u64, Digest)>> {
        let decode = |mut it: &[u8]| Some((it.try_get_u64().ok()?, Digest::try_from(it).ok()?));
        self.db.get(REACHED)?.map(|it| decode(&it).ok_or_else(damaged)).transpose()
    }

    pub(super) fn set_reached(&self, position: u64, checksum: &Digest) -> Result<()> {
        self.db.insert(REACHED, [&position.to_be_bytes()[..], &checksum.0].concat())?;
        Ok(())
    }

    /// Hands what sled has buffered to the operating system.
    pub(super) fn flush(&self) -> Result<()> {
        self.db.flush()?;
        Ok(())
    }

    /// Saves all or nothing, and returns the runs as they then are. One thread at a time calls this.
    pub(super) fn save(
        &self,
        values: &HashMap<Key, Vec<u8>>,
        postings: &BTreeSet<Posting>,
        runs: Vec<Arc<Run>>,
    ) -> Result<Vec<Arc<Run>>> {
        let (mut manifest, runs) = (self.manifest()?, self.add_run(postings, runs)?);
        let (mut batch, mut appended) = (sled::Batch::default(), Vec::new());
        for (key, bytes) in values.iter().sorted_unstable_by_key(|(key, _)| **key) {
            let key = key.to_bytes();
            let old = self.db.get(key)?.map_or(0, |old| fingerprint(&key, &old));
            manifest.sum = manifest.sum.wrapping_sub(old);
            let value = if bytes.is_empty() {
                batch.remove(&key[..]);
                continue;
            } else if is_in_heap(&key) {
                let start = manifest.heap_bytes + appended.len() as u64;
                appended.extend_from_slice(bytes);
                [start, bytes.len() as u64, checksum(bytes)]
                    .map(u64::to_be_bytes)
                    .as_flattened()
                    .into()
            } else {
                sled::IVec::from(&bytes[..])
            };
            manifest.sum = manifest.sum.wrapping_add(fingerprint(&key, &value));
            batch.insert(&key[..], value);
        }
        self.heap.write_all_at(&appended, manifest.heap_bytes)?;
        self.heap.sync_data().and_then(|()| sync(&self.folder))?;
        manifest.heap_bytes += appended.len() as u64;
        manifest.runs = runs.iter().map(|run| run.description).collect();
        batch.insert(MANIFEST, postcard::to_stdvec(&manifest).expect("it is plain data"));
        // A crash before this leaves files that nothing names, which the next save replaces.
        self.db.apply_batch(batch)?;
        self.flush()?;
        // Otherwise a power cut could leave the old manifest without its runs, and cost a rebuild.
        sync(&self.folder.join("db"))?;
        if let Err(error) = self.sweep(&manifest) {
            tracing::warn!(%error, "cannot remove an old file of the index");
        }
        Ok(runs)
    }

    /// Merges `postings` with the newest runs. Those stay on disk until the save is done, so a merge
    /// takes at most half of the free space.
    fn add_run(
        &self,
        postings: &BTreeSet<Posting>,
        mut runs: Vec<Arc<Run>>,
    ) -> Result<Vec<Arc<Run>>> {
        let id = runs.last().map_or(0, |run| run.description.id + 1);
        let room = free_beside(&self.heap)? / 2 / run::POSTING_BYTES as u64;
        let largest = usize::try_from(room).map_or(LARGEST_RUN, |room| room.min(LARGEST_RUN));
        let sizes = runs.iter().map(|run| run.description.postings).collect_vec();
        let merged = runs.split_off(unmerged(&sizes, postings.len(), largest));
        let filtered = postings.iter().filter(|it| it.0.is_filtered()).count()
            + merged.iter().map(|run| run.description.filtered).sum::<usize>();
        let sources = merged.iter().map(|run| Either::Left(run.postings()));
        let sources = sources.chain([Either::Right(postings.iter().copied().map(Ok))]);
        let all = sources.kmerge_by(|a, b| a.as_ref().ok() < b.as_ref().ok());
        runs.push(Arc::new(self.watch(Run::create(&self.folder, id, all, filtered))?));
        Ok(runs)
    }

    /// Removes the runs that `manifest` does not name.
    fn sweep(&self, manifest: &Manifest) -> std::io::Result<()> {
        for file in fs::read_dir(&self.folder)? {
            let file = file?;
            let is_named =
                manifest.runs.iter().any(|it| run::path(&self.folder, it.id) == file.path());
            if file.file_name().to_string_lossy().starts_with(run::PREFIX) && !is_named {
                fs::remove_file(file.path())?;
            }
        }
        Ok(())
    }

    fn manifest(&self) -> Result<Manifest> {
        let Some(stored) = self.db.get(MANIFEST)? else {
            return Ok(Manifest { layout: LAYOUT, secret: self.secret, ..Manifest::default() });
        };
        let manifest =
            postcard::from_bytes(&stored).ok().filter(|it: &Manifest| it.layout == LAYOUT);
        manifest.ok_or_else(|| Error::Index("it has another layout".into()))
    }

    fn in_heap(&self, mut address: &[u8]) -> Result<Vec<u8>> {
        let mut next = || address.try_get_u64().map_err(|_| damaged());
        let (start, length, sum) = (next()?, next()?, next()?);
        read_checked(&self.heap, start, length.try_into().map_err(|_| damaged())?, sum)
    }
}

/// How many of the oldest runs stay as they are. A merge goes back to the oldest that is at most a third
/// of all that came after it, so a posting is written again each time that its run grows fourfold.
fn unmerged(sizes: &[usize], mut newer: usize, largest: usize) -> usize {
    let mut kept = sizes.len();
    for (position, size) in sizes.iter().enumerate().rev() {
        if 3 * size <= newer && size + newer <= largest {
            kept = position;
        }
        newer += size;
    }
    kept
}

fn fingerprint(key: &[u8], value: &[u8]) -> u64 {
    XxHash64::oneshot(checksum(key), value)
}

fn sync(path: &Path) -> std::io::Result<()> {
    File::open(path)?.sync_all()
}

fn boot() -> Option<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id").ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_is_no_larger_than_there_is_room_for() {
        let sizes = [400, 400, 400, 100, 100, 100];
        assert_eq!([399, 400, 1599, 1600].map(|room| unmerged(&sizes, 100, room)), [6, 3, 3, 0]);
    }
}
