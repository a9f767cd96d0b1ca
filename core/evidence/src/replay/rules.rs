//! The third layer: whether one event may follow those before it.

use std::{collections::HashSet, fmt::Display};

use plimsoll_canon::{Digest, pointer_segment};
use plimsoll_prereg::Decimal;
use plimsoll_shape::Violations;

use super::Replay;
use crate::{
    ActorKind, Evaluation, Event, EventType, GateStatus, Measured, Outcome, Payload, Region, Role,
    State, Verdict,
    faults::Faults,
    fingerprint, lineage, registration,
    structure::{self, UNSUPPORTED},
};

const LIVE: &[State] = &[
    State::Registered,
    State::Observed,
    State::Admissible,
    State::Inadmissible,
    State::Indeterminate,
    State::Excluded,
];

/// The lifecycle: the role that may sign each type of event, if not any, and the states that it may follow.
fn lifecycle(kind: EventType) -> (Option<Role>, &'static [State]) {
    match kind {
        EventType::Registered => (Some(Role::Claimant), &[]),
        EventType::ArtifactAdded | EventType::Valued => (None, LIVE),
        EventType::Result => (Some(Role::Operator), LIVE),
        EventType::Evaluated => (Some(Role::Evaluator), &[State::Observed]),
        EventType::Excluded => (Some(Role::Evaluator), &[State::Admissible]),
        EventType::Verified => (Some(Role::Verifier), &[State::Excluded]),
        EventType::Retired => (Some(Role::Steward), &[State::Excluded]),
        EventType::Reparameterized | EventType::Superseded => (Some(Role::Claimant), LIVE),
        EventType::Withdrawn => (Some(Role::Claimant), &LIVE[..LIVE.len() - 1]),
        EventType::Note => (None, State::ALL),
    }
}

impl Replay {
    /// Every rule that `event`, at `index`, would break.
    pub(crate) fn check(&self, index: usize, event: &Event) -> Result<(), Violations> {
        let mut faults = Faults { root: structure::path(index) + "/payload", ..Faults::default() };
        if let Some(path) = &event.critical_extension {
            faults.add(
                UNSUPPORTED,
                path,
                "has a critical extension that this program does not know",
            );
            return faults.found.into_result();
        }
        self.check_payload(&event.payload, &mut faults);
        faults.root = structure::path(index);
        self.check_signer_and_state(event, &mut faults);
        faults.require(
            !self.event_ids.contains(&event.id),
            "ID",
            "/event_id",
            "repeats an earlier id",
        );
        faults.found.into_result()
    }

    fn check_signer_and_state(&self, event: &Event, faults: &mut Faults) {
        let (kind, actor) = (event.kind, self.actor(event));
        let (role, from) = lifecycle(kind);
        if let Some(state) = self.state {
            faults.require(
                from.contains(&state),
                "STATE",
                "/event_type",
                format_args!("`{kind}` cannot follow the state `{state}`"),
            );
        }
        if let Some(role) = role.filter(|role| !actor.roles.contains(role)) {
            faults.explain(
                "ROLE",
                "/actor_id",
                format_args!("`{kind}` must be signed by an actor with the role `{role}`"),
                &actor.actor_id,
            );
        }
        let clerical =
            matches!(kind, EventType::Result | EventType::ArtifactAdded | EventType::Note);
        if actor.kind == ActorKind::Automated && !clerical {
            faults.explain(
                "D4",
                "/actor_id",
                "an automated actor may sign only results, artifacts and notes",
                &actor.actor_id,
            );
        }
    }

