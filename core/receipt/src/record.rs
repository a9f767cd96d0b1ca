//! An evidence record as a log holds it, and what that says about a copy.

use plimsoll_evidence::{
    EventType, Finding, Layer, Record, Relation, Report, Timing, Warning, WarningKind,
};
use plimsoll_shape::Violations;
use plimsoll_tlog::{Action, Time};

use crate::{Claim, Contents, Step, binding};

/// A conforming record, all of whose events are logged.
#[derive(Debug, Clone)]
pub struct LoggedRecord {
    /// The record.
    pub record: Record,
    /// Where each event is in the log, and when it was logged.
    pub entries: Vec<(u64, Time)>,
}

/// How far a history can be relied on for what it does not show. What it shows is signed anyway.
#[derive(Debug, Clone, Copy)]
pub struct Basis {
    /// Whether those whom the reader trusts have signed it.
    pub vouched: bool,
    /// Whether it is the log's present state, and not a receipt from earlier.
    pub live: bool,
}

impl LoggedRecord {
    /// The events form a conforming record, and each leaf says what its event says.
    pub fn of(steps: &[Step<'_>]) -> Result<Self, String> {
        let events = steps.iter().map(|Step { index, entry, document }| {
            let core = document.ok_or_else(|| format!("the event of entry {index} is missing"))?;
            Ok((core.clone(), entry.digest, entry.signature))
        });
        let report = Report::of_logged(events.collect::<Result<Vec<_>, String>>()?);
        let record =
            report.into_record().map_err(|violations| format!("the record: {violations}"))?;
        let seal = record.registration().procedure.seal_hash;
        for (Step { index, entry, .. }, (event, covers)) in steps.iter().zip(record.coverage()) {
            let action = Action::Event {
                sequence: event.sequence,
                seal: seal.filter(|_| event.sequence == 0),
                covers,
            };
            if (entry.action, entry.key) != (action, record.signer(event).public_key.0) {
                return Err(format!("entry {index} and its event disagree"));
            }
        }
        Ok(Self { record, entries: steps.iter().map(|it| (it.index, it.entry.time)).collect() })
    }

    /// Each event agreed with the seal's history when it was logged.
    pub fn check_binding(&self, claim: &Claim) -> Result<(), Violations> {
        binding::violations(&self.record, claim, &self.entries, false).into_result()
    }

    /// Whether a registration that calls itself prospective was first seen together with a result.
    fn came_with_results(&self) -> bool {
        let (first, time) = self.entries[0];
        let result = self.record.events().iter().find(|event| event.kind == EventType::Result);
        self.record.registration().procedure.registration == Timing::Prospective
            && result.is_some_and(|event| self.entries.contains(&(first + event.sequence, time)))
    }
}

impl Contents {
    /// Holds a copy of a record against this history: its own, or that of the seal to which it is bound.
    pub fn assess(&self, report: &mut Report, basis: Basis) {
        let Some(copy) = report.record() else { return };
        let logged = self.record.as_ref().filter(|it| it.record.digest() == copy.digest());
        let shared = logged.map_or(&[][..], |it| &it.entries[..copy.shared_events(&it.record)]);
        let relation = logged.map(|it| copy.relation(&it.record));
        let seal = copy.registration().procedure.seal_hash;

        let source = format!("the log {}", self.checkpoint.origin);
        if let Some(claim) = self.claims.iter().find(|claim| Some(claim.hash) == seal) {
            binding::assess(report, claim, shared, basis, self.time);
        }
        let Some((logged, relation)) = logged.zip(relation) else { return };
        report.logged_at = basis.vouched.then(|| logged.entries[0].1.to_string());
        if seal.is_none() && logged.came_with_results() {
            let message = "The log took the registration together with a result, so only its author says that it came first.".into();
            report.warnings.push(Warning { kind: WarningKind::LoggedWithResults, message });
        }
        match relation {
            Relation::Equal | Relation::Extension if !basis.vouched => {
                report.unanchored(format!(
                    "{source} shows no later event, but nobody vouches for that"
                ));
            }
            Relation::Equal if basis.live => report.answer(
                Layer::Freshness,
                Finding::Current,
                format!("{source} has exactly these events"),
            ),
            Relation::Equal => report.anchor(format!(
                "{source} had exactly these events at {}, and may have more now",
                self.time
            )),
            _ => {
                report.check_copy(&logged.record, &source);
            }
        }
    }
}
