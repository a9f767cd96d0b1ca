//! What the index knows of each seal, record and team, by its slot in the tally tree, and how a digest
//! leads there.
//!
//! ```text
//! opening = subject (32)  family (1)  first (8)  key (32)  planned (8)  team (32)  about (16)
//! state   = latest (8)  count (8)  status (1)
//! asides  = latest (8)  follow (8)  superseded (1)
//! ```

use bytes::{Buf, BufMut};
use plimsoll_canon::{Digest, PublicKey};
use plimsoll_tlog::{Family, Hash, Tally};

use crate::{
    error::Result,
    index::{Label, Shelf, Table, View, inconsistent},
};

const OPENINGS_PER_ROW: u64 = 16;
const OPENING_BYTES: usize = 129;
const STATES_PER_ROW: u64 = 32;
const STATE_BYTES: usize = 17;
const FAMILIES: [Family; 3] = [Family::Seal, Family::Record, Family::Team];

/// What a subject's first entry settles.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Opening {
    pub subject: Digest,
    pub family: Family,
    /// That entry's index.
    pub first: u64,
    pub author: Owner,
    /// Stands for a seal's dataset or a record's seal; zeros if it has none.
    pub about: [u8; 16],
}

/// Who may write to a seal, and how often they said they would.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Owner {
    pub key: PublicKey,
    pub planned: u64,
    pub team: Option<Digest>,
}

/// What decides the next entry of a history.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Subject {
    pub slot: u64,
    pub latest: u64,
    /// A seal's attempts, a record's events, or a team's rosters.
    pub count: u64,
    /// A validator's code for its latest verdict or its state.
    pub status: u8,
}

/// A seal's starts and supersessions, by which its latest attempt is found however many they are.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Asides {
    /// The index of the last of them.
    latest: Option<u64>,
    /// The entry before the unbroken run of them that ends there.
    follow: u64,
    pub superseded: bool,
}

impl Asides {
    /// The index of the seal's latest attempt, or with none of the seal itself.
    pub(crate) fn last_attempt(&self, seal: &Subject) -> u64 {
        if self.latest == Some(seal.latest) { self.follow } else { seal.latest }
    }
}

