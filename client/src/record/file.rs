//! A record's file. It is replaced whole or not at all, by one process at a time, and only by a
//! record that has every event that it had.

use std::{
    fs::File,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use plimsoll_evidence::{MAX_RECORD_BYTES, Record, Relation, Report};
use plimsoll_service::files::{self, Readers};

use crate::{
    Result,
    files::{named, read_up_to},
};

/// Checks the record in a file against nothing but itself.
pub fn check(path: &Path) -> Result<Report> {
    Ok(Report::of(&read_up_to(path, MAX_RECORD_BYTES as u64 + 1)?))
}

/// Reads a record that must conform.
pub fn load(path: &Path) -> Result<Record> {
    let report = check(path)?;
    named(path, || report.into_record().context("it is not a conforming evidence record"))
}

/// A record's file, which no other command changes while this lives.
pub struct RecordFile {
    path: PathBuf,
    mode: u32,
    _lock: File,
}

impl RecordFile {
    /// Waits for its turn at an existing file.
    pub fn lock(given: &Path) -> Result<Self> {
        named(given, || {
            // Through a link, the file that it points to is replaced.
            let path = given.canonicalize()?;
            loop {
                let lock = File::options().read(true).write(true).open(&path)?;
                lock.lock()?;
                // The command before us may have put a new file in its place.
                let (held, current) = (lock.metadata()?, path.metadata()?);
                if (held.dev(), held.ino()) == (current.dev(), current.ino()) {
                    return Ok(Self { path, mode: held.mode(), _lock: lock });
                }
            }
        })
    }

    /// Writes `record` in place of what was there.
    pub fn save(self, record: &Record) -> Result<()> {
        let text = record.to_json()?;
        named(&self.path, || {
            Ok(files::replace(&self.path, text.as_bytes(), Readers::Mode(self.mode))?)
        })
    }

    /// Writes a new file.
    pub fn create(path: &Path, record: &Record) -> Result<()> {
        let text = record.to_json()?;
        named(path, || {
            std::fs::create_dir_all(files::folder_of(path))?;
            match files::create(path, text.as_bytes(), Readers::Anyone) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    bail!("it exists, and is not replaced; name another file with --out")
                }
                created => Ok(created?),
            }
        })
    }

    /// Writes a new file, or brings an earlier copy of the same record up to date.
    pub fn update(path: &Path, record: &Record) -> Result<()> {
        if !path.exists() {
            return Self::create(path, record);
        }
        let file = Self::lock(path)?;
        let relation = check(path)?.record().map(|old| old.relation(record));
        named(path, || {
            ensure!(
                matches!(relation, Some(Relation::Prefix | Relation::Equal)),
                "it holds something that the log does not, so it is not replaced; name another file with --out"
            );
            Ok(())
        })?;
        file.save(record)
    }
}
