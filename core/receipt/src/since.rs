//! Compares two histories of one seal, an earlier and a later, from one tree.

use crate::{Claim, Contents, Disclosure, DisclosureKind};

/// What was logged between the two, if they agree on all that came before.
pub(crate) fn added(old: &Contents, new: &Contents) -> Result<Option<Disclosure>, String> {
    // An entry that is in one and not the other, below the earlier size, shows a false tally.
    let size = old.checkpoint.head.size;
    let earlier = |contents: &Contents| -> Vec<u64> {
        contents
            .claims
            .iter()
            .flat_map(|claim| &claim.entries)
            .copied()
            .filter(|index| *index < size)
            .collect()
    };
    if old.subject().hash != new.subject().hash || earlier(old) != earlier(new) {
        return Err(
            "the log's present history contradicts the receipt, so one of its tallies is false"
                .to_owned(),
        );
    }

    let (before, now) = (old.subject(), new.subject());
    let attempts = &now.attempts[before.attempts.len()..];
    let starts = |claim: &Claim| {
        claim.open_starts.len() + claim.attempts.iter().filter_map(|it| it.started).count()
    };
    let (runs, seals) = (starts(now) - starts(before), new.claims.len() - old.claims.len());
    let news = [
        (!attempts.is_empty()).then(|| format!("attempts: {}", now.verdicts(attempts))),
        (runs > 0).then(|| format!("runs started: {runs}")),
        (seals > 0).then(|| format!("superseding seals: {seals}")),
    ];
    let news: Vec<_> = news.into_iter().flatten().collect();
    let message =
        format!("Logged since the receipt was made, and included here: {}.", news.join("; "));
    Ok((!news.is_empty()).then_some(Disclosure { kind: DisclosureKind::LoggedSince, message }))
}
