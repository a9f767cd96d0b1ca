//! The settings of PostgreSQL that can lose a commit. They can change while it runs.
//!
//! `synchronous_commit` is not among them, since each write sets it for itself.

use std::sync::atomic::{AtomicBool, Ordering};

use super::session::Session;
use crate::error::{Error, Result};

const SETTINGS: &str = "
    SELECT current_setting('fsync')::boolean,
        EXISTS (SELECT FROM pg_class WHERE relpersistence <> 'p' AND oid IN
            (to_regclass('plimsoll_log'), to_regclass('plimsoll_journal'), to_regclass('plimsoll_halts'))),
        current_setting('synchronous_standby_names') <> '',
        current_setting('full_page_writes')::boolean";

/// What this process has warned of, and not seen put right since.
static REPORTED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

/// Refuses what is never safe, and reports what is safe only on some installations.
pub(super) fn check(session: &Session) -> Result<()> {
    let row = &session.read(SETTINGS, &[])?[0];
    let [syncs, has_unlogged, is_synchronous, writes_pages]: [bool; 4] =
        [0, 1, 2, 3].map(|it| row.get(it));
    if !syncs {
        return Err(Error::unfit("fsync is off, so a power cut would lose signed entries"));
    } else if has_unlogged {
        return Err(Error::unfit("a table of the log is UNLOGGED, so a crash would empty it"));
    }
    metrics::gauge!("plimsoll_database_synchronous").set(u8::from(is_synchronous));
    let risks = [
        (
            is_synchronous,
            "synchronous_standby_names is empty: unless its storage is replicated, a failover of the database can lose signed entries, and the log must then halt",
        ),
        (
            writes_pages,
            "full_page_writes is off: unless its file system never tears a page, a power cut can damage the database",
        ),
    ];
    for ((is_safe, risk), reported) in risks.into_iter().zip(&REPORTED) {
        if !reported.swap(!is_safe, Ordering::Relaxed) && !is_safe {
            tracing::warn!("{risk}");
        }
    }
    Ok(())
}
