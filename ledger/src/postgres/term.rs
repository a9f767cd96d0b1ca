//! One holding of the lease, on one connection. It ends with the first doubt.
//!
//! Two writers are kept apart by the database, whatever the clocks do. The lease's length decides only
//! when to take over, and keeps a leader that was frozen from serving what may no longer be the newest.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use super::tables::{Lease, Tables};
use crate::{
    batch::Batch,
    error::{Error, Result},
    journal::after,
};

const BEAT: Duration = Duration::from_millis(500);
/// A leader that takes this long over one piece of work has a disk that hangs, and makes way.
const STUCK: Duration = Duration::from_secs(30);

pub(crate) struct Term {
    pub tables: Tables,
    token: i64,
    /// What it counts on, from before it sent its last beat. That leaves room for a clock that is slow.
    held: Duration,
    /// Whether it follows a leader that was seen at work on this very server, which so is no old copy.
    pub is_successor: bool,
    /// Unless this is set, a halt in the database ends the term, so that the next one begins halted.
    knows_halt: AtomicBool,
    settled: AtomicU64,
    busy_since: Mutex<Option<Instant>>,
    pub ended: CancellationToken,
}

impl Term {
    /// `None` unless the lease is still as it was `seen`.
    pub(super) fn begin(
        tables: Tables,
        seen: Lease,
        (token, length): (i64, Duration),
        is_successor: bool,
    ) -> Result<Option<Arc<Self>>> {
        let (sent, held) = (Instant::now(), length * 9 / 10);
        *tables.deadline() = Some(sent + held);
        if !tables.take_lease(seen, token, length)? {
            return Ok(None);
        }
        let term = Arc::new(Self {
            tables,
            token,
            held,
            is_successor,
            knows_halt: true.into(),
            settled: 0.into(),
            busy_since: None.into(),
            ended: CancellationToken::new(),
        });
        let kept = Arc::downgrade(&term);
        thread::Builder::new().name("lease".into()).spawn(move || keep(&kept))?;
        Ok(Some(term))
    }

    /// Whether no other ledger can have taken over.
    fn lasts(&self) -> bool {
        !self.ended.is_cancelled() && self.tables.deadline().is_some_and(|it| Instant::now() < it)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.heed(self.lasts().then_some(()).ok_or_else(|| {
            Error::passing("the lease ran out, as this ledger or its database was too slow")
        }))
    }

    /// Ends the term if that is an error.
    pub(crate) fn heed<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|cause| {
            if !self.ended.is_cancelled() {
                self.ended.cancel();
                tracing::warn!(cause = cause.cause(), "no longer leading");
            }
        })
    }

    /// Lets the followers have all up to `position`, which is known to be durable.
    pub(crate) fn settle(&self, position: u64) {
        self.settled.fetch_max(position, Ordering::Relaxed);
    }

    pub(super) fn set_knows_halt(&self, knows: bool) {
        self.knows_halt.store(knows, Ordering::Relaxed);
    }

    /// Makes `batches` durable. A database that is full has surely refused them, so the term goes on.
    pub(crate) fn append(&self, batches: &[Batch]) -> Result<()> {
        let began = Instant::now();
        match self.tables.append(self.claim(), batches) {
            Err(Error::DatabaseFull) => return Err(Error::DatabaseFull),
            appended => self.as_leader(appended)?,
        }
        metrics::histogram!("plimsoll_database_commit_seconds").record(began.elapsed());
        batches.last().inspect(|last| self.settle(after(last).position));
        Ok(())
    }

    /// Does work that needs the ledger's own disk. If that hangs, the lease is let run out.
    pub(crate) fn unless_stuck<T>(&self, work: impl FnOnce() -> T) -> T {
        *self.busy_since() = Some(Instant::now());
        let outcome = work();
        *self.busy_since() = None;
        outcome
    }

    /// Ends the term, and lets another ledger begin at once.
    pub(crate) fn release(&self) -> Result<()> {
        let lasts = self.lasts();
        self.ended.cancel();
        let settled = self.settled.load(Ordering::Relaxed);
        lasts.then(|| self.tables.beat((self.token, true), settled, false)).transpose().map(drop)
    }

    /// Gives a sign of life, and says how much is settled.
    pub(crate) fn renew(&self) -> Result<()> {
        self.check()?;
        if self.busy_since().is_some_and(|it| it.elapsed() > STUCK) {
            return self.heed(Err(Error::passing("this ledger's disk hangs")));
        }
        let (sent, settled) = (Instant::now(), self.settled.load(Ordering::Relaxed));
        self.as_leader(self.tables.beat(self.claim(), settled, true))?;
        *self.tables.deadline() = Some(sent + self.held);
        Ok(())
    }

    fn as_leader(&self, leads: Result<bool>) -> Result<()> {
        let refused = || {
            Error::passing(
                "the lease is another's, the log is halted, or the journal is not as this ledger left it",
            )
        };
        self.heed(leads.and_then(|leads| leads.then_some(()).ok_or_else(refused)))
    }

    fn claim(&self) -> (i64, bool) {
        (self.token, self.knows_halt.load(Ordering::Relaxed))
    }

    fn busy_since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.busy_since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.release().ok();
    }
}

fn keep(term: &Weak<Term>) {
    let mut sent = Instant::now();
    while term.upgrade().is_some_and(|it| it.renew().is_ok()) {
        // However slow a beat is, the writer gets its turn at the connection.
        thread::sleep(BEAT.saturating_sub(sent.elapsed()).max(BEAT / 10));
        sent = Instant::now();
    }
}
