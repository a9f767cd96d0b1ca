//! A dataset's identity: its rows from any number of files, canonicalised on every core and sorted.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use csv::StringRecord;
use plimsoll_canon::{Canonical, DatasetHasher, Digest, Json, MAX_DOCUMENT_BYTES};
use rayon::prelude::*;

use super::{
    csv::{Table, is_delimited},
    extension, is_named_as_lines,
    json_stream::{JsonStream, located},
    mention, named, open_text, opens_array,
    parquet::{self, is_parquet},
    sorter::Sorter,
};
use crate::{Error, Result};

const SORT_MEMORY: usize = 256 << 20;
/// Rows are canonicalised together once they reach either limit.
const CHUNK_BYTES: usize = 2 << 20;
const CHUNK_ROWS: usize = 8192;

/// What a seal says about a dataset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DatasetId {
    /// Its `plimsoll-dataset-v1` digest.
    pub digest: Digest,
    /// Its number of rows.
    pub n: u64,
}

/// Hashes the rows of all `paths` as one multiset. Without a `header`, a CSV or TSV row is an array.
pub fn hash_dataset(paths: &[PathBuf], header: bool) -> Result<DatasetId> {
    let last =
        paths.last().ok_or_else(|| Error::Usage("a dataset needs at least one file".into()))?;
    let (mut sorter, mut seen) = (Sorter::new(SORT_MEMORY), HashSet::new());
    for path in paths {
        named(path, || {
            ensure!(
                seen.insert(path.canonicalize()?),
                "it is named twice, which would count its rows twice"
            );
            if is_delimited(path) {
                delimited(path, header, &mut sorter)
            } else if is_parquet(path) {
                columnar(path, &mut sorter)
            } else {
                json(path, &mut sorter)
            }
        })?;
    }
    named(last, || {
        let mut hasher = DatasetHasher::default();
        sorter.finish(|row| {
            hasher.push(row);
            Ok(())
        })?;
        let (digest, n) = hasher.finish();
        ensure!(n > 0, "the dataset has no rows");
        Ok(DatasetId { digest, n })
    })
}

fn json(path: &Path, sorter: &mut Sorter) -> anyhow::Result<()> {
    let mut stream = JsonStream::new(open_text(path)?);
    let canonical = |(line, row): &(u64, Vec<u8>)| {
        Canonical::parse(row).map_err(|error| located(&error, row, *line))
    };
    let mut chunk = Chunk::new(sorter, canonical);
    let (mut rows, mut wraps_rows) = (0_u64, false);
    let mut row = |stream: &mut JsonStream<_>| {
        let (line, row) = (stream.line(), stream.raw(MAX_DOCUMENT_BYTES)?.to_vec());
        if rows == 0 {
            wraps_rows = Json::parse(&row).is_ok_and(|row| holds_rows(&row));
        }
        rows += 1;
        chunk.push(row.len(), (line, row))
    };
    let lines = is_named_as_lines(path) || !opens_array(path, &mut stream)?;
    if lines {
        stream.lines(&mut row)?;
    } else {
        stream.items(&mut row)?;
        stream.end()?;
    }
    // Counting a whole file as one row would seal `n: 1` without anyone noticing.
    if lines && rows == 1 && (wraps_rows || extension(path) == "json") {
        bail!(
            "it holds one JSON value, not rows; save the rows as JSON Lines, or as an array in a .json file"
        );
    }
    chunk.flush()
}

fn holds_rows(value: &Json<'_>) -> bool {
    matches!(value.items(), [Json::Object(_), _, ..])
}

fn delimited(path: &Path, header: bool, sorter: &mut Sorter) -> anyhow::Result<()> {
    let mut table = Table::open(path, MAX_DOCUMENT_BYTES)?;
    let names = header.then(|| header_of(path, &mut table)).transpose()?;
    let canonical = |(line, row): &(u64, StringRecord)| {
        let cells = row.iter().map(|cell| Json::String(cell.into()));
        let row = match &names {
            Some(names) => Json::Object(names.iter().map(Into::into).zip(cells).collect()),
            None => Json::Array(cells.collect()),
        };
        Canonical::of(&row).map_err(|error| anyhow!("line {line}: the row is {error}"))
    };
    let (mut chunk, mut row) = (Chunk::new(sorter, canonical), StringRecord::new());
    let names_bytes: usize = names.iter().flatten().map(String::len).sum();
    while let Some(line) = table.next(&mut row)? {
        let cells = row.iter().collect();
        chunk.push(row.as_slice().len() + names_bytes, (line, cells))?;
    }
    chunk.flush()
}

/// What is passed over as a title is not in the digest, so a doubtful one is refused.
fn header_of(path: &Path, table: &mut Table) -> anyhow::Result<Vec<String>> {
    const NO_HEADER: &str = "if the file has no header, say so with `header: false` or --no-header";
    let titles = table.below_title();
    let worded = table.sample().iter().take(titles).all(|row| row[0].trim().contains(' '));
    let set_apart = table.follows_gap(titles);
    let names = table.header(titles)?;
    if titles > 0 {
        let is_name = |name: &String| {
            name.len() <= 64 && name.trim() == name && !name.contains(['?', '!', '\n'])
        };
        ensure!(
            set_apart || ((titles == 1 || worded) && names.iter().all(is_name)),
            "its first lines could be a title or rows; remove the title or put a blank line under it, or if it has one column, add a first line `sep=,`"
        );
        let file = path.to_string_lossy();
        mention(&format!("In {file:?}, passed over the title above the header {names:?}."));
    }
    // Only the first may be blank: pandas writes its index there.
    if let Some(column) = names.iter().skip(1).position(|name| name.trim().is_empty()) {
        bail!("column {} has no name; {NO_HEADER}", column + 2);
    }
    let distinct: HashSet<_> = names.iter().collect();
    ensure!(distinct.len() == names.len(), "two columns have one name; {NO_HEADER}");
    Ok(names)
}

fn columnar(path: &Path, sorter: &mut Sorter) -> anyhow::Result<()> {
    parquet::File::open(path)?.rows(
        |_| true,
        |number, row| {
            let canonical = parquet::to_json(&row).and_then(|row| Ok(Canonical::of(&row)?));
            sorter.push(&[canonical.with_context(|| format!("row {number}"))?.as_bytes()])
        },
    )
}

/// Rows that wait to be canonicalised together.
struct Chunk<'s, T, F> {
    rows: Vec<T>,
    bytes: usize,
    canonical: F,
    sorter: &'s mut Sorter,
}

impl<'s, T: Sync, F: Fn(&T) -> anyhow::Result<Canonical> + Sync> Chunk<'s, T, F> {
    fn new(sorter: &'s mut Sorter, canonical: F) -> Self {
        Self { rows: Vec::new(), bytes: 0, canonical, sorter }
    }

    fn push(&mut self, bytes: usize, row: T) -> anyhow::Result<()> {
        self.rows.push(row);
        self.bytes += bytes;
        if self.bytes < CHUNK_BYTES && self.rows.len() < CHUNK_ROWS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        let rows: Vec<_> = self.rows.par_iter().map(&self.canonical).collect();
        self.rows.clear();
        self.bytes = 0;
        rows.into_iter().try_for_each(|row| self.sorter.push(&[row?.as_bytes()]))
    }
}
