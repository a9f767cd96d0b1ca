//! The transmission constraint (prereg-v1 §10), end to end.

use std::{fs, path::Path};

use plimsoll_tests::{
    Proxy, Registry, User,
    documents::{key, seal, with},
};
use serde_json::json;

use crate::submit;

const MARKER: &str = "zq7marker";

const PREREG: &str = "
created_at: 2027-01-01T00:00:00Z
subject:
  name: public-name
  system_under_test: {model: m, prompt_path: zq7marker-prompt.txt, config_path: config.json}
dataset: {path: zq7marker-rows.jsonl, sampling: other, held_out: true}
harness: {tool: generic, version: '1', config_path: harness.toml}
metrics: [{id: acc, definition_uri: 'urn:acc', direction: higher_is_better}]
decision_rule: {expression: acc.mean >= 0.5, precision: 2}
planned_attempts: 2
analysis_plan: Report it. # zq7marker
";

fn all_bytes_under(folder: &Path) -> Vec<u8> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |path| if path.is_dir() { all_bytes_under(&path) } else { fs::read(path).unwrap() },
        )
        .collect()
}

#[tokio::test]
async fn nothing_from_the_users_files_is_sent_stored_or_logged() {
    let mut registry = Registry::logging(1, "trace");
    let proxy = Proxy::to(&registry.validators[0].address);
    let user = User::of(&registry, &key(1)).set("PLIMSOLL_REGISTRY", &proxy.url);
    let row = |n| json!({"id": format!("{MARKER}{n}"), "acc": 1, MARKER: 1, "output": MARKER});
    user.write("prereg.yaml", PREREG);
    user.write("zq7marker-prompt.txt", MARKER);
    user.write("config.json", json!({MARKER: MARKER}).to_string());
    user.write("harness.toml", format!("{MARKER} = '{MARKER}'"));
    user.write("zq7marker-rows.jsonl", format!("{}\n{}\n", row(1), row(2)));
    user.write("other.json", json!({"format": "plimsoll-generic-v1", "harness_version": MARKER, "rows": [row(1), row(2)]}).to_string());

    let passed = user.json("run prereg.yaml --results zq7marker.jsonl --out receipt.json -- cp zq7marker-rows.jsonl zq7marker.jsonl", 0);
    assert_eq!(passed["verdict"], "PASS");
    // The reason for this verdict quotes the file, and is shown here alone.
    assert!(
        user.json("attest prereg.yaml other.json --out receipt.json", 2)["reasons"]
            .to_string()
            .contains(MARKER)
    );
    user.json("verify receipt.json", 0);
    // Nor does a service keep what another client should not have sent.
    for pointer in [&format!("/{MARKER}"), "/dataset/sha256", "/decision_rule/expression"] {
        submit(&registry.client(0), &with(seal("careless"), pointer, json!(MARKER)))
            .await
            .unwrap_err();
    }
    assert!(registry.validators[0].terminate().success() && registry.ledger.terminate().success());

    let holds = |bytes: &[u8], text: &str| String::from_utf8_lossy(bytes).contains(text);
    for (place, bytes, sign_of_life) in [
        ("the bytes sent", proxy.sent(), "public-name"),
        ("the data directory", all_bytes_under(&registry.path("data")), "public-name"),
        ("the ledger's log", registry.ledger.log().into(), "committed"),
        ("the validator's log", registry.validators[0].log().into(), "refused"),
        ("the receipt", user.read("receipt.json").into(), "public-name"),
    ] {
        assert!(holds(&bytes, sign_of_life) && !holds(&bytes, MARKER), "{place}");
    }
}
