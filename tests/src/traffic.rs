//! Clients that go on through any fault, and the one check by which every fault test is judged.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use plimsoll_canon::Digest;
use plimsoll_proto::v1::{GetCheckpointRequest, GetHistoryRequest, SubmitRequest, SubmitResponse};
use plimsoll_receipt::{Outcome, Report};
use plimsoll_service::{Roots, Source};
use plimsoll_tlog::{
    Action, Checkpoint, Frontier, Hash, Layer, Leaf, LogKey, Policy, Proof, TiledLog, TreeHead,
};
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::sleep};
use tonic::{Code, Status};

use crate::{
    Client, Registry, User,
    documents::{attestation, hash, key, seal, signed, start, with},
};

const POLL: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_mins(2);

/// All that a log has told its clients.
#[derive(Clone, Default)]
pub struct Promises {
    /// Each request that was acknowledged, and how.
    pub replies: Vec<(SubmitRequest, SubmitResponse)>,
    /// Every checkpoint that was seen.
    pub checkpoints: BTreeSet<String>,
    /// Whole receipts.
    pub receipts: Vec<String>,
    /// Answers that no client should get, whatever the fault.
    pub surprises: Vec<String>,
    /// How often a client was told that the registry has no room.
    pub exhausted: usize,
}

/// Clients at work. Each sends a document again until it is answered.
pub struct Traffic {
    shared: Arc<Shared>,
    tasks: Vec<JoinHandle<()>>,
}

struct Shared {
    promises: Mutex<Promises>,
    is_stopping: AtomicBool,
}

impl Traffic {
    /// Adds to `promises`. One seal in `large` is padded, to a size of up to 1 MiB; with 0, none is.
    pub fn start(registry: &Registry, promises: Promises, clients: u64, large: u32) -> Self {
        let run = promises.replies.len() as u64;
        let shared = Arc::new(Shared { promises: promises.into(), is_stopping: false.into() });
        let client = |number: u64| {
            let validator = usize::try_from(number).unwrap() % registry.validators.len();
            (Arc::clone(&shared), registry.client(validator))
        };
        let mut tasks: Vec<_> = (0..clients)
            .map(|number| tokio::spawn(write(client(number), run * 1000 + number, large)))
            .collect();
        tasks.push(tokio::spawn(read(client(0))));
        Self { shared, tasks }
    }

    /// What has been promised so far.
    pub fn promises<T>(&self, look: impl FnOnce(&Promises) -> T) -> T {
        look(&self.shared.promises.lock().unwrap())
    }

    /// Waits for `count` more replies, or for a surprise. `meanwhile` is called all the time.
    pub async fn advance(&self, count: usize, mut meanwhile: impl FnMut()) {
        let (goal, began) = (self.promises(|it| it.replies.len()) + count, Instant::now());
        while self.promises(|it| it.replies.len() < goal && it.surprises.is_empty()) {
            assert!(began.elapsed() < PATIENCE, "the registry takes no more writes");
            meanwhile();
            sleep(POLL).await;
        }
    }

    /// Waits until a document that is sent only now has been acknowledged.
    pub async fn probe(&self, mut client: Client) {
        let new = seal(&format!("probe-{}", fastrand::u64(..)));
        let answered = tokio::time::timeout(PATIENCE, self.shared.submit(&mut client, &new)).await;
        answered.expect("the registry takes no more writes");
    }

    /// Waits until every document that was sent is answered. `meanwhile` is called all the time.
    pub async fn wind_down(&self, mut meanwhile: impl FnMut()) {
        self.shared.is_stopping.store(true, Ordering::Relaxed);
        let began = Instant::now();
        while !self.tasks.iter().all(JoinHandle::is_finished) {
            assert!(began.elapsed() < PATIENCE, "the registry takes no more writes");
            meanwhile();
            sleep(POLL).await;
        }
    }

    /// Winds down, and gives all that was promised.
    pub async fn stop(self) -> Promises {
        self.wind_down(|| ()).await;
        for task in self.tasks {
            task.await.unwrap();
        }
        std::mem::take(&mut self.shared.promises.lock().unwrap())
    }
}

