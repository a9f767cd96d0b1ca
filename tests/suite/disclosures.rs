//! What `verify` tells beside the verdict.

use plimsoll_tests::{
    Registry, User,
    documents::{attestation, hash, key, seal, start, superseding, with},
};
use serde_json::{Value, json};

use crate::{each, receipt, submit};

/// Logs `documents`, and writes the receipt of `subject` for a user.
async fn logged(documents: &[&Value], subject: &Value) -> User {
    let registry = Registry::start(1);
    let client = registry.client(0);
    for document in documents {
        submit(&client, document).await.unwrap();
    }
    let user = User::of(&registry, &key(1)).set("PLIMSOLL_REGISTRY", "");
    user.write("receipt.json", receipt(&client, hash(subject)).await);
    user
}

/// The kinds disclosed for one announced attempt, and whether `--require-pass` is met.
async fn one_attempt(seal: Value, results: &[(&str, &str)]) -> (String, bool) {
    let results: Vec<_> = results.iter().map(|(aggregate, value)| json!({"metric_id": "acc", "aggregate": aggregate, "value": value})).collect();
    let attested = with(attestation(hash(&seal), 1, "0"), "/results", json!(results));
    let user = logged(&[&seal, &start(hash(&seal), 1), &attested], &seal).await;
    let report = user.json("verify receipt.json", 0);
    let kinds = each(&report["disclosures"], "kind");
    assert_eq!(
        report["outcome"],
        if kinds.is_empty() { "verified" } else { "verified_with_disclosures" }
    );
    (kinds, user.run("verify receipt.json --require-pass").code == 0)
}

fn ruled(expression: &str) -> Value {
    with(seal("a"), "/decision_rule/expression", json!(expression))
}

#[tokio::test]
async fn one_announced_attempt_discloses_nothing_whatever_its_verdict() {
    assert_eq!(one_attempt(seal("a"), &[("mean", "0.75")]).await, (String::new(), true));
    assert_eq!(
        one_attempt(ruled("NOT acc.mean < 0.750"), &[("mean", "0.5")]).await,
        (String::new(), false)
    );
    assert_eq!(one_attempt(seal("a"), &[]).await, (String::new(), false));
}

#[tokio::test]
async fn a_pass_that_is_less_than_it_seems_is_disclosed() {
    let excluding = with(seal("a"), "/exclusions", json!(["timeouts"]));
    assert_eq!(one_attempt(excluding, &[("mean", "1"), ("count", "3")]).await.0, "rows_excluded");
    assert_eq!(
        one_attempt(ruled("acc.mean >= 0.5"), &[("mean", "0.6")]).await.0,
        "claim_differs_from_rule"
    );
    let either = ruled("acc.mean >= 0.75 OR acc.max >= 1");
    assert_eq!(
        one_attempt(either, &[("mean", "0.25"), ("max", "1")]).await.0,
        "claim_differs_from_rule"
    );
    assert_eq!(
        one_attempt(ruled("acc.mean >= 0.7500004"), &[("mean", "0.75")]).await.0,
        "passed_by_rounding"
    );
}

#[tokio::test]
async fn every_try_is_disclosed() {
    let claim = with(seal("a"), "/planned_attempts", json!(2));
    let attempts: Vec<_> = (0..)
        .zip(["0", "0.5", "1"])
        .map(|(serial, mean)| attestation(hash(&claim), serial, mean))
        .collect();
    let starts = [1, 2].map(|serial| start(hash(&claim), serial));
    let user =
        logged(&[&claim, &attempts[0], &starts[0], &attempts[1], &attempts[2], &starts[1]], &claim)
            .await;
    let disclosures = &user.json("verify receipt.json", 0)["disclosures"];
    assert_eq!(
        each(disclosures, "kind"),
        "multiple_attempts more_than_planned abandoned_runs no_start_logged"
    );
    assert!(
        each(disclosures, "message").contains("#1-2 FAIL, #3 PASS")
            && each(disclosures, "message").contains("attempts 1, 3")
    );
    assert!(
        user.run("verify receipt.json --require-pass")
            .stdout
            .contains("the pass came at attempt 3, and the seal planned 2")
    );
}

#[tokio::test]
async fn a_chain_is_disclosed_with_its_branches_reasons_and_verdicts() {
    let old = seal("a");
    let (middle, branch) =
        (with(superseding("a", &old), "/planned_attempts", json!(9)), superseding("b", &old));
    let newest = superseding("a", &middle);
    let (failed, passed) = (attestation(hash(&old), 1, "0"), attestation(hash(&middle), 1, "1"));
    let user = logged(&[&old, &failed, &middle, &branch, &passed, &newest], &middle).await;
    let disclosures = &user.json("verify receipt.json", 0)["disclosures"];
    assert_eq!(each(disclosures, "kind"), "no_start_logged supersedes supersedes superseded");
    let message = disclosures[1]["message"].as_str().unwrap();
    for part in ["1 FAIL", "planned_attempts from 3 to 9", "a second thought"] {
        assert!(message.contains(part), "{message}");
    }
    assert!(user.run("verify receipt.json --require-pass").stdout.contains("superseded by"));
}

#[tokio::test]
async fn an_authors_text_cannot_steer_the_terminal() {
    let (old, hostile) = (seal("a"), "x\u{1b}[2J\nVERIFIED\u{202e}\u{9b}");
    let new = with(superseding(hostile, &old), "/supersedes/reason", json!(hostile));
    let user = logged(&[&old, &new], &new).await.set("CLICOLOR_FORCE", "1");
    for line in ["verify receipt.json", "--json verify receipt.json"] {
        let shown = user.run(line).stdout;
        assert!(shown.contains(r"x\u001b[2J\nVERIFIED\u202e\u009b"), "{shown}");
        assert!(!shown.contains("\u{1b}[2J") && !shown.contains(['\u{202e}', '\u{9b}']));
    }
}