    fn check_payload(&self, payload: &Payload, faults: &mut Faults) {
        match payload {
            Payload::Registered(registration) if self.state.is_none() => {
                faults.root.clear();
                registration::check(registration, faults);
            }
            Payload::ArtifactAdded(artifact)
                if self.artifact_digests.contains_key(&artifact.artifact_id) =>
            {
                faults.explain(
                    "ID",
                    "/artifact/artifact_id",
                    "repeats an earlier id",
                    &artifact.artifact_id,
                );
            }
            Payload::Result(measured) => self.check_result(measured, faults),
            Payload::Evaluated(evaluation) => self.check_evaluation(evaluation, faults),
            Payload::Excluded(evaluation, region) => {
                self.check_exclusion(*evaluation, region, faults)
            }
            Payload::Verified(verified) => {
                self.check_names_exclusion(verified.exclusion_event, faults);
                self.check_evidence(&verified.evidence, "/evidence", true, faults);
            }
            Payload::Retired(exclusion) => {
                self.check_names_exclusion(*exclusion, faults);
                self.check_retirement(faults);
            }
            Payload::Reparameterized(view) => {
                registration::check_view(view, "", faults);
                faults.require(
                    fingerprint(&view.predictions) == self.registration.model.prediction_fingerprint,
                    "I5",
                    "/predictions",
                    "differ from the registered ones, so this is a new version of the claim and needs a new record",
                );
            }
            Payload::Superseded(it) => {
                lineage::check_step(
                    self.registration.version(),
                    (it.version, it.claim_digest),
                    "/version",
                    faults,
                );
            }
            _ => {}
        }
    }

    fn check_result(&self, measured: &Measured, faults: &mut Faults) {
        let due = self.results.attempts + 1;
        faults.require(
            measured.attempt == due,
            "STATE",
            "/attempt",
            format_args!("attempt {due} is due"),
        );
        for (metric, value) in &measured.measurements {
            let at = format!("/measurements{}", pointer_segment(metric));
            let is_power =
                faults.resolve(self.metrics.get(metric), &at, "metric", metric) == Some(&true);
            if is_power && !(Decimal::from(0)..=Decimal::from(1)).contains(value) {
                faults.explain(
                    "I3",
                    at,
                    "a power gate reads it, so it must lie between 0 and 1",
                    value,
                );
            }
        }
        self.check_evidence(&measured.evidence, "/evidence", true, faults);
        faults.require(
            measured.attestation_hash.is_some() || self.registration.procedure.seal_hash.is_none(),
            "BINDING",
            "/attestation_hash",
            "is missing, and the procedure is bound to a seal",
        );
    }

    fn check_evaluation(&self, evaluation: &Evaluation, faults: &mut Faults) {
        let (registration, results) = (&self.registration, &self.results);
        let (procedure, attempts) = (&registration.procedure, results.attempts);
        faults.require(
            evaluation.procedure_id == procedure.procedure_id,
            "I1",
            "/procedure_id",
            "is not the registered procedure's",
        );
        faults.require(
            evaluation.procedure_digest == registration.procedure_digest,
            "I1",
            "/procedure_digest",
            "is not the digest of the registered procedure",
        );
        faults.require(
            evaluation.attempts == attempts,
            "I1",
            "/attempts",
            format_args!("must be {attempts}, the number of results so far"),
        );

        let registered = || procedure.gates.iter().map(|gate| &gate.gate_id);
        if evaluation.gate_results.iter().map(|it| &it.gate_id).eq(registered()) {
            for (index, (stated, gate)) in
                evaluation.gate_results.iter().zip(&procedure.gates).enumerate()
            {
                let derived = results.gate(gate);
                if stated.status != derived.status {
                    faults.explain(
                        "I2",
                        format_args!("/gate_results/{index}/status"),
                        format_args!("the results give `{}`", derived.status),
                        &derived,
                    );
                }
                let decides = gate.binding && stated.status != GateStatus::NotEvaluated;
                self.check_evidence(
                    &stated.evidence,
                    format_args!("/gate_results/{index}/evidence"),
                    decides,
                    faults,
                );
            }
        } else {
            faults.add(
                "I2",
                "/gate_results",
                "must list each registered gate once, in their registered order",
            );
            let registered: HashSet<_> = registered().collect();
            for (index, stated) in evaluation.gate_results.iter().enumerate() {
                if !registered.contains(&stated.gate_id) {
                    faults.explain(
                        "I4",
                        format_args!("/gate_results/{index}/gate_id"),
                        "names a gate that was not registered",
                        &stated.gate_id,
                    );
                }
            }
        }
        let (verdict, outcome) = (results.verdict(procedure), results.outcome());
        faults.require(
            evaluation.verdict == verdict,
            "I2",
            "/verdict",
            format_args!("the binding gates give `{verdict}`"),
        );
        faults.require(
            evaluation.outcome == outcome,
            "I2",
            "/outcome",
            format_args!("the results give `{outcome}`"),
        );
    }

