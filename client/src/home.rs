//! The home folder, and signing keys.
//!
//! ```text
//! HOME/key.pem    the signing key
//! HOME/log/       the embedded log: data/ and secrets/, as for `plimsoll-ledger`
//! HOME/unsent/    signed attestations that await a reply
//! HOME/checkpoints/   the newest seen of each log
//! HOME/audits/    how far each log was found clean
//! ```

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::bail;
use plimsoll_canon::{PublicKey, SigningKey};
use plimsoll_evidence::ActorKey;
use plimsoll_service::files;
use plimsoll_tlog::LogKey;

use crate::{
    Error, Result,
    files::{named, read_text},
};

/// Where a user's key, embedded log and unsent submissions are kept.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    /// The home in `folder`, which is made when something is first written to it.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// The file of its signing key.
    pub fn key_file(&self) -> PathBuf {
        self.0.join("key.pem")
    }

    /// The key of its embedded log, if it has one.
    pub fn log_key(&self) -> Option<LogKey> {
        read_text(&self.log_folder().join("secrets/log.vkey")).ok()?.trim().parse().ok()
    }

    pub(crate) fn log_folder(&self) -> PathBuf {
        self.0.join("log")
    }
}

/// Reads an Ed25519 private key in PKCS#8 PEM.
pub fn read_key(path: &Path) -> Result<SigningKey> {
    let pem = read_text(path)?;
    named(path, || Ok(SigningKey::from_pem(&pem)?))
}

/// Reads an Ed25519 public key in Base64, in hex, with `ed25519:` before the hex, or in PEM. `given`
/// is the key, or the file that holds it, relative to `folder`.
pub fn read_public_key(given: &str, folder: &Path) -> Result<PublicKey> {
    let path = folder.join(given);
    let text = if path.is_file() { read_text(&path)? } else { given.to_owned() };
    let (text, hex) = (text.trim(), text.trim().to_lowercase());
    let hex = || {
        format!("ed25519:{}", hex.trim_start_matches("ed25519:"))
            .parse()
            .ok()
            .map(|ActorKey(key)| key)
    };
    text.parse().ok().or_else(hex).or_else(|| PublicKey::from_pem(text).ok()).ok_or_else(|| {
        Error::Usage(
            "expected an Ed25519 public key in Base64, hex or PEM, or a file that holds one".into(),
        )
    })
}

/// Makes a key that only its owner can read. It never replaces one.
pub fn create_key(path: &Path) -> Result<SigningKey> {
    named(path, || {
        files::create_folder(files::folder_of(path))?;
        let key = SigningKey::from_seed(&files::random()?);
        match files::create(path, key.to_pem().as_bytes(), files::Readers::Owner) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("a key is there already, and only it can attest what it has sealed")
            }
            created => Ok(created.map(|()| key)?),
        }
    })
}
