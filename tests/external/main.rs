//! The product beside other programs. `.ci/run` installs them under `PLIMSOLL_TEST_TOOLS`, one
//! folder for each with its programs in `bin/`.
#![cfg(test)]

mod browser;

use std::{env, path::PathBuf};

use futures_util::stream;
use plimsoll_tests::{
    Ran, Registry, User,
    documents::{attestation, key, pointers, seal, signed, superseding, with, without},
    issue_certificate, repository, showcase,
};
use serde_json::{Value, json};

/// A user who finds the programs of `tool` first.
fn equipped(user: User, tool: &str) -> User {
    let tools = PathBuf::from(
        env::var_os("PLIMSOLL_TEST_TOOLS").expect("PLIMSOLL_TEST_TOOLS is set by .ci/run"),
    );
    assert!(tools.join(tool).is_dir(), "{tool} is not installed");
    let plimsoll = plimsoll_tests::program("plimsoll");
    let folders = [tools.join(tool).join("bin"), plimsoll.parent().unwrap().to_owned()];
    let path =
        env::join_paths(folders.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())))
            .unwrap();
    user.set("PATH", path.to_str().unwrap())
}

fn shell(user: &User, script: &str) -> String {
    let ran = Ran::of(user.program("sh".as_ref()).args(["-ec", script]));
    assert_eq!(ran.code, 0, "{script}\n{}{}", ran.stdout, ran.stderr);
    ran.stdout
}

