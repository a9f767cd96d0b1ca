//! `SubmitStream`: checks run on every core, while logging and replies keep the requests' order.
//!
//! A stream stops reading while too much is being checked, or too many replies are owed. Each stream
//! has its own two allowances, so a client that does not read holds back only itself.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, future::join_all, stream};
use plimsoll_proto::v1::{self, Refusal};
use plimsoll_service::{Allowance, RequestId, monitor::count_refusal};
use prost::Message;
use rayon::prelude::*;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::unconstrained,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

use crate::{
    access::Caller,
    check,
    faults::panicked,
    link::WhenFull,
    submit::{INLINE_BYTES, Prepared, Validator},
};

/// The most requests that are checked together. They reach the ledger together, and share a commit.
const CHUNK: usize = 256;
/// Enough that one is being checked while others wait for a seal or for the queue.
const CHUNKS: usize = 4;
/// Fewer requests are not worth another core.
const SHARE: usize = 8;
const CHECKING_BYTES: u32 = 1 << 20;
const OWED_BYTES: u32 = 4 << 20;
/// About what a reply takes, with its proof and its checkpoint.
const REPLY_BYTES: usize = 2 << 10;

/// A refusal answers one request; a status ends the stream.
type Step<T> = Result<Result<T, Refusal>, Status>;

pub(crate) fn answer(
    validator: Arc<Validator>,
    caller: Caller,
    requests: Streaming<v1::SubmitStreamRequest>,
    shutdown: CancellationToken,
) -> impl Stream<Item = Result<v1::SubmitStreamResponse, Status>> {
    let (owed, sent) = mpsc::unbounded_channel();
    let sender = Arc::clone(&validator);
    let forward = async move {
        let [checking, owing] = [CHECKING_BYTES, OWED_BYTES].map(Allowance::new);
        let requests = caller.clone().while_allowed(requests);
        let admitted = requests.take_until(shutdown.cancelled()).then(move |request| {
            let room = checking.take(request.as_ref().map_or(0, Message::encoded_len));
            let caller = caller.clone();
            async move { (caller.pace().await.map_err(Status::from).and(request), room.await) }
        });
        let chunks = admitted
            .ready_chunks(CHUNK)
            .map(|chunk| {
                tokio::spawn(RequestId::keep(
                    RequestId::current(),
                    prepare(Arc::clone(&sender), chunk),
                ))
            })
            .buffered(CHUNKS);
        let steps = chunks.flat_map(|chunk| {
            let chunk = chunk.map_err(|_| panicked()).flatten();
            stream::iter(chunk.unwrap_or_else(|refusal| vec![(Err(refusal.into()), None)]))
        });
        let mut steps = std::pin::pin!(steps);
        while let Some((step, _checking)) = steps.next().await {
            let sent = match step {
                Ok(Ok(prepared)) => Ok(sender.send(prepared, WhenFull::Wait).await),
                Ok(Err(refusal)) => Ok(Err(refusal)),
                Err(status) => Err(status),
            };
            let refusal = sent.as_ref().ok().and_then(|it| it.as_ref().err());
            let room = owing.take(REPLY_BYTES + refusal.map_or(0, Message::encoded_len)).await;
            let ends = sent.is_err();
            if owed.send((sent, Some(room))).is_err() || ends {
                return;
            }
        }
        if shutdown.is_cancelled() {
            let status = Status::unavailable(
                "the validator is shutting down; send unanswered requests again",
            );
            owed.send((Err(status), None)).ok();
        }
    };
    // tokio's budget for one turn of a task would cut each chunk short.
    tokio::spawn(RequestId::keep(RequestId::current(), unconstrained(forward)));
    UnboundedReceiverStream::new(sent).then(move |(step, room): (Step<_>, _)| {
        let validator = Arc::clone(&validator);
        async move {
            let answer = match step? {
                Ok(sent) => validator.reply(sent).await,
                Err(refusal) => Err(refusal),
            };
            drop(room);
            Ok(answer.inspect_err(crate::grpc::note).inspect_err(count_refusal).into())
        }
    })
}

async fn prepare(
    validator: Arc<Validator>,
    chunk: Vec<(Result<v1::SubmitStreamRequest, Status>, OwnedSemaphorePermit)>,
) -> Result<Vec<(Step<Prepared>, Option<OwnedSemaphorePermit>)>, Refusal> {
    let size: usize = chunk.iter().map(|(_, room)| room.num_permits()).sum();
    let check = |(request, room): (Result<v1::SubmitStreamRequest, _>, _)| {
        (request.map(|it| check::submission(&it.into())), room)
    };
    let checked: Vec<_> = if size <= INLINE_BYTES {
        chunk.into_iter().map(check).collect()
    } else {
        let all = move || chunk.into_par_iter().with_min_len(SHARE).map(check).collect();
        validator.off_thread(all).await?
    };
    let prepare = async |(checked, room)| match checked {
        Ok(Ok(checked)) => (Ok(validator.prepare(checked).await), Some(room)),
        Ok(Err(refusal)) => (Ok(Err(refusal)), Some(room)),
        Err(status) => (Err(status), Some(room)),
    };
    Ok(join_all(checked.into_iter().map(prepare)).await)
}
