//! The log's public formats: leaves, RFC 6962 proofs and C2SP checkpoints.
//!
//! Nothing here stores anything; a [`Prover`] reads hashes through [`Levels`].

mod checkpoint;
mod leaf;
mod merkle;
mod note;
mod prover;

pub use checkpoint::Checkpoint;
pub use leaf::{Action, Entry, Leaf, Tally, Time};
pub use merkle::{BadProof, Hash, Proof, TreeHead};
pub use note::{LogKey, LogSigner, Note, NoteError};
pub use prover::{Levels, Prover};
