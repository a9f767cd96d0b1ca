//! The right edge of a Merkle tree, which is enough to append to it and to know its root.

use crate::{Hash, Levels, Prover, TreeHead};

/// The roots of a tree's largest complete subtrees: one for each bit of its size, the highest first.
#[derive(Debug, Clone, Default)]
pub struct Frontier {
    size: u64,
    roots: Vec<Hash>,
}

impl Frontier {
    /// The edge of the tree of `size` leaves that `levels` holds.
    pub fn of<L: Levels>(levels: L, size: u64) -> Result<Self, L::Error> {
        let (mut prover, mut roots, mut start) = (Prover::new(levels, size), Vec::new(), 0);
        while start < size {
            let end = start + (1 << (size - start).ilog2());
            roots.push(prover.root(start..end)?);
            start = end;
        }
        Ok(Self { size, roots })
    }

    /// Appends a leaf's hash.
    pub fn push(&mut self, leaf: Hash) {
        let merged = self.roots.drain(self.roots.len() - self.size.trailing_ones() as usize..);
        let root = merged.rfold(leaf, |right, left| Hash::node(&left, &right));
        self.roots.push(root);
        self.size += 1;
    }

    /// The number of leaves.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The tree's size and root.
    pub fn head(&self) -> TreeHead {
        let root = self.roots.iter().copied().rev().reduce(|right, left| Hash::node(&left, &right));
        TreeHead { size: self.size, root: root.unwrap_or_else(Hash::empty) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_from_any_size_to_the_root_of_all_the_leaves() {
        let leaves: Vec<_> = (0..40).map(|leaf| Hash::leaf(&[leaf])).collect();
        for from in 0..leaves.len() {
            let mut frontier = Frontier::of(&leaves[..], from as u64).unwrap();
            for leaf in &leaves[from..] {
                let head = Prover::new(&leaves[..], frontier.size()).head().unwrap();
                assert_eq!(frontier.head(), head);
                frontier.push(*leaf);
            }
        }
    }
}
