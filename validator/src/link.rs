//! The one stream to the ledger. Whatever is waiting goes out as one request, and answers come
//! back in order.
//!
//! When the stream breaks, all that was in flight is answered `UNAVAILABLE`. It may or may not be
//! logged; the client sends it again and finds out.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use plimsoll_proto::{
    MAX_APPEND_SUBMISSIONS,
    v1::{self, Refusal, registry_server::SERVICE_NAME},
};
use plimsoll_service::{Allowance, RequestId, monitor};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{LedgerClient, seen::Seen};

/// Bytes that may be waiting for the ledger, each submission counted with its overhead.
const QUEUE_BYTES: u32 = 32 << 20;
const OVERHEAD_BYTES: usize = 1024;
/// A request stops growing here, so that with one more record it stays under the ledger's limit.
const REQUEST_BYTES: usize = 1 << 20;
/// A commit costs as much as ten submissions. So below this many, a request waits for as long as each
/// turn of the other tasks adds to it. A validator with nothing else to do sends at once.
const GATHER: usize = 128;
/// Well within the time for which a ledger that has just started waits to hear from its validators.
const RECONNECT_AFTER: Duration = Duration::from_millis(100);

/// The ledger's decision, and the checkpoint that its proof leads to.
pub(crate) type Answer = (v1::Decision, Arc<str>);

/// An answer to come.
pub(crate) struct Ticket(oneshot::Receiver<Answer>);

impl Ticket {
    pub(crate) async fn answer(self) -> Result<Answer, Refusal> {
        let (mut decision, checkpoint) = self.0.await.map_err(|_| unavailable())?;
        decision.refusal.take().map_or(Ok((decision, checkpoint)), Err)
    }
}

pub(crate) fn unavailable() -> Refusal {
    Refusal::new(
        Code::Unavailable,
        "the ledger cannot be reached; it is safe to send the same request again",
    )
}

/// What to do when the queue is full.
#[derive(Clone, Copy)]
pub(crate) enum WhenFull {
    /// A stream slows its sender down.
    Wait,
    /// A lone call is refused, since any number of them could pile up.
    Refuse,
}

struct Waiting {
    submission: Box<v1::Submission>,
    caller: Caller,
}

struct Caller {
    reply: oneshot::Sender<Answer>,
    room: OwnedSemaphorePermit,
}

pub(crate) struct Link {
    queue: mpsc::UnboundedSender<Waiting>,
    room: Allowance,
    pub seen: Arc<Seen>,
}

impl Link {
    /// Keeps the stream open, and the registry's health up to date, until the link is dropped.
    pub(crate) async fn start(
        ledger: LedgerClient,
        health: HealthReporter,
        shutdown: CancellationToken,
    ) -> Self {
        health.set_service_status(SERVICE_NAME, ServingStatus::NotServing).await;
        let (queue, waiting) = mpsc::unbounded_channel();
        let seen = Arc::default();
        let room = Allowance::new(QUEUE_BYTES);
        tokio::spawn(shutdown.clone().run_until_cancelled_owned(room.clone().report()));
        tokio::spawn(keep_connected(ledger, waiting, Arc::clone(&seen), health, shutdown));
        Self { queue, room, seen }
    }

    /// Queues a submission behind all earlier ones.
    pub(crate) async fn send(
        &self,
        mut submission: Box<v1::Submission>,
        when_full: WhenFull,
    ) -> Result<Ticket, Refusal> {
        submission.request_id = RequestId::current().map(|id| id.to_string()).unwrap_or_default();
        let events: usize = submission.events.iter().map(|it| it.core.len() + OVERHEAD_BYTES).sum();
        let bytes = submission.canonical.len()
            + submission.name.len()
            + submission.model.len()
            + events
            + OVERHEAD_BYTES;
        let room = match when_full {
            WhenFull::Wait => Some(self.room.take(bytes).await),
            WhenFull::Refuse => self.room.try_take(bytes),
        };
        let full = || {
            Refusal::new(
                Code::ResourceExhausted,
                format!(
                    "the validator's queue of {} MiB for the ledger is full; try again shortly",
                    QUEUE_BYTES >> 20
                ),
            )
            .because(Refusal::OVERLOAD)
        };
        let (reply, answer) = oneshot::channel();
        let caller = Caller { reply, room: room.ok_or_else(full)? };
        self.queue.send(Waiting { submission, caller }).map_err(|_| unavailable())?;
        Ok(Ticket(answer))
    }
}

