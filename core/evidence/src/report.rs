//! All that there is to say about one copy of a record, layer by layer.

use std::collections::BTreeMap;

use plimsoll_canon::{Digest, Json, Signature};
use plimsoll_shape::Violations;
use serde_json::{Value, json};

use crate::{
    Event, Finding, Layer, PROFILE, Record, Warning, WarningKind,
    event::with_integrity,
    integrity,
    layers::{self, Answer},
    structure::{self, UNSUPPORTED},
    warning,
};

/// One finding for each layer. There is no overall one.
#[derive(Debug, Clone)]
pub struct Report {
    /// Every rule that is broken. Any rejects the record.
    pub violations: Violations,
    /// What a reader should know besides.
    pub warnings: Vec<Warning>,
    /// When a log took event 0, by its operator's word, if one is known to have.
    pub logged_at: Option<String>,
    layers: BTreeMap<Layer, Answer>,
    pub(crate) record: Option<Record>,
    /// Whether each artifact for which a file was given has those bytes.
    pub(crate) compared: BTreeMap<String, bool>,
}

impl Report {
    /// Checks the text of a record against nothing but itself.
    pub fn of(text: &[u8]) -> Self {
        match structure::check(text) {
            Ok((record, events)) => {
                Self::of_events(events, |events| integrity::check_projection(&record, events))
            }
            Err(violations) => Self::malformed(violations),
        }
    }

