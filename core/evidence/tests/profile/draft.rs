//! Signs whatever it is told to, so that a record can be faulty in exactly one way.

use plimsoll_canon::{Digest, Json, SigningKey};
use plimsoll_evidence::{Record, Report};
use serde_json::{Value, json};

pub(crate) const NOW: &str = "2027-01-01T00:00:00Z";

pub(crate) fn key(actor: &str) -> SigningKey {
    SigningKey::from_seed(&Digest::of(&[actor.as_bytes()]).0)
}

pub(crate) fn public_key(actor: &str) -> String {
    format!("ed25519:{}", const_hex::encode(key(actor).public_key().0))
}

pub(crate) fn jcs(value: &Value) -> Vec<u8> {
    Json::parse(value.to_string().as_bytes()).unwrap().to_jcs()
}

pub(crate) fn hash(value: &Value) -> Digest {
    Digest::of(&[&jcs(value)])
}

pub(crate) fn region(min: &str, max: &str) -> Value {
    json!([{"x": {"min": min, "max": max}}])
}

pub(crate) fn artifact(id: &str, role: &str, bytes: &str) -> Value {
    json!({"artifact_id": id, "role": role, "digest": Digest::of(&[bytes.as_bytes()]), "size": bytes.len(), "media_type": "text/plain"})
}

pub(crate) fn condition(text: &str) -> Value {
    let words: Vec<_> = text.split(' ').collect();
    json!({"metric": words[0], "op": words[1], "threshold": words[2]})
}

/// `value` with the member or item at `pointer` set, or added.
pub(crate) fn with(mut value: Value, pointer: &str, new: Value) -> Value {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    match (value.pointer_mut(parent).unwrap(), name.parse::<usize>()) {
        (Value::Array(items), Ok(index)) if index < items.len() => items[index] = new,
        (Value::Array(items), _) => items.push(new),
        (object, _) => object[name] = new,
    }
    value
}

pub(crate) fn without(mut value: Value, pointer: &str) -> Value {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    match value.pointer_mut(parent).unwrap() {
        Value::Array(items) => drop(items.remove(name.parse().unwrap())),
        object => drop(object.as_object_mut().unwrap().remove(name).unwrap()),
    }
    value
}

/// A sound registration. Each role has an actor of its name, beside two verifiers and a program.
pub(crate) fn registration() -> Value {
    let actor = |id: &str, kind, affiliation, roles: &[&str]| json!({"actor_id": id, "kind": kind, "affiliation": affiliation, "public_key": public_key(id), "roles": roles});
    let metric = |id, authoritative| json!({"metric_id": id, "description": "", "authoritative": authoritative});
    let gate = |id, kind, binding, text| json!({"gate_id": id, "kind": kind, "binding": binding, "criterion": condition(text)});
    let probes = json!([{"probe_id": "a", "observable": "rate", "value": "0"}, {"probe_id": "b", "observable": "rate", "value": "10.5"}]);
    json!({
        "schema_version": "1", "profile": "saer-core/1", "record_id": "study",
        "claim": {"claim_id": "claim", "version": 1, "statement": "x is at least 2.", "scope": "A test.", "lineage": null},
        "registered_model": {
            "family": "linear", "hypotheses": {"null": "x = 0", "alternative": "x >= 2"}, "assumptions": [],
            "parameters": [{"parameter_id": "x", "description": ""}],
            "predictions": [
                {"probe_id": "b", "observable": "rate", "at": {"x": "2"}, "value": "10.50"},
                {"probe_id": "a", "observable": "rate", "at": {"x": "0"}, "value": "-0.0"},
            ],
            "prediction_fingerprint": hash(&probes),
        },
        "parameter_regions": {"search": region("0", "10"), "power": region("1", "6"), "refutation": region("2", "5")},
        "registered_procedure": {
            "procedure_id": "test", "description": "", "registration": "prospective", "planned_attempts": 2, "artifacts": ["plan"],
            "metrics": [metric("size", true), metric("power", true), metric("p", true), metric("effect", true), metric("review", false)],
            "gates": [gate("size", "calibration", true, "size <= 0.05"), gate("power", "power", true, "power >= 0.8"), gate("review", "other", false, "review > 3")],
            "outcome_rule": {"signal": [condition("p <= 0.05"), condition("effect > 0")], "null": [condition("effect < 2")]},
        },
        "governance": {"retirement": {"predicate": "refutation_region_excluded", "min_verifications": 1, "verifiers": ["verifier", "second"]}},
        "actors": [
            actor("claimant", "human", "lab", &["claimant"]), actor("operator", "human", "lab", &["operator"]),
            actor("evaluator", "organization", "lab", &["evaluator"]), actor("steward", "human", "board", &["steward"]),
            actor("verifier", "human", "audit", &["verifier"]), actor("second", "human", "review", &["verifier"]),
            actor("program", "automated", "lab", &["claimant", "operator", "evaluator", "verifier", "steward"]),
        ],
        "artifacts": [artifact("plan", "registration", "plan"), artifact("data", "result", "data"), artifact("summary", "automated_interpretation", "summary")],
    })
}

