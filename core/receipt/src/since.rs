//! Compares two histories of one seal, an earlier and a later.

use plimsoll_tlog::Proof;

use crate::{Attempt, Claim, Contents, Disclosure, DisclosureKind};

/// What was logged between the two, if the later one only adds to the earlier.
pub(crate) fn added(
    old: &Contents,
    new: &Contents,
    proof: &Proof,
) -> Result<Option<Disclosure>, String> {
    let (from, to) = (&old.checkpoint.head, &new.checkpoint.head);
    if old.checkpoint.origin != new.checkpoint.origin || to.check_consistency(from, proof).is_err()
    {
        return Err(format!(
            "the log of {} entries does not extend the receipt's log of {}: it was rolled back or forked",
            to.size, from.size
        ));
    }
    let indexes = |claim: &Claim| claim.attempts.iter().map(|it| it.index).collect::<Vec<_>>();
    let kept = |(old, new): (&Claim, &Claim)| {
        old.index == new.index && indexes(new).starts_with(&indexes(old))
    };
    if old.subject != new.subject
        || old.claims.len() > new.claims.len()
        || !old.claims.iter().zip(&new.claims).all(kept)
    {
        return Err("the log's present history leaves out what the receipt shows".to_owned());
    }

    let (before, now) = (old.subject(), new.subject());
    let attempts = &now.attempts[before.attempts.len()..];
    let starts = |claim: &Claim| {
        claim.open_starts.len()
            + claim.attempts.iter().filter_map(|it: &Attempt| it.started).count()
    };
    let (runs, seals) =
        (starts(now).saturating_sub(starts(before)), new.claims.len() - old.claims.len());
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
