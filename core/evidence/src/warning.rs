//! What a reader should know about a record that conforms.

use std::collections::HashSet;

use serde::Serialize;

use self::WarningKind as Kind;
use crate::{ExclusionStatus, Payload, Record, State, Timing, lineage, words::words};

words! {
    /// The kinds of [`Warning`].
    WarningKind {
        /// The procedure was registered after the fact, by its own word or by the log's.
        PostHoc = "post_hoc",
        MoreResultsThanPlanned = "more_results_than_planned",
        TimeGoesBack = "time_goes_back",
        /// A new version of a claim that did not change.
        NeedlessVersion = "needless_version",
        ExclusionVoided = "exclusion_voided",
        ExclusionSuperseded = "exclusion_superseded",
        /// An evaluation allowed an exclusion, and none was activated.
        ExclusionNotActivated = "exclusion_not_activated",
        /// An exclusion covers less than the evaluation allowed.
        ExclusionPartial = "exclusion_partial",
        ExclusionDisputed = "exclusion_disputed",
        /// A verifier who is not on the registered list has signed.
        UnlistedVerifier = "unlisted_verifier",
        RetiredWithoutVerification = "retired_without_verification",
        RecordSuperseded = "record_superseded",
        RecordWithdrawn = "record_withdrawn",
        /// The log took a prospective registration only together with a result.
        LoggedWithResults = "logged_with_results",
        /// The outcome of a bound record rests on figures that were not attested.
        OutcomeNotAttested = "outcome_not_attested",
        /// A result comes from an attempt that is not the sealed evaluation.
        InvalidAttempt = "invalid_attempt",
        /// The seal has attempts that no evaluation covers.
        AttemptsNotEvaluated = "attempts_not_evaluated",
    }
}

/// One fact about a record. It rejects nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// The fact, in words. It may quote the record.
    pub message: String,
}

pub(crate) fn all(record: &Record) -> Vec<Warning> {
    let (registration, mut found) = (record.registration(), Vec::new());
    let mut warn = |kind, message: Option<String>| {
        found.extend(message.map(|message| Warning { kind, message }))
    };
    let (attempts, planned) = (record.attempts(), registration.procedure.planned_attempts);
    let exclusions = |status| {
        record.exclusions().iter().filter(move |it| it.status == status).map(|it| it.sequence)
    };

    let post_hoc = registration.procedure.registration == Timing::PostHoc;
    warn(
        Kind::PostHoc,
        post_hoc.then(|| "The procedure was registered after the results were known.".into()),
    );
    warn(
        Kind::MoreResultsThanPlanned,
        (attempts > planned).then(|| {
            format!("The procedure planned {planned} and {attempts} results are recorded.")
        }),
    );
    let backwards =
        record.events().windows(2).filter(|pair| pair[1].occurred_at < pair[0].occurred_at);
    warn(
        Kind::TimeGoesBack,
        at_events("The stated time goes back", backwards.map(|pair| pair[1].sequence)),
    );
    warn(
        Kind::ExclusionVoided,
        at_events("A later result voided the exclusion", exclusions(ExclusionStatus::Voided)),
    );
    warn(
        Kind::ExclusionSuperseded,
        at_events(
            "When the record was superseded, an exclusion stood, activated",
            exclusions(ExclusionStatus::StoodAtSupersession),
        ),
    );
    warn(
        Kind::ExclusionNotActivated,
        at_events(
            "An exclusion was available, and not activated, after the evaluation",
            record.replay.unused_evaluations.iter().copied(),
        ),
    );
    let abandoned = matches!(record.state(), State::Withdrawn | State::Superseded)
        && record.evaluation().is_none();
    let passed_over = (abandoned && record.replay.allows_exclusion())
        .then(|| "The results would have allowed an exclusion, and were never evaluated.".into());
    warn(Kind::ExclusionNotActivated, passed_over);
    let widest = record
        .exclusion()
        .map(|it| (it, record.excludable()))
        .filter(|(it, widest)| !widest.is_within(&it.region));
    warn(
        Kind::ExclusionPartial,
        widest.map(|(it, widest)| {
            format!("The exclusion covers {}, where the evaluation allowed {widest}.", it.region)
        }),
    );
    let disputed = record.exclusions().iter().filter(|it| it.disputing().next().is_some());
    warn(
        Kind::ExclusionDisputed,
        at_events("A verifier disputes the exclusion", disputed.map(|it| it.sequence)),
    );

    let listed: HashSet<_> = registration.retirement.iter().flat_map(|it| &it.verifiers).collect();
    let unlisted = record
        .events()
        .iter()
        .filter(|it| matches!(it.payload, Payload::Verified(_)) && !listed.contains(&it.actor_id));
    warn(
        Kind::UnlistedVerifier,
        at_events(
            "A verifier whose confirmation does not count signed",
            unlisted.map(|it| it.sequence),
        ),
    );
    let needs_none = registration.retirement.as_ref().is_some_and(|it| it.min_verifications == 0);
    let unverified = record.state() == State::Retired && needs_none;
    warn(
        Kind::RetiredWithoutVerification,
        unverified.then(|| {
            "The claim was retired without verification: its governance asks for none.".into()
        }),
    );

    endings(record, &mut warn);
    found
}

/// How it follows another record, and how it ended.
fn endings(record: &Record, warn: &mut impl FnMut(Kind, Option<String>)) {
    let registration = record.registration();
    let needless = |older, newer| {
        lineage::is_needless(older, newer).then(|| {
            format!("Version {} of the claim is the same as version {}.", newer.0, older.0)
        })
    };
    let parent = registration.claim.lineage.as_ref();
    warn(
        Kind::NeedlessVersion,
        parent.and_then(|it| needless((it.version, it.claim_digest), registration.version())),
    );
    for event in record.events() {
        match &event.payload {
            Payload::Superseded(it) => {
                warn(
                    Kind::NeedlessVersion,
                    needless(registration.version(), (it.version, it.claim_digest)),
                );
                warn(
                    Kind::RecordSuperseded,
                    Some(format!(
                        "The record is replaced by {}, version {}. The claimant's reason: {}",
                        it.record_id, it.version, it.reason
                    )),
                );
            }
            Payload::Withdrawn(reason) => warn(
                Kind::RecordWithdrawn,
                Some(format!("The record is withdrawn. The claimant's reason: {reason}")),
            ),
            _ => {}
        }
    }
}

fn at_events(lead: &str, sequences: impl Iterator<Item = u64>) -> Option<String> {
    let numbers: Vec<_> = sequences.map(|it| it.to_string()).collect();
    let noun = if numbers.len() == 1 { "event" } else { "events" };
    (!numbers.is_empty()).then(|| format!("{lead} at {noun} {}.", numbers.join(", ")))
}
