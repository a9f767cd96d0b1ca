//! `rotate-key`. The new key is on disk before the log names it, and a run that is cut short is
//! finished by the next.

use std::sync::Arc;

use anyhow::{Result, ensure};
use plimsoll_canon::SigningKey;
use plimsoll_service::{
    Roots,
    files::{self, Readers},
};
use plimsoll_tlog::{KeyChange, Leak, LogKey, Policy};
use tokio_util::sync::CancellationToken;

use super::database::take_over;
use crate::{
    Database, Directories,
    directory::{Kind, create},
    draft::Draft,
    guard::{self, Guard},
    log::Log,
    postgres::exchange,
    recovery::IndexTrust,
    secrets,
    sequencer::Sequencer,
    writer::now,
};

/// Changes the log's key to the one in `log.next.key`, which is made if it is not there.
///
/// Only a `leaked` key can be changed while the log is halted, since a thief can halt it at will. The
/// change then names the checkpoints that it disowns, so that no loss of entries is passed over in silence.
pub fn rotate_key(
    directories: &Directories,
    database: Option<&Database>,
    witnesses: Option<&Policy>,
    roots: &Roots,
    leaked: bool,
) -> Result<LogKey> {
    let Directories { data, secrets } = directories;
    let mut log = open(directories, database)?;
    let term = log.term.clone();
    // Followers must be let have the change before the secrets say that there was one.
    let finish = |key: &LogKey, leaked| {
        term.iter().try_for_each(|term| term.renew())?;
        secrets.finish_change(key, leaked)
    };
    let (store, next) = (Arc::clone(&log.store), secrets.next_key_file());
    let (keys, changes) = (directories.keys(&store)?, store.key_changes()?);
    let (old, origin) = (keys.current(), keys.current().public().name());
    if let Some(last) = changes.last()
        && next.exists()
        && secrets::signer(&next, origin)?.public() == old.public()
    {
        finish(old.public(), last.leak.is_some())?;
        if last.leak.is_some() || !leaked {
            return Ok(old.public().clone());
        }
    }

    let guard = Guard::open(data, &log, keys.heeded())?;
    guard.ask_witnesses(&store, witnesses.map_or(&[], Policy::witnesses), roots)?;
    ensure!(
        leaked || guard.unmet().is_empty(),
        "the log is halted; restore what it has lost, or if a thief signed all that is in {}, add --leaked",
        data.halted().display()
    );
    ensure!(
        leaked || !keys.has_old(),
        "the last change is not finished; delete {} once every witness and reader has the present key",
        secrets.old_key_file().display()
    );
    if !next.exists() {
        create(&next, &SigningKey::from_seed(&files::random()?).to_pem(), Readers::Owner)?;
    }
    let new = secrets::signer(&next, origin)?;
    let mut used =
        changes.iter().filter_map(|it| it.keys(origin)).flatten().chain([old.public().clone()]);
    ensure!(
        used.all(|key| key != *new.public()),
        "{} is a key that this log has had",
        next.display()
    );

    let leak = leaked.then(|| Leak { disowned: guard.unmet() });
    let mut sequencer = Sequencer::new(Draft::new(&store.index)?, log.batch(0), now(), None);
    sequencer.change_key(|index, time| KeyChange::sign(index, time, [old, &new], leak))?;
    let (mut draft, batch) = sequencer.finish()?;
    log.commit(&mut draft, &batch.expect("it has the change"), |_| String::new())?;
    log.close()?;
    finish(new.public(), leaked)?;
    guard::lift(data, &store)?;
    term.iter().try_for_each(|term| exchange::lift_halts(term, data, &store))?;
    tracing::warn!(
        "back up the secrets and the log now: an earlier backup lacks this change, and cannot be served without it"
    );
    Ok(new.public().clone())
}

/// A replica's log is given the lease, and all that the database has.
fn open(Directories { data, .. }: &Directories, database: Option<&Database>) -> Result<Log> {
    data.require(Kind::of(database))?;
    let (mut log, _) = Log::open(data, IndexTrust::Checked, CancellationToken::new())?;
    if let Some(database) = database {
        let (term, status) = take_over(database, data, &mut log)?;
        ensure!(
            status.has_ours,
            "the database lacks entries that {} has; run `restore --journal` first",
            data.folder.display()
        );
        exchange::lift_halts(&term, data, &log.store)?;
        log.term = Some(term);
    }
    Ok(log)
}
