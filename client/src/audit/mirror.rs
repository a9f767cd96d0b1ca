//! A static copy of a log, in the paths that a validator serves.
//!
//! Its checkpoint is replaced last, once all that it implies is on disk. So a mirror is whole at every
//! moment, and can be served while it is brought up to date.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::Context;
use plimsoll_canon::Digest;
use plimsoll_service::files::{self, Readers};

use crate::{Result, files::named};

pub(super) struct Mirror {
    folder: PathBuf,
    lock: File,
    identity: String,
}

impl Mirror {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        named(folder, || {
            fs::create_dir_all(folder.join("document"))?;
            let lock = files::open_lock(&folder.join(".lock"))?;
            lock.try_lock().context("another audit is writing to this mirror")?;
            let mark = folder.join(".mirror");
            if !mark.exists() {
                files::create(&mark, Digest(files::random()?).hex().as_bytes(), Readers::Anyone)?;
            }
            let identity =
                format!("{} {}", folder.canonicalize()?.display(), fs::read_to_string(mark)?);
            Ok(Self { folder: folder.to_owned(), lock, identity })
        })
    }

    /// Tells this mirror from a copy of it, and from a new one in its place.
    pub(super) fn identity(&self) -> &str {
        &self.identity
    }

    pub(super) fn checkpoint(&self) -> Option<String> {
        fs::read_to_string(self.folder.join("checkpoint")).ok()
    }

    /// Writes a file that never changes. One that is there and wrong is put right.
    pub(super) fn keep(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.folder.join(name);
        if fs::read(&path).is_ok_and(|held| held == bytes) {
            return Ok(());
        }
        named(&path, || {
            fs::create_dir_all(files::folder_of(&path))?;
            Ok(fs::write(&path, bytes)?)
        })
    }

    /// Puts on disk all that was kept so far. One call for a million files.
    pub(super) fn sync(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        return named(&self.folder, || Ok(rustix::fs::syncfs(&self.lock)?));
        #[cfg(not(target_os = "linux"))]
        return named(&self.folder, || Ok(self.lock.sync_all().map(|()| rustix::fs::sync())?));
    }

    pub(super) fn publish(&self, name: &str, checkpoint: &str) -> Result<()> {
        let path = self.folder.join(name);
        named(&path, || Ok(files::replace(&path, checkpoint.as_bytes(), Readers::Anyone)?))
    }
}
