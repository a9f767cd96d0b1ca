//! A sorted file of postings, which is written once.
//!
//! ```text
//! run   = page*  fence*  filter
//! page  = up to 128 postings, each a label (16) and a number (8)
//! fence = a page's first posting, and its checksum (8)
//! ```
//!
//! Fences and filter are kept in memory, in about 2 bytes for each document. A look-up reads one page,
//! or none if the filter knows that the label is absent.

use std::{
    fs::File,
    io::{BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::{Buf, BufMut};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::{
    damaged,
    keys::{Label, Posting},
    unusable,
};
use crate::error::Result;

pub(super) const PREFIX: &str = "run.";
pub(super) const POSTING_BYTES: usize = 24;
const FENCE_BYTES: usize = POSTING_BYTES + 8;
const PAGE: usize = 128;
/// With five bits set for each, one absent label in 200 passes the filter.
const LABELS_PER_WORD: usize = 4;

/// What it takes to open a run, and to know it for the right one.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Description {
    pub id: u64,
    pub postings: usize,
    /// How many of them are in the filter.
    pub filtered: usize,
    /// Of the fences and the filter.
    checksum: u64,
}

pub(super) struct Run {
    pub description: Description,
    file: File,
    fences: Vec<(Posting, u64)>,
    filter: Vec<u64>,
}

impl Run {
    /// Writes and syncs sorted `postings`, of which `filtered` have labels for the filter.
    pub(super) fn create(
        folder: &Path,
        id: u64,
        postings: impl Iterator<Item = Result<Posting>>,
        filtered: usize,
    ) -> Result<Self> {
        let mut options = File::options();
        let file =
            options.read(true).write(true).create(true).truncate(true).open(path(folder, id))?;
        let mut writer = BufWriter::with_capacity(256 << 10, &file);
        let (mut fences, mut filter) = (Vec::new(), vec![0; words(filtered)]);
        let (mut bytes, mut count) = (Vec::new(), 0);
        for page in &postings.chunks(PAGE) {
            bytes.clear();
            for posting in page {
                let posting = posting?;
                put(&mut bytes, posting);
                if posting.0.is_filtered() {
                    let (word, bits) = probe(posting.0, filter.len());
                    filter[word] |= bits;
                }
                count += 1;
            }
            fences.push((take(&bytes), checksum(&bytes)));
            writer.write_all(&bytes)?;
        }
        bytes.clear();
        for &(first, checksum) in &fences {
            put(&mut bytes, first);
            bytes.put_u64(checksum);
        }
        bytes.extend(filter.iter().flat_map(|word| word.to_be_bytes()));
        writer.write_all(&bytes).and_then(|()| writer.flush())?;
        drop(writer);
        file.sync_data()?;
        let description = Description { id, postings: count, filtered, checksum: checksum(&bytes) };
        Ok(Self { description, file, fences, filter })
    }

    pub(super) fn open(folder: &Path, description: Description) -> Result<Self> {
        let Description { id, postings, filtered, checksum } = description;
        let file = File::open(path(folder, id)).map_err(unusable)?;
        let fences = postings.div_ceil(PAGE) * FENCE_BYTES;
        let start = (postings * POSTING_BYTES) as u64;
        let bytes = read_checked(&file, start, fences + words(filtered) * 8, checksum)?;
        let (fences, filter) = bytes.split_at(fences);
        let fence = |it: &[u8]| (take(it), (&it[POSTING_BYTES..]).get_u64());
        Ok(Self {
            description,
            file,
            fences: fences.chunks(FENCE_BYTES).map(fence).collect(),
            filter: filter.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect(),
        })
    }

    pub(super) fn may_have(&self, label: Label) -> bool {
        let (word, bits) = probe(label, self.filter.len());
        !label.is_filtered() || self.filter[word] & bits == bits
    }

    /// The numbers under `label` and below `before`, from the greatest down.
    pub(super) fn filed(
        self: Arc<Self>,
        label: Label,
        before: u64,
    ) -> impl Iterator<Item = Result<u64>> {
        let pages_below = |bound: Posting| self.fences.partition_point(|it| it.0 < bound);
        let pages = pages_below((label, 0)).saturating_sub(1)..pages_below((label, before));
        let numbers = move |page| {
            let bytes = self.page(page)?;
            let postings = bytes.as_chunks::<POSTING_BYTES>().0;
            let below = |bound: Posting| postings.partition_point(|it| take(it) < bound);
            let found = &postings[below((label, 0))..below((label, before))];
            Ok(found.iter().rev().map(|it| take(it).1).collect_vec())
        };
        pages.rev().map(numbers).flatten_ok()
    }

    /// All its postings, in order.
    pub(super) fn postings(&self) -> impl Iterator<Item = Result<Posting>> {
        let decode = |bytes: Vec<u8>| bytes.chunks(POSTING_BYTES).map(take).collect_vec();
        self.pages().map_ok(decode).flatten_ok()
    }

    pub(super) fn pages(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        (0..self.fences.len()).map(|page| self.page(page))
    }

    fn page(&self, page: usize) -> Result<Vec<u8>> {
        let postings = PAGE.min(self.description.postings - page * PAGE);
        let start = (page * PAGE * POSTING_BYTES) as u64;
        read_checked(&self.file, start, postings * POSTING_BYTES, self.fences[page].1)
    }
}

pub(super) fn path(folder: &Path, id: u64) -> PathBuf {
    folder.join(format!("{PREFIX}{id}"))
}

pub(super) fn checksum(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}

pub(super) fn read_checked(file: &File, start: u64, length: usize, sum: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, start).map_err(unusable)?;
    (checksum(&bytes) == sum).then_some(bytes).ok_or_else(damaged)
}

fn put(bytes: &mut Vec<u8>, (label, number): Posting) {
    bytes.put_u128(label.0);
    bytes.put_u64(number);
}

fn take(mut bytes: &[u8]) -> Posting {
    (Label(bytes.get_u128()), bytes.get_u64())
}

fn words(labels: usize) -> usize {
    labels / LABELS_PER_WORD + 1
}

/// A label's word of a Bloom filter, and its bits there. The label is a hash already.
fn probe(Label(label): Label, words: usize) -> (usize, u64) {
    let word = ((label << 8 >> 64) * words as u128) >> 64;
    let bits = (0..5).fold(0, |bits, nth| bits | 1 << (label >> (6 * nth) & 63));
    (word.try_into().expect("it is below `words`"), bits)
}
