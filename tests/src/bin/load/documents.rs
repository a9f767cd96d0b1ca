//! Distinct signed documents, each made from its number.

use std::ops::Range;

use plimsoll_canon::{Digest, SigningKey};
use plimsoll_proto::v1::SubmitRequest;
use plimsoll_tests::documents::{attestation, hash, key, seal, signed, with};
use rayon::prelude::*;
use serde_json::{Value, json};

pub(crate) struct Documents {
    authors: Vec<SigningKey>,
    is_varied: bool,
}

impl Documents {
    pub(crate) fn new(is_varied: bool) -> Self {
        Self { authors: (1..=if is_varied { 255 } else { 1 }).map(key).collect(), is_varied }
    }

    pub(crate) fn seals(&self, numbers: Range<u64>) -> Vec<SubmitRequest> {
        numbers.into_par_iter().map(|it| signed(&self.seal(it), self.author(it))).collect()
    }

    /// Attestations of the first `seals`, each with the digest of its results.
    pub(crate) fn attestations(&self, numbers: Range<u64>, seals: u64) -> Vec<SubmitRequest> {
        let attest = |number: u64| {
            // A large prime strides through the seals, so that neighbours in the stream are far apart.
            let seal = number * 1_000_003 % seals;
            let document = attestation(hash(&self.seal(seal)), number, "0.8");
            let results_digest = Digest::of(&[&number.to_be_bytes()]).to_string();
            SubmitRequest { results_digest, ..signed(&document, self.author(seal)) }
        };
        numbers.into_par_iter().map(attest).collect()
    }

    fn author(&self, seal: u64) -> &SigningKey {
        &self.authors[usize::try_from(seal).unwrap() % self.authors.len()]
    }

    fn seal(&self, number: u64) -> Value {
        if !self.is_varied {
            return seal(&format!("claim-{number}"));
        }
        let mut random = fastrand::Rng::with_seed(number);
        let words = [(); 3].map(|()| word(random.u64(..5000)));
        let seal = seal(&format!("{}-{number:x}", words.join("-")));
        let model = format!("{}-{}b", word(random.u64(..300)), random.u8(1..80));
        let dataset = Digest::of(&[&random.u16(..).to_be_bytes()]);
        let seal = with(seal, "/subject/system_under_test/model", json!(model));
        with(seal, "/dataset/sha256", json!(dataset))
    }
}

/// Two to four syllables.
fn word(number: u64) -> String {
    let mut random = fastrand::Rng::with_seed(number);
    let letters = ["bcdfghklmnprstvz", "aeiou"].repeat(random.usize(2..5));
    letters.iter().map(|it| char::from(*random.choice(it.as_bytes()).unwrap())).collect()
}
