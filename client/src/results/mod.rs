//! Results files, as harnesses write them.
//!
//! A reader only finds rows and hands them to the collector, which aggregates. To add a
//! harness, write its reader and list it in `format.rs`.

mod cell;
mod collector;
mod decimal_mark;
mod deepeval;
mod folder;
mod format;
mod ids;
mod inspect;
mod inspect_reducer;
mod lm_eval;
mod percentiles;
mod promptfoo;
mod spreadsheet;
mod statement;
mod table;

use std::{
    collections::BTreeMap,
    io::BufReader,
    path::{Path, PathBuf},
    thread,
};

use jiff::Timestamp;
use plimsoll_canon::Digest;
use plimsoll_prereg::{Aggregate, Decimal, Precision, Seal};

use self::collector::{Collector, Wanted};
pub use self::{folder::Snapshot, statement::Statement};
use crate::{Result, files};

/// What a results file holds.
#[derive(Debug, Clone)]
pub struct Results {
    /// The file that was read; in a folder, the one that was chosen.
    pub path: PathBuf,
    /// The name of its format.
    pub format: &'static str,
    /// What it says about its run.
    pub run: Run,
    /// Its metrics, in order of appearance.
    pub metrics: Vec<Metric>,
    /// The SHA-256 of the file. For several files, that of their digests in the order of their names.
    pub digest: Digest,
    /// Every metric's name, wanted or not.
    names: Vec<String>,
}

/// What a results file records about the run that made it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Run {
    /// The names by which a seal may call the harness, the usual one first. None for a table.
    pub tools: &'static [&'static str],
    /// The harness's version.
    pub version: Option<String>,
    /// The model.
    pub model: Option<String>,
    /// When the run began.
    pub began: Option<Timestamp>,
    /// What keeps it from being any sealed run: a cancellation, say, or edited scores.
    pub faults: Vec<String>,
    /// The files that hold the rows, if not just the one that was named.
    parts: Vec<PathBuf>,
}

/// One metric of a results file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Metric {
    /// The names by which a seal may call it, the shortest last.
    pub names: Vec<String>,
    /// The rows that it covers, scored or not.
    pub rows: u64,
    /// The rows that have a finite value.
    pub evaluated: u64,
    /// Its aggregates, or why no rule may use it.
    pub aggregates: Result<BTreeMap<Aggregate, Decimal>, String>,
}

impl Metric {
    /// Its shortest exact name.
    pub fn name(&self) -> &str {
        self.names.last().expect("a metric has a name")
    }
}

impl Results {
    /// Reads every metric of a file, or of the one run in a folder.
    pub fn read(path: &Path, precision: Precision) -> Result<Self> {
        let results = Self::collect(path, Collector::new(Wanted::All, precision))?;
        files::named(&results.path, || {
            let problem = results
                .metrics
                .iter()
                .find_map(|it| Some((it.name(), it.aggregates.as_ref().err()?)));
            let detail =
                problem.map(|(name, problem)| format!("; `{name}`: {problem}")).unwrap_or_default();
            anyhow::ensure!(
                results.metrics.iter().any(|it| it.evaluated > 0),
                "no row has a score{detail}"
            );
            Ok(())
        })?;
        Ok(results)
    }

    /// Reads what `seal` needs and no more.
    pub fn read_for(path: &Path, seal: &Seal) -> Result<Self> {
        Self::collect(path, Collector::new(Wanted::by(seal), seal.decision_rule.precision))
    }

    fn collect(path: &Path, mut collector: Collector) -> Result<Self> {
        let path =
            if path.is_dir() { Snapshot::default().written_to(path)? } else { path.to_owned() };
        files::named(&path, || {
            let format = format::detect(&path)?;
            // Nothing waits for this if the file is refused.
            let (own, alone) = (path.clone(), std::slice::from_ref(&path));
            let own = thread::Builder::new().spawn(move || digest_of(&[own]))?;
            let run = (format.read)(&path, &mut collector)?;
            let digest = || match &run.parts[..] {
                parts if parts.is_empty() || parts == alone => {
                    own.join().expect("hashing does not panic")
                }
                parts => digest_of(parts),
            };
            let (finished, digest) = rayon::join(|| collector.finish(), digest);
            let (metrics, names) = finished?;
            Ok(Self {
                path: path.clone(),
                format: format.name,
                run,
                metrics,
                digest: digest?,
                names,
            })
        })
    }
}

fn digest_of(parts: &[PathBuf]) -> anyhow::Result<Digest> {
    let digest = |path: &PathBuf| {
        Ok(Digest::of_reader(BufReader::with_capacity(256 << 10, files::open(path)?))?)
    };
    let digests: Vec<Digest> = parts.iter().map(digest).collect::<anyhow::Result<_>>()?;
    Ok(if let [only] = digests[..] {
        only
    } else {
        Digest::of(&digests.iter().map(|it| &it.0[..]).collect::<Vec<_>>())
    })
}

/// A name without its letter case and the white space around it.
fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}
