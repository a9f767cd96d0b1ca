//! Finds a repeated id among any number of rows, in bounded memory.

use anyhow::Result;
use twox_hash::XxHash3_128;

use crate::files::sorter::Sorter;

/// Each item is the hash of an id, a position and a set. With 128 bits no two ids meet by chance,
/// and ids that are made to meet only get their own file refused.
pub(super) struct Ids(Sorter);

/// Two rows of one set that have one id.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Repeat {
    pub second: u64,
    pub first: u64,
    pub set: usize,
}

impl Ids {
    pub(super) fn new(memory: usize) -> Self {
        Self(Sorter::new(memory))
    }

    pub(super) fn push(&mut self, set: usize, id: &str, position: u64) -> Result<()> {
        let set = u16::try_from(set)?;
        let hash = XxHash3_128::oneshot(id.as_bytes()) ^ u128::from(set);
        self.0.push(&[&hash.to_be_bytes(), &position.to_be_bytes(), &set.to_be_bytes()])
    }

    /// The repeat that comes first in its file.
    pub(super) fn first_repeat(self) -> Result<Option<Repeat>> {
        let (mut before, mut repeat) = (None, None);
        self.0.finish(|item| {
            let (hash, rest) = item.split_first_chunk::<16>().expect("a hash");
            let second = u64::from_be_bytes(*rest.first_chunk().expect("a position"));
            if let Some((_, first)) = before.replace((*hash, second)).filter(|it| it.0 == *hash) {
                let set = u16::from_be_bytes(*rest.last_chunk().expect("a set")).into();
                repeat = repeat.take().into_iter().chain([Repeat { second, first, set }]).min();
            }
            Ok(())
        })?;
        Ok(repeat)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn the_first_repeat_is_found_with_any_amount_of_memory() {
        let mut random = fastrand::Rng::with_seed(7);
        for memory in [500, 1 << 20].repeat(50) {
            let (mut ids, mut seen, mut expected) = (Ids::new(memory), HashMap::new(), None);
            for second in 0..random.u64(..300) {
                let (set, id) = (random.usize(..3), random.u16(..2000).to_string());
                ids.push(set, &id, second).unwrap();
                let repeat =
                    seen.insert((set, id), second).map(|first| Repeat { second, first, set });
                expected = expected.or(repeat);
            }
            assert_eq!(ids.first_repeat().unwrap(), expected);
        }
    }
}
