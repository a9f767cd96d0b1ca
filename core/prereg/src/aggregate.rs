//! The ten aggregates (prereg-v1 §6): computed exactly, rounded once.

use std::{cmp::Reverse, collections::BTreeMap, fmt, str::FromStr};

use plimsoll_canon::Malformed;

use crate::{Decimal, Precision, Ratio, ratio::Sum};

/// A reduction over one metric's per-row values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Aggregate {
    /// Arithmetic mean of the finite values.
    Mean,
    /// The same as `P50`: never the average of two values.
    Median,
    /// Smallest value.
    Min,
    /// Largest value.
    Max,
    /// Nearest-rank 10th percentile.
    P10,
    /// Nearest-rank 50th percentile.
    P50,
    /// Nearest-rank 90th percentile.
    P90,
    /// Nearest-rank 95th percentile.
    P95,
    /// Number of finite values.
    Count,
    /// Share of all rows, scored or not, that passed.
    PassRate,
}

impl Aggregate {
    /// All ten, in the order of their declaration.
    pub const ALL: [Self; 10] = [
        Self::Mean,
        Self::Median,
        Self::Min,
        Self::Max,
        Self::P10,
        Self::P50,
        Self::P90,
        Self::P95,
        Self::Count,
        Self::PassRate,
    ];

    pub(crate) const NAMES: [&str; 10] =
        ["mean", "median", "min", "max", "p10", "p50", "p90", "p95", "count", "pass_rate"];

    /// For an aggregate that picks one of the sorted values, its percentile.
    pub fn percentile(self) -> Option<u64> {
        match self {
            Self::Min => Some(0),
            Self::P10 => Some(10),
            Self::Median | Self::P50 => Some(50),
            Self::P90 => Some(90),
            Self::P95 => Some(95),
            Self::Max => Some(100),
            Self::Mean | Self::Count | Self::PassRate => None,
        }
    }
}

impl FromStr for Aggregate {
    type Err = Malformed;

    fn from_str(name: &str) -> Result<Self, Malformed> {
        let position = Self::NAMES.iter().position(|known| *known == name);
        position.map(|position| Self::ALL[position]).ok_or(Malformed(
            "an aggregate: mean, median, min, max, p10, p50, p90, p95, count or pass_rate",
        ))
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize])
    }
}

plimsoll_canon::serde_as_text!(Aggregate);

/// One row's finite value for one metric.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Score {
    /// The exact value.
    pub value: Ratio,
    /// The harness's own pass bit. Without one, 1 passes and 0 fails.
    pub passed: Option<bool>,
}

impl From<Ratio> for Score {
    fn from(value: Ratio) -> Self {
        Self { value, passed: None }
    }
}

/// Running totals of one metric, in constant memory. The caller sorts, as it may need a disk.
#[derive(Debug, Default)]
pub struct Column {
    count: u64,
    sum: Sum,
    passes: u64,
    lacks_pass_bit: bool,
}

impl Column {
    /// Adds a row that has a finite value.
    pub fn push(&mut self, score: &Score) {
        self.count += 1;
        self.sum.add(&score.value);
        if !self.lacks_pass_bit {
            match score.passed.or_else(|| score.value.as_bit()) {
                Some(passed) => self.passes += u64::from(passed),
                None => self.lacks_pass_bit = true,
            }
        }
    }

    /// How many rows had a finite value.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The exact mean, unless there was no value.
    pub fn mean(&self) -> Option<Ratio> {
        (self.count > 0).then(|| self.sum.total().over(self.count))
    }

    /// Ends the column, in results that cover `rows` rows, scored or not.
    pub fn finish(&self, rows: u64, precision: Precision) -> Aggregates {
        let mut values = BTreeMap::from([(Aggregate::Count, self.count.into())]);
        if let Some(mean) = self.mean() {
            values.insert(Aggregate::Mean, mean.round(precision));
            if !self.lacks_pass_bit {
                values.insert(
                    Aggregate::PassRate,
                    Ratio::from(self.passes).over(rows).round(precision),
                );
            }
        }
        // Nearest rank (§6.1): ceil(p/100 × n), and at least 1.
        let rank = |percentile: u64| (percentile * self.count).div_ceil(100).max(1);
        let ranks = Aggregate::ALL.into_iter().filter_map(|it| Some((rank(it.percentile()?), it)));
        let mut ranks: Vec<_> = ranks.collect();
        ranks.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
        Aggregates { values, ranks, seen: 0 }
    }
}

/// One metric's aggregates. The percentiles appear as the sorted values are fed in.
#[derive(Debug)]
pub struct Aggregates {
    values: BTreeMap<Aggregate, Decimal>,
    /// Those that are not yet reached, the next one last.
    ranks: Vec<(u64, Aggregate)>,
    seen: u64,
}

impl Aggregates {
    /// Takes the column's next rounded value in ascending order, which so many `rows` have. Rounding
    /// keeps order, so a percentile of the rounded values is the rounded percentile.
    pub fn next_sorted(&mut self, rows: u64, value: impl Fn() -> Decimal) {
        self.seen += rows;
        while let Some((_, aggregate)) = self.ranks.pop_if(|(rank, _)| *rank <= self.seen) {
            self.values.insert(aggregate, value());
        }
    }

    /// The aggregates that are defined. With no finite value, that is `count` alone.
    pub fn values(&self) -> &BTreeMap<Aggregate, Decimal> {
        &self.values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn aggregates(values: &[&str], rows: u64, digits: u8) -> String {
        let precision = Precision::try_from(digits).unwrap();
        let (mut column, mut rounded) = (Column::default(), Vec::new());
        for value in values {
            let score = Score::from(Ratio::from_measurement(value).unwrap());
            column.push(&score);
            rounded.push(score.value.round(precision));
        }
        rounded.sort();
        let mut aggregates = column.finish(rows, precision);
        for value in rounded {
            aggregates.next_sorted(1, || value.clone());
        }
        format!("{:?}", aggregates.values())
    }

    #[test]
    fn percentiles_are_nearest_rank_with_no_interpolation() {
        assert_eq!(
            aggregates(&["10", "9", "8", "7", "6", "5", "4", "3", "2", "-1"], 10, 1),
            "{mean: 5.3, median: 5.0, min: -1.0, max: 10.0, p10: -1.0, p50: 5.0, p90: 9.0, p95: 10.0, count: 10}"
        );
    }

    #[test]
    fn the_mean_is_rounded_once() {
        // Rounding each row first would give (0.2 + 0.2 + 0.1) / 3, which is 0.2.
        assert!(aggregates(&["0.15", "0.15", "0.14"], 3, 1).starts_with("{mean: 0.1,"));
    }

    #[test]
    fn an_unscored_row_counts_against_the_pass_rate_but_not_the_mean() {
        let shown = aggregates(&["1", "1.0", "0"], 4, 2);
        assert!(
            shown.starts_with("{mean: 0.67,") && shown.ends_with("count: 3, pass_rate: 0.50}"),
            "{shown}"
        );
    }

    #[test]
    fn no_values_give_no_percentile() {
        assert_eq!(aggregates(&[], 4, 2), "{count: 0}");
    }
}
