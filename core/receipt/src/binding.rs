//! A procedure that is bound to a seal takes its attempts from the log, so its record cannot leave
//! out a bad one.

use std::collections::{BTreeMap, HashSet};

use plimsoll_canon::pointer_segment;
use plimsoll_evidence::{
    Finding, Layer, Measured, Payload, Record, Report, Timing, Warning, WarningKind,
};
use plimsoll_prereg::{Aggregate, Decimal};
use plimsoll_shape::{Violation, Violations};
use plimsoll_tlog::Time;

use crate::{Attempt, Claim};

/// How a record stands to its seal.
pub(crate) struct Binding {
    violations: Violations,
    /// Whether event 0 was, or would be, logged only after a run had begun.
    is_late: bool,
    summary: String,
    warnings: Vec<Warning>,
}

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

/// `logged` has the entries of the record's first events. The others are judged as if logged now.
pub(crate) fn check(record: &Record, claim: &Claim, logged: &[(u64, Time)]) -> Binding {
    let (procedure, mut violations) = (&record.registration().procedure, Violations::default());
    if procedure.planned_attempts != claim.seal.planned_attempts {
        let message = format!("must be {}, as in the seal", claim.seal.planned_attempts);
        violations.push(Violation::new(
            "/registered_procedure/planned_attempts",
            "BINDING",
            message,
        ));
    }
    let index_of = |sequence: usize| logged.get(sequence).map_or(u64::MAX, |(index, _)| *index);
    let is_late = claim.first_run.is_some_and(|run| run < index_of(0));
    let names = Names {
        registered: procedure.metrics.iter().map(|it| &*it.metric_id).collect(),
        sealed: claim.seal.metrics.iter().map(|it| &*it.id).collect(),
    };
    for (sequence, (event, covers)) in record.coverage().enumerate() {
        let attempts =
            &claim.attempts[..claim.attempts.partition_point(|it| it.index < index_of(sequence))];
        let mut fault = |rule, path: &str, message: String| {
            violations.push(Violation::new(format!("/events/{sequence}{path}"), rule, message));
        };
        if let Some(covers) = covers.filter(|covers| *covers != attempts.len() as u64) {
            fault(
                "BINDING",
                "",
                format!("covers {covers} of the seal's {} attempts", attempts.len()),
            );
        }
        match &event.payload {
            Payload::Result(measured) => names.check(measured, attempts, &mut |path, message| {
                fault("BINDING", path, message.into())
            }),
            Payload::Excluded(..) if is_late => {
                fault("I3", "", "the record was not logged before the seal's first run, so it counts as post hoc and can exclude nothing".into());
            }
            _ => {}
        }
    }

    let mut warnings = Vec::new();
    if is_late && procedure.registration != Timing::PostHoc {
        let message = "The record was not logged before the seal's first run, so its registration counts as post hoc.".into();
        warnings.push(Warning { kind: WarningKind::PostHoc, message });
    }
    let covered = record.coverage().filter_map(|(_, covers)| covers).last().unwrap_or(0);
    let rest = &claim.attempts[claim.attempts.partition_point(|it| it.number <= covered)..];
    if !rest.is_empty() {
        let message = format!(
            "No evaluation in the record covers these attempts of the seal: {}.",
            claim.verdicts(rest)
        );
        warnings.push(Warning { kind: WarningKind::AttemptsNotEvaluated, message });
    }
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
    Binding { violations, is_late, summary, warnings }
}

impl Binding {
    pub(crate) fn report(self, report: &mut Report, vouched: bool, source: &str) {
        report.demand(Layer::Binding, self.violations.into_result());
        if vouched {
            report.answer(Layer::Binding, Finding::Pass, self.summary);
        } else {
            report.answer(
                Layer::Binding,
                Finding::NotChecked,
                format!("{}, but no key is trusted for {source}", self.summary),
            );
        }
        report
            .warnings
            .retain(|it| !(self.is_late && it.kind == WarningKind::ExclusionNotActivated));
        report.warnings.extend(self.warnings);
    }
}

/// The metrics of the procedure, and those of the seal.
struct Names<'a> {
    registered: HashSet<&'a str>,
    sealed: HashSet<&'a str>,
}

impl Names<'_> {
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
            let is_sealed = name.rsplit_once('.').is_some_and(|(metric, aggregate)| {
                self.sealed.contains(metric) && aggregate.parse::<Aggregate>().is_ok()
            });
            if is_sealed && attested.get(name).map(ToString::to_string) != Some(value.to_string()) {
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
