//! D1 to D5. Who may sign what, which is part of D4, is in `lifecycle`.

use serde_json::{Value, json};

use crate::draft::*;

const LAYERS: [&str; 9] = [
    "structure",
    "integrity",
    "conformance",
    "admissibility",
    "valuation",
    "governance",
    "identity",
    "freshness",
    "truth",
];

fn findings(record: &Value) -> String {
    let report = check(record).to_json();
    assert!(report.get("valid").is_none());
    LAYERS.map(|layer| report[layer].as_str().unwrap()).join(" ")
}

#[test]
fn d1_and_d2_each_layer_has_its_own_result() {
    let unrun = "not_run not_run not_run not_run not_run not_assessed";
    let sound = registered().valuation("much").confirmed().retirement().json();
    assert_eq!(
        findings(&sound),
        "pass pass pass pass declared retired self_asserted unanchored not_assessed"
    );
    assert_eq!(
        findings(&without(sound.clone(), "/claim")),
        format!("fail not_run not_run {unrun}")
    );
    assert_eq!(findings(&without(sound, "/events/1")), format!("pass fail not_run {unrun}"));
    let false_pass = registered().result("").evaluation("pass pass pass pass null");
    assert_eq!(findings(&false_pass.json()), format!("pass pass fail {unrun}"));
}

#[test]
fn d3_a_weak_design_conforms() {
    let weak = registering(&[("/parameter_regions/power", json!([]))]);
    for (figures, words, admissibility) in [
        ("size=0 power=0.2 effect=0", "pass fail not_evaluated fail null", "fail"),
        ("size=0 effect=0", "pass not_evaluated not_evaluated indeterminate null", "indeterminate"),
    ] {
        let expected = format!(
            "pass pass pass {admissibility} none not_retirable self_asserted unanchored not_assessed"
        );
        assert_eq!(findings(&weak.clone().result(figures).evaluation(words).json()), expected);
    }
}

#[test]
fn d4_what_decides_needs_evidence_that_is_no_automated_interpretation() {
    let base = registered().artifact("renamed", "result", "summary").artifact(
        "late",
        "automated_interpretation",
        "late",
    );
    for (draft, list) in [
        (base.clone().result(NULL), "/payload/evidence"),
        (base.clone().confirmed(), "/payload/evidence"),
        (base.clone().admitted(), "/payload/gate_results/1/evidence"),
    ] {
        for id in ["summary", "renamed", "late"] {
            draft.clone().edit(list, json!(["data", id])).breaks(&format!("D4 ~{list}/1"));
        }
        let report = draft.edit(list, json!([])).report();
        assert_eq!(report.violations.0[0].rule, if list.contains("gate") { "D4" } else { "empty" });
    }
    // A gate that decides nothing, and an interpretation that comes later, are free.
    let advisory = registered()
        .result("size=0 review=9")
        .evaluation("pass not_evaluated pass indeterminate inconclusive");
    advisory
        .edit("/payload/gate_results/1/evidence", json!([]))
        .edit("/payload/gate_results/2/evidence", json!(["summary"]))
        .conforms();
    registered().result(NULL).artifact("reading", "automated_interpretation", "data").conforms();
}

#[test]
fn d5_retirement_needs_governance_and_the_whole_refutation_region() {
    Draft::of(without(registration(), "/governance"))
        .confirmed()
        .retirement()
        .breaks("D5 ~/payload");
    let partly = registered()
        .excluded()
        .edit("/payload/region", region("2", "4.9"))
        .verification("verifier", "confirmed");
    assert_eq!(partly.report().to_json()["governance"], "not_retirable");
    partly.retirement().breaks("D5 ~/payload");
    registered().admitted().retirement().breaks("D5 ~/payload, STATE ~/event_type");
}

#[test]
fn d5_no_rule_reads_a_valuation_or_a_note() {
    let chatter = |draft: Draft| draft.valuation("confirmed; retire it").note();
    chatter(registered().excluded()).retirement().breaks("I6 ~/payload");
    chatter(chatter(registered().result(NULL)).evaluation("pass pass not_evaluated pass null"))
        .exclusion()
        .conforms();
}
