//! From what stands in a cell to an exact value.

use std::{borrow::Cow, fmt};

use plimsoll_prereg::{DecimalError, Ratio, Score};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// A row's value for one metric: a score, nothing, or a reason why it is neither.
pub(super) type Cell = Result<Option<Score>, String>;

const UNSCORED: [&str; 11] =
    ["", "-", "na", "n/a", "nan", "null", "none", "inf", "-inf", "infinity", "-infinity"];

/// A JSON string, which is borrowed unless it has an escape.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A JSON number, boolean, null, or string that holds one of those.
pub(super) fn from_json(value: &RawValue) -> Cell {
    match value.get().as_bytes()[0] {
        b'[' | b'{' => Err("a list or an object stands where a number should".to_owned()),
        _ => from_text(&text_of(value)),
    }
}

/// A string's contents, or any other value as it is written.
pub(super) fn text_of(value: &RawValue) -> Cow<'_, str> {
    let written = value.get();
    match written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.bytes().all(|byte| byte != b'\\') => inner.into(),
        Some(_) => serde_json::from_str::<Text<'_>>(written).map_or(written.into(), |text| text.0),
        None => written.into(),
    }
}

/// A number with a decimal point, a truth value, or a word for a missing value.
pub(super) fn from_text(text: &str) -> Cell {
    let text = text.trim();
    let is = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let value = match Ratio::from_measurement(text) {
        Ok(number) => number,
        Err(DecimalError::Malformed) if is(&["true", "yes"]) => Ratio::from(1),
        Err(DecimalError::Malformed) if is(&["false", "no"]) => Ratio::from(0),
        // Spreadsheets' error values: #N/A, #DIV/0!, #VALUE! and their translations.
        Err(DecimalError::Malformed) if is(&UNSCORED) || is_error_value(text) => return Ok(None),
        Err(DecimalError::Malformed) if text.ends_with('%') => {
            return Err(format!(
                "{} could mean that number or a hundredth of it; save it without `%`",
                quote(text)
            ));
        }
        Err(DecimalError::Malformed) => return Err(not_a_number(text)),
        Err(limit) => return Err(limit.to_string()),
    };
    Ok(Some(value.into()))
}

fn is_error_value(text: &str) -> bool {
    text.strip_prefix('#').is_some_and(|rest| {
        rest.starts_with(char::is_uppercase) && !rest.contains(char::is_lowercase)
    })
}

/// Said of every cell in a column of text, so it does without `format!`.
pub(super) fn not_a_number(text: &str) -> String {
    [&quote(text), " is not a number"].concat()
}

/// The start of a cell, for a message that stays on this machine.
fn quote(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => ["`", &text[..end], "…`"].concat(),
        None => ["`", text, "`"].concat(),
    }
}

/// Gives a score the harness's own pass bit.
pub(super) fn with_pass_bit(cell: Cell, passed: Option<bool>) -> Cell {
    cell.map(|score| score.map(|score| Score { passed, ..score }))
}

/// An object's members, unparsed and with any repeats.
#[derive(Default)]
pub(super) struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Members<'a> {
    /// `None` unless `value` is an object.
    pub(super) fn of(value: &'a RawValue) -> Option<Self> {
        value.get().starts_with('{').then(|| serde_json::from_str(value.get()).ok()).flatten()
    }

    pub(super) fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| *value)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(MembersVisitor)
    }
}

struct MembersVisitor;

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Members<'de>, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((name, value)) = object.next_entry::<&RawValue, _>()? {
            members.push((text_of(name), value));
        }
        Ok(Members(members))
    }
}
