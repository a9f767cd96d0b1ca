//! The newest checkpoint seen of a log. Every other must be consistent with it, so a log that is
//! rolled back or forked is noticed, and told, before anything more is sent to it.

use plimsoll_tlog::{Checkpoint, NoteError, Proof, TreeHead};
use tokio::sync::Mutex;

use crate::{
    Error, Result,
    checkpoints::Memory,
    registry::{Registry, unverified},
};

pub(super) struct Seen {
    pub origin: String,
    memory: Memory,
    newest: Mutex<Option<(TreeHead, String)>>,
}

impl Seen {
    pub(super) fn new(origin: String, memory: Memory) -> Self {
        Self { origin, newest: Mutex::new(memory.recall()), memory }
    }

    /// Checks a checkpoint's origin and signature, and that it shares one history with the newest.
    pub(super) async fn observe(&self, registry: &Registry, note: &str) -> Result<TreeHead> {
        let Checkpoint { origin, head } = Checkpoint::verify_if_trusted(note, &self.memory.keys)
            .map_err(|error| unverified(format!("the checkpoint of {}: {error}", self.origin)))?;
        if origin != self.origin {
            return Err(unverified(format!("a checkpoint of {origin} came from {}", self.origin)));
        }
        let mut newest = self.newest.lock().await;
        if let Some((known, known_note)) = &*newest
            && agreement(registry, known, &head).await?.is_none()
        {
            let kept = self.memory.keep_both(known_note, note);
            registry.report(known_note).await;
            registry.report(note).await;
            return Err(Error::Forked(format!(
                "the log {} was rolled back or forked{kept}",
                self.origin
            )));
        }
        if newest.as_ref().is_none_or(|(known, _)| known.size < head.size) {
            *newest = Some((head, note.to_owned()));
        }
        Ok(head)
    }

    /// Whether the log begins with a tree for which no trusted signature speaks.
    pub(super) async fn begins_with(&self, registry: &Registry, head: &TreeHead) -> Result<bool> {
        let newest = self.observe(registry, &registry.checkpoint(registry.patience).await?).await?;
        Ok(head.size <= newest.size && agreement(registry, head, &newest).await?.is_some())
    }

    /// Whether a key that is trusted for the log is among those that claim to have signed `note`.
    pub(super) fn knows_signer(&self, note: &str) -> bool {
        Checkpoint::verify_if_trusted(note, &self.memory.keys) != Err(NoteError::Untrusted)
    }

    /// The size that the log is known to have reached.
    pub(super) async fn size(&self) -> u64 {
        self.newest.lock().await.as_ref().map_or(0, |(head, _)| head.size)
    }

    /// Keeps the newest for later sessions.
    pub(super) async fn remember(&self) {
        if let Some((head, note)) = &*self.newest.lock().await {
            self.memory.remember(head, note);
        }
    }
}

/// The proof that the smaller of two trees is a prefix of the other, if the log can give it.
pub(super) async fn agreement(
    registry: &Registry,
    a: &TreeHead,
    b: &TreeHead,
) -> Result<Option<Proof>> {
    let (old, new) = (a.size.min(b.size), a.size.max(b.size));
    // Even for the empty tree the log is asked, so that it must have reached the larger size.
    let proof = if old == new {
        Some(Proof::default())
    } else {
        registry.consistency(old.max(1), new).await?
    };
    let proof = proof.map(|proof| if old == 0 { Proof::default() } else { proof });
    Ok(proof.filter(|proof| a.check_agreement(b, proof).is_ok()))
}
