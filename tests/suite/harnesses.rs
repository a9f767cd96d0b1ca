//! Harnesses' files. The fixtures were written by the recipes in `examples/harnesses`; each test
//! edits one into the trap that it is about.

use std::fs;

use plimsoll_tests::{
    User,
    documents::{seal, with, without},
    repository,
};
use serde_json::{Value, json};

use crate::{each, sealed};

const LM_EVAL_TIME: &str = "2027-01-02T00-00-00.000000";

fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join("tests/fixtures").join(name)).unwrap()
}

fn json_fixture(name: &str) -> Value {
    serde_json::from_str(&fixture(name)).unwrap()
}

/// A user who has sealed `acc.mean >= 0.75` on a metric of this name.
fn sealed_for(harness: &str, model: &str, metric: &str, n: u64) -> User {
    let (tool, version) = harness.split_once(' ').unwrap();
    let edits = [
        ("/harness/tool", json!(tool)),
        ("/harness/version", json!(version)),
        ("/subject/system_under_test/model", json!(model)),
        ("/metrics/0/name", json!(metric)),
        ("/dataset/n", json!(n)),
    ];
    sealed(&edits.into_iter().fold(seal("a"), |seal, (pointer, value)| with(seal, pointer, value)))
}

/// The verdict with the attested values and the reasons, or the refusal.
fn outcome(user: &User, results: &str) -> String {
    let output: Value =
        serde_json::from_str(&user.run(&format!("--json attest seal.json {results}")).stdout)
            .unwrap();
    let attested = || {
        format!(
            "{} {} {}",
            output["verdict"].as_str().unwrap(),
            each(&output["results"], "value"),
            output["reasons"]
        )
    };
    output["error"].as_str().map_or_else(attested, str::to_owned)
}

