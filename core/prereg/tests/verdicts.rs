//! Verdicts and refusals, through the crate's public interface.
#![cfg(test)]

use plimsoll_canon::{Digest, MAX_DOCUMENT_BYTES, SigningKey};
use plimsoll_prereg::{
    Attestation, Attested, Document, Envelope, Judgement, Kind, Seal, TermOutcome, Verdict,
};
use serde_json::{Value, json};

fn seal_json(expression: &str) -> Value {
    let digest = Digest([0; 32]);
    let metric = |id| json!({"id": id, "name": id, "definition_uri": "urn:x", "direction": "higher_is_better"});
    json!({
        "plimsoll_version": "prereg-v1", "canon_version": "plimsoll-canon-v1",
        "created_at": "2027-01-01T00:00:00Z",
        "subject": {"name": "s", "system_under_test": {"model": "m", "prompt_sha256": digest, "config_sha256": digest}},
        "dataset": {"sha256": digest, "n": 10.0, "sampling": "other", "held_out": false},
        "harness": {"tool": "t", "version": "1", "config_sha256": digest},
        "metrics": [metric("a"), metric("b")],
        "decision_rule": {"expression": expression, "primary_metric": "a", "threshold": "0.5", "comparison": ">=", "precision": 2},
        "exclusions": [], "planned_attempts": 1, "analysis_plan": "",
    })
}

fn parse(seal: &Value) -> Seal {
    Document::parse(Kind::Seal, seal.to_string().as_bytes()).unwrap().as_seal().unwrap().clone()
}

fn judge(seal: &Seal, n_evaluated: u64, results: &str) -> Judgement {
    Judgement::of(seal, &attest(n_evaluated, results))
}

/// `results` is written `a.mean=0.5 b.count=3`.
fn attest(n_evaluated: u64, results: &str) -> Attestation {
    let attested = |text: &str| {
        let (name, value) = text.split_once('=').unwrap();
        let (id, aggregate) = name.split_once('.').unwrap();
        Attested {
            metric_id: id.into(),
            aggregate: aggregate.parse().unwrap(),
            value: value.parse().unwrap(),
        }
    };
    let results = results.split_whitespace().map(attested).collect();
    Attestation { seal_hash: Digest([0; 32]), results, n_evaluated }
}

#[test]
fn values_and_literals_are_compared_at_the_sealed_precision() {
    let seal = parse(&seal_json("a.mean >= 0.504"));
    let pass = judge(&seal, 10, "a.mean=0.495");
    assert_eq!((pass.verdict, pass.decided_by_rounding), (Verdict::Pass, true));
    assert!(!judge(&seal, 10, "a.mean=0.51").decided_by_rounding);
    assert_eq!(judge(&seal, 10, "a.mean=0.4949").verdict, Verdict::Fail);
}

#[test]
fn a_negated_term_is_shown_as_it_counts() {
    let seal = parse(&seal_json("NOT a.mean < 0.5"));
    assert_eq!(judge(&seal, 10, "a.mean=0.7").verdict, Verdict::Pass);
    let terms = TermOutcome::all(&seal, &attest(10, "a.mean=0.7"));
    assert_eq!((&*terms[0].term, terms[0].holds), ("NOT a.mean < 0.5", Some(true)));
}

#[test]
fn each_ground_for_invalid_is_named() {
    let seal = parse(&seal_json("a.mean >= 0.5 OR b.max < 1"));
    for (rows, results, reason) in [
        (10, "a.mean=1", "b.max is missing"),
        (10, "", "no results were attested"),
        (
            9,
            "a.mean=1 b.max=0 a.count=9",
            "the results cover 9 rows, and the sealed dataset has 10",
        ),
        (11, "a.mean=1 b.max=0", "the results cover 11 rows, and the sealed dataset has 10"),
        (10, "a.mean=1 b.max=0 a.count=0", "a has no scored row"),
        (
            10,
            "a.mean=1 b.max=0 b.count=9",
            "b is scored on 9 of 10 rows, and the seal plans no exclusions",
        ),
        (10, "a.mean=1 b.max=0 a.count=11", "a: count is not a whole number from 0 to 10"),
        (10, "a.mean=1 b.max=0 a.count=9.5", "a: count is not a whole number from 0 to 10"),
        (10, "a.mean=1 b.max=0 a.count=-1", "a: count is not a whole number from 0 to 10"),
        (10, "a.mean=1 b.max=0 b.min=0.1", "b: min is above max"),
        (10, "a.mean=1 b.max=0 b.mean=0.1", "b: mean is above max"),
        (10, "a.mean=1 b.max=0 a.p10=2 a.p90=1", "a: p10 is above p90"),
        (10, "a.mean=1 b.max=0 a.median=1 a.p50=2", "a: median is not p50"),
        (10, "a.mean=1 b.max=0 a.pass_rate=1.01", "a: pass_rate is outside 0 to 1"),
    ] {
        let judgement = judge(&seal, rows, results);
        assert_eq!(
            (judgement.verdict, judgement.reasons),
            (Verdict::Invalid, vec![reason.to_owned()])
        );
    }
}

