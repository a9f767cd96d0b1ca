//! Exact quotients that fit machine integers, as nearly every score does.
//!
//! Whatever would not fit gives `None`, and is left to `bigdecimal`.

use std::cmp::Ordering;

use crate::Precision;

/// Longer text is not tried, which keeps it well within the limits of a decimal.
const MAX_CHARACTERS: usize = 48;
/// Every power of ten that fits.
const POWERS: [i128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// `digits ÷ 10^scale ÷ divisor`, where `divisor` is not zero.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Narrow {
    pub digits: i128,
    pub scale: u32,
    pub divisor: u64,
}

impl Narrow {
    pub(crate) const fn whole(digits: i128) -> Self {
        Self { digits, scale: 0, divisor: 1 }
    }

    /// Takes only what [`Decimal::from_measurement`](crate::Decimal::from_measurement) takes.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_CHARACTERS {
            return None;
        }
        let (mut rest, mut digits) = (text.strip_prefix(['-', '+']).unwrap_or(text), 0);
        let whole = take_digits(&mut rest, &mut digits)?;
        let mut fraction = 0;
        if let Some(after_point) = rest.strip_prefix('.') {
            rest = after_point;
            fraction = take_digits(&mut rest, &mut digits)?;
        }
        let exponent: i8 = match rest.as_bytes() {
            _ if whole + fraction == 0 => return None,
            [] => 0,
            [b'e' | b'E', ..] => rest[1..].parse().ok()?,
            _ => return None,
        };
        let digits = if text.starts_with('-') { -i128::from(digits) } else { digits.into() };
        let scale = i32::try_from(fraction).ok()? - i32::from(exponent);
        match u32::try_from(scale) {
            Ok(scale) => Some(Self { digits, scale, divisor: 1 }),
            Err(_) => shifted(digits, scale.unsigned_abs()).map(Self::whole),
        }
    }

    pub(crate) fn times(self, factor: i64) -> Option<Self> {
        Some(Self { digits: self.digits.checked_mul(factor.into())?, ..self })
    }

    pub(crate) fn over(self, count: u64) -> Option<Self> {
        Some(Self { divisor: self.divisor.checked_mul(count)?, ..self })
    }

    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        let (ours, theirs) = self.aligned(other)?;
        Some(Self { digits: ours.digits.checked_add(theirs)?, ..ours })
    }

    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        self.aligned(other).map(|(ours, theirs)| ours.digits.cmp(&theirs))
    }

    /// In units of the last digit of `precision`, rounded half away from zero.
    pub(crate) fn units(self, precision: Precision) -> Option<i64> {
        let scale = self.scale.min(precision.digits());
        let top = shifted(self.digits, precision.digits() - scale)?.unsigned_abs();
        let bottom = shifted(self.divisor.into(), self.scale - scale)?.unsigned_abs();
        let units = i64::try_from((top + bottom / 2) / bottom).ok()?;
        Some(if self.digits < 0 { -units } else { units })
    }

    /// `self`, and the digits of `other`, at one scale and over one divisor.
    fn aligned(self, other: Self) -> Option<(Self, i128)> {
        let (scale, mut divisor) = (self.scale.max(other.scale), self.divisor);
        let mut digits = shifted(self.digits, scale - self.scale)?;
        let mut theirs = shifted(other.digits, scale - other.scale)?;
        if divisor != other.divisor {
            if !divisor.is_multiple_of(other.divisor) {
                digits = digits.checked_mul(other.divisor.into())?;
                divisor = divisor.checked_mul(other.divisor)?;
            }
            theirs = theirs.checked_mul((divisor / other.divisor).into())?;
        }
        Some((Self { digits, scale, divisor }, theirs))
    }
}

/// `digits × 10^places`.
fn shifted(digits: i128, places: u32) -> Option<i128> {
    if places == 0 { Some(digits) } else { digits.checked_mul(*POWERS.get(places as usize)?) }
}

/// Moves the digits at the start of `text` to the end of `number`, and counts them.
fn take_digits(text: &mut &str, number: &mut u64) -> Option<usize> {
    let mut count = 0;
    for byte in text.bytes().take_while(u8::is_ascii_digit) {
        *number = number.checked_mul(10)?.checked_add((byte - b'0').into())?;
        count += 1;
    }
    *text = &text[count..];
    Some(count)
}
