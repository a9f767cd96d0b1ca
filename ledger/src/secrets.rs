//! The secrets directory.
//!
//! ```text
//! log.key  log.vkey   the log's key
//! log.old.key         the one before it, which signs too for as long as it is here
//! log.next.key        the one after it, while a change is under way
//! validator.token
//! ```
//!
//! The journal says which key is the log's. The names are for people, so a crash among the renames of
//! a change does no harm.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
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
            (self.token_file(), const_hex::encode(files::random::<32>()?) + "\n", Readers::Owner),
        ])
    }

    /// Every key that is here.
    pub(crate) fn signers(&self, origin: &str) -> Result<Vec<LogSigner>> {
        let mut paths = vec![self.key_file(), self.old_key_file(), self.next_key_file()];
        // With none at all, the error is that of the usual one.
        if paths.iter().any(|path| path.exists()) {
            paths.retain(|path| path.exists());
        }
        paths.iter().map(|path| signer(path, origin)).collect()
    }

    pub(crate) fn public_key(&self) -> Result<LogKey> {
        let path = self.public_file();
        read(&path)?.trim().parse().with_context(|| path.display().to_string())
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
        finish().with_context(|| {
            format!(
                "the change is logged, but the files in {} cannot be renamed; run this again",
                self.folder.display()
            )
        })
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

    fn public_file(&self) -> PathBuf {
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
    /// The error is the key that `held` lacks.
    pub(crate) fn choose(
        mut held: Vec<LogSigner>,
        first: &LogKey,
        last_change: Option<&KeyChange>,
    ) -> Result<Self, LogKey> {
        let mut take =
            |key: &LogKey| Some(held.swap_remove(held.iter().position(|it| it.public() == key)?));
        let changed = last_change.and_then(|it| Some((it.keys(first.name())?, it.leak)));
        let (current, old) = match changed {
            Some(([old, new], leak)) => (new, leak.is_none().then_some(old)),
            None => (first.clone(), None),
        };
        let current = take(&current).ok_or(current)?;
        Ok(Self([current].into_iter().chain(old.and_then(|key| take(&key))).collect()))
    }

    pub(crate) fn current(&self) -> &LogSigner {
        &self.0[0]
    }

    pub(crate) fn public(&self) -> Vec<LogKey> {
        self.0.iter().map(|it| it.public().clone()).collect()
    }

    pub(crate) fn sign(&self, head: &TreeHead) -> String {
        Checkpoint::sign_with_all(head, &self.0)
    }
}
