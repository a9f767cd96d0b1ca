//! The data directory.
//!
//! ```text
//! log.json     format version, origin and first public key
//! replica.json the same, in its place, if the journal is a copy of one in PostgreSQL
//! journal      every entry and document
//! journal.end  how far the journal is known to be committed
//! index/       derived from the journal
//! cosigned/    the witnesses' cosignatures
//! halted/      the checkpoints of this log that it cannot reproduce
//! ```

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_canon::SigningKey;
use plimsoll_service::files::{self, Readers};
use plimsoll_tlog::{LogKey, LogSigner};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Database, Secrets, postgres::Tables, secrets::Keys, store::Store};

const FORMAT: u32 = 1;

/// Where a ledger keeps its log and its secrets.
#[derive(Debug, Clone, clap::Args)]
pub struct Directories {
    /// The log.
    #[command(flatten)]
    pub data: Data,
    /// Its keys.
    #[command(flatten)]
    pub secrets: Secrets,
}

/// Where a ledger keeps its log.
#[derive(Debug, Clone, clap::Args)]
pub struct Data {
    /// The data directory
    #[arg(id = "data", long = "data", env = "PLIMSOLL_DATA", value_name = "DIR")]
    pub folder: PathBuf,
}

/// Whose journal a data directory has. To take one kind for the other would fork the log.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Own,
    Replica,
}

impl Kind {
    pub(crate) fn of(database: Option<&Database>) -> Self {
        database.map_or(Self::Own, |_| Self::Replica)
    }
}

/// What binds a directory to one log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    format: u32,
    origin: String,
    /// The log's key until its journal says otherwise.
    pub log_key: LogKey,
}

impl Identity {
    pub(crate) fn new(log_key: LogKey) -> Self {
        Self { format: FORMAT, origin: log_key.name().to_owned(), log_key }
    }
}

impl Directories {
    /// Makes a new, empty log under a new key.
    pub fn init(&self, origin: &str, database: Option<&Database>) -> Result<LogKey> {
        let key = SigningKey::from_seed(&files::random()?);
        let log_key = LogSigner::new(origin, key.clone()).context("--origin")?.public().clone();
        self.begin(self.secrets.first_files(&key, &log_key)?, log_key, database)
    }

    /// Makes a new, empty log under the secrets that are there. Their key must never have had one.
    pub fn init_supplied(&self, origin: &str, database: Option<&Database>) -> Result<LogKey> {
        let held = self.secrets.signers(origin)?;
        ensure!(
            held.len() == 1
                && self.secrets.key_file().exists()
                && !self.secrets.public_file().exists(),
            "{} has been a log's; a new log needs a new key",
            self.secrets.folder.display()
        );
        self.secrets.token()?;
        self.begin(Vec::new(), held[0].public().clone(), database)
    }

    /// The public key in `log.key`. Takes no lock.
    pub fn public_key(&self) -> Result<LogKey> {
        Ok(self.secrets.signers(self.data.log_key()?.name())?[0].public().clone())
    }

    fn begin(
        &self,
        secrets: Vec<(PathBuf, String, Readers)>,
        log_key: LogKey,
        database: Option<&Database>,
    ) -> Result<LogKey> {
        let write = || self.data.begin(secrets, &log_key, Kind::of(database));
        if let Some(tables) = database.map(Tables::connect).transpose()? {
            ensure!(
                tables.first_key()?.is_none(),
                "the database holds a log; a new log needs a new one"
            );
            tables.create(&log_key, write)?;
        } else {
            write()?;
        }
        Ok(log_key)
    }

    /// The keys to sign with, if the secrets have the one that the log has come to.
    pub(crate) fn keys(&self, store: &Store) -> Result<Keys> {
        let (first, changes) = (self.data.log_key()?, store.key_changes()?);
        self.secrets
            .keys(&first, changes.last())
            .with_context(|| self.data.folder.display().to_string())
    }
}

