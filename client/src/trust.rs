//! Whom to believe. A key that comes with a receipt or from a registry is never among them.

use std::time::Duration;

use plimsoll_receipt::{Contents, Report};
use plimsoll_service::{Roots, Sighting};
use plimsoll_tlog::{Checkpoint, LogKey, Policy};

use crate::{Home, checkpoints::Memory};

/// A ledger waits up to ten seconds for one round's quorum before it begins the next.
pub(crate) const COSIGNATURE_WAIT: Duration = Duration::from_secs(15);
pub(crate) const COSIGNATURE_POLL: Duration = Duration::from_millis(50);

/// The logs and the witnesses against which checkpoints are verified.
#[derive(Debug, Clone)]
pub struct Trust {
    policy: Policy,
    own_log: Option<LogKey>,
    roots: Roots,
}

impl From<Policy> for Trust {
    /// If the policy names any log, every other fails verification.
    fn from(policy: Policy) -> Self {
        Self { policy, own_log: None, roots: Roots::default() }
    }
}

impl Trust {
    /// Where the policy names no log, trusts a home's own. Any other is then reported as not checked.
    #[must_use]
    pub fn or_own_log(self, own_log: Option<LogKey>) -> Self {
        Self { own_log, ..self }
    }

    /// Accepts these certificates from witnesses.
    #[must_use]
    pub fn with_roots(self, roots: Roots) -> Self {
        Self { roots, ..self }
    }

    /// Verifies the text of a receipt, offline.
    pub fn verify(&self, receipt: &[u8]) -> Report {
        Report::of(receipt, |origin| self.policy_for(origin))
    }

    /// Fails a verified receipt if `home` has seen another tree of the same size from its log. That is
    /// the one fork which shows with no proof from the log.
    pub fn check_against_home(&self, report: &mut Report, home: &Home) {
        let Some(Contents { checkpoint: Checkpoint { origin, head }, note, .. }) = &report.contents
        else {
            return;
        };
        let memory = match Memory::of(home, origin, self.policy_for(origin).logs) {
            Ok(memory) => memory,
            Err(error) => return report.skip("home", error.to_string()),
        };
        if let Some((_, known)) =
            memory.recall().filter(|(known, _)| known.size == head.size && known != head)
        {
            let fault = format!(
                "the log {origin} has signed two histories{}",
                memory.keep_both(&known, note)
            );
            report.record::<()>("consistency", "", Err(fault));
        }
    }

    pub(crate) fn policy_for(&self, origin: &str) -> Policy {
        let mut policy = self.policy.clone();
        if policy.logs.is_empty() {
            policy.logs.extend(self.own_log.clone().filter(|key| key.name() == origin));
        }
        policy
    }

    pub(crate) fn ask_witnesses(&self, origin: &str) -> Vec<Sighting> {
        let policy = self.policy_for(origin);
        plimsoll_service::ask_witnesses(policy.witnesses(), origin, &policy.logs, &self.roots)
    }
}
