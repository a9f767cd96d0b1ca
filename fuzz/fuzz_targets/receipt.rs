//! Receipts: as they are, and from an operator who signs and proves whatever they say.
#![no_main]

use std::{collections::HashSet, fs, sync::LazyLock};

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use plimsoll_canon::{Canonical, Digest, Json};
use plimsoll_fuzz::{Renamed, key, key_of, mutate_json, sign_event};
use plimsoll_receipt::{Contents, Outcome, ProvenEntry, Receipt, Report};
use plimsoll_tlog::{Action, Checkpoint, Hash, Leaf, LogSigner, Policy, Prover, Tally, TreeHead};

/// Every history that the seeds prove, with its root.
static PROVEN: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let seeds = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds/receipt")).unwrap();
    let read = |path| unvouched(&fs::read(path).unwrap()).expect("a seed verifies");
    seeds.flat_map(|seed| histories(&read(seed.unwrap().path()))).collect()
});

fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    mutate_json(data, size, room, seed, "/document")
});

fuzz_target!(|text: &[u8]| {
    // No change makes a root prove another history.
    let as_given = unvouched(text);
    assert!(as_given.iter().flat_map(histories).all(|it| PROVEN.contains(&it)));
    let Ok(receipt) = Receipt::parse(text) else { return };
    let written = receipt.to_json();
    assert_eq!(Receipt::parse(written.as_bytes()).unwrap().to_json(), written);

    let signer = LogSigner::new("example.org/log", key(9)).unwrap();
    let Some(forged) = forge(receipt, &signer) else { return };
    let report = Report::of(forged.as_bytes(), |_| Policy::of_logs(vec![signer.public().clone()]));
    assert_eq!(report.outcome() == Outcome::NotVerified, report.failure().is_some());
    assert!(report.contents.is_some() || as_given.is_none(), "{:?}", report.failure());
    for claim in report.contents.iter().flat_map(|it| &it.claims) {
        assert_eq!(claim.canonical.digest(), claim.hash);
        assert!(claim.attempts.iter().zip(1..).all(|(attempt, due)| attempt.number == due));
        assert!(claim.attempts.is_sorted_by(|a, b| a.index < b.index && a.time <= b.time));
    }
});

fn unvouched(text: &[u8]) -> Option<Contents> {
    let report = Report::of(text, |_| Policy::default());
    assert_eq!(report.outcome(), Outcome::NotVerified);
    report.contents
}

fn histories(contents: &Contents) -> Vec<String> {
    let root = contents.checkpoint.head.root;
    let claims = contents.claims.iter().map(|claim| format!("{root} {claim:?}"));
    let record = contents.record.iter().map(|it| (it.record.head().digest, &it.entries));
    claims.chain(record.map(|record| format!("{root} {record:?}"))).collect()
}

/// Makes every digest, signature and proof fit, if the leaves are leaves of a small log.
fn forge(mut receipt: Receipt<'_>, signer: &LogSigner) -> Option<String> {
    let size = usize::from(u8::try_from(receipt.tally.index).ok()?) + 1;
    let (mut leaves, mut slots) = (vec![Hash::empty(); size], vec![Hash::empty(); 8]);
    let mut place = |logged: &mut ProvenEntry<'_>, leaf: Leaf| {
        let bytes = leaf.to_bytes();
        *leaves.get_mut(usize::try_from(logged.index).ok()?)? = Hash::leaf(&bytes);
        logged.leaf = owned(&Json::parse(&bytes).ok()?);
        Some(())
    };
    let (mut renamed, mut last) = (Renamed::default(), None);
    let mut entries: Vec<_> = receipt.histories.iter_mut().flat_map(|it| &mut it.entries).collect();
    entries.sort_by_key(|it| it.index);
    for logged in entries {
        let Leaf::Entry(mut entry) = Leaf::parse(&logged.leaf.to_jcs()).ok()? else { return None };
        let old = entry.digest;
        // A supersession has no document, and repeats the entry before it.
        if let Some(document) = &mut logged.document {
            renamed.apply(document);
            let key = key_of(Some(entry.key));
            last = Some(if entry.action.is_event() {
                sign_event(document, &key)
            } else {
                let canonical = Canonical::of(document).ok()?;
                (canonical.digest(), key.sign(canonical.as_bytes()))
            });
        }
        (entry.digest, entry.signature) = last?;
        renamed.add(old, entry.digest);
        entry.subject = renamed.get(entry.subject);
        if let Action::Seal { supersedes: Some(seal), .. }
        | Action::Event { seal: Some(seal), .. } = &mut entry.action
        {
            *seal = renamed.get(*seal);
        }
        place(logged, Leaf::Entry(entry))?;
    }

    for history in &receipt.histories {
        let latest = history.entries.last()?;
        *slots.get_mut(usize::try_from(history.tally_index).ok()?)? =
            Tally::slot(&subject_of(latest)?, latest.index);
    }
    let Leaf::Tally(tally) = Leaf::parse(&receipt.tally.leaf.to_jcs()).ok()? else { return None };
    place(&mut receipt.tally, Leaf::Tally(Tally { head: head_of(&slots), ..tally }))?;
    for history in &mut receipt.histories {
        history.tally_proof = prover(&slots).inclusion(history.tally_index).ok()?;
    }
    let entries = receipt.histories.iter_mut().flat_map(|it| &mut it.entries);
    for logged in entries.chain([&mut receipt.tally]) {
        logged.proof = prover(&leaves).inclusion(logged.index).ok()?;
    }
    receipt.subject = renamed.get(receipt.subject);
    receipt.checkpoint = Checkpoint::sign(&head_of(&leaves), signer);
    receipt.cosigned.clear();
    Some(receipt.to_json())
}

fn prover(hashes: &[Hash]) -> Prover<&[Hash]> {
    Prover::new(hashes, hashes.len() as u64)
}

fn head_of(hashes: &[Hash]) -> TreeHead {
    prover(hashes).head().unwrap()
}

fn subject_of(logged: &ProvenEntry<'_>) -> Option<Digest> {
    logged.leaf.get("subject")?.as_str()?.parse().ok()
}

/// A leaf's JSON, with strings of its own.
fn owned(leaf: &Json<'_>) -> Json<'static> {
    serde::Deserialize::deserialize(serde_json::to_value(leaf).unwrap()).unwrap()
}
