//! Decimals, one a line: their form against binary64's parser, their rounding against `bigdecimal`,
//! and their aggregates against the definitions.
#![no_main]

use bigdecimal::{BigDecimal, RoundingMode};
use libfuzzer_sys::fuzz_target;
use plimsoll_prereg::{Aggregate, Column, Decimal, DecimalError, Precision, Ratio, Score};

fuzz_target!(|text: &str| {
    let digits = u8::try_from(text.len() % 12 + 1).unwrap();
    let values: Vec<_> = text.lines().take(16).filter_map(|line| read(line, digits)).collect();
    if !values.is_empty() {
        check_aggregates(values, digits.try_into().unwrap(), digits);
    }
});

fn exact(value: &Decimal) -> BigDecimal {
    value.to_string().parse().unwrap()
}

fn read(text: &str, digits: u8) -> Option<Decimal> {
    let measured = Decimal::from_measurement(text);
    let float = text.parse::<f64>().ok().filter(|_| !text.contains(['n', 'N']));
    assert_eq!(float.is_none(), measured == Err(DecimalError::Malformed));
    if let Ok(strict) = text.parse::<Decimal>() {
        assert_eq!(Ok(&strict), measured.as_ref());
        let shown = if strict == 0.into() { text.trim_start_matches('-') } else { text };
        assert_eq!(strict.to_string(), shown);
    }
    assert_eq!(Ratio::from_measurement(text), measured.clone().map(Ratio::from));
    let value = measured.ok()?;
    assert_eq!(value.to_string().parse().ok(), float);
    assert_eq!(value.trimmed(), value);
    assert_eq!(value.as_count(), value.trimmed().to_string().parse().ok());

    let rounded = value.round(digits.try_into().unwrap());
    assert_eq!(
        exact(&rounded),
        exact(&value).with_scale_round(digits.into(), RoundingMode::HalfUp)
    );
    assert_eq!(rounded.to_string().split_once('.').unwrap().1.len(), usize::from(digits));
    Some(value)
}

fn check_aggregates(mut values: Vec<Decimal>, precision: Precision, digits: u8) {
    let (count, mut column, mut keys) = (values.len() as u64, Column::default(), Vec::new());
    // Each row is a mean of equal repeats, so that the sum meets several divisors.
    for (repeats, value) in (1..).zip(&values) {
        let ratio = Ratio::from_measurement(&value.to_string()).unwrap_or(value.clone().into());
        let score = Score::from(ratio.times(repeats).over(repeats.unsigned_abs()));
        column.push(&score);
        let units = score.value.units(precision).map(|it| Decimal::from_units(it, precision));
        keys.push(units.unwrap_or_else(|| score.value.round(precision)).sort_key());
    }
    let mut aggregates = column.finish(count, precision);
    keys.sort();
    for key in keys {
        aggregates.next_sorted(1, || Decimal::from_sort_key(&key, precision));
    }
    let found = aggregates.values();

    values.sort_by_cached_key(exact);
    for (aggregate, value) in found {
        let Some(percentile) = aggregate.percentile() else { continue };
        let (_, due) =
            (1..).zip(&values).find(|(rank, _)| rank * 100 >= percentile * count).unwrap();
        assert_eq!(*value, due.round(precision), "{aggregate}");
    }
    let sum: BigDecimal = values.iter().map(exact).sum();
    let error = (exact(&found[&Aggregate::Mean]) * BigDecimal::from(count) - sum).abs();
    assert!(error * 2 <= BigDecimal::new(count.into(), digits.into()));
}
