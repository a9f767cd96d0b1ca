//! CSV and TSV as people save them: any common delimiter, a `sep=` line, a title above the header,
//! blank rows and blank columns at the right. Cells come out exactly as they were written.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord};

use super::{NOT_UTF8, csv_guard::Guard, extension, open_text};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// Rows from which the delimiter and the header are told.
const SAMPLE_ROWS: usize = 40;
const SAMPLE_BYTES: u64 = 4 << 20;

pub(crate) fn is_delimited(path: &Path) -> bool {
    matches!(&*extension(path), "csv" | "tsv" | "tab")
}

pub(crate) struct Table {
    reader: csv::Reader<Guard<Box<dyn BufRead>>>,
    /// Rows that were read ahead.
    sample: VecDeque<StringRecord>,
    pub delimiter: u8,
    /// Columns that hold anything.
    pub width: usize,
}

impl Table {
    /// No row may take more than `limit` bytes.
    pub(crate) fn open(path: &Path, limit: usize) -> Result<Self> {
        let (text, declared) = after_declaration(path)?;
        let delimiter = match declared {
            Some(delimiter) => delimiter,
            None if extension(path) == "csv" => sniff(path)?,
            None => b'\t',
        };
        // Spreadsheets quote cells in TSV, and plain TSV does not. Only the first keeps the rules.
        let guard = |text, quoting| {
            Guard::new(text, 1 + u64::from(declared.is_some()), delimiter, quoting, limit)
        };
        let quoting = delimiter != b'\t' || guard(after_declaration(path)?.0, true).passes();
        let reader = builder(delimiter).quoting(quoting).from_reader(guard(text, quoting));
        let mut table = Self { reader, sample: VecDeque::new(), delimiter, width: 0 };
        let (mut row, mut bytes) = (StringRecord::new(), 0);
        while table.sample.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES && table.read(&mut row)? {
            table.width = table.width.max(extent(&row));
            bytes += row.as_slice().len() as u64;
            table.sample.push_back(row.clone());
        }
        Ok(table)
    }

    /// The first rows that are not blank.
    pub(crate) fn sample(&self) -> &VecDeque<StringRecord> {
        &self.sample
    }

    /// The position in the sample of the first row that is no title: one cell above a wider table.
    pub(crate) fn below_title(&self) -> usize {
        self.sample.iter().take_while(|row| extent(row) <= usize::from(self.width > 1)).count()
    }

    /// Whether blank lines part the sample's row at `position` from the one before it.
    pub(crate) fn follows_gap(&self, position: usize) -> bool {
        let line = |position| self.sample.get(position).map(line_of);
        position
            .checked_sub(1)
            .and_then(line)
            .zip(line(position))
            .is_some_and(|(before, this)| before + 1 < this)
    }

    /// Takes the sample's row at `position` as the header, and drops what stands above it.
    pub(crate) fn header(&mut self, position: usize) -> Result<Vec<String>> {
        let header = self
            .sample
            .drain(..(position + 1).min(self.sample.len()))
            .next_back()
            .context("it has no rows")?;
        self.width = extent(&header);
        Ok(header.iter().take(self.width).map(str::to_owned).collect())
    }

    /// Reads the next row that is not blank, and returns its line.
    pub(crate) fn next(&mut self, row: &mut StringRecord) -> Result<Option<u64>> {
        loop {
            match self.sample.pop_front() {
                Some(sampled) => *row = sampled,
                None if self.read(row)? => {}
                None => return Ok(None),
            }
            if self.width == 1 || extent(row) > 0 {
                break;
            }
        }
        let line = line_of(row);
        let (cells, width) = (
            if row.len() > self.width { extent(row).max(self.width) } else { row.len() },
            self.width,
        );
        ensure!(
            cells == width,
            "line {line} has {cells} cells, and the table has {width} columns; look for a cut line, a note under the table, or a `{}` in a cell that is not quoted",
            char::from(self.delimiter).escape_default()
        );
        row.truncate(width);
        Ok(Some(line))
    }

    fn read(&mut self, row: &mut StringRecord) -> Result<bool> {
        loop {
            let (read, line) = (self.reader.read_record(row), self.reader.get_mut().next_line());
            let more = read.map_err(|error| match error.kind() {
                csv::ErrorKind::Utf8 { .. } => anyhow!("line {line}: {NOT_UTF8}"),
                _ => anyhow!("{error}"),
            })?;
            row.set_position(Some(csv::Position::new().set_line(line).clone()));
            // A lone `""` is how a blank cell is written in a table of one column.
            if !more || extent(row) > 0 || *row == *[""].as_slice() {
                return Ok(more);
            }
        }
    }
}

/// The number of cells up to the last that is not blank.
pub(crate) fn extent(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
}

fn line_of(row: &StringRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}

fn builder(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

/// The text, past Excel's `sep=;` line if it has one, and the delimiter which that line declares.
fn after_declaration(path: &Path) -> Result<(Box<dyn BufRead>, Option<u8>)> {
    let mut text = open_text(path)?;
    let start = text.fill_buf()?;
    let quoted = usize::from(start.starts_with(b"\""));
    let declared = match &start[quoted..] {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n' | b'"', ..] => {
            Some(*delimiter)
        }
        _ => None,
    };
    if declared.is_some() {
        let length = start
            .iter()
            .position(|byte| *byte == b'\n')
            .or(start.iter().position(|byte| *byte == b'\r'));
        let length = length.map_or(start.len(), |length| length + 1);
        text.consume(length);
    }
    Ok((Box::new(text), declared))
}

/// The delimiter under which the most rows have one width. A lone column reads with commas.
fn sniff(path: &Path) -> Result<u8> {
    let mut start = Vec::new();
    open_text(path)?.take(SAMPLE_BYTES).read_to_end(&mut start)?;
    let fit = |delimiter: u8| {
        let mut reader = builder(delimiter).from_reader(&start[..]);
        let rows: Vec<_> = reader.byte_records().map_while(Result::ok).take(SAMPLE_ROWS).collect();
        let mut widths = HashMap::<usize, usize>::new();
        for row in rows.iter().filter(|row| row.len() > 1) {
            *widths.entry(row.len()).or_default() += 1;
        }
        let (count, width) = widths.into_iter().map(|(width, count)| (count, width)).max()?;
        // Under a header of one word, `0,5` is a number and not two cells.
        let digits = |cell: &[u8]| cell.iter().all(|byte| b"0123456789-+eE".contains(byte));
        let numbers = rows.iter().skip(1).all(|row| row.len() <= 2 && row.iter().all(digits));
        if delimiter == b',' && numbers && rows[0].len() == 1 {
            return Some(((0, 0), b';'));
        }
        let titles = rows.iter().take_while(|row| row.len() == 1).count();
        (count * 2 >= rows.len() - titles).then_some(((count, width), delimiter))
    };
    let mut fits: Vec<_> = DELIMITERS.into_iter().filter_map(fit).collect();
    fits.sort_unstable();
    match fits[..] {
        [] => Ok(b','),
        [.., (second, a), (best, b)] if second == best => {
            let [a, b] = [a, b].map(|it| char::from(it).escape_default());
            bail!(
                "both `{a}` and `{b}` could separate its cells; add a first line `sep={a}` or `sep={b}`"
            )
        }
        [.., (_, delimiter)] => Ok(delimiter),
    }
}
