//! What the cosigned checkpoints in a receipt add to it.
//!
//! Cosignatures lag, so they are mostly on another checkpoint than the receipt's. A later one shows that
//! the witnesses have this history too, and says nothing of what the log gained in between. An earlier
//! one that covers the subject's first entry dates it from outside.

use plimsoll_tlog::{Checkpoint, Policy, Proof, Time, Witnessed};

use crate::{Contents, Disclosure, DisclosureKind, Receipt};

/// Cosignatures normally follow within a second or two.
const USUAL_LAG_MS: u64 = 60_000;
const MAX_COSIGNED: usize = 16;

/// What a policy's quorum vouches for. Empty under a policy that has none.
#[derive(Debug, Clone, Default)]
pub struct Witnessing {
    /// The size of the smallest cosigned checkpoint that contains the receipt's, and its quorum.
    pub history: Option<(u64, Witnessed)>,
    /// The same of the smallest that contains every entry of its seals and its record.
    pub entries: Option<(u64, Witnessed)>,
    /// A time by which the subject's first entry existed.
    pub existed_by: Option<Time>,
}

pub(crate) fn check(
    receipt: &Receipt<'_>,
    contents: &Contents,
    policy: &Policy,
) -> Result<Witnessing, String> {
    if receipt.cosigned.len() > MAX_COSIGNED {
        return Err(format!("it has more than the limit of {MAX_COSIGNED} cosigned checkpoints"));
    }
    let (own, no_proof, mut found) =
        (&contents.checkpoint, Proof::default(), Witnessing::default());
    let last = contents.indexes().max().expect("no history is empty");
    let others = receipt.cosigned.iter().map(|it| (&it.checkpoint, &it.proof));
    for (note, proof) in [(&receipt.checkpoint, &no_proof)].into_iter().chain(others) {
        let fault = |error| format!("a cosigned checkpoint: {error}");
        let Checkpoint { origin, head } =
            Checkpoint::verify_if_trusted(note, &policy.logs).map_err(fault)?;
        if origin != own.origin || own.head.check_agreement(&head, proof).is_err() {
            return Err(
                "a cosigned checkpoint is not shown to be of the receipt's history".to_owned()
            );
        }
        let Some(witnessed) = policy.witnessed(note).map_err(fault)? else { continue };
        if head.size > contents.first_index() {
            found.date(Some(witnessed.time));
        }
        for (least, smallest) in
            [(own.head.size, &mut found.history), (last + 1, &mut found.entries)]
        {
            if head.size >= least && smallest.as_ref().is_none_or(|(size, _)| head.size < *size) {
                *smallest = Some((head.size, witnessed.clone()));
            }
        }
    }
    Ok(found)
}

impl Witnessing {
    /// Moves on to a later history, and keeps the earliest date.
    pub(crate) fn update(&mut self, later: Self) {
        (self.history, self.entries) = (later.history, later.entries);
        self.date(later.existed_by);
    }

    /// The time as of which a history is whole: the log's, unless the witnesses belie it.
    pub fn as_of(&self, contents: &Contents) -> Time {
        let belying =
            self.history.as_ref().filter(|(_, it)| it.clock_ahead(contents.time).is_some());
        belying.map_or(contents.time, |(_, it)| it.time)
    }

    /// Neither a new cosignature nor the log's clock may make an old history look fresh.
    pub(crate) fn disclosure(&self, contents: &Contents) -> Option<Disclosure> {
        let (size, witnessed @ Witnessed { time, .. }) = self.history.as_ref()?;
        let (more, read) = (size - contents.checkpoint.head.size, contents.time);
        if let Some(message) = witnessed.clock_ahead(read) {
            return Some(Disclosure { kind: DisclosureKind::ClockAhead, message });
        }
        (more > 0 && time.0.saturating_sub(read.0) > USUAL_LAG_MS).then(|| Disclosure {
            kind: DisclosureKind::OlderThanCosignature,
            message: format!("The witnesses signed at {time}, when the log had {more} more entries. This history is from {read}, and shows none of those."),
        })
    }

    fn date(&mut self, time: Option<Time>) {
        self.existed_by = self.existed_by.into_iter().chain(time).min();
    }
}
