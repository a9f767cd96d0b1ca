//! The checks that tie a receipt's contents to its checkpoint. Each stage takes what the one
//! before it established, and says in its error what is wrong.

use std::collections::{HashMap, HashSet, VecDeque};

use plimsoll_canon::Digest;
use plimsoll_prereg::{Body, Document, Envelope, Judgement, Kind};
use plimsoll_tlog::{Action, Checkpoint, Entry, Hash, Leaf, Tally, TreeHead};

use crate::{Attempt, Claim, Contents, Logged, LoggedRecord, Receipt};

/// An entry that is proven to be in the log.
pub(crate) struct Step {
    pub index: u64,
    pub entry: Entry,
}

/// Every leaf is in the checkpoint's tree, and the tally is the last.
pub(crate) fn inclusion(
    receipt: &Receipt<'_>,
    head: &TreeHead,
) -> Result<(Vec<Vec<Step>>, Tally), String> {
    let prove = |logged: &Logged<'_>| {
        let (index, bytes) = (logged.index, logged.leaf.to_jcs());
        head.check_inclusion(index, Hash::leaf(&bytes), &logged.proof)
            .map_err(|error| format!("entry {index}: {error}"))?;
        Leaf::parse(&bytes).map_err(|error| format!("entry {index}: {error}"))
    };
    let step = |logged: &Logged<'_>| match prove(logged)? {
        Leaf::Entry(entry) => Ok(Step { index: logged.index, entry }),
        Leaf::Tally(_) => Err(format!("entry {} is a tally, in a history", logged.index)),
    };
    let histories =
        receipt.histories.iter().map(|history| history.entries.iter().map(step).collect());
    let histories = histories.collect::<Result<_, String>>()?;
    match prove(&receipt.tally)? {
        Leaf::Tally(tally)
            if receipt.tally.index + 1 == head.size && receipt.tally.document.is_none() =>
        {
            Ok((histories, tally))
        }
        _ => Err("the receipt's tally is not the log's last leaf".to_owned()),
    }
}

/// No entry is left out: each history is one chain from its first entry to the one that the tally
/// names, and the histories are exactly those connected to the subject.
pub(crate) fn completeness(
    receipt: &Receipt<'_>,
    histories: &[Vec<Step>],
    tally: &Tally,
) -> Result<(), String> {
    let (mut firsts, mut last_first) = (HashMap::new(), None);
    for (steps, history) in histories.iter().zip(&receipt.histories) {
        let (first, latest) = steps.first().zip(steps.last()).ok_or("a history is empty")?;
        let subject = first.entry.digest;
        let mut previous: Option<&Step> = None;
        for step @ Step { index, entry } in steps {
            let follows = entry.subject == subject
                && entry.previous == previous.map(|it| it.index)
                && entry.action.opens() == previous.is_none()
                && entry.action.is_event() == first.entry.action.is_event();
            if !follows {
                return Err(format!(
                    "entry {index} does not follow the entry before it in the receipt"
                ));
            }
            if previous.is_some_and(|it| it.index >= *index || it.entry.time > entry.time)
                || entry.time > tally.time
            {
                return Err(format!("entry {index} is out of order"));
            }
            previous = Some(step);
        }
        tally
            .head
            .check_inclusion(
                history.tally_index,
                Tally::slot(&subject, latest.index),
                &history.tally_proof,
            )
            .map_err(|_| {
                format!("the tally does not show entry {} as the last of {subject}", latest.index)
            })?;
        if last_first.replace(first.index) >= Some(first.index)
            || firsts.insert(subject, first).is_some()
        {
            return Err(format!("the history of {subject} is repeated or out of order"));
        }
    }
    connected(receipt.subject, histories, firsts)
}

/// `seals` has the first entry of each history.
fn connected(
    subject: Digest,
    histories: &[Vec<Step>],
    mut seals: HashMap<Digest, &Step>,
) -> Result<(), String> {
    let first = *seals.get(&subject).ok_or("the subject's history is missing")?;
    if let Action::Event { seal, .. } = first.entry.action {
        seals.remove(&subject);
        match seal {
            None if seals.is_empty() => return Ok(()),
            Some(seal) if seals.get(&seal).is_some_and(|it| it.index < first.index) => {}
            _ => return Err("the seals are not those to which the record is bound".to_owned()),
        }
    }

    // Each supersession must pair off with the newer seal's own entry. If that leaves one seal
    // that replaces none, the histories form one tree with nothing cut away.
    let mut replaced = HashSet::new();
    for Step { index, entry } in
        histories.iter().flatten().filter(|it| it.entry.action == Action::Supersession)
    {
        let action = Action::Seal { supersedes: Some(entry.subject) };
        let newer = Entry { action, subject: entry.digest, previous: None, ..entry.clone() };
        let paired =
            seals.get(&entry.digest).is_some_and(|it| it.entry == newer && it.index + 1 == *index);
        if !paired || !replaced.insert(entry.digest) {
            return Err(format!("the seal that entry {index} names is missing"));
        }
    }
    let mut originals = seals.iter().filter(|(hash, _)| !replaced.contains(hash));
    match (originals.next(), originals.next()) {
        (Some((_, seal)), None) if seal.entry.action == (Action::Seal { supersedes: None }) => {
            Ok(())
        }
        _ => Err("the seals do not form one whole chain of supersessions".to_owned()),
    }
}

