//! One signed event. Its core is every member but `integrity`; the digest is that of the core's
//! RFC 8785 form, with no normalisation and no prefix.

use std::{fmt, str::FromStr};

use plimsoll_canon::{Digest, Json, Malformed, PublicKey, Signature};

use crate::{EventType, Payload, model::typed};

const SIGNED_PREFIX: &[u8] = b"saer-core-1/event\n";

/// An event of sound structure.
#[derive(Debug, Clone)]
pub struct Event {
    /// Its place in the chain, from 0.
    pub sequence: u64,
    /// What it records.
    pub kind: EventType,
    /// When, by its signer's word.
    pub occurred_at: String,
    /// Who signs it.
    pub actor_id: String,
    /// What it says.
    pub payload: Payload,
    /// The digest that it states for its core.
    pub digest: Digest,
    /// The signature that it states.
    pub signature: Signature,
    /// The core, in RFC 8785 form.
    pub core: Vec<u8>,
    pub(crate) id: String,
    pub(crate) previous: Option<Digest>,
    /// Where it has an extension that a reader must know, from the payload's root.
    pub(crate) critical_extension: Option<String>,
}

impl Event {
    /// `event` has the shape of one, its payload included.
    pub(crate) fn of(event: &Json<'_>) -> Self {
        let at = |name| event.get(name).unwrap_or(&Json::Null);
        let stated = |name| at("integrity").get(name).and_then(Json::as_str).unwrap_or_default();
        let core = event.members().iter().filter(|(name, _)| name != "integrity");
        let kind = typed(at("event_type"));
        Self {
            sequence: typed(at("sequence")),
            kind,
            occurred_at: typed(at("occurred_at")),
            actor_id: typed(at("actor_id")),
            payload: Payload::of(kind, at("payload")),
            digest: stated("digest").parse().expect("its form is checked"),
            signature: Signature(from_hex(stated("signature")).expect("its form is checked")),
            core: Json::Object(core.cloned().collect()).to_jcs(),
            id: typed(at("event_id")),
            previous: typed(at("previous_event_digest")),
            critical_extension: critical_extension(kind, at("payload")),
        }
    }

    /// The event as a record holds it.
    pub(crate) fn to_json(&self) -> Json<'_> {
        with_integrity(
            Json::parse(&self.core).expect("it was written from JSON"),
            self.digest,
            &self.signature,
        )
    }
}

/// What an actor signs.
pub(crate) fn signed_bytes(core: &[u8]) -> Vec<u8> {
    [SIGNED_PREFIX, core].concat()
}

pub(crate) fn with_integrity<'a>(
    mut core: Json<'a>,
    digest: Digest,
    signature: &Signature,
) -> Json<'a> {
    let members = [("digest", digest.to_string()), ("signature", to_hex(&signature.0))];
    let integrity = members.map(|(name, text)| (name.into(), Json::String(text.into())));
    if let Json::Object(members) = &mut core {
        members.push(("integrity".into(), Json::Object(integrity.into())));
    }
    core
}

/// This program knows no extension, so any that is critical is one too many.
fn critical_extension(kind: EventType, payload: &Json<'_>) -> Option<String> {
    let is_critical = |carrier: &Json<'_>| {
        let extensions = carrier.get("extensions").map_or(&[][..], Json::members);
        extensions.iter().any(|(_, it)| it.get("critical") == Some(&Json::Bool(true)))
    };
    if is_critical(payload) {
        return Some("/extensions".to_owned());
    }
    let mut inner = payload.members().iter().filter(|_| kind == EventType::Registered);
    inner.find(|(_, it)| is_critical(it)).map(|(name, _)| format!("/{name}/extensions"))
}

/// An actor's public key, written `ed25519:` and 64 lowercase hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ActorKey(pub PublicKey);

impl FromStr for ActorKey {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        from_hex(text)
            .map(|bytes| Self(PublicKey(bytes)))
            .ok_or(Malformed("`ed25519:` and 64 lowercase hex digits"))
    }
}

impl fmt::Display for ActorKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&to_hex(&self.0.0))
    }
}

plimsoll_canon::serde_as_text!(ActorKey);

fn to_hex(bytes: &[u8]) -> String {
    format!("ed25519:{}", const_hex::encode(bytes))
}

pub(crate) fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let bytes: [u8; N] = const_hex::decode_to_array(text.strip_prefix("ed25519:")?).ok()?;
    (to_hex(&bytes) == text).then_some(bytes)
}
