//! `plimsoll.v1.Ledger`.

use std::sync::Arc;

use axum::http::request::Parts;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use plimsoll_canon::{Digest, Malformed, PublicKey};
use plimsoll_proto::{
    MAX_APPEND_SUBMISSIONS, MAX_READ_DOCUMENTS, MAX_RECORD_REQUEST_BYTES,
    v1::{
        self,
        ledger_server::{self, LedgerServer},
    },
};
use plimsoll_service::{Admission, Door, Front, Lane, Service, Token};
use plimsoll_tlog::{NoteError, Policy};
use prost::Message;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request, Response, Status, Streaming, service::Routes};

use crate::{
    catalog,
    cosigned::Cosigned,
    error::Error,
    guard::{Guard, Holder},
    history::Histories,
    postgres::Term,
    ranges,
    recovery::unless_sled_panics,
    store::Store,
    submission::Submission,
    writer::{Queue, Writer},
};

/// Requests of one stream that may await their commit.
const PIPELINE: usize = 32;
/// The bytes of a history that may await sending, beside one more entry.
const HISTORY_BYTES: usize = 256 << 10;

/// A validator is never too slow: it passes replies on at the pace of its own clients.
const LANES: [Lane; 3] = [
    Lane {
        name: "validators",
        paths: &["/plimsoll.v1.Ledger/Append"],
        limit: 256,
        queue: 0,
        request_bytes: None,
        may_stall: true,
    },
    Lane {
        name: "histories",
        paths: &["/plimsoll.v1.Ledger/ReadHistory"],
        limit: 128,
        queue: 2048,
        may_stall: true,
        ..Lane::CALLS
    },
    Lane { name: "reads", limit: 8192, ..Lane::CALLS },
];

/// Reads that run at once. Each has a thread, and each thread its own heap.
const READERS: usize = 4;

const NOT_THE_LEADER: &str = "this ledger is not the leader";

type Reply<T> = Result<Response<T>, Status>;

pub(crate) async fn service(
    writer: &Writer,
    queue: Queue,
    cosigned: Option<Arc<Cosigned>>,
    signers: &Policy,
    token: Token,
    shutdown: CancellationToken,
) -> Service {
    let (health, _) = tonic_health::server::health_reporter();
    health.set_serving::<LedgerServer<Rpcs>>().await;
    let rpcs = Rpcs {
        reader: Reader {
            store: Arc::clone(writer.store()),
            turns: Arc::new(Semaphore::new(READERS)),
        },
        guard: Arc::clone(&writer.guard),
        queue,
        cosigned,
        signers: signers.to_string(),
        shutdown: shutdown.clone(),
    };
    let server = LedgerServer::new(rpcs).max_decoding_message_size(MAX_RECORD_REQUEST_BYTES);
    let door = Arc::new(Validators { token: token.digest, term: writer.term().cloned() });
    let front = Front { routes: Routes::new(server), lanes: LANES.into(), door: Some(door) };
    Service { name: ledger_server::SERVICE_NAME, front, health, shutdown }
}

/// What a replica serves while it does not lead: its health says so, and every call is refused.
pub(crate) async fn standby(shutdown: CancellationToken) -> Service {
    let (health, _) = tonic_health::server::health_reporter();
    health.set_not_serving::<LedgerServer<Rpcs>>().await;
    let front =
        Front { routes: Routes::default(), lanes: Vec::new(), door: Some(Arc::new(Standby)) };
    Service { name: ledger_server::SERVICE_NAME, front, health, shutdown }
}

struct Standby;

impl Door for Standby {
    fn admit(&self, _: &mut Parts) -> Admission {
        turn_away(Code::Unavailable, NOT_THE_LEADER)
    }
}

/// Whoever has the token of this digest may call anything, and nobody else may.
struct Validators {
    token: Digest,
    term: Option<Arc<Term>>,
}

impl Door for Validators {
    fn admit(&self, request: &mut Parts) -> Admission {
        if Token::presented(request) != Some(self.token) {
            return turn_away(
                Code::Unauthenticated,
                "this is a ledger, which only validators may call; the validator's token is missing or wrong",
            );
        } else if self.term.as_ref().is_some_and(|term| term.check().is_err()) {
            return Standby.admit(request);
        }
        let rpc = request.uri.path().rsplit('/').next().unwrap_or_default();
        Admission { route: rpc.to_owned().into(), caller: None, outcome: Ok(()) }
    }
}

fn turn_away(code: Code, message: &str) -> Admission {
    Admission { route: "other".into(), caller: None, outcome: Err(v1::Refusal::new(code, message)) }
}

struct Rpcs {
    reader: Reader,
    guard: Arc<Guard>,
    queue: Queue,
    cosigned: Option<Arc<Cosigned>>,
    signers: String,
    shutdown: CancellationToken,
}

#[derive(Clone)]
struct Reader {
    store: Arc<Store>,
    turns: Arc<Semaphore>,
}

