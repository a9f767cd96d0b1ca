//! The second layer: the events form one signed chain, and the other members say what they say.
//! It shows that nothing was changed, and nothing about whether any of it is right.

use std::collections::HashMap;

use plimsoll_canon::{Digest, Json, pointer_segment};
use plimsoll_shape::{Violation, Violations};

use crate::{
    Event, Payload,
    faults::Faults,
    projection,
    signatures::{self, Signed},
    structure,
};

pub(crate) fn check_chain(events: &[Event]) -> Result<(), Violations> {
    let mut faults = Faults::default();
    let keys = match events.first().map(|event| &event.payload) {
        Some(Payload::Registered(registration)) => {
            // Of two actors with one id, which conformance refuses, the first counts.
            let actors = registration.actors.iter().rev();
            Some(
                actors
                    .map(|it| (&it.actor_id, it.public_key.0.verifier().ok()))
                    .collect::<HashMap<_, _>>(),
            )
        }
        _ => None,
    };
    faults.require(
        keys.is_some(),
        "CHAIN",
        "/events/0",
        "is not the registration, so there are no keys",
    );

    let signed = events.iter().map(|event| Signed {
        key: keys.as_ref().and_then(|keys| keys.get(&event.actor_id)?.as_ref()),
        core: &event.core,
        signature: &event.signature,
    });
    let (signed, mut previous) = (signed.collect::<Vec<_>>(), None);
    for (index, (event, verifies)) in events.iter().zip(signatures::verified(&signed)).enumerate() {
        faults.root = structure::path(index);
        faults.require(
            event.sequence == index as u64,
            "CHAIN",
            "/sequence",
            "is not the event's index: one is missing or out of order",
        );
        faults.require(
            event.previous == previous,
            "CHAIN",
            "/previous_event_digest",
            "is not the digest of the event before it",
        );
        previous = Some(event.digest);
        faults.require(
            event.digest == Digest::of(&[&event.core]),
            "DIGEST",
            "/integrity/digest",
            "is not the digest of the event",
        );
        match keys.as_ref().map(|keys| keys.get(&event.actor_id)) {
            None => {}
            Some(None) => faults.add(
                "SIGNATURE",
                "/actor_id",
                "names no registered actor, so there is no key",
            ),
            Some(Some(_)) => faults.require(
                verifies,
                "SIGNATURE",
                "/integrity/signature",
                "does not verify under the actor's key",
            ),
        }
        if faults.found.is_full() {
            break;
        }
    }
    faults.found.into_result()
}

/// Only events are signed, so every other member must follow from them. `events` is a sound chain.
pub(crate) fn check_projection(record: &Json<'_>, events: &[Event]) -> Result<(), Violations> {
    let (due, mut found) = (projection::of(events), Violations::default());
    let missing = due.members().iter().filter(|(name, _)| record.get(name).is_none());
    for (name, _) in record.members().iter().chain(missing).filter(|(name, _)| name != "events") {
        if record.get(name).map(Json::to_jcs) != due.get(name).map(Json::to_jcs) {
            found.push(Violation::new(
                pointer_segment(name),
                "PROJECTION",
                "is not what the signed events give",
            ));
        }
    }
    found.into_result()
}
