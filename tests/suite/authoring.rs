//! Writing a pre-registration: conveniences, mistakes, `init` and the schema.

use plimsoll_tests::{User, documents::with, repository};
use serde_json::{Value, json};

fn quickstart() -> User {
    let user = User::default();
    user.copy(&repository().join("examples/quickstart"));
    user
}

/// Checks the example with each `old` replaced by its `new`.
fn edited(edits: &[(&str, &str)], code: i32) -> Value {
    let user = quickstart();
    let text = edits.iter().fold(user.read("prereg.yaml"), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    });
    user.write("prereg.yaml", text);
    user.json("check prereg.yaml", code)
}

#[test]
fn conveniences_never_reach_the_seal_and_scalars_keep_their_text() {
    let (user, seal) = (
        quickstart(),
        edited(&[("version: 1.0", "version: 1.10"), ("english-plurals", "no")], 0)["document"]
            .clone(),
    );
    assert_eq!(
        (&seal["harness"]["version"], &seal["subject"]["name"], &seal["metrics"][0]["name"]),
        (&json!("1.10"), &json!("no"), &json!("exact"))
    );
    assert_eq!(
        (&seal["decision_rule"]["threshold"], &seal["decision_rule"]["comparison"]),
        (&json!("0.80"), &json!(">="))
    );
    let dataset = user.json("hash --dataset nouns.csv", 0);
    assert_eq!(
        seal["dataset"],
        json!({"sha256": dataset["digest"], "n": 40, "sampling": "other", "held_out": false})
    );
    assert_eq!(
        seal["subject"]["system_under_test"]["prompt_sha256"],
        user.json("hash --text rules.txt", 0)["digest"]
    );
    user.write("strict.json", with(seal, "/dataset/path", json!("nouns.csv")).to_string());
    assert_eq!(user.json("check strict.json", 2)["violations"][0]["path"], "/dataset/path");
}

#[test]
fn files_saved_on_windows_give_the_same_seal() {
    let user = quickstart();
    let clean = user.json("check prereg.yaml", 0)["digest"].clone();
    for name in ["prereg.yaml", "rules.txt", "settings.txt", "nouns.csv", "src/main.rs"] {
        user.write(name, format!("\u{feff}{}", user.read(name).replace('\n', "\r\n")));
    }
    assert_eq!(user.json("check prereg.yaml", 0)["digest"], clean);
    user.write("rules.txt", b"caf\xe9");
    user.refused("check prereg.yaml", "rules.txt: the text is not UTF-8");
}

