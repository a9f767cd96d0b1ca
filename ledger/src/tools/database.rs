//! What the commands that write do with the journal in PostgreSQL. They hold the lease, as a leader does.

use std::{sync::Arc, thread::sleep};

use anyhow::{Context, Result, ensure};
use plimsoll_tlog::LogKey;

use crate::{
    Data, Database, Directories,
    batch::Batch,
    journal::Committed,
    log::Log,
    postgres::{PAGE_BYTES, Status, Tables, Term, Watch, exchange},
    replica::{POLL, level},
    scan::Scan,
};

/// Takes the lease, which no living ledger may have, and then into `log` what that lacks.
pub(super) fn take_over(
    database: &Database,
    data: &Data,
    log: &mut Log,
) -> Result<(Arc<Term>, Status)> {
    let (tables, first_key, mut watch) =
        (Tables::connect(database)?, data.log_key()?, Watch::default());
    let busy = "a ledger is leading this log; stop them all first";
    loop {
        let status = tables.status(&first_key, log.next())?;
        ensure!(!watch.shows_life(&status), busy);
        if watch.vacancy(&status).is_some() {
            break;
        }
        sleep(POLL);
    }
    let term = watch.take(tables, database.lease)?.context(busy)?;
    let status = level(&term, log, &first_key)?;
    Ok((term, status))
}

/// Gives the database and `log` what each lacks of the other. A database with no log gets its tables.
///
/// Until it has all of `log`, it is halted by the checkpoint of that, wherever this stops.
pub(super) fn reconcile(
    database: &Database,
    directories: &Directories,
    log: &mut Log,
) -> Result<()> {
    let (tables, data, store) =
        (Tables::connect(database)?, &directories.data, Arc::clone(&log.store));
    let halt = |tables: &Tables| {
        let own = directories.keys(&store)?.sign(&store.signed().head);
        exchange::share_halts(tables, data, &store, Some(&own))
    };
    let first_key = data.log_key()?;
    if tables.first_key()?.is_none() {
        tables.create(&first_key, || halt(&tables))?;
    }
    let (term, status) = take_over(database, data, log)?;
    if !status.has_ours {
        halt(&term.tables)?;
        upload(&term, data, &first_key, status.end)?;
    }
    exchange::lift_halts(&term, data, &store)?;
    exchange::swap_cosignatures(&term.tables, data, store.size())?;
    Ok(term.release()?)
}

/// Appends the batches of `data` from `end`, where those of the database stop.
fn upload(term: &Term, data: &Data, first_key: &LogKey, end: u64) -> Result<()> {
    let mut scan = Scan::of(Committed::served(&data.journal())?);
    while scan.end.position < end && scan.next()?.is_some() {}
    ensure!(
        scan.end.position == end && term.tables.status(first_key, scan.end)?.has_ours,
        "the database has another history than {}, so the log has forked and is halted",
        data.folder.display()
    );
    loop {
        let (mut page, until) = (Vec::<Batch>::new(), scan.end.position + PAGE_BYTES);
        while scan.end.position < until
            && let Some(batch) = scan.next()?
        {
            page.push(batch);
        }
        if page.is_empty() {
            return Ok(());
        }
        term.append(&page)?;
    }
}