impl Reader {
    /// Reads off the async threads, since sled and the journal block.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Status> {
        let (store, turn) =
            (Arc::clone(&self.store), Arc::clone(&self.turns).acquire_owned().await);
        let read = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            watched(&store, read)
        });
        read.await.map_err(|_| Status::unavailable("the ledger is shutting down"))?
    }

    async fn observe(
        &self,
        guard: &Arc<Guard>,
        note: String,
        holder: Holder<'static>,
    ) -> Result<Result<bool, NoteError>, Status> {
        let guard = Arc::clone(guard);
        self.read(move |store| guard.observe(store, &note, holder)).await
    }
}

/// A read that finds the index broken has the ledger recover.
fn watched<T>(store: &Store, read: impl FnOnce(&Store) -> Result<T, Error>) -> Result<T, Status> {
    let read = unless_sled_panics(|| read(store));
    if let Err(Error::Index(_)) = read {
        store.stop.cancel();
    }
    Ok(read?)
}

#[tonic::async_trait]
impl ledger_server::Ledger for Rpcs {
    type AppendStream = BoxStream<'static, Result<v1::AppendResponse, Status>>;
    type ReadHistoryStream = BoxStream<'static, Result<v1::ReadHistoryResponse, Status>>;

    async fn append(
        &self,
        request: Request<Streaming<v1::AppendRequest>>,
    ) -> Reply<Self::AppendStream> {
        let mut requests =
            Box::pin(request.into_inner().take_until(self.shutdown.clone().cancelled_owned()));
        let (queue, (pending, replies)) = (self.queue.clone(), mpsc::channel(PIPELINE));
        let (reader, guard) = (self.reader.clone(), Arc::clone(&self.guard));
        tokio::spawn(async move {
            while let Some(request) = requests.next().await {
                let queued = async {
                    let v1::AppendRequest { submissions: sent, seen } = request?;
                    for note in seen {
                        // It may be of another log that was at this address, or under a former key.
                        reader.observe(&guard, note, Holder::Validator).await?.ok();
                    }
                    Ok(queue.push(submissions(sent)?).await)
                };
                let queued = queued.await;
                let failed = queued.is_err();
                if pending.send(queued).await.is_err() || failed {
                    break;
                }
            }
        });
        let replies = ReceiverStream::new(replies).then(|queued: Result<_, Status>| async {
            queued?.await.map_err(|_| Status::unavailable("the ledger's writer has stopped"))
        });
        Ok(Response::new(replies.boxed()))
    }

    async fn read_history(
        &self,
        request: Request<v1::ReadHistoryRequest>,
    ) -> Reply<Self::ReadHistoryStream> {
        let subject: Digest = request.get_ref().subject.parse().map_err(invalid("subject"))?;
        let histories = self.reader.read(move |store| Histories::find(store, subject)).await?;
        let histories =
            histories.ok_or_else(|| Status::not_found("no such seal or record is in the log"))?;
        let (store, (sender, runs)) = (Arc::clone(&self.reader.store), mpsc::channel(1));
        tokio::task::spawn_blocking(move || {
            let (mut run, mut bytes) = (Vec::new(), 0);
            let send = |part| {
                let response = v1::ReadHistoryResponse { part: Some(part) };
                bytes += response.encoded_len();
                run.push(Ok(response));
                bytes < HISTORY_BYTES || {
                    bytes = 0;
                    sender.blocking_send(std::mem::take(&mut run)).is_ok()
                }
            };
            let read = watched(&store, |store| histories.send(store, send));
            run.extend(read.err().map(Err));
            sender.blocking_send(run).ok();
        });
        Ok(Response::new(ReceiverStream::new(runs).flat_map(stream::iter).boxed()))
    }

    async fn report_checkpoint(
        &self,
        request: Request<v1::ReportCheckpointRequest>,
    ) -> Reply<v1::ReportCheckpointResponse> {
        let observed = self
            .reader
            .observe(&self.guard, request.into_inner().checkpoint, Holder::Client)
            .await?;
        let reproduced =
            observed.map_err(|error| Status::invalid_argument(format!("checkpoint: {error}")))?;
        Ok(Response::new(v1::ReportCheckpointResponse { reproduced }))
    }

    async fn get_checkpoint(
        &self,
        _: Request<v1::GetCheckpointRequest>,
    ) -> Reply<v1::GetCheckpointResponse> {
        let checkpoint = self.reader.read(|store| Ok(store.signed().checkpoint.clone())).await?;
        Ok(Response::new(v1::GetCheckpointResponse { checkpoint }))
    }

    async fn get_inclusion_proof(
        &self,
        request: Request<v1::GetInclusionProofRequest>,
    ) -> Reply<v1::GetInclusionProofResponse> {
        let v1::GetInclusionProofRequest { index, tree_size } = request.into_inner();
        let found = self.reader.read(move |store| store.inclusion(index, tree_size)).await?;
        let (leaf, proof) = found
            .ok_or_else(|| Status::out_of_range("need index < tree_size <= the log's size"))?;
        Ok(Response::new(v1::GetInclusionProofResponse {
            leaf: leaf.bytes.into(),
            proof: proof.to_bytes().into(),
        }))
    }

