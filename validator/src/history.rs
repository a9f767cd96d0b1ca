//! Turns the ledger's parts of a history into a receipt, as fast as the caller takes it.

use std::{error::Error, sync::Arc};

use futures_util::{Stream, TryStreamExt, stream};
use plimsoll_canon::{Canonical, Digest, Json};
use plimsoll_proto::v1::{
    HistoryEnd, ProvenLeaf, ReadHistoryRequest, ReadHistoryResponse, Refusal,
    read_history_response::Part,
};
use plimsoll_receipt::{Contents, Logged, ReceiptWriter, Report};
use plimsoll_tlog::{Policy, Proof};
use tonic::{Code, Streaming};

use crate::{seals::from_ledger, submit::Validator};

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
    ) -> Result<impl Stream<Item = Result<String, Refusal>> + use<>, Refusal> {
        let request = ReadHistoryRequest { subject: digest.to_string() };
        let parts = self.ledger.clone().read_history(request).await.map_err(from_ledger)?;
        let mut parts = parts.into_inner();
        let Part::Subject(subject) = next(&mut parts).await? else {
            return Err(unsound("it has no subject"));
        };
        let writer = ReceiptWriter::new(Digest::try_from(&subject[..]).map_err(unsound)?);
        let validator = Arc::clone(self);
        Ok(stream::try_unfold(Some((parts, writer)), move |rest| {
            let validator = Arc::clone(&validator);
            async move {
                let Some((mut parts, writer)) = rest else { return Ok(None) };
                let run = next_run(&mut parts).await?;
                let end = run
                    .last()
                    .and_then(|it| if let Part::End(end) = it { Some(end) } else { None });
                let is_last = end
                    .inspect(|it| validator.link.seen.note(&it.checkpoint.as_str().into()))
                    .is_some();
                let written = validator.off_thread(move || write(writer, &run)).await?;
                let mut writer = written.map_err(unsound)?;
                let text = std::mem::take(&mut writer.text);
                Ok(Some((text, (!is_last).then_some((parts, writer)))))
            }
        }))
    }

    /// What that receipt says, or `None` if the log has no such subject.
    pub(crate) async fn contents(
        self: &Arc<Self>,
        digest: Digest,
    ) -> Result<Option<Contents>, Refusal> {
        let mut pieces = match self.receipt(digest).await {
            Err(refusal) if refusal.code() == Code::NotFound => return Ok(None),
            pieces => Box::pin(pieces?),
        };
        let (mut receipt, mut turn) = (String::new(), None);
        while let Some(piece) = pieces.try_next().await? {
            receipt += &piece;
            if receipt.len() > WHOLE_BYTES {
                let limit = WHOLE_BYTES >> 20;
                let message = format!(
                    "the history is over the limit of {limit} MiB for a call about a record"
                );
                return Err(Refusal::new(Code::OutOfRange, message));
            } else if receipt.len() > ORDINARY_BYTES && turn.is_none() {
                turn = Some(self.large_history.lock().await);
            }
        }
        let report =
            self.off_thread(move || Report::of(receipt.as_bytes(), |_| Policy::default())).await?;
        report.failure().map(|check| unsound(&check.message)).map_or(Ok(report.contents), Err)
    }
}

fn unsound(fault: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::Internal, format!("the ledger's history is unsound: {fault}"))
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

fn write(mut writer: ReceiptWriter, run: &[Part]) -> Result<ReceiptWriter, Fault> {
    for part in run {
        match part {
            Part::History(slot) => writer.history(slot.index, Proof::from_bytes(&slot.proof)?),
            Part::Entry(entry) => writer.entry(&logged(entry)?),
            Part::End(HistoryEnd { tally: Some(tally), checkpoint }) => {
                writer.end(&logged(tally)?, checkpoint, &[])
            }
            _ => return Err("its parts are out of order".into()),
        }
    }
    Ok(writer)
}

fn logged(leaf: &ProvenLeaf) -> Result<Logged<'_>, Fault> {
    Ok(Logged {
        index: leaf.index,
        document: (!leaf.document.is_empty())
            .then(|| Canonical::json_of(&leaf.document))
            .transpose()?,
        leaf: Json::parse(&leaf.leaf)?,
        proof: Proof::from_bytes(&leaf.proof)?,
    })
}