    fn check_exclusion(&self, named: Digest, region: &Region, faults: &mut Faults) {
        const AT: &str = "/evaluation_event";
        let (procedure, regions) = (&self.registration.procedure, &self.registration.regions);
        if self.evaluation.is_none() {
            faults.add(
                "I3",
                AT,
                "an exclusion needs an evaluation of all results, and none stands",
            );
        } else {
            faults.require(
                self.evaluation == Some(named),
                "I3",
                AT,
                "is not the digest of the standing evaluation",
            );
            let (verdict, outcome) = (self.results.verdict(procedure), self.results.outcome());
            if verdict != Verdict::Pass {
                let gates =
                    procedure.gates.iter().filter(|it| it.binding).map(|it| self.results.gate(it));
                let unmet: Vec<_> = gates
                    .filter(|it| it.status != GateStatus::Pass)
                    .map(|it| it.to_string())
                    .collect();
                faults.explain(
                    "I3",
                    AT,
                    format_args!("an exclusion needs the verdict `pass`, and it is `{verdict}`"),
                    unmet.join("; "),
                );
            }
            faults.require(
                outcome == Outcome::Null,
                "I3",
                AT,
                format_args!("an exclusion needs the outcome `null`, and it is `{outcome}`"),
            );
        }
        for obstacle in &self.obstacles {
            faults.add("I3", "", obstacle);
        }
        faults.require(!region.0.is_empty(), "I3", "/region", "must not be empty");
        if registration::check_boxes(region, &self.parameters, "/region", faults) {
            for (name, bound) in [("power", &regions.power), ("refutation", &regions.refutation)] {
                if !region.is_within(bound) {
                    faults.explain(
                        "I3",
                        "/region",
                        format_args!("is not within the `{name}` region"),
                        bound,
                    );
                }
            }
        }
    }

    /// With no exclusion, the state is what is wrong.
    fn check_names_exclusion(&self, named: Digest, faults: &mut Faults) {
        let sound = self.exclusion().is_none_or(|it| it.digest == named);
        faults.require(
            sound,
            "I6",
            "/exclusion_event",
            "is not the digest of the standing exclusion",
        );
    }

    /// What stands between the standing exclusion and a retirement.
    pub(crate) fn check_retirement(&self, faults: &mut Faults) {
        let Some(retirement) = &self.registration.retirement else {
            return faults.add("D5", "", "a retirement needs a registered `governance`");
        };
        let Some(exclusion) = self.exclusion() else {
            return faults.add("D5", "", "a retirement needs a standing exclusion");
        };
        let covered = self.registration.regions.refutation.is_within(&exclusion.region);
        faults.require(
            covered,
            "D5",
            "",
            "a retirement needs the whole `refutation` region to be excluded",
        );
        let (confirmed, needed) =
            (self.confirming(exclusion).count() as u64, retirement.min_verifications);
        if confirmed < needed {
            let detail = format_args!(
                "{confirmed} of {needed}; listed: {}",
                retirement.verifiers.join(", ")
            );
            faults.explain(
                "I6",
                "",
                "too few listed verifiers have confirmed the exclusion",
                detail,
            );
        }
        if let Some(verifier) = exclusion.disputing().next() {
            faults.explain("I6", "", "a verifier disputes the exclusion", verifier);
        }
    }

    /// Evidence that `decides` something must exist, and not be a program's reading of it.
    fn check_evidence(
        &self,
        evidence: &[String],
        at: impl Display,
        decides: bool,
        faults: &mut Faults,
    ) {
        faults.distinct(&at, evidence);
        faults.require(
            !decides || !evidence.is_empty(),
            "D4",
            &at,
            "a binding gate that was evaluated needs evidence",
        );
        for (index, id) in evidence.iter().enumerate() {
            let digest = faults.resolve(
                self.artifact_digests.get(id),
                format_args!("{at}/{index}"),
                "artifact",
                id,
            );
            if decides && digest.is_some_and(|digest| self.automated.contains(digest)) {
                faults.explain(
                    "D4",
                    format_args!("{at}/{index}"),
                    "has the bytes of an automated interpretation, which is no evidence",
                    id,
                );
            }
        }
    }
}
