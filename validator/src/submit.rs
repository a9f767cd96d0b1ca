//! The way of one document through the validator, in three steps. A stream runs the first for
//! many documents at once, and the others in order.

use std::sync::Arc;

use plimsoll_canon::Digest;
use plimsoll_prereg::{Attestation, Body, Judgement, Verdict};
use plimsoll_proto::v1::{self, Refusal};
use plimsoll_receipt::status_code;
use plimsoll_service::monitor;
use tokio::sync::{Mutex, Semaphore};
use tonic::Code;

use crate::{
    LedgerClient,
    check::{self, Checked, nonconforming},
    faults::{from_ledger, incomplete, panicked},
    link::{Link, Ticket, WhenFull},
    seals::Seals,
};

/// More is checked off the async threads, where it would hold up other callers and the ledger's answers.
pub(crate) const INLINE_BYTES: usize = 8 << 10;

pub(crate) struct Validator {
    pub ledger: LedgerClient,
    pub link: Link,
    seals: Seals,
    /// A parsed document takes many times its size, so there is one turn for each core.
    heavy_work: Arc<Semaphore>,
    pub large_history: Mutex<()>,
}

/// A checked document, with an attestation's verdict if its seal is logged already. Neither this nor
/// [`Sent`] holds the seal, which may be a thousand times their size.
pub(crate) struct Prepared {
    checked: Checked,
    verdict: Option<Verdict>,
}

/// A document on its way to the ledger.
pub(crate) struct Sent {
    ticket: Ticket,
    digest: Digest,
    verdict: Option<Verdict>,
}

impl Validator {
    pub(crate) fn new(ledger: LedgerClient, link: Link) -> Arc<Self> {
        Arc::new(Self {
            seals: Seals::new(ledger.clone()),
            ledger,
            link,
            heavy_work: Arc::new(Semaphore::new(cores())),
            large_history: Mutex::default(),
        })
    }

    /// The ledger's newest.
    pub(crate) async fn checkpoint(&self) -> Result<String, Refusal> {
        let reply = self.ledger.clone().get_checkpoint(v1::GetCheckpointRequest {}).await;
        let checkpoint = reply.map_err(from_ledger)?.into_inner().checkpoint;
        self.link.seen.note(&checkpoint.as_str().into());
        Ok(checkpoint)
    }

    pub(crate) async fn validate(
        &self,
        request: v1::ValidateRequest,
    ) -> Result<v1::ValidateResponse, Refusal> {
        let size = request.signed_json.len();
        let (document, key) =
            self.check(size, move || check::validation(&request).map_err(nonconforming)).await?;
        let (digest, canonical) =
            (document.digest().to_string(), document.canonical().as_bytes().to_vec().into());
        if let Some(key) = key {
            let prepared =
                Prepared { checked: Checked::new(document, key, None, None), verdict: None };
            self.send(prepared, WhenFull::Refuse).await?.ticket.answer().await?;
        } else if let Some(hash) = document.body().named_seal() {
            let seal = self.seals.get(hash).await?;
            if let Body::Attestation(attestation) = document.body() {
                attestation.check_against(&seal).map_err(nonconforming)?;
            }
        }
        Ok(v1::ValidateResponse { digest, canonical })
    }

    /// All three steps, for a lone call.
    pub(crate) async fn submit(
        &self,
        request: v1::SubmitRequest,
    ) -> Result<v1::SubmitResponse, Refusal> {
        let checked =
            self.check(request.signed_json.len(), move || check::submission(&request)).await?;
        let prepared = self.prepare(checked).await?;
        self.reply(self.send(prepared, WhenFull::Refuse).await?).await
    }

    /// Step 1: after the checks, all else that does not depend on the documents before it.
    pub(crate) async fn prepare(&self, checked: Checked) -> Result<Prepared, Refusal> {
        let verdict = match &checked.attestation {
            Some(attestation) => match self.judge(attestation).await {
                Err(refusal) if refusal.code() == Code::InvalidArgument => return Err(refusal),
                judged => judged.ok(),
            },
            None => None,
        };
        Ok(Prepared { checked, verdict })
    }

    /// Step 2: takes its place in the queue to the ledger.
    pub(crate) async fn send(
        &self,
        prepared: Prepared,
        when_full: WhenFull,
    ) -> Result<Sent, Refusal> {
        let Prepared { checked: Checked { mut submission, digest, attestation }, mut verdict } =
            prepared;
        if let (Some(attestation), None) = (attestation, verdict) {
            // The seal may be just ahead in the queue. A dry run is answered after it.
            let judged = Box::pin(async {
                let dry_run = Box::new(v1::Submission { dry_run: true, ..(*submission).clone() });
                self.link.send(dry_run, when_full).await?.answer().await?;
                self.judge(&attestation).await
            });
            verdict = Some(judged.await?);
        }
        submission.status = verdict.map_or(submission.status, |it| status_code(it).into());
        Ok(Sent { ticket: self.link.send(submission, when_full).await?, digest, verdict })
    }

    async fn judge(&self, attestation: &Attestation) -> Result<Verdict, Refusal> {
        let seal = self.seals.get(attestation.seal_hash).await?;
        attestation.check_against(&seal).map_err(nonconforming)?;
        Ok(Judgement::of(&seal, attestation).verdict)
    }

    /// Step 3: waits for the commit.
    pub(crate) async fn reply(&self, sent: Sent) -> Result<v1::SubmitResponse, Refusal> {
        let (decision, checkpoint) = sent.ticket.answer().await?;
        let entry = decision.entry.ok_or_else(incomplete)?;
        let digest = Digest::try_from(&decision.digest[..]).map_err(|_| incomplete())?;
        let mut verdict = v1::Verdict::Unspecified;
        if let Some(mut judged) = sent.verdict {
            // A replay of the same results is another document, and the verdict is the logged one's.
            if digest != sent.digest {
                let logged =
                    Box::pin(self.seals.document(digest)).await?.map(|it| it.into_parts().0);
                let Some(Body::Attestation(logged)) = logged else { return Err(incomplete()) };
                judged = self.judge(&logged).await?;
            }
            verdict = match judged {
                Verdict::Pass => v1::Verdict::Pass,
                Verdict::Fail => v1::Verdict::Fail,
                Verdict::Invalid => v1::Verdict::Invalid,
            };
        }
        monitor::count_submissions(decision.duplicate, 1);
        Ok(v1::SubmitResponse {
            digest: digest.to_string(),
            index: entry.index,
            attempt: decision.attempt,
            duplicate: decision.duplicate,
            verdict: verdict.into(),
            leaf: entry.leaf,
            proof: entry.proof,
            checkpoint: (*checkpoint).to_owned(),
        })
    }

    /// Checks `size` bytes of a request.
    pub(crate) async fn check<T: Send + 'static>(
        &self,
        size: usize,
        check: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        if size <= INLINE_BYTES { check() } else { Box::pin(self.off_thread(check)).await? }
    }

    /// Runs work that would hold up an async thread.
    pub(crate) async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        // The turn goes with the work, which runs on even if its caller has left.
        let turn = Arc::clone(&self.heavy_work).acquire_owned().await;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(|_| panicked())
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
