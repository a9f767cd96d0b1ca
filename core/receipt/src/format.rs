//! The receipt file. It holds nothing that verification does not check.

use std::collections::HashMap;

use plimsoll_canon::{Digest, Json};
use plimsoll_tlog::{Checkpoint, Proof};
use serde::{Deserialize, Deserializer, Serialize};

/// The value of a receipt's `format`.
pub const RECEIPT_FORMAT: &str = "plimsoll-receipt-v1";

/// A receipt as it is written, with nothing checked.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
pub struct Receipt<'a> {
    /// [`RECEIPT_FORMAT`].
    pub format: String,
    /// The seal that it is about, or the record's event 0.
    pub subject: Digest,
    /// That history and those connected to it, in the order in which they began.
    pub histories: Vec<History<'a>>,
    /// The last leaf under the checkpoint.
    pub tally: ProvenEntry<'a>,
    /// The signed checkpoint to which every proof leads.
    pub checkpoint: String,
    /// Checkpoints of the same log that witnesses have cosigned, earlier or later.
    #[serde(default)]
    pub cosigned: Vec<Cosigned>,
}

/// A checkpoint with cosignatures.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cosigned {
    /// The signed note.
    pub checkpoint: String,
    /// Proves that the smaller of this and the receipt's checkpoint is a prefix of the other.
    pub proof: Proof,
}

/// Every entry of one subject.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
pub struct History<'a> {
    /// The entries, from the first.
    pub entries: Vec<ProvenEntry<'a>>,
    /// The subject's place in the tally tree.
    pub tally_index: u64,
    /// Proves that the last of `entries` is the subject's latest.
    pub tally_proof: Proof,
}

/// A leaf, with its place in the log.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
pub struct ProvenEntry<'a> {
    /// Its position, from 0.
    pub index: u64,
    /// The document that it names. A supersession's stands in the newer seal's history.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub document: Option<Json<'a>>,
    /// The leaf, whose RFC 8785 form is hashed.
    pub leaf: Json<'a>,
    /// Its inclusion proof.
    pub proof: Proof,
}

/// Keeps `null` apart from an absent member.
fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Json<'de>>, D::Error> {
    Json::deserialize(from).map(Some)
}

impl<'a> Receipt<'a> {
    /// Whether `later` is of the same subject, and has all its entries in the same or a larger log of that name,
    /// and a cosigned checkpoint that is as early.
    pub fn is_outdated_by(&self, later: &Self) -> bool {
        let [old, new] = [self, later].map(|it| Checkpoint::unverified(&it.checkpoint).ok());
        let precedes = |(old, new): (Checkpoint, Checkpoint)| {
            old == new || (old.origin == new.origin && old.head.size < new.head.size)
        };
        let leaves: HashMap<_, _> =
            later.entries().map(|it| (it.index, it.leaf.to_jcs())).collect();
        self.subject == later.subject
            && old.zip(new).is_some_and(precedes)
            && self.entries().all(|it| leaves.get(&it.index) == Some(&it.leaf.to_jcs()))
            && later.first_cosigned_size() <= self.first_cosigned_size()
    }

    fn first_cosigned_size(&self) -> u64 {
        let notes = self.cosigned.iter().map(|it| Checkpoint::unverified(&it.checkpoint));
        notes.flatten().map(|it| it.head.size).min().unwrap_or(u64::MAX)
    }

    fn entries(&self) -> impl Iterator<Item = &ProvenEntry<'a>> {
        self.histories.iter().flat_map(|history| &history.entries)
    }

    /// Reads a receipt. The error says why the text is none.
    pub fn parse(text: &'a [u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: String,
        }
        let unreadable = |error| format!("not a receipt: {error}");
        let Versioned { format } = serde_json::from_slice(text).map_err(unreadable)?;
        if format != RECEIPT_FORMAT {
            return Err(format!(
                "its format is not {RECEIPT_FORMAT}; a newer plimsoll may read it"
            ));
        }
        serde_json::from_slice(text).map_err(unreadable)
    }
}
