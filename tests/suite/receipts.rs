//! What `verify` accepts, and that it accepts nothing else.

use plimsoll_receipt::{Outcome, Report};
use plimsoll_tests::{
    Registry, User,
    documents::{attestation, hash, key, pointers, seal, start, superseding, with, without},
};
use plimsoll_tlog::LogSigner;
use serde_json::{Value, json};

use crate::{each, receipt, submit};

/// A receipt with every kind of entry, and a user who trusts its log.
async fn rich_receipt() -> (Registry, User, Value) {
    let registry = Registry::start(1);
    let (client, old) = (registry.client(0), seal("claim"));
    let new = superseding("claim", &old);
    let (first, second) = (attestation(hash(&new), 1, "0.5"), attestation(hash(&new), 2, "1"));
    for document in [
        &seal("other"),
        &old,
        &attestation(hash(&old), 1, "0"),
        &new,
        &start(hash(&new), 1),
        &first,
        &second,
        &seal("later"),
    ] {
        submit(&client, document).await.unwrap();
    }
    let text = receipt(&client, hash(&new)).await;
    let user = User::of(&registry, &key(1));
    user.write("receipt.json", &text);
    (registry, user, serde_json::from_str(&text).unwrap())
}

/// For every value in the receipt: the receipt without it, with it changed, and with more in it.
fn alterations(receipt: &Value) -> Vec<(String, Value)> {
    let mut all = vec![("/extra".to_owned(), with(receipt.clone(), "/extra", json!(0)))];
    for pointer in pointers(receipt) {
        let changed = match receipt.pointer(&pointer).unwrap() {
            Value::String(text) => {
                [0, text.len() / 2, text.len().saturating_sub(3)].map(|at| flip(text, at)).into()
            }
            Value::Number(number) => {
                [1, -1].map(|step| json!(number.as_i64().unwrap() + step)).into()
            }
            Value::Bool(bit) => vec![json!(!bit)],
            Value::Array(items) => {
                vec![json!([&items[..], &[items.last().cloned().unwrap_or(json!("x"))]].concat())]
            }
            object => vec![
                with(object.clone(), "/extra", json!(0)),
                with(object.clone(), "/document", Value::Null),
            ],
        };
        all.extend(
            changed
                .into_iter()
                .map(|value| (pointer.clone(), with(receipt.clone(), &pointer, value))),
        );
        all.push((pointer.clone(), without(receipt.clone(), &pointer)));
    }
    all
}

fn flip(text: &str, at: usize) -> Value {
    let at = text.floor_char_boundary(at);
    let (mut text, length) = (text.to_owned(), text.ceil_char_boundary(at + 1) - at);
    text.replace_range(at..at + length, if text[at..].starts_with('1') { "2" } else { "1" });
    json!(text)
}

#[tokio::test]
async fn no_alteration_of_a_receipt_verifies() {
    let (registry, user, receipt) = rich_receipt().await;
    assert_eq!(
        each(&user.json("verify receipt.json --offline", 0)["attempts"], "verdict"),
        "FAIL PASS"
    );
    let alterations = alterations(&receipt);
    assert!(alterations.len() > 700);
    for (number, (pointer, altered)) in alterations.iter().enumerate() {
        let report = Report::of(altered.to_string().as_bytes(), |_| {
            plimsoll_tlog::Policy::of_logs(vec![registry.log_key.clone()])
        });
        assert_eq!(report.outcome(), Outcome::NotVerified, "{pointer}");
        // The command runs the same code, so a sample is enough to show that it reports it.
        if number % 10 == 0 {
            user.write("altered.json", altered.to_string());
            assert_eq!(
                user.json("verify altered.json --offline", 1)["outcome"],
                "not_verified",
                "{pointer}"
            );
        }
    }
}

#[tokio::test]
async fn a_dropped_attempt_or_seal_fails_the_completeness_check() {
    let (_registry, user, receipt) = rich_receipt().await;
    for pointer in [
        "/histories/1/entries/3",
        "/histories/1/entries/2",
        "/histories/0/entries/2",
        "/histories/0",
    ] {
        user.write("short.json", without(receipt.clone(), pointer).to_string());
        let checks = &user.json("verify short.json --offline", 1)["checks"];
        assert_eq!(each(checks, "name"), "format checkpoint inclusion completeness", "{pointer}");
    }
}

