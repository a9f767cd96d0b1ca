//! Where a receipt is written. It never replaces a file that is not a receipt.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use plimsoll::{Contents, Digest, Error, History, Report, Result, files::read_receipt};
use plimsoll_pages::HtmlReport;
use plimsoll_receipt::Receipt;
use plimsoll_service::files::{self, Readers};

use crate::{args::Out, output::note};

impl Out {
    /// Fails now, before anything is logged, if the receipt could not be written afterwards.
    pub(crate) fn prepare(&self) -> Result<()> {
        let path = self.path.as_deref().unwrap_or(Path::new("."));
        let check = || {
            ensure!(
                self.path.is_none() || is_free(path),
                "it exists and is not a receipt, so it is not replaced"
            );
            let folder = files::folder_of(path);
            std::fs::create_dir_all(folder)
                .and_then(|()| tempfile::tempfile_in(folder))
                .context("no receipt can be written there")
        };
        check().map(drop).map_err(|cause| Error::File { path: path.to_owned(), cause })
    }

    pub(crate) fn write(&self, history: &History) -> Result<PathBuf> {
        let path = match &self.path {
            Some(path) if is_free(path) => path.clone(),
            Some(taken) => {
                note(&format!(
                    "{} now holds something else, so the receipt goes elsewhere.",
                    taken.display()
                ));
                default_path(history)
            }
            None => default_path(history),
        };
        files::replace(&path, history.receipt.as_bytes(), Readers::Anyone).map_err(|error| {
            let advice = format!(
                "The log has everything. For the receipt: plimsoll history {}",
                history.contents().subject
            );
            Error::File { path: path.clone(), cause: error.into() }.advising(advice)
        })?;
        Ok(path)
    }
}

/// The subject and the signed checkpoint of the receipt in a file, if it holds one.
fn identify(path: &Path) -> Option<(Digest, String)> {
    identity(&contents_of(path)?)
}

/// The same of a receipt, or of the one that a report carries.
pub(crate) fn identify_either(path: &Path) -> Option<(Digest, String)> {
    let bytes = contents_of(path)?;
    identity(&bytes).or_else(|| identity(&HtmlReport::from(&*bytes).receipt()?))
}

/// Nothing of a folder, or of a pipe, which could be read only once.
pub(crate) fn contents_of(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| read_receipt(path).ok()).flatten()
}

fn identity(receipt: &[u8]) -> Option<(Digest, String)> {
    Receipt::parse(receipt).ok().map(|receipt| (receipt.subject, receipt.checkpoint))
}

/// A receipt that is given as a reference, with what it says. One that is false is of no use.
pub(crate) fn verified(
    context: &crate::context::Context,
    path: &Path,
) -> Result<(Report, Contents)> {
    let report = context.trust().verify(&read_receipt(path)?);
    let Some(contents) = report.contents.clone() else {
        let cause = anyhow::anyhow!(
            "the receipt does not verify: {}",
            report.failure().map_or("", |it| &it.message)
        );
        return Err(Error::File { path: path.to_owned(), cause });
    };
    Ok((report, contents))
}

fn is_free(path: &Path) -> bool {
    is_blank(path) || identify(path).is_some()
}

/// Whether there is nothing at `path`, or an empty file.
pub(crate) fn is_blank(path: &Path) -> bool {
    !path.metadata().is_ok_and(|it| it.len() > 0 || !it.is_file())
}

/// `NAME-HASH.receipt.json`, with a number if that would replace a receipt which proves more. After a
/// rollback, the old one is the only evidence of what was lost.
fn default_path(history: &History) -> PathBuf {
    let stem = history.contents().file_stem();
    let is_outdated = |path: &Path| {
        let text = contents_of(path)?;
        Some(
            Receipt::parse(&text)
                .ok()?
                .is_outdated_by(&Receipt::parse(history.receipt.as_bytes()).ok()?),
        )
    };
    let numbered = (2..u32::MAX).map(|number| format!("{stem}.{number}"));
    let mut paths = [stem.clone()]
        .into_iter()
        .chain(numbered)
        .map(|stem| PathBuf::from(format!("{stem}.receipt.json")));
    paths.find(|path| !path.exists() || is_outdated(path) == Some(true)).expect("some name is free")
}
