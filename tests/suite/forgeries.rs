//! Receipts from an operator who holds the log's key and writes whatever leaves it likes.

use std::num::NonZeroU64;

use plimsoll_canon::{Canonical, Json};
use plimsoll_receipt::{History, Logged, RECEIPT_FORMAT, Receipt, Report};
use plimsoll_tests::documents::{attestation, hash, key, seal, start};
use plimsoll_tlog::{
    Action, Checkpoint, Entry, Hash, Leaf, LogSigner, Proof, Prover, Tally, Time, TreeHead,
};
use serde_json::Value;

/// A log with one subject.
#[derive(Clone)]
struct Forged(Vec<(Leaf, Option<Value>)>);

impl Forged {
    fn sealed() -> Self {
        Self(Vec::new()).entry(Action::Seal { supersedes: None }, &seal("a"), None, 1)
    }

    fn attempt(self, number: u64, serial: u64, previous: u64, signer: u8) -> Self {
        let action =
            Action::Attestation { attempt: NonZeroU64::new(number).unwrap(), results_digest: None };
        self.entry(action, &attestation(hash(&seal("a")), serial, "1"), Some(previous), signer)
    }

    fn entry(
        mut self,
        action: Action,
        document: &Value,
        previous: Option<u64>,
        signer: u8,
    ) -> Self {
        let (canonical, key) =
            (Canonical::parse(document.to_string().as_bytes()).unwrap(), key(signer));
        let (subject, digest, signature) =
            (hash(&seal("a")), canonical.digest(), key.sign(canonical.as_bytes()));
        let entry = Entry {
            action,
            time: Time(0),
            subject,
            previous,
            digest,
            key: key.public_key(),
            signature,
        };
        self.0.push((Leaf::Entry(entry), Some(document.clone())));
        self
    }

    /// Commits a tally that names the last of `shown`, and verifies a receipt of just those entries.
    fn report(&mut self, shown: &[u64]) -> Report {
        let (subject, signer) =
            (hash(&seal("a")), LogSigner::new("example.org/forged", key(9)).unwrap());
        let head = TreeHead { size: 1, root: Tally::slot(&subject, *shown.last().unwrap()) };
        self.0.push((Leaf::Tally(Tally { time: Time(0), head }), None));
        let texts: Vec<_> = self
            .0
            .iter()
            .map(|(leaf, document)| (leaf.to_bytes(), document.as_ref().map(Value::to_string)))
            .collect();
        let hashes: Vec<_> = texts.iter().map(|(leaf, _)| Hash::leaf(leaf)).collect();
        let mut prover = Prover::new(&hashes[..], hashes.len() as u64);
        let checkpoint = Checkpoint::sign(&prover.head().unwrap(), &signer);
        let mut logged = |index: u64| {
            let (leaf, document) = &texts[usize::try_from(index).unwrap()];
            let document = document.as_ref().map(|text| Json::parse(text.as_bytes()).unwrap());
            Logged {
                index,
                document,
                leaf: Json::parse(leaf).unwrap(),
                proof: prover.inclusion(index).unwrap(),
            }
        };
        let history = History {
            entries: shown.iter().map(|index| logged(*index)).collect(),
            tally_index: 0,
            tally_proof: Proof::default(),
        };
        let receipt = Receipt {
            format: RECEIPT_FORMAT.into(),
            subject,
            histories: vec![history],
            tally: logged(hashes.len() as u64 - 1),
            checkpoint,
        };
        Report::of(receipt.to_json().as_bytes(), |_| vec![signer.public().clone()])
    }
}

fn failed(report: &Report) -> Option<&str> {
    report.failure().map(|check| check.name)
}

#[test]
fn a_history_that_breaks_the_logs_rules_does_not_verify() {
    let first = Forged::sealed().attempt(1, 1, 0, 1);
    for (mut log, shown, check) in [
        (first.clone().attempt(2, 2, 1, 1), &[0, 1, 2][..], None),
        (first.clone().attempt(2, 2, 1, 1), &[0, 2], Some("completeness")),
        (first.clone().attempt(2, 2, 0, 1), &[0, 2], Some("numbering")),
        (first.clone().attempt(1, 2, 1, 1), &[0, 1, 2], Some("numbering")),
        (first.clone().attempt(2, 1, 1, 1), &[0, 1, 2], Some("numbering")),
        (first.clone().attempt(2, 2, 1, 2), &[0, 1, 2], Some("authority")),
        (
            first.entry(Action::Start, &start(hash(&seal("b")), 1), Some(1), 1),
            &[0, 1, 2],
            Some("documents"),
        ),
    ] {
        assert_eq!(failed(&log.report(shown)), check);
    }
}

#[test]
fn a_later_history_may_neither_drop_nor_discover_an_earlier_entry() {
    let started = Forged::sealed().entry(Action::Start, &start(hash(&seal("a")), 1), Some(0), 1);
    for (earlier, later, check) in [
        (&[0, 1][..], &[0, 1][..], None),
        (&[0, 1], &[0], Some("consistency")),
        (&[0], &[0, 1], Some("consistency")),
    ] {
        let mut log = started.clone();
        let mut report = log.report(earlier);
        report.update(log.report(later));
        assert_eq!(failed(&report), check);
    }
}
