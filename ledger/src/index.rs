//! The state that the ledger works from, in one sled tree with small values.
//!
//! | key | value |
//! |---|---|
//! | `m` | [`Progress`] |
//! | `c` | the sum of every other key's [`fingerprint`] |
//! | `k` | the indexes of the changes of the log's key |
//! | `d` digest | the document's entry index; for a seal or an event 0, its [`Subject`] |
//! | `r` seal, results digest | the index of the first attestation of those results |
//! | `o` seal, key | that signer's open starts |
//! | `n` label, index | nothing; the label stands for an author and a name |
//! | `g` label, slot | nothing; the label stands for an author and a dataset, or for a record's seal |
//! | `s` slot / 16 | 16 rows of the catalog |
//! | `v` slot / 128 | 128 codes, each a validator's for a subject's latest verdict or its state |
//! | `T`, `K` | see `teams` |
//! | `p` index / 16 | 16 journal locations |
//! | `l` or `t`, level, tile | 16 hashes of the log or of the tally tree |
//!
//! sled applies a batch atomically only within one tree, and never syncs the files that it keeps
//! large values in. Hence the prefixes, and the groups of 16. Nor does it sync its log, and after a
//! power cut or a flipped bit it may open with some updates missing from the middle. A seal that it had
//! forgotten would be logged twice; hence the sum.

use std::{collections::HashMap, fs::File, path::Path};

use bytes::Buf;
use plimsoll_canon::{Digest, PublicKey};
use plimsoll_tlog::Time;
use twox_hash::XxHash64;

use crate::{
    batch::Location,
    error::{Error, Result},
};

/// sled's default is a gigabyte, and its resident size is several times the setting.
const CACHE_BYTES: u64 = 64 << 20;
const LOCATIONS_PER_GROUP: u64 = 16;
/// Goes into every fingerprint, so that an index of another layout is rebuilt.
const LAYOUT: u64 = 2;
const SUM: &[u8] = b"c";
const LOCATION_BYTES: usize = 14;

/// How far the index has got.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Progress {
    /// The position and checksum of the last batch applied.
    pub last_batch: Option<(u64, Digest)>,
    /// Leaves in the log.
    pub size: u64,
    /// Leaves in the tally tree.
    pub subjects: u64,
    pub time: Time,
}

/// What decides the next entry of a history.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Subject {
    pub first: u64,
    pub latest: u64,
    /// Its place in the tally tree.
    pub slot: u64,
    /// A seal's attempts, a record's events, or a team's rosters.
    pub count: u64,
    /// Only a seal has one. A record's own rules say who may sign.
    pub owner: Option<Owner>,
}

/// Who may write to a seal, and how often they said they would.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Owner {
    pub key: PublicKey,
    pub planned: u64,
    pub team: Option<Digest>,
}

pub(crate) struct Index(sled::Db);

impl Index {
    /// The caller holds the journal's lock.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        // sled's threads can keep its own lock for a moment after the last ledger let go. That must
        // not be taken for damage.
        if let Ok(file) = File::open(folder.join("db")) {
            file.lock()?;
            file.unlock()?;
        }
        Ok(Self(sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).open()?))
    }

    /// Reads all of it, and fails unless it is just as some [`View::apply`] left it.
    pub(crate) fn check(&self) -> Result<()> {
        let mut sum = 0_u64;
        for stored in self.0.iter() {
            let (key, value) = stored?;
            sum = sum.wrapping_add(if key == SUM { 0 } else { fingerprint(&key, &value) });
        }
        let is_sound = self.view().number(SUM)?.unwrap_or(0) == sum;
        is_sound.then_some(()).ok_or_else(|| Error::Index("it fails its checksum".into()))
    }

    pub(crate) fn view(&self) -> View<'_> {
        View { db: &self.0, values: HashMap::new() }
    }

    /// Hands what is buffered to the operating system, which shortens the next replay.
    pub(crate) fn flush(&self) -> Result<()> {
        self.0.flush()?;
        Ok(())
    }

    pub(crate) fn values_under(&self, prefix: &[u8]) -> impl Iterator<Item = Result<sled::IVec>> {
        self.0.scan_prefix(prefix).values().map(|value| Ok(value?))
    }

    /// The numbers that are filed under a label and below `before`, from the greatest down.
    pub(crate) fn filed(
        &self,
        list: Shelf,
        label: &[u8],
        before: u64,
    ) -> impl Iterator<Item = Result<u64>> + use<> {
        let keys = self.0.range(list.key(label, 0)..list.key(label, before)).keys().rev();
        keys.map(|key| key?.last_chunk().copied().map(u64::from_be_bytes).ok_or_else(inconsistent))
    }
}

/// The two lists that are kept under labels.
#[derive(Clone, Copy)]
pub(crate) enum Shelf {
    /// The entry indexes of seals.
    Names,
    /// The slots of subjects.
    Groups,
}

