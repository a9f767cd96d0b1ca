//! Finding subjects. What a validator says about a document goes into its record's label:
//!
//! ```text
//! label = status (1)  [ exact name (16)  about (16)  planned  0x00  name  0x00  model ]
//! ```
//!
//! Only a seal or an event 0 has the part in brackets. `about` stands for a seal's dataset or a record's
//! seal. The two questions that clients ask all the time have shelves of their own. Any other `search`
//! goes through the subjects from the newest back, and skips those that their `marks` rule out.

mod marks;
mod search;

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_canon::{Digest, PublicKey};
use plimsoll_receipt::Summary;
use plimsoll_tlog::{Entry, Family};

pub(crate) use self::{marks::set_status, search::Query};
use crate::{
    error::Result,
    index::{Label, Shelf, Table, View, inconsistent},
    store::Store,
    subjects::{Opening, Owner},
    teams::Standing,
};

/// Slots whose texts share a row.
const BLOCK: u64 = 32;
const TEXT_BYTES: usize = 200;
/// Ends each text in a row. No UTF-8 holds it.
const END: u8 = 0xff;
const MAX_NAMESAKES: usize = 1000;

type Short = [u8; 16];

/// Hashed, so that no user can choose bytes that look like the journal's commit marker.
fn short(parts: &[&[u8]]) -> Short {
    *Digest::of(parts).0.first_chunk().expect("16 of 32 bytes")
}

fn folded(text: &str) -> String {
    text[..text.floor_char_boundary(TEXT_BYTES)].to_lowercase().replace('\0', " ")
}

/// The label of a seal, or of an event 0.
pub(crate) fn label(summary: &Summary) -> Vec<u8> {
    let Summary { name, model, about, planned, status } = summary;
    let named = short(&[name.as_bytes()]);
    let about = about.map(|it| short(&[&it.0])).unwrap_or_default();
    let texts = format!("{planned}\0{}\0{}", folded(name), folded(model));
    [&[*status][..], &named, &about, texts.as_bytes()].concat()
}

/// What such a label has after its status.
#[derive(Default)]
struct Labelled<'a> {
    named: Short,
    about: Short,
    planned: u64,
    text: &'a [u8],
}

impl<'a> Labelled<'a> {
    fn of(label: &'a [u8]) -> Result<Self> {
        let parse = || {
            let (named, rest) = label.get(1..)?.split_first_chunk()?;
            let (about, rest) = rest.split_first_chunk()?;
            let (planned, text) = str::from_utf8(rest).ok()?.split_once('\0')?;
            Some(Self {
                named: *named,
                about: *about,
                planned: planned.parse().ok()?,
                text: text.as_bytes(),
            })
        };
        parse().ok_or_else(inconsistent)
    }
}

/// Takes in the entry at `first`, which opens the history in `slot`.
pub(crate) fn add(
    view: &mut View<'_>,
    slot: u64,
    first: u64,
    entry: &Entry,
    label: &[u8],
) -> Result<()> {
    let (family, team) = (entry.action.family(), entry.action.team());
    let Labelled { named, about, planned, text } =
        if family == Family::Team { Labelled::default() } else { Labelled::of(label)? };
    let author = Owner { key: entry.key, planned, team };
    view.open(slot, &Opening { subject: entry.subject, family, first, author, about })?;
    if family == Family::Seal {
        for owner in [entry.key.0].into_iter().chain(team.map(|it| it.0)) {
            view.file(owned(view, Shelf::Names, &owner, &named), first);
            view.file(owned(view, Shelf::Groups, &owner, &about), slot);
        }
    } else if about != Short::default() {
        view.file(bound(view, &about), slot);
    }
    view.append(Table::Texts.key(slot / BLOCK), &[text, &[END]])?;
    marks::add(view, slot)
}

/// Where the seals of one author or team are filed, by their name or their dataset.
fn owned(view: &View<'_>, shelf: Shelf, owner: &[u8; 32], by: &Short) -> Label {
    view.secret_label(shelf, &[owner, by])
}

/// Where the records that are bound to one seal are filed.
fn bound(view: &View<'_>, seal: &Short) -> Label {
    view.secret_label(Shelf::Groups, &[seal])
}

/// A subject's name and model, in lower case.
fn texts<'v>(view: &'v mut View<'_>, slot: u64) -> Result<[&'v [u8]; 2]> {
    let row = view.get(Table::Texts.key(slot / BLOCK))?;
    let starts = [0].into_iter().chain(memchr::memchr_iter(END, row).map(|end| end + 1));
    let bounds = starts.tuple_windows().nth((slot % BLOCK) as usize);
    let text = bounds.map(|(start, next)| &row[start..next - 1]).ok_or_else(inconsistent)?;
    Ok(memchr::memchr(0, text).map_or([text, &[]], |at| [&text[..at], &text[at + 1..]]))
}

/// The newest seals of exactly this name that one author has signed, or that are of that author's team.
pub(crate) fn find_seals(store: &Store, author: &PublicKey, name: &str) -> Result<Vec<Digest>> {
    let (mut view, named) = (store.index.view(), short(&[name.as_bytes()]));
    let owners =
        Standing::of(&mut view, author)?.team().map(|it| it.0).into_iter().chain([author.0]);
    let filed = |owner: [u8; 32]| {
        store.index.filed(owned(&view, Shelf::Names, &owner, &named), u64::MAX).take(MAX_NAMESAKES)
    };
    let indexes: BTreeSet<u64> = owners.flat_map(filed).collect::<Result<_>>()?;
    let newest = indexes.into_iter().rev().take(MAX_NAMESAKES);
    newest.map(|index| Ok(store.leaf(&mut view, index)?.entry()?.digest)).collect()
}
