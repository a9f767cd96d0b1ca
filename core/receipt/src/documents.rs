//! Logged documents: each conforms, is the one that its leaf names, and is signed by the leaf's key.

use std::{
    collections::{HashMap, VecDeque},
    fmt::Display,
};

use plimsoll_canon::Json;
use plimsoll_prereg::{Body, Document, Envelope, Judgement, Kind};
use plimsoll_tlog::{Action, Entry};

use crate::{Attempt, Claim};

/// An entry that is proven to be in the log, with the document that came with it.
pub struct Step<'a> {
    /// Its position.
    pub index: u64,
    /// Its leaf.
    pub entry: Entry,
    /// Not yet checked.
    pub document: Option<&'a Json<'a>>,
}

impl Step<'_> {
    /// The checked document of an entry in a seal's history. A supersession has none.
    pub fn signed(&self) -> Result<Option<Document>, String> {
        let Self { index, entry, document } = self;
        let kind = match entry.action {
            Action::Seal { .. } => Kind::Seal,
            Action::Start => Kind::Start,
            Action::Attestation { .. } => Kind::Attestation,
            Action::Supersession if document.is_none() => return Ok(None),
            _ => return Err(format!("entry {index} has a document that it should not have")),
        };
        let fault = |what: &dyn Display| format!("the {} of entry {index}: {what}", kind.name());
        let value = document.ok_or_else(|| fault(&"it is missing"))?;
        let document = Document::check(kind, value).map_err(|error| fault(&error))?;
        if (document.digest(), document.subject()) != (entry.digest, entry.subject) {
            return Err(fault(&"it is not the document that was logged"));
        }
        if kind == Kind::Seal
            && entry.action
                != (Action::Seal {
                    supersedes: document.body().named_seal(),
                    team: entry.action.team(),
                })
        {
            return Err(fault(&"its leaf disagrees on what is superseded"));
        }
        let key = entry.key.verifier().map_err(|error| fault(&error))?;
        let envelope = Envelope { document, signature: Some(entry.signature) };
        envelope.verify(&key).map(|signed| Some(signed.document)).map_err(|error| fault(&error))
    }
}

impl Claim {
    /// Reads a seal's history, whose links and numbers are checked already.
    pub fn of(steps: &[Step<'_>]) -> Result<Self, String> {
        let Step { index, entry, .. } = &steps[0];
        let Some((Body::Seal(seal), canonical)) = steps[0].signed()?.map(Document::into_parts)
        else {
            return Err(format!("entry {index} is no seal"));
        };
        let (mut attempts, mut superseded_by) = (Vec::new(), Vec::new());
        // An attestation closes its own signer's oldest open start.
        let mut open_starts = HashMap::<_, VecDeque<_>>::new();
        for step @ Step { index, entry, .. } in &steps[1..] {
            match (entry.action, step.signed()?.map(Document::into_parts)) {
                (
                    Action::Attestation { attempt, results_digest },
                    Some((Body::Attestation(attestation), canonical)),
                ) => {
                    attestation
                        .check_against(&seal)
                        .map_err(|error| format!("entry {index}: {error}"))?;
                    attempts.push(Attempt {
                        number: attempt.get(),
                        digest: entry.digest,
                        size: canonical.as_bytes().len() as u64,
                        index: *index,
                        time: entry.time,
                        signer: entry.key,
                        started: open_starts.get_mut(&entry.key).and_then(VecDeque::pop_front),
                        results_digest,
                        judgement: Judgement::of(&seal, &attestation),
                        attestation,
                    });
                }
                (Action::Start, _) => {
                    open_starts.entry(entry.key).or_default().push_back(entry.time)
                }
                _ => superseded_by.push(entry.digest),
            }
        }
        let mut open_starts: Vec<_> = open_starts.into_values().flatten().collect();
        open_starts.sort();
        Ok(Self {
            team: None,
            hash: entry.digest,
            seal: *seal,
            canonical,
            author: entry.key,
            index: *index,
            time: entry.time,
            attempts,
            open_starts,
            superseded_by,
            first_run: steps[1..]
                .iter()
                .find(|it| it.entry.action != Action::Supersession)
                .map(|it| it.index),
            entries: steps.iter().map(|step| step.index).collect(),
        })
    }
}
