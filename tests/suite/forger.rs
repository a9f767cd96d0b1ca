//! An operator who holds the log's key, and writes whatever leaves and tallies it likes.

use std::num::NonZeroU64;

use plimsoll_canon::{Canonical, Digest, Json, PublicKey, Signature};
use plimsoll_evidence::Record;
use plimsoll_receipt::{History, ProvenEntry, RECEIPT_FORMAT, Receipt, Roster};
use plimsoll_tests::{
    User,
    documents::{canonical, hash, key},
};
use plimsoll_tlog::{Action, Checkpoint, Entry, Hash, Layer, Leaf, LogSigner, Prover, Tally, Time};
use serde_json::Value;

pub(crate) fn signer() -> LogSigner {
    LogSigner::new("example.org/forged", key(9)).unwrap()
}

/// A log of under 256 leaves. Left alone, it keeps every rule.
#[derive(Clone, Default)]
pub(crate) struct Forger {
    pub leaves: Vec<(Leaf, Vec<u8>)>,
    /// What the next tally will say: each subject, and its latest entry.
    pub slots: Vec<(Digest, u64)>,
}

impl Forger {
    /// Logs a seal, a start or an attestation. A supersession is an entry of its own.
    pub(crate) fn log(self, document: &Value) -> Self {
        self.log_as(1, document)
    }

    pub(crate) fn log_as(self, seed: u8, document: &Value) -> Self {
        let named = |pointer| {
            document.pointer(pointer).map(|it| it.as_str().unwrap().parse::<Digest>().unwrap())
        };
        let (action, subject) = match (named("/starts"), named("/seal_hash")) {
            (Some(seal), _) => (Action::Start, seal),
            (_, Some(seal)) => {
                let earlier = self.entries().filter(|it| {
                    it.subject == seal && matches!(it.action, Action::Attestation { .. })
                });
                (attempt(earlier.count() as u64 + 1), seal)
            }
            _ => (
                Action::Seal { supersedes: named("/supersedes/seal_hash"), team: None },
                hash(document),
            ),
        };
        let (bytes, key) = (canonical(document).into_bytes(), key(seed));
        let signed = (Digest::of(&[&bytes]), key.public_key(), key.sign(&bytes));
        self.push(action, subject, signed, bytes)
    }

    /// Tells the older seal's history of the seal that was just logged.
    pub(crate) fn supersession(self) -> Self {
        let Some(&Entry {
            action: Action::Seal { supersedes: Some(older), .. },
            digest,
            key,
            signature,
            ..
        }) = self.entries().last()
        else {
            panic!()
        };
        self.push(Action::Supersession, older, (digest, key, signature), Vec::new())
    }

    /// Logs a record's events from `first` on.
    pub(crate) fn publish(self, record: &Record, first: usize) -> Self {
        record.coverage().skip(first).fold(self, |log, (event, covers)| {
            let seal = record.registration().procedure.seal_hash.filter(|_| event.sequence == 0);
            let signed = (event.digest, record.signer(event).public_key.0, event.signature);
            log.push(
                Action::Event { sequence: event.sequence, seal, covers },
                record.digest(),
                signed,
                event.core.clone(),
            )
        })
    }

    /// Logs a team's next roster.
    pub(crate) fn team(self, name: &str, seeds: &[u8]) -> Self {
        let is_ours =
            |document: &[u8]| Roster::from_canonical(document).is_some_and(|it| it.team == name);
        let earlier: Vec<_> =
            self.leaves.iter().filter(|it| is_ours(&it.1)).map(|it| Digest::of(&[&it.1])).collect();
        let (mut keys, sequence) = (
            seeds.iter().map(|it| key(*it).public_key()).collect::<Vec<_>>(),
            earlier.len() as u64,
        );
        keys.sort_by_key(|it| it.0);
        let document = Roster { team: name.into(), sequence, keys }.to_canonical();
        let (digest, (key, signature)) = (document.digest(), signer().sign_document(&document));
        let subject = earlier.first().copied().unwrap_or(digest);
        self.push(
            Action::Team { sequence },
            subject,
            (digest, key, signature),
            document.into_bytes(),
        )
    }

    /// Changes the last leaf.
    pub(crate) fn but(mut self, edit: impl FnOnce(&mut Entry)) -> Self {
        let Some((Leaf::Entry(entry), _)) = self.leaves.last_mut() else { panic!() };
        edit(entry);
        self
    }