    /// Checks a record as a log holds it: each event's core, digest and signature.
    pub fn of_logged<'a>(events: impl IntoIterator<Item = (Json<'a>, Digest, Signature)>) -> Self {
        let events = events.into_iter().enumerate().map(|(index, (core, digest, signature))| {
            // A core with an `integrity` of its own would have two.
            let event = Json::object(with_integrity(core, digest, &signature).members().to_vec())?;
            structure::check_event(index, &event)
        });
        events
            .collect::<Result<_, _>>()
            .map_or_else(Self::malformed, |events| Self::of_events(events, |_| Ok(())))
    }

    /// The record, if it passed structure, integrity and conformance.
    pub fn record(&self) -> Option<&Record> {
        self.record.as_ref()
    }

    /// The record, unless anything rejects it.
    pub fn into_record(self) -> Result<Record, Violations> {
        self.violations.into_result()?;
        Ok(self.record.expect("a layer that does not pass has a violation"))
    }

    /// Each layer with its finding and a sentence, which may be empty.
    pub fn layers(&self) -> impl Iterator<Item = (Layer, Finding, &str)> {
        self.layers.iter().map(|(layer, (finding, message))| (*layer, *finding, &**message))
    }

    /// One layer's finding.
    pub fn finding(&self, layer: Layer) -> Finding {
        self.layers[&layer].0
    }

    /// Gives a layer its answer, unless it has failed already: more evidence never undoes that.
    pub fn answer(&mut self, layer: Layer, finding: Finding, message: impl Into<String>) {
        if self.finding(layer) != Finding::Fail {
            self.layers.insert(layer, (finding, message.into()));
        }
    }

    /// Fails a layer for these violations, if there are any, and tells whether there were none.
    pub fn demand(&mut self, layer: Layer, checked: Result<(), Violations>) -> bool {
        let Err(Violations(violations)) = checked else { return true };
        let mut rules: Vec<_> = violations.iter().map(|it| it.rule).collect();
        rules.sort_unstable();
        rules.dedup();
        if rules == [UNSUPPORTED] {
            self.answer(layer, Finding::Unsupported, "this program cannot judge the record");
        } else {
            self.answer(layer, Finding::Fail, format!("breaks {}", rules.join(", ")));
        }
        for violation in violations {
            self.violations.push(violation);
        }
        false
    }

    /// The report for programs. Each layer is a member, and `messages` has their sentences.
    pub fn to_json(&self) -> Value {
        let mut report = json!({
            "profile": PROFILE,
            "state": self.record().map(Record::state),
            "messages": self.layers().map(|(layer, _, message)| (layer.to_string(), message)).collect::<Value>(),
            "violations": self.violations,
            "warnings": self.warnings,
        });
        self.layers().for_each(|(layer, finding, _)| report[layer.to_string()] = json!(finding));
        let Some(record) = self.record() else { return report };
        let (registration, claim) = (record.registration(), &record.registration().claim);
        let artifacts = record.artifacts().iter().map(|artifact| {
            let status = self.compared.get(&artifact.artifact_id).map_or(Finding::NotChecked, |same| if *same { Finding::Pass } else { Finding::Fail });
            json!({"artifact_id": artifact.artifact_id, "role": artifact.role, "digest": artifact.digest, "status": status})
        });
        for (name, value) in [
            ("record_id", json!(registration.record_id)),
            ("record_digest", json!(record.digest())),
            ("head", json!(record.head().digest)),
            ("events", json!(record.events().len())),
            (
                "claim",
                json!({"claim_id": claim.claim_id, "version": claim.version, "claim_digest": registration.claim_digest, "statement": claim.statement}),
            ),
            ("registration", json!(registration.procedure.registration)),
            ("logged_at", json!(self.logged_at)),
            ("results", json!(record.attempts())),
            ("outcome", json!(record.evaluation().map(|(_, it)| it.outcome))),
            ("gates", json!(record.gates().collect::<Vec<_>>())),
            ("exclusions", json!(record.exclusions())),
            (
                "exclusion_not_activated",
                json!(self.warnings.iter().any(|it| it.kind == WarningKind::ExclusionNotActivated)),
            ),
            ("files", artifacts.collect()),
        ] {
            report[name] = value;
        }
        report
    }

    fn blank() -> Self {
        let mut layers: BTreeMap<_, _> =
            Layer::ALL.iter().map(|layer| (*layer, (Finding::NotRun, String::new()))).collect();
        layers.insert(
            Layer::Truth,
            (Finding::NotAssessed, "no check can tell whether the claim is true".into()),
        );
        Self {
            violations: Violations::default(),
            warnings: Vec::new(),
            logged_at: None,
            layers,
            record: None,
            compared: BTreeMap::new(),
        }
    }

    fn malformed(violations: Violations) -> Self {
        let mut report = Self::blank();
        report.demand(Layer::Structure, Err(violations));
        if report.finding(Layer::Structure) == Finding::Unsupported {
            report.layers.insert(Layer::Conformance, report.layers[&Layer::Structure].clone());
        }
        report
    }

    fn of_events(
        events: Vec<Event>,
        projection: impl FnOnce(&[Event]) -> Result<(), Violations>,
    ) -> Self {
        let mut report = Self::blank();
        report.pass(Layer::Structure);
        if !report.demand(Layer::Integrity, integrity::check_chain(&events)) {
            return report;
        }
        // The chain is sound, so its events can be judged even if the other members belie them.
        let intact = report.demand(Layer::Integrity, projection(&events));
        report.pass(Layer::Integrity);
        match Record::replay(events) {
            Ok(record) if intact => return record.into(),
            Ok(_) => report.pass(Layer::Conformance),
            Err(violations) => {
                report.demand(Layer::Conformance, Err(violations));
            }
        }
        report
    }

    fn pass(&mut self, layer: Layer) {
        let message = match layer {
            Layer::Structure => "it has the profile's form",
            Layer::Integrity => "every event is signed and chained, and the rest follows from them",
            _ => "every event keeps the profile's rules",
        };
        self.answer(layer, Finding::Pass, message);
    }
}

impl From<Record> for Report {
    fn from(record: Record) -> Self {
        let mut report = Self::blank();
        for layer in [Layer::Structure, Layer::Integrity, Layer::Conformance] {
            report.pass(layer);
        }
        report.layers.extend(layers::of(&record));
        Self { warnings: warning::all(&record), record: Some(record), ..report }
    }
}
