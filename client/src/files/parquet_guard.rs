//! Looks at a Parquet file before the `parquet` crate does, which alone would recurse through a schema of
//! any depth and unpack pages of any size.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
};

use anyhow::{Context, Result, bail, ensure};
use parquet::{
    basic::Compression,
    file::{
        FOOTER_SIZE,
        metadata::{ColumnChunkMetaData, FooterTail, ParquetMetaData},
    },
};

use super::{
    expansion::Expansion,
    thrift::{Thrift, Wire},
};

pub(super) const NOT_WHOLE: &str = "not a whole Parquet file";
/// Levels of the schema above a value. Reading a row takes stack for each.
const MAX_LEVELS: usize = 256;
/// Each column keeps its own copy of the names above it.
const MAX_PATHS_BYTES: u64 = 32 << 20;
const NAME_OVERHEAD_BYTES: u64 = 32;
/// What the pages that are open together may unpack to, however well they are packed.
const OPEN_PAGES_BYTES: u64 = 128 << 20;
/// What a value counts for at least. A run of any length is written in a few bytes.
const VALUE_BYTES: u64 = 8;
const MAX_ROW_VALUES: u64 = 1_000_000;

/// The footer lists the schema's elements depth first, each with its number of children.
pub(super) fn check_schema(file: &File) -> Result<()> {
    let (mut footer, elements) = schema_list(file).context(NOT_WHOLE)?;
    // For each open group, the children that are still to come and the bytes of its path.
    let (mut open, mut paths_bytes) = (Vec::<(i64, u64)>::new(), 0);
    for _ in 0..elements {
        let (mut name, mut children) = (0, 0);
        let read = footer.read_struct(element_layout, |ids, value| match ids {
            [4] => name = value.unsigned_abs(),
            [5] => children = value,
            _ => {}
        });
        read.context(NOT_WHOLE)?;
        ensure!(open.len() <= MAX_LEVELS, "a column is nested more than {MAX_LEVELS} levels deep");
        let mut path = name + NAME_OVERHEAD_BYTES;
        if let Some((to_come, above)) = open.last_mut() {
            (*to_come, path) = (*to_come - 1, path + *above);
        }
        paths_bytes += path;
        ensure!(
            paths_bytes <= MAX_PATHS_BYTES,
            "its columns' full names take more than the limit of {} MiB",
            MAX_PATHS_BYTES >> 20
        );
        open.push((children, path));
        while open.pop_if(|(to_come, _)| *to_come <= 0).is_some() {}
    }
    Ok(())
}

/// The footer from the schema's first element on, and the number of elements.
fn schema_list(file: &File) -> Result<(Thrift<impl Read>, u64)> {
    let (mut file, mut tail) = (BufReader::new(file), [0; FOOTER_SIZE]);
    file.seek(SeekFrom::End(-i64::try_from(FOOTER_SIZE)?))?;
    file.read_exact(&mut tail)?;
    file.seek_relative(-i64::try_from(
        FooterTail::try_new(&tail)?.metadata_length() + FOOTER_SIZE,
    )?)?;
    let (mut footer, mut last) = (Thrift(file), 0);
    loop {
        match footer.field(last)? {
            Some((id @ (1 | 3), Wire::Integer)) => last = footer.integer().map(|_| id)?,
            Some((2, Wire::List)) => return footer.list().map(|elements| (footer, elements)),
            _ => bail!("its footer does not start with a schema"),
        }
    }
}

/// `SchemaElement`, whose field 10 is a `LogicalType`.
fn element_layout(ids: &[i64]) -> Option<Wire> {
    match ids {
        [1..=3 | 5..=9] | [10, 5, 1 | 2] | [10, 18, 2] => Some(Wire::Integer),
        [4] | [10, 17 | 18, 1] => Some(Wire::Binary),
        [10, 10 | 16, 1] => Some(Wire::Byte),
        [10] | [10, _] | [10, 7 | 8, 2] | [10, 7 | 8, 2, _] => Some(Wire::Struct),
        _ => None,
    }
}

