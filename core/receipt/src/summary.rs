//! What a search knows of a seal or a record. A ledger stores it beside the entry, outside the tree.

use std::fmt::Display;

use plimsoll_canon::Digest;
use plimsoll_evidence::Record;
use plimsoll_prereg::Seal;

/// The journal stores each of these as its position plus one, so the list may only grow at its end.
pub const STATUSES: [&str; 13] = [
    "UNTRIED",
    "PASS",
    "FAIL",
    "INVALID",
    "registered",
    "observed",
    "admissible",
    "inadmissible",
    "indeterminate",
    "excluded",
    "retired",
    "superseded",
    "withdrawn",
];

/// The code of a verdict or a state, or 0 for any other word.
pub fn status_code(status: impl Display) -> u8 {
    let word = status.to_string();
    (1..)
        .zip(STATUSES)
        .find(|(_, known)| known.eq_ignore_ascii_case(&word))
        .map_or(0, |(code, _)| code)
}

/// How a seal or a record is found.
#[derive(Debug, Clone)]
pub struct Summary {
    /// A seal's name, or a record's id and statement.
    pub name: String,
    /// A seal's model.
    pub model: String,
    /// A seal's dataset, or the seal to which a record is bound.
    pub about: Option<Digest>,
    /// A seal's planned attempts.
    pub planned: u64,
    /// Its [`status_code`].
    pub status: u8,
}

impl From<Seal> for Summary {
    fn from(seal: Seal) -> Self {
        Self {
            name: seal.subject.name,
            model: seal.subject.system_under_test.model,
            about: Some(seal.dataset.sha256),
            planned: seal.planned_attempts,
            status: status_code(STATUSES[0]),
        }
    }
}

impl From<&Record> for Summary {
    fn from(record: &Record) -> Self {
        let registration = record.registration();
        Self {
            name: format!("{} {}", registration.record_id, registration.claim.statement),
            model: String::new(),
            about: registration.procedure.seal_hash,
            planned: 0,
            status: status_code(record.state()),
        }
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_evidence::State;
    use plimsoll_prereg::Verdict;

    use super::*;

    #[test]
    fn every_verdict_and_state_has_a_code_of_its_own() {
        let verdicts = [Verdict::Pass, Verdict::Fail, Verdict::Invalid].map(status_code);
        assert!(verdicts.into_iter().chain(State::ALL.iter().map(status_code)).eq(2..=13));
    }
}
