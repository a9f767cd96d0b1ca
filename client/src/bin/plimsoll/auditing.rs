//! `plimsoll audit`.

use std::path::PathBuf;

use clap::Args;
use plimsoll::{
    Result,
    audit::{Audit, Findings, Source},
};
use serde_json::json;

use crate::{
    context::{Context, Purpose},
    output::{Exit, Output},
    receipt_file,
};

#[derive(Args)]
pub(crate) struct Options {
    /// A mirror's folder or URL, to audit in place of the registry
    #[arg(value_name = "MIRROR")]
    copy: Option<String>,
    /// Keep a complete static copy of the log in this folder
    #[arg(long, value_name = "DIR")]
    mirror: Option<PathBuf>,
    /// Also demand that this receipt verifies, and is of the audited log. May be repeated
    #[arg(long, value_name = "FILE")]
    receipt: Vec<PathBuf>,
    /// Read again what an earlier audit found clean, and repair the mirror
    #[arg(long)]
    from_start: bool,
}

pub(crate) async fn audit(context: &Context, options: &Options) -> Result<Output> {
    let checkpoints = options.receipt.iter().map(|path| {
        Ok((path.display().to_string(), receipt_file::verified(context, path)?.1.note))
    });
    let checkpoints: Vec<_> = checkpoints.collect::<Result<_>>()?;
    let run = |source: Source| {
        let (trust, home, mirror) = (&context.trust(), context.home()?, options.mirror.as_deref());
        let audit = Audit {
            source: &source,
            trust,
            home,
            mirror,
            checkpoints,
            from_start: options.from_start,
        };
        tokio::task::block_in_place(|| audit.run())
    };
    let findings = match (&options.copy, &context.registry) {
        (Some(copy), _) => run(Source::mirror(copy, &context.roots)?),
        (None, Some(registry)) => run(Source::registry(&context.remote(registry)?)?),
        (None, None) => {
            context.with_session(Purpose::Consult, async |session| run(session.source())).await
        }
    };
    Ok(show(&findings?))
}

fn show(
    Findings { checkpoint, is_signed, counts, resumed_at, witnessed, faults, notes, .. }: &Findings,
) -> Output {
    let (origin, size) = (&checkpoint.origin, checkpoint.head.size);
    let (exit, outcome) = match (faults.is_empty(), is_signed) {
        (false, _) => (Exit::Failed, "faulty"),
        (true, false) => (Exit::Trouble, "unverified"),
        (true, true) => (Exit::Done, "clean"),
    };
    let mut output = Output::new(exit, json!(counts));
    output.extend(json!({
        "outcome": outcome, "origin": origin, "size": size, "root": checkpoint.head.root, "resumed_at": resumed_at, "faults": faults, "notes": notes,
        "witnessed": witnessed.as_ref().map(|it| json!({"time": it.time.to_string(), "witnesses": it.names()})),
    }));
    output.marked(exit, outcome.to_uppercase(), format_args!("  {origin}"));
    for fault in faults {
        output.line(format_args!(
            "  {}: {}",
            json!(fault.kind).as_str().unwrap_or_default(),
            fault.message
        ));
    }
    output.line("");
    let earlier = if *resumed_at > 0 {
        format!("; the first {resumed_at} by an earlier audit")
    } else {
        String::new()
    };
    output.field("Entries", format_args!("{} of {size} replayed{earlier}", counts.entries));
    output.field(
        "Holds",
        format_args!(
            "seals: {}, attempts: {}, records: {}, teams: {}",
            counts.seals, counts.attempts, counts.records, counts.teams
        ),
    );
    output.field("Root", checkpoint.head.root);
    output.notes(notes);
    output.line("");
    match witnessed {
        _ if exit == Exit::Trouble => {
            let message = format!("no key is trusted for the log {origin}");
            output.line(format_args!("It keeps its own rules, but {message}. Get it from the log's operator and pass --log-key."));
            output.json["error"] = json!(message);
        }
        Some(it) => output.line(format_args!(
            "Its checkpoint was cosigned by {} at {}.",
            it.names().join(", "),
            it.time
        )),
        None => output.line("No witness vouches that others are shown this same log."),
    }
    output
}
