//! Halts writes once anyone shows a checkpoint that this log has signed and cannot reproduce.
//!
//! Such a checkpoint means that the disk is an old copy, or that the key is in use elsewhere. One more
//! signature could then be a fork. Only the log's own signature counts, so no stranger can halt it.
//!
//! Each is kept as a file in `halted/`, until a start finds the log caught up with it, or finds it
//! disowned in the log itself. The log is halted for as long as any is left. Replicas have each in the
//! database too, where it halts them all.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Context;
use plimsoll_proto::v1::Refusal;
use plimsoll_service::{
    Roots,
    files::{self, Readers},
};
use plimsoll_tlog::{Checkpoint, KeyChange, LogKey, Note, NoteError, TreeHead, Witness};
use tonic::Code;

use crate::{
    Data,
    directory::listed,
    error::Result,
    gauges,
    log::Log,
    postgres::{Term, exchange},
    store::Store,
};

/// Whoever has the key can make any number. Those of clients leave room for the ones that matter most.
const MOST_FROM_CLIENTS: usize = 64;
const MOST: usize = 256;

/// Who has a checkpoint.
#[derive(Clone, Copy)]
pub(crate) enum Holder<'a> {
    Client,
    Validator,
    Witness(&'a str),
    /// To a restore, a halt is no news.
    Operator,
}

pub(crate) struct Guard {
    folder: PathBuf,
    keys: Vec<LogKey>,
    term: Option<Arc<Term>>,
    /// Each that is not reproduced, with its text until that is on disk.
    unmet: Mutex<Vec<(TreeHead, Option<String>)>>,
}

impl Guard {
    /// Heeds what any of `keys` has signed.
    pub(crate) fn open(data: &Data, log: &Log, keys: Vec<LogKey>) -> anyhow::Result<Self> {
        let kept = lift(data, &log.store)?.into_iter().map(|(_, head)| head);
        let own = log.is_ahead.then(|| log.store.signed().head);
        let unmet: Vec<_> = kept.chain(own).map(|head| (head, None)).collect();
        gauges::set_halted(!unmet.is_empty());
        Ok(Self { folder: data.halted(), keys, term: log.term.clone(), unmet: Mutex::new(unmet) })
    }

    /// Whether the log reproduces a checkpoint. If not, it is halted.
    pub(crate) fn observe(
        &self,
        store: &Store,
        note: &str,
        holder: Holder<'_>,
    ) -> Result<Result<bool, NoteError>> {
        let head = match Checkpoint::verify(note, &self.keys) {
            Ok(checkpoint) => checkpoint.head,
            Err(error) => return Ok(Err(error)),
        };
        if store.reproduces(&head)? {
            return Ok(Ok(true));
        }
        // Once the lease has run out, it may be a successor's. That one is shown it in its turn.
        self.term.iter().try_for_each(|term| term.check())?;
        let room = if let Holder::Client = holder { MOST_FROM_CLIENTS } else { MOST };
        let (size, mut unmet) = (store.size(), self.lock());
        let is_new = unmet.len() < room && unmet.iter().all(|(known, _)| *known != head);
        let note =
            Note::parse(note).ok().filter(|_| is_new).map(|it| it.signed_only_by(&self.keys));
        if is_new {
            unmet.push((head, note.clone()));
            gauges::set_halted(true);
            match holder {
                Holder::Client => announce(&head, size, "a client"),
                Holder::Validator => announce(&head, size, "a validator"),
                Holder::Witness(name) => announce(&head, size, &format!("the witness {name}")),
                Holder::Operator => {}
            }
        }
        drop(unmet);
        self.save();
        if let Some((term, note)) = self.term.as_ref().zip(note) {
            exchange::halt(term, &head, &note);
        }
        Ok(Ok(false))
    }