/// Attempts run from 1 with no gap, and no document is logged twice.
pub(crate) fn numbering(histories: &[Vec<Step>]) -> Result<(), String> {
    for steps in histories {
        let (mut attempts, mut seen) = (0, HashSet::new());
        for Step { index, entry } in steps {
            if !seen.insert(entry.digest) {
                return Err(format!("entry {index} logs a document a second time"));
            }
            if let Action::Attestation { attempt, .. } = entry.action {
                attempts += 1;
                if attempt.get() != attempts {
                    return Err(format!(
                        "entry {index} is attempt {attempt}, where {attempts} is due"
                    ));
                }
            }
        }
    }
    Ok(())
}

/// Only the key that sealed has written to a seal's history.
pub(crate) fn authority(histories: &[Vec<Step>]) -> Result<(), String> {
    let stranger = histories
        .iter()
        .filter(|steps| !steps[0].entry.action.is_event())
        .find_map(|steps| steps.iter().find(|it| it.entry.key != steps[0].entry.key));
    stranger.map_or(Ok(()), |it| {
        Err(format!("entry {} is not signed by the key that sealed", it.index))
    })
}

/// Each document conforms, is the one that its leaf names, and is signed by the leaf's key.
pub(crate) fn documents(
    receipt: &Receipt<'_>,
    histories: &[Vec<Step>],
    checkpoint: Checkpoint,
    tally: &Tally,
) -> Result<Contents, String> {
    let (mut claims, mut record) = (Vec::new(), None);
    for (steps, history) in histories.iter().zip(&receipt.histories) {
        if steps[0].entry.action.is_event() {
            record = Some(LoggedRecord::of(steps, &history.entries)?);
        } else {
            claims.push(claim(steps, &history.entries)?);
        }
    }
    let (note, subject) = (receipt.checkpoint.clone(), receipt.subject);
    Ok(Contents { checkpoint, note, time: tally.time, claims, record, subject })
}

fn claim(steps: &[Step], logged: &[Logged<'_>]) -> Result<Claim, String> {
    let Step { index, entry } = &steps[0];
    let (Body::Seal(seal), canonical) = signed(Kind::Seal, &steps[0], &logged[0])?.into_parts()
    else {
        unreachable!("it was checked as a seal")
    };
    if entry.action
        != (Action::Seal { supersedes: seal.supersedes.as_ref().map(|it| it.seal_hash) })
    {
        return Err(format!("entry {index} and its seal disagree on what is superseded"));
    }
    let (mut attempts, mut superseded_by) = (Vec::new(), Vec::new());
    // One key signs a whole history, so an attestation closes the oldest open start.
    let mut open_starts = VecDeque::new();
    for (step @ Step { index, entry }, logged) in steps.iter().zip(logged).skip(1) {
        match entry.action {
            Action::Attestation { attempt, results_digest } => {
                let (Body::Attestation(attestation), canonical) =
                    signed(Kind::Attestation, step, logged)?.into_parts()
                else {
                    unreachable!("it was checked as an attestation")
                };
                attestation
                    .check_against(&seal)
                    .map_err(|error| format!("entry {index}: {error}"))?;
                attempts.push(Attempt {
                    number: attempt.get(),
                    digest: entry.digest,
                    size: canonical.as_bytes().len() as u64,
                    index: *index,
                    time: entry.time,
                    started: open_starts.pop_front(),
                    results_digest,
                    judgement: Judgement::of(&seal, &attestation),
                    attestation,
                });
            }
            Action::Start => {
                signed(Kind::Start, step, logged)?;
                open_starts.push_back(entry.time);
            }
            Action::Supersession if logged.document.is_none() => superseded_by.push(entry.digest),
            _ => return Err(format!("entry {index} has a document that it should not have")),
        }
    }
    Ok(Claim {
        hash: entry.digest,
        seal: *seal,
        canonical,
        author: entry.key,
        index: *index,
        time: entry.time,
        attempts,
        open_starts: open_starts.into(),
        superseded_by,
        first_run: steps[1..]
            .iter()
            .find(|it| it.entry.action != Action::Supersession)
            .map(|it| it.index),
        entries: steps.iter().map(|step| step.index).collect(),
    })
}

fn signed(
    kind: Kind,
    Step { index, entry }: &Step,
    logged: &Logged<'_>,
) -> Result<Document, String> {
    let fault =
        |what: &dyn std::fmt::Display| format!("the {} of entry {index}: {what}", kind.name());
    let value = logged.document.as_ref().ok_or_else(|| fault(&"it is missing"))?;
    let document = Document::check(kind, value).map_err(|error| fault(&error))?;
    if (document.digest(), document.subject()) != (entry.digest, entry.subject) {
        return Err(fault(&"it is not the document that was logged"));
    }
    let key = entry.key.verifier().map_err(|error| fault(&error))?;
    let envelope = Envelope { document, signature: Some(entry.signature) };
    envelope.verify(&key).map(|signed| signed.document).map_err(|error| fault(&error))
}
