//! `backup`. A backup is the journal's committed bytes, the cosignatures, and `backup.json`.
//!
//! That file is replaced last and says how much of the journal counts. So a run that is cut short
//! leaves the backup as it was, and a backup that is cut short is noticed.

use std::{
    fs::File,
    io::{Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_service::files::{self, Readers};
use serde::{Deserialize, Serialize};

use super::Source;
use crate::{
    Data,
    batch::Batch,
    column::Column,
    directory::{Identity, json, listed, read_versioned},
    error::Error,
    guard,
    journal::{Committed, framed},
    postgres::{Tables, exchange},
    scan::Scan,
};

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    #[serde(flatten)]
    pub identity: Identity,
    size: u64,
    bytes: u64,
}

impl Manifest {
    /// `None` unless `folder` is a backup.
    pub(super) fn of(folder: &Data) -> Result<Option<Self>> {
        let path = folder.manifest_file();
        path.exists().then(|| read_versioned(&path)).transpose()
    }

    pub(super) fn scan(&self, backup: &Data) -> Result<Scan<Committed>> {
        Ok(Scan::of(Committed::of(&backup.journal())?.up_to(self.bytes)))
    }

    /// `scan` has read all that there is.
    pub(super) fn check_end(&self, scan: &Scan<Committed>) -> Result<()> {
        let (size, bytes) = (scan.frontier.size(), scan.end.position);
        ensure!(
            (size, bytes) == (self.size, self.bytes),
            "the backup is damaged at byte {bytes}: it has {size} of its {} entries",
            self.size
        );
        Ok(())
    }
}

/// What a backup holds after a run, and any damage to the log for which it stood in.
struct Copied {
    size: u64,
    bytes: u64,
    mended: Option<Error>,
}

/// Copies a log to a new folder, or adds to an earlier backup what that lacks.
pub fn backup(source: &Source, to: &Path) -> Result<String> {
    let backup = &Data { folder: to.to_owned() };
    match source {
        Source::Folder(data) => {
            let name = data.folder.display().to_string();
            write(&name, &data.identity()?, backup, |journal, held| {
                // Read first, so that no cosignature is of more entries than the backup has.
                let companions = Companions::of(data)?;
                let mut scan =
                    Scan::of(Committed::of(&data.journal())?.with_spare(&backup.journal(), held)?);
                copy_journal(&mut scan, journal, held)?;
                let (size, bytes) = (scan.frontier.size(), scan.end.position);
                companions.write(backup, size)?;
                Ok(Copied { size, bytes, mended: scan.batches.mended })
            })
        }
        Source::Database(database) => {
            let tables = Tables::for_reading(database)?;
            let identity = Identity::new(tables.log_key()?);
            write("the database", &identity, backup, |journal, held| {
                let end = tables.end(&identity.log_key)?;
                tables.flush()?;
                let mut scan = Scan::of(tables.batches(end));
                copy_journal(&mut scan, journal, held)?;
                for (_, head, note) in exchange::halts(&tables)? {
                    guard::keep(&backup.halted(), &head, &note)?;
                }
                let size = scan.frontier.size();
                exchange::pull_cosignatures(&tables, backup, size)?;
                Ok(Copied { size, bytes: end, mended: None })
            })
        }
    }
}

/// `fill` is given the backup's journal, and how much of it an earlier run wrote.
fn write(
    source: &str,
    identity: &Identity,
    backup: &Data,
    fill: impl FnOnce(&File, u64) -> Result<Copied>,
) -> Result<String> {
    let to = &backup.folder;
    let earlier = Manifest::of(backup)?;
    ensure!(
        earlier.is_some() || listed(to)?.is_empty(),
        "{} is neither empty nor a backup",
        to.display()
    );
    ensure!(
        earlier.as_ref().is_none_or(|it| it.identity == *identity),
        "{} is a backup of another log",
        to.display()
    );
    let publish = |size, bytes| {
        let manifest = json(&Manifest { identity: identity.clone(), size, bytes });
        files::replace(&backup.manifest_file(), manifest.as_bytes(), Readers::Anyone)
    };
    let copy = || {
        files::create_folder(to)?;
        if earlier.is_none() {
            publish(0, 0)?;
        }
        let journal = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(backup.journal())?;
        journal.try_lock().context("another backup is writing to it")?;
        // Another run may have ended since the first look.
        let held = Manifest::of(backup)?.map_or(0, |it| it.bytes);
        let Copied { size, bytes, mended } = fill(&journal, held)?;
        publish(size, bytes)?;
        let outcome =
            format!("{} holds {size} entries; {} bytes were added", to.display(), bytes - held);
        anyhow::Ok((outcome, mended))
    };
    let failed = || format!("cannot back {source} up to {}", to.display());
    match copy().with_context(failed)? {
        (outcome, None) => Ok(outcome),
        (outcome, Some(damage)) => {
            bail!("{outcome}. It is whole, but the log needs restoring from it: {damage}")
        }
    }
}

/// Writes each batch to `copy` and syncs it. Its first `held` bytes are only compared.
pub(super) fn copy_journal(
    scan: &mut Scan<impl Iterator<Item = Result<Batch, Error>>>,
    mut copy: &File,
    held: u64,
) -> Result<()> {
    while let Some(batch) = scan.next()? {
        let (position, bytes) = (batch.place().position, framed(&batch));
        if position >= held {
            copy.write_all_at(&bytes, position)?;
        } else {
            let mut old = vec![0; bytes.len()];
            ensure!(
                copy.read_exact_at(&mut old, position).is_ok() && old == bytes,
                "the backup differs from the log in the batch at byte {position}: it is damaged, or of another history; keep it, and use a new folder"
            );
        }
    }
    let end = scan.end.position;
    ensure!(
        end >= held,
        "the backup has more than the log, which was rolled back; restore from it"
    );
    if copy.seek(SeekFrom::End(0))? > end {
        copy.set_len(end)?;
    }
    Ok(copy.sync_all()?)
}

/// The files that go with a journal: those in `halted/` and `cosigned/`, each with its length.
pub(super) struct Companions(Vec<(std::path::PathBuf, File, u64)>);

impl Companions {
    pub(super) fn of(data: &Data) -> Result<Self> {
        let paths = [listed(&data.halted())?, listed(&data.cosigned())?].concat();
        let mut files = Vec::new();
        for path in paths.into_iter().filter(|path| path.is_file()) {
            let file = File::open(&path)?;
            let length = file.metadata()?.len();
            files.push((path.strip_prefix(&data.folder)?.to_owned(), file, length));
        }
        Ok(Self(files))
    }

    pub(super) fn write(self, to: &Data, size: u64) -> Result<()> {
        for (name, file, length) in self.0 {
            let path = to.folder.join(name);
            files::create_folder(files::folder_of(&path))?;
            if path.starts_with(to.cosigned()) {
                Column::copy(file, length, &path, size)?;
            } else {
                files::replace_with(&path, Readers::Anyone, |copy| {
                    std::io::copy(&mut &file, copy).map(drop)
                })?;
            }
        }
        Ok(())
    }
}
