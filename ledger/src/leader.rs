//! A log that is being served: its writer, and what runs beside that.

use std::{sync::Arc, time::Duration};

use plimsoll_service::{Current, Service};
use tokio::{
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Data, Directories, LedgerPolicy, Settings,
    error::{Error, Result},
    floor::Floor,
    grpc,
    guard::Guard,
    log::Log,
    postgres::{Term, exchange},
    replica::EXCHANGE,
    store::Store,
    witnessing,
    writer::{Queue, Writer},
};

/// Writes wait this long after a start, for validators to reconnect and say what they have seen. They
/// must first find a replica, which so waits twice as long.
const GREETINGS: Duration = Duration::from_millis(300);
const LOOK_AGAIN: Duration = Duration::from_secs(5);

pub(crate) struct Leader {
    queue: Queue,
    writer: JoinHandle<Result<Log>>,
}

impl Leader {
    /// Starts the writer. It cancels `stop` when it can go on no longer.
    pub(crate) async fn start(
        log: Log,
        directories: &Directories,
        settings: &Settings,
        stop: CancellationToken,
    ) -> anyhow::Result<(Self, Service)> {
        let (paths, chosen) = (directories.clone(), settings.clone());
        let writer = spawn_blocking(move || {
            let keys = Arc::new(paths.keys(&log.store)?);
            let guard = Guard::open(&paths.data, &log, keys.heeded())?;
            guard.remind(&log.store);
            let is_successor = log.term.as_ref().is_some_and(|it| it.is_successor);
            if let Some(policy) = chosen.witnesses.as_ref().filter(|_| !is_successor) {
                match guard.ask_witnesses(&log.store, policy.witnesses(), &chosen.roots) {
                    // Its term is over, so it will not write.
                    Err(error) if error.is_of_database() => {}
                    asked => asked?,
                }
            }
            let floor = Floor::of(&paths.data, chosen.min_free)?;
            anyhow::Ok(Writer::new(log, keys, Arc::new(guard), floor, chosen.policy)?)
        })
        .await??;

        let data = &directories.data;
        let gather =
            |policy| witnessing::start(&writer, policy, &settings.roots, &data.cosigned(), &stop);
        let cosigned = settings.witnesses.clone().map(gather).transpose()?;
        let (token, (queue, jobs)) = (directories.secrets.token()?, Queue::new());
        let mut signers = settings.witnesses.clone().unwrap_or_default();
        signers.logs = writer.keys.public();
        let service =
            grpc::service(&writer, queue.clone(), cosigned, &signers, token, stop.clone()).await;
        let greetings = match writer.term() {
            Some(_) => GREETINGS * 2,
            None if settings.is_brief => Duration::ZERO,
            None => GREETINGS,
        };
        if !settings.is_brief {
            tokio::spawn(stop.clone().run_until_cancelled_owned(queue.room.clone().report()));
        }
        if let Some(policy) = settings.policy.clone() {
            tokio::spawn(stop.clone().run_until_cancelled_owned(wake(queue.clone(), policy)));
        }
        if let Some(term) = writer.term() {
            let (term, store, data) = (Arc::clone(term), Arc::clone(writer.store()), data.clone());
            let (stop_serving, floor) = (stop.clone().drop_guard(), writer.floor.clone());
            tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
                let _stop_serving = stop_serving;
                term.ended.run_until_cancelled(tend(&term, &store, &data, &floor)).await
            }));
        }
        let writer = spawn_blocking(move || {
            let _stop_serving = stop.drop_guard();
            std::thread::sleep(greetings);
            writer.run(jobs)
        });
        Ok((Self { queue, writer }, service))
    }

    /// Commits what is queued, and stops the writer.
    pub(crate) async fn end(self) -> Result<Log> {
        self.queue.stop();
        self.writer.await.unwrap_or_else(|_| Err(Error::Index("the writer panicked".into())))
    }
}

/// Has the writer log each change of the policy without waiting for a submission, also one that had to
/// wait for room on the disk.
async fn wake(queue: Queue, mut policy: Current<LedgerPolicy>) {
    while !matches!(timeout(LOOK_AGAIN, policy.changed()).await, Ok(Err(_))) {
        queue.nudge().await;
    }
}

/// Watches the database's settings, and passes the cosignatures on to the followers. When the disk fills,
/// it gives up the lease once; if no other has room, one of them serves the reads.
async fn tend(term: &Arc<Term>, store: &Store, data: &Data, floor: &Floor) {
    let mut had_room = floor.has_room();
    loop {
        sleep(EXCHANGE).await;
        let (term, size, data) = (Arc::clone(term), store.size(), data.clone());
        let has_filled = std::mem::replace(&mut had_room, floor.has_room()) && !had_room;
        let once = move || {
            if has_filled {
                tracing::warn!(cause = "the data volume is nearly full", "no longer leading");
                return term.release();
            }
            let checked = term.tables.check_settings();
            term.heed(checked.and_then(|()| exchange::push_cosignatures(&term.tables, &data, size)))
        };
        spawn_blocking(once).await.ok();
    }
}
