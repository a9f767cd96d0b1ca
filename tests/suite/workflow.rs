//! The commands, as people and pipelines use them.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio, thread};

use plimsoll_tests::{
    Process, Proxy, Ran, Registry, User,
    documents::{hash, key, seal, superseding, with},
    program, repository,
};
use serde_json::json;

use crate::{each, rows, sealed};

const RUN: &str = "run seal.json --results out.jsonl -- cp passing.jsonl out.jsonl";

fn prepared(user: User) -> User {
    user.write("seal.json", seal("claim").to_string());
    user.write("passing.jsonl", rows("1 1 1 0"));
    user
}

#[test]
fn the_quickstart_passes_and_then_counts_a_second_attempt() {
    let user = User::default().set("CI", "true");
    user.copy(&repository().join("examples/quickstart"));
    let line = format!(
        "--home home run prereg.yaml --results home/results.jsonl -- {} home/results.jsonl",
        program("quickstart").display()
    );
    let (first, second) = (user.run(&line), user.run(&line));
    assert_eq!((first.code, second.code), (0, 0), "{first:?}");
    for expected in [
        "PASS  english-plurals, attempt 2",
        "met      exact.mean >= 0.80  is 0.8500",
        "Earlier   #1 PASS",
        ".receipt.json (verified)",
        "convinces no one else",
    ] {
        assert!(second.stdout.contains(expected), "{}", second.stdout);
    }
}

#[test]
fn runners_that_share_only_a_key_and_a_registry_count_as_one() {
    let registry = Registry::start(1);
    let runner =
        || prepared(User::of(&registry, &key(1)).set("PLIMSOLL_LOG_KEY", "").set("CI", "true"));
    let (first, second) = (runner().json(RUN, 0), runner().json(RUN, 0));
    assert_eq!(
        (&first["attempt"], &second["attempt"], &first["seal_hash"]),
        (&json!(1), &json!(2), &second["seal_hash"])
    );
    assert_eq!(second["log"]["vouched_by"], "nobody");
}

#[test]
fn the_exit_code_is_the_verdict() {
    let user = sealed(&seal("claim"));
    for (attempt, (values, code, verdict)) in (1..).zip([
        ("1 0 0 0", 1, "FAIL"),
        ("1 1 1", 2, "INVALID"),
        ("1 1 1 NaN", 2, "INVALID"),
        ("1 1 1 0", 0, "PASS"),
    ]) {
        user.write("results.jsonl", rows(values));
        let output = user.json("attest seal.json results.jsonl --out receipt.json", code);
        assert_eq!((&output["verdict"], &output["attempt"]), (&json!(verdict), &json!(attempt)));
        assert_eq!(output["reasons"].as_array().unwrap().is_empty(), verdict != "INVALID");
    }
    user.write("results.jsonl", &rows("1 1 1 1")[..60]);
    user.refused("attest seal.json results.jsonl", "truncated");
    assert_eq!(
        each(&user.json("verify receipt.json", 0)["attempts"], "verdict"),
        "FAIL INVALID INVALID PASS"
    );
    user.refused("attest", "required arguments");
    user.refused("attest nothing results.jsonl", "neither a file nor a digest");
}

#[test]
fn a_dry_run_logs_nothing_and_shows_no_value() {
    let user = sealed(&seal("claim"));
    for (values, code) in [("0.125 0 0 0", 0), ("1 1 1 1", 0), ("1 1", 2)] {
        user.write("results.jsonl", rows(values));
        let output = user.json("attest seal.json results.jsonl --dry-run", code);
        assert!(
            output.get("verdict").is_none()
                && output.get("results").is_none()
                && output["fits"] == (code == 0)
        );
    }
    assert_eq!(user.json("history seal.json", 0)["attempts"], json!([]));
}