    /// Makes the next tally name `latest` for the subject in `slot`.
    pub(crate) fn claiming(mut self, slot: usize, latest: u64) -> Self {
        self.slots[slot].1 = latest;
        self
    }

    pub(crate) fn commit(mut self) -> Self {
        let slots = self.slot_hashes();
        let head = Prover::new(&slots[..], slots.len() as u64).head().unwrap();
        self.leaves.push((Leaf::Tally(Tally { time: Time(1), head }), Vec::new()));
        self
    }

    pub(crate) fn checkpoint(&self) -> String {
        let hashes = self.hashes();
        Checkpoint::sign(&Prover::new(&hashes[..], hashes.len() as u64).head().unwrap(), &signer())
    }

    /// A receipt for the subject in `slot`, of just these entries, with the best proofs that there are.
    pub(crate) fn receipt(&self, slot: usize, shown: &[&[u64]]) -> String {
        let (hashes, slots) = (self.hashes(), self.slot_hashes());
        let texts: Vec<_> = self.leaves.iter().map(|(leaf, _)| leaf.to_bytes()).collect();
        let logged = |index: u64| {
            let position = usize::try_from(index).unwrap();
            let proof = Prover::new(&hashes[..], hashes.len() as u64).inclusion(index).unwrap();
            ProvenEntry {
                index,
                document: Canonical::json_of(&self.leaves[position].1).ok(),
                leaf: Json::parse(&texts[position]).unwrap(),
                proof,
            }
        };
        let history = |indexes: &&[u64]| {
            let opened = self
                .leaves
                .iter()
                .take(usize::try_from(indexes[0]).unwrap())
                .filter(|(it, _)| matches!(it, Leaf::Entry(it) if it.action.opens()));
            let tally_index = opened.count() as u64;
            let tally_proof =
                Prover::new(&slots[..], slots.len() as u64).inclusion(tally_index).unwrap();
            History {
                entries: indexes.iter().copied().map(logged).collect(),
                tally_index,
                tally_proof,
            }
        };
        let (histories, tally) =
            (shown.iter().map(history).collect(), logged(hashes.len() as u64 - 1));
        Receipt {
            format: RECEIPT_FORMAT.into(),
            subject: self.slots[slot].0,
            histories,
            tally,
            checkpoint: self.checkpoint(),
            cosigned: Vec::new(),
        }
        .to_json()
    }

    /// A reader who trusts the log's key, and has its files in `log/`.
    pub(crate) fn reader(&self) -> User {
        let user = User::default().set("PLIMSOLL_LOG_KEY", &signer().public().to_string());
        let (size, mut bundle) = (self.leaves.len(), Vec::new());
        for (leaf, document) in &self.leaves {
            Layer::Entries.frame(&leaf.to_bytes(), &mut bundle);
            user.write(&format!("log/document/{}", Digest::of(&[document]).hex()), document);
        }
        user.write(&format!("log/tile/entries/000.p/{size}"), bundle);
        user.write(
            &format!("log/tile/0/000.p/{size}"),
            self.hashes().iter().flat_map(|it| it.0).collect::<Vec<_>>(),
        );
        user.write("log/checkpoint", self.checkpoint());
        user
    }

    fn push(
        mut self,
        action: Action,
        subject: Digest,
        (digest, key, signature): (Digest, PublicKey, Signature),
        document: Vec<u8>,
    ) -> Self {
        let index = self.leaves.len() as u64;
        let previous =
            match self.slots.iter_mut().rfind(|(it, _)| *it == subject && !action.opens()) {
                Some((_, latest)) => Some(std::mem::replace(latest, index)),
                None => None,
            };
        self.slots.extend(action.opens().then_some((subject, index)));
        self.leaves.push((
            Leaf::Entry(Entry { action, time: Time(1), subject, previous, digest, key, signature }),
            document,
        ));
        self
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.leaves
            .iter()
            .filter_map(|(leaf, _)| if let Leaf::Entry(entry) = leaf { Some(entry) } else { None })
    }

    fn hashes(&self) -> Vec<Hash> {
        self.leaves.iter().map(|(leaf, _)| Hash::leaf(&leaf.to_bytes())).collect()
    }

    fn slot_hashes(&self) -> Vec<Hash> {
        self.slots.iter().map(|(subject, latest)| Tally::slot(subject, *latest)).collect()
    }
}

pub(crate) fn attempt(number: u64) -> Action {
    Action::Attestation { attempt: NonZeroU64::new(number).unwrap(), results_digest: None }
}
