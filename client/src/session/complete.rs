//! What a history needs beside its own proofs before it is shown: the witnesses' word, and the other
//! seals and records that only a search finds.

use std::time::Instant;

use plimsoll_canon::Digest;
use plimsoll_receipt::{Cosigned, Receipt, Report};
use plimsoll_service::search;
use plimsoll_tlog::{Checkpoint, Policy, TreeHead};

use super::{History, Session, seen::agreement};
use crate::{
    Error, Result,
    registry::unverified,
    trust::{COSIGNATURE_POLL, COSIGNATURE_WAIT},
};

/// Pages of cosigned checkpoints to read for the earliest that a policy accepts.
const PAGES: usize = 8;

impl Session {
    /// Makes a history fit to keep and to show. Under a policy with a quorum it waits up to 15 seconds
    /// for cosignatures and adds them to the receipt; without them the outcome stays `NotVerified`.
    pub async fn complete(&self, history: &mut History) -> Result<()> {
        let policy = self.trust.policy_for(self.origin());
        if policy.has_quorum() {
            match self.cosign(history, &policy).await {
                Err(Error::Refused(_) | Error::Unreachable { .. }) => {}
                cosigned => cosigned?,
            }
        }
        search::add_siblings(&self.registry, &mut history.report).await;
        Ok(())
    }

    /// Asks the policy's witnesses for the newest checkpoint that they have seen, and from then on takes
    /// no older history. Returns those that gave none.
    async fn ask_witnesses(&self) -> Result<Vec<String>> {
        let (trust, origin, mut silent) =
            (self.trust.clone(), self.origin().to_owned(), Vec::new());
        let sightings = tokio::task::spawn_blocking(move || trust.ask_witnesses(&origin)).await;
        for sighting in sightings.map_err(unverified)? {
            match sighting.checkpoint {
                Some(note) => self.continues(&note).await?,
                None => silent.push(sighting.witness),
            }
        }
        Ok(silent)
    }

    async fn cosign(&self, history: &mut History, policy: &Policy) -> Result<()> {
        let (head, began) = (history.contents().checkpoint.head, Instant::now());
        // More cosignatures may yet arrive on a checkpoint that was passed over.
        let later = loop {
            match self.first_witnessed(head.size, policy).await? {
                Some(found) => break found,
                None if began.elapsed() > COSIGNATURE_WAIT => return Ok(()),
                None => tokio::time::sleep(COSIGNATURE_POLL).await,
            }
        };
        let earliest = self.first_witnessed(history.contents().first_index() + 1, policy).await?;
        let mut receipt = Receipt::parse(history.receipt.as_bytes()).map_err(unverified)?;
        for (theirs, checkpoint) in
            earliest.filter(|(it, _)| *it != later.0).into_iter().chain([later])
        {
            self.seen.observe(&self.registry, &checkpoint).await?;
            let proof = agreement(&self.registry, &head, &theirs).await?;
            receipt.cosigned.push(Cosigned {
                checkpoint,
                proof: proof.ok_or_else(|| unverified("a consistency proof is false"))?,
            });
        }
        self.seen.remember().await;
        *history = self.verified(receipt.to_json())?;
        Ok(())
    }

    /// The first checkpoint of at least the size `from` that meets the policy's quorum.
    async fn first_witnessed(
        &self,
        mut from: u64,
        policy: &Policy,
    ) -> Result<Option<(TreeHead, String)>> {
        for _ in 0..PAGES {
            let page = self.registry.cosigned(from).await?;
            if page.is_empty() {
                break;
            }
            for note in page {
                let head = Checkpoint::unverified(&note).map_err(unverified)?.head;
                if head.size >= from && policy.witnessed(&note).map_err(unverified)?.is_some() {
                    return Ok(Some((head, note)));
                }
                from = head.size.saturating_add(1).max(from);
            }
        }
        Ok(None)
    }

    /// Brings a receipt's report up to date, and returns the receipt for that, unless the first was false.
    /// [`Error::Forked`] means that the log has not only grown.
    pub async fn update(&self, report: &mut Report) -> Result<Option<String>> {
        let Some(contents) = &report.contents else { return Ok(None) };
        self.continues(&contents.note).await?;
        let later = self.present(contents.subject).await?.ok_or_else(|| {
            Error::Forked("the log denies that it has what the receipt proves".into())
        })?;
        report.update(later.report);
        Ok(Some(later.receipt))
    }

    /// A history as a reader should have it: no older than what the witnesses have seen, and complete.
    pub async fn present(&self, digest: Digest) -> Result<Option<History>> {
        self.present_either(digest, None).await
    }

    /// As [`Self::present`], with `otherwise` taken if the log does not have `digest`.
    #[doc(hidden)]
    pub async fn present_either(
        &self,
        digest: Digest,
        otherwise: Option<Digest>,
    ) -> Result<Option<History>> {
        let silent = self.ask_witnesses().await?;
        let found = match (self.find(digest).await?, otherwise) {
            (None, Some(other)) => self.find(other).await?,
            (found, _) => found,
        };
        let Some(mut history) = found else { return Ok(None) };
        self.complete(&mut history).await?;
        if !silent.is_empty() {
            history.report.skip(
                "newest",
                format!("{} did not say what it has last seen of the log", silent.join(", ")),
            );
        }
        Ok(Some(history))
    }
}
