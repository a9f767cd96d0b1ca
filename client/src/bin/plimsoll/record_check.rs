//! `plimsoll record check`: holds a record against whatever the reader has from elsewhere.

use std::path::{Path, PathBuf};

use clap::Args;
use plimsoll::{
    Digest, Error, History, Result, Session,
    files::hash_bytes,
    record::{self, Record, Report},
};
use plimsoll_receipt::Disclosure;
use serde_json::json;

use crate::{
    context::{Context, Purpose},
    output::Output,
    receipt_file, show_record,
};

#[derive(Args)]
pub(crate) struct Options {
    /// The record
    record: PathBuf,
    /// The digest of an event that it must have, as held somewhere else
    #[arg(long, value_name = "DIGEST", value_parser = Digest::typed)]
    head: Option<Digest>,
    /// Compare an artifact with a file. May be repeated
    #[arg(long, value_name = "ID=FILE")]
    artifact: Vec<String>,
    /// An actors file that says whose keys are whose
    #[arg(long, value_name = "FILE")]
    actors: Option<PathBuf>,
    /// The record that its lineage names
    #[arg(long, value_name = "FILE")]
    parent: Option<PathBuf>,
    /// Another copy of it, or another record of its claim. May be repeated
    #[arg(long, value_name = "FILE")]
    with: Vec<PathBuf>,
    /// Its receipt, which shows what the log had at that time
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
    /// Ask no log
    #[arg(long)]
    offline: bool,
}

pub(crate) async fn check(context: &Context, options: &Options) -> Result<Output> {
    let mut report = record::check(&options.record)?;
    if let Some(head) = options.head {
        report.check_head(head);
    }
    for given in &options.artifact {
        let (id, path) = given
            .split_once('=')
            .ok_or_else(|| Error::Usage(format!("--artifact {given}: expected ID=FILE")))?;
        if report.record().is_some_and(|it| it.artifacts().iter().all(|it| it.artifact_id != id)) {
            return Err(Error::Usage(format!("--artifact: the record has no artifact {id}")));
        }
        let (digest, size) = hash_bytes(Path::new(path))?;
        report.check_artifact(id, digest, size);
    }
    if let Some(path) = &options.actors {
        report.check_actors(&record::read_known_keys(path)?);
    }
    let others: Vec<_> = options
        .parent
        .iter()
        .chain(&options.with)
        .map(|path| record::load(path))
        .collect::<Result<_>>()?;
    let (parent, copies) = others.split_at(usize::from(options.parent.is_some()));
    if let [parent] = parent {
        report.check_parent(parent);
    }
    report.check_versions(&others);
    let compare = |(other, path): (&Record, &PathBuf)| {
        let file = path.to_string_lossy();
        json!({ "relation": report.check_copy(other, &file), "file": file })
    };
    let copies: Vec<_> = copies.iter().zip(&options.with).map(compare).collect();

    // A log knows all that a receipt does, and what came after.
    let asks_log = !options.offline
        && if options.receipt.is_some() { context.registry.is_some() } else { context.has_log() };
    let receipt =
        options.receipt.as_deref().map(|path| receipt_file::verified(context, path)).transpose()?;
    if receipt
        .as_ref()
        .zip(report.record())
        .is_some_and(|((_, contents), record)| contents.subject != record.digest())
    {
        return Err(Error::Usage("--receipt: it is not this record's receipt".into()));
    }
    let disclosures = if asks_log && report.record().is_some() {
        let ask = async |session: &Session| {
            if let Some((_, contents)) = &receipt {
                session.continues(&contents.note).await?;
            }
            against_log(session, &mut report).await
        };
        let asked = context.with_session(Purpose::Consult, ask).await;
        asked.map_err(|error| error.advising("To check the record alone, add --offline."))?
    } else {
        receipt.map(|(it, _)| it.assess(&mut report)).unwrap_or_default()
    };
    let mut output = show_record::checked(&report, &disclosures, &options.record);
    let unrelated =
        options.with.iter().zip(&copies).filter(|(_, it)| it["relation"] == "unrelated");
    output.notes(
        &unrelated
            .map(|(path, _)| {
                format!("{} is another record, not a copy of this one.", path.display())
            })
            .collect::<Vec<_>>(),
    );
    output.json["copies"] = json!(copies);
    Ok(output)
}

async fn against_log(session: &Session, report: &mut Report) -> Result<Vec<Disclosure>> {
    let Some(record) = report.record() else { return Ok(Vec::new()) };
    let seal = record.registration().procedure.seal_hash;
    let history = session.present_either(record.digest(), seal).await?;
    // The lineage names an event, so the log cannot give another parent, and may give more of it than a file.
    if let Some(lineage) = &record.registration().claim.lineage
        && let Some(Ok(parent)) =
            session.find(lineage.event_digest).await?.as_ref().map(History::record)
    {
        report.check_parent(parent);
    }
    report.unanchored(format!(
        "the log {} does not have it, so later events could have been cut off",
        session.origin()
    ));
    Ok(history.map(|it| it.report.assess(report)).unwrap_or_default())
}