#[test]
fn a_configuration_is_hashed_as_its_value_in_any_syntax() {
    let user = User::default();
    user.write("a.json", r#"{"stop": ["no"], "model": {"temperature": 0.50, "n": 2}}"#);
    user.write("b.YML", "model: {n: 2.0, temperature: .5} # tuned\nstop: [no]\n");
    user.write("c.toml", "stop = ['no']\n[model]\ntemperature = 5e-1\nn = 2\n");
    let digests =
        ["a.json", "b.YML", "c.toml"].map(|name| user.json(&format!("hash --json-doc {name}"), 0));
    assert!(digests.iter().all(|digest| *digest == digests[0]));
    assert_ne!(user.json("hash --text a.json", 0), digests[0]);
    user.refused("hash a.json", "unexpected argument");
}

#[test]
fn each_mistake_is_reported_with_its_line_and_the_nearest_name() {
    let user = quickstart();
    let edits = [
        ("prompt_path", "promt_path"),
        ("held_out: false", "held_out: maybe"),
        ("AND overlap.", "AND overlpa."),
        ("planned_attempts", "planed_attempts"),
    ];
    user.write(
        "prereg.yaml",
        edits.iter().fold(user.read("prereg.yaml"), |text, (old, new)| text.replace(old, new)),
    );
    let ran = user.run("check prereg.yaml");
    assert_eq!(ran.code, 2);
    for expected in [
        "prereg.yaml:8: /subject/system_under_test/promt_path: unknown member; did you mean `prompt_path`?",
        "prereg.yaml:14: /dataset/held_out: expected true or false",
        "prereg.yaml:30: /decision_rule/expression: column 24: names no id in `metrics`; did you mean `overlap`?",
        "      exact.mean >= 0.80 AND overlpa.p10 >= 0.5\n                             ^\n",
        "prereg.yaml:34: /planed_attempts: unknown member; did you mean `planned_attempts`?",
    ] {
        assert!(ran.stderr.contains(expected), "{expected}\n{}", ran.stderr);
    }
    for (edit, rule, line) in [
        (("  precision: 4", "  precision: 4\n  comparison: >="), "yaml", 33),
        (("  precision: 4", "  precision: 4\n  precision: 5"), "duplicate_member", 33),
        (("  precision: 4", "  precision: 4\n  threshold: 0,8"), "decimal", 33),
        (("  sampling", "  n: 41\n  sampling"), "file_mismatch", 13),
        (("created_at: 2027-01-02T00:00:00Z", "created_at: 2027-01-02"), "time", 2),
    ] {
        let violations = &edited(&[edit], 2)["violations"];
        assert_eq!(
            (&violations[0]["rule"], &violations[0]["line"], violations.get(1)),
            (&json!(rule), &json!(line), None)
        );
    }
}

#[test]
fn a_dataset_may_be_several_files() {
    let user = quickstart();
    let (clean, nouns) =
        (user.json("check prereg.yaml", 0)["digest"].clone(), user.read("nouns.csv"));
    let (first, rest) = nouns.split_at(nouns.find("knife").unwrap());
    user.write("parts/a.csv", first);
    user.write("parts/b.csv", format!("singular,plural\n{rest}"));
    user.write("parts/._a.csv", b"\0\x05\x16\x07\xff");
    let with_path = |path| {
        user.write(
            "parts.yaml",
            user.read("prereg.yaml").replace("path: nouns.csv", &format!("path: {path}")),
        )
    };
    for path in ["parts/*.csv", "[parts/b.csv, parts/a.csv]"] {
        with_path(path);
        assert_eq!(user.json("check parts.yaml", 0)["digest"], clean);
    }
    for (path, cause) in
        [("[parts/*.csv, parts/a.csv]", "named twice"), ("parts/*.tsv", "no file matches")]
    {
        with_path(path);
        user.refused("check parts.yaml", cause);
    }
}

#[test]
fn a_draft_takes_names_from_a_pilot_and_cannot_be_sealed_unfinished() {
    let user = quickstart();
    user.copy(&repository().join("tests/fixtures"));
    user.json("init --from lm-eval --out draft.yaml", 0);
    user.refused("init --out draft.yaml", "exists");
    let draft = user.read("draft.yaml");
    let open: Vec<_> = (1..)
        .zip(draft.lines())
        .filter(|(_, line)| line.contains("# FILL IN"))
        .map(|(number, _)| number.to_string())
        .collect();
    assert_eq!(
        crate::each(&user.json("check draft.yaml", 2)["violations"], "line"),
        open.join(" ")
    );

    let fill = |line: &str| match line.split_once(":  # FILL IN").map(|(name, _)| name) {
        None => line.to_owned(),
        Some(name @ "  held_out") => format!("{name}: true"),
        Some(name @ "  expression") => format!("{name}: carrying_exact_match.mean > 0.5"),
        Some(name) => format!("{name}: nouns.csv"),
    };
    user.write("draft.yaml", draft.lines().map(fill).collect::<Vec<_>>().join("\n"));
    let seal = &user.json("check draft.yaml", 0)["document"];
    let named = [
        "/harness/tool",
        "/harness/version",
        "/subject/system_under_test/model",
        "/metrics/0/name",
    ]
    .map(|it| seal.pointer(it).unwrap());
    assert_eq!(named, ["lm-eval", "0.4.13", "canned-v1", "carrying/exact_match"]);
}

#[test]
fn the_shipped_schema_is_the_codes_and_agrees_with_check() {
    let user = quickstart();
    let schema = user.json("schema", 0);
    let shipped = std::fs::read_to_string(repository().join("docs/prereg.schema.json")).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&shipped).unwrap(),
        schema,
        "run: plimsoll schema > docs/prereg.schema.json"
    );

    let validator = jsonschema::validator_for(&schema).unwrap();
    let authored = json!({
        "created_at": "2027-01-02T00:00:00Z",
        "subject": {"name": "n", "system_under_test": {"model": "m", "prompt_path": "rules.txt", "config_path": "rules.txt"}},
        "dataset": {"path": ["nouns.csv"], "header": true, "sampling": "other", "held_out": true},
        "harness": {"tool": "t", "version": 1.5, "config_path": "rules.txt"},
        "metrics": [{"id": "a", "name": "A", "definition_uri": "u", "direction": "lower_is_better"}],
        "decision_rule": {"expression": "a.max < 1", "primary_metric": "a", "threshold": 1, "comparison": "<", "precision": 2},
        "exclusions": ["none"], "planned_attempts": 1, "analysis_plan": "p",
    });
    let lacking = plimsoll_tests::documents::pointers(&authored)
        .into_iter()
        .map(|it| plimsoll_tests::documents::without(authored.clone(), &it));
    for document in
        lacking.chain([authored.clone(), with(authored.clone(), "/dataset/rows", json!(1))])
    {
        user.write("any.yaml", document.to_string());
        assert_eq!(
            validator.is_valid(&document),
            user.run("check any.yaml").code == 0,
            "{document}"
        );
    }
}
