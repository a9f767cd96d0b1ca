//! JSON as RFC 8785 sees it: numbers are binary64, and no object repeats a name.
//!
//! `serde_json::Value` will not do. It keeps the last of two equal names, and under some of its
//! features gives names such as `$serde_json::private::Number` a meaning, which changes digests.

use std::{borrow::Cow, cell::RefCell, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::de::{Read, SliceRead, StrRead};

use crate::jcs;

/// The most arrays and objects that may enclose a value.
pub const MAX_DEPTH: usize = 100;

/// The largest integer that binary64 tells apart from its neighbours: 2^53 - 1.
pub const MAX_INTEGER: u64 = (1 << 53) - 1;

/// A parsed JSON value, borrowing its strings from the text where it can.
#[derive(Debug, Clone, PartialEq)]
pub enum Json<'a> {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number within ±[`MAX_INTEGER`] that was written with no fraction and no exponent.
    Integer(i64),
    /// Any other finite number.
    Number(f64),
    /// A string, as written.
    String(Cow<'a, str>),
    /// An array.
    Array(Vec<Json<'a>>),
    /// Members in their written order, with distinct names.
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

/// Why bytes have no canonical form. No variant repeats a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    /// Over [`MAX_DOCUMENT_BYTES`](crate::MAX_DOCUMENT_BYTES), as written or in canonical form.
    #[error("larger than the limit of 1 MiB")]
    TooLarge,
    /// Deeper than [`MAX_DEPTH`].
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    /// An object has two members of one name.
    #[error("a member name is repeated")]
    Duplicate {
        /// JSON Pointer to the member.
        path: String,
    },
    /// Not JSON, or outside binary64 or Unicode.
    #[error("not valid JSON: {reason}")]
    Syntax {
        /// What the parser met.
        reason: String,
        /// Line, from 1.
        line: usize,
        /// Byte in that line, from 1.
        column: usize,
    },
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        let (line, column) = (error.line(), error.column());
        let reason = error.to_string().replace(&format!(" at line {line} column {column}"), "");
        let reason =
            reason.replace("number out of range", "a number is beyond the limit of ±1.8e308");
        Self::Syntax { reason, line, column }
    }
}

impl<'a> Json<'a> {
    /// Parses exactly one value. The caller bounds the size.
    pub fn parse(text: &'a [u8]) -> Result<Self, JsonError> {
        // One check of the whole text spares `serde_json` one for each string.
        match str::from_utf8(text) {
            Ok(text) => Self::read(StrRead::new(text)),
            Err(_) => Self::read(SliceRead::new(text)),
        }
    }

    fn read(text: impl Read<'a>) -> Result<Self, JsonError> {
        let (mut parser, fault) = (serde_json::Deserializer::new(text), RefCell::new(None));
        let parsed = Strict { depth: 0, fault: &fault }.deserialize(&mut parser);
        let parsed = parsed.and_then(|value| parser.end().map(|()| value));
        parsed.map_err(|error| fault.take().unwrap_or_else(|| error.into()))
    }

    /// An object of these members, unless two have one name.
    pub fn object(members: Vec<(Cow<'a, str>, Self)>) -> Result<Self, JsonError> {
        if members.is_sorted_by(|a, b| a.0 < b.0) {
            return Ok(Self::Object(members));
        }
        let mut names: Vec<&str> = members.iter().map(|(name, _)| &**name).collect();
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(JsonError::Duplicate { path: pointer_segment(pair[0]) }),
            None => Ok(Self::Object(members)),
        }
    }

    /// The member called `name`, if this is an object that has one.
    pub fn get(&self, name: &str) -> Option<&Self> {
        self.members().iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// What lies at the end of `path`, which names a member of each object on the way.
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |it, name| it.get(name))
    }

    /// The members of an object; nothing for any other value.
    pub fn members(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// The items of an array; nothing for any other value.
    pub fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// A number with no fraction, within ±[`MAX_INTEGER`]. `3.0` is 3.
    #[expect(clippy::cast_possible_truncation, clippy::cast_precision_loss, reason = "in range")]
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Integer(n) => Some(n),
            Self::Number(n) if n.fract() == 0.0 && n.abs() <= MAX_INTEGER as f64 => Some(n as i64),
            _ => None,
        }
    }

    /// The RFC 8785 form, with no normalisation and no prefix.
    pub fn to_jcs(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        jcs::write(self, jcs::as_it_is, &mut bytes).expect("numbers are finite");
        bytes
    }
}

