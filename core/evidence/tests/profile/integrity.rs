//! The chain, the signatures and the projection.

use plimsoll_canon::{Json, Signature};
use plimsoll_evidence::{EventType, Record, Report};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::draft::*;

pub(crate) fn of_every_kind() -> Draft {
    let draft = registered()
        .artifact("code", "code", "code")
        .reparameterization()
        .valuation("little")
        .confirmed();
    draft.retirement().note()
}

/// The JSON Pointer of every value inside `value`.
pub(crate) fn pointers(value: &Value) -> Vec<String> {
    let members = value.as_object().into_iter().flatten().map(|(name, it)| (name.clone(), it));
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(index, it)| (index.to_string(), it));
    let within = |(name, it)| {
        [String::new()].into_iter().chain(pointers(it)).map(move |rest| format!("/{name}{rest}"))
    };
    members.chain(items).flat_map(within).collect()
}

#[test]
fn each_event_names_its_place_and_its_predecessor() {
    let noted = registered().note().note();
    noted.clone().edit("/sequence", json!(3)).breaks("CHAIN ~/sequence");
    noted
        .clone()
        .edit("/previous_event_digest", json!(noted.digest(0)))
        .breaks("CHAIN ~/previous_event_digest");
    noted
        .clone()
        .edit("/previous_event_digest", Value::Null)
        .breaks("CHAIN ~/previous_event_digest");
    registered()
        .edit("/previous_event_digest", json!(noted.digest(1)))
        .breaks("CHAIN ~/previous_event_digest");
    let absent = without(registered().json(), "/events/0/previous_event_digest");
    assert_eq!(broken(&check(&absent)), "required /events/0/previous_event_digest");
    let headless = with(registered().json(), "/events", json!(Draft(Vec::new()).note().0));
    assert_eq!(broken(&check(&headless)), "CHAIN /events/0");
}

#[test]
fn every_member_of_the_core_is_hashed_and_signed_as_written() {
    let record = registered().note().json();
    let edited = |pointer: &str, value| {
        broken(&check(&with(record.clone(), &format!("/events/1{pointer}"), value)))
    };
    for (pointer, value) in [
        ("/event_id", "other"),
        ("/occurred_at", "2027-01-01T00:00:01Z"),
        ("/actor_id", "steward"),
        ("/payload/text", "\u{f6}\r\n"),
        ("/payload/text", "o\u{308}\n"),
    ] {
        assert_eq!(
            edited(pointer, json!(value)),
            "DIGEST /events/1/integrity/digest, SIGNATURE /events/1/integrity/signature"
        );
    }
    assert_eq!(
        edited("/integrity/digest", json!(registered().digest(0))),
        "DIGEST /events/1/integrity/digest"
    );
    assert_eq!(edited("/integrity/note", json!("")), "unknown_member /events/1/integrity/note");
    assert_eq!(
        broken(&check(&without(record.clone(), "/events/1/integrity/signature"))),
        "required /events/1/integrity/signature"
    );

    let core = jcs(&without(record["events"][1].clone(), "/integrity"));
    let prefixed = [b"saer-core-1/event\n", &core[..]].concat();
    // S + L satisfies the same equation as S.
    let order =
        const_hex::decode("edd3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010")
            .unwrap();
    let (mut malleated, mut carry) = (key("second").sign(&prefixed), 0);
    for (byte, addend) in malleated.0[32..].iter_mut().zip(order) {
        [*byte, carry] = (u16::from(*byte) + u16::from(addend) + u16::from(carry)).to_le_bytes();
    }
    for Signature(bytes) in [key("second").sign(&core), key("steward").sign(&prefixed), malleated] {
        let signature = json!(format!("ed25519:{}", const_hex::encode(bytes)));
        assert_eq!(
            edited("/integrity/signature", signature),
            "SIGNATURE /events/1/integrity/signature"
        );
    }
}

#[test]
fn keys_come_from_event_zero_and_none_has_small_order() {
    registered().note().by("stranger").breaks("SIGNATURE ~/actor_id");
    let joined =
        with(registered().note().by("stranger").json(), "/actors/0/actor_id", json!("stranger"));
    assert_eq!(
        broken(&check(&with(joined, "/actors/0/public_key", json!(public_key("stranger"))))),
        "SIGNATURE /events/1/actor_id"
    );

    let neutral = format!("{:0<64}", "01");
    let record =
        registering(&[("/actors/0/public_key", json!(format!("ed25519:{neutral}")))]).json();
    let forged =
        with(record, "/events/0/integrity/signature", json!(format!("ed25519:{neutral:0<128}")));
    assert_eq!(broken(&check(&forged)), "SIGNATURE /events/0/integrity/signature");
}

#[test]
fn a_time_that_goes_back_is_a_warning() {
    assert_eq!(registered().note().warnings(), "");
    assert_eq!(
        registered().note().edit("/occurred_at", json!("2026-12-31T23:59:59Z")).warnings(),
        "time_goes_back"
    );
}

