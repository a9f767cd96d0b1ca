//! Sorts byte strings in bounded memory, spilling sorted runs to nameless temporary files.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use anyhow::{Context, Result};
use rayon::slice::ParallelSliceMut;

const RUN_BUFFER_BYTES: usize = 256 << 10;
const SPILL_FAILED: &str = "cannot sort on disk; set TMPDIR to a folder with room";

pub(crate) struct Sorter {
    memory: usize,
    bytes: Vec<u8>,
    items: Vec<Item>,
    runs: Vec<File>,
}

#[derive(Clone, Copy)]
struct Item {
    /// The first bytes in which items can differ. Most comparisons end here, without a cache miss.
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
    pub(crate) fn push(&mut self, parts: &[&[u8]]) -> Result<()> {
        if self.bytes.len() + self.items.len() * size_of::<Item>() > self.memory {
            self.spill().context(SPILL_FAILED)?;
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
        self.sort();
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

    fn sort(&mut self) {
        let Some(first) = self.items.first().map(|item| item.of(&self.bytes)) else { return };
        let bytes = &self.bytes;
        let shared = self.items.iter().fold(first.len(), |shared, item| {
            first[..shared].iter().zip(item.of(bytes)).take_while(|(a, b)| a == b).count()
        });
        for item in &mut self.items {
            let (rest, mut lead) = (&item.of(bytes)[shared..], [0; 8]);
            let length = rest.len().min(8);
            lead[..length].copy_from_slice(&rest[..length]);
            item.lead = u64::from_be_bytes(lead);
        }
        self.items.par_sort_unstable_by(|a, b| {
            a.lead.cmp(&b.lead).then_with(|| a.of(bytes).cmp(b.of(bytes)))
        });
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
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
            [b"shared".to_vec(), (0..random.usize(..12)).map(|_| random.u8(..3)).collect()].concat()
        };
        let items: Vec<Vec<u8>> = (0..3000).map(item).collect();
        let mut expected = items.clone();
        expected.sort();
        for memory in [1000, 50_000, 1 << 20] {
            let (mut sorter, mut found) = (Sorter::new(memory), Vec::new());
            for item in &items {
                sorter.push(&[item]).unwrap();
            }
            assert_eq!(sorter.runs.is_empty(), memory == 1 << 20);
            let collect = |item: &[u8]| {
                found.push(item.to_vec());
                Ok(())
            };
            sorter.finish(collect).unwrap();
            assert_eq!(found, expected);
        }
    }
}
