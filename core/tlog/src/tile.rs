//! Tiles and bundles (c2sp.org/tlog-tiles): their paths, and how items are framed in a bundle.
//!
//! Decoding proves nothing; [`crate::TiledLog`] ties a tile to a checkpoint.

use std::{fmt, ops::Range, str::FromStr};

use plimsoll_canon::Malformed;

/// The hashes in a full tile, and the items in a full bundle.
pub const TILE_WIDTH: u64 = 256;

/// What a tile holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Layer {
    /// The roots of subtrees of 256 to this power leaves.
    Hashes(u32),
    /// Leaves, each after its length in 2 bytes.
    Entries,
    /// The leaves' documents, each after its length in 4 bytes; empty where there is none. This is
    /// Plimsoll's own addition.
    Documents,
}

/// One tile or bundle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tile {
    /// What it holds.
    pub layer: Layer,
    /// Its place among those of its layer.
    pub index: u64,
    /// Its number of items, from 1 to 256.
    pub width: u64,
}

impl Layer {
    /// How many items it has in a log of `size` leaves.
    pub fn count(self, size: u64) -> u64 {
        if let Self::Hashes(level) = self { size.checked_shr(8 * level).unwrap_or(0) } else { size }
    }

    /// Its tiles in a log of `size` leaves, from the one at `first` on.
    pub fn tiles(self, size: u64, first: u64) -> impl Iterator<Item = Tile> {
        let count = self.count(size);
        (first..count.div_ceil(TILE_WIDTH)).map(move |index| Tile {
            layer: self,
            index,
            width: (count - index * TILE_WIDTH).min(TILE_WIDTH),
        })
    }

    /// Adds an item to the bytes of a tile.
    pub fn frame(self, item: &[u8], bytes: &mut Vec<u8>) {
        bytes.extend(&item.len().to_be_bytes()[size_of::<usize>() - self.length_bytes()..]);
        bytes.extend(item);
    }

    /// The items in the bytes of a tile, or `None` if their lengths do not add up.
    pub fn items(self, mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
        let mut items = Vec::new();
        while !bytes.is_empty() {
            let length = match bytes.split_off(..self.length_bytes())? {
                [] => 32,
                length => length.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)),
            };
            items.push(bytes.split_off(..length).filter(|_| (items.len() as u64) < TILE_WIDTH)?);
        }
        Some(items)
    }

    fn length_bytes(self) -> usize {
        match self {
            Self::Hashes(_) => 0,
            Self::Entries => 2,
            Self::Documents => 4,
        }
    }
}

impl Tile {
    /// The places of its items in their layer.
    pub fn range(&self) -> Range<u64> {
        self.index * TILE_WIDTH..self.index * TILE_WIDTH + self.width
    }
}

/// Its path below the log's prefix, such as `tile/0/x001/234.p/5`.
impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.layer {
            Layer::Hashes(level) => write!(f, "tile/{level}/"),
            Layer::Entries => f.write_str("tile/entries/"),
            Layer::Documents => f.write_str("tile/documents/"),
        }?;
        for group in (1..=self.index.max(1).ilog(1000)).rev() {
            write!(f, "x{:03}/", self.index / 1000_u64.pow(group) % 1000)?;
        }
        write!(f, "{:03}", self.index % 1000)?;
        if self.width < TILE_WIDTH { write!(f, ".p/{}", self.width) } else { Ok(()) }
    }
}

impl FromStr for Tile {
    type Err = Malformed;

    fn from_str(path: &str) -> Result<Self, Malformed> {
        let parse = || {
            let (layer, rest) = path.strip_prefix("tile/")?.split_once('/')?;
            let layer = match layer {
                "entries" => Layer::Entries,
                "documents" => Layer::Documents,
                level => Layer::Hashes(level.parse().ok().filter(|level| *level < 64)?),
            };
            let (index, width) = rest.split_once(".p/").unwrap_or((rest, "256"));
            let index = index
                .replace(['x', '/'], "")
                .parse()
                .ok()
                .filter(|index| *index < u64::MAX / TILE_WIDTH)?;
            let width = width.parse().ok().filter(|width| (1..=TILE_WIDTH).contains(width))?;
            // Each tile has one spelling.
            Some(Self { layer, index, width }).filter(|tile| tile.to_string() == path)
        };
        parse().ok_or(Malformed("the path of a tile"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tile_has_one_path() {
        let last =
            |level, size| Layer::Hashes(level).tiles(size, 0).last().map(|it| it.to_string());
        assert_eq!(
            [0, 1, 2].map(|level| last(level, 256)),
            [Some("tile/0/000".into()), Some("tile/1/000.p/1".into()), None]
        );
        assert_eq!(
            [0, 1, 2].map(|level| last(level, 70_000).unwrap()),
            ["tile/0/273.p/112", "tile/1/001.p/17", "tile/2/000.p/1"]
        );
        assert_eq!(last(63, u64::MAX), None);
        for (path, index) in
            [("tile/entries/x001/000", 1000), ("tile/63/x001/x234/067.p/255", 1_234_067)]
        {
            assert_eq!(path.parse::<Tile>().unwrap().index, index);
        }
        for path in [
            "0/5",
            "00/005",
            "64/005",
            "0/x000/005",
            "0/001/000",
            "0/005.p/0",
            "0/005.p/256",
            "0/005.p/07",
            "0/005/",
            "data/005",
            "0/x018/x446/x744/x073/x709/x551/615",
        ] {
            assert!(format!("tile/{path}").parse::<Tile>().is_err(), "{path}");
        }
    }

    #[test]
    fn a_bundle_is_whole_items_and_at_most_256() {
        let mut bytes = Vec::new();
        Layer::Entries.frame(b"abc", &mut bytes);
        assert_eq!(
            (&bytes[..], Layer::Entries.items(&bytes)),
            (&b"\0\x03abc"[..], Some(vec![&b"abc"[..]]))
        );
        assert_eq!(
            [&bytes[..1], &bytes[..4], &[0; 514]].map(|it| Layer::Entries.items(it)),
            [None, None, None]
        );
    }
}
