//! A ledger's life: it recovers, serves, and after a fault of its storage lets go of everything and
//! recovers again. A replica follows until it may serve, and again whenever its term ends.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use plimsoll_service::{Current, Listener, Roots, Service, monitor};
use plimsoll_tlog::Policy;
use tokio::{
    sync::oneshot,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Database, Directories, LedgerPolicy,
    directory::Kind,
    error::Error,
    floor::Floor,
    gauges, grpc,
    leader::Leader,
    log::Log,
    recovery::IndexTrust,
    replica::{self, Follower},
    scan,
};

/// Between a fault and the recovery, so that a disk which keeps failing is not hammered.
const PAUSE: Duration = Duration::from_millis(250);
/// At shutdown, what a replica gives its last replies. No other can lead until it has stopped.
const HANDOVER: Duration = Duration::from_millis(500);
const RELEASE: Duration = Duration::from_secs(30);

/// How a ledger is run.
#[derive(Clone, Default)]
pub struct Settings {
    /// The witnesses in it that have a URL are asked to cosign.
    pub witnesses: Option<Policy>,
    /// Whose certificates to accept from them.
    pub roots: Roots,
    /// Who may write. With none, the teams stay as they are logged.
    pub policy: Option<Current<LedgerPolicy>>,
    /// The bytes to leave free on the data volume, if not the default.
    pub min_free: Option<u64>,
    /// Whether it is opened for one command, with a validator of its own. It then starts at once,
    /// reads its whole index only once after each boot, and does not scrub its journal.
    pub is_brief: bool,
}

/// Serves a log until `shutdown`; with a `database`, as one of its replicas. A recovery that fails is
/// the end.
pub async fn serve(
    directories: &Directories,
    database: Option<&Database>,
    settings: &Settings,
    listener: &Listener,
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    gauges::set_leading(false);
    directories.data.require(Kind::of(database))?;
    if let Some(database) = database.cloned() {
        let (data, stop) = (directories.data.clone(), shutdown.clone());
        spawn_blocking(move || replica::join(&database, &data, &stop)).await??;
    }
    let mut trust = IndexTrust::Checked;
    loop {
        let run = Run { directories, settings, listener, shutdown, stop: shutdown.child_token() };
        let opening = open(directories, settings, trust, &run.stop);
        let Some(opened) = shutdown.run_until_cancelled(opening).await else { return Ok(()) };
        let (log, released) = opened?;
        let worked = match database {
            Some(database) => run.replicate(log, database).await,
            None => run.lead(log).await,
        };
        run.stop.cancel();
        monitor::set_ready(false);
        let closed = match worked {
            Ok(log) => close(log).await,
            Err(Ended::Fault(fault)) => Err(fault),
            Err(Ended::Shutdown) => return Ok(()),
            Err(Ended::Fatal(error)) => return Err(error),
        };
        if shutdown.is_cancelled() {
            return closed.context("the writer stopped");
        }
        trust =
            if let Err(Error::Index(_)) = closed { IndexTrust::None } else { IndexTrust::Checked };
        let cause = closed.err().map_or("the index cannot be read".into(), |it| it.to_string());
        metrics::counter!("plimsoll_recoveries_total").increment(1);
        tracing::error!(cause, "the writer has stopped; recovering from the disk");
        timeout(RELEASE, released).await.context("the log's files are still in use")?.ok();
        sleep(PAUSE).await;
    }
}

/// From one recovery to the next.
struct Run<'a> {
    directories: &'a Directories,
    settings: &'a Settings,
    listener: &'a Listener,
    shutdown: &'a CancellationToken,
    /// Cancelled by `shutdown`, or by a reader that finds the index broken.
    stop: CancellationToken,
}

/// Why a run has no log to give back.
enum Ended {
    /// Of its own storage, which a recovery may put right.
    Fault(Error),
    Fatal(anyhow::Error),
    Shutdown,
}

