//! What event 0 registers: the members that rules read. The structure is checked before these are made.

use std::{collections::BTreeMap, fmt};

use plimsoll_canon::{Digest, Json};
use plimsoll_prereg::{Comparison, Decimal};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ActorKey, ActorKind, ArtifactRole, GateKind, Region, Role, Timing};

/// One version of a claim, and the one procedure that tests it. It never changes.
#[derive(Debug, Clone)]
pub struct Registration {
    /// The record's name.
    pub record_id: String,
    /// The claim.
    pub claim: Claim,
    /// What tells one version of a claim from another.
    pub claim_digest: Digest,
    /// Where the study looks, and how well.
    pub regions: Regions,
    /// How results will be judged.
    pub procedure: Procedure,
    /// What an evaluation must name.
    pub procedure_digest: Digest,
    /// When the claim may be retired.
    pub retirement: Option<Retirement>,
    /// Who may sign.
    pub actors: Vec<Actor>,
    pub(crate) model: Model,
    pub(crate) artifacts: Vec<Artifact>,
}

impl Registration {
    pub(crate) fn of(payload: &Json<'_>) -> Self {
        let at = |path: &[&str]| payload.at(path).unwrap_or(&Json::Null);
        let claimed = [
            &["claim", "statement"][..],
            &["claim", "scope"],
            &["registered_model"],
            &["parameter_regions", "refutation"],
        ];
        let claimed = claimed.map(|path| (path[path.len() - 1].into(), at(path).clone()));
        Self {
            record_id: typed(at(&["record_id"])),
            claim: typed(at(&["claim"])),
            claim_digest: digest(&Json::Object(claimed.into())),
            regions: typed(at(&["parameter_regions"])),
            procedure: typed(at(&["registered_procedure"])),
            procedure_digest: digest(at(&["registered_procedure"])),
            retirement: typed(at(&["governance", "retirement"])),
            actors: typed(at(&["actors"])),
            model: typed(at(&["registered_model"])),
            artifacts: typed(at(&["artifacts"])),
        }
    }
}

/// Reads a value whose shape is checked.
pub(crate) fn typed<T: DeserializeOwned>(value: &Json<'_>) -> T {
    serde_json::to_vec(value)
        .and_then(|text| serde_json::from_slice(&text))
        .expect("its shape is that of the type")
}

fn digest(value: &Json<'_>) -> Digest {
    Digest::of(&[&value.to_jcs()])
}

/// A claim.
#[derive(Debug, Clone, Deserialize)]
pub struct Claim {
    /// The same in every version.
    pub claim_id: String,
    /// From 1.
    pub version: u64,
    /// What is claimed.
    pub statement: String,
    /// Where it is claimed to hold.
    pub scope: String,
    /// The record that this one follows.
    pub lineage: Option<Lineage>,
}

/// What a record says of its parent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lineage {
    /// The parent's name.
    pub record_id: String,
    /// One of its events.
    pub event_digest: Digest,
    /// Its claim's version.
    pub version: u64,
    /// Its claim's digest.
    pub claim_digest: Digest,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Model {
    #[serde(flatten)]
    pub view: View,
    pub prediction_fingerprint: Digest,
}

/// A model's predictions in one set of coordinates.
#[derive(Debug, Clone, Deserialize)]
pub struct View {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) predictions: Vec<Prediction>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Parameter {
    pub parameter_id: String,
}

/// What a model predicts at one point.
#[derive(Debug, Clone, Deserialize)]
pub struct Prediction {
    pub(crate) probe_id: String,
    observable: String,
    pub(crate) at: BTreeMap<String, Decimal>,
    value: Decimal,
}