#[track_caller]
fn assert_outcomes(user: &User, cases: impl IntoIterator<Item = (Value, &'static str)>) {
    for (file, expected) in cases {
        user.write("results.json", file.to_string());
        let found = outcome(user, "results.json");
        assert!(found.contains(expected), "expected: {expected}\n   found: {found}");
    }
}

#[test]
fn each_fixture_gives_its_harnesss_own_mean() {
    let user = User::default();
    user.copy(&repository().join("tests/fixtures"));
    for (file, names, means) in [
        ("inspect.eval", "match", "0.611111"),
        (
            "lm-eval",
            "products/exact_match carrying/exact_match sums/exact_match",
            "0.750000 0.700000 0.666667",
        ),
        (&format!("lm-eval/samples_sums_{LM_EVAL_TIME}.jsonl"), "exact_match", "0.666667"),
        ("promptfoo.json", "score exact", "0.666667 0.666667"),
        ("deepeval.json", "Exact Match", "0.666667"),
    ] {
        let metrics = &user.json(&format!("results {file}"), 0)["metrics"];
        assert_eq!((&*each(metrics, "name"), &*each(metrics, "mean")), (names, means), "{file}");
    }
    let packed = fs::read(user.path("inspect.eval")).unwrap();
    user.write("cut.eval", &packed[..packed.len() / 2]);
    user.refused("results cut.eval", "truncated");
    user.write(
        "flipped.eval",
        [&packed[..packed.len() / 2], b"?", &packed[packed.len() / 2 + 1..]].concat(),
    );
    user.refused("results flipped.eval", "samples/");
}

/// An Inspect log of two samples in two epochs, whose mean is 0.75.
fn inspect_log() -> Value {
    let sample = |id, epoch, value| json!({"id": id, "epoch": epoch, "scores": {"grade": {"value": value, "history": []}}});
    let reported = |reducer, mean| json!({"name": "grade", "scorer": "grade", "reducer": reducer, "metrics": {"accuracy": {"value": mean}}});
    json!({
        "status": "success",
        "eval": {
            "task": "t", "model": "m", "created": jiff::Timestamp::now().to_string(), "packages": {"inspect_ai": "0.3"},
            "config": {"epochs": 2, "epochs_reducer": ["max", "mean"]},
        },
        "results": {"total_samples": 4, "scores": [reported("max", 1.0), reported("mean", 0.75)]},
        "samples": [sample("a", 1, "C"), sample("b", 1, "I"), sample("a", 2, "yes"), sample("b", 2, "1.0")],
    })
}

#[test]
fn inspect_traps() {
    let (user, log) = (sealed_for("inspect_ai 0.3", "m", "grade", 2), inspect_log());
    let edit = |pointer, value| with(log.clone(), pointer, value);
    let errored = with(log["samples"][1].clone(), "/error", json!({"message": "timeout"}));
    let extra =
        |first: &Value| json!([&[first.clone()][..], log["samples"].as_array().unwrap()].concat());
    let scored_at = |time| {
        let completed = edit("/samples/0/completed_at", json!("2027-01-01T11:00:00.5+01:00"));
        with(completed, "/samples/0/events", json!([{"event": "score", "timestamp": time}]))
    };
    let ago = |minutes| {
        json!((jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes)).to_string())
    };
    assert_outcomes(
        &user,
        [
            (log.clone(), "PASS 0.750000 2 []"),
            (edit("/eval/created", ago(3)), "PASS 0.750000 2 []"),
            (edit("/eval/created", ago(9)), "INVALID  [\"the run began at"),
            (
                edit("/eval/model", json!("m2")),
                "INVALID  [\"the model was m2, and the seal names m\"",
            ),
            (
                edit("/eval/packages/inspect_ai", json!("0.4")),
                "INVALID  [\"the harness version was 0.4",
            ),
            (edit("/status", json!("cancelled")), "INVALID  [\"the run did not finish"),
            (
                edit("/samples/0/scores/grade/history", json!([{"value": "I"}])),
                "INVALID  [\"scores were edited",
            ),
            (scored_at("2027-01-01T10:00:00.4Z"), "PASS 0.750000 2 []"),
            (
                scored_at("2027-01-01T10:00:00.6Z"),
                "INVALID  [\"scores were edited, invalidated or given after",
            ),
            (edit("/samples/1/scores/grade/value", json!("None")), "`None` is not a number"),
            (
                edit("/samples/1", errored.clone()),
                "INVALID 1.000000 1 [\"acc is scored on 1 of 2 rows",
            ),
            (edit("/samples", extra(&errored)), "PASS 0.750000 2 []"),
            (
                edit("/samples", extra(&log["samples"][1])),
                "sample 3 repeats the id and epoch of sample 1",
            ),
            (without(log.clone(), "/samples/1"), "it holds 3 of the 4 samples"),
            (without(log.clone(), "/samples"), "--no-log-samples"),
            (
                edit("/samples/1/scores/grade/value", json!("C")),
                "the harness reports 0.75, and the mean of the rows is 1",
            ),
            (edit("/samples/1/scores/grade/value", json!("good")), "`good` is not a number"),
        ],
    );
    assert_outcomes(
        &sealed_for("inspect 0.3", "m", "grade:max", 2),
        [(log.clone(), "PASS 1.000000 2 []")],
    );
    let by_id = with(
        log.clone(),
        "/samples",
        serde_json::from_str(&log["samples"].to_string().replace("grade", "acc")).unwrap(),
    );
    assert_outcomes(
        &sealed_for("inspect 0.3", "m", "acc:pass_k_2", 2),
        [(by_id, "it has no metric `acc:pass_k_2`")],
    );
    assert_outcomes(
        &sealed_for("deepeval 0.3", "m", "grade", 2),
        [(log, "INVALID  [\"the harness was inspect")],
    );
}

