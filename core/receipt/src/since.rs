//! Compares two histories of one subject, an earlier and a later, from one tree.

use crate::{Claim, Contents, Disclosure, DisclosureKind};

/// What was logged between the two, if they agree on all that came before.
pub(crate) fn added(old: &Contents, new: &Contents) -> Result<Option<Disclosure>, String> {
    // An entry that is in one and not the other, below the earlier size, shows a false tally.
    let size = old.checkpoint.head.size;
    let earlier = |contents: &Contents| -> Vec<u64> {
        contents.indexes().filter(|index| *index < size).collect()
    };
    if old.subject != new.subject || earlier(old) != earlier(new) {
        return Err(
            "the log's present history contradicts the receipt, so one of its tallies is false"
                .to_owned(),
        );
    }

    let mut news = Vec::new();
    if let Some((before, now)) = old.record.as_ref().zip(new.record.as_ref()) {
        let (events, state) = (now.entries.len() - before.entries.len(), now.record.state());
        news.extend(
            (events > 0).then(|| format!("events: {events}, ending in the state `{state}`")),
        );
    }
    if let Some((before, now)) = old.claim().zip(new.claim()) {
        let attempts = &now.attempts[before.attempts.len()..];
        let starts = |claim: &Claim| {
            claim.open_starts.len() + claim.attempts.iter().filter_map(|it| it.started).count()
        };
        let (runs, seals) = (starts(now) - starts(before), new.claims.len() - old.claims.len());
        news.extend(
            (!attempts.is_empty()).then(|| format!("attempts: {}", now.verdicts(attempts))),
        );
        news.extend((runs > 0).then(|| format!("runs started: {runs}")));
        news.extend((seals > 0).then(|| format!("superseding seals: {seals}")));
    }
    let message =
        format!("Logged since the receipt was made, and included here: {}.", news.join("; "));
    Ok((!news.is_empty()).then_some(Disclosure { kind: DisclosureKind::LoggedSince, message }))
}