#[test]
fn run_attests_what_the_command_wrote_and_nothing_else() {
    let user = prepared(User::default()).set("PLIMSOLL_KEY", &key(1).to_pem());
    let missing =
        Ran::of(user.command("run seal.json --results out.jsonl").args(["--", "no-such-command"]));
    assert!(missing.code == 3 && !user.path(".plimsoll/log").exists());
    let failing = "run seal.json --results out.jsonl -- echo noise; test -z \"$PLIMSOLL_KEY\" && cp passing.jsonl out.jsonl; exit 7";
    assert_eq!(user.json(failing, 0)["attempt"], 1);
    user.refused("run seal.json --results out.jsonl -- chmod a+x out.jsonl", "left from before");
    user.refused("run seal.json --results absent.jsonl -- true", "did not write it");
    let history = user.json("history seal.json", 0);
    assert_eq!(each(&history["attempts"], "attempt"), "1");
    assert!(
        each(&history["disclosures"], "message").contains("2 runs were started and not attested")
    );
}

#[test]
fn a_run_counts_even_if_another_attestation_has_closed_its_start() {
    let user = prepared(User::default());
    user.json(RUN, 0);
    user.write("other.jsonl", rows("1 1 1 1"));
    let interrupted = RUN.replace(
        "-- ",
        &format!("-- {} attest seal.json other.jsonl; ", program("plimsoll").display()),
    );
    assert_eq!(user.json(&interrupted, 0)["attempt"], 3);
    assert!(
        each(&user.json(RUN, 0)["disclosures"], "message")
            .contains("recurs, byte for byte, in attempt 4")
    );
}

#[test]
fn a_receipt_never_replaces_what_the_command_wrote() {
    let user = prepared(User::default());
    user.refused(&RUN.replace(" -- ", " --out out.jsonl -- "), "cannot be the results");
    assert_ne!(
        user.json(&RUN.replace(" -- ", " --out ./out.jsonl -- "), 0)["receipt"],
        "./out.jsonl"
    );
    assert_eq!(user.read("out.jsonl"), user.read("passing.jsonl"));
}

#[test]
fn in_a_folder_run_takes_the_one_run_that_is_new() {
    let user = prepared(User::default());
    user.write("logs/old.jsonl", rows("0 0 0 0"));
    assert_eq!(
        user.json(
            "run seal.json --results logs -- mkdir logs/x; cp passing.jsonl logs/x/new.jsonl",
            0
        )["verdict"],
        "PASS"
    );
    user.refused("run seal.json --results logs -- cp passing.jsonl logs/a.jsonl; cp passing.jsonl logs/b.jsonl", "2 runs are there");
}

#[test]
fn commands_take_turns_at_the_embedded_log_and_run_does_not_hold_it() {
    let user = prepared(User::default());
    // Each evaluation uses the log itself, and ends only when all four are under way.
    let line = |n| {
        let wait =
            "for i in $(seq 1200); do [ $(ls ready.* | wc -l) = 4 ] && break; sleep 0.05; done";
        let nested =
            format!("{} history seal.json --out nested{n}.json", program("plimsoll").display());
        format!(
            "run seal.json --results {n}.jsonl -- {nested} && touch ready.{n} && {wait}; [ $i != 1200 ] && cp passing.jsonl {n}.jsonl"
        )
    };
    let mut attempts = thread::scope(|scope| {
        let user = &user;
        [0, 1, 2, 3]
            .map(|n| scope.spawn(move || user.json(&line(n), 0)["attempt"].as_u64().unwrap()))
            .map(|it| it.join().unwrap())
    });
    attempts.sort_unstable();
    assert_eq!(attempts, [1, 2, 3, 4]);
}

#[test]
fn a_served_home_is_a_registry_and_still_works_for_its_owner() {
    let owner = prepared(User::default());
    let mut server =
        Process::start(&mut owner.command("serve --listen 127.0.0.1:0"), owner.path("serve.log"))
            .unwrap();
    assert_eq!(owner.json(RUN, 0)["attempt"], 1);
    let mut colleague =
        prepared(User::default()).set("PLIMSOLL_KEY", &owner.read(".plimsoll/key.pem"));
    for (name, value) in server
        .log()
        .lines()
        .filter(|line| line.starts_with("PLIMSOLL_"))
        .filter_map(|line| line.split_once('='))
    {
        colleague = colleague.set(name, value);
    }
    let second = colleague.json(RUN, 0);
    assert_eq!((&second["attempt"], &second["log"]["vouched_by"]), (&json!(2), &json!("operator")));
    assert!(server.terminate().success());
    assert_eq!(owner.json(RUN, 0)["attempt"], 3);
}

