//! Admits each request, or refuses it by the name of a limit.
//!
//! A request keeps its place in its [`Lane`], and its share of the bytes, until the last piece of its
//! reply has been written. So a service's memory is bounded by its lanes, whatever its clients do.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, Request, header::CONTENT_TYPE, request::Parts},
    response::Response,
};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use plimsoll_proto::{MAX_REQUEST_BYTES, v1::Refusal};
use tokio::{
    sync::{OwnedSemaphorePermit as Permit, Semaphore},
    time::timeout,
};
use tonic::Code;
use tower::ServiceExt;

use crate::{
    Allowance, Door, Front,
    connection::{Call, Unread},
    visit::Visit,
};

/// What all requests together may take, beyond [`FREE_BYTES`] each.
const REQUESTS_BYTES: u32 = 32 << 20;
/// Large requests cannot crowd out those that are smaller than this.
const FREE_BYTES: usize = 16 << 10;
/// How long a request waits in a lane's queue.
const QUEUE_WAIT: Duration = Duration::from_secs(5);
/// A flag and a length come before each gRPC message.
const PREFIX_BYTES: usize = 5;

/// The limits on one kind of request.
#[derive(Debug, Clone, Copy)]
pub struct Lane {
    /// What a refusal calls these requests.
    pub name: &'static str,
    /// Their paths, as patterns that a path [`fits`].
    pub paths: &'static [&'static str],
    /// How many are served at once.
    pub limit: usize,
    /// How many more may wait for their turn.
    pub queue: usize,
    /// The largest request, which is read whole before it is served. `None` for a stream of requests.
    pub request_bytes: Option<usize>,
    /// Whether the client may leave a reply unread for any length of time.
    pub may_stall: bool,
}

impl Lane {
    /// Any request, with a small reply.
    pub const CALLS: Self = Self {
        name: "calls",
        paths: &["*"],
        limit: 2048,
        queue: 0,
        request_bytes: Some(MAX_REQUEST_BYTES),
        may_stall: false,
    };
    /// A service that is busy is still alive.
    const HEALTH: Self =
        Self { name: "health checks", paths: &["/grpc.health.v1.Health/Check"], ..Self::CALLS };
    const HEALTH_WATCH: Self =
        Self { name: "health watchers", paths: &["/grpc.health.*"], limit: 256, ..Self::CALLS };
    const REFLECTION: Self = Self {
        name: "reflection streams",
        paths: &["/grpc.reflection.*"],
        limit: 16,
        request_bytes: None,
        ..Self::CALLS
    };

    fn full(&self) -> Refusal {
        exhausted(&format!("{} {} at once", self.limit, self.name))
    }
}

struct Places {
    lane: Lane,
    admitted: Arc<Semaphore>,
    served: Arc<Semaphore>,
}

pub(crate) struct Gate {
    routes: axum::Router,
    lanes: Vec<Places>,
    door: Option<Arc<dyn Door>>,
    bytes: Allowance,
    /// How long to wait for a client.
    pub patience: Duration,
    pub max_age: Option<Duration>,
}

impl Gate {
    pub(crate) fn new(
        Front { routes, lanes, door }: Front,
        patience: Duration,
        max_age: Option<Duration>,
    ) -> Arc<Self> {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        let places = |lane: Lane| Places {
            lane,
            admitted: semaphore(lane.limit + lane.queue),
            served: semaphore(lane.limit),
        };
        let lanes = [Lane::HEALTH, Lane::HEALTH_WATCH, Lane::REFLECTION]
            .into_iter()
            .chain(lanes)
            .chain([Lane::CALLS]);
        Arc::new(Self {
            routes: routes.prepare().into_axum_router(),
            lanes: lanes.map(places).collect(),
            bytes: Allowance::new(REQUESTS_BYTES),
            door,
            patience,
            max_age,
        })
    }

