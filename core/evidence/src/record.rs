//! A record that has passed structure, integrity and conformance, and how it grows.

use std::{collections::HashSet, sync::Arc};

use plimsoll_canon::{Digest, Json, PublicKey, SigningKey};
use plimsoll_shape::{Violation, Violations};
use serde_json::{Value, json};

use crate::{
    Actor, ActorKey, Artifact, Evaluation, Event, EventType, Exclusion, GateStanding, GateStatus,
    Payload, Region, Registration, State,
    event::{signed_bytes, with_integrity},
    payload::GateResult,
    projection,
    replay::Replay,
    schema, structure,
};

/// A conforming record. That says nothing about whether its claim is true, or whether it is whole.
#[derive(Debug, Clone)]
pub struct Record {
    events: Vec<Event>,
    pub(crate) replay: Replay,
}

impl Record {
    /// Replays a sound chain, up to the first event that breaks a rule.
    pub(crate) fn replay(events: Vec<Event>) -> Result<Self, Violations> {
        let Payload::Registered(registration) = &events[0].payload else {
            unreachable!("the chain is checked")
        };
        let mut record = Self {
            replay: Replay::new(Arc::clone(registration)),
            events: Vec::with_capacity(events.len()),
        };
        events.into_iter().try_for_each(|event| record.push(event))?;
        Ok(record)
    }

    /// Signs a registration as event 0. `now` is a time in whole seconds.
    pub fn register(registration: &Value, key: &SigningKey, now: &str) -> Result<Self, Violations> {
        let (text, mut found) = (registration.to_string(), Violations::default());
        let parsed = Json::parse(text.as_bytes())?;
        schema::REGISTRATION.check(&parsed, &mut found);
        found.into_result()?;
        let mut record =
            Self { replay: Replay::new(Arc::new(Registration::of(&parsed))), events: Vec::new() };
        record.append(EventType::Registered, registration, key, now)?;
        Ok(record)
    }

    /// Signs an event as the actor who has `key`, and appends it unless it would break a rule.
    pub fn append(
        &mut self,
        kind: EventType,
        payload: &Value,
        key: &SigningKey,
        now: &str,
    ) -> Result<(), Violations> {
        let actor = self.actor_with(key.public_key()).ok_or_else(|| {
            Violation::new("/actors", "ACTOR", "no actor has the signing key")
                .detailed(ActorKey(key.public_key()))
        })?;
        let sequence = self.events.len();
        let mut ids = (sequence..).map(|number| format!("e{number}"));
        let core = json!({
            "sequence": sequence,
            "event_id": ids.find(|id| !self.replay.event_ids.contains(id)),
            "event_type": kind,
            "occurred_at": now,
            "actor_id": actor.actor_id,
            "previous_event_digest": self.events.last().map(|event| event.digest),
            "payload": payload,
        });
        let text = core.to_string();
        let core = Json::parse(text.as_bytes())?;
        let bytes = core.to_jcs();
        let event = with_integrity(core, Digest::of(&[&bytes]), &key.sign(&signed_bytes(&bytes)));
        self.push(structure::check_event(sequence, &event)?)
    }

    fn push(&mut self, event: Event) -> Result<(), Violations> {
        self.replay.check(self.events.len(), &event)?;
        self.replay.apply(&event);
        self.events.push(event);
        Ok(())
    }

    /// The text of its file, unless it has outgrown the limit.
    pub fn to_json(&self) -> Result<String, Violations> {
        projection::text(&self.events)
    }

    /// Its identity: the digest of event 0.
    pub fn digest(&self) -> Digest {
        self.events[0].digest
    }

    /// Its last event.
    pub fn head(&self) -> &Event {
        &self.events[self.events.len() - 1]
    }

    /// Its events.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The place of the event with this digest.
    pub fn position(&self, digest: Digest) -> Option<usize> {
        self.events.iter().position(|event| event.digest == digest)
    }

