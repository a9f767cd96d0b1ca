//! Results in CSV or TSV, as a script writes them or a spreadsheet saves them again.

use std::{borrow::Cow, path::Path};

use anyhow::{Result, bail};
use csv::StringRecord;

use super::{Run, cell, collector::Collector, fold, format::Format, table::is_id};
use crate::files::csv::{Table, extent};

pub(super) const FORMAT: Format = Format { name: "CSV or TSV table", recognises: |_| true, read };

const MAX_ROW_BYTES: usize = 16 << 20;
const SUMMARIES: [&str; 16] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "avg",
    "overall",
    "all",
    "summary",
    "median",
    "min",
    "max",
    "count",
    "std",
    "stdev",
];

fn read(path: &Path, collector: &mut Collector) -> Result<Run> {
    let mut table = Table::open(path, MAX_ROW_BYTES)?;
    let header = table.header(header_position(&table))?;
    let (set, id) = (collector.row_set("")?, header.iter().position(|name| is_id(name)));
    let mut columns = Vec::new();
    for (position, name) in header.iter().enumerate() {
        let name = name.trim();
        // `metrics.acc` is how a nested column comes out of pandas.
        let short = || name.strip_prefix("metrics.").map(str::to_owned).into_iter().collect();
        if Some(position) != id
            && !name.is_empty()
            && let Some(series) = collector.series(set, name, short)?
        {
            columns.push((position, name, series, Marks::default()));
        }
    }

    let (mut row, mut file, mut footer) = (StringRecord::new(), Marks::default(), Footer::new(id));
    while let Some(line) = table.next(&mut row)? {
        footer.see(&row, line);
        collector.row(set, id.map(|id| &row[id]).filter(|id| !id.trim().is_empty()), line)?;
        for (position, _, series, marks) in &mut columns {
            collector.put(*series, cell::from_text(&marks.with_point(&row[*position], line)))?;
        }
        if table.delimiter != b',' && !(file.point.certain || file.comma.certain) {
            row.iter().for_each(|cell| drop(file.with_point(cell, line)));
        }
    }
    if let Some(line) = footer.line {
        bail!(
            "line {line} looks like a footer, such as a total or an average, and not a row; remove it"
        );
    }
    for (_, name, _, marks) in &columns {
        if let Some(problem) = marks.doubt(&file, table.delimiter) {
            collector.refuse(name, problem);
        }
    }
    Ok(Run::default())
}

/// The last full row of words before the first row of values. A title may have several cells.
fn header_position(table: &Table) -> usize {
    let is_value = |cell: &str| {
        !cell.trim().is_empty() && cell::from_text(&Marks::default().with_point(cell, 0)).is_ok()
    };
    let rows = table.sample().iter().enumerate().skip(table.below_title());
    let full = rows
        .filter(|(_, row)| extent(row) == table.width)
        .skip_while(|(_, row)| row.iter().any(is_value));
    let mut words = full
        .take_while(|(_, row)| !row.iter().any(is_value))
        .map(|(position, _)| position)
        .peekable();
    let first = words.peek().copied();
    // With no values at all to go by, the words may be rows.
    let last = words.last().filter(|last| last + 1 < table.sample().len());
    last.or(first).unwrap_or(table.below_title())
}

/// Watches for rows at the end of a table that summarise it.
struct Footer {
    label_column: usize,
    /// Whether every row so far has had an id, or words in its first cell.
    always_labelled: bool,
    has_id: bool,
    rows: u64,
    /// The first of the footer rows that the table ends in.
    line: Option<u64>,
}

impl Footer {
    fn new(id: Option<usize>) -> Self {
        Self {
            label_column: id.unwrap_or(0),
            always_labelled: true,
            has_id: id.is_some(),
            rows: 0,
            line: None,
        }
    }

