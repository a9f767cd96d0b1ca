//! The commands that need no log.

use std::path::Path;

use plimsoll::{
    Error, Result, Violation, Violations, create_key,
    files::{hash_dataset, hash_document, hash_text},
    prereg, read_public_key,
    results::Results,
};
use plimsoll_prereg::{Aggregate, Precision};
use plimsoll_service::files::{self, Readers};
use serde_json::{Value, json};

use crate::{
    args::Hash,
    context::Context,
    output::{Exit, Output, json_text},
};

pub(crate) fn init(pilot: Option<&Path>, out: &Path) -> Result<Output> {
    let pilot =
        pilot.map(|path| Results::read(path, precision(prereg::DRAFT_PRECISION)?)).transpose()?;
    let draft = prereg::draft(&format!("{:.0}", jiff::Timestamp::now()), pilot.as_ref());
    files::create(out, draft.as_bytes(), Readers::Anyone)
        .map_err(|error| Error::File { path: out.to_owned(), cause: error.into() })?;
    let mut output = Output::new(Exit::Done, json!({ "prereg": out.to_string_lossy() }));
    output.line(format_args!(
        "Wrote {0}. Fill in what is empty, then run: plimsoll check {0}",
        out.display()
    ));
    Ok(output)
}

pub(crate) fn keygen(context: &Context, public: Option<&Path>) -> Result<Output> {
    let path = context.key_file()?;
    let public_key = create_key(&path)?.public_key();
    if let Some(public) = public {
        files::create(public, format!("{public_key}\n").as_bytes(), Readers::Anyone).map_err(
            |error| {
                let advice =
                    format!("The key is in {}, and its public key is {public_key}", path.display());
                Error::File { path: public.to_owned(), cause: error.into() }.advising(advice)
            },
        )?;
    }
    let mut output = Output::new(
        Exit::Done,
        json!({ "public_key": public_key, "key_file": path.to_string_lossy() }),
    );
    output.line(format_args!(
        "Wrote {}. Keep it: outside a team, only this key can attest or supersede what it seals.",
        path.display()
    ));
    output.line(format_args!("Public key: {public_key}"));
    Ok(output)
}

pub(crate) fn hash(Hash { mode, no_header }: &Hash) -> Result<Output> {
    let (digest, n) = match (&mode.text, &mode.json_doc) {
        (Some(path), _) => (hash_text(path)?, None),
        (_, Some(path)) => (hash_document(path)?, None),
        _ => hash_dataset(&mode.dataset, !no_header).map(|it| (it.digest, Some(it.n)))?,
    };
    let mut output = Output::new(Exit::Done, json!({ "digest": digest, "n": n }));
    output.line(format_args!("{digest}{}", n.map(|n| format!("  {n} rows")).unwrap_or_default()));
    Ok(output)
}

pub(crate) fn check(file: &Path, key: Option<&str>) -> Result<Output> {
    let key = key.map(|given| read_public_key(given, Path::new(""))).transpose();
    let key = key.map_err(|error| Error::Usage(format!("--public-key: {error}")))?;
    let envelope = prereg::load(file)?;
    let (document, signature) = match key {
        Some(key) => {
            let key = key.verifier().map_err(|error| {
                Violations::from(Violation::new("/public_key", "public_key", error))
            })?;
            (envelope.verify(&key)?.document, "verified")
        }
        None if envelope.signature.is_some() => (envelope.document, "not_checked"),
        None => (envelope.document, "absent"),
    };
    let (kind, digest) = (document.kind().name(), document.digest());
    let sent: Value =
        serde_json::from_str(document.canonical().json()).expect("canonical JSON parses");
    let mut output = Output::new(
        Exit::Done,
        json!({ "digest": digest, "kind": kind, "signature": signature, "violations": [], "document": sent }),
    );
    output.marked(Exit::Done, "OK", format_args!("  {kind} {digest}"));
    match signature {
        "verified" => output.line("Its signature verifies."),
        "not_checked" => {
            output.line("Its signature was not checked; give the signer's key with --public-key.")
        }
        _ => {}
    }
    output.line("");
    output.line("This, a public key and a signature are all that would be sent:");
    json_text(&sent).lines().for_each(|line| output.line(line));
    Ok(output)
}

pub(crate) fn results(file: &Path, digits: u8) -> Result<Output> {
    let Results { path, format, run, metrics, .. } = Results::read(file, precision(digits)?)?;
    let (scored, unscored): (Vec<_>, Vec<_>) =
        metrics.iter().partition(|metric| metric.evaluated > 0);
    let describe = |metric: &&plimsoll::results::Metric| {
        let mut described = json!({"name": metric.name(), "names": metric.names, "rows": metric.rows, "evaluated": metric.evaluated});
        match &metric.aggregates {
            Ok(values) => values
                .iter()
                .for_each(|(aggregate, value)| described[aggregate.to_string()] = json!(value)),
            Err(problem) => described["unusable"] = json!(problem),
        }
        described
    };
    let (tool, began) = (run.tools.first().copied(), run.began.map(|time| format!("{time:.0}")));
    let mut output = Output::new(
        Exit::Done,
        json!({
            "file": path.to_string_lossy(), "format": format, "harness": tool, "version": run.version, "model": run.model,
            "began": began, "faults": run.faults,
            "metrics": scored.iter().map(describe).collect::<Value>(),
            "without_scores": unscored.iter().map(describe).collect::<Value>(),
        }),
    );

    output.line(format_args!("{} ({format})", path.display()));
    for (label, value) in [("Version", &run.version), ("Model", &run.model), ("Began", &began)] {
        if let Some(value) = value {
            output.field(label, value);
        }
    }
    for fault in &run.faults {
        output.field("INVALID", fault);
    }
    for metric in scored {
        output.line("");
        output.line(format_args!(
            "{}: {} of {} rows scored",
            metric.name(),
            metric.evaluated,
            metric.rows
        ));
        match &metric.aggregates {
            Ok(values) => {
                use Aggregate::{Max, Mean, Median, Min, P10, P90, P95, PassRate};
                for row in [&[Mean, PassRate][..], &[Min, P10, Median, P90, P95, Max]] {
                    let cells: Vec<_> = row
                        .iter()
                        .filter_map(|it| Some(format!("{it} {}", values.get(it)?)))
                        .collect();
                    output.line(format_args!("  {}", cells.join("   ")));
                }
            }
            Err(problem) => output.line(format_args!("  No rule can use it: {problem}")),
        }
    }
    if !unscored.is_empty() {
        output.line("");
        output.line(format_args!(
            "Without scores: {}",
            unscored.iter().map(|it| it.name()).collect::<Vec<_>>().join(", ")
        ));
    }
    Ok(output)
}

fn precision(digits: u8) -> Result<Precision> {
    Precision::try_from(digits).map_err(|message| Error::Usage(message.into()))
}
