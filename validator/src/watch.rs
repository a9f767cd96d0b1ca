//! `Watch`. The next run of entries is read only once the caller has taken the last, so a slow one
//! costs the same as a quick one, and misses nothing.

use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, stream};
use plimsoll_canon::Digest;
use plimsoll_proto::v1::{ProvenLeaf, ReadEntriesRequest, ReadEntriesResponse, WatchResponse};
use plimsoll_service::RequestId;
use plimsoll_tlog::{Leaf, TILE_WIDTH};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{faults::from_ledger, submit::Validator};

pub(crate) fn entries(
    validator: Arc<Validator>,
    start: u64,
    subject: Option<Digest>,
    shutdown: CancellationToken,
) -> impl Stream<Item = Result<WatchResponse, Status>> {
    let id = RequestId::current();
    let runs = stream::try_unfold(start, move |start| {
        let (mut ledger, shutdown) = (validator.ledger.clone(), shutdown.clone());
        let seen = Arc::clone(&validator.link.seen);
        RequestId::keep(id.clone(), async move {
            let request =
                ReadEntriesRequest { start, limit: TILE_WIDTH, documents: true, watch: true };
            let read = shutdown.run_until_cancelled(ledger.read_entries(request)).await;
            let read = read.ok_or_else(|| {
                Status::unavailable(
                    "the validator is shutting down; watch again from the next index",
                )
            })?;
            let ReadEntriesResponse { entries, checkpoint, .. } =
                read.map_err(from_ledger)?.into_inner();
            seen.note(&checkpoint.as_str().into());
            let next = start + entries.len() as u64;
            let is_wanted = move |it: &ProvenLeaf| matches!(Leaf::parse(&it.leaf), Ok(Leaf::Entry(entry)) if subject.is_none_or(|it| it == entry.subject));
            let wanted = entries.into_iter().filter(is_wanted).map(
                move |ProvenLeaf { index, leaf, proof, document }| {
                    Ok(WatchResponse {
                        index,
                        leaf,
                        proof,
                        document,
                        checkpoint: checkpoint.clone(),
                    })
                },
            );
            Ok::<_, Status>(Some((stream::iter(wanted), next)))
        })
    });
    runs.try_flatten()
}
