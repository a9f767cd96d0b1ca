//! Signed notes (c2sp.org/signed-note) under Ed25519 keys:
//!
//! ```text
//! <text, ending in a newline>
//!
//! — <key name> <Base64 of key id and signature>
//! ```

use std::{fmt, str::FromStr};

use plimsoll_canon::{Digest, Malformed, PublicKey, Signature, SigningKey, from_base64, to_base64};

const ED25519: u8 = 1;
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

/// A log's name and public key, written `name+id+key`.
#[derive(Clone, PartialEq, Eq)]
pub struct LogKey {
    name: String,
    id: [u8; 4],
    key: PublicKey,
}

impl LogKey {
    fn new(name: &str, key: PublicKey) -> Result<Self, Malformed> {
        if !is_name(name) {
            return Err(Malformed("a log's name: not empty, with no `+` and no white space"));
        }
        let [a, b, c, d, ..] = Digest::of(&[name.as_bytes(), b"\n", &[ED25519], &key.0]).0;
        Ok(Self { name: name.to_owned(), id: [a, b, c, d], key })
    }

    /// The key's name, which is its log's origin.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for LogKey {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let parse = || {
            let (name, rest) = text.split_once('+')?;
            let [_, key @ ..] = from_base64::<[u8; 33]>(rest.split_once('+')?.1)?;
            // Writing it again checks the key's id and its type.
            Self::new(name, PublicKey(key)).ok().filter(|key| key.to_string() == text)
        };
        parse().ok_or(Malformed("a log key, NAME+ID+KEY, as in the log's log.vkey file"))
    }
}

impl fmt::Display for LogKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = to_base64(&[&[ED25519][..], &self.key.0].concat());
        write!(f, "{}+{}+{key}", self.name, const_hex::encode(self.id))
    }
}

plimsoll_canon::serde_as_text!(LogKey);

/// A log's name and private key.
pub struct LogSigner {
    public: LogKey,
    key: SigningKey,
}

impl LogSigner {
    /// Names a key after its log's origin.
    pub fn new(origin: &str, key: SigningKey) -> Result<Self, Malformed> {
        Ok(Self { public: LogKey::new(origin, key.public_key())?, key })
    }

    /// What verifiers must be given.
    pub fn log_key(&self) -> &LogKey {
        &self.public
    }

    /// Signs `text`, which ends in a newline.
    pub(crate) fn sign(&self, text: &str) -> String {
        let signature = [&self.public.id[..], &self.key.sign(text.as_bytes()).0].concat();
        format!("{text}\n\u{2014} {} {}\n", self.public.name, to_base64(&signature))
    }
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
            let named = self.signatures.iter().filter(|(name, _)| *name == key.name);
            for signature in named.filter_map(|(_, bytes)| bytes.strip_prefix(&key.id)) {
                let signature = Signature::try_from(signature).map_err(|_| NoteError::Forged)?;
                let verified =
                    key.key.verifier().and_then(|it| it.verify(self.text.as_bytes(), &signature));
                verified.map_err(|_| NoteError::Forged)?;
                signer = Ok(key);
            }
        }
        signer
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == '+' || c.is_whitespace() || c.is_control())
}
