//! The newest checkpoints that have passed through this validator. It shows them to the ledger each
//! time that it connects, so that one which has come back from an old disk finds out before it signs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_tlog::Checkpoint;

/// A validator has no key to check them with. The largest may be of another log that was at the
/// ledger's address, so the last is kept too.
#[derive(Default)]
pub(crate) struct Seen(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    largest: Option<(u64, Arc<str>)>,
    last: Option<Arc<str>>,
}

impl Seen {
    pub(crate) fn note(&self, checkpoint: &Arc<str>) {
        let Ok(Checkpoint { head, .. }) = Checkpoint::unverified(checkpoint) else { return };
        let mut notes = self.notes();
        if notes.largest.as_ref().is_none_or(|(size, _)| *size < head.size) {
            notes.largest = Some((head.size, Arc::clone(checkpoint)));
        }
        notes.last = Some(Arc::clone(checkpoint));
    }

    pub(crate) fn checkpoints(&self) -> Vec<String> {
        let notes = self.notes();
        let both = notes.largest.iter().map(|(_, note)| note).chain(&notes.last);
        both.map(ToString::to_string).collect()
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
