//! Real datasets and results files, with the answers in their `cases.json`.

use plimsoll_tests::{
    Registry, User,
    documents::{key, seal, with},
};
use serde_json::{Value, json};

use crate::{data, items, json, text};

#[test]
#[ignore = "reads ../shared"]
fn datasets_have_their_stated_digests() {
    for case in items(&json("datasets/cases.json")) {
        let file = data(&format!("datasets/{}", text(&case["file"])));
        let flag = if case["note"].as_str().is_some_and(|note| note.starts_with("No header")) {
            "--no-header"
        } else {
            ""
        };
        let found = User::default().json(&format!("hash {flag} --dataset {}", file.display()), 0);
        assert_eq!(found, json!({"digest": case["digest"], "n": case["n"]}), "{}", case["file"]);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn gsm8k_is_sealed_and_attested_through_separate_services() {
    let registry = Registry::start(1);
    let user = User::of(&registry, &key(1));
    let (dataset, results) = (&json("datasets/cases.json")[0], &json("results/cases.json")[0]);
    user.write("prompt.txt", "Answer with the last number in the question.");
    let metric =
        |id| json!({"id": id, "definition_uri": "urn:example", "direction": "lower_is_better"});
    let prereg = json!({
        "created_at": "2027-01-01T00:00:00Z",
        "subject": {"name": "gsm8k", "system_under_test": {"model": "last-number", "prompt_path": "prompt.txt", "config_path": "prompt.txt"}},
        "dataset": {"path": data("datasets/gsm8k_test.jsonl"), "sampling": "exhaustive", "held_out": true},
        "harness": {"tool": "script", "version": "1", "config_path": "prompt.txt"},
        "metrics": [metric("acc"), metric("rel_error")],
        "decision_rule": {"expression": "acc.mean > 0.02 AND rel_error.median < 1 AND rel_error.p95 <= 10", "primary_metric": "acc", "precision": 6},
        "planned_attempts": 1, "analysis_plan": "",
    });
    user.write("prereg.yaml", prereg.to_string());
    user.json("seal prereg.yaml --out receipt.json", 0);
    let attested = user.json(
        &format!(
            "attest receipt.json {} --out receipt.json",
            data("results/tables/gsm8k_last_number.jsonl").display()
        ),
        0,
    );

    let logged = &serde_json::from_str::<Value>(&user.read("receipt.json")).unwrap()["histories"]
        [0]["entries"][0]["document"]["dataset"];
    assert_eq!(
        (&logged["sha256"], &logged["n"], &attested["n_evaluated"]),
        (&dataset["digest"], &dataset["n"], &dataset["n"])
    );
    assert_eq!(items(&attested["results"]).len(), 6);
    for result in items(&attested["results"]) {
        let expected = items(&results["metrics"])
            .iter()
            .find(|metric| metric["name"] == result["metric_id"])
            .unwrap();
        assert_eq!(
            text(&result["value"]),
            expected[text(&result["aggregate"])].to_string().trim_matches('"')
        );
    }
    user.json("verify receipt.json --require-pass", 0);
}

/// A registry whose clock stands before any of the runs, so that seals can precede them.
fn registry_in_2020() -> Registry {
    let mut registry = Registry::start(1);
    registry.restart_ledger_at("@2020-01-01 00:00:00");
    registry
}

/// Attests `file` under a new seal on one metric, and gives the exit code and the output.
fn attest(
    user: &User,
    file: &str,
    listed: &Value,
    metric: &Value,
    exclusions: &[&str],
) -> (i32, Value) {
    let mut seal = with(
        seal(&format!("{file} {} {exclusions:?}", metric["name"])),
        "/exclusions",
        json!(exclusions),
    );
    let members = [
        ("/harness/tool", &listed["harness"]),
        ("/harness/version", &listed["version"]),
        ("/subject/system_under_test/model", &listed["model"]),
        ("/metrics/0/name", &metric["name"]),
        ("/dataset/n", &metric["rows"]),
    ];
    for (pointer, value) in members.into_iter().filter(|(_, value)| !value.is_null()) {
        seal = with(seal, pointer, value.clone());
    }
    user.write("seal.json", seal.to_string());
    user.json("seal seal.json", 0);
    let ran = user.run(&format!("--json attest seal.json {file}"));
    let attempts = user.json("history seal.json", 0)["attempts"].as_array().unwrap().len();
    assert_eq!(attempts, usize::from(ran.code != 3), "{file}");
    (ran.code, serde_json::from_str(&ran.stdout).unwrap())
}

#[test]
#[ignore = "reads ../shared, and needs faketime"]
fn results_files_give_their_stated_figures_and_outcomes() {
    let registry = registry_in_2020();
    let user = User::of(&registry, &key(1));
    for case in items(&json("results/cases.json")) {
        let file = data(&format!("results/{}", text(&case["file"]))).display().to_string();
        if case["attest"] == "refuse" {
            let cause = [
                ("no-samples", "--no-log-samples"),
                ("unscored", "no row has a score"),
                ("truncated", "3 of the 100 rows"),
            ];
            let (_, cause) = cause.into_iter().find(|(name, _)| file.contains(name)).unwrap();
            user.refused(&format!("results {file}"), cause);
            let (code, output) = attest(&user, &file, &Value::Null, &json!({"name": "match"}), &[]);
            assert!(code == 3 && text(&output["error"]).contains(cause), "{output}");
            continue;
        }
        let listed = user.json(&format!("results {file}"), 0);
        for metric in items(&case["metrics"]) {
            let found = items(&listed["metrics"])
                .iter()
                .find(|it| it["name"] == metric["name"])
                .expect(&file);
            for (member, expected) in metric.as_object().unwrap() {
                assert_eq!(
                    found[if member == "count" { "evaluated" } else { member }],
                    *expected,
                    "{file}: {member}"
                );
            }
            let (code, output) = attest(&user, &file, &listed, metric, &[]);
            if case["attest"] == "INVALID" {
                assert_eq!((code, &output["results"]), (2, &json!([])), "{file}");
                continue;
            }
            assert_eq!(output["results"][0]["value"], metric["mean"], "{file}: {output}");
            assert_eq!(code == 2, metric["count"] != metric["rows"], "{file}: {output}");
            assert!(attest(&user, &file, &listed, metric, &["errors"]).0 < 2, "{file}");
        }
        if file.contains("_ppl_") {
            let (code, output) =
                attest(&user, &file, &listed, &json!({"name": "perplexity", "rows": 50}), &[]);
            assert!(code == 3 && text(&output["error"]).contains("no mean of rows"), "{output}");
        }
    }
}
