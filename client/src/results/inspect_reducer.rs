//! Inspect's epoch reducers, in exact arithmetic.

use std::collections::BTreeMap;

use plimsoll_prereg::Ratio;

use super::cell::Cell;

/// Reduces one sample's values, one for each epoch and in their order.
pub(super) fn reduce(reducer: &str, mut values: Vec<Ratio>) -> Cell {
    let total = values.len() as u64;
    let correct = || values.iter().filter(|value| **value >= Ratio::from(1)).count() as u64;
    let (name, k) = reducer
        .rsplit_once('_')
        .and_then(|(name, k)| Some((name, Some(k.parse::<u64>().ok()?))))
        .unwrap_or((reducer, None));
    let value = match (name, k) {
        ("mean", None) => Some(mean(&values)),
        ("max", None) => values.into_iter().max(),
        ("min", None) => values.into_iter().min(),
        ("median", None) => {
            values.sort();
            Some(mean(&values[(values.len() - 1) / 2..=values.len() / 2]))
        }
        ("mode", None) => commonest(&values).map(|(value, _)| value),
        ("majority", None) => {
            commonest(&values).filter(|(_, count)| count * 2 > total).map(|(value, _)| value)
        }
        ("at_least", Some(k)) => Some(u64::from(correct() >= k).into()),
        ("pass_k", Some(k)) => all_drawn_from(correct(), total, k),
        ("pass_at", Some(k)) => all_drawn_from(total - correct(), total, k).map(|none_correct| {
            let mut chance = none_correct.times(-1);
            chance += &Ratio::from(1);
            chance
        }),
        _ => {
            return Err(format!(
                "the reducer `{reducer}` is not one of Inspect's own, so it cannot be recomputed"
            ));
        }
    };
    Ok(value.map(Into::into))
}

fn mean(values: &[Ratio]) -> Ratio {
    let mut sum = Ratio::default();
    for value in values {
        sum += value;
    }
    sum.over(values.len() as u64)
}

/// The most frequent value and its count; of several, the one that came first.
fn commonest(values: &[Ratio]) -> Option<(Ratio, u64)> {
    let mut counts = BTreeMap::<&Ratio, u64>::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    values
        .iter()
        .rev()
        .max_by_key(|value| counts[value])
        .map(|value| (value.clone(), counts[value]))
}

/// The chance that `k` of `total`, drawn without replacement, all come from among `some` of them.
fn all_drawn_from(some: u64, total: u64, k: u64) -> Option<Ratio> {
    let draw = |chance: Ratio, drawn: u64| {
        chance.times(some.saturating_sub(drawn).cast_signed()).over(total - drawn)
    };
    (k <= total).then(|| (0..k).fold(Ratio::from(1), draw))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reducer_gives_the_exact_value() {
        let half = Ratio::from(1).over(2);
        let values = vec![0.into(), 1.into(), half, 1.into(), 0.into(), 0.into()];
        for (reducer, expected) in [
            ("mean", Some((5, 12))),
            ("median", Some((1, 4))),
            ("mode", Some((0, 1))),
            ("majority", None),
            ("max", Some((1, 1))),
            ("min", Some((0, 1))),
            ("at_least_2", Some((1, 1))),
            ("at_least_3", Some((0, 1))),
            ("pass_at_2", Some((3, 5))),
            ("pass_at_7", None),
            ("pass_k_2", Some((1, 15))),
        ] {
            let reduced = reduce(reducer, values.clone()).unwrap().map(|score| score.value);
            assert_eq!(
                reduced,
                expected.map(|(top, bottom)| Ratio::from(top).over(bottom)),
                "{reducer}"
            );
        }
        assert!(reduce("my_own", values).is_err());
        assert_eq!(reduce("mode", vec![1.into(), 0.into()]).unwrap().unwrap().value, 1.into());
    }
}
