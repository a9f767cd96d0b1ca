//! Evidence records, by the very checks that their receipts get.

use plimsoll_canon::{Canonical, Json};
use plimsoll_receipt::{Claim, LoggedRecord, Step};
use plimsoll_tlog::Entry;

use crate::{Fault, FaultKind};

/// An entry, with its position and its document.
pub type HistoryEntry = (u64, Entry, Option<Vec<u8>>);

/// Checks records, each given as its history, and the seal to which all of them are bound.
pub fn check_records(seal: Option<&[HistoryEntry]>, records: &[Vec<HistoryEntry>]) -> Vec<Fault> {
    let claim = seal.map(|history| with_steps(history, Claim::of)).transpose();
    let check = |history: &[HistoryEntry]| {
        let record = with_steps(history, LoggedRecord::of)?;
        claim
            .as_ref()?
            .as_ref()
            .map_or(Ok(()), |claim| record.check_binding(claim).map_err(|it| it.to_string()))
    };
    let faults = records.iter().filter_map(|history| {
        let (index, first, _) = &history[0];
        check(history).err().map(|fault| {
            Fault::at(*index, FaultKind::Record, format!("{}: {fault}", first.subject))
        })
    });
    faults.collect()
}

fn with_steps<T>(
    history: &[HistoryEntry],
    read: fn(&[Step<'_>]) -> Result<T, String>,
) -> Result<T, String> {
    let documents: Vec<Option<Json<'_>>> =
        history.iter().map(|(_, _, bytes)| Canonical::json_of(bytes.as_ref()?).ok()).collect();
    let steps = history.iter().zip(&documents).map(|((index, entry, _), document)| Step {
        index: *index,
        entry: entry.clone(),
        document: document.as_ref(),
    });
    read(&steps.collect::<Vec<_>>())
}