/// `/name`, escaped as one step of a JSON Pointer (RFC 6901). A name is cut at 64 characters, so
/// that a refusal cannot be made to carry a document back out.
pub fn pointer_segment(name: &str) -> String {
    let mut shown: String = name.chars().take(64).collect();
    if shown.len() < name.len() {
        shown.push('…');
    }
    format!("/{}", shown.replace('~', "~0").replace('/', "~1"))
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Bool(value) => to.serialize_bool(*value),
            Self::Integer(integer) => to.serialize_i64(*integer),
            Self::Number(number) => match self.as_integer() {
                Some(integer) => to.serialize_i64(integer),
                None => to.serialize_f64(*number),
            },
            Self::String(text) => to.serialize_str(text),
            Self::Array(items) => to.collect_seq(items),
            Self::Object(members) => to.collect_map(members.iter().map(|(k, v)| (k, v))),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Json<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Strict { depth: 0, fault: &RefCell::new(None) }.deserialize(from)
    }
}

/// Builds a [`Json`], leaving a typed reason in `fault` when it refuses valid JSON.
#[derive(Clone, Copy)]
struct Strict<'f> {
    depth: usize,
    fault: &'f RefCell<Option<JsonError>>,
}

impl Strict<'_> {
    fn refuse<E: de::Error>(self, fault: JsonError) -> E {
        let error = E::custom(&fault);
        self.fault.replace(Some(fault));
        error
    }

    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(self.refuse(JsonError::TooDeep));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    /// Completes a duplicate's path on the way out, so that sound documents pay nothing for it.
    fn passing(self, name: &str) {
        if let Some(JsonError::Duplicate { path }) = &mut *self.fault.borrow_mut() {
            path.insert_str(0, &pointer_segment(name));
        }
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Json<'de>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Json<'de>, D::Error> {
        from.deserialize_any(self)
    }
}

#[expect(clippy::cast_precision_loss, reason = "RFC 8785 rounds every number to binary64")]
impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Json<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json<'de>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'de>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'de>, E> {
        Ok(if value.unsigned_abs() <= MAX_INTEGER {
            Json::Integer(value)
        } else {
            Json::Number(value as f64)
        })
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'de>, E> {
        Ok(if value <= MAX_INTEGER {
            Json::Integer(value.cast_signed())
        } else {
            Json::Number(value as f64)
        })
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Json<'de>, E> {
        Ok(Json::String(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'de>, E> {
        Ok(Json::String(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Json<'de>, A::Error> {
        let (inner, mut items) = (self.inner()?, Vec::new());
        while let Some(item) = array
            .next_element_seed(inner)
            .inspect_err(|_| self.passing(&items.len().to_string()))?
        {
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Json<'de>, A::Error> {
        let (inner, mut members) = (self.inner()?, Vec::new());
        while let Some(Json::String(name)) = object.next_key_seed(inner)? {
            let value = object.next_value_seed(inner).inspect_err(|_| self.passing(&name))?;
            members.push((name, value));
        }
        Json::object(members).map_err(|fault| self.refuse(fault))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_name_is_refused_with_its_path() {
        let error = Json::parse(br#"{"a/b": [0, {"x": 1, "\u0078": 2}]}"#).unwrap_err();
        assert_eq!(error, JsonError::Duplicate { path: "/a~1b/1/x".into() });
    }

    #[test]
    fn nesting_ends_at_the_limit() {
        let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Json::parse(nested(100).as_bytes()).is_ok());
        assert_eq!(Json::parse(nested(101).as_bytes()), Err(JsonError::TooDeep));
        assert_eq!(Json::parse("[".repeat(1 << 20).as_bytes()), Err(JsonError::TooDeep));
    }

    #[test]
    fn what_rfc_8785_cannot_hold_is_refused() {
        for text in [&br#""\udc00""#[..], b"1e400", b"Infinity", b"1 2", b"", b"\"\xff\""] {
            assert!(matches!(Json::parse(text), Err(JsonError::Syntax { .. })), "{text:?}");
        }
    }

    #[test]
    fn names_that_serde_json_reserves_are_ordinary() {
        let text = br#"{"$serde_json::private::RawValue":"[7]"}"#;
        assert_eq!(Json::parse(text).unwrap().to_jcs(), text);
    }
}
