//! The checkpoints that witnesses have cosigned, by size.
//!
//! All are kept, because the first that covers an entry gives the tightest outside bound on when the
//! entry existed. They are no part of the log: losing some only loosens that bound.

use std::{path::Path, sync::Mutex};

use plimsoll_proto::v1::GetCosignedCheckpointsResponse;
use plimsoll_tlog::{Note, Policy, WitnessKey};
use tokio::sync::watch;

use crate::{error::Result, index::open_sled, store::Signed};

const CACHE_BYTES: u64 = 1 << 20;
const PAGE: usize = 32;
/// How far back to look, at start, for a checkpoint that meets the quorum.
const RECENT: usize = 1000;

pub(crate) struct Cosigned {
    db: sled::Db,
    policy: Policy,
    writing: Mutex<()>,
    /// The size and the text of the newest that meets the quorum.
    latest: watch::Sender<(u64, String)>,
}

impl Cosigned {
    pub(crate) fn open(folder: &Path, policy: Policy) -> Result<Self> {
        let db = open_sled(folder, CACHE_BYTES).or_else(|error| {
            let aside = folder.with_extension(format!("damaged-{}", crate::writer::now().0));
            tracing::warn!(%error, aside = %aside.display(), "setting the earlier cosignatures aside");
            std::fs::rename(folder, aside)?;
            open_sled(folder, CACHE_BYTES)
        })?;
        let cosigned =
            Self { db, policy, writing: Mutex::default(), latest: watch::Sender::default() };
        for stored in cosigned.db.iter().rev().take(RECENT) {
            let (size, note) = stored?;
            if cosigned.is_witnessed(&text(&note)) {
                cosigned.latest.send_replace((
                    size.last_chunk().copied().map_or(0, u64::from_be_bytes),
                    text(&note),
                ));
                break;
            }
        }
        Ok(cosigned)
    }

    /// Adds a verified line to a checkpoint. Of two from one witness, the earlier says more.
    pub(crate) fn add(&self, signed: &Signed, witness: &WitnessKey, line: &str) -> Result<()> {
        let (size, _turn) = (signed.head.size, self.writing.lock());
        let stored = self.db.get(size.to_be_bytes())?.map(|note| text(&note));
        let mut note = stored
            .filter(|it| it.starts_with(&signed.checkpoint))
            .unwrap_or_else(|| signed.checkpoint.clone());
        if !Note::parse(&note)
            .is_ok_and(|it| it.cosignature(witness).is_ok_and(|line| line.is_some()))
        {
            note += line;
            self.db.insert(size.to_be_bytes(), note.as_bytes())?;
            self.db.flush()?;
        }
        if size >= self.latest.borrow().0 && self.is_witnessed(&note) {
            self.latest.send_replace((size, note));
        }
        Ok(())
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
        let notes = self.db.range(min_size.to_be_bytes()..).values().take(PAGE);
        let checkpoints = notes.map(|note| Ok(text(&note?))).collect::<Result<_>>()?;
        Ok(GetCosignedCheckpointsResponse { checkpoints, latest: self.latest.borrow().1.clone() })
    }

    /// With no quorum, any cosignature will do.
    fn is_witnessed(&self, note: &str) -> bool {
        !self.policy.has_quorum() || self.policy.witnessed(note).is_ok_and(|it| it.is_some())
    }
}

fn text(note: &[u8]) -> String {
    String::from_utf8_lossy(note).into_owned()
}
