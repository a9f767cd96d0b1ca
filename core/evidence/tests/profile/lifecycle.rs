//! The table of events, roles and states, and what a new result voids.

use plimsoll_canon::Digest;
use plimsoll_evidence::{ExclusionStatus, Finding, Layer};
use serde_json::json;

use crate::draft::*;

const LIVE: &str = "registered observed admissible inadmissible indeterminate excluded";
const OTHER_CLAIM: Digest = Digest([1; 32]);

/// Each kind of event: how to add it, the role that signs it, the states before it, the state after.
type Row = (fn(Draft) -> Draft, &'static str, &'static str, &'static str);

const TABLE: [Row; 12] = [
    (|it| it.then("claimant", "record_registered", registration()), "claimant", "", "registered"),
    (|it| it.artifact("new", "code", ""), "any", LIVE, "same"),
    (|it| it.result(NULL), "operator", LIVE, "observed"),
    (
        |it| it.evaluation("pass pass not_evaluated pass null"),
        "evaluator",
        "observed",
        "admissible",
    ),
    (Draft::exclusion, "evaluator", "admissible", "excluded"),
    (|it| it.verification("second", "confirmed"), "verifier", "excluded", "same"),
    (Draft::retirement, "steward", "excluded", "retired"),
    (Draft::reparameterization, "claimant", LIVE, "same"),
    (|it| it.supersession(2, OTHER_CLAIM), "claimant", LIVE, "superseded"),
    (
        Draft::withdrawal,
        "claimant",
        "registered observed admissible inadmissible indeterminate",
        "withdrawn",
    ),
    (|it| it.valuation(""), "any", LIVE, "same"),
    (
        Draft::note,
        "any",
        "registered observed admissible inadmissible indeterminate excluded retired superseded withdrawn",
        "same",
    ),
];

fn in_each_state() -> [(&'static str, Draft); 9] {
    [
        ("registered", registered()),
        ("observed", registered().result(NULL)),
        ("admissible", registered().admitted()),
        (
            "inadmissible",
            registered()
                .result("power=0.5")
                .evaluation("not_evaluated fail not_evaluated fail inconclusive"),
        ),
        (
            "indeterminate",
            registered()
                .result("")
                .evaluation("not_evaluated not_evaluated not_evaluated indeterminate inconclusive"),
        ),
        ("excluded", registered().confirmed()),
        ("retired", registered().confirmed().retirement()),
        ("superseded", registered().supersession(2, OTHER_CLAIM)),
        ("withdrawn", registered().withdrawal()),
    ]
}

#[test]
fn each_event_follows_only_its_states() {
    for (state, draft) in in_each_state() {
        assert_eq!(draft.record().state().to_string(), state);
        for (row, (add, _, from, to)) in TABLE.iter().enumerate() {
            let next = add(draft.clone());
            if from.split(' ').any(|it| it == state) {
                assert_eq!(
                    next.record().state().to_string(),
                    to.replace("same", state),
                    "row {row}"
                );
            } else {
                let refusal = format!("STATE /events/{}/event_type", draft.0.len());
                assert!(broken(&next.report()).ends_with(&refusal), "row {row} after {state}");
            }
        }
    }
}

#[test]
fn each_event_needs_its_role_and_a_program_signs_only_results_artifacts_and_notes() {
    let states = in_each_state();
    for (row, (add, role, from, _)) in TABLE.iter().enumerate() {
        let before = states.iter().find(|(state, _)| from.split(' ').next() == Some(state));
        let draft = add(before.map_or(Draft(Vec::new()), |(_, draft)| draft.clone()));
        for actor in ["claimant", "operator", "evaluator", "verifier", "steward"] {
            draft.clone().by(actor).breaks(if [actor, "any"].contains(role) {
                ""
            } else {
                "ROLE ~/actor_id"
            });
        }
        draft.by("program").breaks(if [1, 2, 11].contains(&row) { "" } else { "D4 ~/actor_id" });
    }
}

#[test]
fn attempts_count_from_one_and_an_added_artifact_is_new() {
    registered().result("").edit("/payload/attempt", json!(0)).breaks("STATE ~/payload/attempt");
    for number in [1, 3] {
        registered()
            .result("")
            .result("")
            .edit("/payload/attempt", json!(number))
            .breaks("STATE ~/payload/attempt");
    }
    registered().artifact("data", "code", "").breaks("ID ~/payload/artifact/artifact_id");
    assert_eq!(registered().result("").result("").warnings(), "");
    assert_eq!(
        registered().result("").result("").result("").warnings(),
        "more_results_than_planned"
    );
}

#[test]
fn a_new_result_voids_the_evaluation_the_exclusion_and_its_verifications() {
    let voided = registered().confirmed().result(NULL);
    let (report, record) = (voided.report(), voided.record());
    assert_eq!(
        (report.finding(Layer::Admissibility), report.finding(Layer::Governance)),
        (Finding::NotEvaluated, Finding::NotRetirable)
    );
    assert_eq!(
        (record.exclusions()[0].status, record.exclusion().is_none()),
        (ExclusionStatus::Voided, true)
    );
    assert_eq!(voided.warnings(), "exclusion_voided");
    voided.clone().exclusion().breaks("I3 ~/payload/evaluation_event, STATE ~/event_type");

    let again = voided.evaluation("pass pass not_evaluated pass null").exclusion();
    again.clone().retirement().breaks("I6 ~/payload");
    let retired = again.verification("verifier", "confirmed").retirement().report().to_json();
    assert_eq!(
        [&retired["exclusions"][0]["status"], &retired["exclusions"][1]["status"]],
        ["voided", "standing"]
    );
}

#[test]
fn an_exclusion_that_stood_at_supersession_is_listed() {
    let superseded = registered().excluded().supersession(2, OTHER_CLAIM);
    assert_eq!(superseded.record().exclusions()[0].status, ExclusionStatus::StoodAtSupersession);
    assert_eq!(superseded.warnings(), "exclusion_superseded record_superseded");
    assert_eq!(
        registered().excluded().result(NULL).supersession(2, OTHER_CLAIM).warnings(),
        "exclusion_voided exclusion_not_activated record_superseded"
    );
}

#[test]
fn an_exclusion_that_was_available_and_never_activated_is_reported() {
    let unused =
        |draft: Draft| draft.report().to_json()["exclusion_not_activated"].as_bool().unwrap();
    assert!(unused(registered().admitted()));
    assert!(unused(registered().admitted().result("effect=9")));
    assert_eq!(
        registered().admitted().withdrawal().warnings(),
        "exclusion_not_activated record_withdrawn"
    );
    assert!(!unused(registered().excluded()) && !unused(registered().result(NULL)));
    assert!(
        unused(registered().result(NULL).withdrawal())
            && !unused(registered().result("").withdrawal())
    );
    assert_eq!(
        registered().excluded().edit("/payload/region", region("5", "5")).warnings(),
        "exclusion_partial"
    );
    assert!(!unused(
        registered()
            .result("size=0 power=1 p=0 effect=3")
            .evaluation("pass pass not_evaluated pass signal")
    ));
    assert!(!unused(
        registered()
            .result("size=0 power=0 effect=0")
            .evaluation("pass fail not_evaluated fail null")
    ));
    assert!(!unused(registering(&[("/parameter_regions/power", region("5.1", "6"))]).admitted()));
    assert!(unused(registering(&[("/parameter_regions/power", region("5", "6"))]).admitted()));
}
