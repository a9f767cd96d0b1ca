//! `plimsoll.v1.Registry`.

use std::sync::Arc;

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use plimsoll_canon::Digest;
use plimsoll_proto::{
    MAX_REQUEST_BYTES,
    v1::{
        self, Refusal,
        registry_server::{Registry, RegistryServer},
    },
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::{LedgerClient, history, link::WhenFull, seals::from_ledger, submit::Validator};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub(crate) fn routes(validator: Arc<Validator>, shutdown: CancellationToken) -> Routes {
    Routes::new(
        RegistryServer::new(Rpcs { validator, shutdown })
            .max_decoding_message_size(MAX_REQUEST_BYTES),
    )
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
    type GetHistoryStream = Replies<v1::GetHistoryResponse>;

    async fn validate(&self, request: Request<v1::ValidateRequest>) -> Reply<v1::ValidateResponse> {
        respond(self.validator.validate(request.into_inner()).await)
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::SubmitResponse> {
        let validator = &self.validator;
        let answer = async {
            let prepared = validator.prepare(request.into_inner()).await?;
            validator.reply(validator.send(prepared, WhenFull::Refuse).await?).await
        };
        respond(answer.await)
    }

    async fn submit_stream(
        &self,
        request: Request<Streaming<v1::SubmitStreamRequest>>,
    ) -> Reply<Self::SubmitStreamStream> {
        let replies = crate::stream::answer(
            Arc::clone(&self.validator),
            request.into_inner(),
            self.shutdown.clone(),
        );
        Ok(Response::new(replies.boxed()))
    }

    async fn get_history(
        &self,
        request: Request<v1::GetHistoryRequest>,
    ) -> Reply<Self::GetHistoryStream> {
        let v1::GetHistoryRequest { subject } = request.into_inner();
        let hash: Digest = subject
            .parse()
            .map_err(|error| Status::invalid_argument(format!("subject: {error}")))?;
        let parts = relay(self.ledger().read_history(v1::ReadHistoryRequest { subject }).await)?
            .into_inner();
        let parts = parts.try_filter_map(|response| async { Ok(response.part) });
        let parts: Vec<_> = parts.try_collect().await.map_err(from_ledger)?;
        let pieces = self.validator.off_thread(move || history::receipt(hash, &parts)).await?;
        let pieces = pieces.map_err(|fault| {
            Status::internal(format!("the ledger's history is unsound: {fault}"))
        })?;
        let pieces =
            pieces.into_iter().map(|receipt_json| Ok(v1::GetHistoryResponse { receipt_json }));
        Ok(Response::new(stream::iter(pieces).boxed()))
    }

    async fn get_checkpoint(
        &self,
        request: Request<v1::GetCheckpointRequest>,
    ) -> Reply<v1::GetCheckpointResponse> {
        relay(self.ledger().get_checkpoint(request.into_inner()).await)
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
