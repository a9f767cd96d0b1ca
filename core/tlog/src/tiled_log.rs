//! Reads a log from its tiles, and hands out nothing that does not lead to the checkpoint's root.
//!
//! The tiles above level 0 take an eighth of a byte for each leaf, so all are read and checked first.
//! After that, any bundle is checked by one comparison, in any order and on any thread.

use crate::{Hash, Layer, Levels, Prover, TILE_WIDTH, Tile, TreeHead};

/// Where tiles come from.
pub trait Tiles {
    /// A failure to fetch.
    type Error;

    /// The bytes of a tile, or `None` if there is none.
    fn fetch(&self, tile: Tile) -> Result<Option<Vec<u8>>, Self::Error>;
}

/// Why a tile cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TileError<E> {
    /// No answer came.
    #[error(transparent)]
    Fetch(E),
    /// The checkpoint implies it, and the source does not have it.
    #[error("{0} is missing")]
    Missing(Tile),
    /// It is not the tile that the checkpoint implies.
    #[error("{0} does not agree with the checkpoint")]
    False(Tile),
    /// One of the tiles at the tree's right edge is false.
    #[error("the last tiles do not give the checkpoint's root")]
    FalseRoot,
}

type Row = Vec<[u8; 32]>;

/// A log as of one checkpoint.
pub struct TiledLog<T> {
    source: T,
    head: TreeHead,
    /// Every hash of level 1, of level 2, and so on.
    upper: Vec<Row>,
    /// The leaf hashes after the last full tile.
    edge: Row,
}

impl<T: Tiles> TiledLog<T> {
    /// Reads the upper tiles, from the top, and checks them against `head`.
    pub fn open(source: T, head: TreeHead) -> Result<Self, TileError<T::Error>> {
        let mut log = Self { source, head, upper: Vec::new(), edge: Row::new() };
        let levels = head.size.max(1).ilog(TILE_WIDTH);
        for layer in (1..=levels).rev().map(Layer::Hashes) {
            let mut row = Row::new();
            for tile in layer.tiles(head.size, 0) {
                row.extend(log.read_under_parent(tile)?);
            }
            log.upper.insert(0, row);
        }
        if let Some(tile) = Layer::Hashes(0).tiles(head.size, head.size / TILE_WIDTH).next() {
            log.edge = log.read_under_parent(tile)?;
        }
        if log.root_at(head.size)? == head.root { Ok(log) } else { Err(TileError::FalseRoot) }
    }

    /// Its size and root.
    pub fn head(&self) -> TreeHead {
        self.head
    }

    /// The root of its first `size` leaves, which it must have.
    pub fn root_at(&self, size: u64) -> Result<Hash, TileError<T::Error>> {
        assert!(size <= self.head.size, "a tree of {} has no prefix of {size}", self.head.size);
        let last = if size.is_multiple_of(TILE_WIDTH) {
            Row::new()
        } else {
            self.leaf_hashes(size / TILE_WIDTH)?
        };
        let Ok(head) = Prover::new(Stored { upper: &self.upper, last }, size).head();
        Ok(head.root)
    }

    /// The leaves in the bundle at `index`. The tile of their hashes is checked too.
    pub fn leaves(&self, index: u64) -> Result<Vec<Vec<u8>>, TileError<T::Error>> {
        let tile = self.tile(Layer::Entries, index);
        let leaves = self.read(tile)?;
        let sound = leaves.iter().map(|leaf| Hash::leaf(leaf).0).eq(self.leaf_hashes(index)?);
        if sound { Ok(leaves) } else { Err(TileError::False(tile)) }
    }

    /// Every tile above level 0, with its bytes.
    pub fn upper_tiles(&self) -> impl Iterator<Item = (Tile, &[u8])> {
        (1..).zip(&self.upper).flat_map(|(level, row)| {
            Layer::Hashes(level).tiles(self.head.size, 0).zip(row.as_flattened().chunks(32 << 8))
        })
    }

    /// The tile of `layer` at `index`, which this log must have.
    pub fn tile(&self, layer: Layer, index: u64) -> Tile {
        layer.tiles(self.head.size, index).next().expect("the tile lies within the tree")
    }

