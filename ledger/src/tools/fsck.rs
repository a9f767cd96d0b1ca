//! `fsck`: whether the disk or the database still holds what was written. Whether that obeys the log's rules is for
//! `plimsoll audit`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use plimsoll_tlog::TreeHead;

use super::{Source, backup::Manifest, known};
use crate::{
    Data,
    batch::Batch,
    error::Error,
    guard,
    index::Index,
    journal::{Committed, JournalFile},
    postgres::{Tables, exchange},
    recovery,
    scan::Scan,
};

/// Checks a log, and that it contains each of `checkpoints`.
pub fn fsck(source: &Source, checkpoints: &[PathBuf]) -> Result<String> {
    match source {
        Source::Folder(data) => {
            let manifest = Manifest::of(data)?;
            let (identity, scan) = match &manifest {
                Some(manifest) => (manifest.identity.clone(), manifest.scan(data)?),
                None => (data.identity()?, Scan::of(Committed::of(&data.journal())?)),
            };
            let halted = guard::kept(&data.halted())?.into_iter();
            let halted = halted.map(|(path, head)| (path.display().to_string(), head)).collect();
            check(identity.log_key.name(), scan, checkpoints, halted, |scan| match &manifest {
                Some(manifest) => manifest.check_end(scan).map(|()| Vec::new()),
                None => notes(data, scan),
            })
        }
        Source::Database(database) => {
            let tables = Tables::for_reading(database)?;
            let (key, halted) = (tables.log_key()?, exchange::halts(&tables)?.into_iter());
            let halted =
                halted.map(|(name, head, _)| (format!("the row {name} of plimsoll_halts"), head));
            let scan = Scan::of(tables.batches(tables.end(&key)?));
            let note = |_: &_| Ok(vec!["That is the journal in the database.".into()]);
            check(key.name(), scan, checkpoints, halted.collect(), note)
        }
    }
}

/// `halted` says where each halt is kept. `notes` has a look at the scan when that is over.
fn check<B: Iterator<Item = Result<Batch, Error>>>(
    origin: &str,
    mut scan: Scan<B>,
    checkpoints: &[PathBuf],
    mut halted: Vec<(String, TreeHead)>,
    notes: impl FnOnce(&Scan<B>) -> Result<Vec<String>>,
) -> Result<String> {
    let mut missing = known(checkpoints)?;
    loop {
        let head = scan.frontier.head();
        missing.retain(|it| (&*it.checkpoint.origin, it.checkpoint.head) != (origin, head));
        halted.retain(|(_, it)| *it != head);
        if scan.next()?.is_none() {
            break;
        }
    }
    let TreeHead { size, root } = scan.frontier.head();
    let notes = notes(&scan)?;
    if let Some(known) = missing.first() {
        let (path, theirs) = (known.path.display(), known.checkpoint.head.size);
        bail!(
            "the journal is sound up to its {size} entries, but does not contain the checkpoint of size {theirs} in {path}"
        );
    }
    if let Some((path, _)) = halted.iter().find(|(_, it)| !guard::is_disowned(it, &scan.changes)) {
        bail!(
            "the journal is sound up to its {size} entries, but the log is halted: it does not contain the checkpoint in {path}"
        );
    }
    let summary =
        format!("{origin} is sound: {size} entries in {} bytes, root {root}", scan.end.position);
    Ok([vec![summary], notes].concat().join("\n"))
}

/// What the next start would put right. An index that is ahead of the journal is an error.
fn notes(data: &Data, scan: &Scan<Committed>) -> Result<Vec<String>> {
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
