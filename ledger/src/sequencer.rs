//! Decides each submission against the log's state, and numbers it. Nothing here is durable yet.

use std::num::NonZeroU64;

use bytes::Bytes;
use plimsoll_canon::{Digest, Malformed, PublicKey, Signature};
use plimsoll_proto::v1::{self, DocumentKind, Refusal};
use plimsoll_tlog::{Action, Entry, Leaf, Tally, Time, TreeHead};
use tonic::Code;

use crate::{
    batch::{Batch, BatchBuilder},
    draft::Draft,
    error::Result,
    index::name_label,
};

/// A document that a validator has checked.
pub(crate) struct Submission {
    pub canonical: Bytes,
    digest: Digest,
    key: PublicKey,
    /// `None` for a dry run.
    signature: Option<Signature>,
    intent: Intent,
}

#[derive(Clone, Copy)]
enum Intent {
    Seal { supersedes: Option<Digest>, label: [u8; 16] },
    Start { seal: Digest },
    Attest { seal: Digest, results_digest: Option<Digest> },
}

impl TryFrom<v1::Submission> for Submission {
    type Error = Malformed;

    fn try_from(sent: v1::Submission) -> Result<Self, Malformed> {
        let optional =
            |bytes: &Bytes| (!bytes.is_empty()).then(|| Digest::try_from(&bytes[..])).transpose();
        let (key, seal) = (PublicKey::try_from(&sent.public_key[..])?, optional(&sent.seal_hash)?);
        let intent = match (sent.kind(), seal) {
            (DocumentKind::Seal, supersedes) => {
                Intent::Seal { supersedes, label: name_label(&key, &sent.name) }
            }
            (DocumentKind::Start, Some(seal)) => Intent::Start { seal },
            (DocumentKind::Attestation, Some(seal)) => {
                Intent::Attest { seal, results_digest: optional(&sent.results_digest)? }
            }
            _ => return Err(Malformed("a kind of document, and its seal")),
        };
        let signature =
            (!sent.dry_run).then(|| Signature::try_from(&sent.signature[..])).transpose()?;
        // The journal's commit marker relies on documents being text.
        str::from_utf8(&sent.canonical).map_err(|_| Malformed("a document in UTF-8"))?;
        Ok(Self {
            digest: Digest::of(&[&sent.canonical]),
            canonical: sent.canonical,
            key,
            signature,
            intent,
        })
    }
}

/// What becomes of a submission once its batch is durable.
pub(crate) enum Ruling {
    Appended {
        index: u64,
        leaf: Vec<u8>,
        digest: Digest,
        action: Action,
    },
    Replay {
        index: u64,
    },
    /// A dry run that nothing stands in the way of.
    Admissible,
    Refused(Refusal),
}

/// Builds one batch.
pub(crate) struct Sequencer<'a> {
    draft: Draft<'a>,
    batch: BatchBuilder,
    time: Time,
}

impl<'a> Sequencer<'a> {
    pub(crate) fn new(draft: Draft<'a>, batch: BatchBuilder, now: Time) -> Self {
        Self { time: now.max(draft.progress.time), draft, batch }
    }

    /// Authorises first, then looks for a replay, so that a stranger's replay is refused too.
    pub(crate) fn decide(&mut self, submission: &Submission) -> Result<Ruling> {
        let &Submission { digest, key, intent, .. } = submission;
        let refuse = |code, message| Ok(Ruling::Refused(Refusal::new(code, message)));
        let view = &mut self.draft.view;

        let (target, verb) = match intent {
            Intent::Seal { supersedes, .. } => (supersedes, "supersede"),
            Intent::Start { seal } => (Some(seal), "start"),
            Intent::Attest { seal, .. } => (Some(seal), "attest"),
        };
        if let Some(logged) = view.subject(&digest)?.filter(|logged| logged.owner != key) {
            return refuse(
                Code::AlreadyExists,
                format!("this seal is already logged, by the key {}", logged.owner),
            );
        }
        let history = match target.map(|seal| view.subject(&seal)).transpose()? {
            Some(None) => {
                return refuse(Code::NotFound, format!("the seal to {verb} is not in this log"));
            }
            Some(Some(history)) if history.owner != key => {
                return refuse(
                    Code::PermissionDenied,
                    format!("only the key that sealed, {}, may {verb}", history.owner),
                );
            }
            history => history.flatten(),
        };
        if let Some(index) = view.logged(&digest)? {
            return Ok(Ruling::Replay { index });
        }
        // The same results again are a step run twice, unless a run was announced in between.
        if let Intent::Attest { seal, results_digest: Some(results) } = intent
            && let Some(index) = view.attested(&seal, &results)?
            && view.open_starts(&seal, &key)? == 0
        {
            return Ok(Ruling::Replay { index });
        }
        let Some(signature) = submission.signature else { return Ok(Ruling::Admissible) };

        let (time, previous) = (self.time, history.map(|history| history.latest));
        let entry = |action, subject, previous| Entry {
            action,
            time,
            subject,
            previous,
            digest,
            key,
            signature,
        };
        let (first, label) = match &intent {
            Intent::Seal { supersedes, label } => {
                (entry(Action::Seal { supersedes: *supersedes }, digest, None), &label[..])
            }
            Intent::Start { seal } => (entry(Action::Start, *seal, previous), &[][..]),
            &Intent::Attest { seal, results_digest } => {
                let attempt =
                    NonZeroU64::MIN.saturating_add(history.map_or(0, |history| history.attempts));
                (entry(Action::Attestation { attempt, results_digest }, seal, previous), &[][..])
            }
        };
        let action = first.action;
        let (index, leaf) = self.append(&Leaf::Entry(first), &submission.canonical, label)?;
        if let Intent::Seal { supersedes: Some(older), .. } = intent {
            self.append(&Leaf::Entry(entry(Action::Supersession, older, previous)), &[], &[])?;
        }
        Ok(Ruling::Appended { index, leaf, digest, action })
    }

    /// Closes the batch with a tally. There is no batch if nothing was appended.
    pub(crate) fn finish(mut self) -> Result<(Draft<'a>, Option<(Batch, TreeHead)>)> {
        if self.batch.is_empty() {
            return Ok((self.draft, None));
        }
        let tally = Tally { time: self.time, head: self.draft.tally_head()? };
        self.append(&Leaf::Tally(tally), &[], &[])?;
        let head = self.draft.log_head()?;
        Ok((self.draft, Some((self.batch.finish(&head.root), head))))
    }

    fn append(&mut self, leaf: &Leaf, document: &[u8], label: &[u8]) -> Result<(u64, Vec<u8>)> {
        let bytes = leaf.to_bytes();
        let index = self.draft.add(leaf, &self.batch.push(&bytes, document, label))?;
        Ok((index, bytes))
    }
}
