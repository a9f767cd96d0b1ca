//! CSV and TSV as people save them: any common delimiter, a `sep=` line, a title above the header,
//! blank rows and blank columns at the right. Cells come out exactly as they were written.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, BufRead, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord};

use super::{NOT_UTF8, extension, open_text};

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
    /// Lines before what `reader` reads.
    skipped_lines: u64,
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
        let quoting = delimiter != b'\t' || {
            let mut strict = Guard::new(after_declaration(path)?.0, delimiter, true, limit);
            io::copy(&mut strict, &mut io::sink()).is_ok()
        };
        let reader = builder(delimiter)
            .quoting(quoting)
            .from_reader(Guard::new(text, delimiter, quoting, limit));
        let mut table = Self {
            reader,
            sample: VecDeque::new(),
            skipped_lines: declared.is_some().into(),
            delimiter,
            width: 0,
        };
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
        self.sample.iter().take_while(|row| extent(row) == 1 && self.width > 1).count()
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
        match self.sample.pop_front() {
            Some(sampled) => *row = sampled,
            None if self.read(row)? => {}
            None => return Ok(None),
        }
        let line = self.skipped_lines + row.position().map_or(0, csv::Position::line);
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
            let more = self.reader.read_record(row).map_err(|error| {
                let line =
                    self.skipped_lines + error.position().unwrap_or(self.reader.position()).line();
                match error.kind() {
                    csv::ErrorKind::Utf8 { .. } => anyhow!("line {line}: {NOT_UTF8}"),
                    _ => anyhow!("{error}"),
                }
            })?;
            if !more || extent(row) > 0 {
                return Ok(more);
            }
        }
    }
}

/// The number of cells up to the last that is not blank.
pub(crate) fn extent(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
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
        (count * 2 > rows.len().saturating_sub(4)).then_some(((count, width), delimiter))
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

/// Passes text on to the `csv` crate, which would guess its way through faulty quotes, swallow
/// every row after an unclosed one, and read a row of any size.
struct Guard<R> {
    text: R,
    delimiter: u8,
    quoting: bool,
    limit: usize,
    state: State,
    line: u64,
    row_line: u64,
    row_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    CellStart,
    Plain,
    Quoted,
    AfterQuote,
}

impl<R> Guard<R> {
    fn new(text: R, delimiter: u8, quoting: bool, limit: usize) -> Self {
        Self {
            text,
            delimiter,
            quoting,
            limit,
            state: State::CellStart,
            line: 1,
            row_line: 1,
            row_bytes: 0,
        }
    }

    fn refuse(&self, what: &str) -> io::Error {
        io::Error::other(format!("line {}: {what}", self.row_line))
    }
}

impl<R: Read> Read for Guard<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        if length == 0 && self.state == State::Quoted {
            return Err(self.refuse(
                "a quoted cell is never closed, so the file is truncated or a quote is stray",
            ));
        }
        for &byte in &buffer[..length] {
            self.line += u64::from(byte == b'\n');
            self.row_bytes += 1;
            self.state = match (self.state, byte) {
                (State::Quoted, b'"') => State::AfterQuote,
                (State::Quoted, _) => State::Quoted,
                (State::CellStart | State::AfterQuote, b'"') if self.quoting => State::Quoted,
                (_, b'\n' | b'\r') => {
                    (self.row_line, self.row_bytes) = (self.line, 0);
                    State::CellStart
                }
                _ if byte == self.delimiter => State::CellStart,
                (State::AfterQuote, _) => {
                    return Err(self.refuse(
                        "text follows a closing quote; inside quotes, write a quote twice",
                    ));
                }
                _ => State::Plain,
            };
            if self.row_bytes > self.limit {
                return Err(self.refuse(&format!(
                    "a row is larger than the limit of {} MiB",
                    self.limit >> 20
                )));
            }
        }
        Ok(length)
    }
}
