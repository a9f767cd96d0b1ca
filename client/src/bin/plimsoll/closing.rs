//! What ends every result: the receipt, the disclosures, and who vouches for it as of when.

use std::path::Path;

use plimsoll::{Contents, Report};
use plimsoll_receipt::Status;
use serde_json::{Value, json};

use crate::{context::Context, output::Output, show::attempt_json};

const NOBODY: &str = "nobody";

pub(crate) fn closing(output: &mut Output, context: &Context, report: &Report, receipt: &Path) {
    let claim = report.contents.as_ref().and_then(Contents::claim);
    output.extend(json!({
        "receipt": receipt.to_string_lossy(), "outcome": report.outcome(), "checks": report.checks, "disclosures": report.disclosures,
        "attempts": claim.iter().flat_map(|it| &it.attempts).map(attempt_json).collect::<Value>(),
    }));
    let Some(contents) = &report.contents else { return };

    let (size, time) = (contents.checkpoint.head.size, report.witnessing.as_of(contents));
    let (voucher, who) = voucher(context, report, contents);
    output.json["seal_hash"] = json!(claim.map(|claim| claim.hash));
    output.json["team"] = json!(claim.and_then(|claim| claim.team.as_ref()));
    output.json["log"] = json!({ "origin": contents.checkpoint.origin, "size": size, "time": time.to_string(), "vouched_by": voucher });
    if let Some((size, it)) = &report.witnessing.history {
        output.json["log"]["witnessed"] =
            json!({ "size": size, "time": it.time.to_string(), "witnesses": it.witnesses });
    }
    if let Some(time) = report.witnessing.existed_by {
        output.json["log"]["existed_by"] = json!(time.to_string());
        output.field("Existed", format_args!("by {time}, on the witnesses' word"));
    }
    if let Some(claim) = claim {
        output.field("Seal", claim.hash);
    }
    let standing = if voucher == NOBODY { "not verified" } else { "verified" };
    output.field("Receipt", format_args!("{} ({standing})", receipt.display()));
    output.notes(report.disclosures.iter().map(|it| &it.message));
    output.line("");
    let stated = if contents.record.is_some() {
        "measurements are their signers'"
    } else {
        "aggregates are the author's"
    };
    output.line(format_args!(
        "The {stated} own statement. The history is whole as of {time}, at log size {size}."
    ));
    output.line(who);
}

/// Who vouches that the history is whole, as a word and as a sentence.
fn voucher(context: &Context, report: &Report, contents: &Contents) -> (&'static str, String) {
    let (origin, size) = (&contents.checkpoint.origin, contents.checkpoint.head.size);
    let status =
        |name| report.checks.iter().find(|check| check.name == name).map(|check| check.status);
    if status("consistency") == Some(Status::Failed) {
        (NOBODY, "But the log now contradicts that.".to_owned())
    } else if status("checkpoint") != Some(Status::Passed) {
        (
            NOBODY,
            format!(
                "Nobody vouches for that: no key is trusted for the log {origin}. Get it from the log's operator and pass --log-key."
            ),
        )
    } else if status("witnesses") == Some(Status::Failed) {
        (
            NOBODY,
            format!(
                "Only the operator of {origin} says so: too few of the policy's witnesses have cosigned. To try again: plimsoll history {}",
                contents.subject
            ),
        )
    } else if let Some((later, it)) = &report.witnessing.history {
        let gap = (*later > size).then(|| {
            format!(
                " The log had by then gained {} more entries, which this history does not cover.",
                later - size
            )
        });
        (
            "witnesses",
            format!(
                "The operator of {origin} vouches for that, and at {} so did {}.{}",
                it.time,
                it.witnesses.join(", "),
                gap.unwrap_or_default()
            ),
        )
    } else if context.own_log_key().is_some_and(|own| own.name() == origin) {
        ("local_log", "The log is this home's own, and convinces no one else.".to_owned())
    } else {
        ("operator", format!("The operator of {origin} vouches for that."))
    }
}
