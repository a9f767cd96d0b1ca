//! Checked documents, and the signed envelope in which they travel (prereg-v1 §11).

use std::collections::BTreeMap;

use plimsoll_canon::{
    Canonical, Digest, Json, JsonError, MAX_DOCUMENT_BYTES, Signature, SigningKey, Verifier,
    pointer_segment,
};
use plimsoll_shape::{Violation, Violations};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{Attestation, Seal, Start, attestation, schema, seal};

/// Room around a document of the largest size for the rest of its envelope.
pub const MAX_ENVELOPE_BYTES: usize = MAX_DOCUMENT_BYTES + 1024;

/// The three documents that a user signs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A pre-registration.
    Seal,
    /// An attempt.
    Attestation,
    /// Notice of a run.
    Start,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Seal, Self::Attestation, Self::Start];

    /// The document's member name in an envelope.
    pub fn name(self) -> &'static str {
        match self {
            Self::Seal => "seal",
            Self::Attestation => "attestation",
            Self::Start => "start",
        }
    }

    /// The kind that a bare document is meant to be, so that a faulty one gets fitting messages.
    fn of(document: &Json<'_>) -> Self {
        let has = |names: &[&str]| names.iter().any(|name| document.get(name).is_some());
        if has(&["decision_rule", "subject"]) {
            Self::Seal
        } else if has(&["seal_hash", "n_evaluated"]) {
            Self::Attestation
        } else if has(&["starts"]) {
            Self::Start
        } else {
            Self::Seal
        }
    }
}

/// A document's contents.
#[derive(Debug, Clone)]
pub enum Body {
    /// A pre-registration.
    Seal(Box<Seal>),
    /// An attempt.
    Attestation(Attestation),
    /// Notice of a run.
    Start(Start),
}

impl Body {
    /// The seal that it attests, starts or supersedes.
    pub fn named_seal(&self) -> Option<Digest> {
        match self {
            Self::Seal(seal) => seal.supersedes.as_ref().map(|it| it.seal_hash),
            Self::Attestation(attestation) => Some(attestation.seal_hash),
            Self::Start(start) => Some(start.starts),
        }
    }
}

/// A document that conforms, with its canonical bytes.
#[derive(Debug, Clone)]
pub struct Document {
    body: Body,
    canonical: Canonical,
    digest: Digest,
}

impl Document {
    /// Checks JSON text.
    pub fn parse(kind: Kind, text: &[u8]) -> Result<Self, Violations> {
        if text.len() > MAX_DOCUMENT_BYTES {
            return Err(JsonError::TooLarge.into());
        }
        Self::check(kind, &Json::parse(text)?)
    }

    /// Checks a parsed value, and lists every violation.
    pub fn check(kind: Kind, value: &Json<'_>) -> Result<Self, Violations> {
        fn typed<T: DeserializeOwned>(canonical: &Canonical) -> Result<T, JsonError> {
            Ok(serde_json::from_str(canonical.json())?)
        }
        // The value is checked as written: NFC turns some characters that the schema refuses,
        // such as the Kelvin sign in an id, into ones that it allows.
        let mut found = Violations::default();
        match kind {
            Kind::Seal => {
                schema::SEAL.check(value, &mut found);
                seal::check_references(value, &mut found);
            }
            Kind::Attestation => {
                schema::ATTESTATION.check(value, &mut found);
                attestation::check_repeats(value, &mut found);
            }
            Kind::Start => schema::START.check(value, &mut found),
        }
        found.into_result()?;
        let canonical = Canonical::of(value)?;
        let body = match kind {
            Kind::Seal => Body::Seal(typed(&canonical)?),
            Kind::Attestation => Body::Attestation(typed(&canonical)?),
            Kind::Start => Body::Start(typed(&canonical)?),
        };
        Ok(Self { body, digest: canonical.digest(), canonical })
    }

    /// Checks canonical bytes, as a log stores and serves them.
    pub fn from_canonical(bytes: &[u8]) -> Result<Self, Violations> {
        let value = Canonical::json_of(bytes)?;
        Self::check(Kind::of(&value), &value)
    }

