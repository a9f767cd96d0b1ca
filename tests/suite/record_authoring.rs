//! `record new`, `add` and `check`, with no log.

use std::{fs, os::unix::fs::PermissionsExt};

use plimsoll_tests::{
    Ran, User, program,
    records::{NULL, read, with_plan},
    repository,
};
use serde_json::{Value, json};

use crate::each;

/// A user whose record `r.json` has these events after its registration.
fn authored(additions: &[&str]) -> User {
    let user = with_plan(User::default(), &[]);
    user.json("record new plan.yaml --out r.json", 0);
    for addition in additions {
        user.json(&format!("record add r.json {addition}"), 0);
    }
    user
}

/// Asserts the rules for which an addition is refused, and that the file stays as it was.
#[track_caller]
fn refused(user: &User, addition: &str, rules: &str) {
    let before = user.read("r.json");
    assert_eq!(
        each(&user.json(&format!("record add r.json {addition}"), 2)["violations"], "rule"),
        rules
    );
    assert_eq!(user.read("r.json"), before);
}

fn example(name: &str) -> (Value, String) {
    let user = User::default();
    let path = format!(
        "{}:{}",
        program("plimsoll").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let ran = Ran::of(
        user.program(&repository().join(format!("examples/evidence/{name}.sh"))).env("PATH", path),
    );
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    (user.json(&format!("record check {name}.record.json"), 0), ran.stderr + &ran.stdout)
}

#[test]
fn the_underpowered_example_conforms_and_excludes_nothing() {
    let (report, shown) = example("underpowered-null");
    assert_eq!(
        ["state", "conformance", "admissibility", "outcome"].map(|it| &report[it]),
        ["inadmissible", "pass", "fail", "null"]
    );
    assert_eq!(report["exclusions"], json!([]));
    assert!(
        shown.contains("[I3]") && shown.contains("power needs power >= 0.9, measured 0.1821"),
        "{shown}"
    );
}

#[test]
fn the_powered_example_retires_only_after_its_verifier_signs() {
    let (report, shown) = example("powered-exclusion");
    assert_eq!([&report["state"], &report["governance"]], ["retired", "retired"]);
    for part in ["[I6]", "[ROLE]", "confirmed by an independent party: auditor"] {
        assert!(shown.contains(part), "{part}\n{shown}");
    }
}

#[test]
fn the_published_schema_is_the_generated_one_and_takes_what_is_written() {
    let user =
        authored(&[&format!("result {NULL} --evidence counts.csv"), "evaluation", "exclusion"]);
    let published = fs::read_to_string(repository().join("docs/record.schema.json")).unwrap();
    assert_eq!(
        user.run("record schema").stdout,
        published,
        "run: plimsoll record schema > docs/record.schema.json"
    );
    assert!(jsonschema::is_valid(
        &published.parse().unwrap(),
        &user.read("r.json").parse().unwrap()
    ));
}

#[test]
fn a_faulty_plan_is_reported_by_line_and_writes_nothing() {
    for (old, new, rule, shown) in [
        ("size <= 0.05", "sise <= 0.05", "REFERENCE", "sise"),
        ("size <= 0.05", "size != 0.05", "enum", "expected `<`"),
        ("power: {theta: 0.55..1}", "power: {theta: 0.55..2}", "REGION", "not within `search`"),
        ("affiliation: audit-office", "affiliation: lab", "I6", "differ in affiliation"),
        ("auditor.pub", "missing.pub", "public_key", "or a file that holds one"),
        ("the p-value}", "the p-value, authoritative: no}", "I4 I4", "may decide nothing"),
        ("  scope:", "  scoep:", "unknown_member required", "did you mean `scope`"),
    ] {
        let user = with_plan(User::default(), &[(old, new)]);
        let violations = &user.json("record new plan.yaml --out r.json", 2)["violations"];
        let mut rules: Vec<_> = each(violations, "rule").split(' ').map(str::to_owned).collect();
        rules.sort_by_key(|it| it == "required");
        assert_eq!(rules.join(" "), rule);
        assert!(violations[0]["line"].as_u64() > Some(2));
        assert!(user.run("record new plan.yaml").stderr.contains(shown), "{shown}");
        assert!(!user.path("r.json").exists());
    }
    authored(&[]).refused("record new plan.yaml --out r.json", "exists, and is not replaced");
}

#[test]
fn a_design_that_can_exclude_nothing_is_told_so_at_once() {
    let user = with_plan(
        User::default(),
        &[("power >= 0.9", "power > .9"), ("size <= 0.05", "size <= 5e-8")],
    );
    assert!(
        user.run("record new plan.yaml --out r.json")
            .stdout
            .contains("can exclude nothing: an exclusion needs a binding power gate")
    );
    assert_eq!(
        user.json("record check r.json", 0)["gates"][0]["criterion"]["threshold"],
        "0.00000005"
    );
}

#[test]
fn a_plan_hashes_its_files_and_names_no_folder() {
    let artifacts = "artifacts:\n  - {path: docs/the plan.txt, role: registration}\ngovernance:";
    let user =
        with_plan(User::default(), &[("governance:", artifacts), ("prospective", "transcribed")]);
    user.write("docs/the plan.txt", "abc");
    user.write("plan.yaml", format!("\u{feff}{}", user.read("plan.yaml").replace('\n', "\r\n")));
    user.json("record new plan.yaml --out r.json", 0);
    let record: Value = user.read("r.json").parse().unwrap();
    let digest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(
        record["artifacts"],
        json!([{"artifact_id": "the-plan.txt", "role": "registration", "digest": digest, "size": 3, "media_type": "text/plain"}])
    );
    assert_eq!(record["registered_procedure"]["artifacts"], json!(["the-plan.txt"]));
}

#[test]
fn an_event_that_would_break_a_rule_is_refused_and_leaves_no_trace() {
    let user = authored(&[]);
    refused(&user, "evaluation", "STATE");
    refused(&user, "exclusion", "I3 STATE");
    refused(&user, "retirement", "D5 STATE");
    // The artifact that came first is not kept either.
    refused(&user, "result size= power= p= powr=0.9 --evidence counts.csv", "REFERENCE");
    refused(&user, "result size= p= power=95 --evidence counts.csv", "I3");
    refused(&user, "withdrawal --reason none --key auditor.pem", "ROLE");
    user.json("keygen --key stranger.pem", 0);
    refused(&user, "note hello --key stranger.pem", "ACTOR");
    user.write("summary.txt", "a model's reading");
    user.json("record add r.json artifact summary.txt --role automated_interpretation", 0);
    user.write("copy.txt", "a model's reading");
    refused(&user, "result size= power= p=1 --evidence copy.txt", "D4");
    user.write("x.yaml", "org.example.x: {critical: true, value: 1}");
    refused(&user, "note hello --extensions x.yaml", "unsupported");

    user.refused("record add r.json result p=0.1", "needs --evidence");
    user.refused(
        "record add r.json result size=0 power=1 --evidence counts.csv",
        "p decides something",
    );
    user.refused("record add r.json result p=0,1 --evidence counts.csv", "p: expected a decimal");
    user.refused("record add r.json result p=0.1 p=0.2 --evidence counts.csv", "p is given twice");
    user.refused("record add r.json result p=0.1 --evidence nothing.csv", "nothing.csv");
    user.write("r.json", user.read("r.json").replace("\"registered\"", "\"admissible\""));
    refused(&user, "note hello", "PROJECTION");
}

#[test]
fn evidence_is_cited_by_its_bytes_even_when_a_name_is_used_again() {
    let user = authored(&[
        "result size= power= p=1e-3 --evidence counts.csv",
        "result size= power= p= --evidence ./counts.csv",
    ]);
    user.write("counts.csv", "pairs,wins\n2000,1100\n");
    user.json("record add r.json result size= power= p= --evidence counts.csv", 0);
    let record: Value = user.read("r.json").parse().unwrap();
    assert_eq!(each(&record["artifacts"], "artifact_id"), "counts.csv counts.csv:2");
    assert_eq!(record["events"][2]["payload"]["measurements"], json!({"p": "0.001"}));
    assert_eq!(record["events"][5]["payload"]["evidence"], json!(["counts.csv:2"]));
    let report = user.json("record check r.json --artifact counts.csv:2=counts.csv", 0);
    assert_eq!(
        (&report["artifacts"], &*each(&report["files"], "status")),
        (&json!("partly_checked"), "not_checked pass")
    );
    assert_eq!(
        user.json("record check r.json --artifact counts.csv=counts.csv", 2)["artifacts"],
        "fail"
    );
}

#[test]
fn every_other_kind_of_event_is_composed() {
    let user = authored(&[
        &format!("result {NULL} --evidence counts.csv"),
        "evaluation",
        "exclusion --region theta=0.6..0.7 --region theta=1",
    ]);
    let view = "description: phi = theta - 0.5\nparameters: [{parameter_id: phi, description: the excess}]\npredictions:\n  - {probe_id: chance, observable: share of wins, at: {phi: 0}, value: 0.50}\n  - {probe_id: claimed, observable: share of wins, at: {phi: 0.05}, value: 0.55}\n";
    user.write("view.yaml", view.replace("0.55}", "0.56}"));
    refused(&user, "reparameterization view.yaml", "I5");
    user.write("view.yaml", view.replace("at:", "att:"));
    user.refused(
        "record add r.json reparameterization view.yaml",
        "view.yaml: line 4: /predictions/0/att",
    );
    user.write("view.yaml", view);
    user.write("x.yaml", "org.example.funding: {critical: false, value: [1.5, 1.50, 007, 12e34, 9007199254740993, true]}");
    for addition in [
        "reparameterization view.yaml",
        "artifact plan.yaml --role code --id plan --locator /etc/passwd",
        "valuation useful --extensions x.yaml",
        "verification disputed --evidence plan --key auditor.pem",
    ] {
        user.json(&format!("record add r.json {addition}"), 0);
    }
    let report = user.json("record check r.json", 0);
    assert_eq!(
        ["state", "valuation", "governance", "artifacts"].map(|it| &report[it]),
        ["excluded", "declared", "disputed", "not_checked"]
    );
    assert_eq!(
        report["exclusions"][0]["region"],
        json!([{"theta": {"min": "0.6", "max": "0.7"}}, {"theta": {"min": "1", "max": "1"}}])
    );
    assert_eq!(
        user.read("r.json").parse::<Value>().unwrap()["valuation"]["extensions"]["org.example.funding"]
            ["value"],
        json!([1.5, "1.50", "007", "12e34", "9007199254740993", true])
    );
    refused(&user, "withdrawal --reason regret", "STATE");
}

#[test]
fn a_child_takes_its_lineage_and_version_from_its_parent() {
    let user = authored(&[]);
    let plan = user
        .read("plan.yaml")
        .replace("claim:\n", "claim:\n  parent: r.json\n")
        .replace("prompt-preference", "next");
    user.write("same.yaml", plan.replace("planned_attempts: 1", "planned_attempts: 2"));
    user.write("changed.yaml", plan.replace("55%", "60%"));
    assert_eq!(user.json("record new same.yaml --out same.json", 0)["claim"]["version"], 1);
    let claim = &user.json("record new changed.yaml --out changed.json", 0)["claim"];
    assert_eq!((&claim["claim_id"], &claim["version"]), (&json!("prompt-preference"), &json!(2)));
    assert_eq!(user.json("record check changed.json", 0)["lineage"], "unresolved");

    user.refused(
        "record add same.json supersession changed.json --reason sharper",
        "does not follow this record",
    );
    assert_eq!(
        user.json("record add r.json supersession changed.json --reason sharper", 0)["state"],
        "superseded"
    );
    assert_eq!(user.json("record check changed.json --parent r.json", 0)["lineage"], "pass");
    assert_eq!(user.json("record check changed.json --parent same.json", 2)["lineage"], "fail");

    user.write("quiet.yaml", user.read("plan.yaml").replace("55%", "60%"));
    user.json("record new quiet.yaml --out quiet.json", 0);
    assert_eq!(
        each(&user.json("record check quiet.json --with r.json", 2)["violations"], "rule"),
        "I5"
    );

    // A log finds the parent by itself.
    user.json("record publish r.json", 0);
    assert_eq!(user.json("record check changed.json", 0)["lineage"], "pass");
}

#[test]
fn copies_heads_and_trust_files_are_taken_as_people_save_them() {
    let user = authored(&[]);
    user.write("old.json", format!("\u{feff}{}", user.read("r.json").replace('\n', "\r\n")));
    let head =
        user.json("record add r.json note more", 0)["head"].as_str().unwrap()[7..].to_uppercase();
    assert_eq!(
        user.json(&format!("record check r.json --head {head}"), 0)["freshness"],
        "anchored"
    );
    assert_eq!(
        user.json(&format!("record check old.json --head {head}"), 2)["violations"][0]["rule"],
        "CHECKPOINT"
    );
    assert_eq!(
        user.json("record check r.json --with old.json", 0)["copies"][0]["relation"],
        "extension"
    );
    assert_eq!(
        user.json("record check old.json --with r.json", 2)["copies"][0]["relation"],
        "prefix"
    );

    let lab = read(&user, "r.json").registration().actors[0].public_key;
    let entry = |roles| format!("- {{public_key: \"{lab}\", party: Lab, roles: [{roles}]}}\n");
    user.write("actors.yaml", entry("claimant, operator, evaluator, steward"));
    assert_eq!(user.json("record check r.json --actors actors.yaml", 0)["identity"], "trusted");
    user.write("actors.yaml", entry("claimant"));
    assert_eq!(user.json("record check r.json --actors actors.yaml", 2)["identity"], "fail");
    user.write("actors.yaml", entry("claimant") + &entry("steward"));
    user.refused("record check r.json --actors actors.yaml", "line 2: /1/public_key: repeats");
}

#[test]
fn additions_at_once_all_land_and_the_file_keeps_its_mode_and_its_link() {
    let user = authored(&[]);
    fs::set_permissions(user.path("r.json"), fs::Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink("r.json", user.path("link.json")).unwrap();
    std::thread::scope(|scope| {
        for name in ["r", "link"].repeat(4) {
            let user = &user;
            scope.spawn(move || user.json(&format!("record add {name}.json note {name}"), 0));
        }
    });
    assert_eq!(read(&user, "r.json").events().len(), 9);
    assert_eq!(user.path("r.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(user.path("link.json").is_symlink());
}

#[test]
fn a_records_text_cannot_steer_the_terminal() {
    let user = with_plan(
        User::default(),
        &[("A made-up study, to show the format.", "\"\\e[2J\\n  truth  proven\"")],
    );
    user.json("record new plan.yaml --out r.json", 0);
    assert_eq!(user.run("record add r.json note \u{1b}]0;x\u{7}\u{202e}").code, 0);
    let shown = user.run("record check r.json").stdout;
    assert!(
        !shown.contains(['\u{1b}', '\u{7}', '\u{202e}']) && !shown.contains("\n  truth  proven"),
        "{shown}"
    );
}
