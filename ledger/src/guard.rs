//! Halts writes once anyone shows a checkpoint that this log has signed and cannot reproduce.
//!
//! Such a checkpoint means that the disk is an old copy, or that the key is in use elsewhere. One more
//! signature could then be a fork. Only the log's own signature counts, so no stranger can halt it.
//!
//! The checkpoint is kept in the file `halted`. It is dropped at a start that finds the log caught up
//! with it, or finds it disowned in the log itself.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Context;
use plimsoll_proto::v1::Refusal;
use plimsoll_service::files::{self, Readers};
use plimsoll_tlog::{Checkpoint, KeyChange, LogKey, Note, NoteError, TreeHead, Witness};
use tonic::Code;

use crate::{Data, error::Result, store::Store};

pub(crate) struct Guard {
    file: PathBuf,
    keys: Vec<LogKey>,
    state: Mutex<State>,
    is_loud: bool,
}

#[derive(Default)]
struct State {
    /// The largest that is not reproduced.
    unmet: Option<TreeHead>,
    /// Its text, until it is on disk.
    unsaved: Option<String>,
}

impl Guard {
    /// Heeds what any of `keys` has signed.
    pub(crate) fn open(data: &Data, store: &Store, keys: Vec<LogKey>) -> anyhow::Result<Self> {
        let (file, mut unmet) = (data.halted(), kept(&data.halted())?);
        let disowns = |it: &KeyChange| it.leak.is_some_and(|it| it.disowned == unmet);
        if let Some(head) = unmet
            && (store.reproduces(&head)? || store.key_changes()?.iter().any(disowns))
        {
            fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
            unmet = None;
        }
        let state = Mutex::new(State { unmet, unsaved: None });
        Ok(Self { file, keys, state, is_loud: false })
    }

    /// Has it log each halt. To a restore, one is no news.
    pub(crate) fn loud(self, store: &Store) -> Self {
        self.unmet().inspect(|head| announce(head, store, "the file `halted`"));
        Self { is_loud: true, ..self }
    }

    /// Whether the log reproduces a checkpoint that `holder` has. If not, it is halted.
    pub(crate) fn observe(
        &self,
        store: &Store,
        note: &str,
        holder: &str,
    ) -> Result<Result<bool, NoteError>> {
        let head = match Checkpoint::verify(note, &self.keys) {
            Ok(checkpoint) => checkpoint.head,
            Err(error) => return Ok(Err(error)),
        };
        if store.reproduces(&head)? {
            return Ok(Ok(true));
        }
        let mut state = self.state();
        if state.unmet.is_none_or(|unmet| unmet.size < head.size) {
            if self.is_loud {
                announce(&head, store, holder);
            }
            let unsaved = Note::parse(note).ok().map(|it| it.signed_only_by(&self.keys));
            *state = State { unmet: Some(head), unsaved };
        }
        self.save(&mut state);
        Ok(Ok(false))
    }

    /// Observes what each witness has last seen. One that does not say is passed over.
    pub(crate) fn ask_witnesses(&self, store: &Store, witnesses: &[Witness]) -> Result<()> {
        let origin = self.keys[0].name();
        for sighting in plimsoll_service::ask_witnesses(witnesses, origin, &self.keys) {
            let witness = &sighting.witness;
            if let Some(note) = &sighting.checkpoint {
                self.observe(store, note, &format!("the witness {witness}"))?.ok();
            } else if store.signed().head.size > 0 {
                tracing::warn!(witness, "a witness does not say what it has last seen of this log");
            }
        }
        Ok(())
    }

    /// The checkpoint that halts the log, if one does.
    pub(crate) fn unmet(&self) -> Option<TreeHead> {
        let mut state = self.state();
        self.save(&mut state);
        state.unmet
    }

    /// Why nothing may be appended, if nothing may.
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        self.unmet().map(|TreeHead { size, .. }| {
            let message = format!(
                "the log is halted: its key has signed a checkpoint of size {size} that it cannot reproduce, so it takes no writes until its operator has restored it"
            );
            Refusal::new(Code::FailedPrecondition, message)
        })
    }

    fn save(&self, state: &mut State) {
        let Some(note) = &state.unsaved else { return };
        match files::replace(&self.file, note.as_bytes(), Readers::Anyone) {
            Ok(()) => state.unsaved = None,
            Err(error) => {
                tracing::error!(%error, checkpoint = note, "the halt is not yet on disk; keep this checkpoint")
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a `halted` file holds. One that is damaged is never taken for none.
pub(crate) fn kept(file: &Path) -> anyhow::Result<Option<TreeHead>> {
    let read = || match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => anyhow::Ok(None),
        note => Ok(Some(Checkpoint::unverified(&note?)?.head)),
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

fn announce(head: &TreeHead, store: &Store, holder: &str) {
    let (theirs, ours) = (head.size, store.signed().head.size);
    let cause =
        if theirs > ours { "more than this log has" } else { "which this log does not begin with" };
    tracing::error!(
        size = ours,
        "writes are halted: {holder} has a checkpoint of {theirs} entries, {cause}: the log was rolled back, or its key is in use elsewhere"
    );
}