    /// Observes what each witness has last seen. One that does not say is passed over.
    pub(crate) fn ask_witnesses(
        &self,
        store: &Store,
        witnesses: &[Witness],
        roots: &Roots,
    ) -> Result<()> {
        let origin = self.keys[0].name();
        for sighting in plimsoll_service::ask_witnesses(witnesses, origin, &self.keys, roots) {
            let witness = &sighting.witness;
            if let Some(note) = &sighting.checkpoint {
                self.observe(store, note, Holder::Witness(witness))?.ok();
            } else if store.size() > 0 {
                tracing::warn!(
                    witness,
                    "a witness shows no checkpoint under this log's present key"
                );
            }
        }
        Ok(())
    }

    /// The checkpoints that halt the log, the largest last.
    pub(crate) fn unmet(&self) -> Vec<TreeHead> {
        let mut heads: Vec<_> = self.lock().iter().map(|(head, _)| *head).collect();
        heads.sort_by_key(|head| head.size);
        heads
    }

    /// Logs why the log is halted, if it is.
    pub(crate) fn remind(&self, store: &Store) {
        let others = self.unmet().into_iter().rfind(|head| *head != store.signed().head);
        others.inspect(|head| announce(head, store.size(), "the folder `halted`"));
    }

    /// Why nothing may be appended, if nothing may.
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        self.unmet().last().map(|TreeHead { size, .. }| {
            let message = format!(
                "the log is halted: its key has signed a checkpoint of size {size} that it cannot reproduce, so it takes no writes until its operator has restored it"
            );
            Refusal::new(Code::FailedPrecondition, message).because("halted")
        })
    }

    /// Puts on disk what is not yet there.
    pub(crate) fn save(&self) {
        for (head, unsaved) in self.lock().iter_mut() {
            let Some(note) = unsaved else { continue };
            match keep(&self.folder, head, note) {
                Ok(()) => *unsaved = None,
                Err(error) => {
                    tracing::error!(%error, checkpoint = note, "the halt is not yet on disk; keep this checkpoint")
                }
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(TreeHead, Option<String>)>> {
        self.unmet.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a halt is kept under.
pub(crate) fn name(head: &TreeHead) -> String {
    format!("{}-{}", head.size, const_hex::encode(&head.root.0[..8]))
}

pub(crate) fn keep(folder: &Path, head: &TreeHead, note: &str) -> std::io::Result<()> {
    files::create_folder(folder)?;
    files::replace(&folder.join(name(head)), note.as_bytes(), Readers::Anyone)
}

/// Removes from `halted/` what halts the log no longer, and returns the rest.
pub(crate) fn lift(data: &Data, store: &Store) -> anyhow::Result<Vec<(PathBuf, TreeHead)>> {
    let mut unmet = Vec::new();
    for (file, head) in kept(&data.halted())? {
        if is_met(store, &head)? {
            fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
        } else {
            unmet.push((file, head));
        }
    }
    Ok(unmet)
}

/// Whether the log has caught up with a checkpoint, or has disowned it.
pub(crate) fn is_met(store: &Store, head: &TreeHead) -> Result<bool> {
    Ok(store.reproduces(head)? || is_disowned(head, &store.key_changes()?))
}

/// What a `halted` folder holds. A file that is damaged is never taken for none.
pub(crate) fn kept(folder: &Path) -> anyhow::Result<Vec<(PathBuf, TreeHead)>> {
    let read = |file: PathBuf| {
        let head = || anyhow::Ok(Checkpoint::unverified(&fs::read_to_string(&file)?)?.head);
        let head = head().with_context(|| format!("cannot read {}", file.display()))?;
        Ok((file, head))
    };
    listed(folder)?.into_iter().map(read).collect()
}

pub(crate) fn is_disowned(head: &TreeHead, changes: &[KeyChange]) -> bool {
    changes.iter().filter_map(|it| it.leak.as_ref()).any(|leak| leak.disowned.contains(head))
}

pub(crate) fn announce(head: &TreeHead, size: u64, holder: &str) {
    let cause = if head.size > size {
        "more than this log has"
    } else {
        "which this log does not begin with"
    };
    tracing::error!(
        size,
        "writes are halted: {holder} has a checkpoint of {} entries, {cause}: the log was rolled back, or its key is in use elsewhere",
        head.size
    );
}
