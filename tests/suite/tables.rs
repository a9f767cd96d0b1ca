//! Results as tables: JSON, CSV, TSV and Parquet, clean and as spreadsheets save them.

use plimsoll_tests::{
    User,
    documents::{seal, with},
    repository,
};
use serde_json::{Value, json};

use crate::{each, rows, sealed};

const CLEAN: &str = "id,note,accuracy\n1,a,0.5\n2,b,1\n3,c,1234.25\n4,d,-1e-2\n";
const GERMAN: &str = "id;note;accuracy\n1;a;0,5\n2;b;1\n3;c;1234,25\n4;d;-1,0E-02\n";

/// The attested values of `contents`, or the refusal, under a fresh seal.
fn attest(seal: &Value, name: &str, contents: impl AsRef<[u8]>) -> String {
    let user = sealed(seal);
    user.write(name, contents);
    let output: Value =
        serde_json::from_str(&user.run(&format!("--json attest seal.json {name}")).stdout).unwrap();
    output["error"].as_str().map_or_else(
        || format!("{} {}", output["verdict"].as_str().unwrap(), each(&output["results"], "value")),
        str::to_owned,
    )
}

fn ruled(expression: &str) -> Value {
    with(seal("a"), "/decision_rule/expression", json!(expression))
}

#[test]
fn a_table_gives_one_result_however_it_is_saved() {
    let lines = rows("0.5 true \"1234.25\" -1e-2");
    let nested = lines.replace("\"accuracy\"", "\"metrics\": {\"accuracy\"").replace("}\n", "}}\n");
    let generic = format!(
        r#"{{"rows": [{}], "format": "plimsoll-generic-v1", "harness_version": "1.0"}}"#,
        nested.trim().replace('\n', ",")
    );
    for (name, text) in [
        ("a.jsonl", format!("\u{feff}{}\n", lines.replace('\n', "\r\n\r\n"))),
        ("a.json", format!("[{}]", lines.trim().replace('\n', ",\n"))),
        ("array.jsonl", format!("[{}]", lines.trim().replace('\n', ","))),
        ("questions.csv", CLEAN.replace("id,", "q,").replace("4,d", "Count the cats,d")),
        ("dashes.csv", CLEAN.replace(",a,", &format!(",{},", "\u{2212}".repeat(300_000)))),
        ("numbered-column.csv", CLEAN.replace("note", "5")),
        ("by-id.jsonl", lines.replace("accuracy", "acc")),
        ("nested.jsonl", nested),
        ("generic.json", generic),
        ("a.csv", CLEAN.to_owned()),
        ("a.tsv", CLEAN.replace(',', "\t").replace(",1\n", ",TRUE\n")),
        ("mac.csv", CLEAN.replace('\n', "\r")),
        ("german.csv", format!("\u{feff}{}", GERMAN.replace('\n', "\r\n"))),
        ("declared.csv", format!("sep=;\n{GERMAN}")),
        ("grouped.csv", GERMAN.replace("1234,25", "1.234,25").replace(";-", ";\u{2212}")),
        ("quoted.csv", CLEAN.replace("0.5", "\"0,5\"").replace("1234.25", "\"1 234,25\"")),
        (
            "padded.csv",
            CLEAN.replace("id,note,accuracy", " ID , Note , ACCURACY ").replace(",0.5", ", 0.5 "),
        ),
        (
            "titled.csv",
            format!(
                "Results,,\nRun by,the night job,\n,,\n{}\n,,\n",
                CLEAN.replace("\n3", "\n\n,,\n3")
            ),
        ),
        ("pandas.csv", CLEAN.replace("id,note,", ",note,metrics.")),
        ("lone.csv", "accuracy\n0,5\n1\n1234,25\n-0,01\n".to_owned()),
        ("a-row-called-mean.csv", CLEAN.replace("\n2,", "\nmean,")),
    ] {
        assert_eq!(attest(&seal("a"), name, text), "PASS 308.935000 4", "{name}");
    }
}

