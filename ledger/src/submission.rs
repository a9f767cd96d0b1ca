//! What a validator has checked and sent on, as the sequencer needs it.

use bytes::Bytes;
use plimsoll_canon::{Digest, Malformed, PublicKey, Signature};
use plimsoll_proto::v1::{self, DocumentKind};
use plimsoll_receipt::Summary;

/// At least what a leaf and its lengths take in the journal.
const LEAF_BYTES: usize = 640;

pub(crate) struct Submission {
    pub content: Content,
    /// Only a seal's and a record's has more than a status.
    pub summary: Summary,
    pub request_id: String,
}

pub(crate) enum Content {
    Document(Document),
    /// A whole chain, which is not empty, and the seal to which it is bound.
    Record {
        seal: Option<Digest>,
        events: Vec<Event>,
    },
}

/// A seal, a start or an attestation.
pub(crate) struct Document {
    pub canonical: Bytes,
    pub digest: Digest,
    pub key: PublicKey,
    /// `None` for a dry run.
    pub signature: Option<Signature>,
    pub intent: Intent,
}

#[derive(Clone, Copy)]
pub(crate) enum Intent {
    Seal { supersedes: Option<Digest> },
    Start { seal: Digest },
    Attest { seal: Digest, results_digest: Option<Digest> },
}

pub(crate) struct Event {
    pub core: Bytes,
    pub digest: Digest,
    pub key: PublicKey,
    pub signature: Signature,
    /// The number of attempts that the seal must have when this is appended.
    pub covers: Option<u64>,
}

impl Submission {
    /// About the most that it adds to a batch.
    pub(crate) fn bytes(&self) -> usize {
        match &self.content {
            Content::Document(document) => document.canonical.len() + LEAF_BYTES,
            Content::Record { events, .. } => {
                events.iter().map(|it| it.core.len() + LEAF_BYTES).sum()
            }
        }
    }
}

impl TryFrom<v1::Submission> for Submission {
    type Error = Malformed;

    fn try_from(sent: v1::Submission) -> Result<Self, Malformed> {
        let optional =
            |bytes: &Bytes| (!bytes.is_empty()).then(|| Digest::try_from(&bytes[..])).transpose();
        let kind = sent.kind();
        let (key, seal) = (PublicKey::try_from(&sent.public_key[..]), optional(&sent.seal_hash)?);
        let status = u8::try_from(sent.status).map_err(|_| Malformed("a status below 256"))?;
        let (about, planned) = (optional(&sent.about)?, sent.planned_attempts);
        let summary = Summary { name: sent.name, model: sent.model, about, planned, status };
        let whole = |content| Ok(Self { content, summary, request_id: sent.request_id });
        let intent = match (kind, seal) {
            (DocumentKind::Seal, supersedes) => Intent::Seal { supersedes },
            (DocumentKind::Start, Some(seal)) => Intent::Start { seal },
            (DocumentKind::Attestation, Some(seal)) => {
                Intent::Attest { seal, results_digest: optional(&sent.results_digest)? }
            }
            (DocumentKind::Record, seal) if !sent.events.is_empty() && !sent.dry_run => {
                let events =
                    sent.events.into_iter().map(Event::try_from).collect::<Result<_, _>>()?;
                return whole(Content::Record { seal, events });
            }
            _ => return Err(Malformed("a kind of document, and its seal")),
        };
        let signature =
            (!sent.dry_run).then(|| Signature::try_from(&sent.signature[..])).transpose()?;
        let (digest, canonical) = (digest(&sent.canonical)?, sent.canonical);
        whole(Content::Document(Document { canonical, digest, key: key?, signature, intent }))
    }
}

impl TryFrom<v1::RecordEvent> for Event {
    type Error = Malformed;

    fn try_from(sent: v1::RecordEvent) -> Result<Self, Malformed> {
        Ok(Self {
            digest: digest(&sent.core)?,
            key: PublicKey::try_from(&sent.public_key[..])?,
            signature: Signature::try_from(&sent.signature[..])?,
            covers: sent.covers,
            core: sent.core,
        })
    }
}

/// The journal's commit marker relies on documents being text.
fn digest(document: &[u8]) -> Result<Digest, Malformed> {
    str::from_utf8(document).map_err(|_| Malformed("a document in UTF-8"))?;
    Ok(Digest::of(&[document]))
}
