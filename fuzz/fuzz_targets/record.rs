//! Evidence records: as they are, and with their events signed anew, so that the rules are reached.
#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use plimsoll_canon::{Digest, Json, Signature};
use plimsoll_evidence::{ActorKey, Record, Relation, Report};
use plimsoll_fuzz::{Renamed, key_of, mutate_json, sign_event};

fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    mutate_json(data, size, room, seed, "/events")
});

fuzz_target!(|text: &[u8]| {
    let as_given = conforming(Report::of(text));
    let Ok(json) = Json::parse(text) else { return assert!(as_given.is_none()) };
    let events = signed_anew(json.get("events").map_or(&[], Json::items));
    let Some(record) = conforming(Report::of_logged(events.clone())) else {
        return assert!(as_given.is_none());
    };
    let written = record.to_json().unwrap();
    if as_given.is_some() {
        // The events settle every other member.
        assert_eq!(Json::parse(written.as_bytes()).unwrap().to_jcs(), json.to_jcs());
        return;
    }
    let read = conforming(Report::of(written.as_bytes())).unwrap();
    assert_eq!(read.to_json().unwrap(), written);
    // What conforms did so at every earlier event.
    let earlier = events.iter().take(1 + text.len() % events.len()).cloned();
    let relation = conforming(Report::of_logged(earlier)).unwrap().relation(&record);
    assert!(matches!(relation, Relation::Prefix | Relation::Equal));
});

fn conforming(report: Report) -> Option<Record> {
    assert_eq!(report.to_json()["state"].is_null(), !report.violations.0.is_empty());
    report.into_record().ok()
}

/// Numbers, chains and signs the events.
fn signed_anew<'a>(events: &[Json<'a>]) -> Vec<(Json<'a>, Digest, Signature)> {
    let actors = events.first().and_then(|it| it.at(&["payload", "actors"]));
    let (mut renamed, mut previous) = (Renamed::default(), Json::Null);
    let sign = |(sequence, event): (i64, &Json<'a>)| {
        let links =
            [("sequence", Json::Integer(sequence)), ("previous_event_digest", previous.clone())];
        let is_kept = |name: &str| name != "integrity" && links.iter().all(|it| it.0 != name);
        let mut members = event.members().to_vec();
        members.retain(|(name, _)| is_kept(name));
        members.extend(links.map(|(name, value)| (name.into(), value)));
        let mut core = Json::Object(members);
        renamed.apply(&mut core);

        let mut actors = actors.into_iter().flat_map(Json::items);
        let actor = actors.find(|it| it.get("actor_id") == event.get("actor_id"));
        let public = actor.and_then(|it| it.get("public_key")?.as_str()?.parse().ok());
        let (digest, signature) = sign_event(&core, &key_of(public.map(|ActorKey(key)| key)));
        let stated = event.at(&["integrity", "digest"]).and_then(|it| it.as_str()?.parse().ok());
        renamed.add(stated.unwrap_or(digest), digest);
        previous = Json::String(digest.to_string().into());
        (core, digest, signature)
    };
    (0..).zip(events).map(sign).collect()
}