impl<E: Into<anyhow::Error>> From<E> for Ended {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

impl Run<'_> {
    async fn replicate(&self, mut log: Log, database: &Database) -> Result<Log, Ended> {
        let mut follower = Follower::new(database, self.directories, self.settings)?;
        while !self.stop.is_cancelled() {
            (follower, log) = self.follow(follower, log).await?;
            let Some(term) = log.term.clone() else { break };
            let led = self.lead(log).await;
            // If this fails, the others wait for the lease to run out.
            spawn_blocking(move || term.release()).await?.ok();
            log = led?;
            log.term = None;
        }
        Ok(log)
    }

    async fn follow(&self, mut follower: Follower, mut log: Log) -> Result<(Follower, Log), Ended> {
        let (standby, stop) = (grpc::standby(self.stop.child_token()).await, self.stop.clone());
        let _close_connections = standby.shutdown.clone().drop_guard();
        let following =
            spawn_blocking(move || follower.follow(&mut log, &stop).map(|()| (follower, log)));
        let serving = async {
            standby.serve(self.listener).await?;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = following => outcome?,
            failed = serving => failed,
        };
        outcome.map_err(|error| match error.downcast_ref() {
            Some(Error::Disk(_) | Error::Index(_)) => {
                Ended::Fault(error.downcast().expect("it is one"))
            }
            _ => Ended::Fatal(error),
        })
    }

    async fn lead(&self, log: Log) -> Result<Log, Ended> {
        let stop = self.stop.child_token();
        let grace = log.term.as_ref().map_or(Duration::MAX, |_| HANDOVER);
        let starting = Leader::start(log, self.directories, self.settings, stop.clone());
        let started = self.shutdown.run_until_cancelled(starting).await;
        let (leader, service) = started.ok_or(Ended::Shutdown)??;
        monitor::set_ready(!stop.is_cancelled());
        gauges::set_leading(true);
        // After a fault no reply is worth waiting for: the validators will ask again.
        let faulted = async {
            stop.cancelled().await;
            sleep(if self.shutdown.is_cancelled() { grace } else { PAUSE }).await;
        };
        let served = tokio::select! {
            served = service.serve(self.listener) => served,
            () = faulted => Ok(()),
        };
        gauges::set_leading(false);
        let written = leader.end().await;
        served?;
        written.map_err(Ended::Fault)
    }
}

/// Recovers the log, and looks after it until `stop`.
async fn open(
    directories: &Directories,
    settings: &Settings,
    trust: IndexTrust,
    stop: &CancellationToken,
) -> anyhow::Result<(Log, oneshot::Receiver<()>)> {
    let (data, stopper) = (directories.data.clone(), stop.clone());
    let (log, released) = spawn_blocking(move || Log::open(&data, trust, stopper)).await??;
    if !settings.is_brief {
        let floor = Floor::of(&directories.data, settings.min_free)?;
        tokio::spawn(scan::scrub(directories.data.journal(), stop.clone()));
        tokio::spawn(
            stop.clone().run_until_cancelled_owned(gauges::keep(Arc::clone(&log.store), floor)),
        );
    }
    Ok((log, released))
}

async fn close(log: Log) -> Result<(), Error> {
    spawn_blocking(|| log.close())
        .await
        .unwrap_or_else(|_| Err(Error::Index("sled panicked".into())))
}

/// A ledger within another program, with its journal in a file.
pub struct Ledger {
    leader: Leader,
    released: oneshot::Receiver<()>,
}

impl Ledger {
    /// Recovers the log and starts its writer. After a fault of its storage, it cancels `shutdown`.
    pub async fn start(
        directories: &Directories,
        settings: &Settings,
        shutdown: CancellationToken,
    ) -> anyhow::Result<(Self, Service)> {
        directories.data.require(Kind::Own)?;
        let trust = if settings.is_brief { IndexTrust::ThisBoot } else { IndexTrust::Checked };
        let (log, released) = open(directories, settings, trust, &shutdown).await?;
        let (leader, service) = Leader::start(log, directories, settings, shutdown).await?;
        Ok((Self { leader, released }, service))
    }

    /// Commits what is queued, stops the writer, and waits until the last reader has let go of the
    /// data directory, so that it can be opened again.
    pub async fn stop(self) -> anyhow::Result<()> {
        let closed = async { close(self.leader.end().await?).await }.await;
        closed.context("the writer stopped, and the next start will recover from the journal")?;
        self.released.await.ok();
        Ok(())
    }
}
