//! A home's memory of one log: the newest checkpoint that it has seen, and any that contradict it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use plimsoll_canon::Digest;
use plimsoll_service::files::{self, Readers};
use plimsoll_tlog::{Checkpoint, LogKey, NoteError, TreeHead};

use crate::{
    Home, Result,
    files::{mention, named},
};

pub(crate) struct Memory {
    /// With none, signatures are not checked and nothing is remembered.
    pub keys: Vec<LogKey>,
    file: PathBuf,
}

impl Memory {
    /// Fails if what it holds is damaged: to take that for nothing would let a rollback pass.
    pub(crate) fn of(home: &Home, origin: &str, keys: Vec<LogKey>) -> Result<Self> {
        let file = home.folder().join("checkpoints").join(&Checkpoint::origin_hash(origin)[..32]);
        if !keys.is_empty() && file.exists() {
            named(&file, || {
                let note = String::from_utf8_lossy(&fs::read(&file)?).into_owned();
                ensure!(
                    matches!(Checkpoint::verify(&note, &keys), Ok(_) | Err(NoteError::Untrusted))
                        && note.lines().next() == Some(origin),
                    "the last checkpoint seen of {origin} is damaged; delete it to go on, and check the log against a receipt with `plimsoll verify`"
                );
                Ok(())
            })?;
        }
        Ok(Self { keys, file })
    }

    /// One under another key is of another log that had this name.
    pub(crate) fn recall(&self) -> Option<(TreeHead, String)> {
        let note = fs::read_to_string(&self.file).ok()?;
        Some((Checkpoint::verify(&note, &self.keys).ok()?.head, note))
    }

    /// Keeps a checkpoint that is known to extend the last. A home that cannot be written to only forgoes that.
    pub(crate) fn remember(&self, head: &TreeHead, note: &str) {
        let (Some(key), known) = (self.keys.first(), self.recall()) else { return };
        if known.is_none() && self.file.exists() {
            mention(&format!(
                "The last checkpoint seen of {} is signed by no key that is trusted now, so it cannot show a rollback. An earlier receipt can, with `plimsoll verify`.",
                key.name()
            ));
        }
        if known.is_none_or(|(known, _)| known.size < head.size) {
            write(&self.file, note).ok();
        }
    }

    /// Keeps two checkpoints as evidence, and says where.
    pub(crate) fn keep_both(&self, known: &str, other: &str) -> String {
        let both = format!("{known}\n{other}");
        let evidence = self
            .file
            .with_extension(format!("fork-{}", &Digest::of(&[both.as_bytes()]).hex()[..8]));
        let kept = write(&evidence, &both)
            .map(|()| format!("; both checkpoints are kept in {}", evidence.display()));
        kept.unwrap_or_default()
    }
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    files::create_folder(files::folder_of(path))?;
    files::replace(path, text.as_bytes(), Readers::Anyone)
}