#[test]
fn the_other_members_are_exactly_the_projection() {
    let draft = registered()
        .artifact("a", "code", "a")
        .artifact("b", "code", "b")
        .valuation("first")
        .valuation("last")
        .admitted();
    let record = draft.json();
    for (edited, member) in [
        (without(record.clone(), "/artifacts/4"), "artifacts"),
        (
            with(
                with(record.clone(), "/artifacts/3", record["artifacts"][4].clone()),
                "/artifacts/4",
                record["artifacts"][3].clone(),
            ),
            "artifacts",
        ),
        (with(record.clone(), "/valuation/summary", json!("first")), "valuation"),
        (without(record.clone(), "/valuation"), "valuation"),
        (without(record.clone(), "/governance"), "governance"),
        (with(record.clone(), "/extensions", json!({})), "extensions"),
        (
            with(record.clone(), "/admissibility_evaluation", Value::Null),
            "admissibility_evaluation",
        ),
        (
            with(
                draft.result(NULL).json(),
                "/admissibility_evaluation",
                record["admissibility_evaluation"].clone(),
            ),
            "admissibility_evaluation",
        ),
        (with(record.clone(), "/current_state", json!("excluded")), "current_state"),
    ] {
        let report = check(&edited);
        assert_eq!(
            (broken(&report), report.record().is_none()),
            (format!("PROJECTION /{member}"), true)
        );
    }
}

#[test]
fn the_crate_writes_what_the_profile_describes() {
    let draft = of_every_kind();
    let mut record = Record::register(&registration(), &key("claimant"), NOW).unwrap();
    for event in &draft.0[1..] {
        let (kind, actor) =
            (event["event_type"].as_str().unwrap(), event["actor_id"].as_str().unwrap());
        record.append(kind.parse().unwrap(), &event["payload"], &key(actor), NOW).unwrap();
    }
    assert_eq!(serde_json::from_str::<Value>(&record.to_json().unwrap()).unwrap(), draft.json());
    assert_eq!(record.digest(), draft.digest(0));
    let logged =
        record.events().iter().map(|it| (Json::parse(&it.core).unwrap(), it.digest, it.signature));
    assert_eq!(Report::of_logged(logged).into_record().unwrap().to_json(), record.to_json());

    let mut record = registered().note().edit("/event_id", json!("e2")).record();
    let mut note = |actor| {
        record
            .append(EventType::Note, &json!({"text": ""}), &key(actor), NOW)
            .map_err(|it| it.0[0].rule)
    };
    assert_eq!((note("stranger"), note("steward")), (Err("ACTOR"), Ok(())));
}

/// A sound record, from a walk through the lifecycle.
fn walk(steps: &[u8]) -> Draft {
    steps.iter().fold(registered(), |draft, step| {
        let next = match step {
            0 => draft.clone().note(),
            1 => draft.clone().valuation("some"),
            2 => draft.clone().artifact(&format!("a{}", draft.0.len()), "code", "code"),
            3 => draft.clone().reparameterization(),
            4 => draft.clone().admitted(),
            5 => draft.clone().confirmed(),
            6 => draft.clone().retirement(),
            _ => draft.clone().withdrawal(),
        };
        if next.report().record().is_some() { next } else { draft }
    })
}

/// Another value of the same form, so that most edits get past the structure.
fn altered(value: &Value) -> Value {
    match value {
        Value::Bool(bit) => json!(!bit),
        Value::Number(number) => json!(number.as_u64().unwrap() + 1),
        Value::String(text) => {
            let kept: String = text.chars().take(text.chars().count().saturating_sub(1)).collect();
            json!(kept + if text.ends_with('1') { "2" } else { "1" })
        }
        Value::Array(items) if !items.is_empty() => json!([items, &items[..1]].concat()),
        Value::Null => json!({}),
        _ => Value::Null,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 24, ..Default::default() })]

    #[test]
    fn given_the_head_no_drop_swap_or_edit_goes_unnoticed(
        steps in prop::collection::vec(0..8_u8, 1..6),
        picks in prop::collection::vec(any::<(Index, Index)>(), 12),
    ) {
        let draft = walk(&steps);
        let (record, count) = (draft.json(), draft.0.len());
        let is_caught = |edited: &Value| {
            let mut report = check(edited);
            report.check_head(draft.digest(count - 1));
            !report.violations.0.is_empty()
        };
        prop_assert!(!is_caught(&record));

        let mut edits = Vec::new();
        for index in 0..count {
            edits.push(without(record.clone(), &format!("/events/{index}")));
            // Whoever cuts off the tail can also put the other members right.
            edits.extend((index > 0).then(|| Draft(draft.0[..index].to_vec()).json()));
        }
        for (name, value) in record.as_object().unwrap() {
            edits.push(without(record.clone(), &format!("/{name}")));
            edits.push(with(record.clone(), &format!("/{name}"), altered(value)));
        }
        let all = pointers(&record);
        for (a, b) in picks {
            let events = [a, b].map(|it| format!("/events/{}", it.index(count)));
            for [a, b] in [events, [a, b].map(|it| it.get(&all).clone())] {
                let (first, second) = (record.pointer(&a).unwrap(), record.pointer(&b).unwrap());
                edits.extend([without(record.clone(), &a), with(record.clone(), &a, altered(first))]);
                if first != second && !a.starts_with(&b) && !b.starts_with(&a) {
                    edits.push(with(with(record.clone(), &a, second.clone()), &b, first.clone()));
                }
            }
        }
        for edited in edits {
            prop_assert!(is_caught(&edited), "{edited}");
        }
    }
}