/// A zip of deflated members, as older versions of Inspect wrote.
fn deflated(members: &[(&str, &Value)]) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, value) in members {
        let (mut entry, config) = archive
            .new_file(*name)
            .compression_method(rawzip::CompressionMethod::DEFLATE)
            .start()
            .unwrap();
        let mut writer = config
            .wrap(flate2::write::DeflateEncoder::new(&mut entry, flate2::Compression::fast()));
        serde_json::to_writer(&mut writer, value).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

#[test]
fn an_inspect_zip_is_read_whole_with_any_repeated_member() {
    let (user, log) = (sealed_for("inspect 0.3", "m", "grade", 2), inspect_log());
    let (opening, header) = (json!({"eval": log["eval"]}), without(log.clone(), "/samples"));
    let names = [
        "samples/a_epoch_1.json",
        "samples/b_epoch_1.json",
        "samples/a_epoch_2.json",
        "samples/b_epoch_2.json",
    ];
    let killed: Vec<_> = [("_journal/start.json", &opening)]
        .into_iter()
        .chain(names.into_iter().zip(log["samples"].as_array().unwrap()))
        .collect();
    for (more, expected) in [
        (vec![("header.json", &header)], "PASS 0.750000 2 []"),
        (vec![], "INVALID  [\"the run did not finish"),
        (
            vec![killed[2], ("header.json", &header)],
            "sample 5 repeats the id and epoch of sample 2",
        ),
    ] {
        user.write("log.eval", deflated(&[killed.clone(), more].concat()));
        let found = outcome(&user, "log.eval");
        assert!(found.contains(expected), "{found}");
    }
}

/// Writes the lm-eval fixture as a run of just now, after `edit` has had each file.
fn lm_eval_run(user: &User, edit: impl Fn(&str, String) -> Option<String>) {
    fs::remove_dir_all(user.path("out")).ok();
    for (stem, extension) in
        [("results", "json"), ("samples_sums", "jsonl"), ("samples_products", "jsonl")]
    {
        let name = format!("{stem}_{LM_EVAL_TIME}.{extension}");
        let mut text = fixture(&format!("lm-eval/{name}"));
        if stem == "results" {
            text = with(
                serde_json::from_str(&text).unwrap(),
                "/date",
                json!(jiff::Timestamp::now().as_second()),
            )
            .to_string();
        }
        if let Some(text) = edit(stem, text) {
            user.write(&format!("out/model/{name}"), text);
        }
    }
}

#[test]
fn an_lm_eval_group_is_the_mean_over_its_own_documents() {
    type Edit = fn(&str, String) -> Option<String>;
    let cases: [(&str, Edit, &str); 9] = [
        (
            "carrying/exact_match",
            |_, text| {
                Some(
                    text.replace("{\"model\":\"canned-v1\"}", "{}")
                        .replace("canned-v1", "bu6tyawv"),
                )
            },
            "FAIL 0.700000 10 []",
        ),
        (
            "carrying/exact_match",
            |_, text| {
                Some(
                    text.replace("\"mean\"", "\"lowest\"")
                        .replace("match\": 0.0}", "match\": NaN}"),
                )
            },
            "no mean of rows",
        ),
        ("carrying/exact_match", |_, text| Some(text), "FAIL 0.700000 10 []"),
        (
            "exact_match",
            |_, text| Some(text),
            "a seal must name one of `products/exact_match`, `carrying/exact_match`",
        ),
        (
            "carrying/exact_match",
            |stem, text| (stem != "samples_sums").then_some(text),
            "the task sums is missing",
        ),
        ("carrying/exact_match", |stem, text| (stem == "results").then_some(text), "--log_samples"),
        (
            "carrying/exact_match",
            |stem, text| {
                Some(if stem == "samples_sums" { text.split_once('\n')?.1.into() } else { text })
            },
            "it holds 5 of the 6 rows",
        ),
        (
            "carrying/exact_match",
            |_, text| {
                Some(text.replace("\"exact_match,none\":0.7,", "\"exact_match,none\":0.708,"))
            },
            "no mean of rows",
        ),
        (
            "carrying/exact_match",
            |_, text| {
                Some(
                    text.replace("[\"sums\",\"products\"]", "[\"sums\"]")
                        .replace(":0.7,", ":0.6666666667,"),
                )
            },
            "INVALID 0.666667 6",
        ),
    ];
    for (metric, edit, expected) in cases {
        let user = sealed_for("lm_eval 0.4.13", "canned-v1", metric, 10);
        lm_eval_run(&user, edit);
        let found = outcome(&user, "out");
        assert!(found.contains(expected), "expected: {expected}\n   found: {found}");
    }
}

#[test]
fn lm_eval_filters_are_never_pooled() {
    let user = sealed_for("lm-eval 0.4", "m", "exact_match", 2);
    let summary = json!({"results": {}, "configs": {"t": {"filter_list": [{"name": "strict"}, {"name": "loose"}]}}, "n-samples": {"t": {"effective": 2}}});
    user.write("results_2027.json", summary.to_string());
    // As older versions wrote them: no label, and F1 as pairs that only mean something together.
    let line = |(id, value)| {
        format!(
            "{}\n",
            json!({"doc_id": id, "filtered_resps": [], "exact_match": value, "f1": [0, 1]})
        )
    };
    user.write("samples_t_2027.jsonl", [(0, 0), (1, 0), (0, 1), (1, 0)].map(line).concat());
    let metrics = &user.json("results samples_t_2027.jsonl", 0)["metrics"];
    assert_eq!(
        (&*each(metrics, "name"), &*each(metrics, "mean")),
        ("exact_match,strict exact_match,loose", "0.000000 0.500000")
    );
    assert!(
        outcome(&user, "samples_t_2027.jsonl")
            .contains("a seal must name one of `exact_match,strict`, `exact_match,loose`")
    );
    fs::remove_file(user.path("results_2027.json")).unwrap();
    user.refused("results samples_t_2027.jsonl", "repeats the id of line");
}

#[test]
fn promptfoo_traps() {
    let file = with(
        json_fixture("promptfoo.json"),
        "/results/timestamp",
        json!(jiff::Timestamp::now().to_string()),
    );
    let harness = format!("promptfoo {}", file["metadata"]["promptfooVersion"].as_str().unwrap());
    let rows = file["results"]["results"].as_array().unwrap();
    let failed = rows.iter().position(|row| row["success"] == false).unwrap();
    assert!(
        rows[failed]["error"].is_string(),
        "a failed assertion sets `error`, and is still a score"
    );
    let second = rows.iter().map(|row| {
        with(
            with(with(row.clone(), "/promptIdx", json!(1)), "/score", json!(1)),
            "/provider",
            json!({"id": "other"}),
        )
    });
    let columns =
        json!([file["results"]["prompts"][0], {"label": "{{question}}", "provider": "other"}]);
    let two = with(
        with(file.clone(), "/results/results", rows.iter().cloned().chain(second).collect()),
        "/results/prompts",
        columns.clone(),
    );
    assert_outcomes(
        &sealed_for(&harness, "m", "score", 6),
        [
            (file.clone(), "FAIL 0.666667 6 []"),
            (
                with(file.clone(), &format!("/results/results/{failed}/failureReason"), json!(2)),
                "INVALID 0.800000 5",
            ),
            (
                with(file.clone(), &format!("/results/results/{failed}/score"), json!(1)),
                "the rows were edited",
            ),
            (
                without(file.clone(), &format!("/results/results/{failed}")),
                "it holds 5 of the 6 results",
            ),
            (
                with(file.clone(), "/results/results/1/testIdx", rows[0]["testIdx"].clone()),
                "result 2 repeats the id of result 1",
            ),
            (
                with(file.clone(), "/results/timestamp", json!("2024-10-04T17:33:11.912Z")),
                "before the seal was logged",
            ),
            (with(file.clone(), "/runtimeOptions/repeat", json!(2)), "--repeat"),
            (two.clone(), "a seal must name one of `score#0`, `score#1`"),
        ],
    );
    let unindexed = two["results"]["results"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|row| without(without(row.clone(), "/promptIdx"), "/testIdx"));
    let version_2 = json!({"version": 2, "results": unindexed.collect::<Value>(), "table": {"head": {"prompts": columns}}});
    assert_outcomes(
        &sealed_for(&harness, "m", "score#1", 6),
        [
            (two, "PASS 1.000000 6 []"),
            (version_2.clone(), "PASS 1.000000 6 []"),
            (
                without(version_2, "/table"),
                "cannot be assigned to one of the file's prompts and providers",
            ),
        ],
    );
}

#[test]
fn a_promptfoo_metric_passes_by_its_own_assertions() {
    let (user, file) = (User::default(), json_fixture("promptfoo.json"));
    // Under a threshold, every test can succeed while an assertion fails.
    user.write("lenient.json", file.to_string().replace("\"success\":false", "\"success\":true"));
    assert_eq!(
        each(&user.json("results lenient.json", 0)["metrics"], "pass_rate"),
        "1.000000 0.666667"
    );
    user.write(
        "weighted.json",
        with(file.clone(), "/results/prompts/0/metrics/namedScoreWeights/exact", json!(8))
            .to_string(),
    );
    assert!(
        each(&user.json("results weighted.json", 0)["metrics"], "unusable")
            .contains("the harness reports 0.5")
    );
    user.write("out.jsonl", file["results"]["results"][0].to_string());
    user.refused("results out.jsonl", "-o out.json");
}

#[test]
fn deepeval_traps() {
    let run = json_fixture("deepeval.json")["testRunData"].clone();
    let failed = run["testCases"]
        .as_array()
        .unwrap()
        .iter()
        .position(|case| case["success"] == false)
        .unwrap();
    let (case, fewer) =
        (run["testCases"][failed].clone(), without(run.clone(), &format!("/testCases/{failed}")));
    assert_outcomes(
        &sealed_for("DeepEval 4", "m", "Exact Match", 6),
        [
            (run.clone(), "FAIL 0.666667 6 []"),
            (with(fewer.clone(), "/conversationalTestCases", json!([case])), "FAIL 0.666667 6 []"),
            (
                without(run.clone(), &format!("/testCases/{failed}/metricsData/0/score")),
                "INVALID 0.800000 5",
            ),
            (with(run, "/metricsScores/0/scores", json!(vec![1; 60])), "FAIL 0.666667 6 []"),
            (fewer, "it holds 5 of the 6 test cases"),
        ],
    );
}
