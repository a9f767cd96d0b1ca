//! The append-only file of batches: sled's write-ahead log, since sled's own `flush` does not
//! reach the disk.
//!
//! Each batch is synced and then followed by a commit marker, which is not. A marker shows that a
//! client may hold a receipt for all that lies before it. So bytes that are no batch are a torn
//! write only if no marker follows them; any other damage stops the ledger. The same is noted in
//! `journal.end`, for when the last sector is lost with the marker in it.
//!
//! A replica has this file too, as its copy of the batches in the database.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    batch::{Batch, HEADER_BYTES, MAX_BATCH_BYTES, Place},
    error::{Error, Result},
};

/// Leaves and documents are UTF-8, so none can hold this.
const MARKER: &[u8] = b"\xffCOMMIT\n";

/// A tool that looks whether a ledger is running holds the lock for a moment.
const LOCK_TRIES: u32 = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// The open file. A ledger's is locked against a second for as long as any clone lives.
#[derive(Clone)]
pub(crate) struct JournalFile {
    file: Arc<File>,
    path: PathBuf,
    /// Up to here, all was committed by the time that it was opened.
    committed: u64,
}

/// What lies at a place in the journal.
enum Found {
    Committed(Batch),
    /// A whole batch whose marker is missing or damaged.
    Unmarked(Batch),
    /// Nothing, or a write that was never acknowledged.
    End,
}

impl JournalFile {
    /// `journal.end` is not synced, so it may be behind, or hold anything. It is never ahead.
    fn new(file: File, path: &Path) -> Self {
        let noted = fs::read(end_file(path)).unwrap_or_default();
        let end = noted.first_chunk().copied().map(u64::from_be_bytes);
        let committed = end.filter(|end| noted == end_note(*end)).unwrap_or(0);
        Self { file: Arc::new(file), path: path.to_owned(), committed }
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        for _ in 0..LOCK_TRIES {
            if try_lock(&file)? {
                // A directory that was just copied into place may be in the page cache alone.
                file.sync_data()?;
                return Ok(Self::new(file, path));
            }
            sleep(LOCK_PAUSE);
        }
        Err(Error::InUse)
    }

    /// Locks it for reading; `None` if a ledger has it.
    pub(crate) fn open_idle(path: &Path) -> Result<Option<Self>> {
        let file = File::open(path)?;
        Ok(try_lock(&file)?.then(|| Self::new(file, path)))
    }

