//! An axis with round ticks. It is all exact, so a report is the same bytes on every machine, and values
//! that binary64 could not tell apart are drawn apart.

use std::fmt;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use plimsoll_prereg::Decimal;

/// The characters for which any tick has room.
pub(crate) const SHORT_LABEL: usize = 5;
/// A label with more characters takes an exponent, if that makes it shorter.
const PLAIN_CHARACTERS: usize = 12;

/// A place along an axis, in hundredths of a per cent of its length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(pub u64);

impl Place {
    pub(crate) const START: Self = Self(0);
    pub(crate) const END: Self = Self(10_000);

    pub(crate) fn of(part: u64, whole: u64) -> Self {
        Self(Self::END.0 * part / whole)
    }

    /// From the other end, as a page measures heights.
    pub(crate) fn flipped(self) -> Self {
        Self(Self::END.0 - self.0)
    }

    pub(crate) fn distance(self, other: Self) -> Self {
        Self(self.0.abs_diff(other.0))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}%", self.0 / 100, self.0 % 100)
    }
}

pub(crate) struct Tick {
    pub at: Place,
    pub label: String,
}

impl Tick {
    /// Keeps a long label at an end of a level axis from leaving the picture.
    pub(crate) fn anchor(&self) -> &'static str {
        match self.at {
            _ if self.label.len() <= SHORT_LABEL => "middle",
            Place(..=500) => "start",
            Place(9500..) => "end",
            _ => "middle",
        }
    }
}

pub(crate) struct Scale {
    /// The distance between ticks: 1, 2 or 5 times a power of ten.
    step: BigDecimal,
    /// Its reciprocal, which is exact too.
    per_step: BigDecimal,
    /// The first tick, in steps from zero.
    first: BigDecimal,
    steps: u64,
}

impl Scale {
    /// The one that covers `values`, of which there is at least one, in six steps at most.
    pub(crate) fn over<'a>(values: impl Iterator<Item = &'a Decimal> + Clone) -> Self {
        let [low, high] =
            [values.clone().min(), values.max()].map(|it| it.expect("there is a value").as_ref());
        let power = |times: u8, exponent: i64| BigDecimal::new(times.into(), -exponent);
        let margin = match (low == high, low.is_zero()) {
            (false, _) => BigDecimal::zero(),
            (true, true) => power(1, 0),
            (true, false) => power(1, low.order_of_magnitude() - 1),
        };
        let (low, high) = (low - &margin, high + &margin);
        let magnitude = (&high - &low).order_of_magnitude();
        let (times, exponent) = [(2, magnitude - 1), (5, magnitude - 1), (1, magnitude)]
            .into_iter()
            .find(|(times, exponent)| &high - &low <= power(5 * times, *exponent))
            .unwrap_or((2, magnitude));
        let per_step = power(10 / times, -exponent - 1);
        let first = (low * &per_step).with_scale_round(0, RoundingMode::Floor);
        let steps = (high * &per_step).with_scale_round(0, RoundingMode::Ceiling) - &first;
        Self {
            step: power(times, exponent),
            per_step,
            first,
            steps: steps.to_u64().expect("they are few"),
        }
    }

    /// With a step more if `value` would lie at an end, so that there is room on both sides of it.
    pub(crate) fn around(self, value: &Decimal) -> Self {
        match self.place(value) {
            Place::START => Self { first: self.first - 1, steps: self.steps + 1, ..self },
            Place::END => Self { steps: self.steps + 1, ..self },
            _ => self,
        }
    }

    pub(crate) fn place(&self, value: &Decimal) -> Place {
        let scaled =
            (value.as_ref() * &self.per_step - &self.first) * BigDecimal::from(Place::END.0);
        Place(scaled.with_scale(0).to_u64().expect("the scale covers it") / self.steps)
    }

    pub(crate) fn ticks(&self) -> Vec<Tick> {
        let tick = |count: u64| {
            let value = (&self.first + BigDecimal::from(count)) * &self.step;
            let value = value.with_scale(self.step.fractional_digit_count().max(0));
            let (plain, short) =
                (value.to_plain_string(), value.normalized().to_scientific_notation());
            let is_plain = plain.len() <= PLAIN_CHARACTERS.max(short.len());
            Tick { at: Place::of(count, self.steps), label: if is_plain { plain } else { short } }
        };
        (0..=self.steps).map(tick).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn decimals(texts: &[impl AsRef<str>]) -> Vec<Decimal> {
        texts.iter().map(|it| Decimal::from_measurement(it.as_ref()).unwrap()).collect()
    }

    #[test]
    fn ticks_are_round() {
        for (values, labels) in [
            (&["0.71", "0.85"][..], "0.70 0.75 0.80 0.85"),
            (&["0", "1"], "0.0 0.2 0.4 0.6 0.8 1.0"),
            (&["-3", "7.5"], "-5 0 5 10"),
            (&["0.75"], "0.740 0.745 0.750 0.755 0.760"),
            (&["0"], "-1.0 -0.5 0.0 0.5 1.0"),
            (&["0", "3e399"], "0 1e399 2e399 3e399"),
        ] {
            let ticks = Scale::over(decimals(values).iter()).ticks();
            assert_eq!(ticks.into_iter().map(|it| it.label).collect::<Vec<_>>().join(" "), labels);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), ..Default::default() })]

        #[test]
        fn values_keep_their_order_and_fill_the_axis(
            texts in prop::collection::vec("-?[0-9]{1,3}(\\.0{0,30}[0-9]{1,3})?(e-?[0-3]?[0-9]{1,2})?", 1..6),
        ) {
            let mut values = decimals(&texts);
            values.sort();
            values.dedup();
            let scale = Scale::over(values.iter()).around(&values[0]);
            let places: Vec<_> = values.iter().map(|it| scale.place(it)).collect();
            let (low, high) = (places[0], places[places.len() - 1]);
            prop_assert!(places.is_sorted() && Place::START < low && high <= Place::END && scale.steps <= 7);
            prop_assert!(values.len() == 1 || low.distance(high) > Place(3000));
            for Tick { at, label } in scale.ticks() {
                let value = Decimal::from_measurement(&label);
                prop_assert!(value.is_err() || scale.place(&value.unwrap()) == at);
            }
        }
    }
}