impl Shared {
    /// Tells whether to try again.
    fn refused(&self, status: &Status) -> bool {
        let mut promises = self.promises.lock().unwrap();
        promises.exhausted += usize::from(status.code() == Code::ResourceExhausted);
        // A validator that is killed shows as a broken transport.
        let may_pass = matches!(status.code(), Code::Unavailable | Code::ResourceExhausted)
            || std::error::Error::source(status).is_some();
        promises.surprises.extend((!may_pass).then(|| status.to_string()));
        may_pass
    }

    async fn submit(&self, client: &mut Client, document: &Value) {
        let mut request = signed(document, &key(1));
        if document.get("results").is_some() {
            request.results_digest = hash(document).to_string();
        }
        loop {
            match client.submit(request.clone()).await {
                Ok(reply) => {
                    let mut promises = self.promises.lock().unwrap();
                    assert_eq!(reply.get_ref().digest, hash(document).to_string());
                    promises.checkpoints.insert(reply.get_ref().checkpoint.clone());
                    return promises.replies.push((request, reply.into_inner()));
                }
                Err(status) if self.refused(&status) => sleep(POLL * 2).await,
                Err(_) => return,
            }
        }
    }

    fn goes_on(&self) -> bool {
        !self.is_stopping.load(Ordering::Relaxed)
            && self.promises.lock().unwrap().surprises.is_empty()
    }
}

/// Every client attests one seal that they share, and seals of its own.
async fn write((shared, mut client): (Arc<Shared>, Client), name: u64, large: u32) {
    let (mut random, common) = (fastrand::Rng::with_seed(name), seal("common"));
    let (mut own, mut step) = (hash(&common), 0);
    shared.submit(&mut client, &common).await;
    while shared.goes_on() {
        step += 1;
        let serial = name * 1_000_000 + step;
        let document = match random.u8(..8) {
            0 | 1 => {
                let mut new = seal(&format!("claim-{serial}"));
                if large > 0 && random.u32(..large) == 0 {
                    let most = (1 << 20) - new.to_string().len();
                    let bytes = if random.bool() { most } else { random.usize(1..most) };
                    new = with(new, "/analysis_plan", json!("x".repeat(bytes)));
                }
                own = hash(&new);
                new
            }
            2 => at(start(own, 0), serial),
            3 | 4 => at(attestation(own, 0, "0.5"), serial),
            _ => at(attestation(hash(&common), 0, "0.8"), serial),
        };
        shared.submit(&mut client, &document).await;
        if step % 16 == 1 && own != hash(&common) {
            match receipt(&mut client, own).await {
                Ok(text) => shared.promises.lock().unwrap().receipts.push(text),
                Err(status) => drop(shared.refused(&status)),
            }
        }
    }
}

/// Makes a document unlike any other.
fn at(document: Value, serial: u64) -> Value {
    let time = jiff::Timestamp::from_nanosecond(1_800_000_000_000_000_000 + i128::from(serial));
    with(document, "/created_at", json!(time.unwrap().to_string()))
}

async fn read((shared, mut client): (Arc<Shared>, Client)) {
    while shared.goes_on() {
        if let Ok(reply) = client.get_checkpoint(GetCheckpointRequest {}).await {
            shared.promises.lock().unwrap().checkpoints.insert(reply.into_inner().checkpoint);
        }
        sleep(POLL).await;
    }
}

/// The text of a receipt.
pub async fn receipt(client: &mut Client, subject: Digest) -> Result<String, Status> {
    let pieces = client.get_history(GetHistoryRequest { subject: subject.to_string() }).await?;
    pieces.into_inner().map_ok(|piece| piece.receipt_json).try_collect().await
}

impl Promises {
    /// Every acknowledged entry and receipt is still in the log and verifies, all checkpoints ever seen
    /// are consistent, attempts run from 1 with none that was not sent, and `audit` and `fsck` are clean.
    pub fn judge(&self, registry: &Registry) -> Result<(), String> {
        self.judge_under(registry, std::slice::from_ref(&registry.log_key))
    }

