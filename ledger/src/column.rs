//! One witness's cosignatures: a file of its key, a newline, and in ascending order
//!
//! ```text
//! size (8)  time (8)  signature (64)
//! ```

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use itertools::Itertools;
use plimsoll_canon::Digest;
use plimsoll_service::files::{self, Readers};
use plimsoll_tlog::{COSIGNATURE_BYTES, WitnessKey};

const ROW_BYTES: u64 = 8 + COSIGNATURE_BYTES as u64;

pub(crate) type Cosignature = [u8; COSIGNATURE_BYTES];

fn file_name(key: &WitnessKey) -> String {
    Digest::of(&[key.to_string().as_bytes()]).hex()[..32].to_owned()
}

fn row(size: u64, cosignature: &Cosignature) -> Vec<u8> {
    [&size.to_be_bytes()[..], cosignature].concat()
}

/// Only one task adds to it at a time.
pub(crate) struct Column {
    pub key: WitnessKey,
    file: File,
    start: u64,
    rows: AtomicU64,
}

impl Column {
    /// The witness's file in `folder`, which is made if it is not there.
    pub(crate) fn of(folder: &Path, key: &WitnessKey) -> io::Result<Self> {
        let path = folder.join(file_name(key));
        if let Some(column) = Self::open(&path)? {
            return Ok(column);
        }
        files::create_folder(folder)?;
        files::replace(&path, format!("{key}\n").as_bytes(), Readers::Anyone)?;
        Self::open(&path)?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// All in `folder`, which need not exist.
    pub(crate) fn all(folder: &Path) -> io::Result<Vec<Self>> {
        let entries = folder.exists().then(|| fs::read_dir(folder)).transpose()?;
        let columns = entries.into_iter().flatten().map(|entry| Self::open(&entry?.path()));
        columns.filter_map(Result::transpose).collect()
    }

    /// `None` unless the file is there, and begins with the key that it is named for.
    fn open(path: &Path) -> io::Result<Option<Self>> {
        if !path.is_file() {
            return Ok(None);
        }
        Self::in_file(File::options().read(true).write(true).open(path)?, path)
    }

    fn in_file(file: File, path: &Path) -> io::Result<Option<Self>> {
        let mut line = Vec::new();
        let start = BufReader::new(&file).read_until(b'\n', &mut line)? as u64;
        let rows = ((file.metadata()?.len() - start) / ROW_BYTES).into();
        let key = String::from_utf8_lossy(&line).strip_suffix('\n').and_then(|it| it.parse().ok());
        let key = key.filter(|key| path.ends_with(file_name(key)));
        Ok(key.map(|key| Self { key, file, start, rows }))
    }

    /// Writes the first `length` bytes of a witness's `file` at `path`, for a log of `size` entries. The rows of an
    /// earlier copy all stay, so a file that was lost or cut short does not cost its backup too.
    pub(crate) fn copy(file: File, length: u64, path: &Path, size: u64) -> io::Result<()> {
        let Some(new) = Self::in_file(file, path)? else { return Ok(()) };
        new.rows.store(length.saturating_sub(new.start) / ROW_BYTES, Ordering::Relaxed);
        let old = Self::open(path)?;
        let rows = old.iter().flat_map(|it| it.ascending(size));
        let rows = rows.merge_by(new.ascending(size), |old, new| match (old, new) {
            (Ok(old), Ok(new)) => old.0 <= new.0,
            _ => true,
        });
        files::replace_with(path, Readers::Anyone, |copy| {
            let mut copy = BufWriter::new(copy);
            writeln!(copy, "{}", new.key)?;
            rows.process_results(|rows| {
                let mut rows = rows.dedup_by(|a, b| a.0 == b.0);
                rows.try_for_each(|(size, cosignature)| copy.write_all(&row(size, &cosignature)))
            })??;
            copy.flush()
        })
    }

    /// The rows up to `size`, without those that a torn write has left out of order.
    fn ascending(&self, size: u64) -> impl Iterator<Item = io::Result<(u64, Cosignature)>> {
        let mut next = 0;
        (0..self.rows()).map(|row| self.row(row)).filter_ok(move |&(it, _)| {
            let is_next = (next..=size).contains(&it);
            next = if is_next { it + 1 } else { next };
            is_next
        })
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows.load(Ordering::Acquire)
    }

    pub(crate) fn row(&self, row: u64) -> io::Result<(u64, Cosignature)> {
        let mut bytes = [0; 8 + COSIGNATURE_BYTES];
        self.file.read_exact_at(&mut bytes, self.start + row * ROW_BYTES)?;
        let (size, cosignature) =
            bytes.split_first_chunk().zip(bytes.last_chunk()).expect("a row has both");
        Ok((u64::from_be_bytes(*size.0), *cosignature))
    }

    pub(crate) fn last(&self) -> io::Result<Option<(u64, Cosignature)>> {
        self.rows().checked_sub(1).map(|row| self.row(row)).transpose()
    }

    /// The first row of at least `size`.
    pub(crate) fn first_from(&self, size: u64) -> io::Result<u64> {
        let mut rows = 0..self.rows();
        while !rows.is_empty() {
            let middle = rows.start.midpoint(rows.end);
            rows =
                if self.row(middle)?.0 < size { middle + 1..rows.end } else { rows.start..middle };
        }
        Ok(rows.start)
    }

    /// Has the next row take the place of the last.
    pub(crate) fn pop(&self) {
        self.rows.fetch_sub(1, Ordering::Relaxed);
    }

    pub(crate) fn push(&self, size: u64, cosignature: &Cosignature) -> io::Result<()> {
        self.file.write_all_at(&row(size, cosignature), self.start + self.rows() * ROW_BYTES)?;
        self.rows.fetch_add(1, Ordering::Release);
        Ok(())
    }
}
