//! How far an audit has found a log clean, kept so that the next need not read that part again.

use std::{fs, path::Path};

use plimsoll_audit::Replay;
use plimsoll_canon::Digest;
use plimsoll_service::files::{self, Readers};
use plimsoll_tlog::TreeHead;

use crate::{Result, files::named};

/// Another release may check more, so it does not take this one's word.
const MAGIC: &[u8] = concat!("plimsoll-audit ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();

/// A file that is damaged, or of another version, only costs an audit from the start.
pub(super) fn load(path: &Path) -> Option<(TreeHead, Replay)> {
    let bytes = fs::read(path).ok()?;
    let (checksum, state) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (head, mut replay): (_, Replay) =
        postcard::from_bytes(Some(state).filter(|it| Digest::of(&[it]).0 == *checksum)?).ok()?;
    replay.resume();
    Some((head, replay))
}

pub(super) fn save(path: &Path, head: TreeHead, replay: &Replay) -> Result<()> {
    named(path, || {
        let state = postcard::to_stdvec(&(head, replay))?;
        files::create_folder(files::folder_of(path))?;
        Ok(files::replace(
            path,
            &[MAGIC, &Digest::of(&[&state]).0, &state].concat(),
            Readers::Anyone,
        )?)
    })
}
