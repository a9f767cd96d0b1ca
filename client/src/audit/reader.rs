//! Reads a log's entries with their documents, on many threads, and feeds them to the replay in order.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use plimsoll_audit::{Checked, Fault, FaultKind, HistoryEntry, Replay, check_records};
use plimsoll_canon::Digest;
use plimsoll_service::{Source, document_path};
use plimsoll_tlog::{
    Action, Hash, Layer, Leaf, TILE_WIDTH, Tile, TileError, TiledLog, Tiles, TreeHead,
};
use quick_cache::sync::Cache;
use rayon::prelude::*;

use super::{MAX_FAULTS, mirror::Mirror, progress};
use crate::{Error, files};

/// The bundles of one window, for each thread.
const BUNDLES_PER_THREAD: usize = 4;
const CACHED_BUNDLES: usize = 256;
const SAVE_EVERY: Duration = Duration::from_secs(30);
const MENTION_EVERY: Duration = Duration::from_secs(5);

pub(super) type Read<T> = Result<T, TileError<Error>>;

/// A source whose failures are this crate's, as those of the mirror and the home are.
pub(super) struct Files<'a>(pub &'a Source);

impl Tiles for Files<'_> {
    type Error = Error;

    fn fetch(&self, tile: Tile) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.0.fetch(tile)?)
    }
}

pub(super) struct Reader<'a> {
    pub log: &'a TiledLog<Files<'a>>,
    pub source: &'a Source,
    pub mirror: Option<&'a Mirror>,
    /// Where to save how far the log is clean.
    pub progress_file: Option<&'a Path>,
    /// A validator has bundles of documents, and a static copy does not.
    pub has_document_bundles: AtomicBool,
    /// Whether the source failed to give the bytes of some digest.
    pub lacks_a_document: AtomicBool,
}