/// The digest of what is predicted, whatever the coordinates, the order and the trailing zeros.
pub fn fingerprint(predictions: &[Prediction]) -> Digest {
    let mut sorted: Vec<_> = predictions.iter().collect();
    sorted.sort_by_key(|it| &it.probe_id);
    let probes = sorted.into_iter().map(|it| {
        let members = [
            ("probe_id", it.probe_id.clone()),
            ("observable", it.observable.clone()),
            ("value", it.value.trimmed().to_string()),
        ];
        Json::Object(members.map(|(name, text)| (name.into(), Json::String(text.into()))).into())
    });
    digest(&Json::Array(probes.collect()))
}

/// The three regions.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Regions {
    /// What is examined.
    pub search: Region,
    /// Where the power metric applies.
    pub power: Region,
    /// Where the claim says that the parameters lie.
    pub refutation: Region,
}

/// How results will be judged.
#[derive(Debug, Clone, Deserialize)]
pub struct Procedure {
    /// Its name.
    pub procedure_id: String,
    /// When it was fixed, by its author's word.
    pub registration: Timing,
    /// The most results that are planned.
    pub planned_attempts: u64,
    /// The pre-registration to which it is bound.
    pub seal_hash: Option<Digest>,
    /// What a result may report.
    pub metrics: Vec<Metric>,
    /// What decides admissibility.
    pub gates: Vec<Gate>,
    pub(crate) artifacts: Vec<String>,
    /// What decides an attempt's outcome.
    pub outcome_rule: OutcomeRule,
}

impl Procedure {
    /// The metrics that decide the outcome. One may come more than once.
    pub fn outcome_metrics(&self) -> impl Iterator<Item = &str> {
        self.outcome_rule.signal.iter().chain(&self.outcome_rule.null).map(|it| &*it.metric)
    }
}

/// Something that a result may report.
#[derive(Debug, Clone, Deserialize)]
pub struct Metric {
    /// Its name.
    pub metric_id: String,
    /// False for a diagnostic, which decides nothing.
    pub authoritative: bool,
}

/// A condition of admissibility.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Gate {
    /// Its name.
    pub gate_id: String,
    /// What it guards.
    pub kind: GateKind,
    /// Whether it counts toward the verdict.
    pub binding: bool,
    /// What must hold in every attempt.
    pub criterion: Condition,
}

/// A comparison of one metric with a figure.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Condition {
    /// The metric.
    pub metric: String,
    /// The comparator; never `!=`.
    pub op: Comparison,
    /// The figure.
    pub threshold: Decimal,
}

impl Condition {
    pub(crate) fn holds(&self, value: &Decimal) -> bool {
        self.op.holds(value, &self.threshold)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.metric, self.op, self.threshold)
    }
}

/// An attempt has an outcome if exactly one of these lists holds in full.
#[derive(Debug, Clone, Deserialize)]
pub struct OutcomeRule {
    /// The conditions of a signal.
    pub signal: Vec<Condition>,
    /// Those of a null.
    pub null: Vec<Condition>,
}

/// When a claim may be retired, once its refutation region is excluded.
#[derive(Debug, Clone, Deserialize)]
pub struct Retirement {
    /// The confirmations that are needed.
    pub min_verifications: u64,
    /// The actors whose confirmations count.
    pub verifiers: Vec<String>,
}

/// Someone who may sign events.
#[derive(Debug, Clone, Deserialize)]
pub struct Actor {
    /// Its name.
    pub actor_id: String,
    /// What it declares itself to be.
    pub kind: ActorKind,
    /// Whom it declares itself to belong to.
    pub affiliation: String,
    /// Its key.
    pub public_key: ActorKey,
    /// What it may do.
    pub roles: Vec<Role>,
}

impl Actor {
    /// Whether it has a hand in the work, so that a verifier must be someone else.
    pub(crate) fn takes_part(&self) -> bool {
        self.roles.iter().any(|role| *role != Role::Verifier)
    }
}

/// A file, by digest.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Artifact {
    /// Its name.
    pub artifact_id: String,
    /// What it is.
    pub role: ArtifactRole,
    /// The SHA-256 of its bytes.
    pub digest: Digest,
    /// Its length in bytes.
    pub size: u64,
}
