//! Turns the ledger's parts of a history into a receipt, as fast as the caller takes it.

use std::{error::Error, sync::Arc, time::Duration};

use futures_util::{Stream, TryStreamExt, stream};
use plimsoll_canon::{Canonical, Digest, Json};
use plimsoll_proto::v1::{
    HistoryEnd, ProvenLeaf, ReadHistoryRequest, ReadHistoryResponse, Refusal,
    read_history_response::Part,
};
use plimsoll_receipt::{Contents, Cosigned, ProvenEntry, ReceiptWriter, Report};
use plimsoll_tlog::{Policy, Proof};
use tokio::sync::MutexGuard;
use tonic::{Code, Streaming};

use crate::{
    cosigned::Cosigning,
    faults::{from_ledger, unsound},
    submit::Validator,
};

/// The entries that are written in one go.
const RUN_BYTES: usize = 256 << 10;

/// A history that is checked here is held whole, at several times its size; so only one that is not
/// ordinary at a time.
const ORDINARY_BYTES: usize = 2 << 20;
const WHOLE_BYTES: usize = 64 << 20;

type Fault = Box<dyn Error + Send + Sync>;

impl Validator {
    /// The text of the receipt for a seal, or for the record that has this event, in pieces.
    pub(crate) async fn receipt(
        self: &Arc<Self>,
        digest: Digest,
        cosigning: Option<Cosigning>,
    ) -> Result<impl Stream<Item = Result<String, Refusal>> + use<>, Refusal> {
        let request = ReadHistoryRequest { subject: digest.to_string() };
        let parts = self.ledger.clone().read_history(request).await.map_err(from_ledger)?;
        let mut parts = parts.into_inner();
        let Part::Subject(subject) = next(&mut parts).await? else {
            return Err(unsound("it has no subject"));
        };
        let subject = Digest::try_from(&subject[..]).map_err(unsound)?;
        let (validator, writer) = (Arc::clone(self), ReceiptWriter::new(subject));
        Ok(stream::try_unfold(Some((parts, writer, cosigning)), move |rest| {
            let validator = Arc::clone(&validator);
            async move {
                let Some((mut parts, writer, mut cosigning)) = rest else { return Ok(None) };
                let (run, mut cosigned) = (next_run(&mut parts).await?, Vec::new());
                if let Some(cosigning) = &mut cosigning {
                    cosigning.note(subject, &run);
                }
                let is_last = matches!(run.last(), Some(Part::End(_)));
                if let Some(Part::End(HistoryEnd { checkpoint, .. })) = run.last() {
                    validator.link.seen.note(&checkpoint.as_str().into());
                    if let Some(cosigning) = &cosigning {
                        cosigned = cosigning.gather(&validator, checkpoint).await?;
                    }
                }
                let written = validator.off_thread(move || write(writer, &run, &cosigned)).await?;
                let mut writer = written.map_err(unsound)?;
                let text = std::mem::take(&mut writer.text);
                Ok(Some((text, (!is_last).then_some((parts, writer, cosigning)))))
            }
        }))
    }

    /// What that receipt says, or `None` if the log has no such subject.
    pub(crate) async fn contents(
        self: &Arc<Self>,
        digest: Digest,
    ) -> Result<Option<Contents>, Refusal> {
        match self.report(digest, Policy::default()).await {
            Err(refusal) if refusal.code() == Code::NotFound => Ok(None),
            found => Ok(found?.0.contents),
        }
    }

    /// That receipt, verified under `signers` as a reader's program would. A large one comes with the
    /// turn to hold it.
    pub(crate) async fn report(
        self: &Arc<Self>,
        digest: Digest,
        signers: Policy,
    ) -> Result<(Report, Option<MutexGuard<'_, ()>>), Refusal> {
        let cosigning = Cosigning::of(&signers, Duration::ZERO);
        let mut pieces = Box::pin(self.receipt(digest, cosigning).await?);
        let (mut receipt, mut turn) = (String::new(), None);
        while let Some(piece) = pieces.try_next().await? {
            receipt += &piece;
            if receipt.len() > WHOLE_BYTES {
                let limit = WHOLE_BYTES >> 20;
                let message = format!(
                    "the history is over the limit of {limit} MiB for a page or a call about a record; `plimsoll history` reads one of any length"
                );
                return Err(Refusal::new(Code::OutOfRange, message));
            } else if receipt.len() > ORDINARY_BYTES && turn.is_none() {
                turn = Some(self.large_history.lock().await);
            }
        }
        let report =
            self.off_thread(move || Report::of_live(receipt.as_bytes(), |_| signers)).await?;
        match report.checks.last().filter(|_| report.contents.is_none()) {
            Some(check) => Err(unsound(&check.message)),
            None => Ok((report, turn)),
        }
    }
}

async fn next(parts: &mut Streaming<ReadHistoryResponse>) -> Result<Part, Refusal> {
    let response = parts.message().await.map_err(from_ledger)?;
    response.and_then(|it| it.part).ok_or_else(|| unsound("it has no end"))
}

async fn next_run(parts: &mut Streaming<ReadHistoryResponse>) -> Result<Vec<Part>, Refusal> {
    let (mut run, mut bytes) = (Vec::new(), 0);
    while bytes < RUN_BYTES && !matches!(run.last(), Some(Part::End(_))) {
        let part = next(parts).await?;
        bytes += part.encoded_len();
        run.push(part);
    }
    Ok(run)
}

fn write(
    mut writer: ReceiptWriter,
    run: &[Part],
    cosigned: &[Cosigned],
) -> Result<ReceiptWriter, Fault> {
    for part in run {
        match part {
            Part::History(slot) => writer.history(slot.index, Proof::from_bytes(&slot.proof)?),
            Part::Entry(entry) => writer.entry(&logged(entry)?),
            Part::End(HistoryEnd { tally: Some(tally), checkpoint }) => {
                writer.end(&logged(tally)?, checkpoint, cosigned)
            }
            _ => return Err("its parts are out of order".into()),
        }
    }
    Ok(writer)
}

fn logged(leaf: &ProvenLeaf) -> Result<ProvenEntry<'_>, Fault> {
    Ok(ProvenEntry {
        index: leaf.index,
        document: (!leaf.document.is_empty())
            .then(|| Canonical::json_of(&leaf.document))
            .transpose()?,
        leaf: Json::parse(&leaf.leaf)?,
        proof: Proof::from_bytes(&leaf.proof)?,
    })
}
