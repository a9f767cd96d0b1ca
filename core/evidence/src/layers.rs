//! The questions that a report keeps apart, and what a conforming record alone answers.

use crate::{GateStatus, Payload, Record, State, Verdict, faults::Faults, words::words};

words! {
    /// One question about a record.
    Layer {
        /// Is it well formed?
        Structure = "structure",
        /// Is it as it was signed?
        Integrity = "integrity",
        /// Does it keep the profile's rules?
        Conformance = "conformance",
        /// Did the study pass its own gates?
        Admissibility = "admissibility",
        /// What does someone think it is worth?
        Valuation = "valuation",
        /// What has followed from it?
        Governance = "governance",
        /// Whose are the keys?
        Identity = "identity",
        /// Is this copy the whole record?
        Freshness = "freshness",
        /// Are these the files that it names?
        Artifacts = "artifacts",
        /// Is its parent what it says?
        Lineage = "lineage",
        /// Are its results the seal's attempts?
        Binding = "binding",
        /// Is the claim true?
        Truth = "truth",
    }
}

words! {
    /// The answer to one [`Layer`].
    Finding {
        Pass = "pass",
        Fail = "fail",
        /// An earlier layer failed.
        NotRun = "not_run",
        /// Of another profile, or with a critical extension.
        Unsupported = "unsupported",
        Indeterminate = "indeterminate",
        NotEvaluated = "not_evaluated",
        /// The record has nothing of the kind.
        None = "none",
        Declared = "declared",
        NotRetirable = "not_retirable",
        AwaitingVerification = "awaiting_verification",
        Disputed = "disputed",
        Retirable = "retirable",
        Retired = "retired",
        RetiredWithoutVerification = "retired_without_verification",
        SelfAsserted = "self_asserted",
        Trusted = "trusted",
        Unanchored = "unanchored",
        /// It has an event that is held elsewhere.
        Anchored = "anchored",
        /// It has exactly the events that a log has.
        Current = "current",
        NotChecked = "not_checked",
        PartlyChecked = "partly_checked",
        Unresolved = "unresolved",
        NotAssessed = "not_assessed",
    }
}

/// A finding, and a sentence about it.
pub(crate) type Answer = (Finding, String);

/// The layers after conformance, before anything from outside is known.
pub(crate) fn of(record: &Record) -> [(Layer, Answer); 8] {
    let registration = record.registration();
    let valuation = record.events().iter().rev().find_map(|event| match &event.payload {
        Payload::Valued(summary) => Some((
            Finding::Declared,
            format!("{} says, with no effect on any rule: {summary}", event.actor_id),
        )),
        _ => None,
    });
    let lineage = registration.claim.lineage.as_ref().map(|it| {
        (
            Finding::Unresolved,
            format!("it follows {}, version {}, which was not given", it.record_id, it.version),
        )
    });
    let binding = registration.procedure.seal_hash.map(|seal| {
        (Finding::NotChecked, format!("only a log or a receipt shows the attempts of {seal}"))
    });
    let artifacts = (!record.artifacts().is_empty())
        .then(|| (Finding::NotChecked, "no file was given".to_owned()));
    let or_none = |answer: Option<Answer>| answer.unwrap_or((Finding::None, String::new()));
    [
        (Layer::Admissibility, admissibility(record)),
        (Layer::Valuation, or_none(valuation)),
        (Layer::Governance, governance(record, false)),
        (
            Layer::Identity,
            (Finding::SelfAsserted, "the keys and affiliations are the record's own word".into()),
        ),
        (Layer::Freshness, (Finding::Unanchored, "later events could have been cut off".into())),
        (Layer::Artifacts, or_none(artifacts)),
        (Layer::Lineage, or_none(lineage)),
        (Layer::Binding, or_none(binding)),
    ]
}

fn admissibility(record: &Record) -> Answer {
    let Some((_, evaluation)) = record.evaluation() else {
        let why = if record.attempts() == 0 {
            "there is no result yet"
        } else {
            "no evaluation covers the latest result"
        };
        return (Finding::NotEvaluated, why.into());
    };
    let count = |status| record.gates().filter(|it| it.gate.binding && it.status == status).count();
    let binding = record.gates().filter(|it| it.gate.binding).count();
    let (finding, gates) = match evaluation.verdict {
        Verdict::Pass => (Finding::Pass, format!("{binding} of {binding} passed")),
        Verdict::Fail => {
            (Finding::Fail, format!("{} of {binding} failed", count(GateStatus::Fail)))
        }
        Verdict::Indeterminate => (
            Finding::Indeterminate,
            format!("{} of {binding} not evaluated", count(GateStatus::NotEvaluated)),
        ),
    };
    (finding, format!("binding gates: {gates}; outcome: {}", evaluation.outcome))
}

/// Verifiers are called `independent` only on the word of someone outside the record.
pub(crate) fn governance(record: &Record, independent: bool) -> Answer {
    let Some(retirement) = &record.registration().retirement else {
        return (Finding::None, "none is registered, so the claim cannot be retired".into());
    };
    let Some(exclusion) = record.exclusion() else {
        return (Finding::NotRetirable, "no exclusion stands".into());
    };
    let confirming: Vec<_> = record.replay.confirming(exclusion).map(|it| &*it.actor_id).collect();
    let confirmed = match (confirming.is_empty(), independent) {
        (true, _) => "nobody has confirmed the exclusion".to_owned(),
        (false, true) => format!("confirmed by an independent party: {}", confirming.join(", ")),
        (false, false) => format!(
            "confirmed by {}, of another affiliation by the record's own word",
            confirming.join(", ")
        ),
    };
    let mut obstacles = Faults::default();
    record.replay.check_retirement(&mut obstacles);
    let disputing: Vec<_> = exclusion.disputing().collect();
    match obstacles.found.0.first() {
        _ if !disputing.is_empty() => {
            (Finding::Disputed, format!("disputed by {}", disputing.join(", ")))
        }
        Some(it) if it.rule == "D5" => (Finding::NotRetirable, it.message.clone()),
        Some(_) => (
            Finding::AwaitingVerification,
            format!("{} needed; {confirmed}", retirement.min_verifications),
        ),
        None if record.state() != State::Retired => (Finding::Retirable, confirmed),
        None if retirement.min_verifications == 0 => {
            (Finding::RetiredWithoutVerification, format!("none is required; {confirmed}"))
        }
        None => (Finding::Retired, confirmed),
    }
}
