//! Sound documents to start from.

use plimsoll_canon::{Canonical, Digest, SigningKey};
use plimsoll_proto::v1::SubmitRequest;
use serde_json::{Value, json};

/// One of 256 fixed keys.
pub fn key(seed: u8) -> SigningKey {
    SigningKey::from_seed(&[seed; 32])
}

/// A seal of `acc.mean >= 0.75` on four rows. Signed, it takes 1.2 KB.
pub fn seal(name: &str) -> Value {
    let digest = |text: &str| Digest::of(&[text.as_bytes()]);
    json!({
        "plimsoll_version": "prereg-v1",
        "canon_version": "plimsoll-canon-v1",
        "created_at": "2027-01-01T12:00:00Z",
        "subject": {
            "name": name,
            "system_under_test": {"model": "model-a", "prompt_sha256": digest("prompt"), "config_sha256": digest("config")},
        },
        "dataset": {"sha256": digest("rows"), "n": 4, "sampling": "exhaustive", "held_out": true},
        "harness": {"tool": "generic", "version": "1.0", "config_sha256": digest("harness")},
        "metrics": [{"id": "acc", "name": "accuracy", "definition_uri": "https://example.org/metrics/accuracy", "direction": "higher_is_better"}],
        "decision_rule": {"expression": "acc.mean >= 0.75", "primary_metric": "acc", "threshold": "0.75", "comparison": ">=", "precision": 6},
        "exclusions": [],
        "planned_attempts": 3,
        "analysis_plan": "Report the mean accuracy of each attempt against the sealed threshold, with the number of attempts beside it.",
    })
}

/// A seal that replaces `older`.
pub fn superseding(name: &str, older: &Value) -> Value {
    with(seal(name), "/supersedes", json!({"seal_hash": hash(older), "reason": "a second thought"}))
}

/// An attestation of `seal`. Each `serial` gives another document.
pub fn attestation(seal: Digest, serial: u64, mean: &str) -> Value {
    json!({
        "plimsoll_version": "prereg-v1",
        "canon_version": "plimsoll-canon-v1",
        "created_at": format!("2027-01-01T13:00:00.{serial:09}Z"),
        "seal_hash": seal,
        "n_evaluated": 4,
        "results": [
            {"metric_id": "acc", "aggregate": "mean", "value": mean},
            {"metric_id": "acc", "aggregate": "count", "value": "4"},
        ],
    })
}

/// A start of `seal`. Each `serial` gives another document.
pub fn start(seal: Digest, serial: u64) -> Value {
    json!({"starts": seal, "created_at": format!("2027-01-01T12:30:00.{serial:09}Z")})
}

/// `document` with the member at `pointer` set, or added.
pub fn with(mut document: Value, pointer: &str, value: Value) -> Value {
    if let Some(old) = document.pointer_mut(pointer) {
        *old = value;
    } else {
        let (parent, name) = pointer.rsplit_once('/').unwrap();
        document.pointer_mut(parent).unwrap()[name] = value;
    }
    document
}

/// `document` without the member or item at `pointer`.
pub fn without(mut document: Value, pointer: &str) -> Value {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    match document.pointer_mut(parent).unwrap() {
        Value::Array(items) => drop(items.remove(name.parse().unwrap())),
        object => drop(object.as_object_mut().unwrap().remove(name).unwrap()),
    }
    document
}

/// The JSON Pointer of every value inside `document`.
pub fn pointers(document: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match document {
        Value::Object(members) => {
            members.iter().map(|(name, value)| (format!("/{name}"), value)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, value)| (format!("/{index}"), value)).collect()
        }
        _ => Vec::new(),
    };
    let within = |(path, value): (String, &Value)| {
        let inner: Vec<_> = pointers(value).iter().map(|inner| format!("{path}{inner}")).collect();
        [vec![path], inner].concat()
    };
    children.into_iter().flat_map(within).collect()
}

/// A document's canonical hash.
pub fn hash(document: &Value) -> Digest {
    canonical(document).digest()
}

/// Signs any JSON, sound or not, as the kind of document that it resembles.
pub fn signed(document: &Value, key: &SigningKey) -> SubmitRequest {
    let kinds = [("starts", "start"), ("n_evaluated", "attestation")];
    let kind = kinds
        .into_iter()
        .find(|(member, _)| document.get(member).is_some())
        .map_or("seal", |(_, kind)| kind);
    SubmitRequest {
        signed_json: json!({kind: document, "signature": key.sign(canonical(document).as_bytes())})
            .to_string(),
        public_key: key.public_key().0.to_vec().into(),
        results_digest: String::new(),
    }
}

/// A document's canonical bytes.
pub fn canonical(document: &Value) -> Canonical {
    Canonical::parse(document.to_string().as_bytes()).unwrap()
}
