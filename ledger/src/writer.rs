//! The commit loop. Whatever arrived during the last commit is the next batch, so a lone client
//! waits for one sync and a crowd shares it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{SystemTime, UNIX_EPOCH},
};

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{AppendResponse, Decision, ProvenLeaf, Refusal};
use plimsoll_receipt::Roster;
use plimsoll_service::{Allowance, Current, monitor};
use plimsoll_tlog::{Action, Entry, Time};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tonic::Code;

use crate::{
    authority::Switches,
    draft::Draft,
    error::{Error, Result},
    floor::Floor,
    guard::Guard,
    log::Log,
    policy::LedgerPolicy,
    postgres::Term,
    secrets::Keys,
    sequencer::{Ruling, Sequencer},
    store::{Signed, Store, unless_damaged},
    submission::Submission,
    teams,
    tree::Tree,
};

/// A batch stops growing at either limit.
const BATCH_SUBMISSIONS: usize = 512;
const BATCH_BYTES: usize = 4 << 20;
/// What may wait for the writer. Past that, the validators' streams are not read.
const QUEUE_BYTES: u32 = 32 << 20;

/// One validator's request.
pub(crate) struct Job {
    submissions: Vec<Submission>,
    reply: oneshot::Sender<AppendResponse>,
    room: OwnedSemaphorePermit,
}

/// The way to the writer. `None` tells it to stop.
#[derive(Clone)]
pub(crate) struct Queue {
    jobs: mpsc::UnboundedSender<Option<Job>>,
    pub room: Allowance,
    /// Whether a validator has said what it has seen.
    is_greeted: Arc<AtomicBool>,
}

impl Queue {
    pub(crate) fn new() -> (Self, mpsc::UnboundedReceiver<Option<Job>>) {
        let (jobs, receiver) = mpsc::unbounded_channel();
        (Self { jobs, room: Allowance::new(QUEUE_BYTES), is_greeted: Arc::default() }, receiver)
    }

    /// Waits for room. The reply never comes if the writer has stopped.
    pub(crate) async fn push(
        &self,
        submissions: Vec<Submission>,
    ) -> oneshot::Receiver<AppendResponse> {
        let room = self.room.take(submissions.iter().map(Submission::bytes).sum()).await;
        self.is_greeted.store(true, Ordering::Relaxed);
        let (reply, response) = oneshot::channel();
        self.jobs.send(Some(Job { submissions, reply, room })).ok();
        response
    }

    /// Has the writer look at its policy. Until a validator has spoken the disk may be an old copy, on
    /// which a change of teams would be a fork; that validator's first request then does the same.
    pub(crate) async fn nudge(&self) {
        if self.is_greeted.load(Ordering::Relaxed) {
            self.push(Vec::new()).await.await.ok();
        }
    }

    pub(crate) fn stop(&self) {
        self.jobs.send(None).ok();
    }
}

pub(crate) struct Writer {
    log: Log,
    policy: Option<Current<LedgerPolicy>>,
    switches: Switches,
    pub keys: Arc<Keys>,
    pub guard: Arc<Guard>,
    pub floor: Floor,
}

impl Writer {
    /// Makes the first signature, which is of a tree that was committed.
    pub(crate) fn new(
        log: Log,
        keys: Arc<Keys>,
        guard: Arc<Guard>,
        floor: Floor,
        mut policy: Option<Current<LedgerPolicy>>,
    ) -> Result<Self> {
        policy.iter_mut().for_each(Current::mark_changed);
        let head = log.store.signed().head;
        log.store.advance(|| Signed { checkpoint: keys.sign(&head), head });
        let switches =
            Switches { caps_attempts: false, refuses_unlisted: teams::exist(&log.store.index)? };
        Ok(Self { log, policy, switches, keys, guard, floor })
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.log.store
    }

    /// The lease under which it writes, if it is a replica's.
    pub(crate) fn term(&self) -> Option<&Arc<Term>> {
        self.log.term.as_ref()
    }

    /// Commits until told to stop, until its term ends, or until the first fault of its own storage.
    pub(crate) fn run(mut self, mut queue: mpsc::UnboundedReceiver<Option<Job>>) -> Result<Log> {
        let mut stopping = false;
        while !stopping && let Some(first) = queue.blocking_recv().flatten() {
            let (mut jobs, mut count, mut bytes, mut next) = (Vec::new(), 0, 0, Some(first));
            while let Some(job) = next.take() {
                count += job.submissions.len();
                bytes += job.room.num_permits();
                jobs.push(job);
                if count < BATCH_SUBMISSIONS
                    && bytes < BATCH_BYTES
                    && let Ok(queued) = queue.try_recv()
                {
                    stopping = queued.is_none();
                    next = queued;
                }
            }
            let committed = match self.term().cloned() {
                Some(term) => term.unless_stuck(|| self.commit_in(&term, &mut jobs, bytes)),
                None => self.commit(&mut jobs, bytes, None),
            };
            match committed {
                Err(error) if error.is_of_database() => break,
                committed => committed?,
            }
        }
        self.guard.save();
        Ok(self.log)
    }

