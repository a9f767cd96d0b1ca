//! SHA-256 digests, written `sha256:` and 64 lowercase hex digits (prereg-v1 §2).

use std::{fmt, io, str::FromStr};

use sha2::{Digest as _, Sha256};

use crate::Malformed;

const MALFORMED: Malformed = Malformed("`sha256:` and 64 lowercase hex digits");

/// The SHA-256 of a document, dataset or file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Hashes the concatenation of `parts`.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }

    /// Hashes all that `reader` yields.
    pub fn of_reader(mut reader: impl io::BufRead) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hasher.update(bytes);
            let length = bytes.len();
            reader.consume(length);
        }
        Ok(Self(hasher.finalize().into()))
    }

    /// Reads one as people type it: in either case, with or without `sha256:`.
    pub fn typed(text: &str) -> Result<Self, Malformed> {
        format!("sha256:{}", text.to_lowercase().trim_start_matches("sha256:")).parse()
    }

    /// The 64 hex digits alone.
    pub fn hex(&self) -> String {
        const_hex::encode(self.0)
    }
}

impl TryFrom<&[u8]> for Digest {
    type Error = Malformed;

    fn try_from(bytes: &[u8]) -> Result<Self, Malformed> {
        bytes.try_into().map(Self).map_err(|_| Malformed("a digest of 32 bytes"))
    }
}

impl FromStr for Digest {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let lowercase = |hex: &&str| {
            hex.bytes().fold(true, |all, b| all & matches!(b, b'0'..=b'9' | b'a'..=b'f'))
        };
        let hex = text.strip_prefix("sha256:").filter(lowercase).ok_or(MALFORMED)?;
        const_hex::decode_to_array(hex).map(Self).map_err(|_| MALFORMED)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("sha256:")?;
        f.write_str(const_hex::Buffer::<32>::new().format(&self.0))
    }
}

crate::serde_as_text!(Digest);
