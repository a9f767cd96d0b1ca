//! One reader's or one batch's look at the index.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use plimsoll_canon::Digest;

use super::{
    Index, inconsistent,
    keys::{Key, Label, Posting, Shelf, Table},
};
use crate::{batch::Batch, error::Result};

/// Reads through to the index, keeps all that it has read, and keeps its own writes until [`Self::apply`].
pub(crate) struct View<'a> {
    index: &'a Index,
    values: HashMap<Key, Value>,
    found: HashMap<Label, Option<u64>>,
    filed: Vec<Posting>,
}

/// An absent key reads as no bytes.
struct Value {
    bytes: Vec<u8>,
    is_changed: bool,
}

impl<'a> View<'a> {
    pub(super) fn of(index: &'a Index) -> Self {
        Self { index, values: HashMap::default(), found: HashMap::default(), filed: Vec::new() }
    }

    pub(crate) fn get(&mut self, key: Key) -> Result<&[u8]> {
        Ok(&self.value(key)?.bytes)
    }

    /// With no bytes, removes the key.
    pub(crate) fn set(&mut self, key: Key, bytes: &[u8]) {
        self.values.insert(key, Value { bytes: bytes.to_vec(), is_changed: true });
    }

    /// Adds to the end of a value.
    pub(crate) fn append(&mut self, key: Key, parts: &[&[u8]]) -> Result<()> {
        let value = self.change(key)?;
        for part in parts {
            value.extend_from_slice(part);
        }
        Ok(())
    }

    /// Item `item` of a value that is a row of `N`-byte items.
    pub(crate) fn item<const N: usize>(&mut self, key: Key, item: u64) -> Result<&[u8; N]> {
        self.get(key)?.as_chunks().0.get(position(item)).ok_or_else(inconsistent)
    }

    /// The same, to be changed. The one after the last is appended, as zeros.
    pub(crate) fn item_mut<const N: usize>(&mut self, key: Key, item: u64) -> Result<&mut [u8; N]> {
        let row = self.change(key)?;
        if row.len() == position(item) * N {
            row.extend_from_slice(&[0; N]);
        }
        row.as_chunks_mut().0.get_mut(position(item)).ok_or_else(inconsistent)
    }

    /// The number under a label that has at most one.
    pub(crate) fn find(&mut self, label: Label) -> Result<Option<u64>> {
        Ok(match self.found.entry(label) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => *unknown.insert(self.index.find(label)?),
        })
    }

    pub(crate) fn file(&mut self, label: Label, number: u64) {
        if label.is_filtered() {
            self.found.insert(label, Some(number));
        }
        self.filed.push((label, number));
    }

    /// A label that stands for one or two `parts` alone, even if a user chose them.
    pub(crate) fn secret_label(&self, on: Shelf, parts: &[&[u8]]) -> Label {
        on.label(&self.secret_hash(parts))
    }

    /// The same for a key.
    pub(crate) fn secret_key(&self, table: Table, parts: &[&[u8]]) -> Key {
        table.key(u128::from_be_bytes(self.secret_hash(parts)))
    }

    /// Makes every change in one atomic step. They are those of `batch`, which is on disk.
    pub(crate) fn apply(&mut self, batch: &Batch) {
        let changed = self.values.iter_mut().filter_map(|(key, value)| {
            std::mem::take(&mut value.is_changed).then(|| (*key, value.bytes.clone()))
        });
        self.index.apply(batch, changed.collect(), std::mem::take(&mut self.filed))
    }

    fn secret_hash(&self, parts: &[&[u8]]) -> [u8; 16] {
        let mut all = [&self.index.shared.saved.secret[..], &[], &[]];
        all[1..=parts.len()].copy_from_slice(parts);
        *Digest::of(&all).0.first_chunk().expect("16 of 32 bytes")
    }

    fn change(&mut self, key: Key) -> Result<&mut Vec<u8>> {
        let value = self.value(key)?;
        value.is_changed = true;
        Ok(&mut value.bytes)
    }

    fn value(&mut self, key: Key) -> Result<&mut Value> {
        Ok(match self.values.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                unknown.insert(Value { bytes: self.index.get(key)?, is_changed: false })
            }
        })
    }
}

fn position(item: u64) -> usize {
    item.try_into().expect("a row is short")
}
