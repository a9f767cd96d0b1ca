//! Gathers cosignatures (c2sp.org/tlog-witness), beside the writer and never in its way.
//!
//! A quorum must sign one and the same checkpoint, while the log may sign a thousand a second. So each
//! round names one, which every witness is sent at its own pace, and the next round waits for the quorum.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use metrics::gauge;
use plimsoll_service::{Http, Remote, Reply, Roots};
use plimsoll_tlog::{AddCheckpoint, Checkpoint, Note, Policy, Proof, Witness};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    cosigned::Cosigned,
    gauges::as_sample,
    guard::Guard,
    store::{Signed, Store},
    writer::Writer,
};

/// The least time between rounds, and before a witness that failed is asked again.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// How long a call may take, and how long a round waits for its quorum.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn start(
    writer: &Writer,
    policy: Policy,
    roots: &Roots,
    folder: &Path,
    shutdown: &CancellationToken,
) -> anyhow::Result<Arc<Cosigned>> {
    let links = links(&policy, roots)?;
    let (store, keys) = (writer.store(), Arc::clone(&writer.keys));
    let cosigned = Cosigned::open(folder, policy, Arc::clone(store), keys);
    let cosigned = Arc::new(cosigned.with_context(|| folder.display().to_string())?);
    let target = watch::Sender::new(store.signed().clone());
    for (witness, http) in links {
        let (store, guard, cosigned) =
            (Arc::clone(store), Arc::clone(&writer.guard), Arc::clone(&cosigned));
        let link = Arc::new(Link {
            witness,
            http,
            roots: roots.clone(),
            store,
            guard,
            cosigned,
            known: AtomicU64::new(0),
        });
        tokio::spawn(shutdown.clone().run_until_cancelled_owned(Arc::clone(&link).report_lag()));
        tokio::spawn(shutdown.clone().run_until_cancelled_owned(link.follow(target.subscribe())));
    }
    tokio::spawn(shutdown.clone().run_until_cancelled_owned(rounds(
        Arc::clone(store),
        Arc::clone(&cosigned),
        target,
    )));
    Ok(cosigned)
}

/// The way to each witness that has a URL.
pub(crate) fn links(policy: &Policy, roots: &Roots) -> anyhow::Result<Vec<(Witness, Http)>> {
    let reachable = policy.witnesses().iter().filter_map(|it| Some((it.clone(), it.url.as_ref()?)));
    let links: Vec<_> = reachable
        .map(|(witness, url)| Ok((witness, Http::new(&Remote::new(url, roots)?, PATIENCE)?)))
        .collect::<anyhow::Result<_>>()?;
    ensure!(!links.is_empty(), "--witnesses: no `witness` line has a URL");
    Ok(links)
}

async fn rounds(store: Arc<Store>, cosigned: Arc<Cosigned>, target: watch::Sender<Signed>) {
    loop {
        let size = target.borrow().head.size;
        tokio::join!(
            sleep(PAUSE),
            timeout(PATIENCE, cosigned.reached(size)),
            store.grown_past(size)
        )
        .1
        .ok();
        let store = Arc::clone(&store);
        if let Ok(signed) = tokio::task::spawn_blocking(move || store.signed().clone()).await {
            target.send_replace(signed);
        }
    }
}

/// The way to one witness.
struct Link {
    witness: Witness,
    http: Http,
    roots: Roots,
    /// The size that it has last cosigned.
    known: AtomicU64,
    store: Arc<Store>,
    guard: Arc<Guard>,
    cosigned: Arc<Cosigned>,
}

impl Link {
    async fn follow(self: Arc<Self>, mut target: watch::Receiver<Signed>) {
        let mut pause = None;
        loop {
            let known = self.known.load(Ordering::Relaxed);
            let (link, signed) = (Arc::clone(&self), target.borrow_and_update().clone());
            let size = signed.head.size;
            match tokio::task::spawn_blocking(move || link.ask(known, &signed))
                .await
                .map_err(Into::into)
                .flatten()
            {
                Ok(()) => {
                    if pause.take().is_some() || known == 0 {
                        tracing::info!(
                            witness = self.witness.key.name(),
                            size,
                            "a witness cosigns"
                        );
                    }
                    self.known.store(size, Ordering::Relaxed);
                    if target.changed().await.is_err() {
                        return;
                    }
                }
                Err(error) => {
                    if pause.is_none() {
                        tracing::warn!(
                            witness = self.witness.key.name(),
                            cause = format!("{error:#}"),
                            "a witness does not cosign"
                        );
                    }
                    sleep(*pause.insert(
                        pause.map_or(PAUSE, |last: Duration| (last * 2).min(LONGEST_PAUSE)),
                    ))
                    .await;
                }
            }
        }
    }

    /// How many entries it has yet to cosign, and for how long it has had some and cosigned nothing.
    async fn report_lag(self: Arc<Self>) {
        let label = [("witness", self.witness.key.name().to_owned())];
        let (mut last, mut since) = (0, Instant::now());
        loop {
            let known = self.known.load(Ordering::Relaxed);
            let lag = self.store.size().saturating_sub(known);
            if std::mem::replace(&mut last, known) != known || lag == 0 {
                since = Instant::now();
            }
            gauge!("plimsoll_witness_lag_entries", &label).set(as_sample(lag));
            gauge!("plimsoll_witness_lag_seconds", &label).set(since.elapsed());
            sleep(PAUSE).await;
        }
    }

    /// `old_size` is what the witness is thought to have. If it has another, it says which.
    fn ask(&self, old_size: u64, signed: &Signed) -> anyhow::Result<()> {
        let mut reply = self.send(old_size, signed)?;
        if reply.status == 409
            && let Ok(held) = String::from_utf8_lossy(&reply.body).trim().parse::<u64>()
            && held <= self.store.signed().head.size
        {
            reply = self.send(held, signed)?;
        }
        // These answers are not signed, so only the checkpoint that it has can halt the log.
        if matches!(reply.status, 409 | 422) {
            self.guard.ask_witnesses(
                &self.store,
                std::slice::from_ref(&self.witness),
                &self.roots,
            )?;
        }
        match reply.status {
            200 => {}
            403 | 404 => bail!("it does not know this log's key"),
            409 | 422 => {
                bail!("it says that it has seen more than this log has, or another history")
            }
            status => bail!("it answered with status {status}"),
        }
        let note = signed.checkpoint.clone() + &String::from_utf8_lossy(&reply.body);
        let key = &self.witness.key;
        let (_, line) = Note::parse(&note)?
            .cosignature(key)?
            .context("its answer has no cosignature of its key")?;
        let bytes = Note::parse(&(signed.checkpoint.clone() + &line))?.cosignature_bytes(key);
        Ok(self.cosigned.add(signed.head.size, key, &bytes.expect("it has just been verified"))?)
    }

    fn send(&self, old_size: u64, signed: &Signed) -> anyhow::Result<Reply> {
        let proof = if old_size == 0 {
            Some(Proof::default())
        } else {
            self.store.consistency(old_size, signed.head.size)?
        };
        // Anyone may pass a witness a newer checkpoint of ours. The next round catches up with it.
        let proof = proof.context("it is ahead of this round")?;
        let request = AddCheckpoint { old_size, proof, checkpoint: signed.checkpoint.clone() };
        self.http.post("add-checkpoint", &request.to_string(), Checkpoint::MAX_BYTES)
    }
}
