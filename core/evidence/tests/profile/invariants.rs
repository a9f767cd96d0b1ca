//! I1 to I6.

use plimsoll_canon::Digest;
use plimsoll_evidence::{Finding, Layer};
use serde_json::{Value, json};

use crate::draft::*;

const OTHER: Digest = Digest([1; 32]);
const GATES: &str = "/registered_procedure/gates";

#[test]
fn i1_an_evaluation_is_of_the_registered_procedure_and_all_its_results() {
    let evaluated = registered().result(NULL).admitted();
    for (member, value) in [
        ("procedure_id", json!("other")),
        ("procedure_digest", json!(OTHER)),
        ("attempts", json!(1)),
        ("attempts", json!(3)),
    ] {
        evaluated
            .clone()
            .edit(&format!("/payload/{member}"), value)
            .breaks(&format!("I1 ~/payload/{member}"));
    }
}

#[test]
fn i2_nothing_passes_that_the_results_do_not_pass() {
    registering(&[
        (&format!("{GATES}/0/binding"), json!(false)),
        (&format!("{GATES}/1/binding"), json!(false)),
    ])
    .breaks(&format!("I2 {GATES}"));
    let evaluated = registered().admitted();
    let listed = evaluated.0[2]["payload"]["gate_results"].clone();
    for order in [&[0, 1][..], &[1, 0, 2], &[0, 1, 2, 2]] {
        let gates: Value = order.iter().map(|index| listed[*index].clone()).collect();
        evaluated.clone().edit("/payload/gate_results", gates).breaks("I2 ~/payload/gate_results");
    }
    let claimed = |figures, words| registered().result(figures).evaluation(words);
    claimed("size=1 power=1 effect=0", "pass pass not_evaluated pass null")
        .breaks("I2 ~/payload/gate_results/0/status, I2 ~/payload/verdict");
    claimed("size=0 effect=0", "pass not_evaluated not_evaluated pass null")
        .breaks("I2 ~/payload/verdict");
    claimed(NULL, "pass pass pass pass null").breaks("I2 ~/payload/gate_results/2/status");
    claimed(NULL, "pass pass not_evaluated pass signal").breaks("I2 ~/payload/outcome");
    let other = registering(&[
        (&format!("{GATES}/2/binding"), json!(true)),
        (&format!("{GATES}/2/criterion"), condition("p > 0.5")),
    ]);
    other.result(NULL).evaluation("pass pass fail pass null").breaks("I2 ~/payload/verdict");
}

#[test]
fn i3_only_a_standing_admissible_null_excludes() {
    registered()
        .admitted()
        .excluded()
        .edit("/payload/evaluation_event", json!(registered().admitted().digest(2)))
        .breaks("I3 ~/payload/evaluation_event");
    let after = |figures, words| registered().result(figures).evaluation(words).exclusion();
    after("size=0 power=1 p=0 effect=3", "pass pass not_evaluated pass signal")
        .breaks("I3 ~/payload/evaluation_event");
    after("size=0 power=1", "pass pass not_evaluated pass inconclusive")
        .breaks("I3 ~/payload/evaluation_event");
    let weak = after("size=0 power=0.47 effect=0", "pass fail not_evaluated fail null");
    weak.breaks("I3 ~/payload/evaluation_event, STATE ~/event_type");
    assert_eq!(
        weak.report().violations.0[0].detail.as_deref(),
        Some("power needs power >= 0.8, measured 0.47")
    );
}

#[test]
fn i3_only_a_calibrated_powered_and_timely_design_excludes() {
    for (pointer, value) in [
        ("/0/binding", json!(false)),
        ("/0/kind", json!("other")),
        ("/1/binding", json!(false)),
        ("/1/kind", json!("other")),
        ("/1/criterion/threshold", json!("0.799")),
        ("/1/criterion/op", json!("==")),
        ("/1/criterion/op", json!("<=")),
    ] {
        registering(&[(&format!("{GATES}{pointer}"), value)]).excluded().breaks("I3 ~/payload");
    }
    let post_hoc = registering(&[("/registered_procedure/registration", json!("post_hoc"))]);
    assert_eq!(post_hoc.clone().admitted().warnings(), "post_hoc");
    post_hoc.excluded().breaks("I3 ~/payload");
    for power in ["-0.1", "1.01", "95"] {
        registered().result(&format!("power={power}")).breaks("I3 ~/payload/measurements/power");
    }
}

