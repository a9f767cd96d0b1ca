//! Reads batches in order and checks all that needs no index, with no lock and no write.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use plimsoll_canon::Digest;
use plimsoll_tlog::{Frontier, KeyChange, Leaf, Time};
use tokio::{task::spawn_blocking, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    batch::{Batch, Place},
    error::{Error, Result},
    journal::{Committed, after},
};

const SCRUB_EVERY: Duration = Duration::from_hours(24);
/// The scrub reads this much, and then rests for a second.
const SCRUB_BYTES: u64 = 16 << 20;

/// A pass over batches, from a file or from the database.
pub(crate) struct Scan<B> {
    pub batches: B,
    /// Where those so far end.
    pub end: Place,
    pub frontier: Frontier,
    pub time: Time,
    pub changes: Vec<KeyChange>,
}

impl<B: Iterator<Item = Result<Batch>>> Scan<B> {
    pub(crate) fn of(batches: B) -> Self {
        let (frontier, changes) = Default::default();
        Self { batches, end: Place::FIRST, frontier, time: Time(0), changes }
    }

    /// The next batch, whose place, leaves, documents and root are as they should be.
    pub(crate) fn next(&mut self) -> Result<Option<Batch>> {
        let Some(batch) = self.batches.next().transpose()? else { return Ok(None) };
        batch.follows(std::mem::replace(&mut self.end, after(&batch)))?;
        for (index, (leaf, record)) in (self.frontier.size()..).zip(batch.leaves()?.0) {
            let damaged = |what| Err(Error::Damaged { position: record.location.position, what });
            let stored = Some(record.document).filter(|it| !it.is_empty());
            if leaf.document() != stored.map(|it| Digest::of(&[it])) {
                return damaged("a document does not match its digest");
            } else if std::mem::replace(&mut self.time, leaf.time()) > leaf.time() {
                return damaged("the time goes back");
            } else if let Leaf::Key(change) = leaf {
                if !change.is_sound(index, self.changes.last()) {
                    return damaged("a change of keys is not signed by both");
                }
                self.changes.push(change);
            }
        }
        let (position, what) = (batch.place().position, "a batch's leaves do not give its root");
        batch.extend(&mut self.frontier).ok_or(Error::Damaged { position, what })?;
        Ok(Some(batch))
    }
}

/// Checks each batch's checksum, slowly and once a day, so that damage to what nobody reads is found
/// while a backup still has the sound bytes.
pub(crate) async fn scrub(journal: PathBuf, shutdown: CancellationToken) {
    let scrubbing = async {
        loop {
            match scrub_once(&journal).await {
                Ok(()) => tracing::debug!("the journal is sound"),
                Err(error) => {
                    crate::gauges::journal_is_damaged();
                    tracing::error!(%error, "the journal needs restoring from a backup");
                }
            }
            sleep(SCRUB_EVERY).await;
        }
    };
    shutdown.run_until_cancelled(scrubbing).await;
}

async fn scrub_once(journal: &Path) -> anyhow::Result<()> {
    let mut rest = Some(Committed::served(journal)?);
    while let Some(mut batches) = rest {
        let some_more = move || {
            let until = batches.position() + SCRUB_BYTES;
            while batches.next().transpose()?.is_some() {
                if batches.position() >= until {
                    return Ok(Some(batches));
                }
            }
            Ok::<_, Error>(None)
        };
        rest = spawn_blocking(some_more).await??;
        sleep(Duration::from_secs(rest.is_some().into())).await;
    }
    Ok(())
}
