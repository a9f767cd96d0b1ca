//! The commit loop. Whatever arrived during the last commit is the next batch, so a lone client
//! waits for one sync and a crowd shares it.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{AppendResponse, Decision, ProvenLeaf};
use plimsoll_tlog::{Action, Checkpoint, Entry, LogSigner, Time, TreeHead};
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use crate::{
    Directories,
    batch::BatchBuilder,
    draft::Draft,
    error::Result,
    journal::{Journal, JournalFile},
    recovery,
    sequencer::{Ruling, Sequencer},
    store::{Signed, Store},
    submission::Submission,
    tree::Tree,
};

/// A batch stops growing at either limit. sled blocks readers while it applies one.
const BATCH_SUBMISSIONS: usize = 512;
const BATCH_BYTES: usize = 4 << 20;
const QUEUED_JOBS: usize = 32;

/// One validator's request.
pub(crate) struct Job {
    submissions: Vec<Submission>,
    reply: oneshot::Sender<AppendResponse>,
}

/// The way to the writer. `None` tells it to stop.
#[derive(Clone)]
pub(crate) struct Queue(mpsc::Sender<Option<Job>>);

impl Queue {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Option<Job>>) {
        let (sender, receiver) = mpsc::channel(QUEUED_JOBS);
        (Self(sender), receiver)
    }

    /// Waits for room. The reply never comes if the writer has stopped.
    pub(crate) async fn push(
        &self,
        submissions: Vec<Submission>,
    ) -> oneshot::Receiver<AppendResponse> {
        let (reply, response) = oneshot::channel();
        self.0.send(Some(Job { submissions, reply })).await.ok();
        response
    }

    pub(crate) async fn stop(&self) {
        self.0.send(None).await.ok();
    }
}

pub(crate) struct Writer {
    journal: Journal,
    signer: LogSigner,
    store: Arc<Store>,
}

impl Writer {
    /// The only way to get a writer.
    pub(crate) fn recover(
        directories: &Directories,
        signer: LogSigner,
        in_use: oneshot::Sender<()>,
    ) -> Result<Self> {
        let file = JournalFile::open(&directories.journal_file())?;
        let (index, journal, head) = recovery::recover(&file, &directories.index_folder())?;
        let store = Arc::new(Store::new(index, file, sign(head, &signer), in_use));
        Ok(Self { journal, signer, store })
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Commits until told to stop. Takes `self`: after a failed write the disk's contents are
    /// unknown, so any error ends the writer.
    pub(crate) fn run(mut self, mut queue: mpsc::Receiver<Option<Job>>) -> Result<()> {
        let mut stopping = false;
        while !stopping && let Some(first) = queue.blocking_recv().flatten() {
            let (mut jobs, mut count, mut bytes, mut next) = (Vec::new(), 0, 0, Some(first));
            while let Some(job) = next.take() {
                count += job.submissions.len();
                bytes += job.submissions.iter().map(Submission::bytes).sum::<usize>();
                jobs.push(job);
                if count < BATCH_SUBMISSIONS
                    && bytes < BATCH_BYTES
                    && let Ok(queued) = queue.try_recv()
                {
                    stopping = queued.is_none();
                    next = queued;
                }
            }
            self.commit(jobs, bytes)?;
        }
        self.store.index.flush()
    }

    fn commit(&mut self, jobs: Vec<Job>, capacity: usize) -> Result<()> {
        let store = &*self.store;
        let batch = BatchBuilder::new(self.journal.next(), capacity);
        let mut sequencer = Sequencer::new(Draft::new(&store.index)?, batch, now());
        let submissions = jobs.iter().flat_map(|job| &job.submissions);
        let rulings: Vec<_> = submissions.map(|it| sequencer.decide(it)).collect::<Result<_>>()?;
        let (mut draft, batch) = sequencer.finish()?;
        if let Some((batch, head)) = batch {
            self.journal.append(&batch)?;
            store.advance(|| draft.apply(&batch).map(|()| sign(head, &self.signer)))?;
            tracing::debug!(submissions = rulings.len(), size = head.size, "committed");
        }

        // Refusals wait for the commit too: one may rest on an entry of this very batch.
        let Signed { head, checkpoint } = store.signed().clone();
        let (mut prover, mut view) =
            (Tree::Log.prover(&mut draft.view, head.size), store.index.view());
        let mut logged = |index, leaf: Vec<u8>, digest: Digest, action| -> Result<Decision> {
            let proof = prover.inclusion(index)?.to_bytes().into();
            Ok(Decision {
                entry: Some(ProvenLeaf {
                    index,
                    leaf: leaf.into(),
                    proof,
                    ..ProvenLeaf::default()
                }),
                digest: digest.0.to_vec().into(),
                attempt: if let Action::Attestation { attempt, .. } = action {
                    attempt.get()
                } else {
                    0
                },
                ..Decision::default()
            })
        };
        let refused = |refusal| Decision { refusal: Some(refusal), ..Decision::default() };
        let mut decisions = rulings.into_iter().map(|ruling| match ruling {
            Ruling::Appended { index, leaf, digest, action } => logged(index, leaf, digest, action),
            Ruling::Stored { index, events, appended } => match store.leaf(&mut view, index) {
                // An old entry that cannot be read is no reason to stop taking new ones.
                Err(error) => Ok(refused(Status::from(error).into())),
                Ok(stored) => {
                    let &Entry { digest, action, .. } = stored.entry()?;
                    let decision = logged(index, stored.bytes, digest, action)?;
                    Ok(Decision { duplicate: appended == 0, events, appended, ..decision })
                }
            },
            Ruling::Admissible => Ok(Decision::default()),
            Ruling::Refused(refusal) => Ok(refused(refusal)),
        });
        for job in jobs {
            let decisions =
                decisions.by_ref().take(job.submissions.len()).collect::<Result<_>>()?;
            // A validator that has gone away loses nothing: its client's retry is a replay.
            job.reply.send(AppendResponse { decisions, checkpoint: checkpoint.clone() }).ok();
        }
        Ok(())
    }
}

fn sign(head: TreeHead, signer: &LogSigner) -> Signed {
    Signed { checkpoint: Checkpoint::sign(&head, signer), head }
}

pub(crate) fn now() -> Time {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Time(elapsed.as_millis().try_into().unwrap_or(u64::MAX))
}