    async fn get_consistency_proof(
        &self,
        request: Request<v1::GetConsistencyProofRequest>,
    ) -> Reply<v1::GetConsistencyProofResponse> {
        let v1::GetConsistencyProofRequest { old_size, new_size } = request.into_inner();
        let found = self.reader.read(move |store| store.consistency(old_size, new_size)).await?;
        let proof = found.ok_or_else(|| {
            Status::out_of_range("need 1 <= old_size <= new_size <= the log's size")
        })?;
        Ok(Response::new(v1::GetConsistencyProofResponse { proof: proof.to_bytes().into() }))
    }

    async fn get_document(
        &self,
        request: Request<v1::GetDocumentRequest>,
    ) -> Reply<v1::GetDocumentResponse> {
        let digest: Digest = request.get_ref().digest.parse().map_err(invalid("digest"))?;
        let found = self.reader.read(move |store| store.find_document(&digest)).await?;
        let canonical =
            found.ok_or_else(|| Status::not_found("this document is not in the log"))?.into();
        Ok(Response::new(v1::GetDocumentResponse { canonical }))
    }

    async fn read_documents(
        &self,
        request: Request<v1::ReadDocumentsRequest>,
    ) -> Reply<v1::ReadDocumentsResponse> {
        let digests = request.get_ref().digests.iter().map(|it| Digest::try_from(&it[..]));
        let digests: Result<Vec<_>, _> = digests.take(MAX_READ_DOCUMENTS).collect();
        let digests = digests.map_err(invalid("digests"))?;
        self.reader.read(move |store| ranges::documents(store, &digests)).await.map(Response::new)
    }

    async fn find_seals(
        &self,
        request: Request<v1::FindSealsRequest>,
    ) -> Reply<v1::FindSealsResponse> {
        let v1::FindSealsRequest { public_key, name } = request.into_inner();
        let author = PublicKey::try_from(&public_key[..]).map_err(invalid("public_key"))?;
        let seals =
            self.reader.read(move |store| catalog::find_seals(store, &author, &name)).await?;
        Ok(Response::new(v1::FindSealsResponse {
            seal_hashes: seals.iter().map(Digest::to_string).collect(),
        }))
    }

    async fn search(&self, request: Request<v1::SearchRequest>) -> Reply<v1::SearchResponse> {
        let query = catalog::Query::try_from(request.into_inner()).map_err(invalid("query"))?;
        self.reader.read(move |store| query.run(store)).await.map(Response::new)
    }

    async fn get_signers(
        &self,
        _: Request<v1::GetSignersRequest>,
    ) -> Reply<v1::GetSignersResponse> {
        Ok(Response::new(v1::GetSignersResponse { policy: self.signers.clone() }))
    }

    async fn get_cosigned_checkpoints(
        &self,
        request: Request<v1::GetCosignedCheckpointsRequest>,
    ) -> Reply<v1::GetCosignedCheckpointsResponse> {
        let cosigned =
            self.cosigned.clone().ok_or_else(|| Status::not_found("this log asks no witnesses"))?;
        let min_size = request.get_ref().min_size;
        self.reader.read(move |_| cosigned.from(min_size)).await.map(Response::new)
    }

    async fn read_entries(
        &self,
        request: Request<v1::ReadEntriesRequest>,
    ) -> Reply<v1::ReadEntriesResponse> {
        let request = request.into_inner();
        if request.watch {
            let grown = self
                .shutdown
                .run_until_cancelled(self.reader.store.grown_past(request.start))
                .await;
            grown.ok_or_else(|| Status::unavailable("the ledger is shutting down"))?;
        }
        self.reader.read(move |store| ranges::entries(store, request)).await.map(Response::new)
    }

    async fn read_hashes(
        &self,
        request: Request<v1::ReadHashesRequest>,
    ) -> Reply<v1::ReadHashesResponse> {
        let tile = request.get_ref().path.parse().map_err(invalid("path"))?;
        let hashes = self.reader.read(move |store| ranges::hashes(store, tile)).await?;
        let hashes =
            hashes.ok_or_else(|| Status::not_found("the log has no such tile yet"))?.into();
        Ok(Response::new(v1::ReadHashesResponse { hashes }))
    }
}

fn submissions(sent: Vec<v1::Submission>) -> Result<Vec<Submission>, Status> {
    if sent.len() > MAX_APPEND_SUBMISSIONS {
        return Err(Status::invalid_argument(format!(
            "over {MAX_APPEND_SUBMISSIONS} submissions in one request"
        )));
    }
    sent.into_iter().map(|sent| sent.try_into().map_err(invalid("submission"))).collect()
}

fn invalid(field: &'static str) -> impl Fn(Malformed) -> Status {
    move |error| Status::invalid_argument(format!("{field}: {error}"))
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        if error.is_of_database() {
            return Self::unavailable(NOT_THE_LEADER);
        }
        tracing::error!(%error, "a read failed");
        match error {
            Error::Damaged { .. } => {
                crate::gauges::journal_is_damaged();
                Self::data_loss(error.to_string())
            }
            _ => Self::unavailable("the ledger could not read its log"),
        }
    }
}
