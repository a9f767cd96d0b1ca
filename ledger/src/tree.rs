//! The log's Merkle tree and the tally tree, kept in the index as tiles of 16 hashes.
//!
//! A full tile's root is one hash of a tile on the level above. The log only appends; the tally
//! also overwrites.

use std::collections::BTreeSet;

use plimsoll_tlog::{Frontier, Hash, Levels, Prover};

use crate::{
    error::{Error, Result},
    index::View,
};

const HEIGHT: u32 = 4;
const WIDTH: u64 = 1 << HEIGHT;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Tree {
    Log,
    Tally,
}

impl Tree {
    /// Proves against the first `size` leaves. For the tally, that must be its present size.
    pub(crate) fn prover<'v, 'a>(self, view: &'v mut View<'a>, size: u64) -> Prover<Tiles<'v, 'a>> {
        Prover::new(Tiles { tree: self, view }, size)
    }

    pub(crate) fn frontier(self, view: &mut View<'_>, size: u64) -> Result<Frontier> {
        Frontier::of(Tiles { tree: self, view }, size)
    }

    /// The root of the `index`th complete subtree of `2^height` leaves. 4 divides `height`.
    pub(crate) fn subtree(self, view: &mut View<'_>, height: u32, index: u64) -> Result<Hash> {
        Tiles { tree: self, view }.hash(height / HEIGHT, index)
    }

    /// Sets leaves, in ascending order, and renews each tile above them once.
    pub(crate) fn set(
        self,
        view: &mut View<'_>,
        leaves: impl IntoIterator<Item = (u64, Hash)>,
    ) -> Result<()> {
        let (mut level, mut hashes): (_, Vec<_>) = (0, leaves.into_iter().collect());
        while !hashes.is_empty() {
            let mut touched = BTreeSet::new();
            for (index, hash) in hashes.drain(..) {
                view.set_item(&self.key(level, index / WIDTH), index % WIDTH, &hash.0)?;
                touched.insert(index / WIDTH);
            }
            for tile in touched {
                let (row, _) = view.get(&self.key(level, tile))?.as_chunks();
                if row.len() as u64 == WIDTH {
                    hashes.push((tile, Hash::root_of(row)));
                }
            }
            level += 1;
        }
        Ok(())
    }

    fn key(self, level: u32, tile: u64) -> [u8; 10] {
        let mut key = [0; 10];
        key[0] = match self {
            Self::Log => b'l',
            Self::Tally => b't',
        };
        key[1] = level.try_into().expect("a tree has at most 16 levels");
        key[2..].copy_from_slice(&tile.to_be_bytes());
        key
    }
}

pub(crate) struct Tiles<'v, 'a> {
    tree: Tree,
    view: &'v mut View<'a>,
}

impl Levels for Tiles<'_, '_> {
    const STRIDE: u32 = HEIGHT;
    type Error = Error;

    fn hash(&mut self, level: u32, index: u64) -> Result<Hash> {
        self.view.item(&self.tree.key(level, index / WIDTH), index % WIDTH).map(Hash)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::index::Index;

    #[test]
    fn tiles_agree_with_a_tree_in_memory_through_appends_and_overwrites() {
        let folder = tempfile::tempdir().unwrap();
        let index = Index::open(folder.path()).unwrap();
        let (mut random, mut leaves) = (fastrand::Rng::with_seed(4), Vec::new());
        while leaves.len() < 4200 {
            let old = leaves.len();
            leaves.resize(old + random.usize(1..300), Hash::empty());
            let overwritten: Vec<_> = (0..5).map(|_| random.usize(..leaves.len())).collect();
            let mut changed = BTreeMap::new();
            for position in (old..leaves.len()).chain(overwritten) {
                leaves[position] = Hash::leaf(&random.u64(..).to_be_bytes());
                changed.insert(position as u64, leaves[position]);
            }
            let mut view = index.view();
            Tree::Tally.set(&mut view, changed).unwrap();
            view.apply().unwrap();
            index.check().unwrap();

            let (size, mut view) = (leaves.len() as u64, index.view());
            let (mut stored, mut model) =
                (Tree::Tally.prover(&mut view, size), Prover::new(&leaves[..], size));
            let leaf = random.u64(..size);
            assert_eq!(stored.head().unwrap(), model.head().unwrap());
            assert_eq!(stored.inclusion(leaf).unwrap(), model.inclusion(leaf).unwrap());
        }
    }
}
