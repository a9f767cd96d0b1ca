//! What a digest, a receipt or another file on the command line stands for.

use std::{ffi::OsStr, path::Path};

use plimsoll::{Digest, Error, History, Result, Session};

use crate::receipt_file;

/// A seal or a record, as the user named it.
pub(crate) struct Named {
    digest: Digest,
    /// A receipt's checkpoint, which also says which log is meant.
    checkpoint: Option<String>,
}

impl Named {
    /// `load` says what any other file than a receipt stands for.
    pub(crate) fn from(given: &OsStr, load: fn(&Path) -> Result<Digest>) -> Result<Self> {
        let path = Path::new(given);
        let digest = if let Some((digest, checkpoint)) = receipt_file::identify_either(path) {
            return Ok(Self { digest, checkpoint: Some(checkpoint) });
        } else if path.exists() {
            load(path)?
        } else {
            Digest::typed(&given.to_string_lossy()).map_err(|_| {
                Error::Usage(format!("{} is neither a file nor a digest", path.display()))
            })?
        };
        Ok(Self { digest, checkpoint: None })
    }

    /// Its digest, once the session's log is known to be the one that is meant.
    pub(crate) async fn at(&self, session: &Session) -> Result<Digest> {
        if let Some(checkpoint) = &self.checkpoint {
            session.continues(checkpoint).await?;
        }
        Ok(self.digest)
    }

    /// Its history, as a reader should have it.
    pub(crate) async fn history(&self, session: &Session) -> Result<History> {
        session.present(self.at(session).await?).await?.ok_or_else(|| session.lacks(self.digest))
    }
}
