//! Who leads. No two clocks are compared: each ledger only measures time passing on its own.
//!
//! Two writers are kept apart by the database, whatever the clocks do. The times decide only when to
//! take over, and keep a leader that was frozen from serving what may no longer be the newest.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use plimsoll_service::files;
use tokio_util::sync::CancellationToken;

use super::tables::{Lease, Status, Tables};
use crate::{
    batch::Batch,
    error::{Error, Result},
    journal::after,
};

/// A lease that has not changed for this long may be taken.
const LEASE: Duration = Duration::from_secs(3);
/// Its holder counts on this much, from before it sent its last beat.
const HELD: Duration = Duration::from_millis(2700);
const BEAT: Duration = Duration::from_millis(500);
/// A leader whose own disk takes this long over a batch makes way.
const STUCK: Duration = Duration::from_secs(10);

/// A follower's look at the lease.
#[derive(Default)]
pub(crate) struct Watch {
    seen: Option<(Lease, Instant)>,
    /// The token of this process's last term.
    own: Option<i64>,
}

impl Watch {
    /// Whether the lease may be taken. One that is found free is waited for like any other: the database
    /// may be an old copy, and the ledgers that know more need the time to say so.
    pub(crate) fn is_vacant(&mut self, status: &Status) -> bool {
        let (lease, before) = (status.lease, self.seen);
        let same = before.filter(|(seen, _)| *seen == lease);
        let (_, since) = *self.seen.insert(same.unwrap_or((lease, Instant::now())));
        since.elapsed() >= LEASE
            || match lease.leader {
                Some(_) => lease.leader == self.own,
                None => status.end == 0 || before.is_some_and(|(seen, _)| seen.leader.is_some()),
            }
    }

    /// Whether it has been seen to change while it is held.
    pub(crate) fn shows_life(&self, status: &Status) -> bool {
        status.lease.leader.is_some() && self.seen.is_some_and(|(seen, _)| seen != status.lease)
    }

    /// The next connection may be to another server.
    pub(crate) fn forget(&mut self) {
        self.seen = None;
    }

    /// `None` if another ledger was quicker.
    pub(crate) fn take(&mut self, tables: Tables) -> Result<Option<Arc<Term>>> {
        let (seen, _) = self.seen.take().expect("it was seen vacant");
        // Noted first: a write that fails may have been made all the same.
        let (token, sent) =
            (*self.own.insert(i64::from_be_bytes(files::random()?)), Instant::now());
        if !tables.take_lease(seen, token)? {
            return Ok(None);
        }
        *tables.deadline() = Some(sent + HELD);
        let term = Arc::new(Term {
            tables,
            token,
            knows_halt: true.into(),
            settled: 0.into(),
            copying_since: None.into(),
            ended: CancellationToken::new(),
        });
        let kept = Arc::downgrade(&term);
        thread::Builder::new().name("lease".into()).spawn(move || keep(&kept))?;
        Ok(Some(term))
    }
}

/// One holding of the lease, on one connection. It ends with the first doubt.
pub(crate) struct Term {
    pub tables: Tables,
    token: i64,
    /// Unless this is set, a halt in the database ends the term, so that the next one begins halted.
    knows_halt: AtomicBool,
    settled: AtomicU64,
    copying_since: Mutex<Option<Instant>>,
    pub ended: CancellationToken,
}

impl Term {
    /// Whether no other ledger can have taken over.
    pub(crate) fn lasts(&self) -> bool {
        !self.ended.is_cancelled() && self.tables.deadline().is_some_and(|it| Instant::now() < it)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.heed(self.lasts().then_some(()).ok_or_else(|| Error::passing("the lease has run out")))
    }

    /// Ends the term if that is an error.
    pub(crate) fn heed<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|cause| {
            if !self.ended.is_cancelled() {
                self.ended.cancel();
                tracing::warn!(%cause, "no longer leading");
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

    /// Makes `batches` durable in the database, and only then runs `copy`, for the ledger's own disk.
    pub(crate) fn append(
        &self,
        batches: &[Batch],
        copy: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.as_leader(self.tables.append(self.claim(), batches))?;
        batches.last().inspect(|last| self.settle(after(last).position));
        *self.copying_since() = Some(Instant::now());
        let copied = copy();
        *self.copying_since() = None;
        copied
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
        if self.copying_since().is_some_and(|it| it.elapsed() > STUCK) {
            return self.heed(Err(Error::Disk(std::io::ErrorKind::TimedOut.into())));
        }
        let (sent, settled) = (Instant::now(), self.settled.load(Ordering::Relaxed));
        self.as_leader(self.tables.beat(self.claim(), settled, true))?;
        *self.tables.deadline() = Some(sent + HELD);
        Ok(())
    }

    fn as_leader(&self, leads: Result<bool>) -> Result<()> {
        let refused = || Error::passing("another ledger has taken over, or has halted the log");
        self.heed(leads.and_then(|leads| leads.then_some(()).ok_or_else(refused)))
    }

    fn claim(&self) -> (i64, bool) {
        (self.token, self.knows_halt.load(Ordering::Relaxed))
    }

    fn copying_since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.copying_since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.release().ok();
    }
}

fn keep(term: &Weak<Term>) {
    while term.upgrade().is_some_and(|it| it.renew().is_ok()) {
        thread::sleep(BEAT);
    }
}
