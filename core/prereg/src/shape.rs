//! The little of JSON Schema that prereg-v1 uses, as data, and its checker.
//!
//! Checking the parsed tree, rather than deriving it with serde, finds every violation at once,
//! never quotes a value, and takes neither an array for an object nor `null` for an absent member.

use std::fmt::Display;

use plimsoll_canon::{Digest, Json, MAX_INTEGER, pointer_segment};

use crate::{Decimal, Violation, Violations, rule::is_identifier};

/// What a value must look like.
#[derive(Debug)]
pub enum Shape {
    /// An object with these members and no others.
    Object(&'static [Member]),
    /// An array of at least this many such items.
    List(&'static Shape, usize),
    /// Any string.
    Text,
    /// A string that is not empty.
    Name,
    /// One of these strings.
    OneOf(&'static [&'static str]),
    /// A metric id.
    Identifier,
    /// `sha256:` and 64 hex digits.
    Digest,
    /// RFC 3339, in UTC.
    Time,
    /// A lexical decimal in a string.
    Decimal,
    /// An integer within these bounds.
    Integer(u64, u64),
    /// `true` or `false`.
    Bool,
}

/// A member of an object.
#[derive(Debug)]
pub struct Member {
    /// Its name.
    pub name: &'static str,
    /// What its value must look like.
    pub shape: Shape,
    /// Whether it must be there.
    pub required: bool,
    /// What it means, in a sentence.
    pub about: &'static str,
}

impl Shape {
    /// Adds every way in which `value` departs from this shape.
    pub(crate) fn check(&self, value: &Json<'_>, found: &mut Violations) {
        self.check_at(value, &String::new, found);
    }

    /// `path` is built only for a violation.
    fn check_at(&self, value: &Json<'_>, path: &dyn Fn() -> String, found: &mut Violations) {
        if found.is_full() {
            return;
        }
        match (self, value) {
            (Self::Object(members), Json::Object(given)) => {
                let child = |name: &str| path() + &pointer_segment(name);
                let absent = || members.iter().filter(|member| value.get(member.name).is_none());
                for (name, value) in given {
                    if let Some(member) = members.iter().find(|member| member.name == name) {
                        member.shape.check_at(value, &|| child(name), found);
                    } else if !found.is_full() {
                        let message = match nearest(name, absent().map(|member| member.name)) {
                            Some(near) => format!("unknown member; did you mean `{near}`?"),
                            None => "unknown member".to_owned(),
                        };
                        found.push(Violation::new(child(name), "unknown_member", message));
                    }
                }
                for member in absent().filter(|member| member.required) {
                    found.push(Violation::new(child(member.name), "required", "is missing"));
                }
            }
            (Self::List(item, fewest), Json::Array(items)) => {
                if items.len() < *fewest {
                    found.push(Violation::new(path(), "empty", "must not be empty"));
                }
                for (index, value) in items.iter().enumerate() {
                    item.check_at(value, &|| format!("{}/{index}", path()), found);
                }
            }
            _ => {
                if let Err((rule, message)) = self.check_scalar(value) {
                    found.push(Violation::new(path(), rule, message));
                }
            }
        }
    }

    fn check_scalar(&self, value: &Json<'_>) -> Result<(), (&'static str, String)> {
        fn unless(
            sound: bool,
            rule: &'static str,
            what: impl Display,
        ) -> Result<(), (&'static str, String)> {
            if sound { Ok(()) } else { Err((rule, format!("expected {what}"))) }
        }
        match (self, value) {
            (Self::Text, Json::String(_)) | (Self::Bool, Json::Bool(_)) => Ok(()),
            (Self::Name, Json::String(text)) => {
                unless(!text.is_empty(), "empty", "a string that is not empty")
            }
            (Self::OneOf(names), Json::String(text)) if names.contains(&&**text) => Ok(()),
            (Self::OneOf(names), _) => unless(false, "enum", format!("`{}`", names.join("` or `"))),
            (Self::Identifier, Json::String(text)) => unless(
                is_identifier(text),
                "identifier",
                "a letter, then letters, digits or `_`, and not AND, OR or NOT",
            ),
            (Self::Digest, Json::String(text)) => {
                text.parse::<Digest>().map(drop).map_err(|error| ("digest", error.to_string()))
            }
            (Self::Time, Json::String(text)) => unless(
                is_utc_time(text),
                "time",
                "a real time in UTC, such as 2026-08-25T09:30:00Z",
            ),
            (Self::Decimal, Json::String(text)) => {
                Decimal::check_lexical(text).map_err(|error| ("decimal", error.to_string()))
            }
            (Self::Integer(least, most), _) => {
                let number = value.as_integer().and_then(|number| u64::try_from(number).ok());
                let sound = number.is_some_and(|number| (*least..=*most).contains(&number));
                let rule = if matches!(value, Json::Number(_)) { "range" } else { "type" };
                if *most == MAX_INTEGER {
                    unless(sound, rule, format_args!("an integer from {least} to 2^53-1"))
                } else {
                    unless(sound, rule, format_args!("an integer from {least} to {most}"))
                }
            }
            (Self::Object(_), _) => unless(false, "type", "an object"),
            (Self::List(..), _) => unless(false, "type", "an array"),
            (Self::Bool, _) => unless(false, "type", "true or false"),
            (Self::Decimal, _) => unless(false, "type", "a decimal in a string, such as \"0.82\""),
            _ => unless(false, "type", "a string"),
        }
    }
}

/// The candidate that `typed` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing costs the product of the lengths, so only the start of a long name counts.
    let fold = |name: &str| name.chars().take(64).collect::<String>().to_lowercase();
    let typed = fold(typed);
    let scored =
        candidates.into_iter().map(|name| (strsim::jaro_winkler(&typed, &fold(name)), name));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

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
