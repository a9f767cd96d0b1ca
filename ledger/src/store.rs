//! The log as readers see it. Whatever comes from the journal is checked against its hash.

use std::{
    io::{self, ErrorKind},
    sync::{PoisonError, RwLock, RwLockReadGuard},
};

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{ProvenLeaf, Refusal};
use plimsoll_tlog::{Entry, Hash, KeyChange, Leaf, Proof, TreeHead};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{
    batch::Location,
    error::{Error, Result},
    index::{Index, View, inconsistent},
    journal::JournalFile,
    tree::Tree,
};

/// The newest tree, and its checkpoint once there is a writer.
#[derive(Clone)]
pub(crate) struct Signed {
    pub head: TreeHead,
    pub checkpoint: String,
}

pub(crate) struct Store {
    pub index: Index,
    journal: JournalFile,
    /// The index has no snapshots. The writer holds this while it applies a batch, so under a read lock
    /// the subjects and the tally tree are those of the checkpoint. All else is written once.
    signed: RwLock<Signed>,
    /// The size of that checkpoint, for those who wait for the next.
    size: watch::Sender<u64>,
    /// Ends this run of the ledger, so that it recovers.
    pub stop: CancellationToken,
    /// Dropped last, to tell that the files are closed.
    _in_use: oneshot::Sender<()>,
}

/// A leaf as it is stored.
pub(crate) struct Stored {
    pub bytes: Vec<u8>,
    pub leaf: Leaf,
}

impl Stored {
    pub(crate) fn entry(&self) -> Result<&Entry> {
        if let Leaf::Entry(entry) = &self.leaf { Ok(entry) } else { Err(inconsistent()) }
    }
}

impl Store {
    /// The receiver is told when the files are closed.
    pub(crate) fn new(
        index: Index,
        journal: JournalFile,
        head: TreeHead,
        stop: CancellationToken,
    ) -> (Self, oneshot::Receiver<()>) {
        let (signed, size) =
            (Signed { head, checkpoint: String::new() }, watch::Sender::new(head.size));
        let (in_use, released) = oneshot::channel();
        (
            Self { index, journal, signed: RwLock::new(signed), size, stop, _in_use: in_use },
            released,
        )
    }

    /// The newest checkpoint. No batch is applied while the guard lives.
    pub(crate) fn signed(&self) -> RwLockReadGuard<'_, Signed> {
        self.signed.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The number of leaves. Unlike [`Self::signed`], it never waits for the writer.
    pub(crate) fn size(&self) -> u64 {
        *self.size.borrow()
    }

    /// Applies a batch and moves to its checkpoint, as one step.
    pub(crate) fn advance(&self, apply: impl FnOnce() -> Signed) {
        let mut signed = self.signed.write().unwrap_or_else(PoisonError::into_inner);
        *signed = apply();
        self.size.send_replace(signed.head.size);
    }

    /// Waits until the log has more than `size` leaves.
    pub(crate) async fn grown_past(&self, size: u64) {
        self.size.subscribe().wait_for(|now| *now > size).await.expect("the sender is right here");
    }

    /// The leaf at `index` for the wire, with no proof yet.
    pub(crate) fn served(
        &self,
        view: &mut View<'_>,
        index: u64,
        with_document: bool,
    ) -> Result<ProvenLeaf> {
        let (leaf, document) = if with_document {
            let Stored { bytes, leaf } = self.leaf(view, index)?;
            (bytes, leaf.document().map(|it| self.document(view, index, &it)).transpose()?)
        } else {
            (self.leaf_bytes(view, index)?, None)
        };
        let (leaf, document) = (leaf.into(), document.unwrap_or_default().into());
        Ok(ProvenLeaf { index, leaf, document, ..ProvenLeaf::default() })
    }

