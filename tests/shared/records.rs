//! The signed records of the evidence profile, sound and faulty.

use plimsoll_proto::v1::{PublishRecordRequest, Refusal};
use plimsoll_tests::{Registry, User, documents::key};

use crate::{data, items, json, text};

#[test]
#[ignore = "needs ../shared"]
fn every_record_gives_its_state_or_breaks_its_rule() {
    let (user, cases) = (User::default(), json("evidence/cases.json"));
    let schema = jsonschema::validator_for(&user.json("record schema", 0)).unwrap();
    for case in items(&cases) {
        let name = format!("evidence/{}", text(&case["file"]));
        let head = case["head"].as_str().map(|head| format!("--head {head}")).unwrap_or_default();
        let line = format!("record check {} {head}", data(&name).display());
        let report = user.json(&line, if case["rule"].is_null() { 0 } else { 2 });
        match case.get("rule") {
            Some(rule) => assert_eq!(report["violations"][0]["rule"], *rule, "{name}"),
            None => assert_eq!(report["state"], case["state"], "{name}"),
        }
        assert_eq!((text(&report["structure"]), text(&report["truth"])), ("pass", "not_assessed"));
        assert!(schema.is_valid(&json(&name)), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn a_registry_refuses_each_faulty_record_and_gives_a_sound_one_back() {
    let (registry, cases) = (Registry::start(1), json("evidence/cases.json"));
    for case in items(&cases).iter().filter(|it| it["rule"].is_string() && it["head"].is_null()) {
        let record_json = json(&format!("evidence/{}", text(&case["file"]))).to_string();
        let refusal = registry.client(0).publish_record(PublishRecordRequest { record_json }).await;
        assert_eq!(Refusal::from(refusal.unwrap_err()).violations[0].rule, case["rule"]);
    }
    let user = User::of(&registry, &key(1));
    for name in ["evidence/underpowered-null.json", "evidence/powered-exclusion.json"] {
        let digest =
            &user.json(&format!("record publish {}", data(name).display()), 0)["record_digest"];
        let file = &user.json(&format!("record get {}", text(digest)), 0)["file"];
        assert_eq!(user.read(text(file)).parse::<serde_json::Value>().unwrap(), json(name));
    }
    let truncated = data("evidence/truncated-no-checkpoint.json");
    assert_eq!(user.json(&format!("record check {}", truncated.display()), 2)["freshness"], "fail");
}
