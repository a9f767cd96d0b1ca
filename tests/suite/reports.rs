//! `plimsoll report`, and `verify` on what it writes.

use plimsoll_canon::{from_base64, to_base64};
use plimsoll_tests::{
    Registry, User, Witness,
    documents::{attestation, hash, key, seal},
    showcase,
};
use plimsoll_tlog::{Cosigner, LogSigner, Note};
use serde_json::{Value, json};

use crate::{
    each,
    pages::{assert_in_order, words},
    rows, sealed,
};

/// Has `r.json` and `r.html` of a seal in the embedded log, with one attempt that failed.
fn reported(seal: &Value) -> User {
    let user = sealed(seal);
    user.write("results.jsonl", rows("1 0 0 0"));
    user.json("attest seal.json results.jsonl --out r.json", 1);
    assert_eq!(user.json("report r.json --out r.html", 0)["report"], "r.html");
    user
}

fn failed(user: &User, file: &str) -> String {
    let result = user.json(&format!("verify {file}"), 1);
    assert_eq!(result["outcome"], "not_verified");
    let check =
        result["checks"].as_array().unwrap().iter().find(|it| it["status"] == "failed").unwrap();
    format!("{}: {}", check["name"].as_str().unwrap(), check["message"].as_str().unwrap())
}

/// `html` with the Base64 that follows `before` decoded, edited and encoded again.
fn recoded(html: &str, before: &str, edit: impl Fn(String) -> String) -> String {
    let old = html.split_once(before).unwrap().1.split_once('"').unwrap().0;
    html.replace(
        old,
        &to_base64(edit(String::from_utf8(from_base64(old).unwrap()).unwrap()).as_bytes()),
    )
}

#[test]
fn a_report_verifies_as_its_receipt_does_and_no_edit_of_it_does() {
    let user = reported(&seal("a"));
    let html = user.read("r.html");
    assert_eq!(user.run("report r.json --format html").stdout, html);
    assert!(words(&html).contains("if the user is the author, it convinces no one else"));
    let (of_report, of_receipt) = (user.json("verify r.html", 0), user.json("verify r.json", 0));
    for member in ["outcome", "attempts", "disclosures", "log"] {
        assert_eq!(of_report[member], of_receipt[member]);
    }
    assert!(failed(&user, "r.html --require-pass").starts_with("require_pass"));
    user.write("mailed.HTM", format!("\u{feff}{}\r\n", html.replace('\n', "\r\n")));
    user.json("verify mailed.HTM", 0);

    let passing = |receipt: String| receipt.replace("0.250000", "0.950000");
    for (edited, cause) in [
        (html.replace("FAIL", "PASS"), "page: the page was edited"),
        (html.replace("</style>", ".bad{display:none}</style>"), "page: the page was edited"),
        (html.clone() + "<script>document.title='PASS'</script>", "page: the page was edited"),
        (html.replace("</html>", ""), "page: the page was edited"),
        (
            html.replace("plimsoll-report-v1", "plimsoll-report-v0"),
            "page: the page is not of the layout",
        ),
        (
            recoded(&html, "plimsoll-trust\" content=\"", |_| "quorum none\n".into()),
            "page: the page was edited",
        ),
        (html.replace("plimsoll-trust", "other"), "page: the keys in the page"),
        (recoded(&html.replace("FAIL", "PASS"), "json;base64,", passing), "documents:"),
        (
            html.replace("json;base64,", "json,"),
            "format: the file is a page, and carries no receipt",
        ),
        // A browser would show whatever markup the receipt's texts hold.
        (user.read("r.json"), "format: the file is a page, and carries no receipt"),
    ] {
        user.write("edited.html", edited);
        assert!(failed(&user, "edited.html").starts_with(cause), "{cause}");
    }
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..40 {
        let (mut bytes, at) = (html.clone().into_bytes(), random.usize(..html.len() - 1));
        bytes[at] ^= 1 << random.u8(..7);
        user.write("edited.html", bytes);
        assert_eq!(user.run("verify edited.html").code, 1, "byte {at}");
    }

    user.write("edited.html", html.replace("FAIL", "PASS"));
    assert!(user.run("verify edited.html").stdout.contains("edited.html (not verified)"));
    user.json("report edited.html --out edited.html", 0);
    assert_eq!(user.read("edited.html"), html);
}