#[test]
fn exclusions_allow_unscored_rows_but_not_a_short_run() {
    let mut seal = seal_json("a.mean >= 0.5");
    seal["exclusions"] = json!(["timeouts"]);
    let seal = parse(&seal);
    assert_eq!(judge(&seal, 10, "a.mean=1 a.count=7").headline(&seal), "PASS on 7 of 10 rows");
    assert_eq!(judge(&seal, 7, "a.mean=1 a.count=7").headline(&seal), "INVALID");
}

#[test]
fn a_refusal_lists_every_violation_and_no_value() {
    let mut seal = seal_json("a.mean >= 1 AND SECRET.max < 2");
    seal["metrics"][1]["id"] = json!("a");
    seal["dataset"] = json!(["SECRET"]);
    seal["supersedes"] = Value::Null;
    seal["decision_rule"]["threshold"] = json!(0.5);
    seal["harness"]["verison"] =
        seal["harness"].as_object_mut().unwrap().remove("version").unwrap();
    let violations = Document::parse(Kind::Seal, seal.to_string().as_bytes()).unwrap_err();
    let found: Vec<_> = violations.0.iter().map(|it| (&*it.path, it.rule, it.column)).collect();
    assert_eq!(
        found,
        [
            ("/dataset", "type", None),
            ("/decision_rule/threshold", "type", None),
            ("/harness/verison", "unknown_member", None),
            ("/harness/version", "required", None),
            ("/supersedes", "type", None),
            ("/metrics/1/id", "unique", None),
            ("/decision_rule/expression", "unknown_metric", Some(17)),
        ]
    );
    assert!(violations.to_string().contains("did you mean `version`?"));
    assert!(!violations.to_string().contains("SECRET"));
}

#[test]
fn an_id_is_checked_before_it_is_normalised() {
    let mut seal = seal_json("a.mean >= 1");
    seal["metrics"][1]["id"] = json!("\u{212a}");
    let violations = Document::parse(Kind::Seal, seal.to_string().as_bytes()).unwrap_err();
    assert_eq!(violations.0[0].rule, "identifier");
}

#[test]
fn a_document_of_exactly_the_limit_fits_in_an_envelope() {
    let mut seal = seal_json("a.mean >= 1");
    seal["dataset"]["n"] = json!(10);
    seal["analysis_plan"] = json!("x".repeat(MAX_DOCUMENT_BYTES - seal.to_string().len()));
    let document = Document::parse(Kind::Seal, seal.to_string().as_bytes()).unwrap();
    let envelope = document.sign(&SigningKey::from_seed(&[1; 32]));
    assert!(Envelope::parse(envelope.as_bytes()).is_ok());
    let padded = envelope.replacen("{\"analysis_plan\"", "{ \"analysis_plan\"", 1);
    assert_eq!(Envelope::parse(padded.as_bytes()).unwrap_err().0[0].rule, "max_size");
}

#[test]
fn a_flood_of_violations_is_cut_short() {
    let mut seal = seal_json("a.mean >= 1");
    seal["metrics"] = json!(vec![json!({}); 100_000]);
    let violations = Document::parse(Kind::Seal, seal.to_string().as_bytes()).unwrap_err().0;
    assert_eq!((violations.len(), violations[1000].rule), (1001, "too_many_violations"));
}
