//! Publishing and fetching records.

use futures_util::{TryStreamExt, future::join};
use plimsoll_evidence::Record;
use plimsoll_proto::v1::{
    GetCheckpointRequest, GetRecordRequest, PublishRecordRequest, PublishRecordResponse, Refusal,
    ValidateRecordRequest,
};
use plimsoll_receipt::Report;
use plimsoll_tests::{
    Client, Proxy, Registry, User,
    documents::{attestation, key, pointers, seal, start, with, without},
    proven,
    records::{NULL, noted, read, with_plan},
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{each, receipt, submit};

pub(crate) async fn publish(
    client: &Client,
    record: &Record,
) -> Result<PublishRecordResponse, Refusal> {
    let request = PublishRecordRequest { record_json: record.to_json().unwrap() };
    Ok(client.clone().publish_record(request).await?.into_inner())
}

async fn fetch(client: &Client, record: &Record) -> Result<String, Refusal> {
    let request = GetRecordRequest { digest: record.digest().to_string() };
    let pieces = client.clone().get_record(request).await?.into_inner();
    Ok(pieces.map_ok(|piece| piece.record_json).try_collect().await?)
}

/// A user of `registry` with a new record in `r.json`.
fn author(registry: &Registry) -> (User, Record) {
    let user = with_plan(User::of(registry, &key(1)), &[]);
    user.json("record new plan.yaml --out r.json", 0);
    let record = read(&user, "r.json");
    (user, record)
}

#[test]
fn a_published_record_only_grows_and_a_cut_or_forked_copy_is_exposed() {
    let registry = Registry::start(1);
    let (user, record) = author(&registry);
    assert_eq!(user.json("record check r.json", 0)["freshness"], "unanchored");
    assert_eq!(user.json("record publish r.json --out first.json", 0)["appended"], 1);
    user.write("cut.json", user.read("r.json"));
    user.write("fork.json", noted(record.clone(), "another way").to_json().unwrap());
    user.json("record add r.json result size=0.04 power=0.3 p=0.4 --evidence counts.csv", 0);
    user.json("record add r.json evaluation", 0);
    assert_eq!(user.json("record check r.json", 0)["freshness"], "anchored");
    let published = user.json("record publish r.json", 0);
    assert_eq!(
        (&published["appended"], &published["record"]["state"]),
        (&json!(3), &json!("inadmissible"))
    );
    assert_eq!(user.json("record check r.json", 0)["freshness"], "current");

    assert_eq!(user.json("record check cut.json --offline", 0)["state"], "registered");
    assert_eq!(each(&user.json("record check cut.json", 2)["violations"], "rule"), "CHECKPOINT");
    let again = user.json("record publish cut.json", 0);
    assert_eq!((&again["duplicate"], &again["events"]), (&json!(true), &json!(4)));
    for command in ["check", "publish"] {
        assert_eq!(
            each(&user.json(&format!("record {command} fork.json"), 2)["violations"], "rule"),
            "FORK"
        );
    }

    user.refused("record get r.json --out fork.json", "holds something that the log does not");
    user.refused("record get r.json --out plan.yaml", "holds something that the log does not");
    let head = read(&user, "r.json").head().digest;
    for (named, file) in
        [("cut.json", "cut.json"), ("first.json", "a.json"), (&head.hex(), "b.json")]
    {
        user.json(&format!("record get {named} --out {file}"), 0);
        assert_eq!(user.read(file), user.read("r.json"));
    }

    let (then, now) =
        (user.json("verify first.json --offline", 0), user.json("verify first.json", 0));
    assert_eq!([&then["record"]["state"], &now["record"]["state"]], ["registered", "inadmissible"]);
    assert_eq!(each(&now["disclosures"], "kind"), "logged_since");
    assert_eq!(user.json("verify first.json --require-pass", 1)["outcome"], "not_verified");
    let receipt = published["receipt"].as_str().unwrap();
    assert_eq!(
        user.json(&format!("record check fork.json --receipt {receipt} --offline"), 2)["freshness"],
        "fail"
    );

    user.write("cut.json", record.to_json().unwrap());
    assert_eq!(
        user.json("record check cut.json --receipt first.json --offline", 0)["freshness"],
        "anchored"
    );
    assert_eq!(user.json("record check cut.json --receipt first.json", 2)["freshness"], "fail");

    // A log that nobody vouches for can show a fork, and cannot show that a copy is whole.
    let reader = user.set("PLIMSOLL_LOG_KEY", "");
    assert_eq!(reader.json("record check r.json", 0)["freshness"], "unanchored");
    assert_eq!(reader.json("record check fork.json", 2)["freshness"], "fail");
}

#[tokio::test]
async fn of_two_next_events_sent_at_once_through_two_validators_exactly_one_is_logged() {
    let registry = Registry::start(2);
    let (clients, mut record) = ([0, 1].map(|it| registry.client(it)), author(&registry).1);
    for _ in 0..25 {
        let rivals = ["left", "right"].map(|text| noted(record.clone(), text));
        let (left, right) =
            join(publish(&clients[0], &rivals[0]), publish(&clients[1], &rivals[1])).await;
        let (winner, reply, refusal) = match (left, right) {
            (Ok(reply), Err(refusal)) => (0, reply, refusal),
            (Err(refusal), Ok(reply)) => (1, reply, refusal),
            both => panic!("{both:?}"),
        };
        record = rivals[winner].clone();
        assert_eq!(
            (refusal.code(), &*refusal.violations[0].rule),
            (Code::FailedPrecondition, "FORK")
        );
        assert_eq!(refusal.violations[0].path, format!("/events/{}", record.head().sequence));
        let entry =
            proven(&registry.log_key, reply.index, &reply.leaf, &reply.proof, &reply.checkpoint);
        assert_eq!((entry.subject, entry.digest), (record.digest(), record.head().digest));
    }
    assert_eq!(fetch(&clients[1], &record).await.unwrap(), record.to_json().unwrap());
}

#[tokio::test]
async fn validation_reports_each_layer_and_a_refusal_logs_and_repeats_nothing() {
    let registry = Registry::start(1);
    let (mut client, record) = (registry.client(0), noted(author(&registry).1, "SECRET"));
    let text = record.to_json().unwrap();
    for (record_json, head, expected, rules) in [
        (text.clone(), String::new(), "pass pass pass unanchored", ""),
        (text.clone(), record.digest().to_string(), "pass pass pass anchored", ""),
        (
            text.replace("SECRET", "SECRETS"),
            String::new(),
            "pass fail not_run not_run",
            "DIGEST SIGNATURE",
        ),
        (
            text.replace("\"registered\"", "\"SECRET\""),
            String::new(),
            "fail not_run not_run not_run",
            "enum",
        ),
        (
            text.clone() + &" ".repeat(8 << 20),
            String::new(),
            "fail not_run not_run not_run",
            "max_size",
        ),
    ] {
        let reply = client
            .validate_record(ValidateRecordRequest { record_json: record_json.clone(), head })
            .await
            .unwrap()
            .into_inner();
        let result = |name| reply.layers.iter().find(|it| it.layer == name).unwrap().result.clone();
        assert_eq!(
            ["structure", "integrity", "conformance", "freshness"].map(result).join(" "),
            expected
        );
        assert_eq!(result("truth"), "not_assessed");
        assert_eq!(
            reply.violations.iter().map(|it| &*it.rule).collect::<Vec<_>>().join(" "),
            rules
        );
        if !rules.is_empty() {
            let refusal = Refusal::from(
                client.publish_record(PublishRecordRequest { record_json }).await.unwrap_err(),
            );
            assert_eq!(
                (refusal.code(), &refusal.violations),
                (Code::InvalidArgument, &reply.violations)
            );
            assert!(!format!("{refusal:?}{reply:?}").contains("SECRET"));
        }
    }
    assert_eq!(fetch(&client, &record).await.unwrap_err().code(), Code::NotFound);
    let checkpoint =
        client.get_checkpoint(GetCheckpointRequest {}).await.unwrap().into_inner().checkpoint;
    assert_eq!(checkpoint.lines().nth(1), Some("0"));
}

#[tokio::test]
async fn a_record_of_the_largest_size_survives_a_rebuilt_index_and_is_no_seal() {
    let mut registry = Registry::start(1);
    let (user, small) = author(&registry);
    let record = (0..8).fold(small, |record, _| noted(record, &"é".repeat(520_000)));
    publish(&registry.client(0), &record).await.unwrap();
    registry.ledger.kill();
    std::fs::remove_dir_all(registry.path("data/index")).unwrap();
    registry.restart_ledger().unwrap();
    user.json("record get r.json --out r.json", 0);
    assert_eq!(user.json("record add r.json note more", 0)["events"], 10);
    assert_eq!(user.json("record publish r.json", 0)["appended"], 1);

    let client = registry.client(0);
    assert_eq!(fetch(&client, &record).await.unwrap(), user.read("r.json"));
    let replacing =
        with(seal("a"), "/supersedes", json!({"seal_hash": record.digest(), "reason": "why not"}));
    for document in [start(record.digest(), 1), attestation(record.digest(), 1, "1"), replacing] {
        assert_eq!(submit(&client, &document).await.unwrap_err().code(), Code::NotFound);
    }
    user.refused(
        &format!("attest {} counts.csv", record.digest()),
        "is an evidence record, not a seal",
    );
}

#[test]
fn only_the_record_travels() {
    let registry = Registry::start(1);
    let (proxy, (user, _)) = (Proxy::to(&registry.validators[0].address), author(&registry));
    let user = user.set("PLIMSOLL_REGISTRY", &proxy.url);
    user.write("PRIVATE/ratings.csv", "PRIVATE rows");
    user.json(&format!("record add r.json result {NULL} --evidence PRIVATE/ratings.csv"), 0);
    let published = user.json("record publish r.json", 0);
    assert_eq!(each(&published["disclosures"], "kind"), "logged_with_results");
    assert_eq!(published["record"]["logged_at"], published["log"]["time"]);
    let sent = String::from_utf8_lossy(&proxy.sent()).into_owned();
    assert!(sent.contains("ratings.csv") && !sent.contains("PRIVATE"));
}

#[tokio::test]
async fn no_part_of_a_records_receipt_can_be_dropped_or_changed() {
    let registry = Registry::start(1);
    let (client, record) = (registry.client(0), noted(noted(author(&registry).1, "one"), "two"));
    submit(&client, &seal("unrelated")).await.unwrap();
    publish(&client, &record).await.unwrap();
    let sound: Value = receipt(&client, record.head().digest).await.parse().unwrap();
    let verifies = |receipt: &Value| {
        Report::of(receipt.to_string().as_bytes(), |_| {
            plimsoll_tlog::Policy::of_logs(vec![registry.log_key.clone()])
        })
        .failure()
        .is_none()
    };
    assert!(verifies(&sound));
    for pointer in pointers(&sound) {
        for edited in [without(sound.clone(), &pointer), with(sound.clone(), &pointer, json!(77))] {
            assert!(!verifies(&edited), "{pointer}");
        }
    }
    let other: Value = receipt(&client, plimsoll_tests::documents::hash(&seal("unrelated")))
        .await
        .parse()
        .unwrap();
    let both = json!([other["histories"][0], sound["histories"][0]]);
    assert!(
        !verifies(&with(sound, "/histories", both.clone()))
            && !verifies(&with(other, "/histories", both))
    );
}
