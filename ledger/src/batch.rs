//! One commit as the journal holds it; `docs/formats.md` has the layout.
//!
//! A record's label holds what the index needs from a document, so that replay parses none.

use bytes::{Buf, BufMut};
use plimsoll_canon::Digest;
use plimsoll_tlog::{Frontier, Hash, Leaf, Tally, TreeHead};

use crate::error::{Error, Result};

const MAGIC: &[u8] = b"\xffBATCH1\n";
pub(crate) const HEADER_BYTES: usize = 44;
const TRAILER_BYTES: usize = 64;
/// Above any batch that the writer makes, and so above any torn write.
pub(crate) const MAX_BATCH_BYTES: usize = 32 << 20;

/// A batch's place in the journal, and the checksum that it names as its predecessor's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub position: u64,
    pub previous: Digest,
}

impl Place {
    pub(crate) const FIRST: Self = Self { position: 0, previous: Digest([0; 32]) };
}

/// Where a leaf lies in the journal. Its document follows it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Location {
    pub position: u64,
    pub leaf: u16,
    pub document: u32,
}

pub(crate) struct Record<'a> {
    pub leaf: &'a [u8],
    pub document: &'a [u8],
    pub label: &'a [u8],
    pub location: Location,
}

/// A batch that is being put together.
pub(crate) struct BatchBuilder {
    position: u64,
    bytes: Vec<u8>,
}

impl BatchBuilder {
    pub(crate) fn new(place: Place, capacity: usize) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend([MAGIC, &place.previous.0, &[0; 4]].concat());
        Self { position: place.position, bytes }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.len() == HEADER_BYTES
    }

    pub(crate) fn push<'a>(
        &mut self,
        leaf: &'a [u8],
        document: &'a [u8],
        label: &'a [u8],
    ) -> Record<'a> {
        let location = Location {
            position: self.position + self.bytes.len() as u64 + 8,
            leaf: leaf.len().try_into().expect("a leaf's members have fixed sizes"),
            document: document.len().try_into().expect("messages are bounded"),
        };
        self.bytes.put_u16(location.leaf);
        self.bytes.put_u32(location.document);
        self.bytes.put_u16(label.len().try_into().expect("a label is short"));
        for part in [leaf, document, label] {
            self.bytes.put_slice(part);
        }
        Record { leaf, document, label, location }
    }

    pub(crate) fn finish(mut self, root: &Hash) -> Batch {
        let length = u32::try_from(self.bytes.len() - HEADER_BYTES).expect("batches are bounded");
        self.bytes[HEADER_BYTES - 4..HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
        self.bytes.put_slice(&root.0);
        self.bytes.put_slice(&Digest::of(&[&self.bytes]).0);
        Batch { position: self.position, bytes: self.bytes }
    }
}

/// A whole batch whose checksum holds.
pub(crate) struct Batch {
    position: u64,
    bytes: Vec<u8>,
}

impl Batch {
    /// The size of the batch that opens with `header`.
    pub(crate) fn size(header: &[u8; HEADER_BYTES]) -> usize {
        HEADER_BYTES + (&header[HEADER_BYTES - 4..]).get_u32() as usize + TRAILER_BYTES
    }

    /// Accepts the bytes from `position` if they are one batch.
    pub(crate) fn check(position: u64, bytes: Vec<u8>) -> Option<Self> {
        if Self::size(bytes.first_chunk()?) != bytes.len() || bytes.len() > MAX_BATCH_BYTES {
            return None;
        }
        let batch = Self { position, bytes };
        let summed = &batch.bytes[..batch.bytes.len() - 32];
        (summed.starts_with(MAGIC) && Digest::of(&[summed]) == batch.checksum()).then_some(batch)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn place(&self) -> Place {
        Place { position: self.position, previous: Digest(self.hash_at(MAGIC.len())) }
    }

    /// `place` is where the batch before it ends.
    pub(crate) fn follows(&self, place: Place) -> Result<()> {
        let what = "this batch does not follow the one before it";
        (self.place() == place)
            .then_some(())
            .ok_or(Error::Damaged { position: place.position, what })
    }

    pub(crate) fn root(&self) -> Hash {
        Hash(self.hash_at(self.bytes.len() - TRAILER_BYTES))
    }

    pub(crate) fn checksum(&self) -> Digest {
        Digest(self.hash_at(self.bytes.len() - 32))
    }

    /// Its leaves with their records, and the tally that is the last of them.
    pub(crate) fn leaves(&self) -> Result<(Vec<(Leaf, Record<'_>)>, Tally)> {
        let decode = || {
            let leaves =
                self.records()?.into_iter().map(|it| Some((Leaf::parse(it.leaf).ok()?, it)));
            let leaves: Vec<_> = leaves.collect::<Option<_>>()?;
            let &(Leaf::Tally(tally), _) = leaves.last()? else { return None };
            Some((leaves, tally))
        };
        decode()
            .ok_or(Error::Damaged { position: self.position, what: "a batch cannot be decoded" })
    }

    /// Adds its leaves to a tree. `None` unless that then has the root that the batch states.
    pub(crate) fn extend(&self, tree: &mut Frontier) -> Option<TreeHead> {
        self.records()?.iter().for_each(|record| tree.push(Hash::leaf(record.leaf)));
        Some(tree.head()).filter(|head| head.root == self.root())
    }

    /// The records, or `None` if their lengths do not add up.
    pub(crate) fn records(&self) -> Option<Vec<Record<'_>>> {
        let end = self.bytes.len() - TRAILER_BYTES;
        let (mut rest, mut records) = (&self.bytes[HEADER_BYTES..end], Vec::new());
        while !rest.is_empty() {
            let mut lengths = rest.split_off(..8)?;
            let position = self.position + (end - rest.len()) as u64;
            let location =
                Location { position, leaf: lengths.get_u16(), document: lengths.get_u32() };
            let leaf = rest.split_off(..location.leaf.into())?;
            let document = rest.split_off(..location.document as usize)?;
            records.push(Record {
                leaf,
                document,
                label: rest.split_off(..lengths.get_u16().into())?,
                location,
            });
        }
        Some(records)
    }

    fn hash_at(&self, offset: usize) -> [u8; 32] {
        *self.bytes[offset..].first_chunk().expect("a batch has a header and a trailer")
    }
}
