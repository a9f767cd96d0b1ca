//! An evidence record as a log holds it, and what that says about a copy.

use plimsoll_evidence::{Finding, Layer, Record, Relation, Report};
use plimsoll_tlog::{Action, Time};

use crate::{Contents, Logged, binding, verify::Step};

/// A conforming record, all of whose events are logged.
#[derive(Debug, Clone)]
pub struct LoggedRecord {
    /// The record.
    pub record: Record,
    /// Where each event is in the log, and when it was logged.
    pub entries: Vec<(u64, Time)>,
}

impl LoggedRecord {
    /// The events form a conforming record, and each leaf says what its event says.
    pub(crate) fn of(steps: &[Step], logged: &[Logged<'_>]) -> Result<Self, String> {
        let events = steps.iter().zip(logged).map(|(Step { index, entry }, logged)| {
            let core = logged
                .document
                .clone()
                .ok_or_else(|| format!("the event of entry {index} is missing"))?;
            Ok((core, entry.digest, entry.signature))
        });
        let report = Report::of_logged(events.collect::<Result<Vec<_>, String>>()?);
        let record =
            report.into_record().map_err(|violations| format!("the record: {violations}"))?;
        let seal = record.registration().procedure.seal_hash;
        for (Step { index, entry }, (event, covers)) in steps.iter().zip(record.coverage()) {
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
}

impl Contents {
    /// Holds a copy of a record against this history: its own, or that of the seal to which it is
    /// bound.
    ///
    /// A log that is not `vouched` for can still show a fault, since events and attestations are
    /// signed; but its silence shows nothing.
    pub fn assess(&self, report: &mut Report, vouched: bool) {
        let Some(copy) = report.record() else { return };
        let source = format!("the log {}", self.checkpoint.origin);
        let logged = self.record.as_ref().filter(|it| it.record.digest() == copy.digest());
        let shared = logged.map_or(&[][..], |it| &it.entries[..copy.shared_events(&it.record)]);
        let relation = logged.map(|it| (copy.relation(&it.record), &it.record));
        let seal = copy.registration().procedure.seal_hash;
        let bound = self.claims.iter().find(|claim| Some(claim.hash) == seal);

        if let Some(binding) = bound.map(|claim| binding::check(copy, claim, shared)) {
            binding.report(report, vouched, &source);
        }
        match relation {
            Some((Relation::Equal, _)) if vouched => {
                report.answer(
                    Layer::Freshness,
                    Finding::Current,
                    format!("{source} had exactly these events at {}", self.time),
                );
            }
            Some((Relation::Equal | Relation::Extension, _)) if !vouched => {
                report.unanchored(format!(
                    "{source} shows no later event, but no key is trusted for it"
                ));
            }
            Some((_, logged)) => {
                report.check_copy(logged, &source);
            }
            None => {}
        }
    }
}
