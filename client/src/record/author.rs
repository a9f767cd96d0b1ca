//! From an addition to a signed event. Whatever can be computed is.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use plimsoll_canon::{Digest, SigningKey};
use plimsoll_evidence::{ArtifactRole, EXTENSIONS, EventType, Record, Report};
use plimsoll_prereg::Decimal;
use plimsoll_receipt::Claim;
use plimsoll_shape::Shape;
use serde_json::{Map, Value, json};

use super::{Addition, artifact, load, now, shorthand};
use crate::{
    Error, Result,
    files::{authored, named},
};

/// Stands where the event that an addition rests on is missing, so that the rules say what is wrong.
const NO_EVENT: Digest = Digest([0; 32]);

/// More ids than this cannot fit in an event.
const MAX_CITATIONS: usize = 1 << 18;

/// An actor at work on a record.
pub struct Author<'a> {
    /// The record. After an error it may have gained artifacts, and is not to be saved.
    pub record: &'a mut Record,
    /// The actor's key.
    pub key: &'a SigningKey,
    /// The history of the seal to which the record is bound. A result needs it.
    pub seal: Option<&'a Claim>,
}

impl Author<'_> {
    /// Appends the event, after any artifacts that it needs. `extensions` is a YAML file of them.
    pub fn add(&mut self, addition: &Addition, extensions: Option<&Path>) -> Result<()> {
        let (kind, mut payload) = self.compose(addition)?;
        if let (Some(path), Some(members)) = (extensions, payload.as_object_mut())
            && members.insert("extensions".into(), read_yaml(path, &EXTENSIONS)?).is_some()
        {
            return Err(Error::Usage(
                "the view has `extensions` of its own, so leave out --extensions".into(),
            ));
        }
        self.append(kind, &payload)
    }

    fn compose(&mut self, addition: &Addition) -> Result<(EventType, Value)> {
        let exclusion = self.record.exclusion().map_or(NO_EVENT, |it| it.digest);
        Ok(match addition {
            Addition::Artifact { path, role, id, media_type, locator } => {
                let mut artifact = self.describe(path, *role)?;
                for (name, given) in
                    [("artifact_id", id), ("media_type", media_type), ("locator", locator)]
                {
                    if let Some(given) = given {
                        artifact[name] = json!(given);
                    }
                }
                (EventType::ArtifactAdded, json!({ "artifact": artifact }))
            }
            Addition::Result { measurements, evidence } => {
                (EventType::Result, self.result(measurements, evidence)?)
            }
            Addition::Evaluation { evidence } => {
                let evidence = if evidence.is_empty() {
                    self.record.cited()
                } else {
                    self.cite(evidence, ArtifactRole::Report)?
                };
                if evidence.len() * self.record.registration().procedure.gates.len() > MAX_CITATIONS
                {
                    return Err(Error::Usage("that is too much evidence to cite for every gate; name less with --evidence".into()));
                }
                (EventType::Evaluated, json!(self.record.evaluate(&evidence)))
            }
            Addition::Exclusion { region } => {
                let region = if region.is_empty() {
                    json!(self.record.excludable())
                } else {
                    typed_region(region)?
                };
                let evaluation = self.record.evaluation().map_or(NO_EVENT, |(digest, _)| digest);
                (EventType::Excluded, json!({ "evaluation_event": evaluation, "region": region }))
            }
            Addition::Verification { finding, evidence } => {
                let evidence = self.cite(evidence, ArtifactRole::Report)?;
                (
                    EventType::Verified,
                    json!({ "exclusion_event": exclusion, "finding": finding, "evidence": evidence }),
                )
            }
            Addition::Retirement => (EventType::Retired, json!({ "exclusion_event": exclusion })),
            Addition::Reparameterization { view } => {
                (EventType::Reparameterized, read_yaml(view, EventType::Reparameterized.payload())?)
            }
            Addition::Supersession { newer, reason } => {
                let mut report = Report::from(load(newer)?);
                report.check_parent(self.record);
                let successor = named(newer, || {
                    anyhow::Context::context(report.into_record(), "it does not follow this record")
                })?;
                let it = successor.registration();
                (
                    EventType::Superseded,
                    json!({ "record_id": it.record_id, "version": it.claim.version, "claim_digest": it.claim_digest, "reason": reason }),
                )
            }
            Addition::Withdrawal { reason } => (EventType::Withdrawn, json!({ "reason": reason })),
            Addition::Valuation { summary } => {
                (EventType::Valued, json!({ "authoritative": false, "summary": summary }))
            }
            Addition::Note { text } => (EventType::Note, json!({ "text": text })),
        })
    }

    fn result(&mut self, typed: &[String], evidence: &[String]) -> Result<Value> {
        let (typed, mut measurements) =
            (pairs(typed.iter().map(|it| &**it), "METRIC=VALUE")?, BTreeMap::new());
        for (metric, value) in typed
            .iter()
            .filter_map(|(metric, it)| Some((metric, it.as_str().filter(|it| !it.is_empty())?)))
        {
            let value = Decimal::from_measurement(value)
                .map_err(|error| Error::Usage(format!("{metric}: {error}")))?;
            measurements.insert(metric.clone(), value);
        }
        let (number, mut evidence) =
            (self.record.attempts() + 1, self.cite(evidence, ArtifactRole::Result)?);
        let mut payload = json!({ "attempt": number });
        if let Some(claim) = self.seal {
            let attempt = claim.attempts.iter().find(|it| it.number == number).ok_or_else(|| {
                Error::Usage(format!("the seal {} has no attempt {number}; a result comes from the log, so attest first", claim.hash))
            })?;
            let attested = attempt.measurements();
            for metric in &self.record.registration().procedure.metrics {
                if let Some(value) = attested.get(&metric.metric_id) {
                    measurements
                        .entry(metric.metric_id.clone())
                        .or_insert_with(|| (*value).clone());
                }
            }
            payload["attestation_hash"] = json!(attempt.digest);
            if evidence.is_empty() {
                let id = format!("attestation:{}", &attempt.digest.hex()[..16]);
                evidence.push(self.adopt(&json!({"artifact_id": id, "role": ArtifactRole::Result, "digest": attempt.digest, "size": attempt.size, "media_type": "text/plain"}))?);
            }
        } else if evidence.is_empty() {
            return Err(Error::Usage(
                "a result needs --evidence: the file or the artifact that shows it".into(),
            ));
        }
        // A figure that is forgotten leaves the record inconclusive for good.
        let procedure = &self.record.registration().procedure;
        let gated = procedure.gates.iter().filter(|it| it.binding).map(|it| &*it.criterion.metric);
        if let Some(metric) = gated
            .chain(procedure.outcome_metrics())
            .find(|it| !typed.contains_key(*it) && !measurements.contains_key(*it))
        {
            return Err(Error::Usage(format!(
                "{metric} decides something, and has no value; give one, or write `{metric}=` if it was not measured"
            )));
        }
        (payload["measurements"], payload["evidence"]) = (json!(measurements), json!(evidence));
        Ok(payload)
    }

    /// The ids of the artifacts that `evidence` names. A file comes first, since its name may be the
    /// id of what it held before.
    fn cite(&mut self, evidence: &[String], role: ArtifactRole) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for given in evidence {
            let is_id = !Path::new(given).is_file()
                && self.record.artifacts().iter().any(|it| it.artifact_id == *given);
            let id = if is_id {
                given.clone()
            } else {
                self.adopt(&self.describe(Path::new(given), role)?)?
            };
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    /// The id of the artifact with these bytes, which is added if there is none.
    fn adopt(&mut self, artifact: &Value) -> Result<String> {
        let find = |record: &Record| {
            record
                .artifacts()
                .iter()
                .find(|it| json!(it.digest) == artifact["digest"])
                .map(|it| it.artifact_id.clone())
        };
        if find(self.record).is_none() {
            self.append(EventType::ArtifactAdded, &json!({ "artifact": artifact }))?;
        }
        Ok(find(self.record).expect("it was just added"))
    }

    fn describe(&self, path: &Path, role: ArtifactRole) -> Result<Value> {
        let taken: HashSet<_> = self.record.artifacts().iter().map(|it| &*it.artifact_id).collect();
        let mut artifact = artifact::describe(path, |id| taken.contains(id))?;
        artifact["role"] = json!(role);
        Ok(artifact)
    }

    fn append(&mut self, kind: EventType, payload: &Value) -> Result<()> {
        Ok(self.record.append(kind, payload, self.key, &now())?)
    }
}

/// Reads a YAML file that must have this shape.
fn read_yaml(path: &Path, shape: &Shape) -> Result<Value> {
    authored::read(path, shape, |value, _| Ok(value))
}

fn typed_region(boxes: &[String]) -> Result<Value> {
    let boxes = boxes.iter().map(|text| pairs(text.split(','), "PARAMETER=MIN..MAX"));
    let mut region = boxes.collect::<Result<Value>>()?;
    shorthand::region(&mut region);
    Ok(region)
}

/// Words of the form `NAME=TEXT`, with no name twice.
fn pairs<'a>(words: impl Iterator<Item = &'a str>, form: &str) -> Result<Map<String, Value>> {
    let mut pairs = Map::new();
    for word in words {
        let (name, text) =
            word.split_once('=').ok_or_else(|| Error::Usage(format!("{word}: expected {form}")))?;
        if pairs.insert(name.trim().to_owned(), json!(text.trim())).is_some() {
            return Err(Error::Usage(format!("{} is given twice", name.trim())));
        }
    }
    Ok(pairs)
}
