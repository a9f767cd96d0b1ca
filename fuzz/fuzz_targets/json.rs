//! Strict JSON against `serde_json`, its canonical form, documents, and the cutting of large files.
#![no_main]

#[path = "../../client/src/files/byte_run.rs"]
mod byte_run;
#[allow(dead_code, reason = "the client uses the rest")]
#[path = "../../client/src/files/json_stream.rs"]
mod json_stream;

use std::io::BufReader;

use json_stream::JsonStream;
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use plimsoll_canon::{Canonical, DatasetRows, Json, JsonError};
use plimsoll_fuzz::{key, mutate_json};
use plimsoll_prereg::Envelope;
use serde_json::Value;

/// `json_stream` looks for it in its parent.
const NOT_UTF8: &str = "not UTF-8";

fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    mutate_json(data, size, room, seed, "")
});

fuzz_target!(|text: &[u8]| {
    let mut stream = JsonStream::new(BufReader::with_capacity(1 + text.len() % 7, text));
    let streamed = rebuild(&mut stream, 3).and_then(|value| stream.end().map(|()| value));
    // It reads some names as its own private types.
    let comparable = !format!("{:?}", Json::parse(text)).contains("$serde_json");
    match (Json::parse(text), serde_json::from_slice::<Value>(text)) {
        (Ok(ours), Ok(theirs)) if comparable => {
            assert_eq!(ours.to_jcs(), serde_jcs::to_vec(&theirs).unwrap());
            assert_eq!(streamed.unwrap(), theirs);
            check_canonical(&ours);
        }
        (Ok(_), Err(error)) if comparable => panic!("only serde_json refuses it: {error}"),
        (Err(error @ JsonError::Syntax { .. }), Ok(_)) => panic!("only we refuse it: {error}"),
        _ => {}
    }
    let mut rows = DatasetRows::default();
    let row = rows.push_text(text).map(|()| rows.iter().flatten().copied().collect());
    assert_eq!(row, Canonical::parse(text).map(|it| it.json().as_bytes().to_vec()));
    if let Ok(Envelope { document, .. }) = Envelope::parse(text) {
        let again = Envelope::parse(document.sign(&key(1)).as_bytes()).unwrap();
        assert_eq!(again.document.canonical(), document.canonical());
        again.verify(&key(1).public_key().verifier().unwrap()).unwrap();
    }
});

fn check_canonical(value: &Json<'_>) {
    let canonical = Canonical::of(value).unwrap();
    assert_eq!(Canonical::parse(canonical.json().as_bytes()).unwrap(), canonical);
    assert_eq!(Canonical::parse(&serde_json::to_vec_pretty(value).unwrap()).unwrap(), canonical);
    assert_eq!(Canonical::parse(&value.to_jcs()).unwrap(), canonical);
}

/// Takes the outer `levels` of a value apart as a stream, and parses the pieces.
fn rebuild(stream: &mut JsonStream<BufReader<&[u8]>>, levels: u8) -> anyhow::Result<Value> {
    let (mut items, mut members) = (Vec::new(), serde_json::Map::new());
    match stream.peek()?.filter(|_| levels > 0) {
        Some(b'[') => stream
            .items(|it| rebuild(it, levels - 1).map(|item| items.push(item)))
            .map(|()| items.into()),
        Some(b'{') => stream
            .members(|it, name| {
                rebuild(it, levels - 1).map(|value| drop(members.insert(name.into(), value)))
            })
            .map(|()| members.into()),
        _ => stream.parse(),
    }
}
