//! The log's leaves: small RFC 8785 objects that hold whatever a verifier relies on.
//!
//! Every member has a fixed size or a limit, so a leaf stays far below the 65,535 bytes of a tile entry.
//! Documents, which may take a megabyte, are stored beside the tree and named by digest.

use std::{fmt, num::NonZeroU64};

use plimsoll_canon::{Digest, Malformed, PublicKey, Signature};
use serde::{Deserialize, Serialize};

use crate::{Hash, KeyChange, Leak, TreeHead};

const VERSION: u8 = 1;

/// The ledger's clock, in milliseconds since 1970. It is the operator's claim.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    /// `None` if it lies beyond the calendar.
    pub fn timestamp(self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_millisecond(self.0.try_into().ok()?).ok()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.timestamp() {
            Some(time) => write!(f, "{time:.0}"),
            None => write!(f, "{} ms after 1970", self.0),
        }
    }
}

/// One leaf of the log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Leaf {
    /// A step in some subject's history.
    Entry(Entry),
    /// The last leaf of every commit.
    Tally(Tally),
    /// The log has another key from here on.
    Key(KeyChange),
}

/// A step in a subject's history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// What happened.
    pub action: Action,
    /// When it was logged.
    pub time: Time,
    /// The seal or record whose history this belongs to.
    pub subject: Digest,
    /// The index of the entry before it in that history. The first has none.
    pub previous: Option<u64>,
    /// The signed document.
    pub digest: Digest,
    /// Who signed it.
    pub key: PublicKey,
    /// The signature that came with it.
    pub signature: Signature,
}

/// What an [`Entry`] records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// A pre-registration; its own subject.
    Seal {
        /// The seal that it replaces.
        supersedes: Option<Digest>,
        /// The team that its author was in, any of whose keys may write to it.
        team: Option<Digest>,
    },
    /// The subject is replaced by the seal that `digest` names.
    Supersession,
    /// A run is about to begin.
    Start,
    /// An attempt.
    Attestation {
        /// Its number among the subject's attempts.
        attempt: NonZeroU64,
        /// The digest of its results file, if the client sent one.
        results_digest: Option<Digest>,
    },
    /// An event of an evidence record, whose event 0 is the subject.
    Event {
        /// Its place in the record.
        sequence: u64,
        /// In event 0, the seal to which the record is bound.
        seal: Option<Digest>,
        /// If it passes judgement on a seal's attempts, how many the seal had.
        covers: Option<u64>,
    },
    /// A team's keys from here on. The first such document is the subject, and the log's key signs each.
    Team {
        /// How many came before.
        sequence: u64,
    },
}

/// What a history is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// A pre-registration.
    Seal,
    /// An evidence record.
    Record,
    /// A team.
    Team,
}

impl Action {
    /// Whether it begins a history.
    pub fn opens(&self) -> bool {
        matches!(
            self,
            Self::Seal { .. } | Self::Event { sequence: 0, .. } | Self::Team { sequence: 0 }
        )
    }

    /// The kind of history that it belongs to.
    pub fn family(&self) -> Family {
        match self {
            Self::Event { .. } => Family::Record,
            Self::Team { .. } => Family::Team,
            _ => Family::Seal,
        }
    }

    /// The team of a seal.
    pub fn team(&self) -> Option<Digest> {
        if let Self::Seal { team, .. } = self { *team } else { None }
    }

    /// Whether it belongs to a record's history.
    pub fn is_event(&self) -> bool {
        matches!(self, Self::Event { .. })
    }
}

/// The head of the tally tree, which has one leaf for each subject, in order of first appearance.
/// It lets a receipt prove which entry of a history is the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tally {
    /// When the commit was made.
    pub time: Time,
    /// The number of subjects, and the root.
    pub head: TreeHead,
}

impl Tally {
    /// The tally tree's leaf hash for a subject whose latest entry is at `latest`.
    pub fn slot(subject: &Digest, latest: u64) -> Hash {
        Hash::leaf(&[&subject.0[..], &latest.to_be_bytes()].concat())
    }
}

impl Leaf {
    /// When it was logged.
    pub fn time(&self) -> Time {
        let (Self::Entry(Entry { time, .. })
        | Self::Tally(Tally { time, .. })
        | Self::Key(KeyChange { time, .. })) = self;
        *time
    }

    /// The digest of the document that is stored with it, if it has one.
    pub fn document(&self) -> Option<Digest> {
        match self {
            Self::Entry(entry) if entry.action != Action::Supersession => Some(entry.digest),
            _ => None,
        }
    }

    /// The bytes that are hashed into the tree.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(512);
        serde_json::to_writer(&mut bytes, &Wire::from(self)).expect("a leaf is plain JSON");
        bytes
    }

    /// Reads a leaf. Only the very bytes that [`Self::to_bytes`] writes are accepted.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let leaf = serde_json::from_slice(bytes).ok().and_then(|wire: Wire| wire.leaf());
        leaf.filter(|leaf| leaf.to_bytes() == bytes).ok_or(Malformed("a log leaf of version 1"))
    }
}

