//! The bytes that Plimsoll hashes and signs: strict JSON, its canonical form, digests and keys.
//!
//! Nothing here reads a file, a clock or a random source.

mod canonical;
mod dataset;
mod digest;
mod jcs;
mod json;
mod key;
mod nfc;
mod text;
mod transcriber;

pub use canonical::{CANON_VERSION, Canonical, MAX_DOCUMENT_BYTES};
pub use dataset::{DatasetHasher, DatasetRows};
pub use digest::Digest;
pub use json::{Json, JsonError, MAX_DEPTH, MAX_INTEGER, pointer_segment};
pub use key::{KeyError, PublicKey, Signature, SigningKey, Verifier};
pub use text::{Malformed, clipped, from_base64, to_base64};

#[doc(hidden)]
pub use {serde, text::deserialize_text};
