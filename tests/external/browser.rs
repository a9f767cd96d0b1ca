//! Pages and reports in Chromium, and Markdown as a forge renders it. `browser.py` drives them.

use std::fs;

use plimsoll_canon::Digest;
use plimsoll_tests::{
    Ran, Registry, User, Witness,
    documents::{key, seal},
    repository, showcase,
};
use serde_json::json;

use crate::equipped;

fn drive(user: &User, arguments: &[&str]) {
    let mut python = user.program("python".as_ref());
    let ran = Ran::of(python.arg(repository().join("tests/external/browser.py")).args(arguments));
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
}

fn reader(registry: &Registry) -> User {
    let tools = std::env::var("PLIMSOLL_TEST_TOOLS").unwrap();
    equipped(User::of(registry, &key(1)), "browser")
        .set("AXE", &format!("{tools}/browser/lib/node_modules/axe-core/axe.min.js"))
}

fn witnessed(registry: &mut Registry) -> Witness {
    let witness = Witness::start("witness.example.org", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    witness
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and Playwright"]
async fn a_reader_signs_in_finds_a_seal_and_downloads_a_receipt_that_verifies() {
    const TOKEN: &str = "reader-0123456789abcdef";
    let mut registry = Registry::start(1);
    let witness = witnessed(&mut registry);
    let [_, wanted] = showcase::revised(&registry).await;
    showcase::log(&registry, (0..60).map(|number| seal(&format!("filler {number}")))).await;
    let sha256 = Digest::of(&[TOKEN.as_bytes()]).hex();
    let policy =
        format!("[[token]]\nname = \"reader\"\nsha256 = \"{sha256}\"\nrights = \"read\"\n");
    fs::write(registry.path("tokens.toml"), policy).unwrap();
    registry.restart_validators_with(&["--policy", "tokens.toml"]);
    registry.validators[0].await_log("connected to the ledger");

    let user = reader(&registry);
    drive(&user, &["journey", &registry.validators[0].url(), TOKEN]);
    user.write("policy", witness.policy());
    let verified = user.json("verify downloaded.json --offline --trust policy", 0);
    assert_eq!(
        [&verified["seal_hash"], &verified["log"]["vouched_by"]],
        [&json!(wanted), &json!("witnesses")]
    );
}

/// Leaves its screenshots in `target/screenshots`.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Playwright, axe-core and cmark-gfm"]
async fn every_page_is_accessible_fits_a_phone_and_keeps_users_text_inert() {
    let (empty, mut registry) = (Registry::start(1), Registry::start(1));
    let (witness, url) = (witnessed(&mut registry), registry.validators[0].url());
    showcase::log(&registry, (0..24).map(|number| seal(&format!("Untried claim {number}")))).await;
    let [superseded, revised] = showcase::revised(&registry).await;
    let subjects = [
        ("seal", "superseded", superseded),
        ("seal", "revised", revised),
        ("seal", "untried", showcase::tried(&registry, 0).await),
        ("seal", "thousand", showcase::tried(&registry, 1000).await),
        ("seal", "intricate", showcase::intricate(&registry).await),
        ("seal", "hostile", showcase::hostile(&registry).await),
        ("record", "retired", showcase::retired(&registry)),
        ("record", "planar", showcase::planar(&registry)),
        ("record", "hostile", showcase::hostile_record(&registry)),
    ];
    let user = reader(&registry).set("PLIMSOLL_TRUST", "policy");
    user.write("policy", witness.policy());
    let mut pages = json!({
        "registry-empty": empty.validators[0].url(),
        "registry-hostile": url,
        "registry-search": format!("{url}/?q=support&model=a"),
        "registry-mistake": format!("{url}/?author=%22%3E%3Cscript%3Ealert(7)%3C/script%3E"),
        "missing": format!("{url}/seal/{}", Digest([0; 32]).hex()),
    });
    for (kind, name, subject) in subjects {
        pages[format!("{kind}-{name}")] = json!(format!("{url}/{kind}/{}", subject.hex()));
        if matches!(name, "revised" | "thousand" | "hostile") {
            let file = format!("report-{kind}-{name}");
            user.json(&format!("history {subject} --out {file}.json"), 0);
            user.json(&format!("report {file}.json --out {file}.html"), 0);
            user.json(&format!("report {file}.json --out {file}.md"), 0);
            pages[&file] = json!(format!("file://{}.html", user.path(&file).display()));
        }
    }
    let screenshots = repository().join("target/screenshots");
    drive(&user, &["survey", &pages.to_string(), screenshots.to_str().unwrap()]);
    let saved = user.json("verify saved-from-report.json --offline", 0);
    assert_eq!(saved["attempts"].as_array().unwrap().len(), 1000);
}
