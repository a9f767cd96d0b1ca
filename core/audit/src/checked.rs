//! What can be checked of one entry alone. It is nearly all of an audit's work.

use plimsoll_canon::{Canonical, Digest};
use plimsoll_prereg::Body;
use plimsoll_receipt::{Roster, Step};
use plimsoll_tlog::{Entry, Family, Leaf};

/// A leaf, and what its document came to.
pub struct Checked {
    pub(crate) leaf: Option<Leaf>,
    /// An event's is judged with its record.
    pub(crate) document: Result<Option<Read>, String>,
}

pub(crate) enum Read {
    Signed(Body),
    Roster(Roster),
}

impl Checked {
    /// Reads a leaf, and checks the document that `fetch` gives for it, if it should have one.
    pub fn new<E>(
        index: u64,
        leaf: &[u8],
        fetch: impl FnOnce(Digest) -> Result<Option<Vec<u8>>, E>,
    ) -> Result<Self, E> {
        let leaf = Leaf::parse(leaf).ok();
        let document = match &leaf {
            Some(leaf @ Leaf::Entry(entry)) if leaf.document().is_some() => {
                document(index, entry, fetch(entry.digest)?.as_deref())
            }
            _ => Ok(None),
        };
        Ok(Self { leaf, document })
    }
}

fn document(index: u64, entry: &Entry, bytes: Option<&[u8]>) -> Result<Option<Read>, String> {
    let bytes = bytes.ok_or_else(|| format!("the document of entry {index} is missing"))?;
    if Digest::of(&[bytes]) != entry.digest {
        return Err(format!("the document of entry {index} does not have its digest"));
    }
    let value = Canonical::json_of(bytes)
        .map_err(|error| format!("the document of entry {index}: {error}"))?;
    let step = Step { index, entry: entry.clone(), document: Some(&value) };
    Ok(match entry.action.family() {
        Family::Seal => step.signed()?.map(|document| Read::Signed(document.into_parts().0)),
        Family::Team => Some(Read::Roster(step.roster()?)),
        Family::Record => None,
    })
}