#[test]
fn an_edited_claim_must_supersede_or_take_a_new_name() {
    let (old, user) = (seal("claim"), sealed(&seal("claim")));
    let seal_file = |document: &serde_json::Value| user.write("new.json", document.to_string());
    assert_eq!(user.json("seal seal.json", 0)["duplicate"], true);
    seal_file(&with(old.clone(), "/planned_attempts", json!(4)));
    user.refused("seal new.json", &format!("seal_hash: {}", hash(&old)));
    user.refused("history new.json", "never sealed or published there, or its files have changed");
    let second = superseding("claim", &old);
    seal_file(&second);
    user.json("seal new.json", 0);
    seal_file(&with(second.clone(), "/planned_attempts", json!(4)));
    user.refused("seal new.json", &format!("seal_hash: {}", hash(&second)));
    seal_file(&superseding("claim", &seal("never logged")));
    user.refused("seal new.json", "which is not in the log");
    seal_file(&superseding("claim", &second));
    user.json("seal new.json", 0);
}

#[test]
fn a_lost_reply_makes_one_attempt() {
    let registry = Registry::start(1);
    let proxy = Proxy::to(&registry.validators[0].address);
    let user = prepared(User::of(&registry, &key(1))).set("PLIMSOLL_REGISTRY", &proxy.url);
    let unsent = || fs::read_dir(user.path(".plimsoll/unsent")).map_or(0, Iterator::count);
    proxy.lose_replies(2);
    let first = user.json(RUN, 0);
    assert_eq!((&first["attempt"], &first["duplicate"], unsent()), (&json!(1), &json!(false), 0));

    // Now the client is killed while it still waits. Whether or not its attestation arrived, the
    // next command sends it first.
    proxy.lose_replies(usize::MAX);
    let mut killed = user.command(RUN).stderr(Stdio::null()).spawn().unwrap();
    let saved = || {
        fs::read_dir(user.path(".plimsoll/unsent"))
            .unwrap()
            .any(|it| it.unwrap().path().extension().is_some())
    };
    while !saved() {
        assert!(killed.try_wait().unwrap().is_none());
        thread::yield_now();
    }
    killed.kill().and_then(|()| killed.wait()).unwrap();
    proxy.lose_replies(0);
    let third = user.json(RUN, 0);
    assert_eq!(
        (&third["attempt"], each(&third["disclosures"], "kind"), unsent()),
        (&json!(3), "multiple_attempts".into(), 0)
    );
}

