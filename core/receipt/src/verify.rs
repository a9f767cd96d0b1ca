//! The checks that tie a receipt's contents to its checkpoint. Each stage takes what the one
//! before it established, and says in its error what is wrong.

use std::collections::{HashMap, HashSet};

use plimsoll_canon::Digest;
use plimsoll_tlog::{Action, Checkpoint, Entry, Family, Hash, Leaf, Tally, TreeHead};

use crate::{Claim, Contents, LoggedRecord, ProvenEntry, Receipt, Step, team::Team};

/// Every leaf is in the checkpoint's tree, and the tally is the last.
pub(crate) fn inclusion<'a>(
    receipt: &'a Receipt<'a>,
    head: &TreeHead,
) -> Result<(Vec<Vec<Step<'a>>>, Tally), String> {
    let prove = |logged: &ProvenEntry<'_>| {
        let (index, bytes) = (logged.index, logged.leaf.to_jcs());
        head.check_inclusion(index, Hash::leaf(&bytes), &logged.proof)
            .map_err(|error| format!("entry {index}: {error}"))?;
        Leaf::parse(&bytes).map_err(|error| format!("entry {index}: {error}"))
    };
    let step = |logged: &'a ProvenEntry<'a>| match prove(logged)? {
        Leaf::Entry(entry) => {
            Ok(Step { index: logged.index, entry, document: logged.document.as_ref() })
        }
        _ => Err(format!("entry {} belongs in no history", logged.index)),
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
        for step @ Step { index, entry, .. } in steps {
            let follows = entry.subject == subject
                && entry.previous == previous.map(|it| it.index)
                && entry.action.opens() == previous.is_none()
                && entry.action.family() == first.entry.action.family();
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
    let named: HashSet<_> = seals.values().filter_map(|it| it.entry.action.team()).collect();
    let teams = seals.extract_if(|_, it| it.entry.action.family() == Family::Team);
    if teams.map(|(team, _)| team).collect::<HashSet<_>>() != named {
        return Err("the teams are not those of the seals".to_owned());
    }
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
    for Step { index, entry, .. } in
        histories.iter().flatten().filter(|it| it.entry.action == Action::Supersession)
    {
        let team = seals.get(&entry.digest).and_then(|it| it.entry.action.team());
        let action = Action::Seal { supersedes: Some(entry.subject), team };
        let newer = Entry { action, subject: entry.digest, previous: None, ..entry.clone() };
        let paired =
            seals.get(&entry.digest).is_some_and(|it| it.entry == newer && it.index + 1 == *index);
        if !paired || !replaced.insert(entry.digest) {
            return Err(format!("the seal that entry {index} names is missing"));
        }
    }
    let mut originals = seals.iter().filter(|(hash, _)| !replaced.contains(hash));
    match (originals.next(), originals.next()) {
        (Some((_, seal)), None)
            if matches!(seal.entry.action, Action::Seal { supersedes: None, .. }) =>
        {
            Ok(())
        }
        _ => Err("the seals do not form one whole chain of supersessions".to_owned()),
    }
}

/// Attempts run from 1 with no gap, and no document is logged twice.
pub(crate) fn numbering(histories: &[Vec<Step>]) -> Result<(), String> {
    for steps in histories {
        let (mut attempts, mut seen) = (0, HashSet::new());
        for Step { index, entry, .. } in steps {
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

/// Only keys that were in a seal's team at the time have written to its history; or if it has no team,
/// only the key that sealed. Returns the teams, by subject.
pub(crate) fn authority(histories: &[Vec<Step>]) -> Result<HashMap<Digest, Team>, String> {
    let of =
        |family| histories.iter().filter(move |steps| steps[0].entry.action.family() == family);
    let teams = of(Family::Team).map(|steps| Ok((steps[0].entry.digest, Team::of(steps)?)));
    let teams: HashMap<_, _> = teams.collect::<Result<_, String>>()?;
    for steps in of(Family::Seal) {
        let team = steps[0].entry.action.team().map(|team| &teams[&team]);
        for Step { index, entry, .. } in steps {
            match team {
                Some(team) if !team.had(&entry.key, *index) => {
                    return Err(format!(
                        "entry {index} is signed by a key that was not in the team {}",
                        team.name()
                    ));
                }
                None if entry.key != steps[0].entry.key => {
                    return Err(format!("entry {index} is not signed by the key that sealed"));
                }
                _ => {}
            }
        }
    }
    Ok(teams)
}

/// Each document conforms, is the one that its leaf names, and is signed by the leaf's key.
pub(crate) fn documents(
    receipt: &Receipt<'_>,
    histories: &[Vec<Step>],
    teams: &HashMap<Digest, Team>,
    checkpoint: Checkpoint,
    tally: &Tally,
) -> Result<Contents, String> {
    let (mut claims, mut record) = (Vec::new(), None);
    for steps in histories {
        let first = steps[0].entry.action;
        match first.family() {
            Family::Record => record = Some(LoggedRecord::of(steps)?),
            Family::Seal => {
                let team = first.team().map(|team| teams[&team].name().to_owned());
                claims.push(Claim { team, ..Claim::of(steps)? });
            }
            Family::Team => {}
        }
    }
    let (note, subject) = (receipt.checkpoint.clone(), receipt.subject);
    Ok(Contents { checkpoint, note, time: tally.time, claims, record, subject })
}