impl View<'_> {
    pub(crate) fn asides(&mut self, slot: u64) -> Result<Asides> {
        let mut bytes = self.get(Table::Asides.key(slot))?;
        if bytes.is_empty() {
            return Ok(Asides::default());
        }
        let (latest, follow) = (Some(bytes.get_u64()), bytes.get_u64());
        Ok(Asides { latest, follow, superseded: bytes.get_u8() == 1 })
    }

    /// Takes note of a start or a supersession at `index`, which follows the seal's latest entry.
    pub(crate) fn set_aside(&mut self, seal: &Subject, index: u64, replaces: bool) -> Result<()> {
        let known = self.asides(seal.slot)?;
        let indexes = [index, known.last_attempt(seal)].map(u64::to_be_bytes);
        let superseded = u8::from(known.superseded || replaces);
        self.set(Table::Asides.key(seal.slot), &[indexes.as_flattened(), &[superseded]].concat());
        Ok(())
    }

    /// The index of the entry that logged a document.
    pub(crate) fn logged(&mut self, digest: &Digest) -> Result<Option<u64>> {
        Ok(match self.filed_as(digest)? {
            Some(Filed::Subject { slot }) => Some(self.opening(slot)?.first),
            Some(Filed::Entry { index }) => Some(index),
            None => None,
        })
    }

    /// For a document that opens no history.
    pub(crate) fn set_logged(&mut self, digest: &Digest, index: u64) {
        self.file(self.document_label(digest), index << 1);
    }

    pub(crate) fn subject(&mut self, digest: &Digest) -> Result<Option<Subject>> {
        match self.filed_as(digest)? {
            Some(Filed::Subject { slot }) => self.subject_at(slot).map(Some),
            _ => Ok(None),
        }
    }

    /// A subject that is a seal, with its owner. A record's own rules say who may sign.
    pub(crate) fn seal(&mut self, seal: &Digest) -> Result<Option<(Subject, Owner)>> {
        let Some(subject) = self.subject(seal)? else { return Ok(None) };
        let Opening { family, author, .. } = self.opening(subject.slot)?;
        Ok((family == Family::Seal).then_some((subject, author)))
    }

    pub(crate) fn subject_at(&mut self, slot: u64) -> Result<Subject> {
        let key = Table::States.key(slot / STATES_PER_ROW);
        let mut bytes = &self.item::<STATE_BYTES>(key, slot % STATES_PER_ROW)?[..];
        Ok(Subject {
            slot,
            latest: bytes.get_u64(),
            count: bytes.get_u64(),
            status: bytes.get_u8(),
        })
    }

    pub(crate) fn set_subject(&mut self, subject: &Subject) -> Result<()> {
        let key = Table::States.key(subject.slot / STATES_PER_ROW);
        let mut bytes = &mut self.item_mut::<STATE_BYTES>(key, subject.slot % STATES_PER_ROW)?[..];
        bytes.put_u64(subject.latest);
        bytes.put_u64(subject.count);
        bytes.put_u8(subject.status);
        Ok(())
    }

    pub(crate) fn opening(&mut self, slot: u64) -> Result<Opening> {
        let mut bytes = &self.opening_bytes(slot)?[..];
        let subject = Digest(array(&mut bytes));
        let family = bytes.get_u8();
        let family =
            FAMILIES.into_iter().find(|it| *it as u8 == family).ok_or_else(inconsistent)?;
        let (first, key, planned) =
            (bytes.get_u64(), PublicKey(array(&mut bytes)), bytes.get_u64());
        let team = Some(Digest(array(&mut bytes))).filter(|it| it.0 != [0; 32]);
        let author = Owner { key, planned, team };
        Ok(Opening { subject, family, first, author, about: array(&mut bytes) })
    }

    /// Gives a new subject the next slot.
    pub(crate) fn open(&mut self, slot: u64, opening: &Opening) -> Result<()> {
        let &Opening { subject, family, first, author, about } = opening;
        self.file(self.document_label(&subject), slot << 1 | 1);
        let parts = [
            &subject.0[..],
            &[family as u8],
            &first.to_be_bytes(),
            &author.key.0,
            &author.planned.to_be_bytes(),
            &author.team.map_or([0; 32], |it| it.0),
            &about,
        ];
        self.append(Table::Openings.key(slot / OPENINGS_PER_ROW), &parts)
    }

    /// A leaf of the tally tree.
    pub(crate) fn tally_leaf(&mut self, slot: u64) -> Result<Hash> {
        let subject = Digest(array(&mut &self.opening_bytes(slot)?[..]));
        Ok(Tally::slot(&subject, self.subject_at(slot)?.latest))
    }

    fn opening_bytes(&mut self, slot: u64) -> Result<&[u8; OPENING_BYTES]> {
        self.item(Table::Openings.key(slot / OPENINGS_PER_ROW), slot % OPENINGS_PER_ROW)
    }

    fn filed_as(&mut self, digest: &Digest) -> Result<Option<Filed>> {
        let decode = |number: u64| match number & 1 {
            0 => Filed::Entry { index: number >> 1 },
            _ => Filed::Subject { slot: number >> 1 },
        };
        Ok(self.find(self.document_label(digest))?.map(decode))
    }

    fn document_label(&self, digest: &Digest) -> Label {
        self.secret_label(Shelf::Documents, &[&digest.0])
    }
}

/// What a digest leads to. The number's last bit tells which.
enum Filed {
    Subject { slot: u64 },
    Entry { index: u64 },
}

fn array<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let mut array = [0; N];
    bytes.copy_to_slice(&mut array);
    array
}
