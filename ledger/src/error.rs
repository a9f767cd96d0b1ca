//! Failures of the ledger's storage. A submission that is merely refused is no error.

use std::io;

/// Why the log cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("another ledger is using this data directory")]
    InUse,
    #[error("the disk: {0}")]
    Disk(io::Error),
    /// Acknowledged data is not as it was written. Never repaired, skipped or cut off.
    #[error("the journal is damaged at byte {position}: {what}")]
    Damaged { position: u64, what: &'static str },
    /// The derived state is unusable. At start-up it is then rebuilt.
    #[error("the index: {0}")]
    Index(String),
    /// With `may_pass`, it is down, slow or led by another; without, only an operator can help.
    #[error("the database: {cause}")]
    Database { cause: String, may_pass: bool },
    /// The one failure of a write after which its connection may go on.
    #[error("the database's disk is full")]
    DatabaseFull,
}

impl Error {
    pub(crate) fn passing(cause: impl Into<String>) -> Self {
        Self::Database { cause: cause.into(), may_pass: true }
    }

    pub(crate) fn unfit(cause: impl Into<String>) -> Self {
        Self::Database { cause: cause.into(), may_pass: false }
    }

    pub(crate) fn is_of_database(&self) -> bool {
        matches!(self, Self::Database { .. } | Self::DatabaseFull)
    }

    /// Its text, where it is already said to be the database's.
    pub(crate) fn cause(&self) -> String {
        if let Self::Database { cause, .. } = self { cause.clone() } else { self.to_string() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
