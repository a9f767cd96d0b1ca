//! A record's text, from its events alone. The events are believed here; `replay` judges them.

use std::io::{Cursor, Write};

use plimsoll_canon::Json;
use plimsoll_shape::{Shape, Violations};

use crate::{Event, EventType, MAX_RECORD_BYTES, State, schema, structure};

/// Every member but `events`. The first event is the registration.
pub(crate) fn of(events: &[Event]) -> Json<'_> {
    let Json::Object(mut members) = payload(&events[0]) else {
        unreachable!("its shape is checked")
    };
    let last = |kinds: &[EventType]| events.iter().rfind(|event| kinds.contains(&event.kind));

    if let Some((_, Json::Array(artifacts))) =
        members.iter_mut().find(|(name, _)| name == "artifacts")
    {
        let added = events.iter().filter(|event| event.kind == EventType::ArtifactAdded);
        artifacts.extend(added.filter_map(|event| payload(event).get("artifact").cloned()));
    }
    let evaluation = last(&[EventType::Result, EventType::Evaluated])
        .filter(|it| it.kind == EventType::Evaluated);
    members.push(("admissibility_evaluation".into(), evaluation.map_or(Json::Null, payload)));
    members.extend(last(&[EventType::Valued]).map(|event| ("valuation".into(), payload(event))));
    let state =
        events.iter().rev().find_map(|event| event.payload.leads_to()).unwrap_or(State::Registered);
    members.push(("current_state".into(), Json::String(state.to_string().into())));
    Json::Object(members)
}

/// The record's file: indented, with members in the schema's order, unless only its canonical form fits.
pub(crate) fn text(events: &[Event]) -> Result<String, Violations> {
    let mut record = of(events);
    let chain = events.iter().map(|event| {
        let mut json = event.to_json();
        if let Json::Object(members) = &mut json {
            members
                .iter_mut()
                .filter(|(name, _)| name == "payload")
                .for_each(|(_, it)| arrange(it, event.kind.payload()));
        }
        json
    });
    if let Json::Object(members) = &mut record {
        members.push(("events".into(), Json::Array(chain.collect())));
    }
    arrange(&mut record, &schema::RECORD);
    let canonical = record.to_jcs();
    if canonical.len() > MAX_RECORD_BYTES {
        return Err(structure::too_large());
    }
    // Indentation can make deep nesting a hundred times as long, so it gets no more room than the limit.
    let mut indented = Cursor::new(vec![0; MAX_RECORD_BYTES].into_boxed_slice());
    let fits = serde_json::to_writer_pretty(&mut indented, &record).is_ok()
        && indented.write_all(b"\n").is_ok();
    let text = if fits {
        indented.get_ref()[..indented.position().try_into().expect("it is in memory")].to_vec()
    } else {
        canonical
    };
    Ok(String::from_utf8(text).expect("JSON is UTF-8"))
}

fn payload(event: &Event) -> Json<'_> {
    event.to_json().get("payload").cloned().expect("its shape is checked")
}

fn arrange(value: &mut Json<'_>, shape: &Shape) {
    let within = |name: &str| shape.within(name).unwrap_or(&Shape::Any);
    match (value, shape.bare()) {
        (_, Shape::Any) => {}
        (Json::Array(items), _) => items.iter_mut().for_each(|item| arrange(item, within(""))),
        (Json::Object(given), bare) => {
            if let Shape::Object(members) = bare {
                given.sort_by_key(|(name, _)| members.iter().position(|it| it.name == name));
            }
            for (name, value) in given {
                arrange(value, within(name));
            }
        }
        _ => {}
    }
}
