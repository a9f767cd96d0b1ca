//! `plimsoll record`.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::Subcommand;
use plimsoll::{
    Error, Result, Session,
    record::{self, Addition, Author, Record, RecordFile, Report},
};
use serde_json::json;

use crate::{
    args::Out,
    attempts,
    closing::closing,
    context::{Context, Purpose},
    named::Named,
    output::{Exit, Output},
    receipt_file, record_check, show, show_record,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a record from a YAML plan, and sign it as its claimant
    #[command(after_help = "Example:\n  plimsoll record new plan.yaml --out study.record.json")]
    New {
        /// The plan
        plan: PathBuf,
        /// Where to write it. An existing file is never replaced [default: ID.record.json]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Sign an event as the actor whose key is in use, and append it unless it breaks a rule
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json result power=0.93 p=0.41 --evidence fit.csv"
    )]
    Add {
        /// The record
        record: PathBuf,
        /// YAML with the event's extensions, by reverse-DNS name
        #[arg(long, global = true, value_name = "FILE")]
        extensions: Option<PathBuf>,
        #[command(subcommand)]
        addition: Addition,
    },
    /// Show each layer of a record, from structure to truth
    #[command(
        after_help = "Example:\n  plimsoll record check study.record.json --artifact fit.csv=out/fit.csv"
    )]
    Check(record_check::Options),
    /// Log the events that the log lacks, and write a receipt
    #[command(after_help = "Example:\n  plimsoll record publish study.record.json")]
    Publish {
        /// The record
        record: PathBuf,
        #[command(flatten)]
        out: Out,
    },
    /// Fetch a record with all its logged events
    #[command(after_help = "Example:\n  plimsoll record get study.record.json")]
    Get {
        /// The digest of any of its events, a copy of it, or its receipt
        record: OsString,
        /// Where to write it. Only an earlier copy is replaced [default: the given copy, or ID.record.json]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Print the JSON Schema of a record
    #[command(after_help = "Example:\n  plimsoll record schema > record.schema.json")]
    Schema,
}

impl Command {
    /// The file that any violations are in.
    pub(crate) fn document(&self) -> Option<PathBuf> {
        match self {
            Self::New { plan: path, .. }
            | Self::Add { record: path, .. }
            | Self::Publish { record: path, .. } => Some(path.clone()),
            _ => None,
        }
    }
}

pub(crate) async fn execute(context: &Context, command: Command) -> Result<Output> {
    match command {
        Command::New { plan, out } => {
            let record = record::register(&plan, &context.key(true)?)?;
            let path = out.unwrap_or_else(|| default_path(&record));
            RecordFile::create(&path, &record)?;
            Ok(show_record::written(&record.into(), 0, &path))
        }
        Command::Add { record, extensions, addition } => {
            add(context, &record, &addition, extensions.as_deref()).await
        }
        Command::Check(options) => record_check::check(context, &options).await,
        Command::Publish { record, out } => publish(context, &record, &out).await,
        Command::Get { record, out } => {
            let named = Named::from(&record, |path| Ok(record::load(path)?.digest()))?;
            let copy = Some(PathBuf::from(&record))
                .filter(|it| it.is_file() && receipt_file::identify_either(it).is_none());
            let history = context
                .with_session(Purpose::Consult, async |session| named.history(session).await)
                .await?;
            let record = history.record()?;
            let path = out.or(copy).unwrap_or_else(|| default_path(record));
            RecordFile::update(&path, record)?;
            let mut report = Report::from(record.clone());
            let disclosures = history.report.assess(&mut report);
            Ok(show_record::checked(&report, &disclosures, &path))
        }
        Command::Schema => Ok(Output::document(record::json_schema())),
    }
}

async fn add(
    context: &Context,
    path: &Path,
    addition: &Addition,
    extensions: Option<&Path>,
) -> Result<Output> {
    let (key, file) = (context.key(false)?, RecordFile::lock(path)?);
    let mut record = record::check(path)?.into_record()?;
    let rests_on_attempts = matches!(
        addition,
        Addition::Result { .. }
            | Addition::Evaluation { .. }
            | Addition::Exclusion { .. }
            | Addition::Retirement
    );
    let history = match record.registration().procedure.seal_hash.filter(|_| rests_on_attempts) {
        Some(seal) => {
            let find = async |session: &Session| match session.find(record.digest()).await? {
                Some(history) => Ok(history),
                None => session.history(seal).await,
            };
            Some(context.with_session(Purpose::Consult, find).await?)
        }
        None => None,
    };
    let seal = history
        .as_ref()
        .map(|it| it.contents().claim().map_or_else(|| it.claim(), Ok))
        .transpose()?;
    let before = record.events().len();
    let refuse = |violations| {
        let headline = format!("the event is refused, and {} is unchanged", path.display());
        Output::refusal(&headline, path, violations, None)
    };
    match (Author { record: &mut record, key: &key, seal }).add(addition, extensions) {
        Err(Error::Nonconforming { ref violations, .. }) => return Ok(refuse(violations)),
        added => added?,
    }
    let mut report = Report::from(record);
    if let Some(history) = &history {
        history.report.assess(&mut report);
    }
    let record = report.record().expect("it conforms");
    if report.violations.0.is_empty() {
        return file.save(record).map(|()| show_record::written(&report, before, path));
    }
    let (mut output, added) =
        (refuse(&report.violations), format!("/events/{}", record.head().sequence));
    if report.violations.0.iter().any(|it| !it.path.starts_with(&added)) {
        output.line(start_over(path));
    }
    Ok(output)
}

async fn publish(context: &Context, path: &Path, out: &Out) -> Result<Output> {
    let record = record::check(path)?.into_record()?;
    out.prepare()?;
    let publish = async |session: &Session| {
        let mut published = session.publish(&record).await?;
        attempts::complete(session, &mut published.history).await.map(|()| published)
    };
    let published = match context.with_session(Purpose::Seal, publish).await {
        Err(ref error @ Error::Refused(ref refusal)) if !refusal.violations.is_empty() => {
            let mut output = Output::failure(error, Some(path));
            for it in &refusal.violations {
                output.line(format_args!("  [{}] {}: {}", it.rule, it.path, it.message));
            }
            output.line(start_over(path));
            return Ok(output);
        }
        published => published?,
    };
    let (history, appended) = (&published.history, published.appended);
    let (sent, logged) = (record.events().len(), history.record()?.events().len());
    let mut output = Output::new(
        Exit::Done,
        json!({
            "record_digest": record.digest(), "appended": appended, "duplicate": appended == 0, "events": logged,
        }),
    );
    let word = if appended == 0 { "ALREADY PUBLISHED" } else { "PUBLISHED" };
    output.marked(
        Exit::Done,
        word,
        format_args!("  {}: {appended} new of {logged} logged events", history.contents().name()),
    );
    if logged > sent {
        output.line(format_args!(
            "This copy has only {sent}. For the rest: plimsoll record get {}",
            path.display()
        ));
    }
    show::evidence(&mut output, &history.report);
    closing(&mut output, context, &history.report, &out.write(history)?);
    Ok(output)
}

/// An event cannot be taken out of a chain, so one that the log will never take ends that copy.
fn start_over(path: &Path) -> String {
    format!(
        "The log cannot take this copy. Start a new record, or go on from what the log has: plimsoll record get {} --out NEW",
        path.display()
    )
}

fn default_path(record: &Record) -> PathBuf {
    format!("{}.record.json", record.registration().record_id).into()
}
