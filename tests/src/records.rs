//! Evidence records to start from.

use std::fs;

use plimsoll_evidence::{EventType, Record, Report};
use serde_json::{Value, json};

use crate::{User, documents::key, repository};

/// The figures of a calibrated, powered null under the example's plan.
pub const NULL: &str = "size=0.04 power=0.99 p=0.35";

/// Gives a user the example's plan as `plan.yaml`, with each of `edits` made, and the keys that it
/// names. The lab has the first test key, and `auditor.pem` the second.
pub fn with_plan(user: User, edits: &[(&str, &str)]) -> User {
    let plan = fs::read_to_string(repository().join("examples/evidence/plan.yaml")).unwrap();
    let edit = |plan: String, (old, new): &(&str, &str)| {
        assert!(plan.contains(old), "{old}");
        plan.replace(old, new)
    };
    user.write("plan.yaml", edits.iter().fold(plan, edit));
    user.write("auditor.pem", key(2).to_pem());
    user.write("auditor.pub", key(2).public_key().to_string());
    user.write("counts.csv", "pairs,wins\n2000,1009\n");
    user.set("PLIMSOLL_KEY", &key(1).to_pem())
}

/// The record in one of a user's files.
pub fn read(user: &User, name: &str) -> Record {
    Report::of(user.read(name).as_bytes()).into_record().unwrap()
}

/// `record` with one more event, signed by the lab.
pub fn extended(mut record: Record, kind: EventType, payload: &Value) -> Record {
    record.append(kind, payload, &key(1), "2099-01-01T00:00:00Z").unwrap();
    record
}

/// `record` with one more note.
pub fn noted(record: Record, text: &str) -> Record {
    extended(record, EventType::Note, &json!({ "text": text }))
}
