//! Exact numbers (prereg-v1 §6.3). No value here ever passes through binary64.
//!
//! `bigdecimal` does the arithmetic. Its parser is lenient and stalls on huge exponents, so form
//! and length are checked first; its division is inexact, so quotients stay [`Wide`] until their
//! one rounding.

use std::{cmp::Ordering, fmt, ops::AddAssign, str::FromStr};

use bigdecimal::{
    BigDecimal, One, Signed, ToPrimitive, Zero,
    num_bigint::{BigInt, Sign},
};
use plimsoll_shape::Form;
use serde::Deserialize;

use crate::narrow::Narrow;

const MAX_CHARACTERS: usize = 1200;
const MAX_EXPONENT: u32 = 400;

/// Digits after the decimal point, 1 to 12 (prereg-v1 §4.2).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "u8")]
pub struct Precision(u8);

impl Precision {
    /// Twelve digits.
    pub const MAX: Self = Self(12);

    pub(crate) fn digits(self) -> u32 {
        self.0.into()
    }
}

impl TryFrom<u8> for Precision {
    type Error = &'static str;

    fn try_from(digits: u8) -> Result<Self, Self::Error> {
        (1..=Self::MAX.0)
            .contains(&digits)
            .then_some(Self(digits))
            .ok_or("precision must be 1 to 12")
    }
}

/// Why text is not a decimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecimalError {
    /// The form is wrong.
    #[error("expected a decimal such as 0.82 or -3, with no exponent and no leading zero")]
    Malformed,
    /// Over 1,200 characters.
    #[error("a decimal is longer than the limit of {MAX_CHARACTERS} characters")]
    TooLong,
    /// An exponent beyond ±400.
    #[error("an exponent is beyond the limit of ±{MAX_EXPONENT}")]
    Exponent,
}

/// A decimal that remembers its digits: `0.80` equals `0.8` but is shown as written.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal(BigDecimal);

impl Decimal {
    /// The specification's lexical form.
    pub const FORM: Form = Form {
        rule: "decimal",
        pattern: r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$",
        check: |text| Self::check_lexical(text).map_err(|error| error.to_string()),
    };

    pub(crate) fn check_lexical(text: &str) -> Result<(), DecimalError> {
        if text.len() > MAX_CHARACTERS {
            return Err(DecimalError::TooLong);
        }
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        let sound =
            is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
        sound.then_some(()).ok_or(DecimalError::Malformed)
    }

    /// Reads a number as result files write it: `1e-05`, `+3`, `.5` and `2.` too.
    pub fn from_measurement(text: &str) -> Result<Self, DecimalError> {
        fn unsigned(text: &str) -> &str {
            text.strip_prefix(['-', '+']).unwrap_or(text)
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (mantissa, exponent) = (unsigned(mantissa), unsigned(exponent));
        let sound = match mantissa.split_once('.') {
            Some((digits, "") | ("", digits)) => is_digits(digits),
            Some((whole, fraction)) => is_digits(whole) && is_digits(fraction),
            None => is_digits(mantissa),
        };
        if !sound || !is_digits(exponent) {
            Err(DecimalError::Malformed)
        } else if text.len() > MAX_CHARACTERS {
            Err(DecimalError::TooLong)
        } else if exponent.parse().is_ok_and(|exponent: u32| exponent <= MAX_EXPONENT) {
            text.parse().map(Self).map_err(|_| DecimalError::Malformed)
        } else {
            Err(DecimalError::Exponent)
        }
    }

    /// Rounded half away from zero, with exactly `precision` digits.
    #[must_use]
    pub fn round(&self, precision: Precision) -> Self {
        Wide::from(self.clone()).round(precision)
    }

    /// The same value with no trailing zeros after the point.
    #[must_use]
    pub fn trimmed(&self) -> Self {
        Self(self.0.normalized())
    }

    /// The value, if it is a whole number that fits.
    pub fn as_count(&self) -> Option<u64> {
        self.0.is_integer().then(|| self.0.to_u64()).flatten()
    }

    /// So many units of the last digit of `precision`.
    pub fn from_units(units: i64, precision: Precision) -> Self {
        Self(BigDecimal::new(units.into(), precision.0.into()))
    }

    /// The digits of a rounded value without the point, if they fit.
    pub(crate) fn units(&self) -> Option<i64> {
        self.0.as_bigint_and_scale().0.to_i64()
    }

    /// Bytes that sort as the values do, among values that were rounded to one precision. No key
    /// begins another.
    pub fn sort_key(&self) -> Vec<u8> {
        let (sign, magnitude) = self.0.as_bigint_and_scale().0.to_bytes_be();
        let length = i16::try_from(magnitude.len()).expect("decimals are bounded");
        let mut key = [&(length.cast_unsigned() | 0x8000).to_be_bytes()[..], &magnitude].concat();
        if sign == Sign::Minus {
            invert(&mut key);
        }
        key
    }

    /// The inverse of [`Self::sort_key`].
    pub fn from_sort_key(key: &[u8], precision: Precision) -> Self {
        let (mut magnitude, mut sign) = (key[2..].to_vec(), Sign::Plus);
        if key[0] < 0x80 {
            invert(&mut magnitude);
            sign = Sign::Minus;
        }
        Self(BigDecimal::new(BigInt::from_bytes_be(sign, &magnitude), precision.0.into()))
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn invert(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = !*byte;
    }
}

impl From<u64> for Decimal {
    fn from(count: u64) -> Self {
        Self(count.into())
    }
}

impl FromStr for Decimal {
    type Err = DecimalError;

    fn from_str(text: &str) -> Result<Self, DecimalError> {
        Self::check_lexical(text).and_then(|()| Self::from_measurement(text))
    }
}

impl AsRef<BigDecimal> for Decimal {
    fn as_ref(&self) -> &BigDecimal {
        &self.0
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_plain_string())
    }
}

plimsoll_canon::serde_as_text!(Decimal);

/// An exact quotient of any size.
#[derive(Debug, Clone, Default)]
pub(crate) struct Wide {
    numerator: BigDecimal,
    /// Positive; `None` stands for 1, which spares most values an allocation.
    divisor: Option<BigInt>,
}

impl Wide {
    /// `self × factor`.
    pub(crate) fn times(self, factor: i64) -> Self {
        Self { numerator: self.numerator * BigDecimal::from(factor), ..self }
    }