impl Shelf {
    fn key(self, label: &[u8], number: u64) -> Vec<u8> {
        [if let Self::Names = self { b"n" } else { b"g" }, label, &number.to_be_bytes()].concat()
    }
}

/// Reads through to the index, and keeps its own writes until [`Self::apply`].
pub(crate) struct View<'a> {
    db: &'a sled::Db,
    values: HashMap<Vec<u8>, Value>,
}

/// An absent key reads as no bytes.
struct Value {
    bytes: Vec<u8>,
    is_stored: bool,
    /// Once it is changed, the fingerprint of what it replaces.
    replaces: Option<u64>,
}

impl Value {
    fn change(&mut self, key: &[u8]) -> &mut Vec<u8> {
        self.replaces
            .get_or_insert_with(|| if self.is_stored { fingerprint(key, &self.bytes) } else { 0 });
        &mut self.bytes
    }
}

impl View<'_> {
    pub(crate) fn get(&mut self, key: &[u8]) -> Result<&[u8]> {
        Ok(&self.value(key)?.bytes)
    }

    /// Overwrites item `item` of a value that is a row of such items, or appends it.
    pub(crate) fn set_item(&mut self, key: &[u8], item: u64, bytes: &[u8]) -> Result<()> {
        let (row, range) = (self.value(key)?.change(key), item_range(item, bytes.len()));
        if row.len() < range.start {
            return Err(inconsistent());
        }
        row.resize(row.len().max(range.end), 0);
        row[range].copy_from_slice(bytes);
        Ok(())
    }

    /// Item `item` of a value that is a row of `N`-byte items.
    pub(crate) fn item<const N: usize>(&mut self, key: &[u8], item: u64) -> Result<[u8; N]> {
        decode(self.get(key)?, |row| row.get(item_range(item, N))?.try_into().ok())
    }

    /// Writes every change in one atomic step.
    pub(crate) fn apply(&mut self) -> Result<()> {
        let (mut batch, mut sum) = (sled::Batch::default(), self.number(SUM)?.unwrap_or(0));
        self.values.remove(SUM);
        for (key, value) in &mut self.values {
            if let Some(replaced) = value.replaces.take() {
                sum = sum.wrapping_sub(replaced).wrapping_add(fingerprint(key, &value.bytes));
                batch.insert(&key[..], &value.bytes[..]);
                value.is_stored = true;
            }
        }
        batch.insert(SUM, &sum.to_be_bytes());
        Ok(self.db.apply_batch(batch)?)
    }

    pub(crate) fn progress(&mut self) -> Result<Progress> {
        let progress = self.optional(b"m", |value| {
            let [position, size, subjects, time] = numbers(value)?;
            let last_batch = Some((position, Digest::try_from(*value).ok()?));
            Some(Progress { last_batch, size, subjects, time: Time(time) })
        });
        Ok(progress?.unwrap_or_default())
    }

    pub(crate) fn set_progress(&mut self, progress: &Progress) {
        let (position, checksum) = progress.last_batch.expect("progress follows a batch");
        self.put(
            b"m".into(),
            &[position, progress.size, progress.subjects, progress.time.0],
            &checksum.0,
        );
    }

    /// The index of the entry that logged a document.
    pub(crate) fn logged(&mut self, digest: &Digest) -> Result<Option<u64>> {
        self.number(&document_key(digest))
    }

    pub(crate) fn set_logged(&mut self, digest: &Digest, index: u64) {
        self.put(document_key(digest), &[index], &[]);
    }

    pub(crate) fn subject(&mut self, digest: &Digest) -> Result<Option<Subject>> {
        let subject = self.optional(&document_key(digest), |value| {
            if value.len() == size_of::<u64>() {
                return Some(None);
            }
            let [first, latest, slot, count] = numbers(value)?;
            let owner = value.split_first_chunk().and_then(|(key, mut rest)| {
                let planned = rest.try_get_u64().ok()?;
                Some(Owner { key: PublicKey(*key), planned, team: Digest::try_from(rest).ok() })
            });
            Some(Some(Subject { first, latest, slot, count, owner }))
        });
        Ok(subject?.flatten())
    }

    /// A subject that is a seal, with its owner.
    pub(crate) fn seal(&mut self, seal: &Digest) -> Result<Option<(Subject, Owner)>> {
        Ok(self.subject(seal)?.and_then(|subject| Some((subject, subject.owner?))))
    }

    pub(crate) fn set_subject(&mut self, digest: &Digest, subject: &Subject) {
        let Subject { first, latest, slot, count, owner } = *subject;
        let owner = owner.map(|Owner { key, planned, team }| {
            [&key.0[..], &planned.to_be_bytes(), team.as_ref().map_or(&[], |it| &it.0)].concat()
        });
        self.put(document_key(digest), &[first, latest, slot, count], &owner.unwrap_or_default());
    }

    pub(crate) fn attested(&mut self, seal: &Digest, results: &Digest) -> Result<Option<u64>> {
        self.number(&pair_key(b'r', seal, &results.0))
    }

    pub(crate) fn set_attested(&mut self, seal: &Digest, results: &Digest, index: u64) {
        self.put(pair_key(b'r', seal, &results.0), &[index], &[]);
    }

    pub(crate) fn open_starts(&mut self, seal: &Digest, signer: &PublicKey) -> Result<u64> {
        Ok(self.number(&pair_key(b'o', seal, &signer.0))?.unwrap_or(0))
    }

    pub(crate) fn set_open_starts(&mut self, seal: &Digest, signer: &PublicKey, count: u64) {
        self.put(pair_key(b'o', seal, &signer.0), &[count], &[]);
    }

    pub(crate) fn file(&mut self, list: Shelf, label: &[u8], number: u64) {
        self.put(list.key(label, number), &[], &[]);
    }

    pub(crate) fn set(&mut self, key: &[u8], bytes: &[u8]) -> Result<()> {
        bytes.clone_into(self.value(key)?.change(key));
        Ok(())
    }

    /// Adds to the end of a value.
    pub(crate) fn append(&mut self, key: &[u8], bytes: &[u8]) -> Result<()> {
        self.value(key)?.change(key).extend(bytes);
        Ok(())
    }

    pub(crate) fn key_changes(&mut self) -> Result<Vec<u64>> {
        Ok(self.get(b"k")?.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect())
    }

    pub(crate) fn add_key_change(&mut self, index: u64) -> Result<()> {
        self.append(b"k", &index.to_be_bytes())
    }

    pub(crate) fn location(&mut self, index: u64) -> Result<Location> {
        let bytes =
            self.item::<LOCATION_BYTES>(&location_key(index), index % LOCATIONS_PER_GROUP)?;
        let mut bytes = &bytes[..];
        Ok(Location { position: bytes.get_u64(), leaf: bytes.get_u16(), document: bytes.get_u32() })
    }

    pub(crate) fn set_location(&mut self, index: u64, at: Location) -> Result<()> {
        let bytes =
            [&at.position.to_be_bytes()[..], &at.leaf.to_be_bytes(), &at.document.to_be_bytes()];
        self.set_item(&location_key(index), index % LOCATIONS_PER_GROUP, &bytes.concat())
    }

    fn value(&mut self, key: &[u8]) -> Result<&mut Value> {
        if !self.values.contains_key(key) {
            let stored = self.db.get(key)?.map(|value| value.to_vec());
            let (is_stored, bytes) = (stored.is_some(), stored.unwrap_or_default());
            self.values.insert(key.to_vec(), Value { bytes, is_stored, replaces: None });
        }
        Ok(self.values.get_mut(key).expect("it was just inserted"))
    }

    fn optional<T>(
        &mut self,
        key: &[u8],
        read: impl FnOnce(&mut &[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.get(key)?;
        (!value.is_empty()).then(|| decode(value, read)).transpose()
    }

    fn number(&mut self, key: &[u8]) -> Result<Option<u64>> {
        self.optional(key, |value| value.try_get_u64().ok())
    }

    /// The key is new, or this view has read it.
    fn put(&mut self, key: Vec<u8>, numbers: &[u64], tail: &[u8]) {
        let bytes =
            numbers.iter().flat_map(|number| number.to_be_bytes()).chain(tail.iter().copied());
        if let Some(read) = self.values.get_mut(&key) {
            *read.change(&key) = bytes.collect();
        } else {
            let value = Value { bytes: bytes.collect(), is_stored: false, replaces: Some(0) };
            self.values.insert(key, value);
        }
    }
}

fn fingerprint(key: &[u8], value: &[u8]) -> u64 {
    XxHash64::oneshot(XxHash64::oneshot(LAYOUT, key), value)
}

fn document_key(digest: &Digest) -> Vec<u8> {
    [&b"d"[..], &digest.0].concat()
}

fn pair_key(prefix: u8, seal: &Digest, other: &[u8; 32]) -> Vec<u8> {
    [&[prefix][..], &seal.0, other].concat()
}

fn location_key(index: u64) -> Vec<u8> {
    [&b"p"[..], &(index / LOCATIONS_PER_GROUP).to_be_bytes()].concat()
}

fn item_range(item: u64, size: usize) -> std::ops::Range<usize> {
    let start = usize::try_from(item).expect("a row has 16 items") * size;
    start..start + size
}

fn numbers<const N: usize>(value: &mut &[u8]) -> Option<[u64; N]> {
    (value.len() >= N * size_of::<u64>()).then(|| std::array::from_fn(|_| value.get_u64()))
}

fn decode<T>(mut value: &[u8], read: impl FnOnce(&mut &[u8]) -> Option<T>) -> Result<T> {
    read(&mut value).ok_or_else(inconsistent)
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        Self::Index(error.to_string())
    }
}

pub(crate) fn inconsistent() -> Error {
    Error::Index("it does not agree with the journal".into())
}
