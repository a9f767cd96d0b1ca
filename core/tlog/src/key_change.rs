//! A change of the log's own key, which the old key and the new both sign.
//!
//! It tells an auditor that the holder of one key made the other. It makes no verifier trust the new
//! key: whoever has stolen the old one could write such a leaf too.

use plimsoll_canon::{PublicKey, Signature};

use crate::{LogKey, LogSigner, Time, TreeHead};

/// No note's text can begin so, since none holds a NUL.
const CONTEXT: &[u8] = b"plimsoll-key-change-v1\0";

/// A leaf of the kind `key`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyChange {
    /// When it was logged.
    pub time: Time,
    /// The key until here, and its signature.
    pub old: (PublicKey, Signature),
    /// The key from here on, and its signature.
    pub new: (PublicKey, Signature),
    /// Set if others may have the old key.
    pub leak: Option<Leak>,
}

/// The operator's word that a key was stolen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leak {
    /// The checkpoints under that key that have come to light, and are no part of this log.
    pub disowned: Vec<TreeHead>,
}

impl KeyChange {
    /// Makes the leaf for the position `index`.
    pub fn sign(index: u64, time: Time, [old, new]: [&LogSigner; 2], leak: Option<Leak>) -> Self {
        let message = message(index, [old, new].map(|it| it.public().key), leak.as_ref());
        let [old, new] = [old, new].map(|it| (it.public().key, it.key.sign(&message)));
        Self { time, old, new, leak }
    }

    /// Whether both keys signed it for the position `index`, and it takes up from the change before.
    pub fn is_sound(&self, index: u64, previous: Option<&Self>) -> bool {
        let message = message(index, [self.old.0, self.new.0], self.leak.as_ref());
        let signed = |(key, signature): &(PublicKey, Signature)| {
            key.verifier().and_then(|it| it.verify(&message, signature)).is_ok()
        };
        signed(&self.old) && signed(&self.new) && previous.is_none_or(|it| it.new.0 == self.old.0)
    }

    /// The old key and the new, or `None` if `origin` cannot name a key.
    pub fn keys(&self, origin: &str) -> Option<[LogKey; 2]> {
        Some([LogKey::new(origin, self.old.0).ok()?, LogKey::new(origin, self.new.0).ok()?])
    }
}

fn message(index: u64, [old, new]: [PublicKey; 2], leak: Option<&Leak>) -> Vec<u8> {
    let mut message =
        [CONTEXT, &index.to_be_bytes(), &old.0, &new.0, &[leak.is_some().into()]].concat();
    for head in leak.iter().flat_map(|it| &it.disowned) {
        message.extend([&head.size.to_be_bytes()[..], &head.root.0].concat());
    }
    message
}

#[cfg(test)]
mod tests {
    use plimsoll_canon::{Json, SigningKey};

    use super::*;
    use crate::{Hash, Leaf};

    #[test]
    fn a_change_holds_only_as_it_was_signed_and_in_its_place() {
        let [a, b, c] =
            [1, 2, 3].map(|it| LogSigner::new("log", SigningKey::from_seed(&[it; 32])).unwrap());
        let disowned = vec![TreeHead { size: 9, root: Hash::empty() }; 2];
        let leaks = [None, Some(Leak { disowned: Vec::new() }), Some(Leak { disowned })];
        for leak in leaks.clone() {
            let change = KeyChange::sign(7, Time(1), [&a, &b], leak.clone());
            let bytes = Leaf::Key(change.clone()).to_bytes();
            assert_eq!(Json::parse(&bytes).unwrap().to_jcs(), bytes);
            assert_eq!(Leaf::parse(&bytes), Ok(Leaf::Key(change.clone())));
            for other in leaks.clone() {
                assert_eq!(
                    KeyChange { leak: other.clone(), ..change.clone() }.is_sound(7, None),
                    other == leak
                );
            }
            let next = KeyChange::sign(8, Time(1), [&b, &c], None);
            assert!(next.is_sound(8, Some(&change)) && !change.is_sound(7, Some(&next)));
            assert!(!change.is_sound(8, None));
            let usurped = KeyChange::sign(7, Time(1), [&c, &b], leak);
            assert!(!KeyChange { old: (change.old.0, usurped.old.1), ..change }.is_sound(7, None));
        }
    }
}
