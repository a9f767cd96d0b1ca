//! The log's formats. Each has one spelling, and a signature vouches for one text. The input is
//! tried as all of them; a policy is followed by a form feed and the checkpoint to hold against it.
#![no_main]

use std::{fmt::Display, str::FromStr, sync::LazyLock};

use libfuzzer_sys::fuzz_target;
use plimsoll_canon::Json;
use plimsoll_fuzz::key;
use plimsoll_tlog::{
    AddCheckpoint, Checkpoint, Cosigner, Layer, Leaf, LogKey, LogSigner, Note, Policy, Proof, Tile,
    Time, WitnessKey,
};

/// All that the log and the witnesses have signed in the seeds.
const SIGNED: &str = "example.org/log\n3\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n";

static LOG: LazyLock<LogSigner> =
    LazyLock::new(|| LogSigner::new("example.org/log", key(1)).unwrap());
static WITNESS: LazyLock<Cosigner> = LazyLock::new(|| Cosigner::new("new", key(9)).unwrap());

fuzz_target!(|bytes: &[u8]| {
    check_bytes(bytes);
    let Ok(text) = str::from_utf8(bytes) else { return };
    spelt_once::<LogKey>(text);
    spelt_once::<WitnessKey>(text);
    if let Some(tile) = spelt_once::<Tile>(text) {
        assert_eq!(tile.range().end - tile.range().start, tile.width);
        assert!(tile.layer.count(tile.index) <= tile.index);
    }
    check_note(&spelt_once::<AddCheckpoint>(text).map_or(text.into(), |it| it.checkpoint));
    let (policy, checkpoint) = text.split_once('\x0c').unwrap_or((text, ""));
    if let Ok(policy) = policy.parse() {
        check_policy(&policy, checkpoint);
    }
});

fn spelt_once<T: FromStr + Display>(text: &str) -> Option<T> {
    text.parse().ok().inspect(|value: &T| assert_eq!(value.to_string(), text))
}

fn check_bytes(bytes: &[u8]) {
    if let Ok(leaf) = Leaf::parse(bytes) {
        assert_eq!(leaf.to_bytes(), bytes);
        // A receipt holds a leaf as JSON, and hashes its RFC 8785 form.
        let json = Json::parse(bytes).unwrap();
        let exact = json.members().iter().all(|(_, it)| !matches!(it, Json::Number(_)));
        assert!(!exact || json.to_jcs() == bytes);
    }
    if let Ok(proof) = Proof::from_bytes(bytes) {
        assert_eq!(proof.to_bytes(), bytes);
    }
    for layer in [Layer::Hashes(0), Layer::Entries, Layer::Documents] {
        let (Some(items), mut framed) = (layer.items(bytes), Vec::new()) else { continue };
        assert!(items.len() <= 256);
        for item in items {
            layer.frame(item, &mut framed);
        }
        assert_eq!(framed, bytes);
    }
}

fn check_note(text: &str) {
    let trusted = [LOG.public().clone()];
    let Ok(note) = Note::parse(text) else { return };
    assert!(text.starts_with(note.text) && note.text.ends_with('\n'));
    if let Ok(Checkpoint { origin, head }) = Checkpoint::unverified(text) {
        assert!(note.text.starts_with(&format!("{origin}\n{}\n{}\n", head.size, head.root)));
    }
    if let Ok(checkpoint) = Checkpoint::verify(text, &trusted) {
        assert_eq!(note.text, SIGNED);
        assert_eq!(note.signed_only_by(&trusted[..1]), Checkpoint::sign(&checkpoint.head, &LOG));
    }
    assert!(!matches!(note.cosignature(WITNESS.public()), Ok(Some(_))));
    let line = WITNESS.cosign(&note, 7);
    let cosigned = format!("{}\n{line}", note.text);
    let found = Note::parse(&cosigned).unwrap().cosignature(WITNESS.public());
    assert_eq!(found, Ok(Some((Time(7000), line))));
}

fn check_policy(policy: &Policy, checkpoint: &str) {
    let Ok(Some(witnessed)) = policy.witnessed(checkpoint) else { return };
    let note = Note::parse(checkpoint).unwrap();
    assert!(policy.has_quorum());
    assert_eq!(note.text, SIGNED);
    let signed = policy.witnesses().iter().filter_map(|it| note.cosignature(&it.key).unwrap());
    let (times, mut lines): (Vec<_>, Vec<_>) = signed.unzip();
    assert_eq!(times.len(), witnessed.names().len());
    // The quorum was complete at its time, and not before.
    let until = |last: Time| {
        let early = times.iter().zip(&lines).filter(|(time, _)| **time <= last);
        let early: String = early.map(|(_, line)| &**line).collect();
        policy.witnessed(&format!("{SIGNED}\n{early}")).ok().flatten().map(|it| it.time)
    };
    assert_eq!(until(witnessed.time), Some(witnessed.time));
    assert_eq!(until(Time(witnessed.time.0 - 1)), None);
    lines.reverse();
    assert_eq!(policy.witnessed(&format!("{SIGNED}\n{}", lines.concat())), Ok(Some(witnessed)));
}
