//! Parquet files, row by row.

use std::{
    io,
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::{Field, Row, reader::RowIter},
    schema::types::Type,
};
use plimsoll_canon::{Json, to_base64};

use super::{
    extension, is_gzip, open, open_unzipped,
    parquet_guard::{NOT_WHOLE, check_pages, check_schema},
    progress,
};

/// Values of one column that are decoded at a time. Each may be a megabyte.
const BATCH_ROWS: usize = 64;

pub(crate) fn is_parquet(path: &Path) -> bool {
    matches!(&*extension(path), "parquet" | "pq")
}

pub(crate) struct File<'a> {
    path: &'a Path,
    source: std::fs::File,
    reader: SerializedFileReader<std::fs::File>,
}

impl<'a> File<'a> {
    pub(crate) fn open(path: &'a Path) -> Result<Self> {
        let mut file = open(path)?;
        if is_gzip(path) {
            // Parquet is read from its end.
            file = tempfile::tempfile()?;
            io::copy(&mut open_unzipped(path)?, &mut file)?;
        }
        check_schema(&file)?;
        let reader = guarded(|| SerializedFileReader::new(file.try_clone()?).context(NOT_WHOLE))?;
        Ok(Self { path, source: file, reader })
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &str> {
        self.reader
            .metadata()
            .file_metadata()
            .schema()
            .get_fields()
            .iter()
            .map(|column| column.name())
    }

    /// Passes each row to `visit`, with its number from 1 and the columns that `wanted` picks.
    pub(crate) fn rows(
        &self,
        wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(u64, Row) -> Result<()>,
    ) -> Result<()> {
        let metadata = self.reader.metadata().file_metadata();
        let (schema, expected) = (metadata.schema(), u64::try_from(metadata.num_rows())?);
        let columns =
            schema.get_fields().iter().filter(|column| wanted(column.name())).map(Arc::clone);
        let projection =
            Type::group_type_builder(schema.name()).with_fields(columns.collect()).build()?;
        guarded(|| {
            check_pages(&self.source, self.reader.metadata(), &wanted)?;
            let rows =
                RowIter::from_file(Some(projection), &self.reader)?.with_batch_size(BATCH_ROWS);
            let mut number = 0;
            for row in progress(self.path, self.source.metadata()?.len(), expected).wrap_iter(rows)
            {
                number += 1;
                visit(number, row?)?;
            }
            ensure!(number == expected, "it has {number} rows, and its footer counts {expected}");
            Ok(())
        })
    }
}

/// The crate panics on some column types and on some damage.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(read))
        .map_err(|_| anyhow!("it is damaged, or has a type of column that cannot be read"))?
}

/// About how much memory a row takes.
pub(crate) fn size(row: &Row) -> usize {
    fn of(field: &Field) -> usize {
        size_of::<Field>()
            + match field {
                Field::Str(string) => string.len(),
                Field::Bytes(bytes) => bytes.len(),
                Field::Decimal(decimal) => decimal.data().len(),
                Field::Group(row) => size(row),
                Field::ListInternal(list) => list.elements().iter().map(of).sum(),
                Field::MapInternal(map) => {
                    map.entries().iter().map(|(key, it)| of(key) + of(it)).sum()
                }
                _ => 0,
            }
    }
    row.get_column_iter().map(|(name, field)| name.len() + of(field)).sum()
}

/// A row as the JSON object that stands for it in a dataset's digest.
pub(crate) fn to_json(row: &Row) -> Result<Json<'_>> {
    let members = row.get_column_iter().map(|(name, field)| {
        Ok((name.into(), value(field).with_context(|| format!("column `{name}`"))?))
    });
    Ok(Json::object(members.collect::<Result<_>>()?)?)
}

#[expect(clippy::cast_precision_loss, reason = "RFC 8785 rounds every number to binary64")]
fn value(field: &Field) -> Result<Json<'_>> {
    let number = |number: f64| {
        ensure!(number.is_finite(), "NaN and Infinity have no JSON form; store them as null");
        Ok(Json::Number(number))
    };
    let text = |text: String| Ok(Json::String(text.into()));
    match field {
        Field::Null => Ok(Json::Null),
        Field::Bool(bit) => Ok(Json::Bool(*bit)),
        &Field::Byte(n) => number(n.into()),
        &Field::Short(n) => number(n.into()),
        &Field::UByte(n) => number(n.into()),
        &Field::UShort(n) => number(n.into()),
        &Field::UInt(n) => number(n.into()),
        &Field::Int(n) | &Field::TimeMillis(n) => number(n.into()),
        &Field::Long(n) | &Field::TimeMicros(n) => number(n as f64),
        &Field::ULong(n) => number(n as f64),
        &Field::Float16(n) => number(n.into()),
        &Field::Float(n) => number(n.into()),
        &Field::Double(n) => number(n),
        Field::Str(string) => Ok(Json::String(string.into())),
        Field::Bytes(bytes) => text(to_base64(bytes.data())),
        Field::Decimal(_) => text(field.to_string().trim_end_matches('.').to_owned()),
        &Field::Date(days) => {
            text(jiff::Timestamp::from_second(i64::from(days) * 86_400)?.strftime("%F").to_string())
        }
        &Field::TimestampMillis(n) => text(jiff::Timestamp::from_millisecond(n)?.to_string()),
        &Field::TimestampMicros(n) => text(jiff::Timestamp::from_microsecond(n)?.to_string()),
        Field::Group(row) => to_json(row),
        Field::ListInternal(list) => {
            list.elements().iter().map(value).collect::<Result<_>>().map(Json::Array)
        }
        Field::MapInternal(map) => {
            let members = map.entries().iter().map(|(key, field)| match value(key)? {
                Json::String(name) => Ok((name, value(field)?)),
                key @ (Json::Number(_) | Json::Bool(_)) => {
                    Ok((String::from_utf8(key.to_jcs())?.into(), value(field)?))
                }
                _ => bail!("a map's key is neither text nor a number"),
            });
            Ok(Json::object(members.collect::<Result<_>>()?)?)
        }
    }
}
