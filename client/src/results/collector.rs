//! The one place where rows become aggregates, whatever file they come from.
//!
//! Memory does not grow with the rows: ids and, where a percentile is wanted, values go through
//! sorters that spill to disk.

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;
use plimsoll_prereg::{Column, Precision, Seal};

use super::{
    Metric,
    cell::Cell,
    fold,
    ids::{Ids, Repeat},
    percentiles::Percentiles,
};

const SORT_MEMORY: usize = 64 << 20;
const MAX_METRICS: usize = 20_000;
/// How far a harness's own mean may lie from the exact one, relative to its size or to 1.
const FLOAT_ERROR: f64 = 5e-7;

/// Fails unless there is room for a metric of this name beside `known` others.
pub(super) fn admit(name: &str, known: usize) -> Result<()> {
    ensure!(known < MAX_METRICS, "more than the limit of {MAX_METRICS} metrics");
    ensure!(name.len() <= 1024, "a metric's name is longer than the limit of 1,024 bytes");
    Ok(())
}

/// Which metrics to aggregate.
pub(super) enum Wanted {
    All,
    /// Folded names, and whether each needs its values sorted.
    Named(HashMap<String, bool>),
}

impl Wanted {
    pub(super) fn by(seal: &Seal) -> Self {
        let mut names = HashMap::<_, bool>::default();
        for term in seal.decision_rule.expression.terms() {
            *names.entry(&term.metric).or_default() |= term.aggregate.percentile().is_some();
        }
        let mut wanted = HashMap::default();
        for metric in &seal.metrics {
            for name in [&metric.name, &metric.id] {
                *wanted.entry(fold(name)).or_default() |=
                    names.get(&metric.id).copied().unwrap_or(false);
            }
        }
        Self::Named(wanted)
    }

    /// `None` if no name is wanted; otherwise whether the values must be sorted.
    fn sorted(&self, names: &[String]) -> Option<bool> {
        match self {
            Self::All => Some(true),
            Self::Named(wanted) => {
                names.iter().filter_map(|name| wanted.get(&fold(name)).copied()).max()
            }
        }
    }
}

/// Rows that belong together, and that no id may repeat in: a table, a task, a provider's column.
#[derive(Clone, Copy)]
pub(super) struct RowSet(usize);

/// A metric that is wanted.
#[derive(Clone, Copy)]
pub(super) struct Series(usize);

struct Rows {
    name: String,
    count: u64,
    /// Where the latest row stands in its file, in the collector's unit.
    position: u64,
}

struct Totals {
    names: Vec<String>,
    set: RowSet,
    column: Column,
    sorted: bool,
    /// The row that last had a cell.
    last_row: u64,
    problem: Option<String>,
    /// The harness's mean, and the number of rows that it is over if not all.
    reported_mean: Option<(f64, Option<u64>)>,
}

pub(super) struct Collector {
    /// What positions count: lines, unless a reader says otherwise.
    pub unit: &'static str,
    wanted: Wanted,
    precision: Precision,
    sets: Vec<Rows>,
    set_names: HashMap<String, RowSet>,
    totals: Vec<Totals>,
    known: HashMap<String, Option<Series>>,
    names: Vec<String>,
    ids: Ids,
    values: Percentiles,
}

impl Collector {
    pub(super) fn new(wanted: Wanted, precision: Precision) -> Self {
        Self {
            unit: "line",
            wanted,
            precision,
            sets: Vec::new(),
            set_names: HashMap::default(),
            totals: Vec::new(),
            known: HashMap::default(),
            names: Vec::new(),
            ids: Ids::new(SORT_MEMORY),
            values: Percentiles::new(precision, SORT_MEMORY),
        }
    }

    /// The row set of this name. A file that has only one calls it "".
    pub(super) fn row_set(&mut self, name: &str) -> Result<RowSet> {
        if let Some(set) = self.set_names.get(name) {
            return Ok(*set);
        }
        ensure!(
            self.sets.len() < MAX_METRICS,
            "more than the limit of {MAX_METRICS} tasks, filters or columns"
        );
        let set = RowSet(self.sets.len());
        self.sets.push(Rows { name: name.to_owned(), count: 0, position: 0 });
        self.set_names.insert(name.to_owned(), set);
        Ok(set)
    }

    /// Begins the next row of a set, whether or not it will have any score.
    pub(super) fn row(&mut self, set: RowSet, id: Option<&str>, position: u64) -> Result<()> {
        let rows = &mut self.sets[set.0];
        (rows.count, rows.position) = (rows.count + 1, position);
        id.map_or(Ok(()), |id| self.ids.push(set.0, id.trim(), position))
    }

    pub(super) fn rows_in(&self, set: RowSet) -> u64 {
        self.sets[set.0].count
    }

