//! One client's connection, which is closed when the client idles or stops reading, and when
//! it is old. Calls that are under way outlive its age.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use crate::gate::Gate;

/// Above any lane's limit, so that too many calls are refused and do not queue unseen in the client.
const STREAMS: u32 = 8192;
/// The connection's is the larger, so that a stream that is held back does not hold back the others.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 4 << 20;
const HEADER_BYTES: u32 = 16 << 10;
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(500);
/// How long an idle client has to take note that the connection closes.
const FAREWELL: Duration = Duration::from_secs(2);

/// Serves until the connection ends. With `over_limit`, the limit on connections, calls are only refused.
pub(crate) async fn serve(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    gate: Arc<Gate>,
    over_limit: Option<u32>,
    shutdown: CancellationToken,
) {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(4 * HEADER_BYTES as usize);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEP_ALIVE)
        .max_concurrent_streams(STREAMS)
        .max_header_list_size(HEADER_BYTES)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        // Refusals and missed deadlines reset streams by the thousand, through no fault of the client's.
        .max_pending_accept_reset_streams(STREAMS as usize)
        .max_local_error_reset_streams(None);
    let (activity, patience) = (Arc::new(Activity::new()), gate.patience);
    // Clients that all came at once should not all leave at once.
    let age = gate.max_age.map_or(Duration::MAX, |age| age.mul_f32(0.9 + fastrand::f32() / 5.0));
    let calls = Arc::clone(&activity);
    let service = service_fn(move |request| {
        let answer = gate.answer(request, calls.begin(), over_limit);
        async { Ok::<_, Infallible>(answer.await) }
    });
    let mut connection = pin!(builder.serve_connection(TokioIo::new(io), service));
    let (mut ticks, mut stopping) = (tokio::time::interval(TICK), pin!(shutdown.cancelled()));
    let (began, mut closing) = (Instant::now(), false);
    loop {
        let close = tokio::select! {
            _ = &mut connection => return,
            () = &mut stopping, if !closing => true,
            _ = ticks.tick() => {
                let (idle, unread) = activity.waits();
                let told = over_limit.map(|_| began.elapsed());
                if unread > patience {
                    tracing::info!("closing a connection whose client has stopped reading");
                    return;
                } else if idle > patience + FAREWELL || told > Some(FAREWELL * 2) {
                    return;
                }
                idle > patience || told > Some(TICK) || began.elapsed() > age
            }
        };
        if close && !std::mem::replace(&mut closing, true) {
            connection.as_mut().graceful_shutdown();
        }
    }
}

/// What a connection is waiting for.
struct Activity(Mutex<State>);

struct State {
    calls: usize,
    idle_since: Instant,
    /// When each piece of a reply that has yet to leave was ready, in that order.
    unread: BTreeMap<u64, Instant>,
    pieces: u64,
}

impl Activity {
    fn new() -> Self {
        let idle_since = Instant::now();
        Self(Mutex::new(State { calls: 0, idle_since, unread: BTreeMap::new(), pieces: 0 }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(self: &Arc<Self>) -> Call {
        self.state().calls += 1;
        Call(Arc::clone(self))
    }

    /// For how long it has had no call, and for how long a piece of a reply has been waiting.
    fn waits(&self) -> (Duration, Duration) {
        let state = self.state();
        let idle = if state.calls == 0 { state.idle_since.elapsed() } else { Duration::ZERO };
        (idle, state.unread.values().next().map(Instant::elapsed).unwrap_or_default())
    }
}

/// Keeps a connection from being idle.
pub(crate) struct Call(Arc<Activity>);

impl Call {
    /// Starts the clock on a piece of the reply.
    pub(crate) fn ready(&self) -> Unread {
        let mut state = self.0.state();
        state.pieces += 1;
        let piece = state.pieces;
        state.unread.insert(piece, Instant::now());
        Unread(Arc::clone(&self.0), piece)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.calls -= 1;
        state.idle_since = Instant::now();
    }
}

/// Is dropped when its piece has been written.
pub(crate) struct Unread(Arc<Activity>, u64);

impl Drop for Unread {
    fn drop(&mut self) {
        self.0.state().unread.remove(&self.1);
    }
}