    /// The rosters that must be logged before any other write.
    fn adopt_policy(&mut self) -> Result<Vec<Roster>> {
        let Some(policy) = self.policy.as_mut().filter(|it| it.has_changed().unwrap_or(false))
        else {
            return Ok(Vec::new());
        };
        let policy = Arc::clone(&policy.borrow_and_update());
        self.switches = policy.switches(teams::exist(&self.log.store.index)?);
        teams::changes(&self.log.store.index, &policy)
    }

    fn commit_in(&mut self, term: &Term, jobs: &mut Vec<Job>, bytes: usize) -> Result<()> {
        // A refusal writes nothing, so the database would not stop one from a leader that is no more.
        term.check()?;
        match self.commit(jobs, bytes, None) {
            Err(full @ Error::DatabaseFull) => {
                self.policy.iter_mut().for_each(Current::mark_changed);
                let message = format!("{full}; nothing new is logged until it has room");
                let refusal = Refusal::new(Code::ResourceExhausted, message);
                self.commit(jobs, bytes, Some(refusal.because(Refusal::DISK_FULL)))
            }
            committed => committed,
        }
    }

    /// Answers `jobs`, unless it fails. With `closed`, nothing is appended.
    fn commit(&mut self, jobs: &mut Vec<Job>, bytes: usize, closed: Option<Refusal>) -> Result<()> {
        let store = Arc::clone(self.store());
        let closed = self.guard.refusal().or(self.floor.refusal(bytes)?).or(closed);
        // While nothing can be appended a change of policy waits, and no write passes it.
        let rosters = if closed.is_none() { self.adopt_policy()? } else { Vec::new() };
        let mut sequencer =
            Sequencer::new(Draft::new(&store.index)?, self.log.batch(bytes), now(), closed);
        sequencer.switches = self.switches;
        rosters.iter().try_for_each(|roster| sequencer.change_team(roster, self.keys.current()))?;
        let submissions = jobs.iter().flat_map(|job| &job.submissions);
        let rulings: Vec<_> = submissions.map(|it| sequencer.decide(it)).collect::<Result<_>>()?;
        let (mut draft, batch) = sequencer.finish()?;
        if let Some(batch) = batch {
            self.log.commit(&mut draft, &batch, |head| self.keys.sign(head))?;
            tracing::debug!(submissions = rulings.len(), size = draft.progress.size, "committed");
        }
        for Roster { team, sequence, keys } in &rosters {
            tracing::info!(team, sequence, keys = keys.len(), "logged a change of a team");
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
            Ruling::Stored { index, events, appended } => {
                match unless_damaged(store.leaf(&mut view, index))? {
                    Err(refusal) => Ok(refused(refusal)),
                    Ok(stored) => {
                        let &Entry { digest, action, .. } = stored.entry()?;
                        let decision = logged(index, stored.bytes, digest, action)?;
                        Ok(Decision { duplicate: appended == 0, events, appended, ..decision })
                    }
                }
            }
            Ruling::Admissible => Ok(Decision::default()),
            Ruling::Refused(refusal) => Ok(refused(refusal)),
        });
        for job in jobs.drain(..) {
            let decisions: Vec<_> =
                decisions.by_ref().take(job.submissions.len()).collect::<Result<_>>()?;
            report(&job.submissions, &decisions);
            // A validator that has gone away loses nothing: its client's retry is a replay.
            job.reply.send(AppendResponse { decisions, checkpoint: checkpoint.clone() }).ok();
        }
        Ok(())
    }
}

/// Counts the decisions, and logs one line for each run of submissions that came by one call.
fn report(submissions: &[Submission], mut decisions: &[Decision]) {
    for run in submissions.chunk_by(|a, b| a.request_id == b.request_id) {
        let decisions = decisions.split_off(..run.len()).expect("there is one for each");
        let count = |is: fn(&Decision) -> bool| decisions.iter().filter(|it| is(it)).count() as u64;
        let (duplicate, refused) = (count(|it| it.duplicate), count(|it| it.refusal.is_some()));
        let logged = count(|it| it.entry.is_some()) - duplicate;
        let index = decisions.iter().find_map(|it| Some(it.entry.as_ref()?.index));
        tracing::info!(target: "request", request_id = %run[0].request_id, index, logged, duplicate, refused, "decided");
        monitor::count_submissions(false, logged);
        monitor::count_submissions(true, duplicate);
        decisions.iter().filter_map(|it| it.refusal.as_ref()).for_each(monitor::count_refusal);
    }
}

pub(crate) fn now() -> Time {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Time(elapsed.as_millis().try_into().unwrap_or(u64::MAX))
}
