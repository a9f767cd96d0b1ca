//! Types, members, limits, extensions and other profiles.

use plimsoll_evidence::{EventType, Finding, Layer, Report, json_schema};
use serde_json::{Value, json};

use crate::draft::*;

fn rules(text: &[u8]) -> String {
    let report = Report::of(text);
    assert_eq!(
        report.finding(Layer::Integrity) == Finding::NotRun,
        !report.violations.0.is_empty()
    );
    broken(&report)
}

#[test]
fn ambiguous_json_is_refused() {
    let text = registered().json().to_string();
    for (old, new, expected) in [
        (
            "\"record_id\"",
            "\"record_id\":\"a\",\"record_id\"",
            "duplicate_member /events/0/payload/record_id",
        ),
        ("A test.", "\\ud800", "json"),
        ("\"sequence\":0", "\"sequence\":0.0", "type /events/0/sequence"),
        ("\"sequence\":0", "\"sequence\":0e0", "type /events/0/sequence"),
        ("\"sequence\":0", "\"sequence\":-0", "type /events/0/sequence"),
        ("\"sequence\":0", "\"sequence\":-1", "range /events/0/sequence"),
        ("\"sequence\":0", "\"sequence\":9007199254740992", "type /events/0/sequence"),
        ("\"sequence\":0", "\"sequence\":1e999", "json"),
    ] {
        assert_eq!(rules(text.replace(old, new).as_bytes()), expected, "{new}");
    }
    assert_eq!(rules(format!("{text} 0").as_bytes()), "json");
    assert_eq!(rules(&[&text.as_bytes()[..3], b"\xff", &text.as_bytes()[3..]].concat()), "json");
}

#[test]
fn each_type_has_its_form() {
    let measured = |value: &str| registered().result(&format!("p={value}"));
    for value in ["01", "1.", ".5", "+1", "1e3", &"1".repeat(41)] {
        measured(value).breaks("decimal ~/payload/measurements/p");
    }
    measured(&"1".repeat(40)).conforms();
    let noted = |pointer, value: &str| registered().note().edit(pointer, json!(value));
    for id in ["", "-a", "a b", "é", &"a".repeat(129)] {
        noted("/event_id", id).breaks("id ~/event_id");
    }
    noted("/event_id", &format!("0._:-{}", "Z".repeat(123))).conforms();
    for time in ["2027-02-29T00:00:00Z", "2027-01-01T00:00:00.5Z", "2027-01-01T00:00:00+00:00"] {
        noted("/occurred_at", time).breaks("time ~/occurred_at");
    }
    noted("/previous_event_digest", &registered().digest(0).to_string().to_uppercase())
        .breaks("digest ~/previous_event_digest");
    noted("/event_type", "note_removed").breaks("enum ~/event_type");
    noted("/payload/more", "").breaks("unknown_member ~/payload/more");
    registered()
        .valuation("")
        .edit("/payload/authoritative", json!(true))
        .breaks("enum /valuation/authoritative, enum ~/payload/authoritative");
    let upper = public_key("operator").to_uppercase().replace("ED25519", "ed25519");
    registering(&[("/actors/1/public_key", json!(upper))])
        .breaks("public_key /actors/1/public_key, public_key ~/payload/actors/1/public_key");
}

