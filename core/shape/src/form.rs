//! Kinds of string.

use plimsoll_canon::{Digest, Malformed};

/// A kind of string.
#[derive(Debug)]
pub struct Form {
    /// The rule that a string of another form breaks.
    pub rule: &'static str,
    /// The form as a regular expression, for JSON Schema.
    pub pattern: &'static str,
    /// Says what was expected, without repeating the string.
    pub check: fn(&str) -> Result<(), String>,
}

impl Form {
    /// The outcome of a [`Self::check`] that has one thing to say.
    pub fn expect(sound: bool, what: &'static str) -> Result<(), String> {
        if sound { Ok(()) } else { Err(Malformed(what).to_string()) }
    }
}

/// `sha256:` and 64 hex digits.
pub const DIGEST: Form = Form {
    rule: "digest",
    pattern: "^sha256:[0-9a-f]{64}$",
    check: |text| text.parse::<Digest>().map(drop).map_err(|error| error.to_string()),
};

/// RFC 3339, in UTC.
pub const TIME: Form = Form {
    rule: "time",
    pattern: r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,18})?Z$",
    check: |text| {
        Form::expect(is_utc_time(text), "a real time in UTC, such as 2026-08-25T09:30:00Z")
    },
};

/// `YYYY-MM-DDThh:mm:ss[.fraction]Z`. The fraction is bounded, so that it cannot carry a payload.
fn is_utc_time(text: &str) -> bool {
    const FORM: &[u8] = b"0000-00-00T00:00:00.000000000000000000";
    let Some(time) = text.strip_suffix('Z') else { return false };
    let fits =
        |(byte, form): (u8, &u8)| if *form == b'0' { byte.is_ascii_digit() } else { byte == *form };
    (time.len() == 19 || (21..=FORM.len()).contains(&time.len()))
        && time.bytes().zip(FORM).all(fits)
        && (&time[17..19] != "60" || &time[11..16] == "23:59")
        && time[..19].parse::<jiff::civil::DateTime>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_real_and_in_utc() {
        for time in
            ["2028-02-29T23:59:59Z", "2026-01-01T00:00:00.123456789012Z", "2016-12-31T23:59:60Z"]
        {
            assert!(is_utc_time(time), "{time}");
        }
        for time in [
            "2026-02-29T00:00:00Z",
            "2026-01-01T24:00:00Z",
            "2026-01-01T12:00:60Z",
            "2026-01-01T00:00:00",
            "2026-01-01T00:00:00+00:00",
            "2026-01-01 00:00:00Z",
            "2026-01-01T00:00:00.Z",
            "2026-01-01T00:00Z",
            "2026-01-01T00:00:0éZ",
        ] {
            assert!(!is_utc_time(time), "{time}");
        }
    }
}
