//! `plimsoll-canon-v1` (prereg-v1 §3).

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::{Digest, Json, JsonError, jcs, nfc};

/// The name of the canonical form.
pub const CANON_VERSION: &str = "plimsoll-canon-v1";

/// The most bytes of JSON in a document or dataset row, as written and in canonical form.
pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub(crate) const PREFIX: &[u8] = b"plimsoll-canon-v1\n";

/// A value's canonical bytes: the prefix, then RFC 8785 JSON with normalised string values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Canonical(Vec<u8>);

impl Canonical {
    /// Parses JSON text and canonicalises it.
    pub fn parse(text: &[u8]) -> Result<Self, JsonError> {
        if text.len() > MAX_DOCUMENT_BYTES {
            return Err(JsonError::TooLarge);
        }
        Self::of(&Json::parse(text)?)
    }

    /// Canonicalises a parsed value.
    pub fn of(value: &Json<'_>) -> Result<Self, JsonError> {
        let mut bytes = Vec::with_capacity(1024);
        bytes.extend_from_slice(PREFIX);
        append(value, &mut bytes).map(|()| Self(bytes))
    }

    /// Canonicalises a text document, such as a prompt, as one JSON string.
    pub fn of_text(text: &str) -> Result<Self, JsonError> {
        Self::of(&Json::String(text.into()))
    }

    /// Parses a document as a log holds it: with the prefix, or, as a record's event, without.
    pub fn json_of(bytes: &[u8]) -> Result<Json<'_>, JsonError> {
        Json::parse(bytes.strip_prefix(PREFIX).unwrap_or(bytes))
    }

    /// The JSON in canonical bytes that have the prefix.
    pub fn text_of(bytes: &[u8]) -> Option<&str> {
        str::from_utf8(bytes.strip_prefix(PREFIX)?).ok()
    }

    /// What is hashed and signed.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The same bytes, owned.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// The JSON after the prefix.
    pub fn json(&self) -> &str {
        Self::text_of(&self.0).expect("RFC 8785 is UTF-8")
    }

    /// The canonical hash.
    pub fn digest(&self) -> Digest {
        Digest::of(&[&self.0])
    }
}

/// Appends the canonical JSON of `value`.
pub(crate) fn append(value: &Json<'_>, to: &mut Vec<u8>) -> Result<(), JsonError> {
    let start = to.len();
    jcs::write(value, normalise, to)?;
    if to.len() - start > MAX_DOCUMENT_BYTES { Err(JsonError::TooLarge) } else { Ok(()) }
}

/// A string in NFC, with LF line ends.
pub(crate) fn normalise(text: &str) -> Cow<'_, str> {
    let text =
        if nfc::holds(text) { Cow::Borrowed(text) } else { Cow::Owned(text.nfc().collect()) };
    match memchr::memchr(b'\r', text.as_bytes()) {
        Some(_) => Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n")),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn values_are_normalised_and_names_are_not() {
        let canonical =
            Canonical::parse(br#"{"o\u0308": "o\u0308\r\n\r\u200d", "a": 2.50}"#).unwrap();
        assert_eq!(canonical.json(), "{\"a\":2.5,\"o\u{308}\":\"\u{f6}\\n\\n\u{200d}\"}");
    }

    #[test]
    fn the_size_limit_holds_as_written_and_as_canonical() {
        let string = |length: usize| format!("\"{}\"", "x".repeat(length - 2));
        assert!(Canonical::parse(string(MAX_DOCUMENT_BYTES).as_bytes()).is_ok());
        let padded = string(MAX_DOCUMENT_BYTES) + " ";
        assert_eq!(Canonical::parse(padded.as_bytes()), Err(JsonError::TooLarge));
        let growing = format!("[{}0]", "1e20,".repeat(60_000));
        assert_eq!(Canonical::parse(growing.as_bytes()), Err(JsonError::TooLarge));
    }

    fn any_json() -> impl Strategy<Value = Json<'static>> {
        let text = "[a /\\\\\u{1}\u{7f}\r\n\"\u{301}e\u{212b}\u{1f600}\u{fb33}]{0,6}";
        let scalar = prop_oneof![
            Just(Json::Null),
            any::<bool>().prop_map(Json::Bool),
            (1 - (1_i64 << 53)..1 << 53).prop_map(Json::Integer),
            any::<f64>().prop_map(Json::Number),
            text.prop_map(|text| Json::String(text.into())),
        ];
        scalar.prop_recursive(4, 32, 5, move |inner| {
            let members = collection::btree_map(text.prop_map(Cow::Owned), inner.clone(), 0..5);
            prop_oneof![
                collection::vec(inner, 0..5).prop_map(Json::Array),
                members.prop_map(|members| Json::Object(members.into_iter().collect())),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_is_written_as_serde_jcs_writes_it(value in any_json()) {
            prop_assert_eq!(value.to_jcs(), serde_jcs::to_vec(&value).unwrap());
        }

        #[test]
        fn the_canonical_form_is_a_fixed_point_and_ignores_layout(value in any_json()) {
            let canonical = Canonical::of(&value).unwrap();
            prop_assert_eq!(&Canonical::parse(canonical.json().as_bytes()).unwrap(), &canonical);
            let pretty = serde_json::to_vec_pretty(&value).unwrap();
            prop_assert_eq!(Canonical::parse(&pretty).unwrap(), canonical);
        }
    }
}
