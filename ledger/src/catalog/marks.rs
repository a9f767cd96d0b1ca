//! Rules out most subjects before a search reads them.
//!
//! Slots come in spans of 32 blocks. When a span is full, each mark that occurs in it is filed once,
//! with a bit for each block that has it. A mark is up to three bytes in a row of a name or a model, or an
//! author, a team, a dataset or a family. A status changes, so each span counts those instead.

use std::iter::Peekable;

use foldhash::HashMap;
use itertools::Itertools;
use plimsoll_canon::{Digest, PublicKey};
use plimsoll_tlog::Family;

use super::{BLOCK, Short, texts};
use crate::{
    error::Result,
    index::{Index, Key, Label, Shelf, Table, View},
    subjects::Subject,
};

const BLOCKS: u32 = u32::BITS;
const SPAN: u64 = BLOCKS as u64 * BLOCK;
const SPANS_PER_ROW: u64 = 32;
/// Statuses that are this far apart share a count, of two bytes.
const STATUSES: usize = 16;
/// The most bytes of a text in one mark.
const PIECE: usize = 3;
/// More would cost a search more reading than they save.
const MOST_MARKS: usize = 24;

/// What a subject has, or what a search wants. An empty text and `None` have no marks.
pub(super) struct Traits<'a> {
    pub family: Option<Family>,
    pub author: Option<PublicKey>,
    pub team: Option<Digest>,
    pub about: Option<Short>,
    pub texts: [&'a [u8]; 2],
}

impl Traits<'_> {
    /// Takes no piece of a text under `shortest` bytes, unless that is the whole text.
    fn each_mark(&self, shortest: usize, mut take: impl FnMut(Label)) {
        let mut mark = |kind: u8, what: &[u8]| {
            let (mut name, length) = ([0; 15], what.len().min(14));
            name[0] = kind;
            name[1..=length].copy_from_slice(&what[..length]);
            take(Shelf::Marks.label(&name));
        };
        self.family.inspect(|it| mark(b'f', &[*it as u8]));
        self.author.inspect(|it| mark(b'k', &it.0));
        self.team.inspect(|it| mark(b't', &it.0));
        self.about.inspect(|it| mark(b'a', it));
        for (kind, text) in [b'n', b'm'].into_iter().zip(self.texts) {
            let lengths = text.len().clamp(1, shortest)..=PIECE;
            lengths.flat_map(|it| text.windows(it)).for_each(|piece| mark(kind, piece));
        }
    }
}

/// Takes note of a new subject, whose opening and texts are in the view.
pub(super) fn add(view: &mut View<'_>, slot: u64) -> Result<()> {
    count(view, slot, 0, 1)?;
    if !(slot + 1).is_multiple_of(SPAN) {
        return Ok(());
    }
    let (span, mut marks) = (slot / SPAN, HashMap::<Label, u64>::default());
    for slot in span * SPAN..=slot {
        let (opening, bit) = (view.opening(slot)?, 1 << (slot % SPAN / BLOCK));
        let traits = Traits {
            family: Some(opening.family),
            author: Some(opening.author.key),
            team: opening.author.team,
            about: Some(opening.about),
            texts: texts(view, slot)?,
        };
        traits.each_mark(1, |mark| *marks.entry(mark).or_default() |= bit);
    }
    for (mark, blocks) in marks {
        view.file(mark, span << BLOCKS | blocks);
    }
    Ok(())
}

/// Gives a subject the status in an entry's label, if that has one.
pub(crate) fn set_status(view: &mut View<'_>, subject: &mut Subject, label: &[u8]) -> Result<()> {
    if let Some(&status) = label.first().filter(|it| ![0, subject.status].contains(it)) {
        count(view, subject.slot, std::mem::replace(&mut subject.status, status), -1)?;
        count(view, subject.slot, status, 1)?;
    }
    Ok(())
}

fn count(view: &mut View<'_>, slot: u64, status: u8, change: i16) -> Result<()> {
    let (key, item) = counts(slot / SPAN);
    let counts = view.item_mut::<{ 2 * STATUSES }>(key, item)?.as_chunks_mut().0;
    let count = &mut counts[usize::from(status) % STATUSES];
    *count = (i16::from_be_bytes(*count) + change).to_be_bytes();
    Ok(())
}

fn counts(span: u64) -> (Key, u64) {
    (Table::Statuses.key(span / SPANS_PER_ROW), span % SPANS_PER_ROW)
}

/// The slots below `before` that may have these traits and this status, from the newest back. The log
/// has `subjects`, and status 0 stands for any.
pub(super) fn candidates<'a>(
    index: &'a Index,
    wanted: &Traits<'_>,
    status: u8,
    before: u64,
    subjects: u64,
) -> impl Iterator<Item = Result<u64>> + use<'a> {
    let (spans, mut marks) = (before.div_ceil(SPAN), Vec::new());
    wanted.each_mark(PIECE, |mark| marks.push(mark));
    let step = marks.len().div_ceil(MOST_MARKS).max(1);
    let filed = |mark| index.filed(mark, spans << BLOCKS).peekable();
    let mut lists = marks.into_iter().step_by(step).unique().map(filed).collect_vec();
    let mut view = index.view();
    let mut blocks_of = move |span: u64| -> Result<u64> {
        let mut blocks = u64::from(u32::MAX);
        if span < subjects / SPAN {
            for list in &mut lists {
                if blocks != 0 {
                    blocks &= seek(list, span)?;
                }
            }
        }
        if blocks != 0 && status != 0 {
            let (key, item) = counts(span);
            let counts = view.item::<{ 2 * STATUSES }>(key, item)?.as_chunks::<2>().0;
            blocks *= u64::from(counts[usize::from(status) % STATUSES] != [0; 2]);
        }
        Ok(blocks)
    };
    let slots = move |span: u64, blocks: u64| {
        let blocks = (0..BLOCKS.into()).rev().filter(move |block: &u64| blocks >> block & 1 == 1);
        let starts = blocks.map(move |block| span * SPAN + block * BLOCK);
        starts.flat_map(move |start| (start..before.min(start + BLOCK)).rev())
    };
    let spans = (0..spans).rev().map(move |span| Ok((span, blocks_of(span)?)));
    spans.filter_ok(|it| it.1 != 0).map_ok(move |(span, blocks)| slots(span, blocks)).flatten_ok()
}

/// Moves a mark's list on to `span`, and gives the blocks of that which have the mark.
fn seek(list: &mut Peekable<impl Iterator<Item = Result<u64>>>, span: u64) -> Result<u64> {
    while let Some(filed) = list.next_if(|it| !it.as_ref().is_ok_and(|it| it >> BLOCKS < span)) {
        let filed = filed?;
        if filed >> BLOCKS == span {
            return Ok(filed);
        }
    }
    Ok(0)
}