#[tokio::test]
async fn layout_does_not_matter_and_a_repeated_member_does() {
    let (_registry, user, receipt) = rich_receipt().await;
    user.write(
        "saved.json",
        format!("\u{feff}{}", user.read("receipt.json").replace('\n', "\r\n")),
    );
    user.json("verify saved.json --offline", 0);
    user.write(
        "twice.json",
        receipt.to_string().replacen("\"value\":\"0.5\"", "\"value\":\"1\",\"value\":\"0.5\"", 1),
    );
    user.json("verify twice.json --offline", 1);
}

#[tokio::test]
async fn only_a_trusted_key_verifies() {
    let (_registry, user, _) = rich_receipt().await;
    for origin in ["example.org/test", "example.org/other"] {
        let other = LogSigner::new(origin, key(9)).unwrap();
        assert_eq!(
            user.json(&format!("verify receipt.json --offline --log-key {}", other.public()), 1)["outcome"],
            "not_verified"
        );
    }
    // A home's own log does not vouch for another.
    let stranger = crate::sealed(&seal("own"));
    stranger.write("receipt.json", user.read("receipt.json"));
    let shown = stranger.run("verify receipt.json");
    assert_eq!(shown.code, 3);
    assert!(
        shown.stdout.starts_with("UNVERIFIED")
            && shown.stdout.contains("example.org/test")
            && shown.stdout.contains("attempt 2")
    );
    assert_eq!(stranger.json("verify receipt.json", 3)["outcome"], "not_verified");
}

#[tokio::test]
async fn online_verification_shows_what_was_logged_since() {
    let (registry, user, receipt) = rich_receipt().await;
    user.json("verify receipt.json --require-pass", 0);
    let subject = receipt["subject"].as_str().unwrap().parse().unwrap();
    submit(&registry.client(0), &attestation(subject, 3, "0")).await.unwrap();

    let online = user.json("verify receipt.json", 0);
    assert_eq!(each(&online["attempts"], "verdict"), "FAIL PASS FAIL");
    assert!(each(&online["disclosures"], "kind").ends_with("logged_since"));
    user.json("verify receipt.json --require-pass", 1);
    assert!(
        each(&user.json("verify receipt.json --offline --require-pass", 0)["checks"], "message")
            .contains("verified offline")
    );
}

#[tokio::test]
async fn a_log_that_was_rolled_back_fails_online_verification() {
    let mut registry = Registry::start(1);
    let (client, claim, user) = (registry.client(0), seal("claim"), User::of(&registry, &key(1)));
    submit(&client, &claim).await.unwrap();
    let earlier = std::fs::read(registry.path("data/journal")).unwrap();
    submit(&client, &attestation(hash(&claim), 1, "0")).await.unwrap();
    user.json(&format!("history {} --out receipt.json", hash(&claim)), 0);

    registry.ledger.kill();
    std::fs::write(registry.path("data/journal"), earlier).unwrap();
    std::fs::remove_dir_all(registry.path("data/index")).unwrap();
    std::fs::remove_file(registry.path("data/journal.end")).unwrap();
    registry.restart_ledger().unwrap();
    // First the log is shorter than the receipt's, then as long, then longer.
    let stranger = User::of(&registry, &key(1));
    stranger.write("receipt.json", user.read("receipt.json"));
    for serial in 2..5 {
        assert!(
            each(&stranger.json("verify receipt.json", 1)["checks"], "message")
                .contains("rolled back or forked")
        );
        stranger.refused("history receipt.json", "rolled back or forked");
        // With no receipt in hand, a home goes by the last checkpoint that it saw.
        user.refused(&format!("history {}", hash(&claim)), "both checkpoints are kept in");
        registry.defy_the_halt().await;
        submit(&registry.client(0), &attestation(hash(&claim), serial, "1")).await.unwrap();
    }
}

#[test]
fn a_receipt_is_not_taken_to_another_log() {
    let user = crate::sealed(&seal("claim"));
    user.json("--home elsewhere seal seal.json --out theirs.json", 0);
    user.write("results.jsonl", crate::rows("1 1 1 1"));
    user.refused("attest theirs.json results.jsonl", "the receipt is from the log");
}
