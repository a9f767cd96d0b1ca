//! A procedure that is bound to a seal takes its attempts from the log, so its record cannot leave
//! out a bad one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use plimsoll_canon::pointer_segment;
use plimsoll_evidence::{
    Finding, Layer, Measured, Payload, Record, Report, Timing, Warning, WarningKind,
};
use plimsoll_prereg::{Aggregate, Decimal, Verdict};
use plimsoll_shape::{Violation, Violations};
use plimsoll_tlog::Time;

use crate::{Attempt, Basis, Claim};

/// Where and when a record's first events were logged.
type Entries = [(u64, Time)];

impl Attempt {
    /// The attested values, each under the name `METRIC.AGGREGATE` that it has in a record.
    pub fn measurements(&self) -> BTreeMap<String, &Decimal> {
        self.attestation
            .results
            .iter()
            .map(|it| (format!("{}.{}", it.metric_id, it.aggregate), &it.value))
            .collect()
    }
}

/// Answers the binding layer of a record that conforms, from a history as of `time`.
pub(crate) fn assess(
    report: &mut Report,
    claim: &Claim,
    logged: &Entries,
    basis: Basis,
    time: Time,
) {
    let Some(record) = report.record() else { return };
    let (violations, warnings) =
        (violations(record, claim, logged, basis.live), warnings(record, claim, logged));
    let verdicts = if claim.attempts.is_empty() {
        String::new()
    } else {
        format!(" ({})", claim.verdicts(&claim.attempts))
    };
    let summary = format!(
        "it has {} of the seal's {} attempts{verdicts}",
        record.attempts(),
        claim.attempts.len()
    );
    let (finding, message) = match basis {
        Basis { live: false, .. } if logged.len() < record.events().len() => {
            (Finding::NotChecked, format!("the receipt has only its first {} events", logged.len()))
        }
        Basis { vouched: false, .. } => {
            (Finding::NotChecked, format!("{summary}, but nobody vouches for the log"))
        }
        Basis { live: false, .. } => (Finding::Pass, format!("{summary}, as of {time}")),
        Basis { live: true, .. } => (Finding::Pass, summary),
    };
    let can_exclude = !is_late(claim, logged) && first_invalid(record, claim).is_none();
    report.demand(Layer::Binding, violations.into_result());
    report.answer(Layer::Binding, finding, message);
    report.warnings.retain(|it| can_exclude || it.kind != WarningKind::ExclusionNotActivated);
    report.warnings.extend(warnings);
}

/// The events beyond `logged` are judged as if they were logged now, if the history is `live`.
pub(crate) fn violations(
    record: &Record,
    claim: &Claim,
    logged: &Entries,
    live: bool,
) -> Violations {
    let (names, mut violations) = (Names::of(record, claim), Violations::default());
    if record.registration().procedure.planned_attempts != claim.seal.planned_attempts {
        let message = format!("must be {}, as in the seal", claim.seal.planned_attempts);
        violations.push(Violation::new(
            "/registered_procedure/planned_attempts",
            "BINDING",
            message,
        ));
    }
    let invalid = first_invalid(record, claim);
    for (sequence, (event, covers)) in
        record.coverage().enumerate().take(if live { usize::MAX } else { logged.len() })
    {
        let index = logged.get(sequence).map_or(u64::MAX, |(index, _)| *index);
        let attempts = &claim.attempts[..claim.attempts.partition_point(|it| it.index < index)];
        let mut fault = |rule, path: &str, message: &str| {
            violations.push(Violation::new(format!("/events/{sequence}{path}"), rule, message));
        };
        if let Some(covers) = covers.filter(|covers| *covers != attempts.len() as u64) {
            fault(
                "BINDING",
                "",
                &format!("covers {covers} of the seal's {} attempts", attempts.len()),
            );
        }
        match &event.payload {
            Payload::Result(measured) => names
                .check(measured, attempts, &mut |path, message| fault("BINDING", path, message)),
            Payload::Excluded(..) if is_late(claim, logged) => {
                fault(
                    "I3",
                    "",
                    "the record was not logged before the seal's first run, so it counts as post hoc and can exclude nothing",
                );
            }
            Payload::Excluded(..) if invalid.is_some() && invalid <= covers => {
                fault(
                    "I3",
                    "",
                    "an INVALID attempt is not the sealed evaluation, so it can exclude nothing",
                );
            }
            _ => {}
        }
    }
    violations
}