    /// Which of the three it is.
    pub fn kind(&self) -> Kind {
        match self.body {
            Body::Seal(_) => Kind::Seal,
            Body::Attestation(_) => Kind::Attestation,
            Body::Start(_) => Kind::Start,
        }
    }

    /// Its contents.
    pub fn body(&self) -> &Body {
        &self.body
    }

    /// Its contents, if it is a seal.
    pub fn as_seal(&self) -> Option<&Seal> {
        if let Body::Seal(seal) = &self.body { Some(seal) } else { None }
    }

    /// The bytes that are hashed and signed.
    pub fn canonical(&self) -> &Canonical {
        &self.canonical
    }

    /// Its canonical hash.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The seal whose history it belongs to; for a seal, itself.
    pub fn subject(&self) -> Digest {
        match &self.body {
            Body::Seal(_) => self.digest,
            Body::Attestation(attestation) => attestation.seal_hash,
            Body::Start(start) => start.starts,
        }
    }

    /// Takes it apart without copying.
    pub fn into_parts(self) -> (Body, Canonical) {
        (self.body, self.canonical)
    }

    /// Signs it, and writes the envelope.
    pub fn sign(&self, key: &SigningKey) -> String {
        let (name, json) = (self.kind().name(), self.canonical.json());
        format!(r#"{{"{name}":{json},"signature":"{}"}}"#, key.sign(self.canonical.as_bytes()))
    }
}

/// A document as it was sent: bare, or in an envelope whose signature is not yet checked.
#[derive(Debug, Clone)]
pub struct Envelope {
    /// The document.
    pub document: Document,
    /// The signature that came with it.
    pub signature: Option<Signature>,
}

impl Envelope {
    /// Parses `{"seal": ..., "signature": ...}`, its twins, or a bare document.
    pub fn parse(text: &[u8]) -> Result<Self, Violations> {
        if text.len() > MAX_ENVELOPE_BYTES {
            return Err(JsonError::TooLarge.into());
        }
        let value = Json::parse(text)?;
        let wrapped = Kind::ALL.into_iter().find_map(|kind| Some((kind, value.get(kind.name())?)));
        let (Some((kind, document)), Json::Object(members)) = (wrapped, &value) else {
            return Ok(Self {
                document: Document::parse(Kind::of(&value), text)?,
                signature: None,
            });
        };
        if text.len() > MAX_DOCUMENT_BYTES {
            let members: BTreeMap<String, &RawValue> =
                serde_json::from_slice(text).map_err(JsonError::from)?;
            if members[kind.name()].get().len() > MAX_DOCUMENT_BYTES {
                return Err(JsonError::TooLarge.into());
            }
        }
        let document = Document::check(kind, document);
        let mut found = document.as_ref().err().cloned().unwrap_or_default();
        let mut signature = None;
        for (name, value) in members.iter().filter(|(name, _)| name != kind.name()) {
            if name == "signature" {
                match value.as_str().unwrap_or_default().parse() {
                    Ok(parsed) => signature = Some(parsed),
                    Err(error) => found.push(Violation::new("/signature", "signature", error)),
                }
            } else {
                let message = "unknown member; an envelope has one document and `signature`";
                found.push(Violation::new(pointer_segment(name), "unknown_member", message));
            }
        }
        found.into_result()?;
        Ok(Self { document: document?, signature })
    }

    /// Checks that `key` signed the document.
    pub fn verify(self, key: &Verifier) -> Result<SignedDocument, Violations> {
        let signature =
            self.signature.ok_or_else(|| Violation::new("/signature", "required", "is missing"))?;
        key.verify(self.document.canonical.as_bytes(), &signature)
            .map_err(|error| Violation::new("/signature", "signature", error))?;
        Ok(SignedDocument { document: self.document, key: key.public_key(), signature })
    }
}

/// A document whose signature was checked. Only [`Envelope::verify`] makes one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SignedDocument {
    /// The document.
    pub document: Document,
    /// Who signed it.
    pub key: plimsoll_canon::PublicKey,
    /// The signature over its canonical bytes.
    pub signature: Signature,
}
