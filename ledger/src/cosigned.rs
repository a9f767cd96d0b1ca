//! The witnesses' cosignatures, in a [`Column`] for each.
//!
//! All are kept, because the first that covers an entry gives the tightest outside bound on when the
//! entry existed. They are no part of the log, and are not synced: each is verified when it is read,
//! and losing one only loosens that bound. The checkpoint itself is signed anew, with today's keys.

use std::{collections::BTreeMap, io, path::Path, sync::Arc};

use plimsoll_proto::v1::GetCosignedCheckpointsResponse;
use plimsoll_tlog::{Note, Policy, WitnessKey};
use tokio::sync::watch;

use crate::{
    column::{Column, Cosignature},
    error::Result,
    secrets::Keys,
    store::Store,
};

const PAGE: usize = 32;
/// How far back to look, at start, for a checkpoint that meets the quorum.
const RECENT: u64 = 1000;

/// By size, each with the witness's file.
type Gathered<'a> = BTreeMap<u64, Vec<(&'a Column, Cosignature)>>;

pub(crate) struct Cosigned {
    columns: Vec<Column>,
    policy: Policy,
    store: Arc<Store>,
    keys: Arc<Keys>,
    /// The size and the text of the newest that meets the quorum.
    latest: watch::Sender<(u64, String)>,
}

impl Cosigned {
    /// A witness that has left the policy keeps its file, and its old cosignatures are still served.
    pub(crate) fn open(
        folder: &Path,
        policy: Policy,
        store: Arc<Store>,
        keys: Arc<Keys>,
    ) -> Result<Self> {
        for witness in policy.witnesses() {
            Column::of(folder, &witness.key)?;
        }
        let mut columns = Column::all(folder)?;
        columns.sort_by(|a, b| a.key.name().cmp(b.key.name()));
        let cosigned = Self { columns, policy, store, keys, latest: watch::Sender::default() };
        // A torn or damaged last row could have a size that keeps all later ones out.
        for column in &cosigned.columns {
            while let Some((size, last)) = column.last()?
                && cosigned.note(size, &[(column, last)])?.is_none()
            {
                column.pop();
            }
        }
        let recent = cosigned.gather(|it| Ok(it.rows().saturating_sub(RECENT)), RECENT)?;
        for (size, rows) in recent.iter().rev() {
            if cosigned.offer(*size, rows)? {
                break;
            }
        }
        Ok(cosigned)
    }

    /// Adds a verified cosignature. Of two from one witness, the earlier says more.
    pub(crate) fn add(&self, size: u64, witness: &WitnessKey, bytes: &Cosignature) -> Result<()> {
        let column =
            self.columns.iter().find(|it| it.key == *witness).expect("it is in the policy");
        if column.last()?.is_none_or(|(last, _)| last < size) {
            column.push(size, bytes)?;
        }
        let rows = self.gather(|it| it.first_from(size), 1)?.remove(&size);
        self.offer(size, &rows.unwrap_or_default()).map(drop)
    }

    /// Waits until a checkpoint of at least `size` meets the quorum.
    pub(crate) async fn reached(&self, size: u64) {
        self.latest
            .subscribe()
            .wait_for(|(latest, _)| *latest >= size)
            .await
            .expect("the sender is right here");
    }

    pub(crate) fn from(&self, min_size: u64) -> Result<GetCosignedCheckpointsResponse> {
        let gathered = self.gather(|it| it.first_from(min_size), PAGE as u64)?;
        let notes =
            gathered.range(min_size..).take(PAGE).map(|(size, rows)| self.note(*size, rows));
        let checkpoints = notes.filter_map(Result::transpose).collect::<Result<_>>()?;
        Ok(GetCosignedCheckpointsResponse { checkpoints, latest: self.latest.borrow().1.clone() })
    }

    /// Up to `count` rows of each witness.
    fn gather(
        &self,
        first: impl Fn(&Column) -> io::Result<u64>,
        count: u64,
    ) -> Result<Gathered<'_>> {
        let mut gathered = Gathered::new();
        for column in &self.columns {
            let first = first(column)?;
            for row in first..column.rows().min(first + count) {
                let (size, cosignature) = column.row(row)?;
                gathered.entry(size).or_default().push((column, cosignature));
            }
        }
        Ok(gathered)
    }

    /// Makes it the latest, if it is and meets the quorum. With no quorum, any cosignature will do.
    fn offer(&self, size: u64, rows: &[(&Column, Cosignature)]) -> Result<bool> {
        let meets = |note: &String| {
            !self.policy.has_quorum() || self.policy.witnessed(note).is_ok_and(|it| it.is_some())
        };
        let Some(note) = self.note(size, rows)?.filter(meets) else { return Ok(false) };
        self.latest.send_if_modified(|latest| {
            let is_newer = (size, note.len()) > (latest.0, latest.1.len());
            if is_newer {
                *latest = (size, note);
            }
            is_newer
        });
        Ok(true)
    }

    /// The checkpoint of `size` with those of `rows` that hold, if any does.
    fn note(&self, size: u64, rows: &[(&Column, Cosignature)]) -> Result<Option<String>> {
        let Some(head) = self.store.head_at(size)? else { return Ok(None) };
        // A size that is damaged may lie within a commit, and such a tree must not be seen signed.
        let signed = self.keys.sign(&head);
        let sound = rows.iter().filter_map(|(column, bytes)| {
            let note = signed.clone() + &column.key.cosignature_line(bytes);
            Some(Note::parse(&note).ok()?.cosignature(&column.key).ok()??.1)
        });
        let lines: String = sound.collect();
        Ok((!lines.is_empty()).then(|| signed + &lines))
    }
}
