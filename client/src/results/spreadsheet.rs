//! Results in CSV or TSV, as a script writes them or a spreadsheet saves them again.

use std::path::Path;

use anyhow::{Result, bail};
use csv::StringRecord;

use super::{
    Run, cell, collector::Collector, decimal_mark::Marks, fold, format::Format, table::is_id,
};
use crate::files::csv::{Table, extent};

pub(super) const FORMAT: Format = Format { name: "CSV or TSV table", recognises: |_| true, read };

const MAX_ROW_BYTES: usize = 16 << 20;
/// The words that a footer's label is made of, beside the names of columns.
const SUMMARY_WORDS: [&str; 25] = [
    "all",
    "average",
    "avg",
    "count",
    "dev",
    "deviation",
    "error",
    "grand",
    "max",
    "mean",
    "median",
    "min",
    "overall",
    "sd",
    "se",
    "standard",
    "std",
    "stddev",
    "stderr",
    "stdev",
    "sum",
    "summary",
    "total",
    "totals",
    "variance",
];

fn read(path: &Path, collector: &mut Collector) -> Result<Run> {
    let mut table = Table::open(path, MAX_ROW_BYTES)?;
    let header = table.header(header_position(&table, collector))?;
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

    let (mut row, mut file, mut strays) =
        (StringRecord::new(), Marks::default(), Strays::new(&header, id));
    while let Some(line) = table.next(&mut row)? {
        strays.see(&row, line);
        collector.row(set, id.map(|id| &row[id]).filter(|id| !id.trim().is_empty()), line)?;
        for (position, _, series, marks) in &mut columns {
            collector.put(*series, cell::from_text(&marks.with_point(&row[*position], line)))?;
        }
        if table.delimiter != b',' && !file.is_settled() {
            row.iter().for_each(|cell| drop(file.with_point(cell, line)));
        }
    }
    strays.finish()?;
    for (_, name, _, marks) in &columns {
        if let Some(problem) = marks.doubt(&file, table.delimiter) {
            collector.refuse(name, problem);
        }
    }
    Ok(Run::default())
}

/// Of the full rows of words above the first values, the one that names an id or a sealed metric.
/// Failing that the first, unless blank lines set it apart as a title.
fn header_position(table: &Table, collector: &Collector) -> usize {
    let is_value =
        |cell: &str| matches!(cell::from_text(&Marks::default().with_point(cell, 0)), Ok(Some(_)));
    let is_words = |row: &StringRecord| extent(row) == table.width && !row.iter().any(is_value);
    let rows = table.sample().iter().enumerate().skip(table.below_title());
    let words: Vec<_> = rows
        .skip_while(|(_, row)| !is_words(row))
        .take_while(|(_, row)| !row.iter().any(is_value))
        .collect();
    let telling = words
        .iter()
        .find(|(_, row)| row.iter().any(|name| is_id(name) || collector.is_sealed(name)));
    let set_apart =
        words.iter().rfind(|(position, row)| is_words(row) && table.follows_gap(*position));
    let first = table.below_title();
    // Column names may be numbers, such as 5 for five shots.
    let names_id = table.sample().get(first).is_some_and(|row| row.iter().any(is_id));
    telling
        .or(set_apart)
        .or(words.first())
        .filter(|_| !names_id)
        .map_or(first, |(position, _)| *position)
}

/// Watches for lines that are no rows: a footer, or units under the header.
struct Strays {
    id: Option<usize>,
    columns: Vec<String>,
    rows: u64,
    /// Whether every row so far has had words in its first cell.
    labelled: bool,
    /// The first of the summary lines that the table ends in.
    footer: Option<u64>,
    /// The first line with a blank id, and whether any has one.
    without_id: (Option<u64>, bool),
}

impl Strays {
    fn new(header: &[String], id: Option<usize>) -> Self {
        let columns = header.iter().map(|name| fold(name)).collect();
        Self {
            id,
            columns,
            rows: 0,
            labelled: id.is_none(),
            footer: None,
            without_id: (None, false),
        }
    }

    fn see(&mut self, row: &StringRecord, line: u64) {
        let (first, id) = (row[0].trim(), self.id.map(|id| row[id].trim()));
        match id {
            Some("") => self.without_id.0 = self.without_id.0.or(Some(line)),
            Some(_) => self.without_id.1 = true,
            None => {}
        }
        let summarises = self.is_summary(first)
            || id.is_some_and(|id| self.id != Some(0) && self.is_summary(id));
        if self.rows > 0 && (summarises || (first.is_empty() && self.labelled)) {
            self.footer.get_or_insert(line);
        } else {
            // If rows follow, the word was a label like any other.
            (self.footer, self.rows) = (None, self.rows + 1);
            self.labelled = self.labelled && cell::from_text(first).is_err();
        }
    }

    fn is_summary(&self, label: &str) -> bool {
        if label.len() > 40
            || !label.starts_with(char::is_alphabetic)
            || label.ends_with(|c: char| c.is_ascii_digit())
        {
            return false;
        }
        let (label, is_summary) = (fold(label), |word: &str| SUMMARY_WORDS.contains(&word));
        let mut words = label.split([' ', ':', '.']).filter(|word| !word.is_empty());
        words.next().is_some_and(is_summary)
            && words.all(|word| is_summary(word) || self.columns.iter().any(|it| it == word))
    }

    fn finish(self) -> Result<()> {
        match (self.footer, self.without_id) {
            (Some(line), _) => bail!(
                "line {line} looks like a footer, such as a total or an average, and not a row; remove it"
            ),
            (_, (Some(line), true)) => bail!(
                "line {line} has no id, unlike other rows; if it is a footer or holds units, remove it"
            ),
            _ => Ok(()),
        }
    }
}