    /// What event 0 registers.
    pub fn registration(&self) -> &Registration {
        &self.replay.registration
    }

    /// The actor who signed one of its events.
    pub fn signer(&self, event: &Event) -> &Actor {
        self.replay.actor(event)
    }

    /// Its state after the last event.
    pub fn state(&self) -> State {
        self.replay.state.expect("a record has event 0")
    }

    /// The number of its results.
    pub fn attempts(&self) -> u64 {
        self.replay.results.attempts
    }

    /// Its artifacts, registered and added.
    pub fn artifacts(&self) -> &[Artifact] {
        &self.replay.artifacts
    }

    /// Each gate over all results so far, evaluated or not.
    pub fn gates(&self) -> impl Iterator<Item = GateStanding<'_>> {
        self.registration().procedure.gates.iter().map(|gate| self.replay.results.gate(gate))
    }

    /// The evaluation that no later result has voided, with its event's digest.
    pub fn evaluation(&self) -> Option<(Digest, &Evaluation)> {
        let digest = self.replay.evaluation?;
        self.events.iter().rev().find_map(|event| match &event.payload {
            Payload::Evaluated(evaluation) => Some((digest, evaluation)),
            _ => None,
        })
    }

    /// Every exclusion, the voided ones too.
    pub fn exclusions(&self) -> &[Exclusion] {
        &self.replay.exclusions
    }

    /// The exclusion that stands.
    pub fn exclusion(&self) -> Option<&Exclusion> {
        self.replay.exclusion()
    }

    /// The widest region that could be excluded: where `power` meets `refutation`.
    pub fn excludable(&self) -> Region {
        let regions = &self.registration().regions;
        if regions.refutation.is_within(&regions.power) {
            return regions.refutation.clone();
        }
        // One more than a region may have is enough for the refusal.
        Region(regions.refutation.overlaps(&regions.power).take(schema::MAX_COMPARED + 1).collect())
    }

    /// Why its design can exclude nothing, whatever the results. Empty if it can.
    pub fn obstacles(&self) -> &[&'static str] {
        &self.replay.obstacles
    }

    /// The artifacts that its results cite.
    pub fn cited(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let cited = self.events.iter().flat_map(|event| match &event.payload {
            Payload::Result(measured) => &measured.evidence[..],
            _ => &[],
        });
        cited.filter(|id| seen.insert(*id)).cloned().collect()
    }

    /// The evaluation that the results so far give, with `evidence` for each gate that has a status.
    pub fn evaluate(&self, evidence: &[String]) -> Evaluation {
        let (registration, results) = (self.registration(), &self.replay.results);
        let gate_results = self.gates().map(|GateStanding { gate, status, .. }| GateResult {
            gate_id: gate.gate_id.clone(),
            status,
            evidence: if status == GateStatus::NotEvaluated {
                Vec::new()
            } else {
                evidence.to_vec()
            },
        });
        Evaluation {
            procedure_id: registration.procedure.procedure_id.clone(),
            procedure_digest: registration.procedure_digest,
            attempts: results.attempts,
            gate_results: gate_results.collect(),
            verdict: results.verdict(&registration.procedure),
            outcome: results.outcome(),
        }
    }

    /// Each event, with the number of attempts that it passes judgement on if the procedure is bound
    /// to a seal: an evaluation, an exclusion or a retirement must cover all that the seal has.
    pub fn coverage(&self) -> impl Iterator<Item = (&Event, Option<u64>)> {
        let bound = self.registration().procedure.seal_hash.is_some();
        self.events.iter().scan(0, move |results, event| {
            *results += u64::from(event.kind == EventType::Result);
            let judges = matches!(
                event.kind,
                EventType::Evaluated | EventType::Excluded | EventType::Retired
            );
            Some((event, (bound && judges).then_some(*results)))
        })
    }

    fn actor_with(&self, key: PublicKey) -> Option<&Actor> {
        self.registration().actors.iter().find(|actor| actor.public_key.0 == key)
    }
}
