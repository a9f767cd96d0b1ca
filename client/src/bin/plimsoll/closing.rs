//! What ends every result: the receipt, the disclosures, and who vouches for it as of when.

use std::path::Path;

use plimsoll::{Contents, Report};
use plimsoll_pages::PAGE;
use plimsoll_receipt::{Status, Voucher, Vouching};
use serde_json::{Value, json};

use crate::{context::Context, output::Output, show::attempt_json};

pub(crate) fn closing(output: &mut Output, context: &Context, report: &Report, receipt: &Path) {
    let claim = report.contents.as_ref().and_then(Contents::claim);
    output.extend(json!({
        "receipt": receipt.to_string_lossy(), "outcome": report.outcome(), "checks": report.checks, "disclosures": report.disclosures,
        "attempts": claim.iter().flat_map(|it| &it.attempts).map(attempt_json).collect::<Value>(),
    }));
    let Some(contents) = &report.contents else { return };

    let (size, time) = (contents.checkpoint.head.size, report.witnessing.as_of(contents));
    let Vouching { scope, voucher, sentence } = report.vouching(contents);
    let is_own = context.own_log_key().is_some_and(|own| own.name() == contents.checkpoint.origin);
    let (vouched_by, sentence) = if voucher == Voucher::Operator && is_own {
        (json!("local_log"), "The log is this home's own, and convinces no one else.".to_owned())
    } else {
        (json!(voucher), sentence + &advice(report, contents, voucher))
    };
    output.json["seal_hash"] = json!(claim.map(|claim| claim.hash));
    output.json["team"] = json!(claim.and_then(|claim| claim.team.as_ref()));
    output.json["log"] = json!({ "origin": contents.checkpoint.origin, "size": size, "time": time.to_string(), "vouched_by": vouched_by });
    if let Some((size, it)) = &report.witnessing.history {
        output.json["log"]["witnessed"] =
            json!({ "size": size, "time": it.time.to_string(), "witnesses": it.names() });
    }
    if let Some(time) = report.witnessing.existed_by {
        output.json["log"]["existed_by"] = json!(time.to_string());
        output.field("Existed", format_args!("by {time}, on the witnesses' word"));
    }
    if let Some(claim) = claim {
        output.field("Seal", claim.hash);
    }
    let is_vouched = matches!(voucher, Voucher::Operator | Voucher::Witnesses);
    let standing = if is_vouched && report.status(PAGE) != Some(Status::Failed) {
        "verified"
    } else {
        "not verified"
    };
    output.field("Receipt", format_args!("{} ({standing})", receipt.display()));
    output.notes(report.disclosures.iter().map(|it| &it.message));
    output.line("");
    output.line(scope);
    output.line(sentence);
}

/// What the reader can do about it.
fn advice(report: &Report, contents: &Contents, voucher: Voucher) -> String {
    match voucher {
        Voucher::Nobody if report.status("checkpoint") == Some(Status::NotChecked) => {
            " Get it from the log's operator and pass --log-key.".to_owned()
        }
        Voucher::TooFewWitnesses => format!(" To try again: plimsoll history {}", contents.subject),
        _ => String::new(),
    }
}