    pub(crate) fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    pub(crate) fn read(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, position).map(|()| bytes)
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
        let note =
            File::options().write(true).create(true).truncate(false).open(end_file(&self.path))?;
        let (mut journal, end) = (Journal { file: self.clone(), note, next: from }, self.length()?);
        loop {
            let batch = match self.find(journal.next, end)? {
                Found::Committed(batch) => batch,
                Found::Unmarked(batch) => {
                    // Its sync may have failed, which leaves pages that read well but will never be
                    // written. Only writing them again puts them on disk.
                    journal.append(std::slice::from_ref(&batch))?;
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
            self.file.set_len(position)?;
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
            let what = "a committed batch is missing, or fails its checksum";
            let ends = is_torn && position >= self.committed;
            return ends.then_some(Found::End).ok_or(Error::Damaged { position, what });
        };
        batch.follows(place)?;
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
    note: File,
    next: Place,
}

impl Journal {
    /// Where the next batch goes.
    pub(crate) fn next(&self) -> Place {
        self.next
    }

    /// Makes `batches` durable, with one sync. After an error the file's contents are unknown: drop the
    /// journal.
    pub(crate) fn append(&mut self, batches: &[Batch]) -> Result<()> {
        let (file, mut next) = (&self.file.file, self.next);
        for batch in batches {
            assert!(batch.place() == next && batch.bytes().len() <= MAX_BATCH_BYTES);
            file.write_all_at(batch.bytes(), next.position)?;
            next = after(batch);
        }
        let began = Instant::now();
        file.sync_data()?;
        metrics::histogram!("plimsoll_fsync_seconds").record(began.elapsed());
        // A journal that has been deleted or moved aside takes writes as well as ever.
        let [ours, named] =
            [file.metadata()?, fs::metadata(&self.file.path)?].map(|it| (it.dev(), it.ino()));
        if ours != named {
            return Err(io::Error::other("the journal has been replaced while in use").into());
        }
        // A crash here leaves entries that nobody was told about. Replay keeps them, and the
        // client's retry finds its attempt number already given.
        batches.iter().try_for_each(|batch| file.write_all_at(MARKER, end_of(batch)))?;
        if let Some(last) = batches.last() {
            self.note.write_all_at(&end_note(end_of(last)), 0)?;
        }
        self.next = next;
        Ok(())
    }

    pub(crate) fn sync(&self) -> Result<()> {
        Ok(self.file.file.sync_data()?)
    }
}

/// The batches that were committed when this was opened. It holds no lock, so a ledger may go on.
pub(crate) struct Committed {
    file: JournalFile,
    next: Place,
    end: u64,
    /// A ledger may yet fail to sync its last batch. With none running, the next start will keep it.
    is_idle: bool,
    /// A copy of its first so many bytes, to read where it is damaged.
    spare: Option<(JournalFile, u64)>,
    /// The first damage for which that stood in.
    pub mended: Option<Error>,
}

impl Committed {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let idle = JournalFile::open_idle(path)?;
        Ok(Self { is_idle: idle.is_some(), ..Self::served(path)? })
    }

    /// For the ledger itself.
    pub(crate) fn served(path: &Path) -> Result<Self> {
        let file = JournalFile::new(File::open(path)?, path);
        Ok(Self {
            end: file.length()?,
            file,
            next: Place::FIRST,
            is_idle: false,
            spare: None,
            mended: None,
        })
    }

    /// Reads no more than the first `bytes`.
    pub(crate) fn up_to(self, bytes: u64) -> Self {
        Self { end: self.end.min(bytes), ..self }
    }

    pub(crate) fn with_spare(self, path: &Path, bytes: u64) -> Result<Self> {
        Ok(Self { spare: Some((JournalFile::new(File::open(path)?, path), bytes)), ..self })
    }

    fn read_next(&mut self) -> Result<Option<Batch>> {
        let found = match (self.file.find(self.next, self.end), &self.spare) {
            (Err(error), Some((spare, bytes))) if self.next.position < *bytes => {
                self.mended.get_or_insert(error);
                spare.find(self.next, *bytes)
            }
            (found, _) => found,
        };
        let batch = match found? {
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

impl Iterator for Committed {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.read_next().transpose()
    }
}

/// A batch with its marker.
pub(crate) fn framed(batch: &Batch) -> Vec<u8> {
    [batch.bytes(), MARKER].concat()
}

fn end_file(journal: &Path) -> PathBuf {
    journal.with_extension("end")
}

/// The position, and its complement as a check.
fn end_note(end: u64) -> Vec<u8> {
    [end, !end].map(u64::to_be_bytes).concat()
}

fn end_of(batch: &Batch) -> u64 {
    batch.place().position + batch.bytes().len() as u64
}

/// The place of the next batch.
pub(crate) fn after(batch: &Batch) -> Place {
    Place { position: end_of(batch) + MARKER.len() as u64, previous: batch.checksum() }
}

#[cfg(test)]
mod tests {
    use plimsoll_tlog::Hash;

    use super::*;
    use crate::batch::BatchBuilder;

    fn journal_of(bytes: &[u8]) -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        fs::write(&path, bytes).unwrap();
        (folder, path)
    }

    /// A journal of two batches, and the offset of the second.
    fn two_batches() -> (Vec<u8>, usize) {
        let (_folder, path) = journal_of(b"");
        let mut journal =
            JournalFile::open(&path).unwrap().replay(Place::FIRST, |_| Ok(())).unwrap();
        for leaf in [b"first", b"later"] {
            let mut batch = BatchBuilder::new(journal.next(), 0);
            batch.push(leaf, b"document", b"label");
            journal.append(&[batch.finish(&Hash::empty())]).unwrap();
        }
        let bytes = fs::read(&path).unwrap();
        let second = bytes.len() / 2;
        (bytes, second)
    }

    /// How many batches a replay of `bytes` finds, and what it leaves in the file.
    fn replay(bytes: &[u8]) -> (Result<usize>, Vec<u8>) {
        let (_folder, path) = journal_of(bytes);
        let mut batches = 0;
        let replayed = JournalFile::open(&path).unwrap().replay(Place::FIRST, |batch| {
            assert_eq!(batch.records().unwrap()[0].label, b"label");
            batches += 1;
            Ok(())
        });
        (replayed.map(|_| batches), fs::read(&path).unwrap())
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