    fn leaf_hashes(&self, index: u64) -> Result<Row, TileError<T::Error>> {
        let tile = self.tile(Layer::Hashes(0), index);
        if tile.width < TILE_WIDTH { Ok(self.edge.clone()) } else { self.read_under_parent(tile) }
    }

    /// A full tile must have the root that the lowest level so far gives it. A partial one has no
    /// parent, and is checked with the tree's root.
    fn read_under_parent(&self, tile: Tile) -> Result<Row, TileError<T::Error>> {
        let row = self.read(tile)?.concat().as_chunks().0.to_vec();
        let sound =
            tile.width < TILE_WIDTH || Hash::root_of(&row).0 == self.upper[0][position(tile.index)];
        if sound { Ok(row) } else { Err(TileError::False(tile)) }
    }

    /// A log may drop a partial tile once the full one exists.
    fn read(&self, tile: Tile) -> Result<Vec<Vec<u8>>, TileError<T::Error>> {
        let full = (tile.width < TILE_WIDTH).then_some(Tile { width: TILE_WIDTH, ..tile });
        for served in [tile].into_iter().chain(full) {
            if let Some(bytes) = self.source.fetch(served).map_err(TileError::Fetch)? {
                let items =
                    served.layer.items(&bytes).filter(|items| items.len() as u64 == served.width);
                let items = items.ok_or(TileError::False(served))?;
                return Ok(items[..position(tile.width)]
                    .iter()
                    .map(|item| item.to_vec())
                    .collect());
            }
        }
        Err(TileError::Missing(tile))
    }
}

/// Enough of a tree for the root of one prefix.
struct Stored<'a> {
    upper: &'a [Row],
    /// The tile in which the prefix ends.
    last: Row,
}

impl Levels for Stored<'_> {
    const STRIDE: u32 = TILE_WIDTH.ilog2();
    type Error = std::convert::Infallible;

    fn hash(&mut self, level: u32, index: u64) -> Result<Hash, Self::Error> {
        Ok(Hash(match level.checked_sub(1) {
            None => self.last[position(index % TILE_WIDTH)],
            Some(above) => self.upper[above as usize][position(index)],
        }))
    }
}

fn position(index: u64) -> usize {
    index.try_into().expect("it is in memory")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryTree;

    /// The leaves are their own indexes. One tile may have a bit flipped.
    struct Served<'a>(&'a MemoryTree, Option<&'a str>);

    impl Tiles for Served<'_> {
        type Error = ();

        fn fetch(&self, tile: Tile) -> Result<Option<Vec<u8>>, ()> {
            let mut bytes = Vec::new();
            for index in tile.range() {
                match tile.layer {
                    Layer::Hashes(level) => {
                        bytes.extend({ self.0 }.hash(8 * level, index).unwrap().0)
                    }
                    layer => layer.frame(&index.to_be_bytes(), &mut bytes),
                }
            }
            bytes[5] ^= u8::from(self.1 == Some(&tile.to_string()));
            Ok(Some(bytes))
        }
    }

    #[test]
    fn a_log_of_three_levels_reads_whole_and_no_false_tile_passes() {
        let mut tree = MemoryTree::default();
        (0..66_000_usize).for_each(|index| tree.set(index, Hash::leaf(&index.to_be_bytes())));
        let head_at = |size| Prover::new(&tree, size).head().unwrap();
        let sizes = [0, 1, 255, 256, 257, 65_535, 65_536, 66_000];
        for size in sizes {
            let log = TiledLog::open(Served(&tree, None), head_at(size)).unwrap();
            for old in sizes.into_iter().filter(|old| *old <= size) {
                assert_eq!(log.root_at(old).unwrap(), head_at(old).root);
            }
        }
        let read = |spoilt| {
            let log = TiledLog::open(Served(&tree, spoilt), tree.head())?;
            Ok::<_, TileError<()>>([log.leaves(3)?, log.leaves(257)?].concat())
        };
        assert_eq!(read(None).unwrap()[256], (257 * 256_u64).to_be_bytes());
        for tile in [
            "2/000.p/1",
            "1/000",
            "1/001.p/1",
            "0/003",
            "0/257.p/208",
            "entries/003",
            "entries/257.p/208",
        ] {
            assert!(read(Some(format!("tile/{tile}").leak())).is_err(), "{tile}");
        }
    }
}
