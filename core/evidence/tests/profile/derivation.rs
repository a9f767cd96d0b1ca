//! Gates, verdict and outcome over all attempts.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::draft::*;

#[test]
fn gates_verdict_and_outcome_follow_from_all_attempts() {
    for (attempts, derived) in [
        // A gate that is not binding neither vetoes nor rescues.
        ("size=0.050 power=0.8 review=3 p=0.05 effect=2", "pass pass fail pass signal"),
        ("size=0.06 power=0.8 review=4 p=0.5 effect=1", "fail pass pass fail null"),
        ("power=0.79 p=0.01 effect=1", "not_evaluated fail not_evaluated fail inconclusive"),
        ("power=1 p=0.5 effect=2", "not_evaluated pass not_evaluated indeterminate inconclusive"),
        ("size=0 power=1 effect=3", "pass pass not_evaluated pass inconclusive"),
        // A retry replaces nothing.
        (
            "size=0 power=0.5 effect=1; size=0 power=0.9 effect=1",
            "pass fail not_evaluated fail null",
        ),
        (
            "size=0 power=0.9 effect=1; size=0.1 power=0.9 effect=1",
            "fail pass not_evaluated fail null",
        ),
        (
            "power=0.9 effect=1; size=0 power=0.9 p=0 effect=3",
            "not_evaluated pass not_evaluated indeterminate inconclusive",
        ),
        (
            "effect=1; size=1 power=1; effect=1",
            "fail not_evaluated not_evaluated fail inconclusive",
        ),
    ] {
        let observed = attempts.split(';').fold(registered(), Draft::result);
        let evaluated = observed.clone().evaluation(derived);
        evaluated.conforms();
        // What the crate composes is that evaluation, but for the evidence of gates that have none.
        let mut stated = evaluated.0.last().unwrap()["payload"].clone();
        for gate in stated["gate_results"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|it| it["status"] == "not_evaluated")
        {
            gate["evidence"] = json!([]);
        }
        assert_eq!(
            json!(observed.record().evaluate(&observed.record().cited())),
            stated,
            "{attempts}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 100, ..Default::default() })]

    #[test]
    fn a_gate_is_what_its_attempts_give_one_by_one(op in 0..5_usize, values in prop::collection::vec(prop::option::weighted(0.8, -1..2_i8), 1..5)) {
        let (symbol, holds): (_, fn(&i8) -> bool) = [
            ("<", (|it| *it < 0) as fn(&i8) -> bool), ("<=", |it| *it <= 0), (">", |it| *it > 0), (">=", |it| *it >= 0), ("==", |it| *it == 0),
        ][op];
        let draft = registering(&[("/registered_procedure/gates/0/criterion", condition(&format!("size {symbol} 0.0")))]);
        let draft = values.iter().fold(draft, |draft, value| draft.result(&value.map(|it| format!("size={it}")).unwrap_or_default()));
        let expected = match () {
            () if !values.iter().flatten().all(holds) => "fail",
            () if values.contains(&None) => "not_evaluated",
            () => "pass",
        };
        prop_assert_eq!(draft.record().gates().next().unwrap().status.to_string(), expected);
    }
}