    fn see(&mut self, row: &StringRecord, line: u64) {
        let label = row[self.label_column].trim();
        let summary = |cell: &str| {
            cell.len() < 16
                && cell.starts_with(char::is_alphabetic)
                && SUMMARIES.contains(&fold(cell).trim_end_matches(':'))
        };
        let is_footer =
            summary(label) || summary(&row[0]) || (label.is_empty() && self.always_labelled);
        if is_footer && self.rows > 0 {
            self.line.get_or_insert(line);
            return;
        }
        // If rows follow, the word was a label like any other.
        self.line = None;
        self.rows += 1;
        self.always_labelled = self.always_labelled
            && !label.is_empty()
            && (self.has_id || cell::from_text(label).is_err());
    }
}

/// What has been seen of `.` and `,` as the decimal mark. `1,234` alone could be either a
/// fraction or a thousand; it is read as a fraction, and refused unless other cells bear that out.
#[derive(Default)]
struct Marks {
    point: Evidence,
    comma: Evidence,
}

#[derive(Default)]
struct Evidence {
    certain: bool,
    doubtful: Option<(u64, String)>,
}

impl Marks {
    /// Rewrites a number with a decimal point and no grouping. Any other cell stays as it is.
    fn with_point<'a>(&mut self, cell: &'a str, line: u64) -> Cow<'a, str> {
        let cell = cell.trim();
        if let Some(rest) = cell.strip_prefix('\u{2212}') {
            return format!("-{}", self.with_point(rest, line)).into();
        }
        let (sign, unsigned) = cell.split_at(cell.starts_with(['-', '+']).into());
        let (digits, exponent) =
            unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let is_digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let Some((at, mark)) = digits.char_indices().rfind(|(_, c)| !c.is_ascii_digit()) else {
            return cell.into();
        };
        let (whole, fraction) = (&digits[..at], &digits[at + mark.len_utf8()..]);
        let is_mark = matches!(mark, '.' | ',') && !whole.contains(mark);
        if !is_mark {
            return ungrouped(digits)
                .map_or(cell.into(), |digits| format!("{sign}{digits}{exponent}").into());
        }
        let plain = if whole.is_empty() || is_digits(whole) {
            Some(whole.into())
        } else {
            ungrouped(whole).map(Cow::Owned)
        };
        let Some(plain) = plain.filter(|_| is_digits(fraction)) else { return cell.into() };

        let evidence = if mark == '.' { &mut self.point } else { &mut self.comma };
        if fraction.len() == 3
            && exponent.is_empty()
            && (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
        {
            evidence.doubtful.get_or_insert_with(|| (line, cell.to_owned()));
        } else {
            evidence.certain = true;
        }
        if mark == '.' && plain == whole {
            cell.into()
        } else {
            format!("{sign}{plain}.{fraction}{exponent}").into()
        }
    }

    /// Why a column cannot be read for sure, given what the rest of its `file` shows.
    fn doubt(&self, file: &Self, delimiter: u8) -> Option<String> {
        let comma_is_mark = !self.point.certain && (self.comma.certain || file.comma.certain);
        let point_is_mark = !self.comma.certain
            && (self.point.certain
                || (!file.comma.certain && (file.point.certain || delimiter != b';')));
        let comma = self.comma.doubtful.as_ref().filter(|_| !comma_is_mark);
        let (line, cell) = comma.or(self.point.doubtful.as_ref().filter(|_| !point_is_mark))?;
        Some(format!(
            "line {line}: `{cell}` could be a fraction or thousands; save numbers with a decimal point and no grouping, between commas"
        ))
    }
}

/// The digits of `12,345,678` or `1 234`.
fn ungrouped(text: &str) -> Option<String> {
    let separator =
        text.chars().find(|c| !c.is_ascii_digit()).filter(|c| ".,' \u{a0}\u{202f}".contains(*c))?;
    let fits = |(position, group): (usize, &str)| {
        let length = if position == 0 {
            (1..=3).contains(&group.len()) && !group.starts_with('0')
        } else {
            group.len() == 3
        };
        length && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    text.split(separator).enumerate().all(fits).then(|| text.replace(separator, ""))
}
