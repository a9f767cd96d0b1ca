//! Seals, attempts and verifications, for a person and as JSON.

use std::path::Path;

use plimsoll::{
    Attempt, Claim, Contents, Judgement, Logged, Outcome, Report, Verdict, results::Statement,
};
use plimsoll_prereg::TermOutcome;
use plimsoll_receipt::Status;
use serde_json::{Value, json};

use crate::{
    closing::closing,
    context::Context,
    output::{Exit, Output},
    show_record,
};

/// Attempts that are listed one by one. Earlier ones are summed up in a line.
const LISTED_ATTEMPTS: usize = 20;

pub(crate) fn sealed(context: &Context, logged: &Logged, receipt: &Path) -> Output {
    let claim = logged.claim();
    let mut output =
        Output::new(Exit::Done, json!({ "index": logged.index, "duplicate": logged.duplicate }));
    let word = if logged.duplicate { "ALREADY SEALED" } else { "SEALED" };
    output.marked(Exit::Done, word, format_args!("  {}", claim.seal.subject.name));
    output.line("");
    promise(&mut output, logged.history.contents(), claim);
    closing(&mut output, context, &logged.history.report, receipt);
    output
}

pub(crate) fn attested(
    context: &Context,
    logged: &Logged,
    statement: &Statement,
    receipt: &Path,
) -> Output {
    let (claim, attempt) = (logged.claim(), logged.attempt().expect("an attestation was logged"));
    let mut output = Output::new(exit_of(attempt.judgement.verdict), attempt_json(attempt));
    // A replay's verdict is the logged one's, whatever this file would give now.
    let mismatches =
        if attempt.attestation.results.is_empty() { &statement.mismatches[..] } else { &[] };
    let reasons = [mismatches, &attempt.judgement.reasons].concat();
    output.json["reasons"] = json!(reasons);
    output.json["duplicate"] = json!(logged.duplicate);
    output.json["not_checked"] = json!(statement.not_checked);

    let (name, planned) = (&claim.seal.subject.name, claim.seal.planned_attempts);
    let headline = attempt.judgement.headline(&claim.seal);
    output.marked(
        output.exit,
        headline,
        format_args!("  {name}, attempt {} ({planned} planned)", attempt.number),
    );
    if logged.duplicate {
        output.line("These results were logged before, so this is no new attempt.");
    }
    output.line("");
    let terms = TermOutcome::all(&claim.seal, &attempt.attestation);
    output.json["terms"] = json!(terms);
    grounds(&mut output, &terms, &reasons);
    output.line("");
    output.field("Rule", &claim.seal.decision_rule.expression);
    let earlier =
        &claim.attempts[..claim.attempts.partition_point(|it| it.number < attempt.number)];
    output.field(
        "Earlier",
        if earlier.is_empty() { "no attempts".to_owned() } else { claim.verdicts(earlier) },
    );
    not_checked(&mut output, statement);
    closing(&mut output, context, &logged.history.report, receipt);
    output
}

/// Says whether the attempt would be INVALID, and nothing about its values.
pub(crate) fn dry_run(statement: &Statement, judgement: &Judgement) -> Output {
    let reasons =
        if statement.mismatches.is_empty() { &judgement.reasons } else { &statement.mismatches };
    let (fits, rows) = (reasons.is_empty(), statement.attestation.n_evaluated);
    let json = json!({ "dry_run": true, "fits": fits, "n_evaluated": rows, "reasons": reasons, "not_checked": statement.not_checked });
    let mut output = Output::new(if fits { Exit::Done } else { Exit::Invalid }, json);
    output.marked(
        output.exit,
        if fits { "FITS" } else { "DOES NOT FIT" },
        format_args!("  {rows} rows. Nothing was logged."),
    );
    for reason in reasons {
        output.line(format_args!("  - {reason}"));
    }
    not_checked(&mut output, statement);
    output
}