async fn keep_connected(
    mut ledger: LedgerClient,
    mut queue: mpsc::UnboundedReceiver<Waiting>,
    seen: Arc<Seen>,
    health: HealthReporter,
    shutdown: CancellationToken,
) {
    let set_connected = async |is_connected: bool| {
        let is_ready = is_connected && !shutdown.is_cancelled();
        let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        health.set_service_status(SERVICE_NAME, status).await;
        monitor::set_ready(is_ready);
    };
    let (mut first, mut reported) = (None, false);
    loop {
        let (requests, outgoing) = mpsc::unbounded_channel();
        requests.send(v1::AppendRequest { submissions: Vec::new(), seen: seen.checkpoints() }).ok();
        let failure = match ledger.append(UnboundedReceiverStream::new(outgoing)).await {
            Ok(responses) => {
                tracing::info!("connected to the ledger");
                reported = false;
                set_connected(true).await;
                let Err(failure) =
                    relay(first.take(), &mut queue, &requests, responses.into_inner(), &seen).await
                else {
                    return;
                };
                set_connected(false).await;
                failure
            }
            Err(failure) => failure,
        };
        if !std::mem::replace(&mut reported, true) {
            let cause = plimsoll_proto::root_cause(&failure);
            tracing::warn!(code = ?failure.code(), cause, "no connection to the ledger");
        }
        // Dropping a submission answers it. The next one is reason to try again at once.
        drop(first.take());
        while queue.try_recv().is_ok() {}
        match tokio::time::timeout(RECONNECT_AFTER, queue.recv()).await {
            Ok(None) => return,
            next => first = next.ok().flatten(),
        }
    }
}

/// Passes submissions and answers until the stream breaks or the link is dropped.
async fn relay(
    mut next: Option<Waiting>,
    queue: &mut mpsc::UnboundedReceiver<Waiting>,
    requests: &mpsc::UnboundedSender<v1::AppendRequest>,
    mut responses: Streaming<v1::AppendResponse>,
    seen: &Seen,
) -> Result<(), Status> {
    let ended = || Status::unavailable("the ledger ended the stream");
    // The stream's first request has no submissions.
    let mut in_flight = VecDeque::from([Vec::<Caller>::new()]);
    loop {
        let (mut submissions, mut callers, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some(Waiting { submission, caller }) = next.take() {
            bytes += caller.room.num_permits();
            submissions.push(*submission);
            callers.push(caller);
            if bytes < REQUEST_BYTES && submissions.len() < MAX_APPEND_SUBMISSIONS {
                if queue.is_empty() && submissions.len() < GATHER {
                    tokio::task::yield_now().await;
                }
                next = queue.try_recv().ok();
            }
        }
        if !callers.is_empty() {
            requests
                .send(v1::AppendRequest { submissions, seen: Vec::new() })
                .map_err(|_| ended())?;
            in_flight.push_back(callers);
        }
        tokio::select! {
            waiting = queue.recv() => match waiting {
                None => return Ok(()),
                waiting => next = waiting,
            },
            response = responses.message() => {
                let v1::AppendResponse { decisions, checkpoint } = response?.ok_or_else(ended)?;
                let callers = in_flight.pop_front().filter(|callers| callers.len() == decisions.len());
                let callers = callers.ok_or_else(|| Status::internal("the ledger's answer fits no request"))?;
                let checkpoint = Arc::from(checkpoint);
                seen.note(&checkpoint);
                for (caller, decision) in callers.into_iter().zip(decisions) {
                    caller.reply.send((decision, Arc::clone(&checkpoint))).ok();
                }
            }
        }
    }
}
