//! Checks events' signatures, which is most of the cost of checking a record.

use std::{
    collections::HashSet,
    sync::{Mutex, OnceLock},
};

use plimsoll_canon::{Digest, Signature, Verifier};
use rayon::prelude::*;

use crate::event::signed_bytes;

/// Fewer signatures than this are checked before threads have started.
const MANY: usize = 16;

static MEMORY: OnceLock<Memory> = OnceLock::new();

/// From now on, this process checks a record's signatures on every core, and none of them twice.
///
/// It is for a command that meets one record as a file and again in a log. A service should not call
/// it, as nothing is ever forgotten.
pub fn remember_signatures() {
    MEMORY.get_or_init(Memory::default);
}

/// An event's core and signature, with its actor's key if there is a sound one.
pub(crate) struct Signed<'a> {
    pub key: Option<&'a Verifier>,
    pub core: &'a [u8],
    pub signature: &'a Signature,
}

impl Signed<'_> {
    fn verifies(&self) -> bool {
        self.key.is_some_and(|key| key.verify(&signed_bytes(self.core), self.signature).is_ok())
    }
}

/// Whether each verifies. Unless signatures are remembered, none is checked before it is asked for.
pub(crate) fn verified<'a>(all: &'a [Signed<'_>]) -> Box<dyn Iterator<Item = bool> + 'a> {
    match MEMORY.get() {
        Some(memory) => Box::new(memory.verified(all).into_iter()),
        None => Box::new(all.iter().map(Signed::verifies)),
    }
}

/// The digests of each key, signature and core that have verified together.
#[derive(Default)]
struct Memory(Mutex<HashSet<Digest>>);

impl Memory {
    fn verified(&self, all: &[Signed<'_>]) -> Vec<bool> {
        let known = || self.0.lock().expect("nothing panics under the lock");
        let verifies = |signed: &Signed<'_>| {
            let Some(key) = signed.key else { return false };
            let digest = Digest::of(&[&key.public_key().0, &signed.signature.0, signed.core]);
            if known().contains(&digest) {
                return true;
            }
            let verifies = signed.verifies();
            known().extend(verifies.then_some(digest));
            verifies
        };
        if all.len() < MANY {
            all.iter().map(verifies).collect()
        } else {
            all.par_iter().map(verifies).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_canon::SigningKey;
    use proptest::{collection, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 10, rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn what_is_remembered_vouches_for_no_other_key_core_or_signature(
            rounds in collection::vec(collection::vec((0..3_usize, 0..2_usize, 0..4_usize), 0..40), 3),
        ) {
            let (keys, cores) = ([1, 2].map(|seed| SigningKey::from_seed(&[seed; 32])), [b"a", b"b"]);
            let verifiers = keys.each_ref().map(|key| key.public_key().verifier().unwrap());
            let signatures = [0, 1, 2, 3].map(|n| keys[n / 2].sign(&signed_bytes(cores[n % 2])));
            let memory = Memory::default();
            for round in rounds {
                let signed = |&(key, core, signature): &(usize, usize, usize)| Signed {
                    key: verifiers.get(key),
                    core: cores[core],
                    signature: &signatures[signature],
                };
                let all: Vec<_> = round.iter().map(signed).collect();
                let plain: Vec<_> = all.iter().map(Signed::verifies).collect();
                prop_assert_eq!(memory.verified(&all), plain);
            }
        }
    }
}
