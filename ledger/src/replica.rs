//! A ledger whose journal is in PostgreSQL. It copies each batch into its own data directory, from which
//! it serves every read, and takes over when the leader falls silent.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use metrics::gauge;
use plimsoll_service::monitor;
use plimsoll_tlog::LogKey;
use tokio_util::sync::CancellationToken;

use crate::{
    Data, Database, Directories, Settings,
    directory::{Kind, listed},
    error::Error,
    floor::Floor,
    gauges::{self, as_sample},
    guard,
    log::Log,
    postgres::{Status, Tables, Term, Watch, exchange},
    witnessing,
};

/// Between two looks at the database.
pub(crate) const POLL: Duration = Duration::from_millis(100);
/// Between two exchanges of halts and cosignatures.
pub(crate) const EXCHANGE: Duration = Duration::from_secs(1);
/// A replica that is short of room lets the others go first, by this much.
const DEFERENCE: Duration = Duration::from_secs(1);

/// Waits for the database, and makes an empty data directory a replica of its log. What waiting cannot
/// put right is an error.
pub(crate) fn join(database: &Database, data: &Data, stop: &CancellationToken) -> Result<()> {
    // A first try that was cut short leaves an empty journal.
    let is_blank =
        |path: &PathBuf| *path == data.journal() && path.metadata().is_ok_and(|it| it.len() == 0);
    let is_new = listed(&data.folder)?.iter().all(is_blank);
    let (own, mut outage) = ((!is_new).then(|| data.log_key()).transpose()?, Outage::default());
    let first_key = loop {
        match Tables::connect(database).and_then(|tables| tables.log_key()) {
            _ if stop.is_cancelled() => return Ok(()),
            Err(error @ Error::Database { may_pass: true, .. }) => outage.bear(&error),
            found => break found?,
        }
    };
    if let Some(own) = own {
        ensure!(own == first_key, "the database holds another log than {}", data.folder.display());
        return Ok(());
    }
    tracing::info!("joining the log as a new replica");
    std::fs::remove_file(data.journal()).ok();
    data.begin(Vec::new(), &first_key, Kind::Replica)
}

/// A replica that is not leading.
pub(crate) struct Follower {
    database: Database,
    directories: Directories,
    first_key: LogKey,
    floor: Floor,
    watch: Watch,
    /// When it last exchanged halts. `None` until it has caught up.
    exchanged: Option<Instant>,
    was_halted: bool,
}

impl Follower {
    pub(crate) fn new(
        database: &Database,
        directories: &Directories,
        settings: &Settings,
    ) -> Result<Self> {
        // What a replica would need to lead is better found missing now than at a takeover.
        directories.secrets.token()?;
        settings
            .witnesses
            .iter()
            .try_for_each(|it| witnessing::links(it, &settings.roots).map(drop))?;
        Ok(Self {
            floor: Floor::of(&directories.data, settings.min_free)?,
            database: database.clone(),
            first_key: directories.data.log_key()?,
            directories: directories.clone(),
            watch: Watch::default(),
            exchanged: None,
            was_halted: false,
        })
    }

    /// Follows until `stop`, or until `log` has a term. The database may come and go meanwhile.
    pub(crate) fn follow(&mut self, log: &mut Log, stop: &CancellationToken) -> Result<()> {
        let mut outage = Outage::default();
        while !stop.is_cancelled() && log.term.is_none() {
            self.watch.forget();
            self.exchanged = None;
            let Err(error) = self.follow_connected(log, stop, &mut outage) else { continue };
            match error.downcast_ref() {
                Some(cause) if Error::is_of_database(cause) => outage.bear(cause),
                _ => return Err(error),
            }
        }
        Ok(())
    }

