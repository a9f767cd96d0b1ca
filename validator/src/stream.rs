//! `SubmitStream`: checks run on every core, while logging and replies keep the requests' order.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, future::join_all, stream};
use plimsoll_proto::v1::{self, Refusal};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

use crate::{
    link::WhenFull,
    submit::{Prepared, Validator, cores, panicked},
};

/// Requests that one task checks.
const CHUNK: usize = 32;
/// Replies that may be owed before the stream stops reading.
const OWED: usize = 2048;

/// A refusal answers one request; a status ends the stream.
type Step<T> = Result<Result<T, Refusal>, Status>;

pub(crate) fn answer(
    validator: Arc<Validator>,
    requests: Streaming<v1::SubmitStreamRequest>,
    shutdown: CancellationToken,
) -> impl Stream<Item = Result<v1::SubmitStreamResponse, Status>> {
    let (owed, sent) = mpsc::channel(OWED);
    let sender = Arc::clone(&validator);
    tokio::spawn(async move {
        let chunks = requests.take_until(shutdown.cancelled()).ready_chunks(CHUNK);
        let checking = chunks
            .map(|chunk| tokio::spawn(prepare(Arc::clone(&sender), chunk)))
            .buffered(2 * cores());
        let steps = checking
            .flat_map(|chunk| stream::iter(chunk.unwrap_or_else(|_| vec![Err(panicked().into())])));
        let mut steps = std::pin::pin!(steps);
        while let Some(step) = steps.next().await {
            let ends = step.is_err();
            let sent = async {
                Ok(match step? {
                    Ok(prepared) => sender.send(prepared, WhenFull::Wait).await,
                    Err(refusal) => Err(refusal),
                })
            };
            if owed.send(sent.await).await.is_err() || ends {
                return;
            }
        }
        if shutdown.is_cancelled() {
            let status = Status::unavailable(
                "the validator is shutting down; send unanswered requests again",
            );
            owed.send(Err(status)).await.ok();
        }
    });
    ReceiverStream::new(sent).then(move |step: Step<_>| {
        let validator = Arc::clone(&validator);
        async move {
            let answer = match step? {
                Ok(sent) => validator.reply(sent).await,
                Err(refusal) => Err(refusal),
            };
            Ok(answer.inspect_err(crate::grpc::note).into())
        }
    })
}

async fn prepare(
    validator: Arc<Validator>,
    chunk: Vec<Result<v1::SubmitStreamRequest, Status>>,
) -> Vec<Step<Prepared>> {
    join_all(
        chunk.into_iter().map(|request| async { Ok(validator.prepare(request?.into()).await) }),
    )
    .await
}
