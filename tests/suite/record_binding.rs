//! A record whose procedure is bound to a seal.

use futures_util::future::join;
use plimsoll_evidence::{EventType, Record};
use plimsoll_proto::v1::Refusal;
use plimsoll_tests::{
    Proxy, Registry, User,
    documents::{attestation, hash, key, seal, superseding},
    records::{extended, read, with_plan},
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{each, record_registry::publish, rows, submit};

const RESULT: &str = "record add r.json result size=0.04 power=0.99";

/// A user who has sealed `name` as `seal.json`, and has a record in `r.json` that is bound to it.
/// A mean accuracy of at most 0.5 is its null.
fn bound(registry: &Registry, name: &str) -> User {
    let edits = [
        ("planned_attempts: 1", "seal: seal.json"),
        ("metric_id: p,", "metric_id: acc.mean,"),
        ("signal: p <= 0.05", "signal: acc.mean > 0.5"),
        ("null: p > 0.05", "null: acc.mean <= 0.5"),
    ];
    let user = with_plan(User::of(registry, &key(1)), &edits);
    user.write("seal.json", seal(name).to_string());
    user.json("seal seal.json", 0);
    user.json("record new plan.yaml --out r.json", 0);
    user
}

fn attest(user: &User, values: &str) {
    user.write("results.jsonl", rows(values));
    assert!(user.run("attest seal.json results.jsonl").code <= 1);
}

fn rule_of(refusal: &Refusal) -> (Code, &str) {
    (refusal.code(), &refusal.violations[0].rule)
}

#[test]
fn results_come_from_the_log_and_a_later_attempt_is_disclosed() {
    let registry = Registry::start(1);
    let user = bound(&registry, "a");
    user.json("record publish r.json --out first.json", 0);
    user.refused(RESULT, "has no attempt 1");
    attest(&user, "1 0 0 0");
    let violations = &user.json(&format!("{RESULT} acc.mean=0.2"), 2)["violations"];
    assert_eq!(each(violations, "rule"), "BINDING");
    for line in [RESULT, "record add r.json evaluation", "record add r.json exclusion"] {
        user.json(line, 0);
    }
    let record: Value = user.read("r.json").parse().unwrap();
    assert_eq!(record["events"][2]["payload"]["measurements"]["acc.mean"], "0.250000");
    assert_eq!(user.json("record check r.json --offline", 0)["binding"], "not_checked");
    let published = user.json("record publish r.json --out receipt.json", 0);
    assert_eq!(
        (&published["record"]["binding"], &*each(&published["attempts"], "verdict")),
        (&json!("pass"), "FAIL")
    );
    for (receipt, binding) in [("receipt.json", "pass"), ("first.json", "not_checked")] {
        assert_eq!(
            user.json(&format!("record check r.json --receipt {receipt} --offline"), 0)["binding"],
            binding
        );
    }

    attest(&user, "1 1 1 1");
    user.write("newer.json", superseding("a", &seal("a")).to_string());
    user.json("seal newer.json", 0);
    let kinds = "attempts_not_evaluated multiple_attempts no_start_logged superseded logged_since";
    assert_eq!(each(&user.json("verify receipt.json", 0)["disclosures"], "kind"), kinds);
    assert_eq!(
        each(&user.json("record check r.json", 0)["warnings"], "kind"),
        "attempts_not_evaluated"
    );

    // The exclusion cannot become a retirement past the second attempt, which then voids it.
    user.json(
        "record add r.json verification confirmed --evidence counts.csv --key auditor.pem",
        0,
    );
    assert_eq!(
        each(&user.json("record add r.json retirement", 2)["violations"], "rule"),
        "BINDING"
    );
    user.json(RESULT, 0);
    assert_eq!(user.json("record add r.json evaluation", 0)["outcome"], "inconclusive");
    assert_eq!(
        each(&user.json("record publish r.json", 0)["record"]["warnings"], "kind"),
        "exclusion_voided"
    );
}

#[tokio::test]
async fn an_evaluation_of_one_of_two_attempts_is_refused_and_nothing_is_logged() {
    let registry = Registry::start(1);
    let user = bound(&registry, "a");
    user.json("record publish r.json", 0);
    attest(&user, "1 0 0 0");
    user.json(RESULT, 0);
    user.write("observed.json", user.read("r.json"));
    user.json("record add r.json evaluation", 0);
    attest(&user, "1 1 1 1");

    let refusal = publish(&registry.client(0), &read(&user, "r.json")).await.unwrap_err();
    assert_eq!(rule_of(&refusal), (Code::FailedPrecondition, "BINDING"));
    for line in [
        "record publish r.json",
        "record check r.json",
        "record add observed.json evaluation",
        RESULT,
    ] {
        assert_eq!(
            user.json(line, 2)["violations"][0]["message"],
            "covers 1 of the seal's 2 attempts",
            "{line}"
        );
    }
    assert!(user.run(RESULT).stderr.contains("plimsoll record get r.json"));
    assert_eq!(user.json("record get r.json --out logged.json", 0)["events"], 1);
}

#[tokio::test]
async fn an_attempt_that_lands_after_the_validators_check_still_has_the_evaluation_refused() {
    let mut registry = Registry::start(1);
    let proxy = Proxy::to(&registry.ledger.address);
    registry.add_validator_of(&proxy.url, "secrets/validator.token");
    let (user, direct, delayed) = (bound(&registry, "a"), registry.client(0), registry.client(1));
    attest(&user, "1 0 0 0");
    user.json(RESULT, 0);
    user.json("record add r.json evaluation", 0);

    proxy.hold(Some("admissibility_evaluated"));
    let overtake = async {
        proxy.holding().await;
        assert_eq!(
            submit(&direct, &attestation(hash(&seal("a")), 2, "1")).await.unwrap().attempt,
            2
        );
        proxy.hold(None);
    };
    let (published, ()) = join(publish(&delayed, &read(&user, "r.json")), overtake).await;
    assert_eq!(rule_of(&published.unwrap_err()), (Code::FailedPrecondition, "BINDING"));
    user.refused("record get r.json", "is not in the log");
}

#[tokio::test]
async fn a_result_must_be_the_attestation_that_the_log_has_under_its_number() {
    let registry = Registry::start(1);
    let (user, client) = (bound(&registry, "a"), registry.client(0));
    let attestations = [1, 2].map(|serial| attestation(hash(&seal("a")), serial, "0.25"));
    user.json("record add r.json artifact counts.csv --role result", 0);
    let result = |record: Record, attested: &Value, measurements: Value| {
        let payload = json!({"attempt": record.attempts() + 1, "attestation_hash": hash(attested), "measurements": measurements, "evidence": ["counts.csv"]});
        extended(record, EventType::Result, &payload)
    };
    let refused = async |record: Record| {
        let refusal = publish(&client, &record).await.unwrap_err();
        assert_eq!(rule_of(&refusal), (Code::FailedPrecondition, "BINDING"));
        refusal.violations[0].path.replace("/events/2/payload", "")
    };
    let (record, right) = (read(&user, "r.json"), json!({"acc.mean": "0.25"}));
    assert_eq!(refused(result(record.clone(), &attestations[0], right.clone())).await, "/attempt");
    for attestation in &attestations {
        submit(&client, attestation).await.unwrap();
    }
    assert_eq!(
        refused(result(record.clone(), &attestations[1], right.clone())).await,
        "/attestation_hash"
    );
    for wrong in [json!({"acc.mean": "0.24"}), json!({"acc.mean": "0.250"}), json!({})] {
        assert_eq!(
            refused(result(record.clone(), &attestations[0], wrong)).await,
            "/measurements/acc.mean"
        );
    }
    let unattested = json!({"attempt": 1, "measurements": {}, "evidence": ["counts.csv"]});
    assert_eq!(
        record
            .clone()
            .append(EventType::Result, &unattested, &key(1), "2099-01-01T00:00:00Z")
            .unwrap_err()
            .0[0]
            .rule,
        "BINDING"
    );
    publish(&client, &result(record, &attestations[0], right)).await.unwrap();

    for (binding, path) in [
        (format!("seal_hash: {}\n  planned_attempts: 1", hash(&seal("a"))), "planned_attempts"),
        (format!("seal_hash: {}\n  planned_attempts: 3", hash(&seal("unlogged"))), "seal_hash"),
        (
            format!("seal_hash: {}\n  planned_attempts: 3", read(&user, "r.json").digest()),
            "seal_hash",
        ),
    ] {
        let user = with_plan(User::default(), &[("planned_attempts: 1", &binding)]);
        user.json("record new plan.yaml --out r.json", 0);
        assert_eq!(refused(read(&user, "r.json")).await, format!("/registered_procedure/{path}"));
    }
}

#[tokio::test]
async fn a_record_that_is_logged_after_the_first_start_is_post_hoc() {
    let registry = Registry::start(1);
    let user = bound(&registry, "a");
    assert_eq!(user.run("run seal.json --results results.jsonl -- true").code, 3);
    assert_eq!(
        each(&user.json("record publish r.json", 0)["disclosures"], "kind"),
        "post_hoc abandoned_runs"
    );
    attest(&user, "1 0 0 0");
    user.json(RESULT, 0);
    let evaluated = user.json("record add r.json evaluation", 0);
    assert_eq!(
        (&evaluated["state"], &evaluated["exclusion_not_activated"]),
        (&json!("admissible"), &json!(false))
    );
    assert_eq!(each(&user.json("record add r.json exclusion", 2)["violations"], "rule"), "I3");

    let record = read(&user, "r.json");
    let exclusion =
        json!({"evaluation_event": record.head().digest, "region": record.excludable()});
    let refusal = publish(&registry.client(0), &extended(record, EventType::Excluded, &exclusion))
        .await
        .unwrap_err();
    assert_eq!(rule_of(&refusal), (Code::FailedPrecondition, "I3"));
}

#[test]
fn an_invalid_attempt_excludes_nothing() {
    let registry = Registry::start(1);
    let user = bound(&registry, "a");
    user.json("record publish r.json", 0);
    user.write("results.jsonl", rows("0"));
    user.json("attest seal.json results.jsonl", 2);
    user.json(RESULT, 0);
    assert_eq!(
        each(&user.json("record add r.json evaluation", 0)["warnings"], "kind"),
        "invalid_attempt"
    );
    assert_eq!(each(&user.json("record add r.json exclusion", 2)["violations"], "rule"), "I3");
}

#[test]
fn typed_outcomes_and_other_records_of_the_seal_are_disclosed() {
    let registry = Registry::start(1);
    let user = bound(&registry, "a");
    user.json("record publish r.json", 0);
    let plan = user.read("plan.yaml");
    for name in ["acc.avg", "Acc.mean"] {
        user.write("plan.yaml", plan.replace("acc.mean", name));
        assert_eq!(each(&user.json("record new plan.yaml", 2)["violations"], "rule"), "BINDING");
    }
    user.write("plan.yaml", plan.replace("acc.mean", "score"));
    user.json("record new plan.yaml --out other.json", 0);
    assert_eq!(
        each(&user.json("record publish other.json", 0)["disclosures"], "kind"),
        "outcome_not_attested sibling_records"
    );
    assert_eq!(
        each(&user.json("record check r.json", 0)["disclosures"], "kind"),
        "sibling_records"
    );
}
