//! What a history needs beside its own proofs before it is shown: the witnesses' word, and the other
//! seals and records that only a search finds.

use std::time::Instant;

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{ListRequest, Listing};
use plimsoll_receipt::{Cosigned, Disclosure, DisclosureKind, Receipt, Report};
use plimsoll_tlog::{Checkpoint, Policy, TreeHead};

use super::{History, Session, seen::agreement};
use crate::{
    Error, Result,
    registry::unverified,
    trust::{COSIGNATURE_POLL, COSIGNATURE_WAIT},
};

/// Pages of cosigned checkpoints to read for the earliest that a policy accepts.
const PAGES: usize = 8;
const LISTED_SIBLINGS: usize = 10;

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
        match self.siblings(history).await {
            Ok(None) => {}
            Ok(Some(found)) => {
                history.report.record(
                    "siblings",
                    "the operator was asked for related seals and records",
                    Ok(()),
                );
                history.report.disclosures.extend(found);
            }
            Err(error) => history.report.skip("siblings", error.to_string()),
        }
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

    /// `None` if the history has no seal.
    async fn siblings(&self, history: &History) -> Result<Option<Vec<Disclosure>>> {
        let contents = history.contents();
        let Some(claim) = contents.claim() else { return Ok(None) };
        let known: Vec<_> = contents
            .claims
            .iter()
            .map(|it| it.hash)
            .chain([contents.subject])
            .map(|it| it.to_string())
            .collect();
        let seals = ListRequest {
            author: claim.team.as_ref().map_or(claim.author.0.to_vec(), |_| Vec::new()).into(),
            team: claim.team.clone().unwrap_or_default(),
            dataset: claim.seal.dataset.sha256.to_string(),
            ..ListRequest::default()
        };
        let records = ListRequest { bound_to: claim.hash.to_string(), ..ListRequest::default() };
        let lead = if claim.team.is_some() {
            "this team has other seals on this dataset"
        } else {
            "this key has other seals on this dataset"
        };
        let mut searches = vec![(DisclosureKind::SiblingSeals, lead, seals)];
        searches.extend(contents.record.as_ref().map(|_| {
            (DisclosureKind::SiblingRecords, "other records are bound to this seal", records)
        }));
        let mut disclosures = Vec::new();
        for (kind, lead, request) in searches {
            let (mut found, _) = self.list(request, known.len() + LISTED_SIBLINGS + 1).await?;
            found.retain(|it| !known.contains(&it.subject));
            let (shown, more) = (
                found.iter().take(LISTED_SIBLINGS).map(describe),
                if found.len() > LISTED_SIBLINGS { "; and more" } else { "" },
            );
            let message = format!(
                "By the operator's word, {lead}: {}{more}.",
                shown.collect::<Vec<_>>().join("; ")
            );
            disclosures.extend((!found.is_empty()).then_some(Disclosure { kind, message }));
        }
        Ok(Some(disclosures))
    }

    /// Brings a receipt's report up to date. [`Error::Forked`] means that the log has not only grown.
    pub async fn update(&self, report: &mut Report) -> Result<()> {
        let Some(contents) = &report.contents else { return Ok(()) };
        self.continues(&contents.note).await?;
        let later = self.present(contents.subject).await?;
        report.update(
            later
                .ok_or_else(|| {
                    Error::Forked("the log denies that it has what the receipt proves".into())
                })?
                .report,
        );
        Ok(())
    }

    /// A history as a reader should have it: no older than what the witnesses have seen, and complete.
    pub async fn present(&self, digest: Digest) -> Result<Option<History>> {
        self.present_either(digest, None).await
    }

    /// As [`Self::present`], with `otherwise` taken if the log does not have `digest`.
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

fn describe(Listing { name, subject, kind, status, count, .. }: &Listing) -> String {
    let standing = match (&**kind, count) {
        ("record", _) => status.clone(),
        (_, 0) => "no attempts".to_owned(),
        _ => format!("attempt {count} {status}"),
    };
    format!("{} ({standing}; {subject})", &name[..name.floor_char_boundary(200)])
}
