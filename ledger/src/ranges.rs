//! Runs of leaves, documents and hashes, from which a validator makes tiles, feeds those who watch, and
//! learns of seals.

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{
    ReadDocumentsResponse, ReadEntriesRequest, ReadEntriesResponse, StoredDocument,
};
use plimsoll_tlog::{Layer, TILE_WIDTH, Tile};

use crate::{
    error::Result,
    store::{Signed, Store, unless_damaged},
    tree::Tree,
};

/// A response stops growing here. A validator holds one for each reader, and has many more watchers.
pub(crate) const RESPONSE_BYTES: usize = 1 << 20;
const WATCH_BYTES: usize = 64 << 10;

pub(crate) fn entries(store: &Store, request: ReadEntriesRequest) -> Result<ReadEntriesResponse> {
    let Signed { head, checkpoint } = store.signed().clone();
    let (mut view, mut tiles) = (store.index.view(), store.index.view());
    let (mut prover, mut entries, mut bytes) =
        (Tree::Log.prover(&mut tiles, head.size), Vec::new(), 0);
    for index in
        request.start..head.size.min(request.start.saturating_add(request.limit.min(TILE_WIDTH)))
    {
        let mut entry = store.served(&mut view, index, request.documents)?;
        if request.watch {
            entry.proof = prover.inclusion(index)?.to_bytes().into();
        }
        bytes += entry.document.len() + entry.proof.len();
        entries.push(entry);
        if bytes >= if request.watch { WATCH_BYTES } else { RESPONSE_BYTES } {
            break;
        }
    }
    Ok(ReadEntriesResponse { entries, size: head.size, checkpoint })
}

/// One that is damaged does not keep the others from being read.
pub(crate) fn documents(store: &Store, digests: &[Digest]) -> Result<ReadDocumentsResponse> {
    let (mut documents, mut bytes) = (Vec::new(), 0);
    for digest in digests {
        documents.push(match unless_damaged(store.find_document(digest))? {
            Ok(found) => {
                let canonical = found.unwrap_or_default();
                bytes += canonical.len();
                StoredDocument { canonical: canonical.into(), refusal: None }
            }
            Err(refusal) => StoredDocument { refusal: Some(refusal), ..StoredDocument::default() },
        });
        if bytes >= RESPONSE_BYTES {
            break;
        }
    }
    Ok(ReadDocumentsResponse { documents })
}

/// `None` unless `tile` is one of hashes, all of which the log has.
pub(crate) fn hashes(store: &Store, tile: Tile) -> Result<Option<Vec<u8>>> {
    let Layer::Hashes(level) = tile.layer else { return Ok(None) };
    if tile.range().end > tile.layer.count(store.signed().head.size) {
        return Ok(None);
    }
    let mut view = store.index.view();
    let hashes = tile
        .range()
        .map(|index| Ok(Tree::Log.subtree(&mut view, level * TILE_WIDTH.ilog2(), index)?.0));
    Ok(Some(hashes.collect::<Result<Vec<_>>>()?.into_flattened()))
}
