//! The operator's commands. Each blocks, and returns what to print.

mod backup;
mod catch_up;
mod database;
mod fsck;
mod restore;
mod rotate;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use plimsoll_receipt::Receipt;
use plimsoll_tlog::Checkpoint;

pub use self::{backup::backup, fsck::fsck, restore::restore, rotate::rotate_key};
use crate::{Data, Database, directory::read};

/// Where a command reads a log.
pub enum Source {
    /// A data directory, or for `fsck` a backup too.
    Folder(Data),
    /// The database of some replicas.
    Database(Box<Database>),
}

/// A checkpoint that the operator knows of.
struct Known<'a> {
    path: &'a Path,
    note: String,
    checkpoint: Checkpoint,
}

/// Reads checkpoints or receipts, as an editor or a mail may have left them.
fn known(paths: &[PathBuf]) -> Result<Vec<Known<'_>>> {
    let each = paths.iter().map(|path| {
        let text = read(path)?;
        let text = text.trim_start_matches('\u{feff}').trim();
        let note = match Receipt::parse(text.as_bytes()) {
            Ok(receipt) => receipt.checkpoint,
            Err(_) => text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect(),
        };
        let checkpoint = Checkpoint::unverified(&note)
            .with_context(|| format!("{} is neither a checkpoint nor a receipt", path.display()))?;
        Ok(Known { path, note, checkpoint })
    });
    each.collect()
}