/// The first shell block after `heading` in a page of the repository.
fn documented(page: &str, heading: &str) -> String {
    let page = std::fs::read_to_string(repository().join(page)).unwrap();
    page.split_once(heading)
        .unwrap()
        .1
        .split_once("```sh\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
        .to_owned()
}

#[test]
#[ignore = "needs Python with grpcio, and OpenSSL"]
fn the_python_clients_receipt_verifies() {
    let mut registry = Registry::start(1);
    let user = equipped(User::of(&registry, &key(1)), "python");
    user.copy(&repository().join("examples/python"));
    let script = documented("examples/python/README.md", "# A client")
        .replace("pip install -r requirements.txt\n", "")
        .replace("../../proto", repository().join("proto").to_str().unwrap())
        .replace("127.0.0.1:7470", &registry.validators[0].address);
    let shown = shell(&user, &script);
    assert!(
        shown.starts_with("VERDICT_PASS, attempt 1 ")
            && shown.contains("\nVERIFIED  palindromes\n"),
        "{shown}"
    );

    // The key that OpenSSL made works here, and the other way round.
    user.write("results.jsonl", "{\"acc\": 0}\n".repeat(4));
    assert_eq!(user.json("attest claim.receipt.json results.jsonl --key key.pem", 1)["attempt"], 2);
    let ours = user.json("keygen", 0)["public_key"].as_str().unwrap().to_owned();
    assert_eq!(
        shell(
            &user,
            "openssl pkey -in .plimsoll/key.pem -pubout -outform DER | tail -c 32 | openssl base64"
        )
        .trim(),
        ours
    );

    // Another implementation of TLS and gRPC gets in with a token, and only with the right one.
    issue_certificate(registry.folder.path());
    let stanza = user.run("token --name python --rights write --out right.token").stdout;
    user.run("token --name other --rights write --out wrong.token");
    std::fs::write(registry.path("policy"), stanza).unwrap();
    registry.restart_validators_with(&[
        "--tls-cert",
        "tls.crt",
        "--tls-key",
        "tls.key",
        "--policy",
        "policy",
    ]);
    registry.validators[0].await_log("connected to the ledger");
    let (address, authority) = (&registry.validators[0].address, registry.path("ca.pem"));
    let line = format!(
        "python seal_and_attest.py {address} key.pem r.json --ca-file {} --token-file",
        authority.display()
    );
    assert!(shell(&user, &format!("{line} right.token")).starts_with("VERDICT_PASS, attempt 3 "));
    assert!(shell(&user, &format!("! {line} wrong.token 2>&1")).contains("UNAUTHENTICATED"));
}

#[tokio::test]
#[ignore = "needs Go with golang.org/x/mod"]
async fn gos_verifier_builds_proofs_from_our_tiles() {
    let registry = Registry::start(1);
    // Each seal supersedes the one before, and so makes two entries.
    let seals = (1..35_100).scan(seal("0"), |older, number| {
        let newer = superseding(&number.to_string(), older);
        Some(std::mem::replace(older, newer))
    });
    let mut replies = registry
        .client(0)
        .submit_stream(stream::iter(seals.map(|it| signed(&it, &key(1)).into())))
        .await
        .unwrap()
        .into_inner();
    let mut checkpoints = Vec::new();
    while let Some(reply) = replies.message().await.unwrap() {
        assert_eq!(reply.refusal, None);
        checkpoints.push(reply.checkpoint);
    }
    let user = User::default().set("GO111MODULE", "off").set("GOPATH", "/usr/share/gocode");
    user.write("earlier", &checkpoints[checkpoints.len() / 3]);
    let program = repository().join("tests/external/tiles/main.go");
    let shown = shell(
        &user,
        &format!(
            "go run {} {} '{}' earlier",
            program.display(),
            registry.validators[0].url(),
            registry.log_key
        ),
    );
    let (size, proven) = shown.trim().split_once(' ').unwrap();
    assert!(
        size.parse::<u64>().unwrap() > 70_000 && proven.parse::<u64>().unwrap() > 250,
        "{shown}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with PyNaCl and rfc8785"]
async fn the_verifier_from_the_formats_page_misses_no_attempt() {
    let registry = Registry::start(1);
    let [_, subject] = showcase::revised(&registry).await;
    let user = equipped(User::of(&registry, &key(1)), "python");
    let other = plimsoll_tlog::LogSigner::new(registry.log_key.name(), key(9)).unwrap();
    user.write("log.vkey", format!("{}\n{}\n", other.public(), registry.log_key));
    let verify = |receipt: &Value| {
        user.write("given.json", receipt.to_string());
        let mut python = user.program("python".as_ref());
        Ran::of(
            python
                .arg(repository().join("examples/verifier/verify.py"))
                .args(["given.json", "log.vkey"]),
        )
    };
    // The history ends with an attempt, which only the tally can show to be missing.
    showcase::log(&registry, [with(attestation(subject, 9, "0"), "/results", json!([]))]).await;
    user.json(&format!("history {subject} --out r.json"), 0);
    let receipt: Value = user.read("r.json").parse().unwrap();
    assert!(verify(&receipt).stdout.ends_with(&format!("{subject} 5 attempts\n")));

    let is_attempt = |at: &String| at.ends_with("/leaf/attempt");
    let attempts: Vec<_> = pointers(&receipt).into_iter().filter(is_attempt).collect();
    assert_eq!(attempts.len(), 6);
    for at in attempts {
        let ran = verify(&without(receipt.clone(), at.trim_end_matches("/leaf/attempt")));
        assert_eq!((ran.code, &*ran.stderr), (1, "completeness\n"), "{at}");
    }
    let altered = receipt.to_string().replace("0.804", "0.904").parse().unwrap();
    assert_eq!(verify(&altered).stderr, "documents\n");
}

/// `tests/install` runs the line that installs.
#[test]
#[ignore = "needs Inspect AI"]
fn the_readmes_own_evaluation() {
    let user = equipped(User::default(), "inspect")
        .set("PYTHONPATH", "..")
        .set("INSPECT_EVAL_MODEL", "mockllm/model");
    user.copy(&repository().join("examples/harnesses"));
    user.write(
        "inspect/pilot.eval",
        std::fs::read(repository().join("tests/fixtures/inspect.eval")).unwrap(),
    );
    let script = documented("README.md", "For your own evaluation")
        .replace("cargo install --locked --path client", "cd inspect; mv prereg.yaml filled.yaml")
        .replace("# drafts", "&& grep -q 'FILL IN' prereg.yaml && mv filled.yaml prereg.yaml #");
    let check = documented("README.md", "To [check someone's");
    let shown = shell(
        &user,
        &format!("{script}cp ../.plimsoll/log/secrets/log.vkey .\nexport HOME=elsewhere\n{check}"),
    );
    assert!(shown.contains("PASS  canned-") && shown.contains("claim.html (verified)"), "{shown}");
}

/// Runs a recipe as the docs give it, and compares the attested mean with the harness's own.
fn recipe(heading: &str, tool: &str, own_output: &str, own_mean: fn(&Value) -> Option<f64>) {
    let mut user = equipped(User::default(), tool).set("PYTHONPATH", "..");
    for name in [
        "DEEPEVAL_TELEMETRY_OPT_OUT",
        "PROMPTFOO_DISABLE_TELEMETRY",
        "PROMPTFOO_DISABLE_UPDATE",
        "HF_HUB_OFFLINE",
    ] {
        user = user.set(name, "1");
    }
    user.copy(&repository().join("examples/harnesses"));
    let within = |script: &str| shell(&user, &format!("cd {tool}\n{script}"));
    within(&documented("docs/harnesses.md", heading));

    let history = user.json(&format!("history {tool}/prereg.yaml"), 0);
    let own = own_mean(&serde_json::from_str(&within(own_output)).unwrap()).unwrap();
    assert_eq!(history["outcome"], "verified");
    assert_eq!(history["attempts"][0]["results"][0]["value"], format!("{own:.6}"));
}

#[test]
#[ignore = "needs Inspect AI"]
fn inspect() {
    recipe("## Inspect AI", "inspect", "inspect log dump --header-only logs/*.eval", |log| {
        log["results"]["scores"][0]["metrics"]["accuracy"]["value"].as_f64()
    });
}

#[test]
#[ignore = "needs lm-evaluation-harness"]
fn an_lm_eval_group() {
    recipe("## lm-evaluation-harness", "lm-eval", "cat out/*/results_*.json", |run| {
        run["groups"]["carrying"]["exact_match,none"].as_f64()
    });
}

#[test]
#[ignore = "needs promptfoo"]
fn promptfoo() {
    recipe("## promptfoo", "promptfoo", "cat out.json", |run| {
        let totals = &run["results"]["prompts"][0]["metrics"];
        Some(
            totals["namedScores"]["exact"].as_f64()?
                / totals["namedScoresCount"]["exact"].as_f64()?,
        )
    });
}

#[test]
#[ignore = "needs DeepEval"]
fn deepeval() {
    recipe("## DeepEval", "deepeval", "cat .deepeval/.latest_test_run.json", |run| {
        let scores = run["testRunData"]["metricsScores"][0]["scores"].as_array()?;
        Some(
            scores.iter().filter_map(Value::as_f64).sum::<f64>()
                / f64::from(u8::try_from(scores.len()).ok()?),
        )
    });
}
