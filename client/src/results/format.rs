//! Tells formats apart, by the file's name and the names of the members near its start.

use std::{
    collections::HashSet,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::Result;

use super::{Run, collector::Collector, deepeval, inspect, lm_eval, promptfoo, spreadsheet, table};
use crate::files::{
    csv::is_delimited, is_named_as_lines, json_stream::JsonStream, open_text, parquet::is_parquet,
};

const HEAD_BYTES: u64 = 1 << 20;
/// No format is told by a longer name, which would be copied for each member within.
const MAX_MARK_BYTES: usize = 64;

pub(super) struct Format {
    pub name: &'static str,
    pub recognises: fn(&Head<'_>) -> bool,
    pub read: fn(&Path, &mut Collector) -> Result<Run>,
}

/// Formats that say what they are. Anything else is a table.
const HARNESSES: [&Format; 5] =
    [&inspect::FORMAT, &lm_eval::FORMAT, &promptfoo::FORMAT, &deepeval::FORMAT, &table::GENERIC];

/// The start of a file.
pub(super) struct Head<'a> {
    pub path: &'a Path,
    /// Whether it is named as JSON Lines, and so is no single document.
    pub lines: bool,
    /// The first object's members, and theirs as `outer.inner`.
    members: HashSet<String>,
}

impl Head<'_> {
    pub(super) fn has(&self, members: &[&str]) -> bool {
        members.iter().all(|member| self.members.contains(*member))
    }
}

pub(super) fn detect(path: &Path) -> Result<&'static Format> {
    Ok(match harness(path)? {
        Some(format) => format,
        None if is_delimited(path) => &spreadsheet::FORMAT,
        None if is_parquet(path) => &table::PARQUET,
        None => &table::JSON,
    })
}

pub(super) fn harness(path: &Path) -> Result<Option<&'static Format>> {
    if is_delimited(path) || is_parquet(path) {
        return Ok(None);
    }
    let mut stream = JsonStream::new(BufReader::new(open_text(path)?.take(HEAD_BYTES)));
    let mut members = HashSet::new();
    // This fails where the head ends or the file is no object. The reader reports what matters.
    let _ = stream.members(|stream, outer| {
        members.insert(outer.to_owned());
        if stream.peek()? != Some(b'{') || outer.len() > MAX_MARK_BYTES {
            return stream.skip();
        }
        stream.members(|stream, inner| {
            members.insert(format!("{outer}.{inner}"));
            stream.skip()
        })
    });
    let head = Head { path, lines: is_named_as_lines(path), members };
    Ok(HARNESSES.into_iter().find(|format| (format.recognises)(&head)))
}