#[test]
fn a_report_replaces_only_a_report_and_none_is_made_of_a_false_receipt() {
    let user = reported(&seal("a"));
    for _ in 0..2 {
        user.json("report r.html --out new/summary.MD", 0);
    }
    assert_eq!(user.read("new/summary.MD"), user.run("report r.json --format markdown").stdout);
    user.refused("verify new/summary.MD", "a report in Markdown carries no receipt");
    for taken in ["r.json", "seal.json", "new"] {
        user.refused(
            &format!("report r.json --out {taken}"),
            "is not a report, so it is not replaced",
        );
    }
    user.refused("history r.json --out r.html", "is not a receipt, so it is not replaced");
    assert_eq!(user.json("history r.html", 0)["seal_hash"], json!(hash(&seal("a"))));

    user.write("false.json", user.read("r.json").replace("0.250000", "0.950000"));
    let ran = user.run("report false.json");
    assert!(ran.code == 1 && ran.stdout.is_empty() && ran.stderr.contains("No report was made"));
    user.json("report false.json --out false.html", 1);
    assert!(!user.path("false.html").exists());

    let stranger = User::default();
    stranger.write("r.json", user.read("r.json"));
    for format in ["html", "markdown"] {
        let ran = stranger.run(&format!("report r.json --format {format}"));
        assert!(
            ran.code == 3
                && ran.stdout.contains("Not verified")
                && ran.stderr.contains("no key is trusted")
        );
    }
    stranger.write("r.html", user.read("r.html"));
    assert_eq!(stranger.json("verify r.html", 3)["outcome"], "not_verified");
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_registry_a_report_has_what_was_logged_since() {
    let (registry, subject) = (Registry::start(1), hash(&seal("a")));
    showcase::log(&registry, [seal("a"), attestation(subject, 1, "1")]).await;
    let user = User::of(&registry, &key(1));
    user.json(&format!("history {subject} --out r.json"), 0);
    showcase::log(&registry, [attestation(subject, 2, "0.5"), seal("sibling")]).await;

    let ran = user.run("report r.json");
    assert!(
        ran.stderr.contains("no receipt proves it")
            && words(&ran.stdout).contains("Not checked: whether")
    );
    user.write("r.html", ran.stdout);
    assert_eq!(each(&user.json("verify r.html --offline", 0)["attempts"], "verdict"), "PASS FAIL");
    user.json("report r.json --offline --out old.html", 0);
    assert!(each(&user.json("verify old.html", 0)["disclosures"], "kind").contains("logged_since"));
    assert_in_order(
        &user.run("report r.json --format md").stdout,
        &[
            "**FAIL** at attempt 2 (3 planned).",
            "- the mean of acc is at least 0.75\n",
            "- `acc.mean >= 0.75` is **not met**, at 0.500000",
            "| 2 | FAIL |",
            "| 1 | PASS |",
            "this key has other seals on this dataset: sibling",
            "Logged since the receipt was made",
            "Who vouches for that",
        ],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_report_names_its_witnesses_and_verify_says_if_they_are_not_the_readers() {
    let mut registry = Registry::start(1);
    let witness = Witness::start("witness.example.org", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    let (record, user) = (showcase::retired(&registry), User::of(&registry, &key(1)));
    let other = LogSigner::new("other.example.org", key(9)).unwrap();
    user.write("policy", format!("log {}\n{}", other.public(), witness.policy()));
    user.json(&format!("history {record} --trust policy --out r.json"), 0);
    user.json("report r.json --trust policy --out r.html", 0);
    let html = user.read("r.html");
    assert_in_order(
        &words(&html),
        &["Retired", "The operator and a witness", "so did witness.example.org"],
    );
    recoded(&html, "plimsoll-trust\" content=\"", |policy| {
        assert!(!policy.contains("http") && !policy.contains("other.example.org"), "{policy}");
        policy
    });
    let kinds = |file, options| {
        each(&user.json(&format!("verify {file} {options}"), 0)["disclosures"], "kind")
    };
    assert_eq!(
        [kinds("r.html", "--trust policy"), kinds("r.html", "")],
        ["", "untrusted_page_keys"]
    );

    // Anyone can cosign a receipt, in any name and with any date.
    for (name, file) in
        [("witness.example.org", "namesake.html"), ("famous.example.org", "other.html")]
    {
        let (mut receipt, cosigner) =
            (user.read("r.json").parse::<Value>().unwrap(), Cosigner::new(name, key(9)).unwrap());
        let note = receipt["checkpoint"].as_str().unwrap().to_owned();
        receipt["checkpoint"] =
            json!(note.clone() + &cosigner.cosign(&Note::parse(&note).unwrap(), 1 << 30));
        user.write("forged.json", receipt.to_string());
        user.write("own", format!("witness w {}\nquorum w", cosigner.public()));
        user.json(&format!("report forged.json --offline --trust own --out {file}"), 0);
    }
    assert!(failed(&user, "namesake.html --trust policy").contains("has another key than yours"));
    assert_eq!(kinds("other.html", "--trust policy"), "untrusted_page_keys");

    user.write("plain.json", crate::receipt(&registry.client(0), record).await);
    user.json("report plain.json --offline --trust policy --out r.html", 1);
    assert_in_order(
        &words(&user.read("r.html")),
        &["Not verified when this was made: too few", "The operator alone"],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn markdown_fits_a_comment_however_long_the_history_and_its_texts() {
    let (registry, long) = (Registry::start(1), json!("<w> ".repeat(50_000)));
    let mut verbose = seal("a");
    for member in ["/subject/name", "/subject/system_under_test/model", "/harness/tool"] {
        *verbose.pointer_mut(member).unwrap() = long.clone();
    }
    verbose["decision_rule"]["expression"] =
        json!((0..300).map(|it| format!("acc.mean > 0.{it}")).collect::<Vec<_>>().join(" AND "));
    let attempts =
        (0..300).map(|it| attestation(hash(&verbose), it, if it % 2 == 0 { "1" } else { "0" }));
    showcase::log(&registry, [verbose.clone()].into_iter().chain(attempts)).await;
    let user = User::of(&registry, &key(1));
    user.json(&format!("history {} --out r.json", hash(&verbose)), 0);
    let markdown = user.run("report r.json --format markdown --offline").stdout;
    assert!(markdown.len() < 65_536, "{}", markdown.len());
    assert_in_order(
        &markdown,
        &["…", "and more", "300 attempts: 150 PASS, 150 FAIL", "Who vouches"],
    );
}