/// The members in RFC 8785 order. All are ASCII strings or small integers, so plain compact JSON
/// is the canonical form.
#[derive(Default, Serialize, Deserialize)]
struct Wire<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    covers: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disowned: Option<Vec<WireHead>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<PublicKey>,
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    old_key: Option<PublicKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    old_signature: Option<Signature>,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    results_digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    root: Option<Hash>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seal: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<Signature>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    supersedes: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    team: Option<Digest>,
    time: Time,
    v: u8,
}

#[derive(Serialize, Deserialize)]
struct WireHead {
    root: Hash,
    size: u64,
}

impl From<&Leaf> for Wire<'_> {
    fn from(leaf: &Leaf) -> Self {
        let blank = Self { v: VERSION, ..Self::default() };
        match *leaf {
            Leaf::Tally(Tally { time, head }) => {
                Self { kind: "tally", time, root: Some(head.root), size: Some(head.size), ..blank }
            }
            Leaf::Key(KeyChange { time, old, new, ref leak }) => {
                let wire = |&TreeHead { size, root }| WireHead { root, size };
                Self {
                    kind: "key",
                    time,
                    key: Some(new.0),
                    signature: Some(new.1),
                    old_key: Some(old.0),
                    old_signature: Some(old.1),
                    disowned: leak.as_ref().map(|it| it.disowned.iter().map(wire).collect()),
                    ..blank
                }
            }
            Leaf::Entry(Entry { action, time, subject, previous, digest, key, signature }) => {
                Self {
                    time,
                    previous,
                    subject: Some(subject),
                    digest: Some(digest),
                    key: Some(key),
                    signature: Some(signature),
                    ..match action {
                        Action::Seal { supersedes, team } => {
                            Self { kind: "seal", supersedes, team, ..blank }
                        }
                        Action::Team { sequence } => {
                            Self { kind: "team", sequence: Some(sequence), ..blank }
                        }
                        Action::Supersession => Self { kind: "supersession", ..blank },
                        Action::Event { sequence, seal, covers } => {
                            Self { kind: "event", sequence: Some(sequence), seal, covers, ..blank }
                        }
                        Action::Start => Self { kind: "start", ..blank },
                        Action::Attestation { attempt, results_digest } => Self {
                            kind: "attestation",
                            attempt: Some(attempt),
                            results_digest,
                            ..blank
                        },
                    }
                }
            }
        }
    }
}

impl Wire<'_> {
    fn leaf(&self) -> Option<Leaf> {
        let action = match self.kind {
            "seal" => Action::Seal { supersedes: self.supersedes, team: self.team },
            "team" => Action::Team { sequence: self.sequence? },
            "supersession" => Action::Supersession,
            "start" => Action::Start,
            "attestation" => {
                Action::Attestation { attempt: self.attempt?, results_digest: self.results_digest }
            }
            "event" => {
                Action::Event { sequence: self.sequence?, seal: self.seal, covers: self.covers }
            }
            "tally" => {
                let head = TreeHead { size: self.size?, root: self.root? };
                return Some(Leaf::Tally(Tally { time: self.time, head }));
            }
            "key" => {
                let head = |&WireHead { root, size }| TreeHead { size, root };
                return Some(Leaf::Key(KeyChange {
                    time: self.time,
                    old: self.old_key.zip(self.old_signature)?,
                    new: self.key.zip(self.signature)?,
                    leak: self
                        .disowned
                        .as_ref()
                        .map(|it| Leak { disowned: it.iter().map(head).collect() }),
                }));
            }
            _ => return None,
        };
        Some(Leaf::Entry(Entry {
            action,
            time: self.time,
            subject: self.subject?,
            previous: self.previous,
            digest: self.digest?,
            key: self.key?,
            signature: self.signature?,
        }))
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_canon::Json;

    use super::*;

    fn every_kind() -> Vec<Leaf> {
        let (digest, time) = (Digest([1; 32]), Time(1_800_000_000_000));
        let (key, signature) = (PublicKey([255; 32]), Signature([254; 64]));
        let attestation =
            Action::Attestation { attempt: NonZeroU64::MIN, results_digest: Some(digest) };
        [
            Action::Seal { supersedes: Some(digest), team: Some(digest) },
            Action::Team { sequence: 1 },
            Action::Supersession,
            Action::Start,
            attestation,
            Action::Event { sequence: 0, seal: Some(digest), covers: Some(2) },
        ]
        .map(|action| Entry {
            action,
            time,
            subject: digest,
            previous: Some(3),
            digest,
            key,
            signature,
        })
        .map(Leaf::Entry)
        .into_iter()
        .chain([Leaf::Tally(Tally { time, head: TreeHead { size: 1, root: Hash::empty() } })])
        .collect()
    }

    #[test]
    fn leaves_are_rfc_8785_and_round_trip() {
        for leaf in every_kind() {
            let bytes = leaf.to_bytes();
            assert_eq!(Json::parse(&bytes).unwrap().to_jcs(), bytes);
            assert_eq!(Leaf::parse(&bytes), Ok(leaf));
        }
    }

    #[test]
    fn another_version_or_a_stray_member_is_refused() {
        let start = String::from_utf8(every_kind()[3].to_bytes()).unwrap();
        for edited in [start.replace("\"v\":1", "\"v\":2"), start.replace('{', "{\"attempt\":1,")] {
            assert!(Leaf::parse(edited.as_bytes()).is_err(), "{edited}");
        }
    }
}
