//! The append-only file of batches: sled's write-ahead log, since sled's own `flush` does not
//! reach the disk.
//!
//! Each batch is synced and then followed by a commit marker, which is not. A marker shows that a
//! client may hold a receipt for all that lies before it. So bytes that are no batch are a torn
//! write only if no marker follows them; any other damage stops the ledger.
//!
//! The rest of the ledger needs three things of a journal: to replay it from a batch, to append a
//! batch at the expected place, and to read at a position.

use std::{
    fs::{File, TryLockError},
    io,
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use crate::{
    batch::{Batch, HEADER_BYTES, Place},
    error::{Error, Result},
};

/// Leaves and documents are UTF-8, so none can hold this.
const MARKER: &[u8] = b"\xffCOMMIT\n";

/// Above any batch that the writer makes, and so above any torn write.
const MAX_BATCH_BYTES: usize = 32 << 20;

/// The open file, locked against a second ledger for as long as any clone lives.
#[derive(Clone)]
pub(crate) struct JournalFile(Arc<File>);

impl JournalFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        // A directory that was just copied into place may be in the page cache alone.
        file.sync_data()?;
        Ok(Self(Arc::new(file)))
    }

    pub(crate) fn read(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, position).map(|()| bytes)
    }

    /// The batch at `position`, if a whole and sound one is there.
    pub(crate) fn batch_at(&self, position: u64) -> Result<Option<Batch>> {
        let Some(header) = self.read_if_present(position, HEADER_BYTES)? else { return Ok(None) };
        let size = Batch::size(header.first_chunk().expect("it was read whole"));
        if size > MAX_BATCH_BYTES {
            return Ok(None);
        }
        Ok(self.read_if_present(position, size)?.and_then(|bytes| Batch::check(position, bytes)))
    }

    /// Passes each batch from `from` on to `apply`, once it is surely on disk. Then cuts off a torn
    /// tail, and opens the journal for appending.
    pub(crate) fn replay(
        &self,
        from: Place,
        mut apply: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<Journal> {
        let mut journal = Journal { file: self.clone(), next: from };
        while let Some(batch) = self.batch_at(journal.next.position)? {
            if batch.place() != journal.next {
                return Err(journal.damaged("this batch does not follow the one before it"));
            }
            if self.read_if_present(end_of(&batch), MARKER.len())?.is_some_and(|it| it == MARKER) {
                journal.pass(&batch);
            } else {
                // Its sync may have failed, which leaves pages that read well but will never be
                // written. Only writing them again puts them on disk.
                journal.append(&batch)?;
            }
            apply(&batch)?;
        }
        journal.cut_torn_tail()?;
        Ok(journal)
    }

    fn read_if_present(&self, position: u64, length: usize) -> io::Result<Option<Vec<u8>>> {
        match self.read(position, length) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(Some),
        }
    }
}

/// The journal after its replay, open for appending.
pub(crate) struct Journal {
    file: JournalFile,
    next: Place,
}

impl Journal {
    /// Where the next batch goes.
    pub(crate) fn next(&self) -> Place {
        self.next
    }

    /// Makes `batch` durable. After an error the file's contents are unknown: drop the journal.
    pub(crate) fn append(&mut self, batch: &Batch) -> Result<()> {
        assert!(batch.place() == self.next && batch.bytes().len() <= MAX_BATCH_BYTES);
        let file = &self.file.0;
        file.write_all_at(batch.bytes(), self.next.position)?;
        file.sync_data()?;
        // A crash here leaves entries that nobody was told about. Replay keeps them, and the
        // client's retry finds its attempt number already given.
        file.write_all_at(MARKER, end_of(batch))?;
        self.pass(batch);
        Ok(())
    }

    fn pass(&mut self, batch: &Batch) {
        self.next =
            Place { position: end_of(batch) + MARKER.len() as u64, previous: batch.checksum() };
    }

    fn cut_torn_tail(&self) -> Result<()> {
        let (file, position) = (&self.file.0, self.next.position);
        let length = usize::try_from(file.metadata()?.len() - position).unwrap_or(usize::MAX);
        if length == 0 {
            return Ok(());
        }
        if length > MAX_BATCH_BYTES
            || memchr::memmem::find(&self.file.read(position, length)?, MARKER).is_some()
        {
            return Err(self.damaged("a committed batch fails its checksum"));
        }
        tracing::warn!(position, length, "cutting off a write that was never acknowledged");
        file.set_len(position)?;
        Ok(file.sync_data()?)
    }

    fn damaged(&self, what: &'static str) -> Error {
        Error::Damaged { position: self.next.position, what }
    }
}

fn end_of(batch: &Batch) -> u64 {
    batch.place().position + batch.bytes().len() as u64
}

#[cfg(test)]
mod tests {
    use std::fs;

    use plimsoll_tlog::Hash;
    use tempfile::NamedTempFile;

    use super::*;
    use crate::batch::BatchBuilder;

    /// A journal of two batches, and the offset of the second.
    fn two_batches() -> (Vec<u8>, usize) {
        let file = NamedTempFile::new().unwrap();
        let mut journal =
            JournalFile::open(file.path()).unwrap().replay(Place::FIRST, |_| Ok(())).unwrap();
        for leaf in [b"first", b"later"] {
            let mut batch = BatchBuilder::new(journal.next(), 0);
            batch.push(leaf, b"document", b"label");
            journal.append(&batch.finish(&Hash::empty())).unwrap();
        }
        let bytes = fs::read(file.path()).unwrap();
        let second = bytes.len() / 2;
        (bytes, second)
    }

    /// How many batches a replay of `bytes` finds, and what it leaves in the file.
    fn replay(bytes: &[u8]) -> (Result<usize>, Vec<u8>) {
        let file = NamedTempFile::new().unwrap();
        fs::write(file.path(), bytes).unwrap();
        let mut batches = 0;
        let replayed = JournalFile::open(file.path()).unwrap().replay(Place::FIRST, |batch| {
            assert_eq!(batch.records().unwrap()[0].label, b"label");
            batches += 1;
            Ok(())
        });
        (replayed.map(|_| batches), fs::read(file.path()).unwrap())
    }

    #[test]
    fn a_write_torn_at_any_byte_is_cut_off_or_completed() {
        let (bytes, second) = two_batches();
        for length in second..=bytes.len() {
            let (batches, left) = replay(&bytes[..length]);
            let whole = length >= bytes.len() - MARKER.len();
            let expected = if whole { (2, &bytes[..]) } else { (1, &bytes[..second]) };
            assert_eq!((batches.unwrap(), &left[..]), expected);
        }
    }

    #[test]
    fn a_flipped_bit_is_reported_with_its_batch_and_nothing_is_cut() {
        let (bytes, second) = two_batches();
        for position in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[position] ^= 1;
            let in_marker = position % second >= second - MARKER.len();
            match replay(&damaged) {
                (Ok(2), left) if in_marker => assert_eq!(left, bytes),
                (Err(Error::Damaged { position: reported, .. }), left) if !in_marker => {
                    assert_eq!((reported, left), ((position / second * second) as u64, damaged));
                }
                (other, _) => panic!("byte {position}: {other:?}"),
            }
        }
    }

    #[test]
    fn a_missing_batch_is_noticed() {
        let (bytes, second) = two_batches();
        assert!(matches!(replay(&bytes[second..]).0, Err(Error::Damaged { position: 0, .. })));
    }
}
