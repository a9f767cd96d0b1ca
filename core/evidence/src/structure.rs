//! The first layer: the text is unambiguous JSON of the published schema, within the limits.

use plimsoll_canon::{Json, JsonError};
use plimsoll_shape::{Violation, Violations};

use crate::{Event, EventType, MAX_RECORD_BYTES, PROFILE, SCHEMA_VERSION, schema};

const MAX_DEPTH: usize = 64;
const MAX_EVENT_BYTES: usize = 1 << 20;
/// A record and its `events` enclose each event.
const AROUND_EVENT: usize = 2;

/// The rule of a violation that says nothing against the record: this program cannot judge it.
pub(crate) const UNSUPPORTED: &str = "unsupported";

/// The parsed record, and its events.
pub(crate) fn check(text: &[u8]) -> Result<(Json<'_>, Vec<Event>), Violations> {
    if text.len() > MAX_RECORD_BYTES {
        return Err(too_large());
    }
    let record = Json::parse(text).map_err(|error| match error {
        JsonError::TooDeep => too_deep(String::new()).into(),
        error => Violations::from(error),
    })?;
    for (name, known) in [("profile", PROFILE), ("schema_version", SCHEMA_VERSION)] {
        if record.get(name).and_then(Json::as_str).is_some_and(|given| given != known) {
            let message =
                format!("only `{known}` is supported, and no other is read as if it were that");
            return Err(Violation::new(format!("/{name}"), UNSUPPORTED, message).into());
        }
    }
    if depth(&record) > MAX_DEPTH {
        return Err(too_deep(String::new()).into());
    }
    let mut found = Violations::default();
    schema::RECORD.check(&record, &mut found);
    let events = record.get("events").map_or(&[][..], Json::items);
    for (index, event) in events.iter().enumerate() {
        check_payload(index, event, &mut found);
    }
    found.into_result()?;
    // Numbers in an extension can grow: `1e20` takes 21 bytes.
    if record.to_jcs().len() > MAX_RECORD_BYTES {
        return Err(too_large());
    }
    let events = events.iter().enumerate().map(|(index, event)| sized(index, event));
    let events = events.collect::<Result<_, _>>()?;
    Ok((record, events))
}

/// Checks one event, which is to stand at `index`.
pub(crate) fn check_event(index: usize, event: &Json<'_>) -> Result<Event, Violations> {
    let mut found = Violations::default();
    if AROUND_EVENT + depth(event) > MAX_DEPTH {
        found.push(too_deep(path(index)));
    }
    schema::EVENT.check_at(event, &|| path(index), &mut found);
    check_payload(index, event, &mut found);
    found.into_result()?;
    sized(index, event)
}

fn check_payload(index: usize, event: &Json<'_>, found: &mut Violations) {
    let kind = event.get("event_type").and_then(|it| it.as_str()?.parse::<EventType>().ok());
    if let Some((kind, payload)) = kind.zip(event.get("payload")) {
        kind.payload().check_at(payload, &|| path(index) + "/payload", found);
    }
}

fn sized(index: usize, event: &Json<'_>) -> Result<Event, Violations> {
    const INTEGRITY_BYTES: usize =
        r#","integrity":{"digest":"sha256:","signature":"ed25519:"}"#.len() + 64 + 128;
    let event = Event::of(event);
    if event.core.len() + INTEGRITY_BYTES > MAX_EVENT_BYTES {
        return Err(Violation::new(
            path(index),
            "max_size",
            "an event is larger than the limit of 1 MiB",
        )
        .into());
    }
    Ok(event)
}

pub(crate) fn path(index: usize) -> String {
    format!("/events/{index}")
}

pub(crate) fn too_large() -> Violations {
    Violation::new("", "max_size", "a record is larger than the limit of 8 MiB").into()
}

fn too_deep(path: String) -> Violation {
    Violation::new(
        path,
        "max_depth",
        format!("a record is nested deeper than the limit of {MAX_DEPTH} levels"),
    )
}

fn depth(value: &Json<'_>) -> usize {
    let inner = value.items().iter().chain(value.members().iter().map(|(_, value)| value));
    let own = usize::from(matches!(value, Json::Array(_) | Json::Object(_)));
    own + inner.map(depth).max().unwrap_or(0)
}