    pub(crate) fn leaf(&self, view: &mut View<'_>, index: u64) -> Result<Stored> {
        let bytes = self.leaf_bytes(view, index)?;
        Ok(Stored { leaf: Leaf::parse(&bytes).map_err(|_| inconsistent())?, bytes })
    }

    fn leaf_bytes(&self, view: &mut View<'_>, index: u64) -> Result<Vec<u8>> {
        let Location { position, leaf, .. } = view.location(index)?;
        let bytes = self.read(position, leaf.into())?;
        let is_sound = Hash::leaf(&bytes) == Tree::Log.subtree(view, 0, index)?;
        let what = "a leaf does not match its hash";
        is_sound.then_some(bytes).ok_or(Error::Damaged { position, what })
    }

    /// The document that was logged with the leaf at `index`; no bytes if it has none.
    pub(crate) fn document(
        &self,
        view: &mut View<'_>,
        index: u64,
        digest: &Digest,
    ) -> Result<Vec<u8>> {
        let at = view.location(index)?;
        let position = at.position + u64::from(at.leaf);
        let bytes = self.read(position, at.document as usize)?;
        let sound = bytes.is_empty() || Digest::of(&[&bytes]) == *digest;
        sound
            .then_some(bytes)
            .ok_or(Error::Damaged { position, what: "a document does not match its digest" })
    }

    fn read(&self, position: u64, length: usize) -> Result<Vec<u8>> {
        self.journal.read(position, length).map_err(|error| {
            if error.kind() == ErrorKind::UnexpectedEof {
                Error::Damaged { position, what: "it ends before there" }
            } else {
                io::Error::new(error.kind(), format!("byte {position} of the journal: {error}"))
                    .into()
            }
        })
    }

    pub(crate) fn find_document(&self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        let mut view = self.index.view();
        view.logged(digest)?.map(|index| self.document(&mut view, index, digest)).transpose()
    }

    /// The tree of the first `size` leaves, if the log has as many.
    pub(crate) fn head_at(&self, size: u64) -> Result<Option<TreeHead>> {
        let has = size <= self.signed().head.size;
        has.then(|| Tree::Log.prover(&mut self.index.view(), size).head()).transpose()
    }

    /// Whether the log begins with that tree.
    pub(crate) fn reproduces(&self, head: &TreeHead) -> Result<bool> {
        Ok(self.head_at(head.size)? == Some(*head))
    }

    /// Each change of the log's key, in order.
    pub(crate) fn key_changes(&self) -> Result<Vec<KeyChange>> {
        let mut view = self.index.view();
        let change = |index| match self.leaf(&mut self.index.view(), index)?.leaf {
            Leaf::Key(change) => Ok(change),
            _ => Err(inconsistent()),
        };
        view.key_changes()?.into_iter().map(change).collect()
    }

    /// `None` unless `index < size` and the log has reached that size.
    pub(crate) fn inclusion(&self, index: u64, size: u64) -> Result<Option<(Stored, Proof)>> {
        if index >= size || size > self.signed().head.size {
            return Ok(None);
        }
        let mut view = self.index.view();
        Ok(Some((
            self.leaf(&mut view, index)?,
            Tree::Log.prover(&mut view, size).inclusion(index)?,
        )))
    }

    /// `None` unless `1 <= old <= new` and the log has reached that size.
    pub(crate) fn consistency(&self, old: u64, new: u64) -> Result<Option<Proof>> {
        if !(1..=new).contains(&old) || new > self.signed().head.size {
            return Ok(None);
        }
        Tree::Log.prover(&mut self.index.view(), new).consistency(old).map(Some)
    }
}

/// An old entry that cannot be read is a refusal for whoever asked, and no reason to stop.
pub(crate) fn unless_damaged<T>(read: Result<T>) -> Result<Result<T, Refusal>> {
    match read {
        Err(error @ (Error::Damaged { .. } | Error::Disk(_))) => {
            Ok(Err(Status::from(error).into()))
        }
        read => read.map(Ok),
    }
}
