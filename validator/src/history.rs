//! Turns the ledger's parts of a history into a finished receipt.

use std::error::Error;

use plimsoll_canon::{Canonical, Digest, Json};
use plimsoll_proto::v1::{HistoryEnd, ProvenLeaf, read_history_response::Part};
use plimsoll_receipt::{History, Logged, RECEIPT_FORMAT, Receipt};
use plimsoll_tlog::Proof;

const PIECE_BYTES: usize = 1 << 20;

type Fault = Box<dyn Error + Send + Sync>;

/// The receipt's text, in pieces that any gRPC client accepts.
pub(crate) fn receipt(subject: Digest, parts: &[Part]) -> Result<Vec<String>, Fault> {
    let Some((Part::End(HistoryEnd { tally: Some(tally), checkpoint }), parts)) =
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
    let text = Receipt { format, subject, histories, tally: logged(tally)?, checkpoint }.to_json();

    let (mut rest, mut pieces) = (&text[..], Vec::new());
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        pieces.push(piece.to_owned());
    }
    Ok(pieces)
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