    /// The same, for a log that has had each of `keys`.
    pub fn judge_under(&self, registry: &Registry, keys: &[LogKey]) -> Result<(), String> {
        if let Some(surprise) = self.surprises.first() {
            return Err(format!("a client was told: {surprise}"));
        }
        assert!(!self.replies.is_empty(), "there is nothing to judge");
        let head = |note: &str| Ok::<_, String>(Checkpoint::verify(note, keys).map_err(text)?.head);
        let source =
            Source::mirror(&registry.validators[0].url(), &Roots::default()).map_err(text)?;
        let newest = head(&source.checkpoint("checkpoint").map_err(text)?.ok_or("no checkpoint")?)?;
        let log = TiledLog::open(&source, newest).map_err(text)?;
        let bundles = Layer::Entries.tiles(newest.size, 0).map(|tile| log.leaves(tile.index));
        let leaves = bundles.collect::<Result<Vec<_>, _>>().map_err(text)?.concat();

        let (mut tree, mut heads) = (Frontier::default(), vec![Frontier::default().head()]);
        for leaf in &leaves {
            tree.push(Hash::leaf(leaf));
            heads.push(tree.head());
        }
        let contains = |head: TreeHead| {
            let is_there = heads.get(usize::try_from(head.size).unwrap()) == Some(&head);
            is_there.then_some(head).ok_or(format!("a checkpoint of size {} is lost", head.size))
        };
        let seen = self.checkpoints.iter().map(|note| Ok((&**note, contains(head(note)?)?)));
        let seen: HashMap<_, _> = seen.collect::<Result<_, String>>()?;
        for (_, SubmitResponse { index, leaf, proof, checkpoint, .. }) in &self.replies {
            let proof = Proof::from_bytes(proof).map_err(text)?;
            seen[&**checkpoint].check_inclusion(*index, Hash::leaf(leaf), &proof).map_err(text)?;
        }
        for receipt in &self.receipts {
            let report = Report::of(receipt.as_bytes(), |_| Policy::of_logs(keys.to_vec()));
            let contents =
                report.contents.as_ref().filter(|_| report.outcome() != Outcome::NotVerified);
            contains(contents.ok_or("a receipt does not verify")?.checkpoint.head)?;
        }
        self.check_numbers(&leaves)?;

        let auditor =
            User::of(registry, &key(2)).set("PLIMSOLL_LOG_KEY", &keys[keys.len() - 1].to_string());
        for ran in [auditor.run("audit"), registry.run("fsck")] {
            if ran.code != 0 {
                return Err(ran.stdout + &ran.stderr);
            }
        }
        Ok(())
    }

    /// The log has each document once, where and with the number that its sender was told.
    fn check_numbers(&self, leaves: &[Vec<u8>]) -> Result<(), String> {
        let (mut logged, mut attempts) = (HashMap::new(), HashMap::<_, u64>::new());
        for (index, leaf) in (0..).zip(leaves) {
            let Leaf::Entry(entry) = Leaf::parse(leaf).map_err(text)? else { continue };
            let mut number = 0;
            if let Action::Attestation { attempt, .. } = entry.action {
                number = *attempts.entry(entry.subject).and_modify(|it| *it += 1).or_insert(1);
                if attempt.get() != number {
                    return Err(format!("entry {index} is attempt {attempt}, and not {number}"));
                }
            }
            if logged.insert(entry.digest.to_string(), (index, number)).is_some() {
                return Err(format!("entry {index} logs a document twice"));
            }
        }
        let mut unanswered = logged.clone();
        for (_, reply) in &self.replies {
            unanswered.remove(&reply.digest);
            if logged.get(&reply.digest) != Some(&(reply.index, reply.attempt)) {
                return Err(format!("entry {} is not as it was acknowledged", reply.index));
            }
        }
        unanswered
            .values()
            .next()
            .map_or(Ok(()), |(index, _)| Err(format!("no client was told of entry {index}")))
    }
}

impl std::fmt::Display for Promises {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { replies, checkpoints, receipts, .. } = self;
        let large =
            replies.iter().filter(|(request, _)| request.signed_json.len() >= 1_000_000).count();
        let (replies, checkpoints, receipts) = (replies.len(), checkpoints.len(), receipts.len());
        write!(
            f,
            "{replies} replies ({large} to a megabyte), {checkpoints} checkpoints, {receipts} receipts"
        )
    }
}

fn text(error: impl std::fmt::Display) -> String {
    error.to_string()
}
