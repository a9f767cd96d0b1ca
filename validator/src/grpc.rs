//! `plimsoll.v1.Registry`.

use std::sync::Arc;

use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use plimsoll_canon::Digest;
use plimsoll_proto::{
    MAX_RECORD_REQUEST_BYTES, MAX_REQUEST_BYTES,
    v1::{
        self, Refusal,
        registry_server::{Registry, RegistryServer, SERVICE_NAME},
    },
};
use plimsoll_service::search::Lister;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::{LedgerClient, access::Caller, faults::from_ledger, submit::Validator};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// Any gRPC client accepts a message of this size.
const PIECE_BYTES: usize = 1 << 20;

pub(crate) fn routes(validator: Arc<Validator>, shutdown: CancellationToken) -> Routes {
    let http = crate::http::routes(Arc::clone(&validator));
    let server = RegistryServer::new(Rpcs { validator, shutdown });
    // The lanes limit each whole request. Only a stream's messages are left for tonic to limit.
    let streamed = server.clone().max_decoding_message_size(MAX_REQUEST_BYTES);
    let rpcs = server.max_decoding_message_size(MAX_RECORD_REQUEST_BYTES);
    let router = http
        .route_service(&format!("/{SERVICE_NAME}/{{*rpc}}"), rpcs)
        .route_service(&format!("/{SERVICE_NAME}/SubmitStream"), streamed);
    router.into()
}

/// Logs the code and the rules alone: even a path can hold a user's text.
pub(crate) fn note(refusal: &Refusal) {
    let rules = || refusal.violations.iter().take(8).map(|it| &*it.rule).collect::<Vec<_>>();
    tracing::debug!(code = ?refusal.code(), rules = ?rules(), "refused");
}

fn respond<T>(answer: Result<T, Refusal>) -> Reply<T> {
    Ok(Response::new(answer.inspect_err(note)?))
}

/// Passes on the ledger's message, and none of its headers.
fn relay<T>(reply: Reply<T>) -> Reply<T> {
    reply.map(|response| Response::new(response.into_inner())).map_err(from_ledger)
}

fn digest(field: &str, text: &str) -> Result<Digest, Status> {
    text.parse().map_err(|error| Status::invalid_argument(format!("{field}: {error}")))
}

pub(crate) fn optional_digest(field: &str, text: &str) -> Result<Option<Digest>, Status> {
    (!text.is_empty()).then(|| digest(field, text)).transpose()
}

fn in_pieces<T: Send + 'static>(
    texts: impl Stream<Item = Result<String, Refusal>> + Send + 'static,
    message: fn(String) -> T,
) -> Response<Replies<T>> {
    let split = move |text: String| {
        let (mut pieces, mut text) = (Vec::new(), &*text);
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            pieces.push(Ok(message(piece.to_owned())));
        }
        stream::iter(pieces)
    };
    Response::new(texts.map_ok(split).map_err(Status::from).try_flatten().boxed())
}

struct Rpcs {
    validator: Arc<Validator>,
    shutdown: CancellationToken,
}

impl Rpcs {
    fn ledger(&self) -> LedgerClient {
        self.validator.ledger.clone()
    }
}

#[tonic::async_trait]
impl Registry for Rpcs {
    type SubmitStreamStream = Replies<v1::SubmitStreamResponse>;
    type WatchStream = Replies<v1::WatchResponse>;
    type GetRecordStream = Replies<v1::GetRecordResponse>;
    type GetHistoryStream = Replies<v1::GetHistoryResponse>;

