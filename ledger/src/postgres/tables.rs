//! Every statement on the tables of `schema.sql`. But for their creation, each commits by itself, so a
//! ledger that freezes holds no lock.

use std::time::{Duration, Instant};

use itertools::Itertools;
use plimsoll_tlog::{Hash, LogKey};

use super::{Database, fitness, session::Session};
use crate::{
    batch::{Batch, Place},
    column::Cosignature,
    error::{Error, Result},
    journal::after,
};

const FORMAT: i32 = 1;
/// A page has the batches that begin within so many bytes.
pub(crate) const PAGE_BYTES: u64 = 4 << 20;
pub(super) const PAGE_COSIGNATURES: u16 = 10_000;

/// A condition that always holds. Whatever the defaults are, the statement then waits for its standby,
/// says so if it gives up, and does not queue for long behind one that is waiting.
const DURABLY: &str = "(SELECT set_config('synchronous_commit', 'on', true)
    || set_config('client_min_messages', 'warning', true)
    || set_config('lock_timeout', '2s', true)) IS NOT NULL";

/// The lease is that of `$1`, and the log is not halted unless `$2` says that this is known.
const LEADS: &str = "leader = $1 AND ($2 OR NOT EXISTS (SELECT FROM plimsoll_halts))";

/// Who leads, and a count of its signs of life.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lease {
    pub leader: Option<i64>,
    pub beat: i64,
    /// For how long its last holder counts on a beat.
    pub length: Duration,
}

/// The log in the database, as a replica with some of it sees it.
pub(crate) struct Status {
    pub lease: Lease,
    /// Where the next batch would go.
    pub end: u64,
    /// Up to here, a leader has known it durable. What is only visible may yet be lost.
    pub settled: u64,
    /// Whether it begins with all that the replica has.
    pub has_ours: bool,
}

/// A connection to the database.
pub(crate) struct Tables(Session);

impl Tables {
    /// Refuses settings that are not safe.
    pub(crate) fn connect(database: &Database) -> Result<Self> {
        let tables = Self::for_reading(database)?;
        tables.check_settings().map(|()| tables)
    }

    /// A log must be able to leave a database whose settings are not safe.
    pub(crate) fn for_reading(database: &Database) -> Result<Self> {
        database.connect().map(Self)
    }

    pub(crate) fn check_settings(&self) -> Result<()> {
        fitness::check(&self.0)
    }

    /// The key with which the log began, if the database has one.
    pub(crate) fn first_key(&self) -> Result<Option<LogKey>> {
        if self.0.read("SELECT WHERE to_regclass('plimsoll_log') IS NOT NULL", &[])?.is_empty() {
            return Ok(None);
        }
        let rows = self.0.read("SELECT format, first_key FROM plimsoll_log", &[])?;
        let damaged = || Error::unfit("the table plimsoll_log is damaged");
        let row = rows.first().ok_or_else(damaged)?;
        match row.try_get(0)? {
            FORMAT => row.try_get::<_, &str>(1)?.parse().map(Some).map_err(|_| damaged()),
            format => Err(Error::unfit(format!(
                "its log is in format {format}, and this ledger reads format {FORMAT}"
            ))),
        }
    }

    /// The same, where there must be one.
    pub(crate) fn log_key(&self) -> Result<LogKey> {
        self.first_key()?.ok_or_else(|| {
            Error::unfit("it holds no log; make one with `init --journal`, or move one in with `restore --journal`")
        })
    }

    /// Makes the tables, which nobody sees until `fill` has succeeded.
    pub(crate) fn create<T>(
        &self,
        first_key: &LogKey,
        fill: impl FnOnce() -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.0.script(concat!("BEGIN;", include_str!("schema.sql")))?;
        let sql =
            format!("INSERT INTO plimsoll_log (format, first_key) SELECT $1, $2 WHERE {DURABLY}");
        self.0.write(&sql, &[&FORMAT, &first_key.to_string()])?;
        let filled = fill()?;
        self.0.script("COMMIT")?;
        Ok(filled)
    }

