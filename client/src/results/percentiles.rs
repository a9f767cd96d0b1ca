//! Puts each metric's values in order, in bounded memory.
//!
//! A rounded value is nearly always a small count of units, and many rows share it. So values wait
//! as integers, and each distinct one goes to the sorter once, with its number of rows.

use anyhow::Result;
use plimsoll_prereg::{Aggregates, Decimal, Precision, Ratio};
use rayon::prelude::*;

use crate::files::sorter::Sorter;

pub(super) struct Percentiles {
    precision: Precision,
    memory: usize,
    metrics: Vec<Values>,
    /// How many values wait, of all metrics together.
    waiting: usize,
    /// A metric's number, a sort key and a number of rows.
    sorter: Sorter,
}

#[derive(Default)]
struct Values {
    units: Vec<i64>,
    /// Whether the sorter has others.
    parted: bool,
}

impl Percentiles {
    /// Keeps about `memory` bytes of integers, and half as much in the sorter.
    pub(super) fn new(precision: Precision, memory: usize) -> Self {
        Self { precision, memory, metrics: Vec::new(), waiting: 0, sorter: Sorter::new(memory / 2) }
    }

    pub(super) fn push(&mut self, metric: usize, value: &Ratio) -> Result<()> {
        if self.metrics.len() <= metric {
            self.metrics.resize_with(metric + 1, Values::default);
        }
        let Some(units) = value.units(self.precision) else {
            return self.hand_over(metric, &value.round(self.precision), 1);
        };
        self.metrics[metric].units.push(units);
        self.waiting += 1;
        if self.waiting * size_of::<i64>() > self.memory {
            self.waiting = 0;
            self.sort();
            (0..self.metrics.len()).try_for_each(|metric| self.hand_over_all(metric))?;
        }
        Ok(())
    }

    /// Feeds each metric's values to its aggregates.
    pub(super) fn finish(mut self, aggregates: &mut [Aggregates]) -> Result<()> {
        let precision = self.precision;
        self.sort();
        for (metric, aggregates) in aggregates.iter_mut().enumerate().take(self.metrics.len()) {
            if self.metrics[metric].parted {
                self.hand_over_all(metric)?;
            }
            for (units, rows) in distinct(&self.metrics[metric].units) {
                aggregates.next_sorted(rows, || Decimal::from_units(units, precision));
            }
        }
        self.sorter.finish(|item| {
            let (metric, rest) = item.split_first_chunk().expect("a metric");
            let (key, rows) = rest.split_last_chunk().expect("a number of rows");
            aggregates[usize::from(u16::from_be_bytes(*metric))]
                .next_sorted(u64::from_be_bytes(*rows), || Decimal::from_sort_key(key, precision));
            Ok(())
        })
    }

    fn sort(&mut self) {
        self.metrics.par_iter_mut().for_each(|values| values.units.sort_unstable());
    }

    fn hand_over_all(&mut self, metric: usize) -> Result<()> {
        distinct(&std::mem::take(&mut self.metrics[metric].units)).try_for_each(|(units, rows)| {
            self.hand_over(metric, &Decimal::from_units(units, self.precision), rows)
        })
    }

    fn hand_over(&mut self, metric: usize, value: &Decimal, rows: u64) -> Result<()> {
        self.metrics[metric].parted = true;
        let metric = u16::try_from(metric)?.to_be_bytes();
        self.sorter.push(&[&metric, &value.sort_key(), &rows.to_be_bytes()])
    }
}

/// Each of the `sorted` values once, with the number of times that it stands there.
fn distinct(sorted: &[i64]) -> impl Iterator<Item = (i64, u64)> {
    sorted.chunk_by(i64::eq).map(|equal| (equal[0], equal.len() as u64))
}

#[cfg(test)]
mod tests {
    use plimsoll_prereg::{Aggregate, Column};

    use super::*;

    #[test]
    fn percentiles_are_those_of_the_sorted_values_with_any_amount_of_memory() {
        let (mut random, precision) = (fastrand::Rng::with_seed(6), Precision::MAX);
        for memory in [200, 2000, 1 << 20].repeat(10) {
            let mut percentiles = Percentiles::new(precision, memory);
            let mut metrics = [(); 3].map(|()| (Column::default(), Vec::new()));
            for _ in 0..random.usize(100..600) {
                let metric = random.usize(..3);
                let exponent = [0, random.i8(-14..4), random.i8(-14..30)][metric];
                let value = Ratio::from_measurement(&format!("{}e{exponent}", random.i8(-9..9)));
                let value = value.unwrap();
                percentiles.push(metric, &value).unwrap();
                metrics[metric].0.push(&value.clone().into());
                metrics[metric].1.push(value);
            }
            let mut found = metrics.each_ref().map(|(it, _)| it.finish(it.count(), precision));
            percentiles.finish(&mut found).unwrap();
            for (found, (_, mut values)) in found.iter().zip(metrics) {
                values.sort();
                for aggregate in Aggregate::ALL {
                    let Some(percentile) = aggregate.percentile() else { continue };
                    let rank = (usize::try_from(percentile).unwrap() * values.len()).div_ceil(100);
                    let expected = values[rank.max(1) - 1].round(precision);
                    assert_eq!(found.values()[&aggregate].to_string(), expected.to_string());
                }
            }
        }
    }
}
