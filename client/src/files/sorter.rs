//! Sorts byte strings in bounded memory, spilling sorted runs to nameless temporary files.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use anyhow::{Context, Result};
use rayon::prelude::*;

const RUN_BUFFER_BYTES: usize = 256 << 10;
/// Past this the memory is reserved at once, as growing by steps would copy it and touch it twice.
const SMALL_BYTES: usize = 1 << 20;
/// How many times items that tie get a new lead, before they are compared whole.
const LEADS: u8 = 8;
/// So few items are compared whole at once.
const FEW_ITEMS: usize = 8;
/// Fewer items than this are not worth a second core.
const MANY_ITEMS: usize = 1 << 14;
const SPILL_FAILED: &str = "cannot sort on disk; set TMPDIR to a folder with room";

pub(crate) struct Sorter {
    memory: usize,
    bytes: Vec<u8>,
    items: Vec<Item>,
    runs: Vec<File>,
}

#[derive(Clone, Copy)]
struct Item {
    /// The next bytes in which items can differ. Comparing these costs no cache miss.
    lead: u64,
    start: u32,
    end: u32,
}

impl Item {
    fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

impl Sorter {
    /// Keeps about `memory` bytes, well under 4 GiB, before it spills.
    pub(crate) fn new(memory: usize) -> Self {
        Self { memory, bytes: Vec::new(), items: Vec::new(), runs: Vec::new() }
    }

    /// Adds the concatenation of `parts`.
    #[inline]
    pub(crate) fn push(&mut self, parts: &[&[u8]]) -> Result<()> {
        if self.bytes.len() + self.items.len() * size_of::<Item>() > self.memory {
            self.spill().context(SPILL_FAILED)?;
        }
        let room = self.bytes.capacity() - self.bytes.len();
        if self.bytes.len() > SMALL_BYTES
            && self.bytes.capacity() < self.memory
            && room < parts.iter().map(|it| it.len()).sum()
        {
            self.bytes.try_reserve_exact(self.memory).ok();
        }
        let start = self.bytes.len().try_into()?;
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
        self.items.push(Item { lead: 0, start, end: self.bytes.len().try_into()? });
        Ok(())
    }

    /// Passes every item to `visit`, in ascending order.
    pub(crate) fn finish(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        sort(&mut self.items, &self.bytes, 0, LEADS);
        let mut kept = self.items.iter().map(|item| item.of(&self.bytes)).peekable();
        let mut runs: Vec<_> =
            self.runs.iter().map(|run| BufReader::with_capacity(RUN_BUFFER_BYTES, run)).collect();
        let mut heads = BinaryHeap::new();
        for (number, run) in runs.iter_mut().enumerate() {
            let mut head = Vec::new();
            if read_item(run, &mut head).context(SPILL_FAILED)? {
                heads.push(Reverse((head, number)));
            }
        }
        while let Some(mut least) = heads.peek_mut() {
            let Reverse((head, number)) = &mut *least;
            while let Some(item) = kept.next_if(|item| *item <= &head[..]) {
                visit(item)?;
            }
            visit(head)?;
            if !read_item(&mut runs[*number], head).context(SPILL_FAILED)? {
                PeekMut::pop(least);
            }
        }
        kept.try_for_each(visit)
    }

    fn spill(&mut self) -> io::Result<()> {
        sort(&mut self.items, &self.bytes, 0, LEADS);
        let mut run = BufWriter::with_capacity(RUN_BUFFER_BYTES, tempfile::tempfile()?);
        for item in self.items.drain(..) {
            run.write_all(&(item.end - item.start).to_le_bytes())?;
            run.write_all(item.of(&self.bytes))?;
        }
        self.bytes.clear();
        let mut run = run.into_inner()?;
        run.rewind()?;
        self.runs.push(run);
        Ok(())
    }
}

/// Sorts items that agree in their first `depth` bytes, or end before.
fn sort(items: &mut [Item], bytes: &[u8], depth: usize, leads: u8) {
    if items.len() <= FEW_ITEMS || leads == 0 {
        return items.sort_unstable_by_key(|item| item.of(bytes));
    }
    let rest = |item: &Item| item.of(bytes).get(depth..).unwrap_or_default();
    let mut shared = rest(&items[0]);
    for rest in items.iter().map(rest) {
        if shared.is_empty() {
            break;
        } else if !rest.starts_with(shared) {
            shared = &shared[..shared.iter().zip(rest).take_while(|(a, b)| a == b).count()];
        }
    }
    for item in &mut *items {
        let rest = &rest(item)[shared.len()..];
        item.lead = u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
            std::array::from_fn(|position| rest.get(position).copied().unwrap_or(0))
        }));
    }
    let depth = depth + shared.len() + size_of::<u64>();
    let (tie, settle) =
        (|a: &Item, b: &Item| a.lead == b.lead, |ties: &mut _| sort(ties, bytes, depth, leads - 1));
    if items.len() < MANY_ITEMS {
        sort_by_lead(items, 1);
        items.chunk_by_mut(tie).filter(|ties| ties.len() > 1).for_each(settle);
    } else {
        sort_by_lead(items, rayon::current_num_threads());
        items.par_chunk_by_mut(tie).filter(|ties| ties.len() > 1).for_each(settle);
    }
}

/// The standard library's sort is twice as quick as rayon's, so each core is given a part of its own.
fn sort_by_lead(items: &mut [Item], cores: usize) {
    if cores == 1 || items.len() < MANY_ITEMS {
        return items.sort_unstable_by_key(|item| item.lead);
    }
    let (low, _, high) = items.select_nth_unstable_by_key(items.len() / 2, |item| item.lead);
    rayon::join(|| sort_by_lead(low, cores / 2), || sort_by_lead(high, cores.div_ceil(2)));
}

fn read_item(run: &mut BufReader<&File>, item: &mut Vec<u8>) -> io::Result<bool> {
    if run.fill_buf()?.is_empty() {
        return Ok(false);
    }
    let mut length = [0; 4];
    run.read_exact(&mut length)?;
    item.resize(u32::from_le_bytes(length) as usize, 0);
    run.read_exact(item).map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_the_same_with_any_amount_of_memory() {
        let mut random = fastrand::Rng::with_seed(5);
        let item = |_| {
            let parts = [&b"\0"[..], b"\x01", b"a", &[0; 8], b"more than one lead"];
            let rest =
                (0..random.usize(..14)).map(|_| parts[random.usize(..5).max(random.usize(..5))]);
            [&b"shared"[..]].into_iter().chain(rest).flatten().copied().collect()
        };
        let items: Vec<Vec<u8>> = (0..40_000).map(item).collect();
        let mut expected = items.clone();
        expected.sort();
        for memory in [20_000, 2 << 20, 8 << 20] {
            let (mut sorter, mut found) = (Sorter::new(memory), Vec::new());
            for item in &items {
                sorter.push(&[item]).unwrap();
            }
            assert_eq!(sorter.runs.is_empty(), memory == 8 << 20);
            let collect = |item: &[u8]| {
                found.push(item.to_vec());
                Ok(())
            };
            sorter.finish(collect).unwrap();
            assert_eq!(found, expected);
        }
    }
}
