//! Finds the one run in a folder, and tells what a command wrote from what was there before.

use std::{
    collections::HashMap,
    fs::File,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{bail, ensure};
use walkdir::WalkDir;

use super::{format, lm_eval};
use crate::{
    Result,
    files::{csv::is_delimited, extension, is_gzip, is_named_as_lines, named, parquet::is_parquet},
};

/// A file's size, inode and time of writing. Its `ctime` is left out, since `chmod` moves that too.
type Stamp = (u64, u64, i64, i64);

/// The files at or under a path, as they were at one moment.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Snapshot(HashMap<PathBuf, Stamp>);

impl Snapshot {
    /// Notes what is there now. The path need not exist.
    pub fn take(path: &Path) -> Self {
        let files = WalkDir::new(path).follow_links(true).into_iter().filter_map(|entry| {
            let entry = entry.ok()?;
            let it = entry.metadata().ok().filter(std::fs::Metadata::is_file)?;
            Some((entry.into_path(), (it.len(), it.ino(), it.mtime(), it.mtime_nsec())))
        });
        Self(files.collect())
    }

    /// The file of the one run that has been written at or under `path` since the snapshot. A
    /// command that `has_failed` may have stopped within a table's last number, which only its line end rules out.
    pub fn run_written_to(&self, path: &Path, has_failed: bool) -> Result<PathBuf> {
        let run = self.written_to(path)?;
        // Gzip shows for itself where it was cut.
        if has_failed && is_delimited(&run) && !is_gzip(&run) {
            named(&run, || {
                let (file, mut last) = (File::open(&run)?, [0]);
                file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
                ensure!(
                    b"\r\n".contains(&last[0]),
                    "the command failed, and the last row has no line end, so it may be cut short"
                );
                Ok(())
            })?;
        }
        Ok(run)
    }

    pub(super) fn written_to(&self, path: &Path) -> Result<PathBuf> {
        let now = Self::take(path).0;
        let mut written: Vec<_> = now
            .iter()
            .filter(|(file, stamp)| self.0.get(*file) != Some(stamp))
            .map(|(file, _)| file)
            .collect();
        written.sort();
        named(path, || {
            if !path.is_dir() {
                ensure!(path.exists(), "the command did not write it");
                ensure!(
                    !written.is_empty(),
                    "the command did not write it; it is left from before"
                );
                return Ok(path.to_owned());
            }
            match runs(&written)[..] {
                [run] => Ok(run.clone()),
                [] if self.0.is_empty() => bail!("the folder holds no results"),
                [] => {
                    bail!("the command wrote no results there; what it holds is left from before")
                }
                ref several => {
                    let names: Vec<_> =
                        several.iter().take(10).map(|file| file.display().to_string()).collect();
                    bail!("{} runs are there, so name one: {}", several.len(), names.join(", "))
                }
            }
        })
    }
}

/// One file for each run. Tables count only if no harness wrote anything.
fn runs<'a>(files: &[&'a PathBuf]) -> Vec<&'a PathBuf> {
    let readable = |file: &&PathBuf| {
        is_delimited(file)
            || is_parquet(file)
            || is_named_as_lines(file)
            || matches!(&*extension(file), "json" | "eval")
    };
    let files: Vec<_> = files.iter().copied().filter(readable).collect();
    let harness = |file: &PathBuf| Some(format::harness(file).ok()??.name);
    let native: Vec<_> = files.iter().filter_map(|file| Some((*file, harness(file)?))).collect();
    if native.is_empty() {
        return files;
    }
    let run_of = |file: &'a PathBuf| Some((file.parent(), lm_eval::split_at_time(file)?.1));
    let is_part = |&(file, format): &(&'a PathBuf, &str)| {
        native.iter().any(|&(other, _)| {
            // lm-eval's summary stands for its samples, and DeepEval writes one run twice.
            let summarised = format == lm_eval::FORMAT.name
                && !lm_eval::is_summary(file)
                && lm_eval::is_summary(other);
            (summarised && run_of(other) == run_of(file))
                || (file.ends_with(".latest_run_full.json")
                    && *other == file.with_file_name(".latest_test_run.json"))
        })
    };
    native.iter().filter(|file| !is_part(file)).map(|(file, _)| *file).collect()
}
