//! The data directory and the secrets beside it.
//!
//! ```text
//! DATA/log.json     format version, origin and public key
//! DATA/journal      every entry and document
//! DATA/index/       sled; derived from the journal
//! DATA/cosigned/    sled; the checkpoints that witnesses have cosigned
//! SECRETS/log.key   SECRETS/log.vkey   SECRETS/validator.token
//! ```

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use plimsoll_canon::SigningKey;
use plimsoll_service::{
    Token,
    files::{self, Readers},
};
use plimsoll_tlog::{LogKey, LogSigner};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// Where a ledger keeps its log and its secrets.
#[derive(Debug, Clone, clap::Args)]
pub struct Directories {
    /// The data directory
    #[arg(long, env = "PLIMSOLL_DATA", value_name = "DIR")]
    pub data: PathBuf,
    /// The directory of the log's key and the validators' token
    #[arg(long, env = "PLIMSOLL_SECRETS", value_name = "DIR")]
    pub secrets: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u32,
    origin: String,
    log_key: LogKey,
}

impl Directories {
    /// Makes a new, empty log under a new key.
    pub fn init(&self, origin: &str) -> Result<LogKey> {
        let key = SigningKey::from_seed(&files::random()?);
        let log_key = LogSigner::new(origin, key.clone()).context("--origin")?.public().clone();
        let identity =
            Identity { format: FORMAT, origin: origin.to_owned(), log_key: log_key.clone() };
        // The identity comes last: a directory that has one is whole.
        let contents = [
            (self.key_file(), key.to_pem(), Readers::Owner),
            (self.secrets.join("log.vkey"), format!("{log_key}\n"), Readers::Anyone),
            (self.token_file(), const_hex::encode(files::random::<32>()?) + "\n", Readers::Owner),
            (self.journal_file(), String::new(), Readers::Anyone),
            (
                self.identity_file(),
                serde_json::to_string_pretty(&identity)? + "\n",
                Readers::Anyone,
            ),
        ];
        for (path, ..) in &contents {
            // A second tree under an old key would be a fork.
            ensure!(
                !path.exists(),
                "{} exists; a new log needs new directories and a new key",
                path.display()
            );
        }
        for (path, text, readers) in contents {
            files::create_folder(files::folder_of(&path))
                .and_then(|()| files::create(&path, text.as_bytes(), readers))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(log_key)
    }

    /// The public key to which the data directory is bound.
    pub fn log_key(&self) -> Result<LogKey> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let (path, data) = (self.identity_file(), self.data.display());
        ensure!(
            path.exists(),
            "{data} holds no log; mount its volume, or make a new log with `plimsoll-ledger init`"
        );
        let (text, unreadable) = (read(&path)?, || format!("cannot read {}", path.display()));
        let Versioned { format } = serde_json::from_str(&text).with_context(unreadable)?;
        ensure!(
            format == FORMAT,
            "{data} is in format {format}, and this ledger reads format {FORMAT}"
        );
        Ok(serde_json::from_str::<Identity>(&text).with_context(unreadable)?.log_key)
    }

    /// The file of the token that validators present.
    pub fn token_file(&self) -> PathBuf {
        self.secrets.join("validator.token")
    }

    /// Reads the secrets, and checks that they are this log's.
    pub(crate) fn load(&self) -> Result<(LogSigner, Token)> {
        let (expected, path) = (self.log_key()?, self.key_file());
        let key =
            SigningKey::from_pem(&read(&path)?).with_context(|| path.display().to_string())?;
        let signer = LogSigner::new(expected.name(), key)?;
        ensure!(
            *signer.public() == expected,
            "{} is not the key of the log in {}",
            path.display(),
            self.data.display()
        );
        Ok((signer, Token::read(&self.token_file())?))
    }

    pub(crate) fn journal_file(&self) -> PathBuf {
        self.data.join("journal")
    }

    pub(crate) fn index_folder(&self) -> PathBuf {
        self.data.join("index")
    }

    pub(crate) fn cosigned_folder(&self) -> PathBuf {
        self.data.join("cosigned")
    }

    fn identity_file(&self) -> PathBuf {
        self.data.join("log.json")
    }

    fn key_file(&self) -> PathBuf {
        self.secrets.join("log.key")
    }
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