#[test]
fn limits_hold_exactly() {
    let extended = |value| {
        registered().note().edit(
            "/payload/extensions",
            json!({"org.example": {"critical": false, "value": value}}),
        )
    };
    // The record, its events, an event, its payload, `extensions` and the extension enclose the value.
    let nested = |levels: usize| (0..levels - 6).fold(json!(1), |inner, _| json!([inner]));
    extended(nested(64)).conforms();
    extended(nested(65)).breaks("max_depth");
    assert_eq!(rules("[".repeat(200).as_bytes()), "max_depth");
    let mut record = registered().record();
    let mut append = |draft: Draft| {
        record
            .append(EventType::Note, &draft.0[1]["payload"], &key("second"), NOW)
            .map_err(|it| it.0[0].rule)
    };
    assert_eq!(
        (append(extended(nested(64))), append(extended(nested(65)))),
        (Ok(()), Err("max_depth"))
    );

    let room = (1 << 20) - jcs(&extended(json!("")).0[1]).len();
    extended(json!("x".repeat(room))).conforms();
    extended(json!("x".repeat(room + 1))).breaks("max_size ~");
    let text = registered().json().to_string();
    let padded = |size: usize| text.clone() + &" ".repeat(size - text.len());
    assert_eq!(
        (rules(padded(8 << 20).as_bytes()), rules(padded((8 << 20) + 1).as_bytes())),
        (String::new(), "max_size".into())
    );
    let growing = format!(
        r#"{{"extensions":{{"a.b":{{"critical":false,"value":[{}0]}}}},{}"#,
        "1e20,".repeat(400_000),
        &text[1..]
    );
    assert_eq!(rules(growing.as_bytes()), "max_size");

    let boxes = |count| json!(vec![&region("0", "10")[0]; count]);
    registering(&[("/parameter_regions/search", boxes(256))]).conforms();
    registering(&[("/parameter_regions/search", boxes(257))]).breaks(
        "max_items /parameter_regions/search, max_items ~/payload/parameter_regions/search",
    );
}

#[test]
fn a_file_is_indented_while_that_fits_and_refused_when_nothing_does() {
    let mut record = registered().record();
    assert!(
        record.to_json().unwrap().starts_with("{\n  \"schema_version\": \"1\",\n  \"profile\"")
    );
    let mut append = |payload: Value| {
        record.append(EventType::Note, &payload, &key("second"), NOW).unwrap();
        record.to_json()
    };
    let deep = (0..50).fold(json!(vec![0; 80_000]), |inner, _| json!([inner]));
    let compact =
        append(json!({"text": "", "extensions": {"a.b": {"critical": false, "value": deep}}}))
            .unwrap();
    assert_eq!((compact.lines().count(), &*rules(compact.as_bytes())), (1, ""));
    let outcomes: Vec<_> =
        (0..9).map(|_| append(json!({"text": "x".repeat(1_000_000)})).is_ok()).collect();
    assert_eq!(outcomes.iter().position(|fits| !fits), Some(8));
}

#[test]
fn another_profile_or_a_critical_extension_is_unsupported_and_never_a_pass() {
    for (member, value) in [("/profile", "saer-core/2"), ("/schema_version", "0.3")] {
        let report = check(&with(registered().json(), member, json!(value)));
        assert_eq!(broken(&report), format!("unsupported {member}"));
        assert_eq!(
            [Layer::Structure, Layer::Conformance].map(|it| report.finding(it)),
            [Finding::Unsupported; 2]
        );
    }
    let extension = |critical| json!({"org.example-lab.a_b": {"critical": critical, "value": {"any": [1.5, null]}}});
    for place in [
        "",
        "/claim",
        "/registered_model",
        "/parameter_regions",
        "/registered_procedure",
        "/governance",
    ] {
        let pointer = format!("{place}/extensions");
        registering(&[(&pointer, extension(false))]).confirmed().retirement().conforms();
        registering(&[(&pointer, extension(true))])
            .breaks(&format!("unsupported ~/payload{pointer}"));
    }
    let report = registered().note().edit("/payload/extensions", extension(true)).report();
    assert_eq!(
        [Layer::Integrity, Layer::Conformance].map(|it| report.finding(it)),
        [Finding::Pass, Finding::Unsupported]
    );
    assert!(report.into_record().is_err());
    for name in ["lab", "org..lab", "org.a b"] {
        let draft = registered()
            .note()
            .edit("/payload/extensions", json!({name: {"critical": false, "value": 1}}));
        draft.breaks(&format!("namespace ~/payload/extensions/{name}"));
    }
}

