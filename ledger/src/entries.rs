//! What the index knows of the log as a whole, and of single entries.

use bytes::{Buf, BufMut};
use plimsoll_canon::{Digest, PublicKey};
use plimsoll_tlog::Time;

use crate::{
    batch::Location,
    error::Result,
    index::{Key, Label, Shelf, Table, View, inconsistent},
};

const LOCATIONS_PER_ROW: u64 = 64;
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

impl View<'_> {
    pub(crate) fn progress(&mut self) -> Result<Progress> {
        let stored = self.get(Table::Progress.sole())?;
        if stored.is_empty() {
            return Ok(Progress::default());
        }
        let (checksum, numbers) = stored.split_first_chunk().ok_or_else(inconsistent)?;
        let numbers: [_; 4] = numbers.as_chunks().0.try_into().map_err(|_| inconsistent())?;
        let [position, size, subjects, time] = numbers.map(u64::from_be_bytes);
        let last_batch = Some((position, Digest(*checksum)));
        Ok(Progress { last_batch, size, subjects, time: Time(time) })
    }

    pub(crate) fn set_progress(&mut self, progress: &Progress) {
        let (position, checksum) = progress.last_batch.expect("progress follows a batch");
        let numbers =
            [position, progress.size, progress.subjects, progress.time.0].map(u64::to_be_bytes);
        self.set(Table::Progress.sole(), &[&checksum.0, numbers.as_flattened()].concat());
    }

    pub(crate) fn location(&mut self, index: u64) -> Result<Location> {
        let key = Table::Locations.key(index / LOCATIONS_PER_ROW);
        let mut bytes = &self.item::<LOCATION_BYTES>(key, index % LOCATIONS_PER_ROW)?[..];
        Ok(Location { position: bytes.get_u64(), leaf: bytes.get_u16(), document: bytes.get_u32() })
    }

    pub(crate) fn set_location(&mut self, index: u64, at: Location) -> Result<()> {
        let key = Table::Locations.key(index / LOCATIONS_PER_ROW);
        let mut bytes = &mut self.item_mut::<LOCATION_BYTES>(key, index % LOCATIONS_PER_ROW)?[..];
        bytes.put_u64(at.position);
        bytes.put_u16(at.leaf);
        bytes.put_u32(at.document);
        Ok(())
    }

    pub(crate) fn key_changes(&mut self) -> Result<Vec<u64>> {
        let indexes = self.get(Table::KeyChanges.sole())?.as_chunks().0;
        Ok(indexes.iter().copied().map(u64::from_be_bytes).collect())
    }

    pub(crate) fn add_key_change(&mut self, index: u64) -> Result<()> {
        self.append(Table::KeyChanges.sole(), &[&index.to_be_bytes()])
    }

    /// The index of the first attestation of these results.
    pub(crate) fn attested(&mut self, seal: &Digest, results: &Digest) -> Result<Option<u64>> {
        self.find(self.results_label(seal, results))
    }

    pub(crate) fn set_attested(&mut self, seal: &Digest, results: &Digest, index: u64) {
        self.file(self.results_label(seal, results), index);
    }

    pub(crate) fn open_starts(&mut self, seal: &Digest, signer: &PublicKey) -> Result<u64> {
        let stored = self.get(self.starts_key(seal, signer))?;
        Ok(stored.first_chunk().copied().map_or(0, u64::from_be_bytes))
    }

    pub(crate) fn set_open_starts(&mut self, seal: &Digest, signer: &PublicKey, count: u64) {
        let bytes = count.to_be_bytes();
        self.set(self.starts_key(seal, signer), if count == 0 { &[] } else { &bytes });
    }

    fn results_label(&self, seal: &Digest, results: &Digest) -> Label {
        self.secret_label(Shelf::Results, &[&seal.0, &results.0])
    }

    fn starts_key(&self, seal: &Digest, signer: &PublicKey) -> Key {
        self.secret_key(Table::OpenStarts, &[&seal.0, &signer.0])
    }
}
