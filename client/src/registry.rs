//! The RPCs, with deadlines and retries. Every one is safe to repeat.

use std::time::{Duration, Instant};

use plimsoll_canon::{Digest, PublicKey};
use plimsoll_proto::v1::{self, Refusal, registry_client::RegistryClient};
use plimsoll_service::{Connection, search::Lister};
use plimsoll_tlog::Proof;
use tonic::{Code, Response, Status};

use crate::{Error, Result};

/// How long one try may take, and each piece of a history after the first.
const DEADLINE: Duration = Duration::from_mins(1);
/// How long to go on trying: enough for a service to restart, or to cut off clients that block it.
const PATIENCE: Duration = Duration::from_secs(40);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Client = RegistryClient<Connection>;

pub(crate) struct Registry {
    pub channel: Connection,
    /// How long to go on trying.
    pub patience: Duration,
    address: String,
}

impl Lister for Registry {
    type Error = Error;

    async fn page(&self, request: v1::ListRequest) -> Result<v1::ListResponse> {
        let request = &request;
        let call = |mut client: Client| async move { within(client.list(request.clone())).await };
        self.retry(self.patience, call).await
    }
}

impl Registry {
    pub(crate) fn new(channel: Connection, address: &str, patience: Duration) -> Self {
        Self { channel, patience: patience.max(PATIENCE), address: address.to_owned() }
    }

    pub(crate) async fn checkpoint(&self, patience: Duration) -> Result<String> {
        let call = |mut client: Client| async move {
            within(client.get_checkpoint(v1::GetCheckpointRequest {})).await
        };
        Ok(self.retry(patience, call).await?.checkpoint)
    }

    /// Shows the log a checkpoint of its own that it seems to lack. Whether it heeds that is its affair.
    pub(crate) async fn report(&self, checkpoint: &str) {
        let call = |mut client: Client| async move {
            let request = v1::ReportCheckpointRequest { checkpoint: checkpoint.to_owned() };
            within(client.report_checkpoint(request)).await
        };
        self.retry(LONGEST_PAUSE, call).await.ok();
    }

    /// Also tells whether an earlier try went unanswered, and so may be what a replay repeats.
    pub(crate) async fn submit(
        &self,
        request: &v1::SubmitRequest,
    ) -> Result<(v1::SubmitResponse, bool)> {
        let mut tries = 0;
        let call = |mut client: Client| {
            tries += 1;
            async move { within(client.submit(request.clone())).await }
        };
        let response = self.retry(self.patience, call).await?;
        Ok((response, tries > 1))
    }

    pub(crate) async fn publish(&self, record: &str) -> Result<v1::PublishRecordResponse> {
        let call = |mut client: Client| async move {
            within(
                client.publish_record(v1::PublishRecordRequest { record_json: record.to_owned() }),
            )
            .await
        };
        self.retry(self.patience, call).await
    }

    pub(crate) async fn history(&self, subject: Digest) -> Result<String> {
        let call = |mut client: Client| async move {
            let mut pieces =
                within(client.get_history(v1::GetHistoryRequest { subject: subject.to_string() }))
                    .await?;
            let mut receipt = String::new();
            while let Some(piece) =
                within(async { pieces.message().await.map(Response::new) }).await?
            {
                receipt += &piece.receipt_json;
            }
            Ok(receipt)
        };
        self.retry(self.patience, call).await
    }

    /// A logged document's canonical bytes, or `None`.
    pub(crate) async fn document(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        let call = |mut client: Client| async move {
            within(client.get_document(v1::GetDocumentRequest { digest: digest.to_string() })).await
        };
        match self.retry(self.patience, call).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => Ok(Some(found?.canonical.into())),
        }
    }

    pub(crate) async fn find_seals(&self, author: PublicKey, name: &str) -> Result<Vec<Digest>> {
        let call = |mut client: Client| async move {
            within(client.find_seals(v1::FindSealsRequest {
                public_key: author.0.to_vec().into(),
                name: name.to_owned(),
            }))
            .await
        };
        let hashes = self.retry(self.patience, call).await?.seal_hashes;
        hashes.iter().map(|hash| hash.parse().map_err(unverified)).collect()
    }

    pub(crate) async fn cosigned(&self, min_size: u64) -> Result<Vec<String>> {
        let call = |mut client: Client| async move {
            within(client.get_cosigned_checkpoints(v1::GetCosignedCheckpointsRequest { min_size }))
                .await
        };
        Ok(self.retry(self.patience, call).await?.checkpoints)
    }

    /// `None` if the log has not reached `new_size`.
    pub(crate) async fn consistency(&self, old_size: u64, new_size: u64) -> Result<Option<Proof>> {
        let call = |mut client: Client| async move {
            within(
                client.get_consistency_proof(v1::GetConsistencyProofRequest { old_size, new_size }),
            )
            .await
        };
        match self.retry(self.patience, call).await {
            Err(Error::Refused(refusal)) if refusal.code() == Code::OutOfRange => Ok(None),
            answer => Ok(Proof::from_bytes(&answer?.proof).ok()),
        }
    }

    async fn retry<T, F: Future<Output = Result<T, Status>>>(
        &self,
        patience: Duration,
        mut call: impl FnMut(Client) -> F,
    ) -> Result<T> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            match call(RegistryClient::new(self.channel.clone())).await {
                Ok(response) => return Ok(response),
                Err(status)
                    if is_final(status.code())
                        || Refusal::from(status.clone()).reason == Refusal::DISK_FULL =>
                {
                    return Err(Error::Refused(status.into()));
                }
                // One try that runs into its deadline takes longer than any patience.
                Err(status) if began.elapsed() > patience && pause > FIRST_PAUSE => {
                    let cause = plimsoll_proto::root_cause(&status);
                    return Err(Error::Unreachable { registry: self.address.clone(), cause });
                }
                Err(_) => {}
            }
            // Clients that were all refused at once must not all come back at once.
            tokio::time::sleep(pause.mul_f32(0.5 + fastrand::f32())).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

pub(crate) fn unverified(fault: impl std::fmt::Display) -> Error {
    Error::Unverified(fault.to_string())
}

async fn within<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let reply = tokio::time::timeout(DEADLINE, call).await;
    reply.map_err(|_| Status::deadline_exceeded("the deadline passed"))?.map(Response::into_inner)
}

/// Whether a status is the registry's decision. A broken connection can show as any of the others.
fn is_final(code: Code) -> bool {
    use Code::{
        Aborted, Cancelled, DeadlineExceeded, Internal, ResourceExhausted, Unavailable, Unknown,
    };
    !matches!(
        code,
        Unavailable
            | ResourceExhausted
            | DeadlineExceeded
            | Cancelled
            | Aborted
            | Internal
            | Unknown
    )
}