    fn follow_connected(
        &mut self,
        log: &mut Log,
        stop: &CancellationToken,
        outage: &mut Outage,
    ) -> Result<()> {
        let tables = Tables::connect(&self.database)?;
        while !stop.is_cancelled() {
            let status = tables.status(&self.first_key, log.next())?;
            let vacancy = self.watch.vacancy(&status);
            if status.has_ours && log.next().position < status.settled {
                if self.floor.stops_copying().map_err(Error::Disk)? {
                    outage.bear_with("waiting for room", "the data volume is nearly full".into());
                } else {
                    log.take(tables.page(log.next().position, status.settled)?)?;
                }
            }
            let lag = status.settled.saturating_sub(log.next().position);
            gauge!("plimsoll_replica_lag_bytes").set(as_sample(lag));
            if status.has_ours && lag > 0 {
                continue;
            }
            if self.exchanged.is_none_or(|it| it.elapsed() >= EXCHANGE) {
                self.exchange(&tables, log, &status)?;
                *outage = Outage::default();
                monitor::set_ready(!stop.is_cancelled());
            }
            if vacancy.is_some_and(|it| it >= DEFERENCE || self.floor.has_room()) {
                let Some(term) = self.watch.take(tables, self.database.lease)? else {
                    return Ok(());
                };
                return term.unless_stuck(|| self.begin(&term, log));
            }
            sleep(POLL);
        }
        Ok(())
    }

    fn exchange(
        &mut self,
        tables: &Tables,
        log: &Log,
        status: &Status,
    ) -> Result<exchange::Shared> {
        let (data, store) = (&self.directories.data, &*log.store);
        let is_first = self.exchanged.replace(Instant::now()).is_none();
        let mut ahead = None;
        if !status.has_ours {
            let head = store.signed().head;
            ensure!(
                !tables.has_root(log.next().position, &head.root)?,
                "the database has this ledger's entries in other bytes, as it was restored from a mirror; empty {}, and it will catch up",
                data.folder.display()
            );
            ahead = Some(self.directories.keys(store)?.sign(&head));
        } else if is_first {
            // Which key it needs is known only once it has caught up.
            self.directories.keys(store)?;
            tracing::info!(size = store.size(), "following");
        }
        let halts = exchange::share_halts(tables, data, store, ahead.as_deref())?;
        let unmet = &halts.unmet;
        gauges::set_halted(!unmet.is_empty());
        if !std::mem::replace(&mut self.was_halted, !unmet.is_empty())
            && let Some(head) = unmet.last()
        {
            if status.has_ours {
                guard::announce(head, store.size(), "another ledger");
            } else {
                tracing::error!(
                    size = store.size(),
                    "writes are halted: the database lacks entries that this ledger has, so it was rolled back; stop the ledgers and run `restore --journal URL --checkpoint FILE` on the one that has most"
                );
            }
        }
        tables.check_settings()?;
        exchange::swap_cosignatures(tables, data, store.size())?;
        Ok(halts)
    }

    fn begin(&mut self, term: &Arc<Term>, log: &mut Log) -> Result<()> {
        let status = level(term, log, &self.first_key)?;
        let halts = self.exchange(&term.tables, log, &status)?;
        if status.has_ours {
            halts.lift(term)?;
        }
        tracing::info!(size = log.store.size(), "leading");
        (log.term, log.is_ahead) = (Some(Arc::clone(term)), !status.has_ours);
        Ok(())
    }
}

/// Takes all that the database has, unless it lacks some of `log`. Taking the lease has made that durable.
pub(crate) fn level(term: &Term, log: &mut Log, first_key: &LogKey) -> Result<Status, Error> {
    let status = term.tables.status(first_key, log.next())?;
    term.settle(status.end);
    while status.has_ours && log.next().position < status.end {
        log.take(term.tables.page(log.next().position, status.end)?)?;
    }
    Ok(status)
}

/// A time in which it cannot follow. Each new cause is logged once.
#[derive(Default)]
struct Outage(HashSet<String>);

impl Outage {
    fn bear(&mut self, error: &Error) {
        self.bear_with("waiting for the database", error.cause());
    }

    fn bear_with(&mut self, message: &str, cause: String) {
        monitor::set_ready(false);
        if !self.0.contains(&cause) {
            tracing::warn!(cause, "{message}");
            self.0.insert(cause);
        }
        sleep(POLL * 2);
    }
}