impl Data {
    /// Writes `contents`, and an empty journal of the log of `log_key`.
    pub(crate) fn begin(
        &self,
        mut contents: Vec<(PathBuf, String, Readers)>,
        log_key: &LogKey,
        kind: Kind,
    ) -> Result<()> {
        // The identity comes last: a directory that has one is whole.
        contents.push((self.journal(), String::new(), Readers::Anyone));
        contents.push((
            self.identity_file(kind),
            json(&Identity::new(log_key.clone())),
            Readers::Anyone,
        ));
        for (path, ..) in &contents {
            // A second tree under an old key would be a fork.
            ensure!(
                !path.exists(),
                "{} exists; a new log needs new directories and a new key",
                path.display()
            );
        }
        contents.iter().try_for_each(|(path, text, readers)| create(path, text, *readers))
    }

    /// `None` if it holds no log.
    pub(crate) fn kind(&self) -> Option<Kind> {
        [Kind::Replica, Kind::Own].into_iter().find(|kind| self.identity_file(*kind).exists())
    }

    /// Refuses a log of the other kind.
    pub(crate) fn require(&self, kind: Kind) -> Result<()> {
        let data = self.folder.display();
        match self.kind().filter(|it| *it != kind) {
            None => Ok(()),
            Some(Kind::Own) => bail!(
                "{data} has a journal of its own; leave out --journal, or move the log with `backup` and `restore --journal`"
            ),
            Some(Kind::Replica) => bail!(
                "{data} is a replica of a journal in PostgreSQL; pass --journal, or move the log with `backup` and `restore`"
            ),
        }
    }

    /// The public key with which the data directory began.
    pub fn log_key(&self) -> Result<LogKey> {
        Ok(self.identity()?.log_key)
    }

    pub(crate) fn identity(&self) -> Result<Identity> {
        let (path, data) =
            (self.identity_file(self.kind().unwrap_or(Kind::Own)), self.folder.display());
        ensure!(
            path.exists() || !self.manifest_file().exists(),
            "{data} is a backup; make a data directory of it with `plimsoll-ledger restore`"
        );
        ensure!(
            path.exists(),
            "{data} holds no log; mount its volume, or `restore` it. `init` is only for a key that has never had a log"
        );
        let identity: Identity = read_versioned(&path)?;
        ensure!(identity.origin == identity.log_key.name(), "{} is damaged", path.display());
        Ok(identity)
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.folder.join("journal")
    }

    pub(crate) fn index(&self) -> PathBuf {
        self.folder.join("index")
    }

    pub(crate) fn cosigned(&self) -> PathBuf {
        self.folder.join("cosigned")
    }

    pub(crate) fn halted(&self) -> PathBuf {
        self.folder.join("halted")
    }

    pub(crate) fn identity_file(&self, kind: Kind) -> PathBuf {
        self.folder.join(if kind == Kind::Own { "log.json" } else { "replica.json" })
    }

    /// A backup has this in place of an identity, so that it cannot be served.
    pub(crate) fn manifest_file(&self) -> PathBuf {
        self.folder.join("backup.json")
    }
}

/// Reads JSON whose `format` must be this ledger's.
pub(crate) fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let (text, unreadable) = (read(path)?, || format!("cannot read {}", path.display()));
    let Versioned { format } = serde_json::from_str(&text).with_context(unreadable)?;
    ensure!(
        format == FORMAT,
        "{} is in format {format}, and this ledger reads format {FORMAT}",
        files::folder_of(path).display()
    );
    serde_json::from_str(&text).with_context(unreadable)
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("it is plain JSON") + "\n"
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn create(path: &Path, text: &str, readers: Readers) -> Result<()> {
    files::create_folder(files::folder_of(path))
        .and_then(|()| files::create(path, text.as_bytes(), readers))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// What is in a folder, which need not exist. A new volume has a `lost+found`, and a write that was
/// cut short leaves a hidden file.
pub(crate) fn listed(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| entry.map(|it| it.file_name())).collect(),
    };
    let names: Vec<_> = list().with_context(|| format!("cannot read {}", folder.display()))?;
    let counts = names
        .iter()
        .filter(|it| *it != "lost+found" && !it.as_encoded_bytes().starts_with(b".tmp"));
    Ok(counts.map(|name| folder.join(name)).collect())
}
