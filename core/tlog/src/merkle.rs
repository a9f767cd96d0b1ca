//! RFC 6962 hashing, and the checking of its two proofs.

use plimsoll_canon::{Digest, Malformed};
use serde::{Deserialize, Serialize};

/// A node of a Merkle tree. Not the digest of a document.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hash(pub [u8; 32]);

plimsoll_canon::bytes_in_base64!(Hash, "a hash of 32 bytes");

impl Hash {
    /// `SHA-256(0x00 || leaf)`.
    pub fn leaf(leaf: &[u8]) -> Self {
        Self(Digest::of(&[&[0], leaf]).0)
    }

    /// `SHA-256(0x01 || left || right)`.
    pub fn node(left: &Self, right: &Self) -> Self {
        Self(Digest::of(&[&[1], &left.0, &right.0]).0)
    }

    /// The root of the tree with no leaves.
    pub fn empty() -> Self {
        Self(Digest::of(&[]).0)
    }

    /// The root over a power of two of hashes.
    pub fn root_of(hashes: &[[u8; 32]]) -> Self {
        if let [hash] = hashes {
            return Self(*hash);
        }
        let (left, right) = hashes.split_at(hashes.len() / 2);
        Self::node(&Self::root_of(left), &Self::root_of(right))
    }
}

/// A proof's hashes, the one nearest the leaves first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof(pub Vec<Hash>);

impl Proof {
    /// The hashes in a row.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().map(|hash| hash.0).collect::<Vec<_>>().into_flattened()
    }

    /// The inverse of [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        bytes.chunks(32).map(Hash::try_from).collect::<Result<_, _>>().map(Self)
    }
}

/// The proof does not lead to the root.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the proof does not lead to the root")]
pub struct BadProof;

/// A tree's size and root.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeHead {
    /// Number of leaves.
    pub size: u64,
    /// Root hash.
    pub root: Hash,
}

impl TreeHead {
    /// Checks that `leaf` is at `index` in this tree.
    pub fn check_inclusion(&self, index: u64, leaf: Hash, proof: &Proof) -> Result<(), BadProof> {
        if index >= self.size {
            return Err(BadProof);
        }
        let (_, root) = climb(index, self.size - 1, leaf, &proof.0)?;
        (root == self.root).then_some(()).ok_or(BadProof)
    }

    /// Checks that the smaller of two trees, which may be empty, is a prefix of the other.
    pub fn check_agreement(&self, other: &Self, proof: &Proof) -> Result<(), BadProof> {
        let (old, new) = if self.size <= other.size { (self, other) } else { (other, self) };
        if old.size > 0 {
            return new.check_consistency(old, proof);
        }
        let sound = proof.0.is_empty() && old.root == Hash::empty() && (new.size > 0 || old == new);
        sound.then_some(()).ok_or(BadProof)
    }

    /// Checks that `old`, which is not empty, is a prefix of this tree.
    pub fn check_consistency(&self, old: &Self, proof: &Proof) -> Result<(), BadProof> {
        if old.size == 0 || old.size > self.size {
            return Err(BadProof);
        }
        if old.size == self.size {
            return (proof.0.is_empty() && old == self).then_some(()).ok_or(BadProof);
        }
        // The climb starts at the old tree's last complete subtree. The proof leaves that node
        // out when it is the whole old tree.
        let (start, path) = if old.size.is_power_of_two() {
            (&old.root, &proof.0[..])
        } else {
            proof.0.split_first().ok_or(BadProof)?
        };
        let height = old.size.trailing_zeros();
        let roots = climb((old.size - 1) >> height, (self.size - 1) >> height, *start, path)?;
        (roots == (old.root, self.root)).then_some(()).ok_or(BadProof)
    }
}

/// Hashes from node `index` of a level whose last node is `last` up to the root. Returns the root
/// of the tree that ends with that node, and the root of the whole tree.
fn climb(
    mut index: u64,
    mut last: u64,
    start: Hash,
    path: &[Hash],
) -> Result<(Hash, Hash), BadProof> {
    let (mut prefix, mut whole, mut path) = (start, start, path.iter());
    while last > 0 {
        if index % 2 == 1 {
            let left = path.next().ok_or(BadProof)?;
            let on_edge = prefix == whole;
            whole = Hash::node(left, &whole);
            prefix = if on_edge { whole } else { Hash::node(left, &prefix) };
        } else if index < last {
            whole = Hash::node(&whole, path.next().ok_or(BadProof)?);
        }
        (index, last) = (index / 2, last / 2);
    }
    path.next().map_or(Ok((prefix, whole)), |_| Err(BadProof))
}