/// The registration with these members set.
pub(crate) fn registering(edits: &[(&str, Value)]) -> Draft {
    Draft::of(
        edits
            .iter()
            .fold(registration(), |value, (pointer, new)| with(value, pointer, new.clone())),
    )
}

/// The figures of a calibrated, powered null.
pub(crate) const NULL: &str = "size=0.05 power=0.8 p=0.4 effect=0.1";

#[derive(Clone)]
pub(crate) struct Draft(pub Vec<Value>);

impl Draft {
    pub(crate) fn of(registration: Value) -> Self {
        Self(Vec::new()).then("claimant", "record_registered", registration)
    }

    pub(crate) fn then(mut self, actor: &str, kind: &str, payload: Value) -> Self {
        let (sequence, previous) =
            (self.0.len(), self.0.last().map(|it| it["integrity"]["digest"].clone()));
        self.0.push(json!({"sequence": sequence, "event_id": format!("e{sequence}"), "event_type": kind, "occurred_at": NOW, "actor_id": actor, "previous_event_digest": previous, "integrity": null}));
        self.edit("/payload", payload)
    }

    /// Changes the last event, and signs it again.
    pub(crate) fn edit(mut self, pointer: &str, value: Value) -> Self {
        let core = without(with(self.0.pop().unwrap(), pointer, value), "/integrity");
        let signature = key(core["actor_id"].as_str().unwrap())
            .sign(&[b"saer-core-1/event\n", &jcs(&core)[..]].concat());
        let integrity = json!({"digest": hash(&core), "signature": format!("ed25519:{}", const_hex::encode(signature.0))});
        self.0.push(with(core, "/integrity", integrity));
        self
    }

    pub(crate) fn by(self, actor: &str) -> Self {
        self.edit("/actor_id", json!(actor))
    }

    pub(crate) fn result(self, figures: &str) -> Self {
        let measurements: Value =
            figures.split_whitespace().map(|it| it.split_once('=').unwrap()).collect();
        let payload = json!({"attempt": self.all("result_recorded").count() + 1, "measurements": measurements, "evidence": ["data"]});
        self.then("operator", "result_recorded", payload)
    }

    /// `words` has each gate's status, then the verdict and the outcome.
    pub(crate) fn evaluation(self, words: &str) -> Self {
        let (words, procedure): (Vec<_>, _) =
            (words.split(' ').collect(), &self.0[0]["payload"]["registered_procedure"]);
        let gates = procedure["gates"].as_array().unwrap().iter().zip(&words);
        let gates: Value = gates.map(|(gate, status)| json!({"gate_id": gate["gate_id"], "status": status, "evidence": ["data"]})).collect();
        let payload = json!({
            "procedure_id": "test", "procedure_digest": hash(procedure), "attempts": self.all("result_recorded").count(),
            "gate_results": gates, "verdict": words[words.len() - 2], "outcome": words[words.len() - 1],
        });
        self.then("evaluator", "admissibility_evaluated", payload)
    }

    pub(crate) fn admitted(self) -> Self {
        self.result(NULL).evaluation("pass pass not_evaluated pass null")
    }

    pub(crate) fn exclusion(self) -> Self {
        let payload = json!({"evaluation_event": self.last("admissibility_evaluated"), "region": region("2", "5")});
        self.then("evaluator", "exclusion_activated", payload)
    }

    pub(crate) fn excluded(self) -> Self {
        self.admitted().exclusion()
    }

    pub(crate) fn verification(self, actor: &str, finding: &str) -> Self {
        let payload = json!({"exclusion_event": self.last("exclusion_activated"), "finding": finding, "evidence": ["data"]});
        self.then(actor, "verification_recorded", payload)
    }

    pub(crate) fn confirmed(self) -> Self {
        self.excluded().verification("verifier", "confirmed")
    }

    pub(crate) fn retirement(self) -> Self {
        let payload = json!({"exclusion_event": self.last("exclusion_activated")});
        self.then("steward", "claim_retired", payload)
    }

