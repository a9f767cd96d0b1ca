//! `verify` and `report`, which check a receipt in the same way and show it in different ones.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use clap::{Args, ValueEnum};
use plimsoll::{Error, Report, Result, files::read_receipt};
use plimsoll_pages::{HtmlReport, MARKDOWN_OPENING, markdown};
use plimsoll_receipt::{Disclosure, DisclosureKind, Status};
use plimsoll_service::files::{self, Readers};
use serde_json::json;

use crate::{
    context::{Context, Purpose},
    output::{Exit, Output, note},
    receipt_file, show,
};

#[derive(Args)]
pub(crate) struct Given {
    /// A receipt, or a report in HTML
    receipt: PathBuf,
    /// Do not ask the registry, even if one is named
    #[arg(long)]
    offline: bool,
}

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    given: Given,
    /// [default: markdown if --out ends in .md, else html]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Where to write it. Only an earlier report is replaced [default: stdout]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// One page that carries its receipt, for `plimsoll verify`
    Html,
    /// A summary for a pull request or a CI job
    #[value(alias = "md")]
    Markdown,
}

pub(crate) async fn verify(context: &Context, given: &Given, require_pass: bool) -> Result<Output> {
    let (mut report, _, page) = read(context, &given.receipt)?;
    bring_up_to_date(context, given, &mut report).await?;
    if let Some(page) = page.filter(|_| report.contents.is_some()) {
        page.check(&mut report);
    }
    if let Some(contents) =
        report.contents.as_ref().filter(|_| require_pass && report.failure().is_none())
    {
        let passed = contents.require_pass();
        report.record(
            "require_pass",
            "the latest attempt is a PASS, within the plan, and the seal stands",
            passed,
        );
    }
    Ok(show::report(context, &report, &given.receipt))
}

/// Given a report, it takes only the receipt from it: so it makes the true page of one that was edited.
pub(crate) async fn report(
    context: &Context,
    Options { given, format, out }: &Options,
) -> Result<Output> {
    out.as_deref().map(ensure_replaceable).transpose()?;
    let (mut report, receipt, _) = read(context, &given.receipt)?;
    let receipt =
        bring_up_to_date(context, given, &mut report).await?.map_or(receipt, String::into_bytes);
    let mut output = show::report(context, &report, &given.receipt);

    let extension =
        out.as_deref().and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    let format = format.unwrap_or(if extension == "md" { Format::Markdown } else { Format::Html });
    let text = match format {
        _ if report.status("consistency") == Some(Status::Failed) => None,
        Format::Html => HtmlReport::draw(&receipt, &report.policy),
        Format::Markdown => markdown(&report),
    };
    let Some(text) = text else {
        output.line("No report was made.");
        output.json["error"] = json!(report.failure().map(|check| &check.message));
        return Ok(output.into_failure());
    };
    let Some(path) = out else {
        remark(&report, format);
        output.json["text"] = json!(text);
        return Ok(output.with_text(text));
    };
    let written = std::fs::create_dir_all(files::folder_of(path))
        .and_then(|()| files::replace(path, text.as_bytes(), Readers::Anyone));
    written.map_err(|error| Error::File { path: path.clone(), cause: error.into() })?;
    output.json["report"] = json!(path.to_string_lossy());
    output.marked(Exit::Done, "Wrote", format_args!(" {}", path.display()));
    Ok(output)
}

/// Verifies the receipt that a file is, or that it carries. Also returns its text.
fn read(context: &Context, path: &Path) -> Result<(Report, Vec<u8>, Option<HtmlReport>)> {
    let bytes = read_receipt(path)?;
    if bytes.starts_with(MARKDOWN_OPENING.as_bytes()) {
        let cause = anyhow!(
            "a report in Markdown carries no receipt; give the receipt, or the report in HTML"
        );
        return Err(Error::File { path: path.to_owned(), cause });
    }
    // A browser goes by the name, and would show any markup in a receipt's texts as the page.
    let is_page = bytes.trim_ascii_start().starts_with(b"<")
        || mime_guess::from_path(path)
            .iter()
            .any(|it| matches!(it.subtype().as_str(), "html" | "xhtml"));
    if !is_page {
        return Ok((context.trust().verify(&bytes), bytes, None));
    }
    let page = HtmlReport::from(&*bytes);
    let Some(receipt) = page.receipt() else {
        let mut report = Report::default();
        report.record::<()>("format", "", Err("the file is a page, and carries no receipt".into()));
        return Ok((report, Vec::new(), None));
    };
    Ok((context.trust().verify(&receipt), receipt, Some(page)))
}

/// Adds what a registry has logged since, and returns the receipt for that; or notes that none was asked.
async fn bring_up_to_date(
    context: &Context,
    given: &Given,
    report: &mut Report,
) -> Result<Option<String>> {
    let Some(contents) = &report.contents else { return Ok(None) };
    let has_seal = contents.claim().is_some();
    if given.offline || context.registry.is_none() {
        if let Ok(home) = context.home() {
            context.trust().check_against_home(report, home);
        }
        report.skip(
            "consistency",
            "verified offline, so anything logged since the receipt was made is not shown".into(),
        );
        if has_seal {
            report.skip(
                "siblings",
                "only a registry can list the author's other seals on this dataset".into(),
            );
        }
        return Ok(None);
    }
    match context.with_session(Purpose::Consult, async |session| session.update(report).await).await
    {
        Err(Error::Forked(fault)) => Ok(report.record("consistency", "", Err(fault))),
        updated => {
            updated.map_err(|error| error.advising("To check the receipt alone, add --offline."))
        }
    }
}

fn ensure_replaceable(path: &Path) -> Result<()> {
    let is_report = |bytes: Vec<u8>| {
        bytes.starts_with(MARKDOWN_OPENING.as_bytes())
            || HtmlReport::from(&*bytes).receipt().is_some()
    };
    if receipt_file::is_blank(path) || receipt_file::contents_of(path).is_some_and(is_report) {
        return Ok(());
    }
    Err(Error::File {
        path: path.to_owned(),
        cause: anyhow!("it exists and is not a report, so it is not replaced"),
    })
}

/// With the report on stdout, says on stderr why it is not verified, and what it cannot hold.
fn remark(report: &Report, format: Format) {
    report.doubts().for_each(|check| note(&format!("Not verified: {}.", check.message)));
    for Disclosure { kind, message } in report.disclosures.iter().filter(|_| format == Format::Html)
    {
        if matches!(kind, DisclosureKind::SiblingSeals | DisclosureKind::SiblingRecords) {
            note(&format!("Not in the report, since no receipt proves it: {message}"));
        }
    }
}
