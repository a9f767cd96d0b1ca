//! Tables in JSON Lines, a JSON array or Parquet, and `plimsoll-generic-v1`, which wraps one.
//!
//! A metric is a column, or a member of the column `metrics`. The column `id` names the row.

use std::{io::BufRead, path::Path};

use anyhow::{Result, bail, ensure};
use parquet::record::Field;
use serde_json::value::RawValue;

use super::{
    Run,
    cell::{self, Cell, Members},
    collector::{Collector, RowSet},
    format::Format,
};
use crate::files::{self, json_stream::JsonStream, open_text, opens_array};

const GENERIC_NAME: &str = "plimsoll-generic-v1";

pub(super) const JSON: Format =
    Format { name: "JSON table", recognises: |_| true, read: read_json };
pub(super) const PARQUET: Format =
    Format { name: "Parquet table", recognises: |_| true, read: read_parquet };
pub(super) const GENERIC: Format = Format {
    name: GENERIC_NAME,
    recognises: |head| {
        !head.lines && (head.has(&["rows"]) || head.has(&["format", "harness_version"]))
    },
    read: read_generic,
};

pub(super) fn is_id(column: &str) -> bool {
    column.trim().eq_ignore_ascii_case("id")
}

fn is_nest(column: &str) -> bool {
    column.trim().eq_ignore_ascii_case("metrics")
}

fn read_json(path: &Path, collector: &mut Collector) -> Result<Run> {
    let (mut stream, set) = (JsonStream::new(open_text(path)?), collector.row_set("")?);
    if opens_array(path, &mut stream)? {
        json_rows(&mut stream, collector, set)?;
        stream.end()?;
    } else {
        stream.lines(|stream| json_row(stream, collector, set, stream.line()))?;
    }
    Ok(Run::default())
}

fn read_generic(path: &Path, collector: &mut Collector) -> Result<Run> {
    let (mut stream, set) = (JsonStream::new(open_text(path)?), collector.row_set("")?);
    let (mut format, mut version) = (String::new(), None);
    stream.members(|stream, name| match name {
        "format" => stream.parse().map(|name| format = name),
        "harness_version" => stream
            .parse::<Option<&RawValue>>()
            .map(|it| version = it.map(|it| cell::text_of(it).into())),
        "rows" => json_rows(stream, collector, set),
        _ => stream.skip(),
    })?;
    stream.end()?;
    ensure!(format == GENERIC_NAME, "it has `rows`, but its `format` is not \"{GENERIC_NAME}\"");
    Ok(Run { version, ..Run::default() })
}

fn json_rows(
    stream: &mut JsonStream<impl BufRead>,
    collector: &mut Collector,
    set: RowSet,
) -> Result<()> {
    collector.unit = "row";
    stream.items(|stream| json_row(stream, collector, set, collector.rows_in(set) + 1))
}

fn json_row(
    stream: &mut JsonStream<impl BufRead>,
    collector: &mut Collector,
    set: RowSet,
    position: u64,
) -> Result<()> {
    if stream.peek()?.is_some_and(|first| first != b'{') {
        let line = stream.line();
        // A limit that it breaks is the better reason.
        stream.skip()?;
        bail!("line {line}: a row must be an object, such as {{\"id\": 1, \"acc\": 0}}");
    }
    let Members(columns) = stream.parse()?;
    let id = columns.iter().find(|(name, value)| is_id(name) && value.get() != "null");
    collector.row(set, id.map(|(_, id)| cell::text_of(id)).as_deref(), position)?;
    for (name, value) in columns.iter().filter(|(name, _)| !is_id(name)) {
        match is_nest(name).then(|| Members::of(value)).flatten() {
            Some(Members(metrics)) => {
                for (name, value) in metrics {
                    collector.score(set, &name, None, || cell::from_json(value))?;
                }
            }
            None => collector.score(set, name, None, || cell::from_json(value))?,
        }
    }
    Ok(())
}

fn read_parquet(path: &Path, collector: &mut Collector) -> Result<Run> {
    let set = collector.row_set("")?;
    collector.unit = "row";
    let file = files::parquet::File::open(path)?;
    let mut columns = Vec::new();
    for name in file.columns() {
        if is_id(name) || is_nest(name) || collector.series(set, name, Vec::new)?.is_some() {
            columns.push(name);
        }
    }
    // Rows are counted by reading some column.
    columns.extend(file.columns().take(columns.is_empty().into()));
    file.rows(
        |name| columns.contains(&name),
        |number, row| {
            let id = row.get_column_iter().find(|(name, id)| is_id(name) && **id != Field::Null);
            collector.row(set, id.map(|(_, id)| id.to_string()).as_deref(), number)?;
            let mut score =
                |name: &str, field| collector.score(set, name, None, || from_field(field));
            row.get_column_iter().filter(|(name, _)| !is_id(name)).try_for_each(|(name, field)| {
                match field {
                    Field::Group(metrics) if is_nest(name) => {
                        metrics.get_column_iter().try_for_each(|(name, it)| score(name, it))
                    }
                    Field::MapInternal(metrics) if is_nest(name) => {
                        metrics.entries().iter().try_for_each(|(name, it)| match name {
                            Field::Str(name) => score(name, it),
                            _ => Ok(()),
                        })
                    }
                    Field::Null if is_nest(name) => Ok(()),
                    _ => score(name, field),
                }
            })
        },
    )?;
    Ok(Run::default())
}

/// A binary float stands for the shortest decimal that gives it, as it would in a text file.
fn from_field(field: &Field) -> Cell {
    match field {
        Field::Str(text) => cell::from_text(text),
        Field::Float(number) => cell::from_text(&format!("{number:e}")),
        Field::Double(number) => cell::from_text(&format!("{number:e}")),
        Field::Date(_)
        | Field::TimestampMillis(_)
        | Field::TimestampMicros(_)
        | Field::Bytes(_) => Err("it holds times or bytes, not numbers".to_owned()),
        _ => cell::from_text(&field.to_string()),
    }
}