    /// For a replica of the log of `first_key`, whose next batch would go at `ours`.
    pub(crate) fn status(&self, first_key: &LogKey, ours: Place) -> Result<Status> {
        // A leader appends only to what it knows to be durable.
        let sql = "
            SELECT leader, beat, coalesce(next_position, 0), greatest(settled, position),
                coalesce((SELECT (next_position, checksum) = ($2, $3) FROM plimsoll_journal
                    WHERE position < $2::bigint ORDER BY position DESC LIMIT 1), $2 = 0),
                lease_seconds
            FROM plimsoll_log LEFT JOIN
                (SELECT position, next_position FROM plimsoll_journal ORDER BY position DESC LIMIT 1) newest
                ON true
            WHERE first_key = $1";
        let (position, previous) = (ours.position.cast_signed(), &ours.previous.0[..]);
        let rows = self.0.read(sql, &[&first_key.to_string(), &position, &previous])?;
        let row = rows.first().ok_or_else(|| Error::unfit("it holds another log"))?;
        let [end, settled] = [2, 3].map(|it| row.get::<_, i64>(it).cast_unsigned());
        let length = Duration::from_secs(row.get::<_, i32>(5).unsigned_abs().into());
        let lease = Lease { leader: row.get(0), beat: row.get(1), length };
        Ok(Status { lease, end, settled: settled.min(end), has_ours: row.get(4) })
    }

    /// Whether a batch ends at `position` with this root, whatever its other bytes are.
    pub(crate) fn has_root(&self, position: u64, root: &Hash) -> Result<bool> {
        let sql = "SELECT next_position = $1 AND substr(batch, length(batch) - 63, 32) = $2
            FROM plimsoll_journal WHERE position < $1 ORDER BY position DESC LIMIT 1";
        let rows = self.0.read(sql, &[&position.cast_signed(), &&root.0[..]])?;
        Ok(rows.first().is_some_and(|row| row.get(0)))
    }

    /// Where its batches end.
    pub(crate) fn end(&self, first_key: &LogKey) -> Result<u64> {
        Ok(self.status(first_key, Place::FIRST)?.end)
    }

    /// The first few of the batches from `position` to `end`, each with its checksum right.
    pub(crate) fn page(&self, position: u64, end: u64) -> Result<Vec<Batch>> {
        let sql = "SELECT position, batch FROM plimsoll_journal
            WHERE position >= $1 AND position < $2 ORDER BY position";
        let [from, to] = [position, end.min(position + PAGE_BYTES)].map(u64::cast_signed);
        let (rows, what) = (
            self.0.read(sql, &[&from, &to])?,
            "a batch in the database is missing, or fails its checksum",
        );
        if rows.is_empty() {
            return Err(Error::Damaged { position, what });
        }
        let batches = rows.iter().map(|row| {
            let position = row.get::<_, i64>(0).cast_unsigned();
            Batch::check(position, row.get(1)).ok_or(Error::Damaged { position, what })
        });
        batches.collect()
    }

    /// All the batches up to `end`, read a page at a time.
    pub(crate) fn batches(&self, end: u64) -> impl Iterator<Item = Result<Batch>> {
        let mut position = 0;
        let pages = std::iter::from_fn(move || {
            let page = (position < end).then(|| self.page(position, end))?;
            position = page.iter().flatten().last().map_or(end, |it| after(it).position);
            Some(page)
        });
        pages.flatten_ok()
    }

    /// Commits a write that changes nothing. All that was visible before it is then durable.
    pub(crate) fn flush(&self) -> Result<()> {
        self.0.write(&format!("UPDATE plimsoll_log SET beat = beat WHERE {DURABLY}"), &[]).map(drop)
    }

    /// Gives the lease to `token` if it is still as it was `seen`. That is a [`Self::flush`] too.
    pub(super) fn take_lease(&self, seen: Lease, token: i64, length: Duration) -> Result<bool> {
        // A leader that froze between the last two messages of a statement has the row locked.
        let unlock = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity, plimsoll_log
            WHERE backend_xid = plimsoll_log.xmax AND wait_event = 'ClientRead' AND usename = current_user";
        self.0.read(unlock, &[])?;
        let sql = format!(
            "UPDATE plimsoll_log SET leader = $1, lease_seconds = $4, beat = beat + 1
            WHERE {DURABLY} AND leader IS NOT DISTINCT FROM $2 AND beat = $3 RETURNING true"
        );
        let seconds = i32::try_from(length.as_secs()).expect("the option is bounded");
        Ok(!self.0.write(&sql, &[&token, &seen.leader, &seen.beat, &seconds])?.is_empty())
    }

    /// Gives a sign of life, or with `keeps` false gives up the lease. Tells whether it [`LEADS`].
    pub(super) fn beat(
        &self,
        (token, knows_halt): (i64, bool),
        settled: u64,
        keeps: bool,
    ) -> Result<bool> {
        let sql = format!(
            "UPDATE plimsoll_log SET leader = CASE WHEN $4 THEN leader END, beat = beat + 1,
                settled = greatest(settled, $3)
            WHERE {DURABLY} AND {LEADS} RETURNING true"
        );
        Ok(!self.0.write(&sql, &[&token, &knows_halt, &settled.cast_signed(), &keeps])?.is_empty())
    }