fn warnings(record: &Record, claim: &Claim, logged: &Entries) -> Vec<Warning> {
    let (procedure, names) = (&record.registration().procedure, Names::of(record, claim));
    let late = (is_late(claim, logged) && procedure.registration != Timing::PostHoc)
        .then(|| "The record was not logged before the seal's first run, so its registration counts as post hoc.".to_owned());
    let typed: BTreeSet<_> =
        procedure.outcome_metrics().filter(|name| !names.is_sealed(name)).collect();
    let typed = (!typed.is_empty()).then(|| {
        format!(
            "The outcome rests on figures that the seal does not attest: {}.",
            Vec::from_iter(typed).join(", ")
        )
    });
    let invalid = first_invalid(record, claim).map(|number| {
        format!(
            "Result {number} is that of an INVALID attempt, which is not the sealed evaluation."
        )
    });
    let covered = record.coverage().filter_map(|(_, covers)| covers).last().unwrap_or(0);
    let rest = &claim.attempts[claim.attempts.partition_point(|it| it.number <= covered)..];
    let rest = (!rest.is_empty()).then(|| {
        format!(
            "No evaluation in the record covers these attempts of the seal: {}.",
            claim.verdicts(rest)
        )
    });
    let all = [
        (WarningKind::PostHoc, late),
        (WarningKind::OutcomeNotAttested, typed),
        (WarningKind::InvalidAttempt, invalid),
        (WarningKind::AttemptsNotEvaluated, rest),
    ];
    all.into_iter()
        .filter_map(|(kind, message)| Some(Warning { kind, message: message? }))
        .collect()
}

/// Whether event 0 was, or would be, logged only after a run had begun.
fn is_late(claim: &Claim, logged: &Entries) -> bool {
    claim.first_run.is_some_and(|run| logged.first().is_none_or(|(index, _)| run < *index))
}

fn first_invalid(record: &Record, claim: &Claim) -> Option<u64> {
    let recorded = claim.attempts.iter().take_while(|it| it.number <= record.attempts());
    recorded.filter(|it| it.judgement.verdict == Verdict::Invalid).map(|it| it.number).next()
}

/// The metrics of the procedure, and those of the seal.
struct Names<'a> {
    registered: HashSet<&'a str>,
    sealed: HashSet<&'a str>,
}

impl<'a> Names<'a> {
    fn of(record: &'a Record, claim: &'a Claim) -> Self {
        Self {
            registered: record
                .registration()
                .procedure
                .metrics
                .iter()
                .map(|it| &*it.metric_id)
                .collect(),
            sealed: claim.seal.metrics.iter().map(|it| &*it.id).collect(),
        }
    }

    /// Whether `name` is `METRIC.AGGREGATE` for a metric of the seal.
    fn is_sealed(&self, name: &str) -> bool {
        name.rsplit_once('.').is_some_and(|(metric, aggregate)| {
            self.sealed.contains(metric) && aggregate.parse::<Aggregate>().is_ok()
        })
    }

    fn check(&self, measured: &Measured, attempts: &[Attempt], fault: &mut dyn FnMut(&str, &str)) {
        let Ok(position) = attempts.binary_search_by_key(&measured.attempt, |it| it.number) else {
            return fault("/payload/attempt", "is no attempt of the seal in the log");
        };
        if measured.attestation_hash != Some(attempts[position].digest) {
            return fault(
                "/payload/attestation_hash",
                "is not the attestation that the log has under this number",
            );
        }
        let attested = attempts[position].measurements();
        let mut fault = |name: &str, message| {
            fault(&format!("/payload/measurements{}", pointer_segment(name)), message)
        };
        for (name, value) in &measured.measurements {
            if self.is_sealed(name)
                && attested.get(name).map(ToString::to_string) != Some(value.to_string())
            {
                fault(name, "is not what was attested");
            }
        }
        // Leaving a figure out would turn a failed gate into one that was not evaluated.
        for name in attested.keys() {
            if self.registered.contains(&**name) && !measured.measurements.contains_key(name) {
                fault(name, "is registered and was attested, so it may not be left out");
            }
        }
    }
}