#[test]
fn i3_an_exclusion_lies_within_both_power_and_refutation() {
    let excluding = |region| registered().excluded().edit("/payload/region", region);
    excluding(region("3", "3")).conforms();
    excluding(json!([])).breaks("I3 ~/payload/region");
    excluding(region("1", "5")).breaks("I3 ~/payload/region");
    excluding(json!([region("2", "3")[0], region("4", "5.1")[0]])).breaks("I3 ~/payload/region");
    excluding(json!([{}])).breaks("REGION ~/payload/region/0");
    let narrow = registering(&[("/parameter_regions/power", region("3", "6"))]);
    narrow.clone().excluded().breaks("I3 ~/payload/region");
    assert_eq!(json!(narrow.record().excludable()), region("3", "5"));
    assert_eq!(json!(registered().record().excludable()), region("2", "5"));
}

#[test]
fn i4_a_diagnostic_decides_nothing() {
    registering(&[(&format!("{GATES}/2/binding"), json!(true))])
        .breaks(&format!("I4 {GATES}/2/criterion/metric"));
    for list in ["signal", "null"] {
        let pointer = format!("/registered_procedure/outcome_rule/{list}/0/metric");
        registering(&[(&pointer, json!("review"))]).breaks(&format!("I4 {pointer}"));
    }
    let extra = json!({"gate_id": "hunch", "status": "pass", "evidence": ["data"]});
    registered()
        .admitted()
        .edit("/payload/gate_results/-", extra)
        .breaks("I2 ~/payload/gate_results, I4 ~/payload/gate_results/3/gate_id");
    registered()
        .result(&format!("{NULL} review=0"))
        .evaluation("pass pass fail fail null")
        .breaks("I2 ~/payload/verdict");
}

#[test]
fn i5_the_fingerprint_is_of_the_predictions_and_not_of_their_coordinates() {
    registering(&[("/registered_model/predictions/0/at/x", json!("7"))]).conforms();
    for (member, value) in [("value", "105"), ("observable", "count"), ("probe_id", "c")] {
        registering(&[(&format!("/registered_model/predictions/0/{member}"), json!(value))])
            .breaks("I5 /registered_model/prediction_fingerprint");
        registered()
            .reparameterization()
            .edit(&format!("/payload/predictions/1/{member}"), json!(value))
            .breaks("I5 ~/payload/predictions");
    }
    let round = json!([{"probe_id": "a", "observable": "rate", "value": "0"}, {"probe_id": "b", "observable": "rate", "value": "100"}]);
    registering(&[
        ("/registered_model/predictions/0/value", json!("100.0")),
        ("/registered_model/prediction_fingerprint", json!(hash(&round))),
    ])
    .conforms();
}

#[test]
fn i5_a_reparameterization_is_only_a_second_view() {
    let excluded = registered().reparameterization().excluded();
    assert_eq!(excluded.record().registration().claim_digest, registered().claim_digest());
    excluded
        .edit("/payload/region", json!([{"y": {"min": "3", "max": "4"}}]))
        .breaks("REGION ~/payload/region/0");
    registered()
        .reparameterization()
        .edit("/payload/predictions/0/at", json!({"x": "0"}))
        .breaks("REFERENCE ~/payload/predictions/0/at/x");
}

