//! What the index holds.

/// The kinds of value. Most are rows of a fixed number of items, which makes sled's keys few.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub(crate) enum Table {
    /// How far the index has got.
    Progress = b'm',
    /// The indexes of the changes of the log's key.
    KeyChanges = b'k',
    /// By index, where a leaf lies in the journal.
    Locations = b'p',
    /// By level and position, hashes of the log.
    LogTiles = b'l',
    /// The same of the tally tree, above its leaves.
    TallyTiles = b't',
    /// By slot, what a subject's first entry settles.
    Openings = b'u',
    /// By slot, a subject's name and model.
    Texts = b's',
    /// By slot, a subject's latest entry, its count and its status.
    States = b'v',
    /// For each span of slots, how many have each status.
    Statuses = b'w',
    /// By seal and signer, the starts that are open.
    OpenStarts = b'o',
    /// By slot, what a seal's starts and supersessions have left.
    Asides = b'a',
    /// The names of all teams.
    TeamNames = b'N',
    /// By name, a team's subject and a digest of its keys.
    Teams = b'T',
    /// By key, the subject and the sequence of the last roster that listed it.
    Members = b'K',
}

impl Table {
    /// Values that only ever grow lie in the heap, and sled has their addresses.
    const IN_HEAP: [Self; 5] =
        [Self::Locations, Self::LogTiles, Self::Openings, Self::Texts, Self::TeamNames];

    pub(crate) fn key(self, id: impl Into<u128>) -> Key {
        Key { table: self, id: id.into() }
    }

    /// The key of a table that has one value.
    pub(crate) fn sole(self) -> Key {
        self.key(0_u8)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    table: Table,
    id: u128,
}

impl Key {
    pub(super) fn to_bytes(self) -> [u8; 17] {
        let mut bytes = [self.table as u8; 17];
        bytes[1..].copy_from_slice(&self.id.to_be_bytes());
        bytes
    }
}

pub(super) fn is_in_heap(key: &[u8]) -> bool {
    Table::IN_HEAP.iter().any(|table| key.starts_with(&[*table as u8]))
}

/// The kinds of posting.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Shelf {
    /// By digest, a subject's slot or any other document's index.
    Documents,
    /// By seal and digest of the results, the index of their first attestation.
    Results,
    /// By author or team, and name, the indexes of seals.
    Names,
    /// By one of those and a dataset, or by a record's seal, the slots of subjects.
    Groups,
    /// By a piece of text or the like, the blocks of slots in which it occurs.
    Marks,
}

impl Shelf {
    /// The first 15 bytes of `name` count.
    pub(crate) fn label(self, name: &[u8]) -> Label {
        let (mut bytes, length) = ([0; 16], name.len().min(15));
        bytes[0] = self as u8;
        bytes[1..=length].copy_from_slice(&name[..length]);
        Label(u128::from_be_bytes(bytes))
    }
}

/// A shelf in the first byte, and a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Label(pub(super) u128);

impl Label {
    /// Whether each submission asks for such a label, which is nearly always new.
    pub(super) fn is_filtered(self) -> bool {
        self.0.to_be_bytes()[0] <= Shelf::Results as u8
    }
}

pub(super) type Posting = (Label, u64);
