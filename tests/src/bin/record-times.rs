//! Times each `plimsoll record` command on records of growing length.
#![allow(clippy::unwrap_used, reason = "a failure here is a failed run")]

use std::time::Instant;

use plimsoll_canon::Digest;
use plimsoll_evidence::{EventType, Record};
use plimsoll_tests::{
    Registry, User,
    documents::key,
    records::{extended, read, with_plan},
};
use serde_json::json;

const COMMANDS: [&str; 6] = [
    "record check r.json --offline",
    "record add r.json note more",
    "record publish r.json --out receipt.json",
    "record check r.json",
    "record get r.json --out r.json",
    "verify receipt.json --offline",
];
const RUNS: usize = 5;

fn main() {
    let registry = Registry::start(1);
    println!("| events | {} |", COMMANDS.map(|it| format!("`{it}`")).join(" | "));
    for events in [5, 500, 5000] {
        let mut times = COMMANDS.map(|_| Vec::new());
        for run in 0..RUNS {
            let name = format!("study-{events}-{run}");
            let user = with_plan(User::of(&registry, &key(1)), &[("prompt-preference", &name)]);
            user.json("record new plan.yaml --out r.json", 0);
            let record = (1..events).fold(read(&user, "r.json"), |record, _| next(record));
            user.write("r.json", record.to_json().unwrap());
            for (command, times) in COMMANDS.iter().zip(&mut times) {
                let began = Instant::now();
                assert_eq!(user.run(command).code, 0, "{command}");
                times.push(began.elapsed());
            }
        }
        let medians = times.map(|mut times| {
            times.sort();
            format!("{} ms", times[RUNS / 2].as_millis())
        });
        println!("| {events} | {} |", medians.join(" | "));
    }
}

/// Goes round through an artifact, a result, an evaluation and an exclusion, so that every part of
/// the replay grows.
fn next(record: Record) -> Record {
    let sequence = record.events().len();
    let evidence = [format!("file-{}", record.attempts())];
    let (kind, payload) = match sequence % 4 {
        1 => {
            let digest = Digest::of(&[evidence[0].as_bytes()]);
            (
                EventType::ArtifactAdded,
                json!({"artifact": {"artifact_id": evidence[0], "role": "result", "digest": digest, "size": 1, "media_type": "text/csv"}}),
            )
        }
        2 => (
            EventType::Result,
            json!({"attempt": record.attempts() + 1, "measurements": {"size": "0.04", "power": "0.99", "p": "0.35"}, "evidence": evidence}),
        ),
        3 => (EventType::Evaluated, json!(record.evaluate(&["file-0".to_owned()]))),
        _ => (
            EventType::Excluded,
            json!({"evaluation_event": record.head().digest, "region": record.excludable()}),
        ),
    };
    extended(record, kind, &payload)
}
