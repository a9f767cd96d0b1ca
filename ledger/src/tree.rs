//! The log's Merkle tree and the tally tree, kept in the index as tiles of 16 hashes.
//!
//! A full tile's root is one hash of a tile on the level above. The log only appends. The tally also
//! overwrites, and its leaves are not stored: they follow from the subjects.

use itertools::Itertools;
use plimsoll_tlog::{Frontier, Hash, Levels, Prover};

use crate::{
    error::{Error, Result},
    index::{Key, Table, View},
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

    /// Stores one hash. It takes [`Self::renew`] to bring those above it up to date.
    pub(crate) fn set(self, view: &mut View<'_>, level: u32, index: u64, hash: Hash) -> Result<()> {
        *view.item_mut(self.key(level, index), index % WIDTH)? = hash.0;
        Ok(())
    }

    /// Renews each tile above the `changed` leaves, which come in ascending order, once.
    pub(crate) fn renew(
        self,
        view: &mut View<'_>,
        changed: impl IntoIterator<Item = u64>,
        size: u64,
    ) -> Result<()> {
        let (mut level, mut changed) = (0, changed.into_iter().collect_vec());
        while !changed.is_empty() {
            let full = size >> (HEIGHT * (level + 1));
            changed = changed.iter().map(|it| it / WIDTH).dedup().filter(|it| *it < full).collect();
            for &tile in &changed {
                let mut row = [[0; 32]; 1 << HEIGHT];
                for (index, hash) in (tile * WIDTH..).zip(&mut row) {
                    *hash = Tiles { tree: self, view }.hash(level, index)?.0;
                }
                self.set(view, level + 1, tile, Hash::root_of(&row))?;
            }
            level += 1;
        }
        Ok(())
    }

    fn key(self, level: u32, index: u64) -> Key {
        let table = match self {
            Self::Log => Table::LogTiles,
            Self::Tally => Table::TallyTiles,
        };
        table.key(u128::from(level) << 64 | u128::from(index / WIDTH))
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
        match (self.tree, level) {
            (Tree::Tally, 0) => self.view.tally_leaf(index),
            _ => self.view.item(self.tree.key(level, index), index % WIDTH).copied().map(Hash),
        }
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
        let mut view = index.view();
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
            let size = leaves.len() as u64;
            for (position, hash) in &changed {
                Tree::Log.set(&mut view, 0, *position, *hash).unwrap();
            }
            Tree::Log.renew(&mut view, changed.into_keys(), size).unwrap();

            let (mut stored, mut model) =
                (Tree::Log.prover(&mut view, size), Prover::new(&leaves[..], size));
            let leaf = random.u64(..size);
            assert_eq!(stored.head().unwrap(), model.head().unwrap());
            assert_eq!(stored.inclusion(leaf).unwrap(), model.inclusion(leaf).unwrap());
        }
    }
}
