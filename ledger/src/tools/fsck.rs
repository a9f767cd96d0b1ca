//! `fsck`: whether the disk still holds what was written. Whether that obeys the log's rules is for
//! `plimsoll audit`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use plimsoll_tlog::TreeHead;

use super::{backup::Manifest, known};
use crate::{
    Data,
    error::Error,
    guard,
    index::Index,
    journal::{Committed, JournalFile},
    recovery,
    scan::Scan,
};

/// Checks a data directory or a backup, and that it contains each of `checkpoints`.
pub fn fsck(data: &Data, checkpoints: &[PathBuf]) -> Result<String> {
    let manifest = Manifest::of(data)?;
    let identity =
        manifest.as_ref().map_or_else(|| data.identity(), |it| Ok(it.identity.clone()))?;
    let (origin, mut missing) = (identity.log_key.name(), known(checkpoints)?);
    let mut scan = match &manifest {
        Some(manifest) => manifest.scan(data)?,
        None => Scan::of(Committed::of(&data.journal())?),
    };
    let mut halted = guard::kept(&data.halted())?;
    loop {
        let head = scan.frontier.head();
        missing.retain(|it| (&*it.checkpoint.origin, it.checkpoint.head) != (origin, head));
        halted.retain(|(_, it)| *it != head);
        if scan.next()?.is_none() {
            break;
        }
    }
    let TreeHead { size, root } = scan.frontier.head();
    let notes = match &manifest {
        Some(manifest) => manifest.check_end(&scan).map(|()| Vec::new())?,
        None => notes(data, &scan)?,
    };
    if let Some(known) = missing.first() {
        let (path, theirs) = (known.path.display(), known.checkpoint.head.size);
        bail!(
            "the journal is sound up to its {size} entries, but does not contain the checkpoint of size {theirs} in {path}"
        );
    }
    if let Some((path, _)) = halted.iter().find(|(_, it)| !guard::is_disowned(it, &scan.changes)) {
        bail!(
            "the journal is sound up to its {size} entries, but the log is halted: it does not contain the checkpoint in {}",
            path.display()
        );
    }
    let summary = format!(
        "{origin} is sound: {size} entries in {} bytes, root {root}",
        scan.batches.position()
    );
    Ok([vec![summary], notes].concat().join("\n"))
}

/// What the next start would put right. An index that is ahead of the journal is an error.
fn notes(data: &Data, scan: &Scan) -> Result<Vec<String>> {
    let Some(file) = JournalFile::open_idle(&data.journal())? else {
        return Ok(vec!["A ledger is using the index, so that was not read.".into()]);
    };
    let mut notes = Vec::new();
    if let torn @ 1.. = scan.batches.unread() {
        notes.push(format!(
            "The last {torn} bytes were never acknowledged, and the next start cuts them off."
        ));
    }
    let checked = recovery::unless_sled_panics(|| {
        if !data.index().exists() {
            return Err(Error::Index("it is missing".into()));
        }
        let index = Index::open(&data.index())?;
        index.check().and_then(|()| recovery::reached(&file, &index))
    });
    match checked {
        Err(Error::Index(cause)) => {
            notes.push(format!("The next start rebuilds the index: {cause}."))
        }
        checked => drop(checked?),
    }
    Ok(notes)
}
