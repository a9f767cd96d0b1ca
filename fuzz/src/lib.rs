//! What the targets share: ways past JSON's syntax, digests and signatures, at which nearly every
//! random change would stop.

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use plimsoll_canon::{Digest, Json, PublicKey, Signature, SigningKey};
use serde_json::Value;

/// One of 256 fixed keys. The seeds are signed with keys 1 and 2.
pub fn key(seed: u8) -> SigningKey {
    SigningKey::from_seed(&[seed; 32])
}

/// The second key if that is `public`, and else the first.
pub fn key_of(public: Option<PublicKey>) -> SigningKey {
    Some(key(2)).filter(|key| Some(key.public_key()) == public).unwrap_or_else(|| key(1))
}

/// The digest and the signature of a record's event.
pub fn sign_event(core: &Json<'_>, key: &SigningKey) -> (Digest, Signature) {
    let bytes = core.to_jcs();
    (Digest::of(&[&bytes]), key.sign(&[b"saer-core-1/event\n", &bytes[..]].concat()))
}

/// The digests of documents before and after they were changed.
#[derive(Default)]
pub struct Renamed(Vec<(Digest, Digest)>);

impl Renamed {
    /// Notes that what was called `old` now has the digest `new`.
    pub fn add(&mut self, old: Digest, new: Digest) {
        self.0.push((old, new));
    }

    /// What `old` is called now.
    pub fn get(&self, old: Digest) -> Digest {
        self.0.iter().find(|it| it.0 == old).map_or(old, |it| it.1)
    }

    /// Brings every digest in `value` up to date.
    pub fn apply(&self, value: &mut Json<'_>) {
        match value {
            Json::String(text) => {
                if let Ok(old) = text.parse() {
                    *text = self.get(old).to_string().into();
                }
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Json::Object(members) => members.iter_mut().for_each(|(_, it)| self.apply(it)),
            _ => {}
        }
    }
}

/// A mutator that mostly changes one value of a JSON text, and leaves it JSON. It prefers those
/// whose pointer holds `focus`.
pub fn mutate_json(data: &mut [u8], size: usize, room: usize, seed: u32, focus: &str) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let parsed = serde_json::from_slice(&data[..size]).ok().filter(|_| random.u8(..8) > 0);
    match parsed.and_then(|root| changed(root, focus, &mut random)) {
        Some(text) if text.len() <= room => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        _ => fuzzer_mutate(data, size, room),
    }
}

fn changed(mut root: Value, focus: &str, random: &mut Rng) -> Option<String> {
    let mut all = Vec::new();
    pointers(&root, String::new(), &mut all);
    let focused: Vec<_> = all.iter().filter(|it| it.contains(focus)).collect();
    let place = random.choice(focused).filter(|_| random.u8(..4) > 0).or(random.choice(&all))?;
    let donor = root.pointer(random.choice(&all)?)?.clone();
    match (root.pointer_mut(place)?, random.u8(..4)) {
        (value, 0) => *value = donor,
        (Value::Array(items), 1) => {
            let copy = random.choice(&*items).cloned().unwrap_or(donor);
            items.insert(random.usize(..=items.len()), copy);
        }
        (Value::Array(items), _) => drop(items.remove(random.choice(0..items.len())?)),
        (Value::Object(members), _) => {
            members.remove(&random.choice(members.keys())?.clone());
        }
        (Value::String(text), _) => *text = mutated(text),
        (value, _) => *value = mutated(&value.to_string()).parse().unwrap_or(random.u8(..9).into()),
    }
    Some(root.to_string())
}

fn mutated(text: &str) -> String {
    let (mut bytes, room) = (text.as_bytes().to_vec(), text.len() + 32);
    bytes.resize(room, 0);
    let size = fuzzer_mutate(&mut bytes, text.len(), room);
    String::from_utf8_lossy(&bytes[..size]).into_owned()
}

fn pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, format!("{pointer}/{index}"), all);
    }
    for (name, member) in value.as_object().into_iter().flatten() {
        pointers(member, pointer.clone() + &plimsoll_canon::pointer_segment(name), all);
    }
    all.push(pointer);
}
