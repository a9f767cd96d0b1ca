//! Which logs to believe. A key that comes with a receipt or from a registry is never among them.

use plimsoll_receipt::Report;
use plimsoll_tlog::LogKey;

/// The keys against which checkpoints are verified.
#[derive(Debug, Clone)]
pub enum Trust {
    /// Only these. Any other log fails verification.
    Keys(Vec<LogKey>),
    /// The home's own log, if it has one. Any other log is reported as not checked.
    OwnLog(Option<LogKey>),
}

impl Trust {
    /// Verifies the text of a receipt, offline.
    pub fn verify(&self, receipt: &[u8]) -> Report {
        Report::of(receipt, |origin| self.keys_for(origin))
    }

    pub(crate) fn keys_for(&self, origin: &str) -> Vec<LogKey> {
        match self {
            Self::Keys(keys) => keys.clone(),
            Self::OwnLog(key) => key.iter().filter(|key| key.name() == origin).cloned().collect(),
        }
    }
}
