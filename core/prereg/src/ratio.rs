//! Exact quotients: in machine integers while they fit, and in `bigdecimal` from then on.

use std::{borrow::Cow, cmp::Ordering, ops::AddAssign};

use crate::{Decimal, DecimalError, Precision, decimal::Wide, narrow::Narrow};

/// An exact quotient: a row's value, the mean of its repeats, or a sum of those.
#[derive(Debug, Clone)]
pub struct Ratio(Width);

#[derive(Debug, Clone)]
enum Width {
    Narrow(Narrow),
    Wide(Box<Wide>),
}

impl Ratio {
    /// Reads a number as [`Decimal::from_measurement`] does.
    pub fn from_measurement(text: &str) -> Result<Self, DecimalError> {
        match Narrow::parse(text) {
            Some(narrow) => Ok(Self(Width::Narrow(narrow))),
            None => Decimal::from_measurement(text).map(Self::from),
        }
    }

    /// `self × factor`.
    #[must_use]
    pub fn times(self, factor: i64) -> Self {
        self.apply(|narrow| narrow.times(factor), |wide| wide.times(factor))
    }

    /// `self ÷ count`, where `count` is not zero.
    #[must_use]
    pub fn over(self, count: u64) -> Self {
        assert_ne!(count, 0, "division by zero");
        self.apply(|narrow| narrow.over(count), |wide| wide.over(count))
    }

    /// Rounded half away from zero, with exactly `precision` digits. Zero has no sign.
    pub fn round(&self, precision: Precision) -> Decimal {
        self.wide().round(precision)
    }

    /// The same in units of its last digit, if they fit.
    pub fn units(&self, precision: Precision) -> Option<i64> {
        self.narrow().and_then(|it| it.units(precision)).or_else(|| self.round(precision).units())
    }

    /// `false` for exactly 0, `true` for exactly 1.
    pub(crate) fn as_bit(&self) -> Option<bool> {
        match self.narrow().and_then(|it| Some((it.digits, it.compare(Narrow::whole(1))?))) {
            Some((digits, to_one)) => (digits == 0 || to_one.is_eq()).then_some(digits != 0),
            None => self.wide().as_bit(),
        }
    }

    fn apply(
        self,
        narrow: impl FnOnce(Narrow) -> Option<Narrow>,
        wide: impl FnOnce(Wide) -> Wide,
    ) -> Self {
        Self(match self.narrow().and_then(narrow) {
            Some(narrow) => Width::Narrow(narrow),
            None => Width::Wide(Box::new(wide(self.wide().into_owned()))),
        })
    }

    fn narrow(&self) -> Option<Narrow> {
        if let Width::Narrow(narrow) = self.0 { Some(narrow) } else { None }
    }

    fn wide(&self) -> Cow<'_, Wide> {
        match &self.0 {
            Width::Narrow(narrow) => Cow::Owned((*narrow).into()),
            Width::Wide(wide) => Cow::Borrowed(wide),
        }
    }
}

impl Default for Ratio {
    fn default() -> Self {
        0.into()
    }
}

impl From<Decimal> for Ratio {
    fn from(value: Decimal) -> Self {
        Self(Width::Wide(Box::new(value.into())))
    }
}

impl From<u64> for Ratio {
    fn from(count: u64) -> Self {
        Self(Width::Narrow(Narrow::whole(count.into())))
    }
}

impl AddAssign<&Self> for Ratio {
    fn add_assign(&mut self, other: &Self) {
        let add = |mut wide: Wide| {
            wide += &other.wide();
            wide
        };
        *self = std::mem::take(self).apply(|narrow| narrow.plus(other.narrow()?), add);
    }
}

impl Ord for Ratio {
    fn cmp(&self, other: &Self) -> Ordering {
        let narrow = self.narrow().and_then(|narrow| narrow.compare(other.narrow()?));
        narrow.unwrap_or_else(|| self.wide().compare(&other.wide()))
    }
}

impl PartialOrd for Ratio {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ratio {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ratio {}

/// A long sum, kept in two parts so that one wide term does not slow all that follow.
#[derive(Debug)]
pub(crate) struct Sum {
    recent: Narrow,
    rest: Wide,
}

impl Sum {
    pub(crate) fn add(&mut self, term: &Ratio) {
        match &term.0 {
            Width::Narrow(term) => match self.recent.plus(*term) {
                Some(sum) => self.recent = sum,
                None => self.rest += &std::mem::replace(&mut self.recent, *term).into(),
            },
            Width::Wide(term) => self.rest += term,
        }
    }

    pub(crate) fn total(&self) -> Ratio {
        let mut total = Wide::from(self.recent);
        total += &self.rest;
        Ratio(Width::Wide(Box::new(total)))
    }
}

impl Default for Sum {
    fn default() -> Self {
        Self { recent: Narrow::whole(0), rest: Wide::default() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn thirds_and_sixths_add_up_exactly() {
        let mut sum = Ratio::from(1).over(3);
        sum += &Ratio::from(1).over(6);
        sum += &Ratio::from(1).over(2);
        assert_eq!(sum.as_bit(), Some(true));
    }

    /// One value twice: as a file's cell gives it, and in `bigdecimal` throughout.
    fn both() -> impl Strategy<Value = (Ratio, Ratio)> {
        let text = prop_oneof![
            "-?[0-2](\\.[05]{1,3})?",
            "-?[0-9]{1,10}\\.[0-9]{0,12}(e[-+]?[0-4]?[0-9])?",
            "-?0\\.0{0,25}[1459]{1,19}",
        ];
        let factor = prop_oneof![Just(1), -3..4_i64, any::<i64>()];
        let count = prop_oneof![Just(1), 1..13_u64, 1..u64::MAX];
        (text, factor, count).prop_map(|(text, factor, count)| {
            let plain = Ratio::from(Decimal::from_measurement(&text).unwrap());
            let both = [Ratio::from_measurement(&text).unwrap(), plain];
            both.map(|it| it.times(factor).over(count)).into()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn text_is_read_or_refused_as_a_decimal_is(
            text in "[-+]{0,2}[0-9]{0,2}\\.?[0-9]{0,2}[eE]?[-+]{0,2}[0-9]{0,3}[ ._é]?|[-+.e019]{0,6}",
        ) {
            let plain = Decimal::from_measurement(&text).map(Ratio::from);
            prop_assert_eq!(Ratio::from_measurement(&text), plain);
        }

        #[test]
        fn machine_integers_agree_with_bigdecimal(
            values in collection::vec(both(), 1..8),
            digits in 1..=12_u8,
        ) {
            let precision = Precision::try_from(digits).unwrap();
            let (mut sum, mut long_sum) = (Ratio::default(), Sum::default());
            let mut plain_sum = Ratio::from(Decimal::default());
            for (value, plain) in &values {
                prop_assert_eq!(value, plain);
                prop_assert_eq!(value.as_bit(), plain.as_bit());
                prop_assert_eq!(value.units(precision), plain.round(precision).units());
                prop_assert_eq!(value.cmp(&values[0].0), plain.cmp(&values[0].1));
                sum += value;
                long_sum.add(value);
                plain_sum += plain;
            }
            prop_assert_eq!(&sum, &plain_sum);
            prop_assert_eq!(long_sum.total(), plain_sum);
        }
    }
}
