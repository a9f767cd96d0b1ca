//! Turns the ledger's parts of a history into a finished receipt.

use std::error::Error;

use futures_util::TryStreamExt;
use plimsoll_canon::{Canonical, Digest, Json};
use plimsoll_proto::v1::{
    HistoryEnd, ProvenLeaf, ReadHistoryRequest, Refusal, read_history_response::Part,
};
use plimsoll_receipt::{Contents, History, Logged, RECEIPT_FORMAT, Receipt, Report};
use plimsoll_tlog::{Policy, Proof};
use tonic::Code;

use crate::{seals::from_ledger, submit::Validator};

type Fault = Box<dyn Error + Send + Sync>;

impl Validator {
    /// The text of the receipt for a seal, or for the record that has this event.
    pub(crate) async fn receipt(&self, digest: Digest) -> Result<String, Refusal> {
        let request = ReadHistoryRequest { subject: digest.to_string() };
        let parts = self.ledger.clone().read_history(request).await.map_err(from_ledger)?;
        let parts = parts.into_inner().try_filter_map(|response| async { Ok(response.part) });
        let parts: Vec<_> = parts.try_collect().await.map_err(from_ledger)?;
        self.off_thread(move || receipt(&parts)).await?.map_err(unsound)
    }

    /// What that receipt says, or `None` if the log has no such subject.
    pub(crate) async fn contents(&self, digest: Digest) -> Result<Option<Contents>, Refusal> {
        let receipt = match self.receipt(digest).await {
            Err(refusal) if refusal.code() == Code::NotFound => return Ok(None),
            receipt => receipt?,
        };
        let report =
            self.off_thread(move || Report::of(receipt.as_bytes(), |_| Policy::default())).await?;
        report.failure().map(|check| unsound(&check.message)).map_or(Ok(report.contents), Err)
    }
}

fn unsound(fault: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::Internal, format!("the ledger's history is unsound: {fault}"))
}

fn receipt(parts: &[Part]) -> Result<String, Fault> {
    let Some((Part::End(HistoryEnd { tally: Some(tally), checkpoint, subject }), parts)) =
        parts.split_last()
    else {
        return Err("it has no end".into());
    };
    let mut histories = Vec::new();
    for part in parts {
        match (part, histories.last_mut()) {
            (Part::History(slot), _) => histories.push(History {
                entries: Vec::new(),
                tally_index: slot.index,
                tally_proof: Proof::from_bytes(&slot.proof)?,
            }),
            (Part::Entry(entry), Some(history)) => history.entries.push(logged(entry)?),
            _ => return Err("its parts are out of order".into()),
        }
    }
    let (format, checkpoint) = (RECEIPT_FORMAT.to_owned(), checkpoint.clone());
    let subject = Digest::try_from(&subject[..])?;
    Ok(Receipt {
        format,
        subject,
        histories,
        tally: logged(tally)?,
        checkpoint,
        cosigned: Vec::new(),
    }
    .to_json())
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
