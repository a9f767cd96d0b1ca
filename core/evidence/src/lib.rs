//! Scientific evidence records in the profile `saer-core/1`, which `docs/evidence-profile.md` states.
//!
//! A single "valid" would blur separate questions, so there is none. [`Report::of`] asks them in
//! turn: `structure`, then `integrity`, then conformance, by a `replay` of the events. Only what
//! passes all three is a [`Record`], and a record grows only by events that keep it so. What needs
//! something from outside the record is asked of the report afterwards.
//!
//! Nothing here reads a file or a clock, and no `locator` is ever opened.

mod derivation;
mod event;
mod faults;
mod integrity;
mod layers;
mod lineage;
mod model;
mod outside;
mod payload;
mod projection;
mod record;
mod region;
mod registration;
mod replay;
mod report;
mod schema;
mod signatures;
mod structure;
mod warning;
mod words;

pub use derivation::GateStanding;
pub use event::{ActorKey, Event};
pub use layers::{Finding, Layer};
pub use model::{
    Actor, Artifact, Claim, Condition, Gate, Lineage, Metric, OutcomeRule, Prediction, Procedure,
    Regions, Registration, Retirement, View, fingerprint,
};
pub use outside::{KnownKey, Relation};
pub use payload::{Evaluation, Measured, Payload, Successor, Verified};
pub use record::Record;
pub use region::{Interval, Region};
pub use replay::Exclusion;
pub use report::Report;
pub use schema::{EXTENSIONS, REGISTRATION, json_schema};
pub use signatures::remember_signatures;
pub use warning::{Warning, WarningKind};
pub use words::{
    ActorKind, ArtifactRole, EventType, ExclusionStatus, GateKind, GateStatus, Outcome, Role,
    State, Timing, Verdict, Verification,
};

/// The value of `profile`.
pub const PROFILE: &str = "saer-core/1";

/// The value of `schema_version`.
pub const SCHEMA_VERSION: &str = "1";

/// The most bytes in a record, as written and in canonical form.
pub const MAX_RECORD_BYTES: usize = 8 << 20;
