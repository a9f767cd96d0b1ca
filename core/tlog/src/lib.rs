//! The log's public formats: leaves, RFC 6962 proofs, and C2SP checkpoints, tiles, cosignatures and
//! trust policies.
//!
//! Nothing here stores or fetches anything: a [`Prover`] reads hashes through [`Levels`], and a
//! [`TiledLog`] through [`Tiles`].

mod checkpoint;
mod cosignature;
mod frontier;
mod key;
mod key_change;
mod leaf;
mod memory;
mod merkle;
mod note;
mod policy;
mod prover;
mod tile;
mod tiled_log;

pub use checkpoint::Checkpoint;
pub use cosignature::{AddCheckpoint, COSIGNATURE_BYTES};
pub use frontier::Frontier;
pub use key::{Cosigner, LogKey, LogSigner, NoteKey, NoteSigner, WitnessKey};
pub use key_change::{KeyChange, Leak};
pub use leaf::{Action, Entry, Family, Leaf, Tally, Time};
pub use memory::MemoryTree;
pub use merkle::{BadProof, Hash, Proof, TreeHead};
pub use note::{Note, NoteError};
pub use policy::{Policy, PolicyError, Witness, Witnessed};
pub use prover::{Levels, Prover};
pub use tile::{Layer, TILE_WIDTH, Tile};
pub use tiled_log::{TileError, TiledLog, Tiles};
