//! prereg-v1: seals, attestations, the rule language, aggregates and verdicts.
//!
//! A [`Document`] exists only once every rule of the specification that needs no log has been
//! checked. Nothing here reads a file or a clock.

mod aggregate;
mod attestation;
mod decimal;
mod document;
mod narrow;
mod ratio;
mod rule;
mod schema;
mod seal;
mod verdict;

pub use aggregate::{Aggregate, Aggregates, Column, Score};
pub use attestation::{Attestation, Attested, Start};
pub use decimal::{Decimal, DecimalError, Precision};
pub use document::{Body, Document, Envelope, Kind, MAX_ENVELOPE_BYTES, SignedDocument};
pub use ratio::Ratio;
pub use rule::{Clause, Comparison, Rule, RuleError, Term};
pub use schema::SEAL;
pub use seal::{Dataset, DecisionRule, Harness, Metric, Seal, Subject, Supersedes, System};
pub use verdict::{Judgement, TermOutcome, Verdict};

/// The value of `plimsoll_version`.
pub const SPEC_VERSION: &str = "prereg-v1";