    async fn validate(&self, request: Request<v1::ValidateRequest>) -> Reply<v1::ValidateResponse> {
        respond(self.validator.validate(request.into_inner()).await)
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::SubmitResponse> {
        respond(self.validator.submit(request.into_inner()).await)
    }

    async fn submit_stream(
        &self,
        request: Request<Streaming<v1::SubmitStreamRequest>>,
    ) -> Reply<Self::SubmitStreamStream> {
        let replies = crate::stream::answer(
            Arc::clone(&self.validator),
            Caller::of(&request),
            request.into_inner(),
            self.shutdown.clone(),
        );
        Ok(Response::new(replies.boxed()))
    }

    async fn get_history(
        &self,
        request: Request<v1::GetHistoryRequest>,
    ) -> Reply<Self::GetHistoryStream> {
        let receipt =
            self.validator.receipt(digest("subject", &request.get_ref().subject)?, None).await?;
        Ok(in_pieces(receipt, |receipt_json| v1::GetHistoryResponse { receipt_json }))
    }

    async fn validate_record(
        &self,
        request: Request<v1::ValidateRecordRequest>,
    ) -> Reply<v1::ValidateRecordResponse> {
        let v1::ValidateRecordRequest { record_json, head } = request.into_inner();
        let head = optional_digest("head", &head)?;
        respond(self.validator.validate_record(record_json, head).await)
    }

    async fn publish_record(
        &self,
        request: Request<v1::PublishRecordRequest>,
    ) -> Reply<v1::PublishRecordResponse> {
        respond(self.validator.publish_record(request.into_inner().record_json).await)
    }

    async fn get_record(
        &self,
        request: Request<v1::GetRecordRequest>,
    ) -> Reply<Self::GetRecordStream> {
        let record = self.validator.record(digest("digest", &request.get_ref().digest)?).await?;
        Ok(in_pieces(stream::iter([Ok(record)]), |record_json| v1::GetRecordResponse {
            record_json,
        }))
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Reply<v1::ListResponse> {
        respond(self.validator.page(request.into_inner()).await)
    }

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Self::WatchStream> {
        let (caller, v1::WatchRequest { start_index, subject }) =
            (Caller::of(&request), request.into_inner());
        let (validator, subject) =
            (Arc::clone(&self.validator), optional_digest("subject", &subject)?);
        let entries = crate::watch::entries(validator, start_index, subject, self.shutdown.clone());
        Ok(Response::new(caller.while_allowed(entries).boxed()))
    }

    async fn get_cosigned_checkpoints(
        &self,
        request: Request<v1::GetCosignedCheckpointsRequest>,
    ) -> Reply<v1::GetCosignedCheckpointsResponse> {
        relay(self.ledger().get_cosigned_checkpoints(request.into_inner()).await)
    }

    async fn get_checkpoint(
        &self,
        _: Request<v1::GetCheckpointRequest>,
    ) -> Reply<v1::GetCheckpointResponse> {
        let checkpoint = self.validator.checkpoint().await?;
        Ok(Response::new(v1::GetCheckpointResponse { checkpoint }))
    }

    async fn report_checkpoint(
        &self,
        request: Request<v1::ReportCheckpointRequest>,
    ) -> Reply<v1::ReportCheckpointResponse> {
        relay(self.ledger().report_checkpoint(request.into_inner()).await)
    }

    async fn get_inclusion_proof(
        &self,
        request: Request<v1::GetInclusionProofRequest>,
    ) -> Reply<v1::GetInclusionProofResponse> {
        relay(self.ledger().get_inclusion_proof(request.into_inner()).await)
    }

    async fn get_consistency_proof(
        &self,
        request: Request<v1::GetConsistencyProofRequest>,
    ) -> Reply<v1::GetConsistencyProofResponse> {
        relay(self.ledger().get_consistency_proof(request.into_inner()).await)
    }

    async fn get_document(
        &self,
        request: Request<v1::GetDocumentRequest>,
    ) -> Reply<v1::GetDocumentResponse> {
        relay(self.ledger().get_document(request.into_inner()).await)
    }

    async fn find_seals(
        &self,
        request: Request<v1::FindSealsRequest>,
    ) -> Reply<v1::FindSealsResponse> {
        relay(self.ledger().find_seals(request.into_inner()).await)
    }
}
