//! Replays a log, and finds where it breaks its own rules.
//!
//! A receipt is whole if the tally that it rests on is true. Only someone who reads every entry can
//! tell that, and this is their arithmetic. It shares no code with the ledger's.
//!
//! Each leaf is [`Checked`] with its document, on any thread, and then applied to the [`Replay`] in
//! order. An evidence record is judged whole, afterwards, by [`check_records`].

mod checked;
mod records;
mod replay;
mod teams;

pub use checked::Checked;
pub use records::{HistoryEntry, check_records};
pub use replay::{Counts, RecordGroup, Replay};

/// One way in which a log is wrong.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Fault {
    /// What it is about.
    pub kind: FaultKind,
    /// The entry at which it shows, if there is one.
    pub index: Option<u64>,
    /// What is wrong.
    pub message: String,
}

/// The kinds of [`Fault`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FaultKind {
    /// The checkpoint is not the trusted log's.
    Checkpoint,
    /// The log has shown someone a history that this one does not contain.
    Fork,
    /// Too few witnesses have cosigned the checkpoint.
    Witnesses,
    /// A tile or bundle is missing, or does not lead to the checkpoint's root.
    Tile,
    /// A leaf is malformed, or its time goes back.
    Leaf,
    /// A document is missing, does not conform, or is not signed by its leaf's key.
    Document,
    /// A document is logged twice.
    Duplicate,
    /// An entry does not name its subject's latest as `previous`.
    Link,
    /// An attempt or an event has the wrong number.
    Numbering,
    /// An entry is signed by a key that the log's teams did not then allow, or that is not the seal's.
    Authority,
    /// A seal replaces another, and that one's history does not say so; or the other way round.
    Supersession,
    /// A tally is false, or the log does not end in one.
    Tally,
    /// A change of the log's key is not signed by the key before it and by the new one.
    Key,
    /// An evidence record does not conform, or does not agree with its seal.
    Record,
}

impl Fault {
    /// A fault of the log as a whole.
    pub fn new(kind: FaultKind, message: impl std::fmt::Display) -> Self {
        Self { kind, index: None, message: message.to_string() }
    }

    fn at(index: u64, kind: FaultKind, message: impl std::fmt::Display) -> Self {
        Self { index: Some(index), ..Self::new(kind, message) }
    }
}