    /// Tells whether it [`LEADS`], and `batches` follow the last; if not, nothing is written.
    ///
    /// The row of the lease is locked, so that a takeover comes wholly before or after. It is not changed:
    /// while a dump is running, each version of a row is kept, and slows every reader of it.
    pub(super) fn append(
        &self,
        (token, knows_halt): (i64, bool),
        batches: &[Batch],
    ) -> Result<bool> {
        let sql = format!(
            "WITH lease AS (SELECT FROM plimsoll_log WHERE {DURABLY} AND {LEADS} FOR UPDATE)
            INSERT INTO plimsoll_journal (position, next_position, checksum, batch)
            SELECT * FROM unnest($4::bigint[], $5::bigint[], $6::bytea[], $7::bytea[])
            WHERE EXISTS (SELECT FROM lease) AND coalesce((SELECT (next_position, checksum) = ($4[1], $3)
                FROM plimsoll_journal ORDER BY position DESC LIMIT 1), $4[1] = 0)
            RETURNING true"
        );
        let (positions, nexts, checksums, bytes): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = batches
            .iter()
            .map(|it| {
                let [position, next] = [it.place(), after(it)].map(|it| it.position.cast_signed());
                (position, next, it.checksum().0.to_vec(), it.bytes())
            })
            .collect();
        let previous = &batches[0].place().previous.0[..];
        let rows = self.0.write(
            &sql,
            &[&token, &knows_halt, &previous, &positions, &nexts, &checksums, &bytes],
        )?;
        Ok(rows.len() == batches.len())
    }

    /// The checkpoints that halt every ledger, each after its name.
    pub(crate) fn halts(&self) -> Result<Vec<(String, String)>> {
        let rows = self.0.read("SELECT name, checkpoint FROM plimsoll_halts", &[])?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    pub(super) fn add_halt(&self, name: &str, note: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO plimsoll_halts SELECT $1, $2 WHERE {DURABLY} ON CONFLICT DO NOTHING"
        );
        self.0.write(&sql, &[&name, &note]).map(drop)
    }

    pub(super) fn lift_halt(&self, name: &str) -> Result<()> {
        let sql = format!("DELETE FROM plimsoll_halts WHERE {DURABLY} AND name = $1");
        self.0.write(&sql, &[&name]).map(drop)
    }

    /// Each witness's key, with the largest size that it has cosigned. It reads two rows of each.
    pub(super) fn witnesses(&self) -> Result<Vec<(String, u64)>> {
        let sql = "
            WITH RECURSIVE keys (key) AS (
                SELECT min(witness) FROM plimsoll_cosignatures
                UNION ALL SELECT (SELECT min(witness) FROM plimsoll_cosignatures WHERE witness > key)
                    FROM keys WHERE key IS NOT NULL)
            SELECT key, (SELECT max(size) FROM plimsoll_cosignatures WHERE witness = key)
            FROM keys WHERE key IS NOT NULL";
        let rows = self.0.read(sql, &[])?;
        Ok(rows.iter().map(|row| (row.get(0), row.get::<_, i64>(1).cast_unsigned())).collect())
    }

    /// The first of a witness's cosignatures from size `from` to size `to`.
    pub(super) fn cosignatures(
        &self,
        witness: &str,
        from: u64,
        to: u64,
    ) -> Result<Vec<(u64, Cosignature)>> {
        let sql = "SELECT size, cosignature FROM plimsoll_cosignatures
            WHERE witness = $1 AND size BETWEEN $2 AND $3 ORDER BY size LIMIT $4";
        let [from, to] = [from, to].map(u64::cast_signed);
        let rows = self.0.read(sql, &[&witness, &from, &to, &i64::from(PAGE_COSIGNATURES)])?;
        let whole = rows.iter().filter_map(|row| {
            Some((row.get::<_, i64>(0).cast_unsigned(), row.get::<_, &[u8]>(1).try_into().ok()?))
        });
        Ok(whole.collect())
    }

    pub(super) fn add_cosignatures(
        &self,
        witness: &str,
        rows: &[(u64, Cosignature)],
    ) -> Result<()> {
        let sql = format!(
            "INSERT INTO plimsoll_cosignatures SELECT $1, * FROM unnest($2::bigint[], $3::bytea[])
            WHERE {DURABLY} ON CONFLICT DO NOTHING"
        );
        let (sizes, bytes): (Vec<_>, Vec<_>) =
            rows.iter().map(|(size, bytes)| (size.cast_signed(), &bytes[..])).collect();
        self.0.write(&sql, &[&witness, &sizes, &bytes]).map(drop)
    }

    pub(super) fn deadline(&self) -> std::sync::MutexGuard<'_, Option<Instant>> {
        self.0.deadline()
    }
}
