//! What each type of event says: the members that rules read.

use std::{collections::BTreeMap, sync::Arc};

use plimsoll_canon::{Digest, Json};
use plimsoll_prereg::Decimal;
use serde::{Deserialize, Serialize};

use crate::{
    Artifact, EventType, GateStatus, Outcome, Region, Registration, State, Verdict, Verification,
    model::{View, typed},
};

/// An event's payload.
#[derive(Debug, Clone)]
pub enum Payload {
    /// `record_registered`.
    Registered(Arc<Registration>),
    /// `artifact_added`.
    ArtifactAdded(Artifact),
    /// `result_recorded`.
    Result(Measured),
    /// `admissibility_evaluated`.
    Evaluated(Evaluation),
    /// `exclusion_activated`: the evaluation that it rests on, and the region.
    Excluded(Digest, Region),
    /// `verification_recorded`.
    Verified(Verified),
    /// `claim_retired`: the exclusion that it rests on.
    Retired(Digest),
    /// `model_reparameterized`.
    Reparameterized(View),
    /// `record_superseded`.
    Superseded(Successor),
    /// `record_withdrawn`: the reason.
    Withdrawn(String),
    /// `valuation_recorded`: the summary.
    Valued(String),
    /// `note_added`: the text.
    Note(String),
}

impl Payload {
    /// `payload` has the shape that `kind` calls for.
    pub(crate) fn of(kind: EventType, payload: &Json<'_>) -> Self {
        let at = |name| payload.get(name).unwrap_or(&Json::Null);
        match kind {
            EventType::Registered => Self::Registered(Arc::new(Registration::of(payload))),
            EventType::ArtifactAdded => Self::ArtifactAdded(typed(at("artifact"))),
            EventType::Result => Self::Result(typed(payload)),
            EventType::Evaluated => Self::Evaluated(typed(payload)),
            EventType::Excluded => {
                Self::Excluded(typed(at("evaluation_event")), typed(at("region")))
            }
            EventType::Verified => Self::Verified(typed(payload)),
            EventType::Retired => Self::Retired(typed(at("exclusion_event"))),
            EventType::Reparameterized => Self::Reparameterized(typed(payload)),
            EventType::Superseded => Self::Superseded(typed(payload)),
            EventType::Withdrawn => Self::Withdrawn(typed(at("reason"))),
            EventType::Valued => Self::Valued(typed(at("summary"))),
            EventType::Note => Self::Note(typed(at("text"))),
        }
    }

    /// What it says, in a line, if that is more than its type does.
    pub fn gist(&self) -> Option<String> {
        Some(match self {
            Self::ArtifactAdded(it) => format!("{} ({})", it.artifact_id, it.role),
            Self::Result(it) => {
                let values: Vec<_> = it
                    .measurements
                    .iter()
                    .map(|(name, value)| format!(" {name}={value}"))
                    .collect();
                format!("attempt {}{}", it.attempt, values.concat())
            }
            Self::Evaluated(it) => format!("verdict {}, outcome {}", it.verdict, it.outcome),
            Self::Excluded(_, region) => region.to_string(),
            Self::Verified(it) => it.finding.to_string(),
            Self::Superseded(it) => format!("by {}: {}", it.record_id, it.reason),
            Self::Withdrawn(text) | Self::Valued(text) | Self::Note(text) => text.clone(),
            Self::Registered(_) | Self::Retired(_) | Self::Reparameterized(_) => return None,
        })
    }

    /// The state to which it leads, if it changes the state.
    pub fn leads_to(&self) -> Option<State> {
        Some(match self {
            Self::Registered(_) => State::Registered,
            Self::Result(_) => State::Observed,
            Self::Evaluated(evaluation) => match evaluation.verdict {
                Verdict::Pass => State::Admissible,
                Verdict::Fail => State::Inadmissible,
                Verdict::Indeterminate => State::Indeterminate,
            },
            Self::Excluded(..) => State::Excluded,
            Self::Retired(_) => State::Retired,
            Self::Superseded(_) => State::Superseded,
            Self::Withdrawn(_) => State::Withdrawn,
            _ => return None,
        })
    }
}

/// One attempt's result.
#[derive(Debug, Clone, Deserialize)]
pub struct Measured {
    /// Its number, from 1.
    pub attempt: u64,
    /// The values, by metric.
    pub measurements: BTreeMap<String, Decimal>,
    /// The artifacts that show them.
    pub evidence: Vec<String>,
    /// Under a seal, the attempt's attestation.
    pub attestation_hash: Option<Digest>,
}

/// The gates, the verdict and the outcome over all results so far.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Evaluation {
    pub(crate) procedure_id: String,
    pub(crate) procedure_digest: Digest,
    /// The number of results that it covers.
    pub attempts: u64,
    pub(crate) gate_results: Vec<GateResult>,
    /// What the binding gates come to.
    pub verdict: Verdict,
    /// What the attempts found.
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct GateResult {
    pub gate_id: String,
    pub status: GateStatus,
    pub evidence: Vec<String>,
}

/// A verifier's word on an exclusion.
#[derive(Debug, Clone, Deserialize)]
pub struct Verified {
    /// The exclusion.
    pub exclusion_event: Digest,
    /// What the verifier found.
    pub finding: Verification,
    /// The artifacts that show it.
    pub evidence: Vec<String>,
}

/// What a record says of the one that replaces it.
#[derive(Debug, Clone, Deserialize)]
pub struct Successor {
    /// The newer record's name.
    pub record_id: String,
    /// Its claim's version.
    pub version: u64,
    /// Its claim's digest.
    pub claim_digest: Digest,
    /// Why.
    pub reason: String,
}