#[test]
fn ids_are_distinct_and_references_resolve() {
    for list in [
        "/registered_model/parameters",
        "/registered_procedure/metrics",
        "/registered_procedure/gates",
        "/registered_procedure/artifacts",
        "/artifacts",
        "/governance/retirement/verifiers",
    ] {
        let items = registration().pointer(list).unwrap().as_array().unwrap().clone();
        registering(&[(&format!("{list}/-"), items[0].clone())])
            .breaks(&format!("ID {list}/{}", items.len()));
    }
    registering(&[("/actors/2/actor_id", json!("claimant"))]).breaks("ID /actors/2");
    registered()
        .reparameterization()
        .edit("/payload/predictions/1/probe_id", json!("a"))
        .breaks("ID ~/payload/predictions/1, I5 ~/payload/predictions");
    registered().note().edit("/event_id", json!("e0")).breaks("ID ~/event_id");
    registered()
        .result("")
        .edit("/payload/evidence", json!(["data", "data"]))
        .breaks("ID ~/payload/evidence/1");

    for pointer in [
        "/registered_procedure/artifacts/0",
        "/registered_procedure/gates/0/criterion/metric",
        "/registered_procedure/outcome_rule/null/0/metric",
        "/governance/retirement/verifiers/0",
    ] {
        registering(&[(pointer, json!("other"))]).breaks(&format!("REFERENCE {pointer}"));
    }
    registering(&[("/registered_model/predictions/0/at/y", json!("1"))])
        .breaks("REFERENCE /registered_model/predictions/0/at/y");
    registered().result("other=1").breaks("REFERENCE ~/payload/measurements/other");
    registered()
        .result("")
        .edit("/payload/evidence/0", json!("later"))
        .breaks("REFERENCE ~/payload/evidence/0");
}

#[test]
fn regions_actors_and_transcriptions_are_sound() {
    let regions =
        |name: &str, value| registering(&[(&format!("/parameter_regions/{name}"), value)]);
    regions("power", json!([])).conforms();
    regions("power", region("0.0", "10.00")).conforms();
    regions("refutation", json!([])).breaks("REGION /parameter_regions/refutation");
    regions("power", region("-1", "6")).breaks("REGION /parameter_regions/power");
    regions("refutation", region("2", "10.1")).breaks("REGION /parameter_regions/refutation");
    for faulty in [region("6", "1"), json!([{}]), json!([{"y": {"min": "1", "max": "2"}}])] {
        regions("power", faulty).breaks("REGION /parameter_regions/power/0");
    }
    let halves = json!([region("0", "3")[0], region("3", "10")[0]]);
    regions("search", halves)
        .breaks("REGION /parameter_regions/power, REGION /parameter_regions/refutation");

    registering(&[("/actors/2/public_key", json!(public_key("operator")))])
        .breaks("ACTOR /actors/2/public_key");
    for point in ["01", "02"] {
        registering(&[("/actors/2/public_key", json!(format!("ed25519:{point:0<64}")))])
            .breaks("ACTOR /actors/2/public_key");
    }
    let transcribed = ("/registered_procedure/registration", json!("transcribed"));
    registering(std::slice::from_ref(&transcribed)).excluded().conforms();
    registering(&[transcribed, ("/registered_procedure/artifacts", json!(["data"]))])
        .breaks("REGISTRATION /registered_procedure/artifacts");
}

#[test]
fn the_published_schema_and_the_checker_agree() {
    let schema = jsonschema::validator_for(&json_schema()).unwrap();
    let record = crate::integrity::of_every_kind().json();
    assert!(schema.is_valid(&record));
    let mut refused = 0;
    for pointer in crate::integrity::pointers(&record)
        .iter()
        .filter(|it| !it.starts_with("/events/0/payload/"))
    {
        let edits = [json!("x y"), json!(0), json!([]), Value::Null]
            .map(|value| with(record.clone(), pointer, value));
        for edited in edits.into_iter().chain([without(record.clone(), pointer)]) {
            // With no sound chain, the check is quick.
            let edited = if pointer.starts_with("/events/0") || pointer == "/events" {
                edited
            } else {
                without(edited, "/events/0")
            };
            let passes = check(&edited).finding(Layer::Structure) == Finding::Pass;
            assert_eq!(passes, schema.is_valid(&edited), "{pointer}");
            refused += usize::from(!passes);
        }
    }
    assert!(refused > 1000, "{refused}");
}