#[test]
fn a_key_is_made_only_where_it_can_do_no_harm() {
    let registry = Registry::start(1);
    let user = prepared(User::of(&registry, &key(1)).set("PLIMSOLL_KEY", ""));
    user.refused("seal seal.json", "plimsoll keygen");
    let public_key = user.json("keygen", 0)["public_key"].clone();
    assert_eq!(
        fs::metadata(user.path(".plimsoll/key.pem")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    user.refused("keygen", "a key is there already");
    assert!(user.run("seal seal.json").stdout.contains(public_key.as_str().unwrap()));

    let runner = prepared(User::default().set("CI", "true"));
    runner.refused("seal seal.json", "every run in the embedded log would be attempt 1");
    assert!(!runner.path(".plimsoll").exists());
}

#[test]
fn nothing_is_logged_where_it_was_not_meant_to_be() {
    let (registry, other) = (Registry::start(1), Registry::start(0));
    let user = prepared(User::of(&registry, &key(1)));
    user.refused(
        &format!("seal seal.json --log-key {}", other.log_key),
        "no trusted key signed it",
    );
    user.refused("seal seal.json --out passing.jsonl", "is not a receipt");
    assert_eq!(user.read("passing.jsonl"), rows("1 1 1 0"));
    assert_eq!(fs::metadata(registry.path("data/journal")).unwrap().len(), 0);
}

#[test]
fn one_logs_receipt_does_not_replace_anothers() {
    let user = prepared(User::default());
    let names = ["a", "b", "a"]
        .map(|home| user.json(&format!("--home {home} {RUN}"), 0)["receipt"].clone());
    assert!(names[0] != names[1] && names[0] == names[2], "{names:?}");
}

#[test]
fn the_receipt_of_an_attempt_that_a_log_has_lost_is_not_replaced() {
    let user = prepared(User::default());
    user.json("seal seal.json", 0);
    assert!(
        user.program("cp".as_ref()).args(["-R", ".plimsoll", "old"]).status().unwrap().success()
    );
    user.write("failing.jsonl", rows("0 0 0 0"));
    let lost =
        user.json("attest seal.json failing.jsonl", 1)["receipt"].as_str().unwrap().to_owned();
    assert_ne!(user.json(&format!("--home old {RUN}"), 0)["receipt"], lost);
    assert_eq!(each(&user.json(&format!("verify {lost}"), 0)["attempts"], "verdict"), "FAIL");
}

#[test]
fn a_damaged_memory_of_a_log_is_not_taken_for_none() {
    let user = prepared(User::default());
    user.json("seal seal.json", 0);
    let file =
        fs::read_dir(user.path(".plimsoll/checkpoints")).unwrap().next().unwrap().unwrap().path();
    let note = fs::read_to_string(&file).unwrap();
    for damaged in [String::new(), note.replace("\n2\n", "\n1\n"), format!("x{note}")] {
        fs::write(&file, damaged).unwrap();
        user.refused("history seal.json", "is damaged");
    }
    // Damage to the signer's name looks like a change of keys.
    fs::write(&file, note.replace("\u{2014} ", "\u{2014} x")).unwrap();
    let notes = [(); 2].map(|()| user.run("history seal.json").stderr);
    assert!(notes[0].contains("cannot show a rollback") && notes[1].is_empty(), "{notes:?}");
}

#[test]
fn a_table_that_a_failed_command_may_have_cut_short_is_not_attested() {
    let user = prepared(User::default());
    user.write("cut.csv", "id,accuracy\n1,1\n2,1\n3,0.5\n4,0.4");
    let run = |script| format!("run seal.json --results out.csv -- cp cut.csv out.csv; {script}");
    user.refused(&run("false"), "may be cut short");
    assert_eq!(user.json(&run("echo 9 >>out.csv; false"), 1)["results"][0]["value"], "0.747500");
    assert_eq!(user.json(&run("true"), 1)["attempt"], 2);
}

#[test]
fn results_that_an_earlier_version_had_are_disclosed() {
    let user = prepared(User::default());
    user.json(RUN, 0);
    user.write(
        "newer.json",
        plimsoll_tests::documents::superseding("a", &user.read("seal.json").parse().unwrap())
            .to_string(),
    );
    user.json("seal newer.json", 0);
    let attested = user.json("attest newer.json passing.jsonl --out r.json", 0);
    assert_eq!(each(&attested["disclosures"], "kind"), "no_start_logged supersedes results_reused");
    for line in ["verify r.json", "report r.json --format markdown", "report r.json"] {
        assert!(user.run(line).stdout.contains("; 1 more at another version"), "{line}");
    }
    assert!(user.run("verify r.json --require-pass").stdout.starts_with("VERIFIED"));
    user.json("history seal.json --out old.json", 0);
    assert!(user.run("verify old.json --require-pass").stdout.starts_with("NOT PASSED"));
    let keyless = user.run("--home other verify old.json --require-pass");
    assert!(keyless.code == 3 && keyless.stdout.starts_with("UNVERIFIED"), "{}", keyless.stdout);
}