#[test]
fn what_is_ambiguous_or_cut_is_refused_with_its_cause() {
    for (name, text, cause) in [
        ("a.csv", CLEAN.replace("0.5", "50%"), "line 2: `50%` could mean"),
        ("a.csv", CLEAN.replace("0.5", "timeout"), "line 2: `timeout` is not a number"),
        (
            "a.csv",
            CLEAN.replace("0.5", "\"1,234\""),
            "line 2: `1,234` could be a fraction or thousands",
        ),
        (
            "a.csv",
            GERMAN.replace("1234,25", "1.234"),
            "line 4: `1.234` could be a fraction or thousands",
        ),
        (
            "a.csv",
            "id;accuracy\n1;1,234\n2;1\n3;1\n4;1\n".to_owned(),
            "`1,234` could be a fraction or thousands",
        ),
        ("a.csv", CLEAN.replace("4,d", "Average:,"), "line 5 looks like a footer"),
        ("a.csv", CLEAN.replace("4,d", ","), "line 5 has no id"),
        ("a.csv", CLEAN.replace("\n1,", "\n,-,-\n1,"), "line 2 has no id"),
        (
            "a.csv",
            "q,accuracy\na,1\nb,0\nMean accuracy,0.5\nStd. dev.,0.7\n".to_owned(),
            "line 4 looks like a footer",
        ),
        ("a.csv", "q,accuracy\na,1\nb,0\nc,1\n,0.67\n".to_owned(), "line 5 looks like a footer"),
        (
            "a.csv",
            "q,accuracy\na,ERROR\nb,ERROR\nc,1\nd,1\n".to_owned(),
            "line 2: `ERROR` is not a number",
        ),
        ("a.csv", CLEAN.replace("4,d", "2,d"), "line 5 repeats the id of line 3"),
        ("a.csv", "accuracy,accuracy\n1,0\n".to_owned(), "it stands twice in one row"),
        (
            "a.csv",
            "id,Accuracy,ACCURACY\n1,1,0\n".to_owned(),
            "could be any of `Accuracy`, `ACCURACY`",
        ),
        (
            "a.csv",
            CLEAN.replace("accuracy", "acuracy"),
            "no metric `accuracy` (did you mean `acuracy`?)",
        ),
        ("a.csv", "id,accuracy\n".to_owned(), "it has no rows"),
        ("a.jsonl", rows("1 1 1 1e999"), "line 4: an exponent is beyond the limit"),
        ("a.jsonl", rows("1 1 1 [1]"), "line 4: a list or an object"),
        (
            "a.jsonl",
            rows("1 1 1 1").replace("\"id\": 3", "\"id\": \"0\""),
            "line 4 repeats the id of line 1",
        ),
        ("a.jsonl", rows("1 1 1 0,\"accuracy\":1"), "line 4: it stands twice"),
        ("a.json", "[1, 0, 1, 1]".to_owned(), "a row must be an object"),
        (
            "a.json",
            r#"{"format": "plimsoll-generic-v2", "rows": []}"#.to_owned(),
            "is not \"plimsoll-generic-v1\"",
        ),
    ] {
        let outcome = attest(&seal("a"), name, &text);
        assert!(outcome.contains(cause), "{text}\n{outcome}");
    }
}

#[test]
fn three_digits_after_a_mark_are_a_fraction_when_other_cells_say_so() {
    for text in [
        "id;accuracy\n1;1,250\n2;0,75\n3;1\n4;1\n",
        "id;x;accuracy\n1;0,5;1,250\n2;0;1,750\n3;0;1\n4;0;0\n",
        "accuracy\n1.250\n1.750\n1\n0\n",
    ] {
        assert_eq!(attest(&seal("a"), "a.csv", text), "PASS 1.000000 4", "{text}");
    }
}

#[test]
fn an_unscored_row_is_never_dropped_in_silence() {
    let excluding = with(ruled("acc.pass_rate >= 0.75"), "/exclusions", json!(["errors"]));
    for blank in ["", "#N/A", "#DIV/0!", "NaN", "-inf"] {
        let text = format!("id,accuracy\n1,1\n2,true\n3,{blank}\n4,FALSE\n");
        assert_eq!(attest(&seal("a"), "a.csv", &text), "INVALID 0.666667 3", "{blank}");
        assert_eq!(attest(&excluding, "a.csv", &text), "FAIL 0.666667 3 0.500000", "{blank}");
    }
    for text in ["accuracy\n1\n1\n\"\"\n0\n", "q,accuracy,error\na,1,\nb,1,\nc,,timeout\nd,0,\n"] {
        assert_eq!(attest(&excluding, "a.csv", text), "FAIL 0.666667 3 0.500000", "{text}");
    }
    assert_eq!(attest(&seal("a"), "a.jsonl", rows("null -Infinity NaN \"\"")), "INVALID 0");
    assert!(attest(&excluding, "a.jsonl", rows("1 1 1 0.5")).contains("has no pass_rate"));
}

#[test]
fn all_ten_aggregates_are_exact() {
    let names = ["median", "min", "max", "p10", "p50", "p90", "p95", "count", "pass_rate"];
    let all = ruled(&names.map(|name| format!("acc.{name} >= 0")).join(" AND "));
    assert_eq!(
        attest(&all, "a.jsonl", rows("1 0 0 1")),
        "PASS 0.500000 0.000000 0.000000 1.000000 0.000000 0.000000 1.000000 1.000000 4 0.500000"
    );
    // In binary64 these are all 0.7499995, which would round up and pass.
    assert_eq!(
        attest(&seal("a"), "a.jsonl", rows(&["0.74999949999999999999"; 4].join(" "))),
        "FAIL 0.749999 4"
    );
}

#[test]
fn the_seals_name_wins_over_its_id() {
    assert_eq!(
        attest(&seal("a"), "a.csv", "acc,Accuracy\n1,0\n1,0\n1,0\n1,0\n"),
        "FAIL 0.000000 4"
    );
}

#[test]
fn another_harness_version_is_logged_as_invalid_with_no_results() {
    let file = json!({"format": "plimsoll-generic-v1", "harness_version": "1.1", "rows": vec![json!({"metrics": {"acc": "1"}}); 4]});
    assert_eq!(attest(&seal("a"), "a.json", file.to_string()), "INVALID ");
}

#[test]
fn results_lists_every_numeric_column() {
    let user = User::default();
    user.copy(&repository().join("tests/fixtures/parquet"));
    let listed = user.json("results scores.parquet --precision 12", 0);
    assert_eq!(each(&listed["metrics"], "name"), "correct loss judge");
    assert_eq!(each(&listed["metrics"], "mean"), "0.750000000000 0.200000000000 2.500002500000");
    assert_eq!(
        (each(&listed["metrics"], "evaluated"), each(&listed["without_scores"], "name")),
        ("4 3 4".into(), "output".into())
    );
    assert!(user.run("results scores.parquet").stdout.contains("loss: 3 of 4 rows scored"));
}
