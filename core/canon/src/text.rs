//! Values as text.

use std::{borrow::Cow, fmt::Display, str::FromStr};

use base64::{Engine, engine::general_purpose as alphabet};
use serde::{Deserialize, Deserializer};

/// Text or bytes that are not the named kind of value. Never repeats the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct Malformed(pub &'static str);

/// `text`, or if it has more than so many bytes, its start and an ellipsis.
pub fn clipped(text: &str, bytes: usize) -> Cow<'_, str> {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (_, "") => text.into(),
        (start, _) => format!("{start}…").into(),
    }
}

/// Standard Base64, padded.
pub fn to_base64(bytes: &[u8]) -> String {
    alphabet::STANDARD.encode(bytes)
}

/// Decodes standard Base64, padded or not, into a vector or an array of exactly that length.
pub fn from_base64<T: TryFrom<Vec<u8>>>(text: &str) -> Option<T> {
    alphabet::STANDARD_PAD_INDIFFERENT.decode(text).ok()?.try_into().ok()
}

#[doc(hidden)]
pub fn deserialize_text<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
    Text::deserialize(deserializer)?.0.parse().map_err(serde::de::Error::custom)
}

/// Derives `Serialize`, `Deserialize` and `Debug` from a type's `Display` and `FromStr`.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty) => {
        impl $crate::serde::Serialize for $type {
            fn serialize<S: $crate::serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> $crate::serde::Deserialize<'de> for $type {
            fn deserialize<D: $crate::serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::deserialize_text(from)
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

/// Derives the byte and Base64 conversions of a newtype over a byte array.
#[macro_export]
macro_rules! bytes_in_base64 {
    ($type:ident, $what:literal) => {
        impl TryFrom<&[u8]> for $type {
            type Error = $crate::Malformed;

            fn try_from(bytes: &[u8]) -> Result<Self, Self::Error> {
                bytes.try_into().map(Self).map_err(|_| $crate::Malformed($what))
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Malformed;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let malformed = $crate::Malformed(concat!($what, ", in standard Base64"));
                $crate::from_base64(text).map(Self).ok_or(malformed)
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&$crate::to_base64(&self.0))
            }
        }

        $crate::serde_as_text!($type);
    };
}
