//! A ledger's life: it recovers, serves, and after a fault of its storage lets go of everything and
//! recovers again.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use plimsoll_service::{Current, Listener, Roots, Service, monitor};
use plimsoll_tlog::Policy;
use tokio::{
    sync::oneshot,
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Directories, LedgerPolicy,
    error::Error,
    floor::Floor,
    gauges, grpc,
    guard::Guard,
    log::Log,
    recovery::Trust,
    scan, witnessing,
    writer::{Queue, Writer},
};

/// Writes wait this long after a start, for validators to reconnect and say what they have seen.
const GREETINGS: Duration = Duration::from_millis(300);
/// Between a fault and the recovery, so that a disk which keeps failing is not hammered.
const PAUSE: Duration = Duration::from_millis(250);
const LOOK_AGAIN: Duration = Duration::from_secs(5);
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

/// Serves a log until `shutdown`. A recovery that fails is the end.
pub async fn serve(
    directories: &Directories,
    settings: &Settings,
    listener: &Listener,
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    let mut trust = Trust::Checked;
    loop {
        let starting = Ledger::start_with(directories, settings, trust, shutdown.child_token());
        let Some(started) = shutdown.run_until_cancelled(starting).await else { return Ok(()) };
        let (ledger, service) = started?;
        let run = service.shutdown.clone();
        monitor::set_ready(!run.is_cancelled());
        // After a fault no reply is worth waiting for: the validators will ask again.
        let faulted = async {
            run.cancelled().await;
            sleep(if shutdown.is_cancelled() { Duration::MAX } else { PAUSE }).await;
        };
        let served = tokio::select! {
            served = service.serve(listener) => served,
            () = faulted => Ok(()),
        };
        monitor::set_ready(false);
        let (written, released) = ledger.end().await;
        if served.is_err() || shutdown.is_cancelled() {
            return served.and(written.context("the writer stopped"));
        }
        trust = if let Err(Error::Index(_)) = written { Trust::None } else { Trust::Checked };
        let cause = written.err().map_or("the index cannot be read".into(), |it| it.to_string());
        metrics::counter!("plimsoll_recoveries_total").increment(1);
        tracing::error!(cause, "the writer has stopped; recovering from the disk");
        timeout(RELEASE, released).await.context("the log's files are still in use")?.ok();
        sleep(PAUSE).await;
    }
}

/// A running ledger.
pub struct Ledger {
    queue: Queue,
    writer: JoinHandle<Result<(), Error>>,
    released: oneshot::Receiver<()>,
}

impl Ledger {
    /// Recovers the log and starts its writer. After a fault of its storage, it cancels `shutdown`.
    pub async fn start(
        directories: &Directories,
        settings: &Settings,
        shutdown: CancellationToken,
    ) -> anyhow::Result<(Self, Service)> {
        let trust = if settings.is_brief { Trust::ThisBoot } else { Trust::Checked };
        Self::start_with(directories, settings, trust, shutdown).await
    }

    async fn start_with(
        directories: &Directories,
        settings: &Settings,
        trust: Trust,
        shutdown: CancellationToken,
    ) -> anyhow::Result<(Self, Service)> {
        let (paths, chosen, stop) = (directories.clone(), settings.clone(), shutdown.clone());
        let (writer, released) = spawn_blocking(move || {
            let (log, released) = Log::open(&paths.data, trust, stop)?;
            let keys = Arc::new(paths.keys(&log.store)?);
            let guard = Guard::open(&paths.data, &log.store, keys.heeded())?;
            guard.remind(&log.store);
            if let Some(policy) = &chosen.witnesses {
                guard.ask_witnesses(&log.store, policy.witnesses(), &chosen.roots)?;
            }
            let floor = Floor::of(&paths.data, chosen.min_free)?;
            anyhow::Ok((Writer::new(log, keys, Arc::new(guard), floor, chosen.policy)?, released))
        })
        .await??;

        let (store, data) = (writer.store(), &directories.data);
        let gather = |policy| {
            witnessing::start(&writer, policy, &settings.roots, &data.cosigned(), &shutdown)
        };
        let cosigned = settings.witnesses.clone().map(gather).transpose()?;
        let (token, (queue, jobs)) = (directories.secrets.token()?, Queue::new());
        let service =
            grpc::service(&writer, queue.clone(), cosigned, token, shutdown.clone()).await;
        let waits = !settings.is_brief && store.size() > 0;
        if !settings.is_brief {
            tokio::spawn(scan::scrub(data.journal(), shutdown.clone()));
            let gauges =
                gauges::keep(Arc::clone(store), Arc::clone(&writer.guard), writer.floor.clone());
            let gauges = futures_util::future::join(gauges, queue.room.clone().report());
            tokio::spawn(shutdown.clone().run_until_cancelled_owned(gauges));
        }
        if let Some(policy) = settings.policy.clone() {
            tokio::spawn(shutdown.clone().run_until_cancelled_owned(wake(queue.clone(), policy)));
        }
        let writer = spawn_blocking(move || {
            let _stop_serving = shutdown.drop_guard();
            std::thread::sleep(if waits { GREETINGS } else { Duration::ZERO });
            writer.run(jobs)
        });
        Ok((Self { queue, writer, released }, service))
    }

    /// Commits what is queued, stops the writer, and waits until the last reader has let go of the
    /// data directory, so that it can be opened again.
    pub async fn stop(self) -> anyhow::Result<()> {
        let (written, released) = self.end().await;
        written.context("the writer stopped, and the next start will recover from the journal")?;
        released.await.ok();
        Ok(())
    }

    async fn end(self) -> (Result<(), Error>, oneshot::Receiver<()>) {
        self.queue.stop();
        let panicked = |_| Err(Error::Index("the writer panicked".into()));
        (self.writer.await.unwrap_or_else(panicked), self.released)
    }
}

/// Has the writer log each change of the policy without waiting for a submission, also one that had to
/// wait for room on the disk.
async fn wake(queue: Queue, mut policy: Current<LedgerPolicy>) {
    while !matches!(timeout(LOOK_AGAIN, policy.changed()).await, Ok(Err(_))) {
        queue.nudge().await;
    }
}
