//! One test for each line of prereg-v1 §12. `docs/conformance.md` maps the lines to these names.

use plimsoll_canon::{Digest, PublicKey, Signature};
use plimsoll_proto::v1::{GetDocumentRequest, SubmitRequest, ValidateRequest};
use plimsoll_tests::{
    Registry, User,
    documents::{attestation, hash, key, seal, signed, superseding, with, without},
    repository,
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{each, receipt, submit};

const EXAMPLE_HASH: &str =
    "sha256:34f0c97c86130a73c2dc5dfdb27cf63ed7f4418b20e4480abe5bc3705808e8d2";

/// The example of §4.3.
fn example() -> Value {
    let digest = |letter: &str| format!("sha256:{}", letter.repeat(64));
    json!({
        "plimsoll_version": "prereg-v1",
        "created_at": "2026-08-25T00:00:00Z",
        "subject": {
            "name": "example-claim",
            "system_under_test": {"model": "example-model-id", "prompt_sha256": digest("a"), "config_sha256": digest("b")},
        },
        "dataset": {"sha256": digest("c"), "n": 100, "sampling": "exhaustive", "held_out": true},
        "harness": {"tool": "example-harness", "version": "1.0.0", "config_sha256": digest("d")},
        "metrics": [{"id": "acc", "name": "accuracy", "definition_uri": "https://example.invalid/metrics/accuracy", "direction": "higher_is_better"}],
        "decision_rule": {"expression": "acc.mean >= 0.82", "primary_metric": "acc", "threshold": "0.82", "comparison": ">=", "precision": 6},
        "exclusions": [],
        "planned_attempts": 3,
        "analysis_plan": "Report acc.mean against the sealed threshold. No post-hoc metric swap.",
        "canon_version": "plimsoll-canon-v1",
    })
}

/// `PATH RULE` for each violation that `plimsoll check` finds, with `@COLUMN` in a rule.
fn violations(document: &Value) -> String {
    let user = User::default();
    user.write("document.json", document.to_string());
    let ran = user.run("--json check document.json");
    let output: Value = serde_json::from_str(&ran.stdout).unwrap();
    let found = output["violations"].as_array().unwrap();
    assert_eq!(ran.code, if found.is_empty() { 0 } else { 2 });
    let show = |it: &Value| {
        format!(
            "{} {}{}",
            it["path"],
            it["rule"],
            it.get("column").map_or(String::new(), |it| format!("@{it}"))
        )
    };
    found.iter().map(show).collect::<Vec<_>>().join(", ").replace('"', "")
}

fn rule(expression: &str) -> String {
    let loss = with(example()["metrics"][0].clone(), "/id", json!("loss"));
    let seal = with(example(), "/metrics", json!([example()["metrics"][0], loss]));
    violations(&with(seal, "/decision_rule/expression", json!(expression)))
        .replace("/decision_rule/expression ", "")
}

fn dataset(rows: &str) -> Value {
    let user = User::default();
    user.write("rows.jsonl", rows);
    user.json("hash --dataset rows.jsonl", 0)
}

#[test]
fn accepts_the_example_in_json_and_yaml() {
    let digest = |letter: &str| format!("sha256:{}", letter.repeat(64));
    let yaml = format!(
        "plimsoll_version: prereg-v1
canon_version: plimsoll-canon-v1
created_at: 2026-08-25T00:00:00Z
subject:
  name: example-claim
  system_under_test: {{model: example-model-id, prompt_sha256: '{}', config_sha256: '{}'}}
dataset: {{sha256: '{}', n: 100, sampling: exhaustive, held_out: true}}
harness: {{tool: example-harness, version: 1.0.0, config_sha256: '{}'}}
metrics:
  - id: acc
    name: accuracy
    definition_uri: https://example.invalid/metrics/accuracy
    direction: higher_is_better
decision_rule: {{expression: acc.mean >= 0.82, primary_metric: acc, threshold: 0.82, comparison: '>=', precision: 6}}
exclusions: []
planned_attempts: 3
analysis_plan: >-
  Report acc.mean against the sealed threshold.
  No post-hoc metric swap.
",
        digest("a"), digest("b"), digest("c"), digest("d")
    );
    let user = User::default();
    for (name, text) in [("seal.json", example().to_string()), ("seal.yaml", yaml)] {
        user.write(name, text);
        assert_eq!(user.json(&format!("check {name}"), 0)["digest"], EXAMPLE_HASH);
    }
}

#[test]
fn rejects_an_unknown_top_level_member() {
    assert_eq!(violations(&with(example(), "/notes", json!("x"))), "/notes unknown_member");
}

#[test]
fn rejects_planned_attempts_below_one() {
    for planned in [0, -1] {
        assert_eq!(
            violations(&with(example(), "/planned_attempts", json!(planned))),
            "/planned_attempts range"
        );
    }
}

#[test]
fn rejects_an_empty_or_unidentified_dataset() {
    for n in [0, -5] {
        assert_eq!(violations(&with(example(), "/dataset/n", json!(n))), "/dataset/n range");
    }
    assert_eq!(violations(&without(example(), "/dataset/sha256")), "/dataset/sha256 required");
}

#[test]
fn rejects_a_precision_outside_1_to_12() {
    let precision =
        |digits| violations(&with(example(), "/decision_rule/precision", json!(digits)));
    assert_eq!(
        [0, 1, 12, 13].map(precision),
        ["/decision_rule/precision range", "", "", "/decision_rule/precision range"]
    );
}

#[test]
fn rejects_an_expression_that_does_not_parse() {
    assert_eq!(rule("acc.mean >="), "rule_syntax@12");
}

#[test]
fn rejects_an_expression_on_an_undeclared_metric() {
    assert_eq!(rule("acc.mean >= 0.82 AND f1.mean > 0"), "unknown_metric@22");
}

#[test]
fn computes_the_canonical_hash() {
    let user = User::default();
    user.write("doc.json", "{ \"z\": \"cafe\\u0301\\r\\n\", \"a\": [1.50, 1e3] }");
    let expected =
        Digest::of(&["plimsoll-canon-v1\n{\"a\":[1.5,1000],\"z\":\"caf\u{e9}\\n\"}".as_bytes()]);
    assert_eq!(user.json("hash --json-doc doc.json", 0)["digest"], json!(expected));
    user.write("seal.json", format!("{:#}", example()));
    assert_eq!(user.json("hash --json-doc seal.json", 0)["digest"], EXAMPLE_HASH);
}

#[test]
fn signs_and_verifies_the_canonical_bytes() {
    let user = crate::sealed(&example());
    user.json("history seal.json --out receipt.json", 0);
    let leaf = &serde_json::from_str::<Value>(&user.read("receipt.json")).unwrap()["histories"][0]
        ["entries"][0]["leaf"];
    let (signer, signature) = (leaf["key"].as_str().unwrap(), leaf["signature"].as_str().unwrap());
    // serde_json sorts names and adds no space, which for this seal is RFC 8785.
    let message = format!("plimsoll-canon-v1\n{}", example());
    let verifier = signer.parse::<PublicKey>().unwrap().verifier().unwrap();
    verifier.verify(message.as_bytes(), &signature.parse::<Signature>().unwrap()).unwrap();

    let check = |seal: Value, signature: &str, signer: &str, code| {
        user.write("signed.json", json!({"seal": seal, "signature": signature}).to_string());
        user.json(&format!("check signed.json --public-key {signer}"), code)
    };
    assert_eq!(check(example(), signature, signer, 0)["signature"], "verified");
    check(example(), signature.trim_end_matches('='), signer, 0);
    check(with(example(), "/planned_attempts", json!(4)), signature, signer, 2);
    check(example(), signature, &key(2).public_key().to_string(), 2);
    let over_the_hash = key(2).sign(EXAMPLE_HASH.as_bytes()).to_string();
    check(example(), &over_the_hash, &key(2).public_key().to_string(), 2);
}

#[test]
fn parses_the_valid_examples() {
    for expression in [
        "acc.mean >= 0.82",
        "acc.mean >= 0.82 AND loss.max <= 1.0",
        "NOT acc.pass_rate < 0.5",
        "(acc.p50 >= 0.7 OR acc.p90 >= 0.8)",
    ] {
        assert_eq!(rule(expression), "", "{expression}");
    }
}

#[test]
fn rejects_the_invalid_examples() {
    for (expression, column) in [
        ("acc.mean + 0.01 >= 0.82", 10),
        ("acc.mean >= 0.8 + 0.02", 17),
        ("mean(acc) >= 0.82", 5),
        ("acc.mean() >= 0.82", 9),
        ("acc.mean >= 0.82 * 1", 18),
        ("x = 0.82", 3),
        ("acc.mean >= 0.82 AND", 21),
    ] {
        assert_eq!(rule(expression), format!("rule_syntax@{column}"), "{expression}");
    }
}

#[test]
fn lexes_at_least_as_one_token() {
    assert_eq!(rule("acc.mean>=0.82"), "");
    assert_eq!(rule("acc.mean > = 0.82"), "rule_syntax@12");
}

#[test]
fn has_no_arithmetic_and_no_calls() {
    for operator in ["+", "-", "*", "/", "%", "^"] {
        for place in [
            "acc.mean # 1 > 0",
            "acc.mean > 1 # 1",
            "acc.mean > 1#1",
            "acc.mean # loss.mean > 0",
            "#acc.mean > 0",
        ] {
            assert!(
                rule(&place.replace('#', operator)).starts_with("rule_syntax"),
                "{operator} in {place}"
            );
        }
    }
    assert_eq!(rule("acc.mean > abs(1)"), "rule_syntax@12");
    assert_eq!(rule("acc.mean > -1"), "");
}

#[test]
fn hashes_a_dataset_as_a_sorted_multiset() {
    let expected = "plimsoll-dataset-v1\nplimsoll-canon-v1\n{\"a\":1,\"b\":2}\nplimsoll-canon-v1\n{\"a\":3}\nplimsoll-canon-v1\n{\"a\":3}";
    assert_eq!(
        dataset("{\"a\": 3.0}\n{\"b\": 2, \"a\": 1}\n{\"a\":3}\n"),
        json!({"digest": Digest::of(&[expected.as_bytes()]), "n": 3})
    );
}

#[test]
fn row_order_does_not_change_the_digest() {
    assert_eq!(
        dataset("{\"q\":1}\n{\"q\":2}\n{\"q\":3}"),
        dataset("{\"q\":3}\n{\"q\":1}\n{\"q\":2}")
    );
}

#[test]
fn a_duplicated_row_changes_the_digest() {
    assert_ne!(
        dataset("{\"q\":1}\n{\"q\":2}")["digest"],
        dataset("{\"q\":1}\n{\"q\":2}\n{\"q\":2}")["digest"]
    );
}

#[tokio::test]
async fn rejects_an_attestation_with_an_attempt_number() {
    let registry = Registry::start(1);
    let (client, seal) = (registry.client(0), seal("a"));
    submit(&client, &seal).await.unwrap();
    let numbered = with(attestation(hash(&seal), 1, "1"), "/attempt", json!(1));
    assert_eq!(violations(&numbered), "/attempt unknown_member");
    let refusal = submit(&client, &numbered).await.unwrap_err();
    assert_eq!((refusal.code(), &*refusal.violations[0].path), (Code::InvalidArgument, "/attempt"));
}

#[tokio::test]
async fn numbers_attempts_from_one_for_each_seal() {
    let registry = Registry::start(1);
    let (client, seals) = (registry.client(0), [seal("a"), seal("b")]);
    for seal in &seals {
        assert_eq!(submit(&client, seal).await.unwrap().attempt, 0);
    }
    for (serial, (which, expected)) in (0..).zip([(0, 1), (0, 2), (1, 1), (0, 3), (1, 2)]) {
        assert_eq!(
            submit(&client, &attestation(hash(&seals[which]), serial, "1")).await.unwrap().attempt,
            expected
        );
    }
}

#[tokio::test]
async fn a_superseded_seal_stays_intact() {
    let registry = Registry::start(1);
    let (mut client, old) = (registry.client(0), seal("a"));
    let new = with(superseding("a", &old), "/decision_rule/expression", json!("acc.mean >= 0.5"));
    for document in [&old, &attestation(hash(&old), 1, "0.6"), &new] {
        submit(&client, document).await.unwrap();
    }
    let stored =
        client.get_document(GetDocumentRequest { digest: hash(&old).to_string() }).await.unwrap();
    assert_eq!(Digest::of(&[&stored.get_ref().canonical]), hash(&old));
    let user = User::of(&registry, &key(1));
    user.write("old.json", receipt(&client, hash(&old)).await);
    assert_eq!(each(&user.json("verify old.json", 0)["attempts"], "verdict"), "FAIL");
    assert_eq!(submit(&client, &attestation(hash(&new), 1, "0.6")).await.unwrap().attempt, 1);
}

#[tokio::test]
async fn no_api_accepts_rows_models_prompts_or_outputs() {
    let registry = Registry::start(1);
    let (mut client, seal) = (registry.client(0), seal("a"));
    submit(&client, &seal).await.unwrap();
    let (payload, attested) =
        (json!("The capital of France is Paris"), attestation(hash(&seal), 1, "1"));
    let mut requests: Vec<_> = [
        (&seal, "/dataset/rows"),
        (&seal, "/dataset/sha256"),
        (&seal, "/subject/system_under_test/prompt"),
        (&seal, "/subject/system_under_test/weights"),
        (&attested, "/outputs"),
        (&attested, "/created_at"),
        (&attested, "/results/0/output"),
        (&attested, "/results/0/value"),
    ]
    .map(|(document, pointer)| signed(&with(document.clone(), pointer, payload.clone()), &key(1)))
    .into();
    requests.push(signed(
        &with(attested.clone(), "/results/0/metric_id", json!("The_capital_is_Paris")),
        &key(1),
    ));
    let sound = signed(&attested, &key(1));
    requests.push(SubmitRequest {
        signed_json: sound.signed_json.replacen('{', "{\"rows\":[\"Paris\"],", 1),
        ..sound.clone()
    });
    for request in &requests {
        let validation = ValidateRequest {
            signed_json: request.signed_json.clone(),
            public_key: request.public_key.clone(),
        };
        assert_eq!(client.validate(validation).await.unwrap_err().code(), Code::InvalidArgument);
    }
    requests.push(SubmitRequest { results_digest: payload.to_string(), ..sound });
    for request in requests {
        let refusal = plimsoll_proto::v1::Refusal::from(client.submit(request).await.unwrap_err());
        assert_eq!(refusal.code(), Code::InvalidArgument);
        assert!(!format!("{refusal:?}").contains("Paris"), "{refusal:?}");
    }
}

#[test]
fn the_docs_name_every_test_above() {
    let page = std::fs::read_to_string(repository().join("docs/conformance.md")).unwrap();
    let tests = include_str!("conformance.rs")
        .split("test]\n")
        .skip(1)
        .filter_map(|text| text.split_once("fn ")?.1.split_once('('));
    let listed = tests.filter(|(name, _)| page.contains(&format!("`{name}`"))).count();
    assert_eq!(listed, 20, "§12 has 20 lines");
}
