//! The named Ed25519 keys of logs and witnesses, written `name+id+key`.

use std::{fmt, str::FromStr};

use plimsoll_canon::{
    Canonical, Digest, Malformed, PublicKey, Signature, SigningKey, from_base64, to_base64,
};

use crate::NoteError;

const LOG: u8 = 1;
const WITNESS: u8 = 4;

/// A log's origin and public key.
pub type LogKey = NoteKey<LOG>;
/// A witness's name and public key.
pub type WitnessKey = NoteKey<WITNESS>;
/// A log's origin and private key.
pub type LogSigner = NoteSigner<LOG>;
/// A witness's name and private key.
pub type Cosigner = NoteSigner<WITNESS>;

/// A name and a public key, for signatures of the C2SP type `KIND`.
#[derive(Clone, PartialEq, Eq)]
pub struct NoteKey<const KIND: u8> {
    name: String,
    pub(crate) id: [u8; 4],
    pub(crate) key: PublicKey,
}

impl<const KIND: u8> NoteKey<KIND> {
    pub(crate) fn new(name: &str, key: PublicKey) -> Result<Self, Malformed> {
        if !is_name(name) {
            return Err(Malformed("a name that is not empty, with no `+` and no white space"));
        }
        let [a, b, c, d, ..] = Digest::of(&[name.as_bytes(), b"\n", &[KIND], &key.0]).0;
        Ok(Self { name: name.to_owned(), id: [a, b, c, d], key })
    }

    /// The key's name. A log's is its origin.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn verify(&self, message: &[u8], signature: &[u8]) -> Result<(), NoteError> {
        let signature = Signature::try_from(signature).map_err(|_| NoteError::Forged)?;
        self.key
            .verifier()
            .and_then(|it| it.verify(message, &signature))
            .map_err(|_| NoteError::Forged)
    }

    /// A note's line for what this key has signed.
    pub(crate) fn line(&self, signature: &[u8]) -> String {
        format!("\u{2014} {} {}\n", self.name, to_base64(&[&self.id, signature].concat()))
    }
}

impl<const KIND: u8> FromStr for NoteKey<KIND> {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let parse = || {
            let (name, rest) = text.split_once('+')?;
            let [_, key @ ..] = from_base64::<[u8; 33]>(rest.split_once('+')?.1)?;
            // Writing it again checks the key's id and its type.
            Self::new(name, PublicKey(key)).ok().filter(|key| key.to_string() == text)
        };
        parse().ok_or(Malformed(match KIND {
            LOG => "a log key, NAME+ID+KEY, as in the log's log.vkey file",
            _ => "a witness's Ed25519 cosigning key, NAME+ID+KEY",
        }))
    }
}

impl<const KIND: u8> fmt::Display for NoteKey<KIND> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = to_base64(&[&[KIND][..], &self.key.0].concat());
        write!(f, "{}+{}+{key}", self.name, const_hex::encode(self.id))
    }
}

plimsoll_canon::serde_as_text!(LogKey);
plimsoll_canon::serde_as_text!(WitnessKey);

/// A name and a private key.
pub struct NoteSigner<const KIND: u8> {
    public: NoteKey<KIND>,
    pub(crate) key: SigningKey,
}

impl<const KIND: u8> NoteSigner<KIND> {
    /// Names a key.
    pub fn new(name: &str, key: SigningKey) -> Result<Self, Malformed> {
        Ok(Self { public: NoteKey::new(name, key.public_key())?, key })
    }

    /// What verifiers must be given.
    pub fn public(&self) -> &NoteKey<KIND> {
        &self.public
    }
}

impl LogSigner {
    /// Signs a document of the log's own. None can be taken for a note, since none ends in a newline.
    pub fn sign_document(&self, document: &Canonical) -> (PublicKey, Signature) {
        (self.public.key, self.key.sign(document.as_bytes()))
    }

    /// The line that signs a note's `text`.
    pub(crate) fn line(&self, text: &str) -> String {
        self.public.line(&self.key.sign(text.as_bytes()).0)
    }
}

pub(crate) fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == '+' || c.is_whitespace() || c.is_control())
}