impl Reader<'_> {
    /// Replays the rest of the log. It gives up early if the faults are too many.
    pub(super) fn replay(&self, replay: &mut Replay, faults: &mut Vec<Fault>) -> Read<()> {
        let (size, start) = (self.log.head().size, replay.counts().entries);
        let bar = files::bar("Auditing", size).with_position(start);
        let (mut saved, mut mentioned) = (Instant::now(), Instant::now());
        let bundles: Vec<_> =
            Layer::Entries.tiles(size, start / TILE_WIDTH).map(|tile| tile.index).collect();
        let check = |window: &[u64]| -> Vec<_> {
            window.par_iter().with_max_len(1).map(|it| self.check_bundle(*it, start)).collect()
        };
        let mut windows = bundles.chunks(BUNDLES_PER_THREAD * rayon::current_num_threads());
        let mut checked = windows.next().map(check);
        while let Some(window) = checked {
            let applied;
            (applied, checked) = rayon::join(
                || self.apply(window, replay, faults, &mut saved),
                || windows.next().map(check),
            );
            applied?;
            if faults.len() >= MAX_FAULTS {
                return Ok(());
            }
            bar.set_position(replay.counts().entries);
            if bar.is_hidden() && mentioned.elapsed() > MENTION_EVERY {
                files::mention(&format!("Audited {} of {size} entries.", replay.counts().entries));
                mentioned = Instant::now();
            }
        }
        if !replay.is_at_tally() {
            faults.push(Fault::new(FaultKind::Tally, "the checkpoint's last leaf is no tally"));
        }
        // A history can be followed only through sound links, and a mirror holds only sound documents.
        if faults.is_empty() {
            faults.extend(self.check_records(replay)?);
        }
        Ok(())
    }

    /// Replays checked bundles, and saves the progress if it was last `saved` long ago.
    fn apply(
        &self,
        bundles: Vec<Read<Vec<Checked>>>,
        replay: &mut Replay,
        faults: &mut Vec<Fault>,
        saved: &mut Instant,
    ) -> Read<()> {
        for bundle in bundles {
            for entry in bundle? {
                replay.apply(entry, faults);
                if replay.is_at_tally() && faults.is_empty() && saved.elapsed() > SAVE_EVERY {
                    self.save(replay)?;
                    *saved = Instant::now();
                }
            }
        }
        Ok(())
    }

    pub(super) fn save(&self, replay: &Replay) -> Read<()> {
        let Some(path) = self.progress_file else { return Ok(()) };
        let size = replay.counts().entries;
        let head = TreeHead { size, root: self.log.root_at(size)? };
        self.mirror
            .map_or(Ok(()), Mirror::sync)
            .and_then(|()| progress::save(path, head, replay))
            .map_err(TileError::Fetch)
    }

    /// The entries of one bundle, from `start` on.
    fn check_bundle(&self, bundle: u64, start: u64) -> Read<Vec<Checked>> {
        let (leaves, tile) = (self.log.leaves(bundle)?, self.log.tile(Layer::Entries, bundle));
        let served = self.document_bundle(bundle);
        let documents = served
            .as_deref()
            .and_then(|it| Layer::Documents.items(it))
            .filter(|it| it.len() == leaves.len());
        let check = |(position, leaf): (usize, &Vec<u8>)| {
            let index = tile.range().start + position as u64;
            (index >= start).then(|| {
                Checked::new(index, leaf, |digest| {
                    self.document(digest, documents.as_ref().map(|it| it[position]))
                })
            })
        };
        // One request for each document is worth spreading; the work on a bundle of them is not.
        let grain = if documents.is_some() { leaves.len() } else { 1 };
        let checked = leaves
            .par_iter()
            .enumerate()
            .with_min_len(grain)
            .filter_map(check)
            .collect::<Result<_, Error>>();
        let mirrored = |checked| {
            if let Some(mirror) = self.mirror {
                let (mut entries, hashes) =
                    (Vec::new(), leaves.iter().flat_map(|leaf| Hash::leaf(leaf).0));
                for leaf in &leaves {
                    Layer::Entries.frame(leaf, &mut entries);
                }
                mirror.keep(&tile.to_string(), &entries)?;
                mirror.keep(
                    &self.log.tile(Layer::Hashes(0), bundle).to_string(),
                    &hashes.collect::<Vec<_>>(),
                )?;
            }
            Ok(checked)
        };
        checked.and_then(mirrored).map_err(TileError::Fetch)
    }

    /// These only save requests, so after any failure each document is asked for by its digest.
    fn document_bundle(&self, bundle: u64) -> Option<Vec<u8>> {
        let tile = Some(self.log.tile(Layer::Documents, bundle))
            .filter(|_| self.has_document_bundles.load(Ordering::Relaxed))?;
        let served = self.source.fetch(tile).ok().flatten();
        self.has_document_bundles.fetch_and(served.is_some(), Ordering::Relaxed);
        served
    }

    fn document(&self, digest: Digest, bundled: Option<&[u8]>) -> Result<Option<Vec<u8>>, Error> {
        let bytes =
            bundled.map_or_else(|| self.source.document(digest), |it| Ok(Some(it.to_vec())))?;
        match (bytes.as_ref().filter(|bytes| Digest::of(&[bytes]) == digest), self.mirror) {
            (None, _) => self.lacks_a_document.store(true, Ordering::Relaxed),
            (Some(bytes), Some(mirror)) => mirror.keep(&document_path(digest), bytes)?,
            (Some(_), None) => {}
        }
        Ok(bytes)
    }

    fn check_records(&self, replay: &mut Replay) -> Read<Vec<Fault>> {
        let bundles = Cache::new(CACHED_BUNDLES);
        let faults = replay.unchecked_records().into_par_iter().map(|(seal, records)| {
            let seal = seal.map(|latest| self.history(latest, &bundles)).transpose()?;
            let records: Vec<_> = records
                .into_iter()
                .map(|latest| self.history(latest, &bundles))
                .collect::<Read<_>>()?;
            Ok(check_records(seal.as_deref(), &records))
        });
        Ok(faults.collect::<Read<Vec<_>>>()?.concat())
    }

    /// Reads a history again, back from its latest entry. The replay has checked its links.
    fn history(
        &self,
        latest: u64,
        bundles: &Cache<u64, Arc<Vec<Vec<u8>>>>,
    ) -> Read<Vec<HistoryEntry>> {
        let (mut entries, mut next) = (Vec::new(), Some(latest));
        while let Some(index) = next {
            let leaves = bundles.get_or_insert_with(&(index / TILE_WIDTH), || {
                self.log.leaves(index / TILE_WIDTH).map(Arc::new)
            })?;
            let Ok(Leaf::Entry(entry)) = Leaf::parse(&leaves[usize::from(index.to_le_bytes()[0])])
            else {
                unreachable!("it was replayed")
            };
            next = entry.previous;
            entries.push((index, entry));
        }
        let with_documents = entries.into_par_iter().rev().map(|(index, entry)| {
            let document = if entry.action == Action::Supersession {
                None
            } else {
                self.source.document(entry.digest)?
            };
            Ok((index, entry, document))
        });
        with_documents.collect::<Result<_, Error>>().map_err(TileError::Fetch)
    }
}
