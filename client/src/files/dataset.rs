//! A dataset's identity: its rows from any number of files, canonicalised on every core and sorted.

use std::{
    collections::HashSet,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use csv::StringRecord;
use plimsoll_canon::{DatasetHasher, DatasetRows, Digest, Json, MAX_DOCUMENT_BYTES};

use super::{
    batches::{Batches, in_batches},
    csv::{Table, is_delimited},
    extension, is_named_as_lines,
    json_stream::{JsonStream, located},
    mention, named, open_text, opens_array,
    parquet::{self, is_parquet},
    sorter::Sorter,
};
use crate::{Error, Result};

const SORT_MEMORY: usize = 256 << 20;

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

/// Rows of JSON as they are written.
#[derive(Default)]
struct Written {
    text: Vec<u8>,
    /// Each row's line, and its place in `text`.
    rows: Vec<(u64, Range<usize>)>,
}

fn json(path: &Path, sorter: &mut Sorter) -> anyhow::Result<()> {
    let canonical = |Written { text, rows }| {
        let mut canonical = DatasetRows::with_capacity(text.len());
        for (line, row) in rows.into_iter().map(|(line, place)| (line, &text[place])) {
            canonical.push_text(row).map_err(|error| located(&error, row, line))?;
        }
        Ok(canonical)
    };
    in_batches(|batches| read_json(path, batches), canonical, |rows| sort(&rows, sorter))
}

fn read_json(path: &Path, batches: &mut Batches<'_, Written>) -> anyhow::Result<()> {
    let mut stream = JsonStream::new(open_text(path)?);
    let mut push = |line, row: &[u8]| {
        batches.push(row.len(), |Written { text, rows }| {
            rows.push((line, text.len()..text.len() + row.len()));
            text.extend_from_slice(row);
        })
    };
    if !is_named_as_lines(path) && opens_array(path, &mut stream)? {
        stream.items(|stream| push(stream.line(), stream.raw(MAX_DOCUMENT_BYTES)?))?;
        return stream.end();
    }
    if stream.peek()?.is_some() {
        let (line, first) = (stream.line(), stream.raw(MAX_DOCUMENT_BYTES)?.to_vec());
        // Counting a whole file as one row would seal `n: 1` without anyone noticing.
        if stream.peek()?.is_none()
            && (extension(path) == "json" || Json::parse(&first).is_ok_and(|row| holds_rows(&row)))
        {
            bail!(
                "it holds one JSON value, not rows; save the rows as JSON Lines, or as an array in a .json file"
            );
        }
        push(line, &first)?;
    }
    stream.lines(|stream| push(stream.line(), stream.raw(MAX_DOCUMENT_BYTES)?))
}

fn holds_rows(value: &Json<'_>) -> bool {
    matches!(value.items(), [Json::Object(_), _, ..])
}

fn delimited(path: &Path, header: bool, sorter: &mut Sorter) -> anyhow::Result<()> {
    let mut table = Table::open(path, MAX_DOCUMENT_BYTES)?;
    let names = header.then(|| header_of(path, &mut table)).transpose()?;
    let (width, names_bytes) =
        (table.width, names.iter().flatten().map(String::len).sum::<usize>());
    // A batch is its rows' lines, and all their cells in one record.
    let read = |batches: &mut Batches<'_, (Vec<u64>, StringRecord)>| {
        let mut row = StringRecord::new();
        while let Some(line) = table.next(&mut row)? {
            batches.push(row.as_slice().len() + width + names_bytes, |(lines, cells)| {
                lines.push(line);
                cells.extend(&row);
            })?;
        }
        Ok(())
    };
    let canonical = |(lines, cells): (Vec<u64>, StringRecord)| {
        let (mut rows, mut cells) =
            (DatasetRows::with_capacity(cells.as_slice().len()), cells.iter());
        for line in lines {
            let cells = cells.by_ref().take(width).map(|cell| Json::String(cell.into()));
            let row = match &names {
                Some(names) => Json::Object(names.iter().map(Into::into).zip(cells).collect()),
                None => Json::Array(cells.collect()),
            };
            rows.push(&row).map_err(|error| anyhow!("line {line}: the row is {error}"))?;
        }
        Ok(rows)
    };
    in_batches(read, canonical, |rows| sort(&rows, sorter))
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
    let file = parquet::File::open(path)?;
    let read = |batches: &mut Batches<'_, Vec<_>>| {
        file.rows(
            |_| true,
            |number, row| batches.push(parquet::size(&row), |batch| batch.push((number, row))),
        )
    };
    let canonical = |batch: Vec<_>| {
        let mut rows = DatasetRows::default();
        for (number, row) in batch {
            let pushed = parquet::to_json(&row).and_then(|row| Ok(rows.push(&row)?));
            pushed.with_context(|| format!("row {number}"))?;
        }
        Ok(rows)
    };
    in_batches(read, canonical, |rows| sort(&rows, sorter))
}

fn sort(rows: &DatasetRows, sorter: &mut Sorter) -> anyhow::Result<()> {
    rows.iter().try_for_each(|row| sorter.push(&[row]))
}