    pub(crate) fn reparameterization(self) -> Self {
        let predictions = json!([
            {"probe_id": "a", "observable": "rate", "at": {"y": "1"}, "value": "0.000"},
            {"probe_id": "b", "observable": "rate", "at": {"y": "3"}, "value": "10.5"},
        ]);
        let payload = json!({"description": "y = x + 1", "parameters": [{"parameter_id": "y", "description": ""}], "predictions": predictions});
        self.then("claimant", "model_reparameterized", payload)
    }

    pub(crate) fn supersession(self, version: u64, claim: Digest) -> Self {
        let payload = json!({"record_id": "next", "version": version, "claim_digest": claim, "reason": "a second thought"});
        self.then("claimant", "record_superseded", payload)
    }

    pub(crate) fn withdrawal(self) -> Self {
        self.then("claimant", "record_withdrawn", json!({"reason": "no funds"}))
    }

    pub(crate) fn valuation(self, summary: &str) -> Self {
        self.then(
            "second",
            "valuation_recorded",
            json!({"authoritative": false, "summary": summary}),
        )
    }

    pub(crate) fn note(self) -> Self {
        self.then("second", "note_added", json!({"text": "o\u{308}\r\n"}))
    }

    pub(crate) fn artifact(self, id: &str, role: &str, bytes: &str) -> Self {
        self.then("second", "artifact_added", json!({"artifact": artifact(id, role, bytes)}))
    }

    pub(crate) fn claim_digest(&self) -> Digest {
        let it = &self.0[0]["payload"];
        hash(
            &json!({"statement": it["claim"]["statement"], "scope": it["claim"]["scope"], "registered_model": it["registered_model"], "refutation": it["parameter_regions"]["refutation"]}),
        )
    }

    pub(crate) fn digest(&self, sequence: usize) -> Digest {
        self.0[sequence]["integrity"]["digest"].as_str().unwrap().parse().unwrap()
    }

    /// The record, with its other members taken from the events.
    pub(crate) fn json(&self) -> Value {
        let mut record = with(self.0[0]["payload"].clone(), "/events", json!(self.0));
        (record["admissibility_evaluation"], record["current_state"]) =
            (Value::Null, json!("registered"));
        for event in &self.0 {
            let payload = event["payload"].clone();
            let (member, value, state) = match event["event_type"].as_str().unwrap() {
                "artifact_added" => ("/artifacts/-", payload["artifact"].clone(), None),
                "valuation_recorded" => ("/valuation", payload, None),
                "result_recorded" => ("/admissibility_evaluation", Value::Null, Some("observed")),
                "admissibility_evaluated" => {
                    let state = match payload["verdict"].as_str().unwrap() {
                        "pass" => "admissible",
                        "fail" => "inadmissible",
                        _ => "indeterminate",
                    };
                    ("/admissibility_evaluation", payload, Some(state))
                }
                "record_registered" => ("/current_state", json!("registered"), None),
                "exclusion_activated" => ("/current_state", json!("excluded"), None),
                "claim_retired" => ("/current_state", json!("retired"), None),
                "record_superseded" => ("/current_state", json!("superseded"), None),
                "record_withdrawn" => ("/current_state", json!("withdrawn"), None),
                _ => continue,
            };
            record = with(record, member, value);
            if let Some(state) = state {
                record["current_state"] = json!(state);
            }
        }
        record
    }

    pub(crate) fn report(&self) -> Report {
        check(&self.json())
    }

    #[track_caller]
    pub(crate) fn record(&self) -> Record {
        self.report().into_record().unwrap()
    }

    pub(crate) fn warnings(&self) -> String {
        self.record();
        self.report().warnings.iter().map(|it| it.kind.to_string()).collect::<Vec<_>>().join(" ")
    }

    /// Asserts exactly these violations, each `RULE PATH`. `~` stands for the last event's path.
    #[track_caller]
    pub(crate) fn breaks(&self, expected: &str) {
        assert_eq!(
            broken(&self.report()),
            expected.replace('~', &format!("/events/{}", self.0.len() - 1))
        );
    }

    #[track_caller]
    pub(crate) fn conforms(&self) {
        self.breaks("");
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |event| event["event_type"] == kind)
    }

    fn last(&self, kind: &str) -> Value {
        self.all(kind).last().unwrap_or(&self.0[0])["integrity"]["digest"].clone()
    }
}

pub(crate) fn registered() -> Draft {
    registering(&[])
}

pub(crate) fn check(record: &Value) -> Report {
    Report::of(record.to_string().as_bytes())
}

pub(crate) fn broken(report: &Report) -> String {
    let each =
        report.violations.0.iter().map(|it| format!("{} {}", it.rule, it.path).trim().to_owned());
    each.collect::<Vec<_>>().join(", ")
}
