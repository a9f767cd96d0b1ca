//! The state of a record after some events. `rules` says whether the next event may follow, and
//! only one that may is applied, so this never holds what a rule forbids.

mod rules;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use plimsoll_canon::Digest;
use plimsoll_prereg::Comparison;
use serde::Serialize;

use crate::{
    Actor, Artifact, ArtifactRole, Event, ExclusionStatus, Gate, GateKind, Outcome, Payload,
    Region, Registration, State, Timing, Verdict, Verification, derivation::Results, registration,
};

/// The power below which a null result excludes nothing. A convention of this profile.
const POWER_FLOOR: &str = "0.8";

/// An exclusion, and what became of it.
#[derive(Debug, Clone, Serialize)]
pub struct Exclusion {
    /// Its event's place in the chain.
    pub sequence: u64,
    /// Its event's digest.
    pub digest: Digest,
    /// Where the parameters were found not to lie.
    pub region: Region,
    /// Whether it still stands.
    pub status: ExclusionStatus,
    /// Each verifier's latest finding.
    pub findings: BTreeMap<String, Verification>,
}

#[derive(Debug, Clone)]
pub(crate) struct Replay {
    pub registration: Arc<Registration>,
    /// `None` before event 0.
    pub state: Option<State>,
    pub results: Results,
    pub artifacts: Vec<Artifact>,
    /// The standing evaluation's digest.
    pub evaluation: Option<Digest>,
    /// Evaluations that allowed an exclusion, and that none followed.
    pub unused_evaluations: Vec<u64>,
    pub exclusions: Vec<Exclusion>,
    pub event_ids: HashSet<String>,

    /// Why the design can exclude nothing, whatever the results.
    pub obstacles: Vec<&'static str>,
    actors: HashMap<String, usize>,
    parameters: HashSet<String>,
    /// Each metric, and whether a power gate reads it.
    metrics: HashMap<String, bool>,
    artifact_digests: HashMap<String, Digest>,
    automated: HashSet<Digest>,
}

impl Replay {
    /// Before event 0, which registers this.
    pub(crate) fn new(registration: Arc<Registration>) -> Self {
        let procedure = &registration.procedure;
        let mut metrics: HashMap<_, _> =
            procedure.metrics.iter().map(|it| (it.metric_id.clone(), false)).collect();
        for gate in procedure.gates.iter().filter(|gate| gate.kind == GateKind::Power) {
            metrics.insert(gate.criterion.metric.clone(), true);
        }
        Self {
            state: None,
            results: Results::default(),
            artifacts: Vec::new(),
            evaluation: None,
            unused_evaluations: Vec::new(),
            exclusions: Vec::new(),
            event_ids: HashSet::new(),
            obstacles: obstacles(&registration),
            actors: registration
                .actors
                .iter()
                .enumerate()
                .rev()
                .map(|(index, it)| (it.actor_id.clone(), index))
                .collect(),
            parameters: registration::parameters(&registration),
            metrics,
            artifact_digests: HashMap::new(),
            automated: HashSet::new(),
            registration,
        }
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        self.state = event.payload.leads_to().or(self.state);
        self.event_ids.insert(event.id.clone());
        match &event.payload {
            Payload::Registered(registration) => {
                registration.artifacts.iter().for_each(|it| self.add_artifact(it))
            }
            Payload::ArtifactAdded(artifact) => self.add_artifact(artifact),
            Payload::Result(measured) => {
                self.results.add(&self.registration.procedure, measured);
                self.evaluation = None;
                self.end_exclusion(ExclusionStatus::Voided);
            }
            Payload::Evaluated(_) => {
                self.evaluation = Some(event.digest);
                if self.allows_exclusion() {
                    self.unused_evaluations.push(event.sequence);
                }
            }
            Payload::Excluded(_, region) => {
                self.unused_evaluations.pop();
                self.exclusions.push(Exclusion {
                    sequence: event.sequence,
                    digest: event.digest,
                    region: region.clone(),
                    status: ExclusionStatus::Standing,
                    findings: BTreeMap::new(),
                });
            }
            Payload::Verified(verified) => {
                let standing = self
                    .exclusions
                    .last_mut()
                    .expect("a verification names the standing exclusion");
                standing.findings.insert(event.actor_id.clone(), verified.finding);
            }
            Payload::Superseded(_) => self.end_exclusion(ExclusionStatus::StoodAtSupersession),
            _ => {}
        }
    }

    /// Whether an evaluation of the results so far could be followed by an exclusion.
    pub(crate) fn allows_exclusion(&self) -> bool {
        let derived = (self.results.verdict(&self.registration.procedure), self.results.outcome());
        derived == (Verdict::Pass, Outcome::Null) && self.obstacles.is_empty()
    }

    /// The chain is checked, so each event's actor is registered.
    pub(crate) fn actor(&self, event: &Event) -> &Actor {
        &self.registration.actors[self.actors[&event.actor_id]]
    }

    pub(crate) fn exclusion(&self) -> Option<&Exclusion> {
        self.exclusions.last().filter(|it| it.status == ExclusionStatus::Standing)
    }

    /// The listed verifiers whose latest finding confirms `exclusion`.
    pub(crate) fn confirming<'a>(
        &'a self,
        exclusion: &'a Exclusion,
    ) -> impl Iterator<Item = &'a Actor> {
        let listed = self.registration.retirement.iter().flat_map(|it| &it.verifiers);
        let confirming =
            listed.filter(|id| exclusion.findings.get(*id) == Some(&Verification::Confirmed));
        confirming.map(|id| &self.registration.actors[self.actors[id]])
    }

    fn add_artifact(&mut self, artifact: &Artifact) {
        self.artifact_digests.insert(artifact.artifact_id.clone(), artifact.digest);
        if artifact.role == ArtifactRole::AutomatedInterpretation {
            self.automated.insert(artifact.digest);
        }
        self.artifacts.push(artifact.clone());
    }

    fn end_exclusion(&mut self, status: ExclusionStatus) {
        if let Some(it) =
            self.exclusions.last_mut().filter(|it| it.status == ExclusionStatus::Standing)
        {
            it.status = status;
        }
    }
}

impl Exclusion {
    /// The verifiers, listed or not, whose latest finding disputes it.
    pub fn disputing(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().filter(|(_, it)| **it == Verification::Disputed).map(|(id, _)| &**id)
    }
}

/// The demands of I3 that the registration alone fails.
fn obstacles(Registration { procedure, regions, .. }: &Registration) -> Vec<&'static str> {
    let floor = POWER_FLOOR.parse().expect("it is a decimal");
    let binding =
        |kind| procedure.gates.iter().filter(move |gate| gate.binding && gate.kind == kind);
    let strong =
        |gate: &Gate| gate.criterion.op == Comparison::AtLeast && gate.criterion.threshold >= floor;
    let demands = [
        (
            binding(GateKind::Calibration).next().is_some(),
            "an exclusion needs a binding calibration gate",
        ),
        (
            binding(GateKind::Power).any(strong),
            "an exclusion needs a binding power gate with `>=` and a threshold of at least 0.8",
        ),
        (
            regions.power.overlaps(&regions.refutation).next().is_some(),
            "an exclusion needs a `power` region that meets `refutation`",
        ),
        (
            procedure.registration != Timing::PostHoc,
            "a procedure that was registered after the fact can exclude nothing",
        ),
    ];
    demands.into_iter().filter(|(met, _)| !met).map(|(_, demand)| demand).collect()
}
