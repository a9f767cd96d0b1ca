//! An evidence record, for a person and as JSON. The layers stand side by side, and no word sums them up.

use std::path::Path;

use plimsoll::record::{Finding, Record, Report};
use plimsoll_evidence::{Event, GateStatus, Payload};
use plimsoll_receipt::Disclosure;
use serde_json::json;

use crate::output::{Exit, Output};

/// Events that are listed one by one.
const LISTED_EVENTS: usize = 20;

/// After `check` and `get`.
pub(crate) fn checked(report: &Report, disclosures: &[Disclosure], file: &Path) -> Output {
    let is_rejected = !report.violations.0.is_empty();
    let mut output = about(report, file, if is_rejected { Exit::Invalid } else { Exit::Done });
    output.json["disclosures"] = json!(disclosures);
    if is_rejected {
        output.marked(Exit::Failed, "REJECTED", format_args!("  {}", file.display()));
        report.violations.0.iter().for_each(|it| output.violation(file, it, None));
    } else {
        output.line(file.display());
    }
    output.line("");
    body(&mut output, report);
    output.notes(
        report
            .warnings
            .iter()
            .map(|it| &it.message)
            .chain(disclosures.iter().map(|it| &it.message)),
    );
    output
}

/// After `new` and `add`, which wrote the events from `first` on.
pub(crate) fn written(report: &Report, first: usize, file: &Path) -> Output {
    let record = report.record().expect("only a conforming record is written");
    let mut output = about(report, file, Exit::Done);
    output.line(format_args!("Wrote {}. Its state is {}.", file.display(), record.state()));
    record.events()[first..].iter().for_each(|event| timeline(&mut output, event));
    if matches!(record.head().payload, Payload::Evaluated(_)) {
        gates(&mut output, record);
    }
    output.field("Head", record.head().digest);
    output.notes(report.warnings.iter().map(|it| &it.message));
    if first == 0 {
        let limits: Vec<_> = record
            .obstacles()
            .iter()
            .map(|it| format!("This design can exclude nothing: {it}."))
            .collect();
        output.notes(&limits);
    }
    if record.registration().procedure.seal_hash.is_some() {
        let why = if first == 0 {
            "Unless the log has it before the seal's first run, it counts as post hoc"
        } else {
            "Publish it before the seal's next run"
        };
        output.line(format_args!("{why}: plimsoll record publish {}", file.display()));
    }
    output
}

/// The claim, the layers, the gates and the events.
pub(crate) fn body(output: &mut Output, report: &Report) {
    if let Some(record) = report.record() {
        let claim = &record.registration().claim;
        output.field(
            "Claim",
            format_args!("{} ({}, version {})", claim.statement, claim.claim_id, claim.version),
        );
        output.field("Scope", &claim.scope);
        output.field("State", record.state());
        let logged = report
            .logged_at
            .as_ref()
            .map(|time| format!("; the log took it at {time}"))
            .unwrap_or_default();
        output.field(
            "Plan",
            format_args!(
                "{}, by its author's word{logged}",
                record.registration().procedure.registration
            ),
        );
        output.line("");
    }
    let width = report.layers().map(|(_, finding, _)| finding.to_string().len()).max().unwrap_or(0);
    for (layer, finding, message) in report.layers() {
        let columns = format!("  {layer:<14} {finding:<width$}");
        let (columns, rest) = if message.is_empty() {
            (columns.trim_end(), String::new())
        } else {
            (&*columns, format!("  {message}"))
        };
        match finding {
            Finding::Pass | Finding::Trusted | Finding::Current => {
                output.marked(Exit::Done, columns, rest)
            }
            Finding::Fail | Finding::Unsupported => output.marked(Exit::Failed, columns, rest),
            _ => output.line(format_args!("{columns}{rest}")),
        }
    }
    let Some(record) = report.record() else { return };
    output.line("");
    gates(output, record);
    for exclusion in record.exclusions() {
        output.field(
            "Excluded",
            format_args!(
                "{} (event {}, {})",
                exclusion.region, exclusion.sequence, exclusion.status
            ),
        );
    }
    output.line("");
    let (summed, listed) =
        record.events().split_at(record.events().len().saturating_sub(LISTED_EVENTS));
    if !summed.is_empty() {
        output.line(format_args!("  {} earlier events", summed.len()));
    }
    for event in listed {
        timeline(output, event);
    }
    output.line("");
    output.field("Record", format_args!("{} {}", record.registration().record_id, record.digest()));
    output.field("Head", record.head().digest);
}

fn about(report: &Report, file: &Path, exit: Exit) -> Output {
    let mut output = Output::new(exit, report.to_json());
    output.json["file"] = json!(file.to_string_lossy());
    output
}

fn gates(output: &mut Output, record: &Record) {
    for standing in record.gates() {
        let tone = match standing.status {
            GateStatus::Pass => Exit::Done,
            GateStatus::Fail => Exit::Failed,
            GateStatus::NotEvaluated => Exit::Invalid,
        };
        let advisory = if standing.gate.binding { "" } else { " (not binding)" };
        output.marked(
            tone,
            format_args!("  Gate      {}", standing.status),
            format_args!(": {standing}{advisory}"),
        );
    }
}

fn timeline(output: &mut Output, event: &Event) {
    let what = event.payload.gist().map(|it| format!(": {it}")).unwrap_or_default();
    let Event { sequence, occurred_at, actor_id, kind, .. } = event;
    output.line(format_args!("  {sequence:>3}  {occurred_at}  {actor_id}  {kind}{what}"));
}