#[test]
fn i5_a_changed_claim_is_the_next_version() {
    let same = registered().claim_digest();
    let following = |older: u64, digest: Digest, version: u64| {
        let lineage = json!({"record_id": "before", "event_digest": OTHER, "version": older, "claim_digest": digest});
        registering(&[("/claim/lineage", lineage), ("/claim/version", json!(version))])
    };
    for (digest, version, warning) in [
        (OTHER, 3, None),
        (OTHER, 4, Some("")),
        (OTHER, 5, None),
        (same, 2, None),
        (same, 3, Some("")),
        (same, 4, Some("needless_version")),
        (same, 5, None),
    ] {
        let (child, parent) =
            (following(3, digest, version), following(3, same, 3).supersession(version, digest));
        if let Some(warning) = warning {
            assert_eq!(
                (&*child.warnings(), &*parent.warnings()),
                (warning, format!("{warning} record_superseded").trim())
            );
        } else {
            child.breaks("I5 /claim/version");
            parent.breaks("I5 ~/payload/version");
        }
    }
    registering(&[("/claim/version", json!(2))]).breaks("I5 /claim/version");
}

#[test]
fn i6_a_listed_verifier_stands_apart() {
    const FIRST: &str = "I6 /governance/retirement/verifiers/0";
    registering(&[("/actors/4/roles", json!(["verifier", "steward"]))]).breaks(FIRST);
    registering(&[("/governance/retirement/verifiers/0", json!("steward"))]).breaks(FIRST);
    registering(&[("/actors/4/affiliation", json!("board"))]).breaks(FIRST);
    registering(&[("/actors/4/public_key", json!(public_key("steward")))])
        .breaks(&format!("ACTOR /actors/4/public_key, {FIRST}"));
    registering(&[("/actors/4/affiliation", json!("review"))]).conforms();
    registering(&[("/governance/retirement/min_verifications", json!(3))])
        .breaks("I6 /governance/retirement/min_verifications");
}

#[test]
fn i6_retirement_needs_enough_confirmations_and_no_dispute() {
    let governance = |draft: &Draft| draft.report().finding(Layer::Governance);
    let excluded = registered().excluded();
    assert_eq!(governance(&excluded), Finding::AwaitingVerification);
    excluded.clone().retirement().breaks("I6 ~/payload");
    registered()
        .confirmed()
        .edit("/payload/exclusion_event", json!(OTHER))
        .breaks("I6 ~/payload/exclusion_event");
    registered()
        .confirmed()
        .retirement()
        .edit("/payload/exclusion_event", json!(OTHER))
        .breaks("I6 ~/payload/exclusion_event");

    let disputed = registered().confirmed().verification("second", "disputed");
    assert_eq!(
        (governance(&disputed), &*disputed.warnings()),
        (Finding::Disputed, "exclusion_disputed")
    );
    disputed.clone().retirement().breaks("I6 ~/payload");
    registered()
        .confirmed()
        .verification("verifier", "disputed")
        .retirement()
        .breaks("I6 ~/payload, I6 ~/payload");
    let settled = disputed.verification("second", "confirmed");
    assert_eq!(
        (governance(&settled), governance(&settled.retirement())),
        (Finding::Retirable, Finding::Retired)
    );

    let twice = registering(&[("/governance/retirement/min_verifications", json!(2))])
        .confirmed()
        .verification("verifier", "confirmed");
    twice.clone().retirement().breaks("I6 ~/payload");
    assert_eq!(twice.verification("second", "confirmed").retirement().warnings(), "");

    let unlisted =
        registering(&[("/governance/retirement/verifiers", json!(["second"]))]).confirmed();
    assert_eq!(unlisted.warnings(), "unlisted_verifier");
    unlisted.retirement().breaks("I6 ~/payload");
}

#[test]
fn i6_a_retirement_that_needed_no_verification_says_so() {
    let excluded =
        registering(&[("/governance/retirement/min_verifications", json!(0))]).excluded();
    assert_eq!(excluded.warnings(), "");
    let retired = excluded.retirement();
    assert_eq!(
        (retired.report().finding(Layer::Governance), &*retired.warnings()),
        (Finding::RetiredWithoutVerification, "retired_without_verification")
    );
}
