//! Signed attestations that await a reply.
//!
//! One is saved before it is sent and removed once it is answered. If the reply is lost, the next
//! attestation to that log is preceded by these very bytes, so a run is logged once: never twice,
//! and never not at all.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::PathBuf,
};

use anyhow::ensure;
use plimsoll_canon::{Digest, PublicKey, SigningKey};
use plimsoll_proto::v1::SubmitRequest;
use plimsoll_service::files::{self, Readers};
use serde::{Deserialize, Serialize};

use crate::{Home, Result, files::named, results::Statement, session::now};

const FORMAT: &str = "plimsoll-unsent-v1";

/// A saved attestation. While this lives, no other process sends it.
#[derive(Debug)]
#[doc(hidden)]
pub struct Unsent {
    saved: Saved,
    path: PathBuf,
    _lock: File,
}

#[derive(Debug, Serialize, Deserialize)]
struct Saved {
    format: String,
    origin: String,
    seal_hash: Digest,
    results_digest: Digest,
    public_key: PublicKey,
    signed_json: String,
    /// Whether it ends a run that logged a start.
    run_anew: bool,
}

impl Unsent {
    /// Signs a statement for the log called `origin` and saves it. If the same results already wait
    /// for that seal and were not `run_anew`, that attestation is taken up instead.
    pub fn save(
        home: &Home,
        origin: &str,
        statement: &Statement,
        key: &SigningKey,
        run_anew: bool,
    ) -> Result<Self> {
        let (seal_hash, results_digest) =
            (statement.attestation.seal_hash, statement.results_digest);
        let same = |it: &Self| {
            (it.saved.seal_hash, it.saved.results_digest, it.saved.public_key)
                == (seal_hash, results_digest, key.public_key())
        };
        if !run_anew && let Some(waiting) = Self::waiting(home, origin)?.into_iter().find(same) {
            return Ok(waiting);
        }
        let created_at = now();
        let document = statement.attestation.to_document(&created_at)?;
        let (format, origin) = (FORMAT.to_owned(), origin.to_owned());
        let saved = Saved {
            format,
            origin,
            seal_hash,
            results_digest,
            public_key: key.public_key(),
            signed_json: document.sign(key),
            run_anew,
        };
        let path = folder(home).join(format!(
            "{}-{}.json",
            created_at.replace(':', ""),
            &document.digest().hex()[..16]
        ));
        let lock = named(&path, || {
            files::create_folder(&folder(home))?;
            Ok(files::create_locked(&path, &serde_json::to_vec_pretty(&saved)?, Readers::Owner)?)
        })?;
        Ok(Self { saved, path, _lock: lock })
    }

    /// Those for `origin` that no other process is sending, oldest first.
    pub(crate) fn waiting(home: &Home, origin: &str) -> Result<Vec<Self>> {
        let mut paths: Vec<PathBuf> = named(&folder(home), || match fs::read_dir(folder(home)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => {
                Ok(entries?.map(|entry| entry.map(|it| it.path())).collect::<Result<_, _>>()?)
            }
        })?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        let take = |path: &PathBuf| {
            let lock = match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                opened => opened?,
            };
            if lock.try_lock().is_err() || !path.exists() {
                return Ok(None);
            }
            let saved: Saved = serde_json::from_reader(std::io::BufReader::new(&lock))?;
            ensure!(saved.format == FORMAT, "its format is not {FORMAT}");
            Ok((saved.origin == origin).then(|| Self { saved, path: path.clone(), _lock: lock }))
        };
        paths.iter().filter_map(|path| named(path, || take(path)).transpose()).collect()
    }

    /// What to tell a user when it could not be sent.
    pub fn advice(&self) -> String {
        let (path, seal) = (self.path.display(), self.saved.seal_hash);
        format!(
            "The attempt may or may not be logged. It is saved in {path}, and the next `plimsoll attest` or `run` sends it again; it cannot be counted twice. To look: plimsoll history {seal}"
        )
    }

    /// The same, when the registry has said no for a cause that may pass.
    pub(crate) fn advice_if_refused(&self) -> String {
        format!(
            "The attempt is saved in {}, and the next `plimsoll attest` or `run` sends it again.",
            self.path.display()
        )
    }

    pub(crate) fn seal_hash(&self) -> Digest {
        self.saved.seal_hash
    }

    pub(crate) fn request(&self) -> SubmitRequest {
        SubmitRequest {
            signed_json: self.saved.signed_json.clone(),
            public_key: self.saved.public_key.0.to_vec().into(),
            results_digest: self.saved.results_digest.to_string(),
        }
    }

    pub(crate) fn is_run_anew(&self) -> bool {
        self.saved.run_anew
    }

    pub(crate) fn precedes(&self, other: &Self) -> bool {
        self.path < other.path
    }

    /// Should the file stay, sending it again is only a replay.
    pub(crate) fn logged(self) {
        fs::remove_file(&self.path).ok();
    }

    /// Keeps a refused attestation from being sent again, and says where it is.
    pub(crate) fn set_aside(self) -> String {
        let aside = self.path.with_extension("refused");
        let path = if fs::rename(&self.path, &aside).is_ok() { &aside } else { &self.path };
        format!(
            "The refused attestation is kept in {}, and is not sent again. Once the cause is put right: plimsoll attest {} RESULTS",
            path.display(),
            self.saved.seal_hash
        )
    }
}

fn folder(home: &Home) -> PathBuf {
    home.folder().join("unsent")
}
