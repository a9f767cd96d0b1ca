//! Signed notes (c2sp.org/signed-note) under Ed25519 keys:
//!
//! ```text
//! <text, ending in a newline>
//!
//! — <key name> <Base64 of key id and signature>
//! ```

use plimsoll_canon::{Malformed, from_base64, to_base64};

use crate::{LogKey, NoteKey, key::is_name};

const MAX_SIGNATURES: usize = 100;

/// Why a note was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoteError {
    /// The text is no signed note, or no checkpoint.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// No signature line names a trusted key.
    #[error("no trusted key signed it")]
    Untrusted,
    /// A line names a trusted key, but that key did not sign this text.
    #[error("its signature is false")]
    Forged,
}

/// A well-formed note, not yet verified.
pub struct Note<'a> {
    /// The signed text, with its last newline.
    pub text: &'a str,
    signatures: Vec<(&'a str, Vec<u8>)>,
}

impl<'a> Note<'a> {
    /// Splits a note into its text and its signature lines.
    pub fn parse(note: &'a str) -> Result<Self, Malformed> {
        let signature = |line: &'a str| {
            let (name, encoded) = line.strip_prefix("\u{2014} ")?.split_once(' ')?;
            let bytes: Vec<u8> = from_base64(encoded)?;
            (is_name(name) && bytes.len() > 4 && to_base64(&bytes) == encoded)
                .then_some((name, bytes))
        };
        let parse = || {
            let (text, lines) = note.split_at(note.rfind("\n\n")? + 1);
            let lines = lines[1..].strip_suffix('\n')?.split('\n').take(MAX_SIGNATURES + 1);
            let signatures: Vec<_> = lines.map(signature).collect::<Option<_>>()?;
            let plain = note.bytes().all(|byte| byte >= b' ' || byte == b'\n');
            (plain && signatures.len() <= MAX_SIGNATURES).then_some(Self { text, signatures })
        };
        parse().ok_or(Malformed("a signed note"))
    }

    /// Finds a trusted key that signed the text. Lines of unknown keys are passed over; a false
    /// line of a trusted key sinks the note.
    pub fn verify<'k>(
        &self,
        trusted: impl IntoIterator<Item = &'k LogKey>,
    ) -> Result<&'k LogKey, NoteError> {
        let mut signer = Err(NoteError::Untrusted);
        for key in trusted {
            for signature in self.lines_of(key) {
                key.verify(self.text.as_bytes(), signature)?;
                signer = Ok(key);
            }
        }
        signer
    }

    /// The note with no signatures but the first of each of `keys`.
    pub fn signed_only_by(&self, keys: &[LogKey]) -> String {
        let lines = keys.iter().filter_map(|key| Some(key.line(self.lines_of(key).next()?)));
        format!("{}\n{}", self.text, lines.collect::<String>())
    }

    /// What follows the key id, on each line that names `key`.
    pub(crate) fn lines_of<const KIND: u8>(
        &self,
        key: &NoteKey<KIND>,
    ) -> impl Iterator<Item = &[u8]> {
        let named = self.signatures.iter().filter(|(name, _)| *name == key.name());
        named.filter_map(|(_, bytes)| bytes.strip_prefix(&key.id))
    }
}