    /// Whether the seal asks for a metric of this name.
    pub(super) fn is_sealed(&self, name: &str) -> bool {
        matches!(&self.wanted, Wanted::Named(names) if names.contains_key(&fold(name)))
    }

    /// The metric of this full name, if it is wanted. `short` gives its other exact names, the
    /// shortest last.
    pub(super) fn series(
        &mut self,
        set: RowSet,
        name: &str,
        short: impl FnOnce() -> Vec<String>,
    ) -> Result<Option<Series>> {
        if let Some(series) = self.known.get(name) {
            return Ok(*series);
        }
        admit(name, self.known.len())?;
        let names = [vec![name.to_owned()], short()].concat();
        self.names.extend(names.last().cloned());
        let series = self.wanted.sorted(&names).map(|sorted| {
            let column = Column::default();
            self.totals.push(Totals {
                names,
                set,
                column,
                sorted,
                last_row: 0,
                problem: None,
                reported_mean: None,
            });
            Series(self.totals.len() - 1)
        });
        self.known.insert(name.to_owned(), series);
        Ok(series)
    }

    /// Gives the current row its value for a metric.
    pub(super) fn put(&mut self, series: Series, cell: Cell) -> Result<()> {
        let totals = &mut self.totals[series.0];
        let rows = &self.sets[totals.set.0];
        let repeated = std::mem::replace(&mut totals.last_row, rows.count) == rows.count;
        match if repeated { Err("it stands twice in one row".to_owned()) } else { cell } {
            Ok(Some(score)) => {
                totals.column.push(&score);
                if totals.sorted && totals.problem.is_none() {
                    self.values.push(series.0, &score.value)?;
                }
            }
            Ok(None) => {}
            // Only a metric that is used is held to this: other columns may hold anything.
            Err(problem) => {
                totals
                    .problem
                    .get_or_insert_with(|| format!("{} {}: {problem}", self.unit, rows.position));
            }
        }
        Ok(())
    }

    /// [`Self::series`] and [`Self::put`] in one, for a metric with at most one short name.
    pub(super) fn score(
        &mut self,
        set: RowSet,
        name: &str,
        short: Option<&str>,
        cell: impl FnOnce() -> Cell,
    ) -> Result<()> {
        let series = self.series(set, name, || short.into_iter().map(str::to_owned).collect())?;
        series.map_or(Ok(()), |series| self.put(series, cell()))
    }

    /// Keeps any rule from using a metric.
    pub(super) fn refuse(&mut self, name: &str, problem: String) {
        if let Some(totals) = self.totals_of(name) {
            totals.problem.get_or_insert(problem);
        }
    }

    /// Notes the mean that the harness reports, over `count` rows or else over all. If as many are
    /// scored here, ours must agree.
    pub(super) fn expect_mean(&mut self, name: &str, mean: f64, count: Option<u64>) {
        if let Some(totals) = self.totals_of(name) {
            totals.reported_mean = Some((mean, count));
        }
    }

    /// The wanted metrics, and the names of all.
    pub(super) fn finish(self) -> Result<(Vec<Metric>, Vec<String>)> {
        ensure!(self.sets.iter().any(|rows| rows.count > 0), "it has no rows");
        if let Some(Repeat { second, first, set }) = self.ids.first_repeat()? {
            let (unit, set) = (self.unit, &self.sets[set].name);
            let of = if set.is_empty() { String::new() } else { format!(" in {set}") };
            bail!(
                "{unit} {second} repeats the id of {unit} {first}{of}; a row may be counted only once"
            );
        }

        let rows = |totals: &Totals| self.sets[totals.set.0].count;
        let mut aggregates: Vec<_> =
            self.totals.iter().map(|it| it.column.finish(rows(it), self.precision)).collect();
        self.values.finish(&mut aggregates)?;
        let metrics = self.totals.iter().zip(aggregates).map(|(totals, aggregates)| Metric {
            names: totals.names.clone(),
            rows: rows(totals),
            evaluated: totals.column.count(),
            aggregates: match totals.problem.clone().or_else(|| totals.disagreement(rows(totals))) {
                Some(problem) => Err(problem),
                None => Ok(aggregates.values().clone()),
            },
        });
        Ok((metrics.collect(), self.names))
    }

    fn totals_of(&mut self, name: &str) -> Option<&mut Totals> {
        self.known.get(name).copied().flatten().map(|series| &mut self.totals[series.0])
    }
}

impl Totals {
    fn disagreement(&self, rows: u64) -> Option<String> {
        let (reported, _) =
            self.reported_mean.filter(|(_, count)| self.column.count() == count.unwrap_or(rows))?;
        let ours: f64 = self.column.mean()?.round(Precision::MAX).to_string().parse().ok()?;
        ((ours - reported).abs() > FLOAT_ERROR * reported.abs().max(1.0)).then(|| {
            format!("the harness reports {reported}, and the mean of the rows is {ours}: it is no mean of rows, or the rows were edited")
        })
    }
}
