//! The newest checkpoint seen of each log. Every other must be consistent with it, so a log that is
//! rolled back or forked is noticed before anything more is sent to it.

use std::{fs, path::PathBuf};

use plimsoll_canon::Digest;
use plimsoll_service::files::{self, Readers};
use plimsoll_tlog::{Checkpoint, LogKey, Proof, TreeHead};
use tokio::sync::Mutex;
use tonic::Code;

use crate::{
    Error, Home, Result,
    registry::{Registry, unverified},
};

pub(crate) struct Seen {
    pub origin: String,
    /// With none, signatures are not checked and nothing outlasts the session.
    keys: Vec<LogKey>,
    file: PathBuf,
    newest: Mutex<Option<(TreeHead, String)>>,
}

impl Seen {
    pub(crate) fn load(home: &Home, origin: String, keys: Vec<LogKey>) -> Self {
        let file =
            home.folder().join("checkpoints").join(&Digest::of(&[origin.as_bytes()]).hex()[..32]);
        // One under another key is of another log that had this name.
        let newest = fs::read_to_string(&file)
            .ok()
            .and_then(|note| Some((Checkpoint::verify(&note, &keys).ok()?.head, note)));
        Self { origin, keys, file, newest: Mutex::new(newest) }
    }

    /// Checks a checkpoint's origin and signature, and that it shares one history with the newest.
    pub(crate) async fn observe(&self, registry: &Registry, note: &str) -> Result<TreeHead> {
        let checkpoint = match &self.keys[..] {
            [] => Checkpoint::unverified(note).map_err(Into::into),
            keys => Checkpoint::verify(note, keys),
        };
        let Checkpoint { origin, head } = checkpoint
            .map_err(|error| unverified(format!("the checkpoint of {}: {error}", self.origin)))?;
        if origin != self.origin {
            return Err(unverified(format!("a checkpoint of {origin} came from {}", self.origin)));
        }
        let mut newest = self.newest.lock().await;
        if let Some((known, known_note)) = &*newest {
            let (old, new) = if known.size <= head.size { (known, &head) } else { (&head, known) };
            if old != new && !is_prefix(registry, old, new).await? {
                return Err(self.forked(known_note, note));
            }
        }
        if newest.as_ref().is_none_or(|(known, _)| known.size < head.size) {
            *newest = Some((head, note.to_owned()));
        }
        Ok(head)
    }

    /// Keeps the newest for later sessions. A home that cannot be written to only forgoes that.
    pub(crate) async fn remember(&self) {
        if let Some((_, note)) = self.newest.lock().await.as_ref().filter(|_| !self.keys.is_empty())
        {
            write(&self.file, note).ok();
        }
    }

    fn forked(&self, known: &str, other: &str) -> Error {
        let both = format!("{known}\n{other}");
        let evidence = self
            .file
            .with_extension(format!("fork-{}", &Digest::of(&[both.as_bytes()]).hex()[..8]));
        let kept = write(&evidence, &both)
            .map(|()| format!("; both checkpoints are kept in {}", evidence.display()));
        Error::Forked(format!(
            "the log {} was rolled back or forked{}",
            self.origin,
            kept.unwrap_or_default()
        ))
    }
}

async fn is_prefix(registry: &Registry, old: &TreeHead, new: &TreeHead) -> Result<bool> {
    // Even the empty tree is asked about, so that a log must have reached the larger size.
    match registry.consistency(old.size.max(1), new.size).await {
        Ok(proof) => Ok(old.size == 0
            || Proof::from_bytes(&proof).is_ok_and(|it| new.check_consistency(old, &it).is_ok())),
        Err(Error::Refused(refusal)) if refusal.code() == Code::OutOfRange => Ok(false),
        Err(error) => Err(error),
    }
}

fn write(path: &std::path::Path, text: &str) -> std::io::Result<()> {
    files::create_folder(files::folder_of(path))?;
    files::replace(path, text.as_bytes(), Readers::Anyone)
}