    /// `self ÷ count`, where `count` is not zero.
    pub(crate) fn over(self, count: u64) -> Self {
        Self { divisor: Some(self.divisor() * count), ..self }
    }

    /// Rounded half away from zero, with exactly `precision` digits. Zero has no sign.
    pub(crate) fn round(&self, precision: Precision) -> Decimal {
        let (digits, scale) = self.numerator.as_bigint_and_scale();
        let shift = i64::from(precision.0) - scale;
        let power =
            BigInt::from(10).pow(shift.unsigned_abs().try_into().expect("scales are bounded"));
        let (top, bottom) = if shift >= 0 {
            (digits.abs() * power, self.divisor())
        } else {
            (digits.abs(), self.divisor() * power)
        };
        let units: BigInt = (top * 2 + &bottom) / (bottom * 2);
        Decimal(BigDecimal::new(
            if digits.is_negative() { -units } else { units },
            precision.0.into(),
        ))
    }

    /// `false` for exactly 0, `true` for exactly 1.
    pub(crate) fn as_bit(&self) -> Option<bool> {
        let is_one = || match &self.divisor {
            None => self.numerator.is_one(),
            Some(divisor) => self.numerator == BigDecimal::from(divisor.clone()),
        };
        if self.numerator.is_zero() { Some(false) } else { is_one().then_some(true) }
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        (&self.numerator * other.divisor()).cmp(&(&other.numerator * self.divisor()))
    }

    fn divisor(&self) -> BigInt {
        self.divisor.clone().unwrap_or_else(BigInt::one)
    }
}

impl From<Decimal> for Wide {
    fn from(value: Decimal) -> Self {
        Self { numerator: value.0, divisor: None }
    }
}

impl From<Narrow> for Wide {
    fn from(Narrow { digits, scale, divisor }: Narrow) -> Self {
        Self {
            numerator: BigDecimal::new(digits.into(), scale.into()),
            divisor: (divisor > 1).then(|| divisor.into()),
        }
    }
}

impl AddAssign<&Self> for Wide {
    fn add_assign(&mut self, other: &Self) {
        if self.divisor == other.divisor {
            self.numerator += &other.numerator;
            return;
        }
        // Widen only when needed: a long sum meets few divisors, and so its own stays small.
        let theirs = other.divisor();
        if !(self.divisor() % &theirs).is_zero() {
            self.numerator *= &theirs;
            self.divisor = Some(self.divisor() * &theirs);
        }
        self.numerator += &other.numerator * (self.divisor() / theirs);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn rounded(text: &str, digits: u8) -> String {
        Decimal::from_measurement(text).unwrap().round(Precision(digits)).to_string()
    }

    #[test]
    fn halves_round_away_from_zero_and_zero_has_no_sign() {
        assert_eq!(rounded("0.25", 1), "0.3");
        assert_eq!(rounded("-0.25", 1), "-0.3");
        assert_eq!(rounded("0.2499999999999999999999", 1), "0.2");
        assert_eq!(rounded("-0.04", 1), "0.0");
        assert_eq!(rounded("1e-8", 12), "0.000000010000");
        assert_eq!(rounded("+.5E+2", 1), "50.0");
        assert_eq!(rounded("-2.", 1), "-2.0");
    }

    #[test]
    fn what_bigdecimal_tolerates_is_refused() {
        for text in ["", ".", "-", "1_000", ".-5", "--1", "1e", "e5", "0x10", " 1", "1.2.3", "١"] {
            assert_eq!(Decimal::from_measurement(text), Err(DecimalError::Malformed), "{text}");
        }
        for text in ["+1", "007", "1.", ".5", "1e5", "-"] {
            assert_eq!(text.parse::<Decimal>(), Err(DecimalError::Malformed), "{text}");
        }
        assert_eq!(Decimal::from_measurement("1e999999999999"), Err(DecimalError::Exponent));
        assert_eq!(Decimal::from_measurement("1e-401"), Err(DecimalError::Exponent));
        assert_eq!(Decimal::from_measurement(&"9".repeat(1201)), Err(DecimalError::TooLong));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn sort_keys_keep_order_and_value(a: i64, b: i16, shift in -20..20) {
            let value = |text: String| Decimal::from_measurement(&text).unwrap().round(Precision(4));
            let (a, b) = (value(format!("{a}e{shift}")), value(format!("{b}e-3")));
            prop_assert_eq!(a.sort_key().cmp(&b.sort_key()), a.cmp(&b));
            prop_assert_eq!(Decimal::from_sort_key(&a.sort_key(), Precision(4)).to_string(), a.to_string());
        }

        #[test]
        fn rounding_agrees_with_bigdecimal(digits: i64, scale in -5..25_i64, precision in 1..=12_u8) {
            let value = BigDecimal::new(digits.into(), scale);
            let expected = value.with_scale_round(precision.into(), bigdecimal::RoundingMode::HalfUp);
            prop_assert_eq!(Decimal(value).round(Precision(precision)).0, expected);
        }
    }
}
