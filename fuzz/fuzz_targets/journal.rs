//! The journal: whatever is done to it, a replay gives a beginning of what was written, drops only
//! what has no marker behind it, and changes nothing when it refuses.
#![no_main]
#![allow(dead_code, reason = "the ledger uses the rest")]

#[path = "../../ledger/src/batch.rs"]
mod batch;
#[path = "../../ledger/src/error.rs"]
mod error;
#[path = "../../ledger/src/journal.rs"]
mod journal;

use std::fs;

use libfuzzer_sys::fuzz_target;
use plimsoll_canon::Digest;
use plimsoll_tlog::{Frontier, Hash};

use crate::{
    batch::{Batch, BatchBuilder, HEADER_BYTES, Place},
    journal::{Committed, JournalFile, framed},
};

/// The batches that a replay finds, which a reader with no lock must find too; `None` if it refuses.
fn replay(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    fs::write(&path, bytes).unwrap();
    let read: Result<Vec<_>, _> =
        Committed::of(&path).unwrap().map(|it| it.map(|it| framed(&it))).collect();

    let mut batches = Vec::new();
    let replayed = JournalFile::open(&path).unwrap().replay(Place::FIRST, |batch| {
        batches.push(framed(batch));
        Ok(())
    });
    let (left, sound) = (fs::read(&path).unwrap(), batches.concat());
    if replayed.is_err() {
        assert!(
            read.is_err()
                && left.starts_with(&sound)
                && left[sound.len()..] == bytes[sound.len()..]
        );
        return None;
    }
    assert!(read.unwrap() == batches && left == sound);
    Some(batches)
}

/// Any bytes as the records of a batch whose checksum holds.
fn decode(records: &[u8]) {
    let mut bytes = BatchBuilder::new(Place::FIRST, 0).finish(&Hash::empty()).bytes()
        [..HEADER_BYTES - 4]
        .to_vec();
    bytes
        .extend([&u32::try_from(records.len()).unwrap().to_be_bytes(), records, &[0; 32]].concat());
    bytes.extend(Digest::of(&[&bytes]).0);
    let batch = Batch::check(0, bytes.clone()).unwrap();
    let (leaves, root) = (batch.leaves(), batch.extend(&mut Frontier::default()));
    let Some(records) = batch.records() else { return assert!(leaves.is_err() && root.is_none()) };
    let mut again = BatchBuilder::new(Place::FIRST, 0);
    for record in &records {
        let location = again.push(record.leaf, record.document, record.label).location;
        assert_eq!(location.position, record.location.position);
    }
    assert!(again.finish(&Hash([0; 32])).bytes() == bytes);
}

/// Writes a batch for each line of `text`, puts `patch` at `at`, and may cut the rest off.
fn damage(text: &str, at: usize, patch: &[u8], cuts: bool) {
    let (mut place, mut written) = (Place::FIRST, Vec::new());
    for line in text.lines().take(8) {
        let mut batch = BatchBuilder::new(place, 0);
        batch.push(b"leaf", line.as_bytes(), b"");
        let batch = batch.finish(&Hash::empty());
        written.push(framed(&batch));
        place = Place { position: written.concat().len() as u64, previous: batch.checksum() };
    }
    let whole = written.concat();
    let at = at % (whole.len() + 1);
    let rest = if cuts { &[] } else { whole.get(at + patch.len()..).unwrap_or_default() };
    let Some(found) = replay(&[&whole[..at], patch, rest].concat()) else {
        return assert!(!patch.is_empty(), "a mere cut is a torn write");
    };
    assert!(written.starts_with(&found));
    let is_last_marker_whole = rest.len() >= 8;
    assert!(found.len() == written.len() || !is_last_marker_whole, "a committed batch is dropped");
    assert!(written.get(found.len()).is_none_or(|next| found.concat().len() + next.len() - 8 > at));
}

fuzz_target!(|input: &[u8]| {
    match input {
        [0, bytes @ ..] => drop(replay(bytes)),
        [1, records @ ..] => decode(records),
        [kind, high, low, length, rest @ ..] => {
            let (patch, text) = rest.split_at(rest.len().min((*length).into()));
            let at = u16::from_be_bytes([*high, *low]).into();
            damage(&String::from_utf8_lossy(text), at, patch, kind % 2 == 0);
        }
        _ => {}
    }
});
