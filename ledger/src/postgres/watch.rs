//! When to take the lease. No two clocks are compared: a ledger only measures time passing on its own.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use plimsoll_service::files;

use super::{Status, Tables, Term, tables::Lease};
use crate::error::Result;

/// A ledger that loses the lease again so soon may have a fault of its own, and waits like any other.
const RETAKE_EVERY: Duration = Duration::from_secs(10);
/// A leader that has renewed so often has had the time to ask its witnesses.
const ESTABLISHED: i64 = 8;

/// A follower's look at the lease.
#[derive(Default)]
pub(crate) struct Watch {
    seen: Option<Seen>,
    /// The token of this process's last term.
    own: Option<i64>,
    retaken: Option<Instant>,
}

/// On one connection, and so of one server.
#[derive(Clone, Copy)]
struct Seen {
    lease: Lease,
    vacant_from: Instant,
    /// The first beat that was seen of its holder.
    first_beat: i64,
    has_had_leader: bool,
}

impl Watch {
    /// For how long the lease has been there for the taking, if it is.
    ///
    /// One that is found free is waited for like any other: the database may be an old copy, and the
    /// ledgers that know more need the time to say so.
    pub(crate) fn vacancy(&mut self, status: &Status) -> Option<Duration> {
        let (lease, before, now) = (status.lease, self.seen, Instant::now());
        if before.is_none_or(|it| it.lease != lease) {
            let is_free = match lease.leader {
                Some(_) => {
                    lease.leader == self.own
                        && self.retaken.is_none_or(|it| it.elapsed() > RETAKE_EVERY)
                }
                None => status.end == 0 || before.is_some_and(|it| it.lease.leader.is_some()),
            };
            let same_holder = before.filter(|it| it.lease.leader == lease.leader);
            let first_beat = same_holder.map_or(lease.beat, |it| it.first_beat);
            self.seen = Some(Seen {
                lease,
                vacant_from: if is_free { now } else { now + lease.length },
                first_beat,
                has_had_leader: before.is_some_and(|it| it.has_had_leader)
                    || lease.beat - first_beat >= ESTABLISHED,
            });
        }
        now.checked_duration_since(self.seen?.vacant_from)
    }

    /// Whether it has been seen to change while it is held.
    pub(crate) fn shows_life(&self, status: &Status) -> bool {
        status.lease.leader.is_some() && self.seen.is_some_and(|it| it.lease != status.lease)
    }

    /// The next connection may be to another server.
    pub(crate) fn forget(&mut self) {
        self.seen = None;
    }

    /// Takes it for `length` at a time. `None` if another ledger was quicker.
    pub(crate) fn take(&mut self, tables: Tables, length: Duration) -> Result<Option<Arc<Term>>> {
        let Seen { lease, has_had_leader, .. } = self.seen.take().expect("it was seen vacant");
        if lease.leader.is_some() && lease.leader == self.own {
            self.retaken = Some(Instant::now());
        }
        // Noted first: a write that fails may have been made all the same.
        let token = *self.own.insert(i64::from_be_bytes(files::random()?));
        Term::begin(tables, lease, (token, length), has_had_leader)
    }
}