    /// The place is taken before the future is spawned, so that requests which wait for a core count too.
    pub(crate) fn answer(
        self: &Arc<Self>,
        request: Request<Incoming>,
        call: Call,
        over_limit: Option<u32>,
    ) -> impl Future<Output = Response> + use<> {
        let (mut parts, body) = request.into_parts();
        let takes =
            |it: &Places| it.lane.paths.iter().any(|pattern| fits(parts.uri.path(), pattern));
        let index = self.lanes.iter().position(takes).expect("the last lane takes any path");
        let Places { lane, admitted, .. } = &self.lanes[index];
        // Health and reflection tell nothing of the log, and probes have no token.
        let door = self.door.as_ref().filter(|_| !lane.paths[0].starts_with("/grpc."));
        let (visit, outcome) = Visit::begin(door.map(|it| &**it), &mut parts);
        let place =
            outcome.and_then(|()| match over_limit.filter(|_| lane.name != Lane::HEALTH.name) {
                Some(limit) => Err(exhausted(&format!("{limit} connections"))),
                None => Arc::clone(admitted).try_acquire_owned().map_err(|_| lane.full()),
            });
        let gate = Arc::clone(self);
        // Boxed, since each future around this one would hold it twice.
        visit.answer(Box::pin(async move {
            gate.serve(parts, body, &gate.lanes[index], place?, call).await
        }))
    }

    async fn serve(
        &self,
        parts: Parts,
        body: Incoming,
        Places { lane, served, .. }: &Places,
        place: Permit,
        call: Call,
    ) -> Result<Response, Refusal> {
        let (is_grpc, mut held) = (is_grpc(&parts.headers), vec![place]);
        let body = match lane.request_bytes {
            None => Body::new(body),
            Some(limit) => {
                let late = |_| {
                    let seconds = self.patience.as_secs();
                    let message =
                        format!("the request took over the limit of {seconds} s to arrive");
                    Refusal::new(Code::DeadlineExceeded, message)
                };
                let read = timeout(self.patience, self.read(body, is_grpc, limit)).await;
                let (bytes, share) = read.map_err(late)??;
                held.extend(share);
                bytes.into()
            }
        };
        if lane.queue > 0 {
            let turn = timeout(QUEUE_WAIT, Arc::clone(served).acquire_owned()).await;
            held.push(turn.ok().and_then(Result::ok).ok_or_else(|| lane.full())?);
        }
        let Ok(response) = self.routes.clone().oneshot(Request::from_parts(parts, body)).await;
        let (ticket, may_stall) = (Arc::new(Ticket { call, _held: held }), lane.may_stall);
        let piece = move |bytes| {
            let unread = (!may_stall).then(|| ticket.call.ready());
            Bytes::from_owner(Piece { bytes, _unread: unread, _ticket: Arc::clone(&ticket) })
        };
        Ok(response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&piece)))))
    }

    /// A request that announces too great a length is refused before it is read. It takes room only for
    /// what has arrived, so that holding room costs a client as much as it costs the server.
    async fn read(
        &self,
        mut body: Incoming,
        is_grpc: bool,
        limit: usize,
    ) -> Result<(Vec<u8>, Option<Permit>), Refusal> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let (mut bytes, mut held) = (Vec::new(), None::<Permit>);
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| Refusal::new(Code::Cancelled, "the request was cut short"))?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            let framed = match bytes[..] {
                [_, a, b, c, d, ..] if is_grpc => {
                    PREFIX_BYTES + u32::from_be_bytes([a, b, c, d]) as usize
                }
                _ => 0,
            };
            let size = bytes.len().max(announced).max(framed);
            if size > limit {
                let message = format!("the request is over the limit of {} MiB", limit >> 20);
                return Err(Refusal::new(Code::OutOfRange, message));
            }
            let covered = FREE_BYTES + held.as_ref().map_or(0, Permit::num_permits);
            if let Some(wanted @ 1..) = size.checked_sub(covered) {
                let share = (wanted <= self.bytes.free())
                    .then(|| self.bytes.try_take(bytes.len().saturating_sub(covered)));
                let share = share.flatten().ok_or_else(|| {
                    exhausted(&format!("{} MiB of requests at once", REQUESTS_BYTES >> 20))
                })?;
                match &mut held {
                    Some(held) => held.merge(share),
                    None => held = Some(share),
                }
            }
        }
        Ok((bytes, held))
    }
}

/// Whether `path` is `pattern`, in which one `*` may stand for any text.
pub fn fits(path: &str, pattern: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => path.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => path == pattern,
    }
}

/// Whether a request is gRPC, and must be refused as such.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

fn exhausted(limit: &str) -> Refusal {
    Refusal::new(
        Code::ResourceExhausted,
        format!("the server is at its limit of {limit}; try again shortly"),
    )
    .because(Refusal::OVERLOAD)
}

/// All that a request holds.
struct Ticket {
    call: Call,
    _held: Vec<Permit>,
}

/// Part of a reply, which is dropped once it has been written.
struct Piece {
    bytes: Bytes,
    _unread: Option<Unread>,
    _ticket: Arc<Ticket>,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