pub(crate) fn report(context: &Context, report: &Report, receipt: &Path) -> Output {
    let (exit, word) = match report.outcome() {
        Outcome::Verified => (Exit::Done, "VERIFIED"),
        Outcome::VerifiedWithDisclosures => (Exit::Done, "VERIFIED, with disclosures"),
        // An honest FAIL must not read as a forgery.
        Outcome::NotVerified => match report
            .doubts()
            .filter(|it| it.name != "require_pass")
            .max_by_key(|it| it.status == Status::Failed)
        {
            None => (Exit::Failed, "NOT PASSED"),
            Some(doubt) if doubt.status == Status::Failed => (Exit::Failed, "NOT VERIFIED"),
            Some(_) => (Exit::Trouble, "UNVERIFIED"),
        },
    };
    let mut output = Output::new(exit, json!({}));
    let claim = report.contents.as_ref().and_then(|it| Some((it, it.claim()?)));
    output.marked(
        exit,
        word,
        report.contents.as_ref().map(|it| format!("  {}", it.name())).unwrap_or_default(),
    );
    for check in report.checks.iter().filter(|check| check.status != Status::Passed) {
        let status = if check.status == Status::Failed { "Failed" } else { "Not checked" };
        output.line(format_args!("{status} ({}): {}", check.name, check.message));
        if exit == Exit::Trouble && check.name == "checkpoint" {
            output.json["error"] = json!(check.message);
        }
    }
    evidence(&mut output, report);
    if let Some((contents, claim)) = claim {
        output.line("");
        promise(&mut output, contents, claim);
        let (summed, listed) =
            claim.attempts.split_at(claim.attempts.len().saturating_sub(LISTED_ATTEMPTS));
        output.line("");
        if !summed.is_empty() {
            output.field("Attempts", claim.verdicts(summed));
        }
        for Attempt { number, time, judgement, .. } in listed {
            let headline = format!("  {}", judgement.headline(&claim.seal));
            output.marked(
                exit_of(judgement.verdict),
                headline,
                format_args!("  attempt {number}, {time}"),
            );
        }
        match listed.last() {
            Some(latest) => grounds(
                &mut output,
                &TermOutcome::all(&claim.seal, &latest.attestation),
                &latest.judgement.reasons,
            ),
            None => output.line("  No attempt is logged."),
        }
        output.line("");
    }
    closing(&mut output, context, report, receipt);
    output
}

/// The record that a receipt is about, if it is about one.
pub(crate) fn evidence(output: &mut Output, report: &Report) {
    if let Some(evidence) = &report.evidence {
        output.json["record"] = evidence.to_json();
        output.line("");
        show_record::body(output, evidence);
    }
}

fn promise(output: &mut Output, contents: &Contents, claim: &Claim) {
    let others = contents.other_versions().map(|it| format!("; {it}")).unwrap_or_default();
    let seal = &claim.seal;
    output.field("Rule", &seal.decision_rule.expression);
    output.field("Model", &seal.subject.system_under_test.model);
    output.field("Harness", format_args!("{} {}", seal.harness.tool, seal.harness.version));
    output.field("Dataset", format_args!("{} rows, {}", seal.dataset.n, seal.dataset.sha256));
    output.field(
        "Attempts",
        format_args!("{} planned, {} logged{others}", seal.planned_attempts, claim.attempts.len()),
    );
    output.field("Sealed", format_args!("{}, by {}", claim.time, claim.author));
    claim.team.iter().for_each(|team| output.field("Team", team));
}

/// Each term with its value and outcome, and why an attempt is INVALID.
fn grounds(output: &mut Output, terms: &[TermOutcome], reasons: &[String]) {
    let width = terms.iter().map(|it| it.term.len()).max().unwrap_or(0).min(60);
    for term in terms {
        let tone =
            term.holds.map_or(Exit::Invalid, |holds| if holds { Exit::Done } else { Exit::Failed });
        let word = format!("    {:9}", term.word());
        let value = term.value.as_ref().map(|value| format!("  is {value}")).unwrap_or_default();
        output.marked(tone, word, format!("{:width$}{value}", term.term).trim_end());
    }
    for reason in reasons {
        output.line(format_args!("    - {reason}"));
    }
}

fn not_checked(output: &mut Output, statement: &Statement) {
    if !statement.not_checked.is_empty() {
        output.field(
            "Unchecked",
            format_args!("{} (not recorded in the results)", statement.not_checked.join(", ")),
        );
    }
}

pub(crate) fn attempt_json(attempt: &Attempt) -> Value {
    let Attempt { number, signer, digest, index, time, attestation, judgement, .. } = attempt;
    json!({
        "attempt": number, "verdict": judgement.verdict, "signer": signer, "digest": digest, "index": index, "time": time.to_string(),
        "n_evaluated": attestation.n_evaluated, "rows_used": judgement.rows_used, "results": attestation.results,
        "results_digest": attempt.results_digest, "reasons": judgement.reasons,
    })
}

fn exit_of(verdict: Verdict) -> Exit {
    match verdict {
        Verdict::Pass => Exit::Done,
        Verdict::Fail => Exit::Failed,
        Verdict::Invalid => Exit::Invalid,
    }
}
