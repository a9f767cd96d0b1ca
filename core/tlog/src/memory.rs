//! A Merkle tree in memory, whose leaves may be overwritten.

use std::convert::Infallible;

use crate::{Hash, Levels, Prover, TreeHead};

/// The roots of all complete subtrees, level by level.
#[derive(Debug, Clone, Default)]
pub struct MemoryTree(Vec<Vec<Hash>>);

impl MemoryTree {
    /// Overwrites the leaf at `index`, or with the tree's size appends one.
    pub fn set(&mut self, mut index: usize, mut hash: Hash) {
        for height in 0.. {
            if self.0.len() == height {
                self.0.push(Vec::new());
            }
            let level = &mut self.0[height];
            if index == level.len() {
                level.push(hash);
            } else {
                level[index] = hash;
            }
            let Some([left, right]) = level[index & !1..].first_chunk() else { return };
            (index, hash) = (index / 2, Hash::node(left, right));
        }
    }

    /// Proves against all its leaves.
    pub fn prover(&self) -> Prover<&Self> {
        Prover::new(self, self.0.first().map_or(0, Vec::len) as u64)
    }

    /// Its size and root.
    pub fn head(&self) -> TreeHead {
        let Ok(head) = self.prover().head();
        head
    }
}

impl Levels for &MemoryTree {
    const STRIDE: u32 = 1;
    type Error = Infallible;

    fn hash(&mut self, level: u32, index: u64) -> Result<Hash, Infallible> {
        Ok(self.0[level as usize][usize::try_from(index).expect("it is in memory")])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_its_leaves_through_appends_and_overwrites() {
        let (mut tree, mut leaves) = (MemoryTree::default(), Vec::new());
        for size in 0..70 {
            assert_eq!(tree.head(), Prover::new(&leaves[..], size as u64).head().unwrap());
            leaves.push(Hash::empty());
            for index in [size, size * 5 / 8] {
                leaves[index] = Hash::leaf(format!("{size} {index}").as_bytes());
                tree.set(index, leaves[index]);
            }
        }
    }
}
