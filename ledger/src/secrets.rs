//! The secrets directory.
//!
//! ```text
//! log.key  log.vkey   the log's key
//! log.old.key         the one before it, which signs too for as long as it is here
//! log.next.key        the one after it, while a change is under way
//! validator.token
//! ```
//!
//! The journal says which key is the log's, so a crash among the renames of a change does no harm. But a
//! `log.key` that the journal has never heard of shows that the journal is an old copy.

use std::{fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_canon::SigningKey;
use plimsoll_service::{
    Token,
    files::{self, Readers},
};
use plimsoll_tlog::{Checkpoint, KeyChange, LogKey, LogSigner, TreeHead};

use crate::directory::read;

/// Where a ledger keeps its secrets.
#[derive(Debug, Clone, clap::Args)]
pub struct Secrets {
    /// The directory of the log's key and the validators' token
    #[arg(id = "secrets", long = "secrets", env = "PLIMSOLL_SECRETS", value_name = "DIR")]
    pub folder: PathBuf,
}

impl Secrets {
    /// The token that validators present.
    pub fn token(&self) -> Result<Token> {
        Token::read(&self.token_file())
    }

    pub(crate) fn first_files(
        &self,
        key: &SigningKey,
        public: &LogKey,
    ) -> Result<Vec<(PathBuf, String, Readers)>> {
        Ok(vec![
            (self.key_file(), key.to_pem(), Readers::Owner),
            (self.public_file(), format!("{public}\n"), Readers::Anyone),
            (self.token_file(), Token::generate()?, Readers::Owner),
        ])
    }

    /// The keys to sign with, for a log that began with `first`.
    pub(crate) fn keys(&self, first: &LogKey, last_change: Option<&KeyChange>) -> Result<Keys> {
        let (origin, path) = (first.name(), self.key_file());
        let (old, current) = match last_change.and_then(|it| it.keys(origin)) {
            Some([old, new]) => (Some(old), new),
            None => (None, first.clone()),
        };
        let mut held = self.signers(origin)?;
        let is_known =
            !path.exists() || [Some(&current), old.as_ref()].contains(&Some(held[0].public()));
        let mut take =
            |key: &LogKey| Some(held.swap_remove(held.iter().position(|it| it.public() == key)?));
        let Some(signer) = take(&current) else {
            bail!("{} is not the key of the log, which is {current}", path.display())
        };
        ensure!(
            is_known,
            "{} is newer than the log, which lacks the change to that key; this is an old copy, and must catch up with `restore --mirror`",
            path.display()
        );
        let old = old.filter(|_| last_change.is_some_and(|it| it.leak.is_none()));
        Ok(Keys([signer].into_iter().chain(old.and_then(|key| take(&key))).collect()))
    }

    /// Every key that is here, with that of `log.key` first.
    pub(crate) fn signers(&self, origin: &str) -> Result<Vec<LogSigner>> {
        let mut paths = vec![self.key_file(), self.old_key_file(), self.next_key_file()];
        // With none at all, the error is that of the usual one.
        if paths.iter().any(|path| path.exists()) {
            paths.retain(|path| path.exists());
        }
        paths.iter().map(|path| signer(path, origin)).collect()
    }

    /// Gives the files their names after a change to the key in `log.next.key`. It may be repeated.
    pub(crate) fn finish_change(&self, new: &LogKey, leaked: bool) -> Result<()> {
        let finish = || {
            if self.key_file().exists() {
                fs::rename(self.key_file(), self.old_key_file())?;
            }
            if leaked && self.old_key_file().exists() {
                fs::remove_file(self.old_key_file())?;
            }
            files::replace(&self.public_file(), format!("{new}\n").as_bytes(), Readers::Anyone)?;
            fs::rename(self.next_key_file(), self.key_file())?;
            fs::File::open(&self.folder)?.sync_all()
        };
        match finish() {
            // A mounted secret is its owner's to edit.
            Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => {
                let old = if leaked { "delete log.key and any log.old.key" } else { "rename log.key to log.old.key" };
                tracing::warn!("the secrets are read-only; {old}, and rename log.next.key to log.key");
                Ok(())
            }
            finished => finished.with_context(|| {
                let folder = self.folder.display();
                format!("the change is logged, but the files in {folder} cannot be renamed; run this again")
            }),
        }
    }

    pub(crate) fn key_file(&self) -> PathBuf {
        self.folder.join("log.key")
    }

    pub(crate) fn old_key_file(&self) -> PathBuf {
        self.folder.join("log.old.key")
    }

    pub(crate) fn next_key_file(&self) -> PathBuf {
        self.folder.join("log.next.key")
    }

    pub(crate) fn public_file(&self) -> PathBuf {
        self.folder.join("log.vkey")
    }

    fn token_file(&self) -> PathBuf {
        self.folder.join("validator.token")
    }
}

pub(crate) fn signer(path: &std::path::Path, origin: &str) -> Result<LogSigner> {
    let key = SigningKey::from_pem(&read(path)?).with_context(|| path.display().to_string())?;
    Ok(LogSigner::new(origin, key)?)
}

/// The log's key, and after it the old one while that still signs.
pub(crate) struct Keys(Vec<LogSigner>);

impl Keys {
    pub(crate) fn current(&self) -> &LogSigner {
        &self.0[0]
    }

    pub(crate) fn public(&self) -> Vec<LogKey> {
        self.0.iter().map(|it| it.public().clone()).collect()
    }

    pub(crate) fn has_old(&self) -> bool {
        self.0.len() > 1
    }

    /// Those whose checkpoints can halt the log. The old key's cannot, since it may be guarded no longer.
    pub(crate) fn heeded(&self) -> Vec<LogKey> {
        vec![self.current().public().clone()]
    }

    pub(crate) fn sign(&self, head: &TreeHead) -> String {
        Checkpoint::sign_with_all(head, &self.0)
    }
}