/// Goes through the pages of the `wanted` columns. What the footer says of their sizes may be false.
pub(super) fn check_pages(
    file: &File,
    metadata: &ParquetMetaData,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let (size, mut file) = (file.metadata()?.len(), BufReader::new(file));
    let (mut packed, mut unpacked) = (0, 0);
    for group in metadata.row_groups() {
        let (packed_before, mut open_bytes, mut values) = (packed, 0, 0);
        for chunk in group.columns().iter().filter(|it| wanted(&it.column_path().parts()[0])) {
            let (mut at, length) = chunk.byte_range();
            let (end, mut largest) = (at + length, 0);
            packed += length;
            ensure!(packed <= size, "its columns overlap, and pass the limit of the file's size");
            while at < end {
                file.seek(SeekFrom::Start(at))?;
                let page = Page::read(&mut file).context(NOT_WHOLE)?;
                at = file.stream_position()? + page.packed;
                ensure!(at <= end, NOT_WHOLE);

                let bytes = page.unpacked.max(page.values * VALUE_BYTES);
                unpacked += bytes;
                Expansion::LONG_RANGE.check(size, unpacked)?;
                if page.is_dictionary {
                    open_bytes += bytes;
                } else {
                    (largest, values) = (largest.max(page.unpacked), values + page.values);
                }
                let open_bytes = open_bytes + largest;
                ensure!(
                    open_bytes <= OPEN_PAGES_BYTES
                        || Expansion::DEFLATE.allows(packed - packed_before, open_bytes),
                    "its pages unpack to more than the limit of {} MiB at a time",
                    OPEN_PAGES_BYTES >> 20
                );
                page.check_size(chunk, &mut file)?;
            }
            open_bytes += largest;
        }
        let rows = u64::try_from(group.num_rows())?;
        ensure!(
            values <= rows.saturating_mul(MAX_ROW_VALUES),
            "a row has more than the limit of {MAX_ROW_VALUES} values"
        );
    }
    Ok(())
}

/// What a page's header states.
#[derive(Default)]
struct Page {
    is_dictionary: bool,
    packed: u64,
    unpacked: u64,
    values: u64,
    /// In version 2, the bytes of repetition and definition levels, which are never compressed.
    levels: [u64; 2],
}

impl Page {
    fn read(file: impl Read) -> Result<Self> {
        let layout = |ids: &[i64]| match ids {
            [1..=4] | [5, 1..=4] | [7, 1 | 2] | [8, 1..=6] => Some(Wire::Integer),
            [5..=8] => Some(Wire::Struct),
            _ => None,
        };
        let mut page = Self::default();
        Thrift(file).read_struct(layout, |ids, value| {
            let value = u32::try_from(value).unwrap_or(u32::MAX).into();
            match ids {
                [1] => page.is_dictionary = value == 2,
                [2] => page.unpacked = value,
                [3] => page.packed = value,
                [5 | 7 | 8, 1] => page.values = page.values.max(value),
                [8, 5] => page.levels[0] = value,
                [8, 6] => page.levels[1] = value,
                _ => {}
            }
        })?;
        Ok(page)
    }

    /// The crate unpacks gzip and Brotli to their end, and only then compares the size.
    fn check_size(&self, chunk: &ColumnChunkMetaData, file: &mut BufReader<&File>) -> Result<()> {
        let levels = self.levels[0] + self.levels[1];
        file.seek_relative(levels.try_into()?)?;
        let packed = file.take(self.packed.saturating_sub(levels));
        let unpacked: Box<dyn Read> = match chunk.compression() {
            Compression::GZIP(_) => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Compression::BROTLI(_) => Box::new(brotli::Decompressor::new(packed, 0)),
            _ => return Ok(()),
        };
        // A page that does not unpack is stored as it is, or else the crate will say so.
        let found = io::copy(&mut unpacked.take(self.unpacked + 1), &mut io::sink()).unwrap_or(0);
        ensure!(found <= self.unpacked, "a page unpacks to more than the limit that it states");
        Ok(())
    }
}
