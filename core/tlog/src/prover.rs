//! Roots and proofs (RFC 6962 §2.1) from a tree of which only some levels are stored.

use std::ops::Range;

use foldhash::HashMap;

use crate::{Hash, Proof, TreeHead};

/// The stored levels of a tree: the leaf hashes, and every `STRIDE`th height above them.
pub trait Levels {
    /// Heights between one stored level and the next.
    const STRIDE: u32;
    /// A failure to read.
    type Error;

    /// The root of the `index`th complete subtree of height `level × STRIDE`.
    fn hash(&mut self, level: u32, index: u64) -> Result<Hash, Self::Error>;
}

/// Proves against the first `size` leaves. It remembers each node, so that proofs of neighbouring
/// leaves cost one pass over the part of the tree that they share.
pub struct Prover<L> {
    levels: L,
    size: u64,
    known: HashMap<Range<u64>, Hash>,
}

impl<L: Levels> Prover<L> {
    /// `levels` must hold at least `size` leaves.
    pub fn new(levels: L, size: u64) -> Self {
        Self { levels, size, known: HashMap::default() }
    }

    /// The tree's size and root.
    pub fn head(&mut self) -> Result<TreeHead, L::Error> {
        let root = if self.size == 0 { Hash::empty() } else { self.root(0..self.size)? };
        Ok(TreeHead { size: self.size, root })
    }

    /// The root over `leaves`, which is a node of this tree.
    pub fn root(&mut self, leaves: Range<u64>) -> Result<Hash, L::Error> {
        if let Some(hash) = self.known.get(&leaves) {
            return Ok(*hash);
        }
        let width = leaves.end - leaves.start;
        let hash = if width.is_power_of_two() && width.ilog2().is_multiple_of(L::STRIDE) {
            self.levels.hash(width.ilog2() / L::STRIDE, leaves.start / width)?
        } else {
            let (left, right) = halves(&leaves);
            Hash::node(&self.root(left)?, &self.root(right)?)
        };
        self.known.insert(leaves, hash);
        Ok(hash)
    }

    /// Proves the leaf at `index`, which is below the size.
    pub fn inclusion(&mut self, index: u64) -> Result<Proof, L::Error> {
        let (mut path, _) = self.descend(index, |node| node.end - node.start == 1)?;
        path.reverse();
        Ok(Proof(path))
    }

    /// Proves that the first `old` leaves, from 1 to the size, are a prefix.
    pub fn consistency(&mut self, old: u64) -> Result<Proof, L::Error> {
        let (mut path, last) = self.descend(old - 1, |node| node.end == old)?;
        if last.start > 0 {
            path.push(self.root(last)?);
        }
        path.reverse();
        Ok(Proof(path))
    }

    /// Walks from the root toward a leaf. Returns the siblings passed, and the node it stopped at.
    fn descend(
        &mut self,
        leaf: u64,
        arrived: impl Fn(&Range<u64>) -> bool,
    ) -> Result<(Vec<Hash>, Range<u64>), L::Error> {
        assert!(leaf < self.size, "leaf {leaf} is outside a tree of {}", self.size);
        let (mut node, mut siblings) = (0..self.size, Vec::with_capacity(32));
        while !arrived(&node) {
            let (left, right) = halves(&node);
            let (toward, sibling) = if leaf < left.end { (left, right) } else { (right, left) };
            siblings.push(self.root(sibling)?);
            node = toward;
        }
        Ok((siblings, node))
    }
}

/// Splits two or more leaves at the largest power of two below their number.
fn halves(leaves: &Range<u64>) -> (Range<u64>, Range<u64>) {
    let middle = leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2());
    (leaves.start..middle, middle..leaves.end)
}

/// A tree held in memory as its leaf hashes alone.
impl Levels for &[Hash] {
    const STRIDE: u32 = u64::BITS;
    type Error = std::convert::Infallible;

    fn hash(&mut self, _level: u32, index: u64) -> Result<Hash, Self::Error> {
        Ok(self[usize::try_from(index).expect("a slice's index fits")])
    }
}

#[cfg(test)]
mod tests {
    use ct_merkle::mem_backed_tree::MemoryBackedTree;

    use super::*;

    fn leaves(count: u8) -> Vec<Hash> {
        (0..count).map(|leaf| Hash::leaf(&[leaf])).collect()
    }

    /// The proof with a bit flipped in each hash in turn, one hash short, and one hash long.
    fn spoilt(proof: &Proof) -> Vec<Proof> {
        let mut all = vec![Proof([&proof.0[..], &[Hash::empty()]].concat())];
        all.extend(proof.0.split_last().map(|(_, rest)| Proof(rest.to_vec())));
        for position in 0..proof.0.len() {
            all.push(proof.clone());
            all.last_mut().unwrap().0[position].0[0] ^= 1;
        }
        all
    }

    #[test]
    fn an_inclusion_proof_fits_only_its_own_index() {
        for size in 1..=35 {
            let leaves = leaves(size);
            let mut prover = Prover::new(&leaves[..], size.into());
            let head = prover.head().unwrap();
            for (index, leaf) in (0..).zip(&leaves) {
                let proof = prover.inclusion(index).unwrap();
                for claimed in 0..=head.size {
                    assert_eq!(
                        head.check_inclusion(claimed, *leaf, &proof).is_ok(),
                        claimed == index
                    );
                }
                assert!(
                    spoilt(&proof)
                        .iter()
                        .all(|bad| head.check_inclusion(index, *leaf, bad).is_err())
                );
            }
        }
    }

    #[test]
    fn a_consistency_proof_fits_only_a_true_prefix() {
        let leaves = leaves(35);
        let head = |size| Prover::new(&leaves[..], size).head().unwrap();
        for (old, new) in (1..=35).flat_map(|new| (1..=new).map(move |old| (old, new))) {
            let proof = Prover::new(&leaves[..], new).consistency(old).unwrap();
            let (old, new) = (head(old), head(new));
            assert_eq!(new.check_consistency(&old, &proof), Ok(()));
            assert!(
                new.check_consistency(&TreeHead { root: Hash::empty(), ..old }, &proof).is_err()
            );
            assert!(spoilt(&proof).iter().all(|bad| new.check_consistency(&old, bad).is_err()));
        }
    }

    #[test]
    fn roots_and_proofs_agree_with_ct_merkle() {
        let (leaves, mut theirs) = (leaves(40), MemoryBackedTree::<sha2::Sha256, Vec<u8>>::new());
        for size in 1..=40 {
            theirs.push(vec![size - 1]);
            let mut ours = Prover::new(&leaves[..], size.into());
            assert_eq!(ours.head().unwrap().root.0[..], theirs.root().as_bytes()[..]);
            for index in 0..size {
                let inclusion = ours.inclusion(index.into()).unwrap().to_bytes();
                assert_eq!(inclusion, theirs.prove_inclusion(index.into()).as_bytes());
                let consistency = ours.consistency((size - index).into()).unwrap().to_bytes();
                assert_eq!(consistency, theirs.prove_consistency(index.into()).as_bytes());
            }
        }
    }
}
