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
    thread::sleep,
    time::Duration,
};

use crate::{
    batch::{Batch, HEADER_BYTES, Place},
    error::{Error, Result},
};

/// Leaves and documents are UTF-8, so none can hold this.
const MARKER: &[u8] = b"\xffCOMMIT\n";

/// Above any batch that the writer makes, and so above any torn write.
const MAX_BATCH_BYTES: usize = 32 << 20;

/// A tool that looks whether a ledger is running holds the lock for a moment.
const LOCK_TRIES: u32 = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// The open file. A ledger's is locked against a second for as long as any clone lives.
#[derive(Clone)]
pub(crate) struct JournalFile(Arc<File>);

/// What lies at a place in the journal.
enum Found {
    Committed(Batch),
    /// A whole batch whose marker is missing or damaged.
    Unmarked(Batch),
    /// Nothing, or a write that was never acknowledged.
    End,
}

impl JournalFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        for _ in 0..LOCK_TRIES {
            if try_lock(&file)? {
                // A directory that was just copied into place may be in the page cache alone.
                file.sync_data()?;
                return Ok(Self(Arc::new(file)));
            }
            sleep(LOCK_PAUSE);
        }
        Err(Error::InUse)
    }

    /// Locks it for reading; `None` if a ledger has it.
    pub(crate) fn open_idle(path: &Path) -> Result<Option<Self>> {
        let file = File::open(path)?;
        Ok(try_lock(&file)?.then(|| Self(Arc::new(file))))
    }

    pub(crate) fn length(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    pub(crate) fn read(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, position).map(|()| bytes)
    }

    /// The batch at `position`, if a whole and sound one lies between there and `end`.
    pub(crate) fn batch_at(&self, position: u64, end: u64) -> Result<Option<Batch>> {
        let Some(header) = self.read_before(end, position, HEADER_BYTES)? else { return Ok(None) };
        let size = Batch::size(header.first_chunk().expect("it was read whole"));
        if size > MAX_BATCH_BYTES {
            return Ok(None);
        }
        Ok(self.read_before(end, position, size)?.and_then(|bytes| Batch::check(position, bytes)))
    }

    /// Passes each batch from `from` on to `apply`, once it is surely on disk. Then cuts off a torn
    /// tail, and opens the journal for appending.
    pub(crate) fn replay(
        &self,
        from: Place,
        mut apply: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<Journal> {
        let (mut journal, end) = (Journal { file: self.clone(), next: from }, self.length()?);
        loop {
            let batch = match self.find(journal.next, end)? {
                Found::Committed(batch) => batch,
                Found::Unmarked(batch) => {
                    // Its sync may have failed, which leaves pages that read well but will never be
                    // written. Only writing them again puts them on disk.
                    journal.append(&batch)?;
                    batch
                }
                Found::End => break,
            };
            journal.next = after(&batch);
            apply(&batch)?;
        }
        let position = journal.next.position;
        if let length @ 1.. = end.saturating_sub(position) {
            tracing::warn!(position, length, "cutting off a write that was never acknowledged");
            self.0.set_len(position)?;
            journal.sync()?;
        }
        Ok(journal)
    }

    /// Looks no further than `end`, beyond which a ledger may be writing.
    fn find(&self, place: Place, end: u64) -> Result<Found> {
        let position = place.position;
        let Some(batch) = self.batch_at(position, end)? else {
            let length = usize::try_from(end.saturating_sub(position)).unwrap_or(usize::MAX);
            let is_torn = length <= MAX_BATCH_BYTES
                && memchr::memmem::find(&self.read(position, length)?, MARKER).is_none();
            let what = "a committed batch fails its checksum";
            return is_torn.then_some(Found::End).ok_or(Error::Damaged { position, what });
        };
        if batch.place() != place {
            let what = "this batch does not follow the one before it";
            return Err(Error::Damaged { position, what });
        }
        let marker = self.read_before(end, end_of(&batch), MARKER.len())?;
        let is_marked = marker.is_some_and(|it| it == MARKER);
        Ok(if is_marked { Found::Committed(batch) } else { Found::Unmarked(batch) })
    }

    fn read_before(&self, end: u64, position: u64, length: usize) -> io::Result<Option<Vec<u8>>> {
        (position.saturating_add(length as u64) <= end)
            .then(|| self.read(position, length))
            .transpose()
    }
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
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
        self.next = after(batch);
        Ok(())
    }

    pub(crate) fn sync(&self) -> Result<()> {
        Ok(self.file.0.sync_data()?)
    }
}

/// The batches that were committed when this was opened. It holds no lock, so a ledger may go on.
pub(crate) struct Committed {
    file: JournalFile,
    next: Place,
    end: u64,
    /// A ledger may yet fail to sync its last batch. With none running, the next start will keep it.
    is_idle: bool,
}

impl Committed {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let idle = JournalFile::open_idle(path)?;
        Ok(Self { is_idle: idle.is_some(), ..Self::served(path)? })
    }

    /// For the ledger itself.
    pub(crate) fn served(path: &Path) -> Result<Self> {
        let file = JournalFile(Arc::new(File::open(path)?));
        Ok(Self { end: file.length()?, file, next: Place::FIRST, is_idle: false })
    }

    /// Reads no more than the first `bytes`.
    pub(crate) fn up_to(self, bytes: u64) -> Self {
        Self { end: self.end.min(bytes), ..self }
    }

    pub(crate) fn next(&mut self) -> Result<Option<Batch>> {
        let batch = match self.file.find(self.next, self.end)? {
            Found::Committed(batch) => batch,
            Found::Unmarked(batch) if self.is_idle || after(&batch).position <= self.end => batch,
            _ => return Ok(None),
        };
        self.next = after(&batch);
        Ok(Some(batch))
    }

    /// The bytes that the batches so far take, with their markers.
    pub(crate) fn position(&self) -> u64 {
        self.next.position
    }

    pub(crate) fn unread(&self) -> u64 {
        self.end.saturating_sub(self.next.position)
    }
}

/// A batch with its marker.
pub(crate) fn framed(batch: &Batch) -> Vec<u8> {
    [batch.bytes(), MARKER].concat()
}

fn end_of(batch: &Batch) -> u64 {
    batch.place().position + batch.bytes().len() as u64
}

fn after(batch: &Batch) -> Place {
    Place { position: end_of(batch) + MARKER.len() as u64, previous: batch.checksum() }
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
