//! `restore`. The newest known checkpoint goes into `halted/` before anything else can be served,
//! so wherever a restore stops, what it leaves is either caught up or read-only.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_service::{
    Roots, Source,
    files::{self, Readers},
};
use plimsoll_tlog::{Checkpoint, LogKey};
use tokio_util::sync::CancellationToken;

use super::{
    Known,
    backup::{Companions, Manifest, copy_journal},
    catch_up::catch_up,
    database::{reconcile, take_over},
    known,
};
use crate::{
    Data, Database, Directories, Secrets,
    directory::{Identity, Kind, create, json, listed},
    guard::{self, Guard, Holder},
    log::Log,
    postgres::Tables,
    recovery::IndexTrust,
};

/// Fills an empty data directory from a backup, and takes what any data directory lacks from a mirror.
/// With a `database` the directory is a replica, and each then gets what it lacks from the other.
/// It fails, and leaves the log read-only, unless that then contains each of `checkpoints`.
pub fn restore(
    directories: &Directories,
    database: Option<&Database>,
    from: Option<&Path>,
    mirror: Option<&str>,
    roots: &Roots,
    checkpoints: &[PathBuf],
) -> Result<String> {
    let Directories { data, secrets } = directories;
    let (folder, is_new) = (data.folder.display(), listed(&data.folder)?.is_empty());
    let kind = Kind::of(database);
    data.require(kind)?;
    let backup = from.map(|folder| {
        let backup = Data { folder: folder.to_owned() };
        let manifest = Manifest::of(&backup)?
            .with_context(|| format!("{} is no backup: it has no backup.json", folder.display()))?;
        anyhow::Ok((backup, manifest))
    });
    let backup = backup.transpose()?;
    ensure!(
        is_new || backup.is_none(),
        "{folder} is not empty; restore into a new directory, or leave out --from to let this one catch up"
    );
    let mirror = mirror.map(|it| Source::mirror(it, roots)).transpose()?;
    let shared = database.map(|it| Tables::connect(it)?.first_key()).transpose()?.flatten();
    let identity = match (&backup, &shared, &mirror) {
        (Some((_, manifest)), ..) => manifest.identity.clone(),
        (_, Some(key), _) if is_new => Identity::new(key.clone()),
        (.., Some(mirror)) if is_new => Identity::new(key_of(mirror, secrets)?),
        _ => data.identity()?,
    };
    ensure!(
        shared.as_ref().is_none_or(|it| *it == identity.log_key),
        "the database holds another log"
    );

    let (origin, known) = (identity.log_key.name(), known(checkpoints)?);
    let keys: Vec<LogKey> = secrets.signers(origin)?.iter().map(|it| it.public().clone()).collect();
    for it in &known {
        Checkpoint::verify(&it.note, &keys).with_context(|| {
            format!(
                "{} is no checkpoint of {origin} under a key in {}",
                it.path.display(),
                secrets.folder.display()
            )
        })?;
    }
    if is_new {
        fill(data, backup.as_ref(), &known)
            .and_then(|()| create(&data.identity_file(kind), &json(&identity), Readers::Anyone))
            .with_context(|| format!("{folder} is no log; empty it before the next try"))?;
    }

    let (mut log, _) = Log::open(data, IndexTrust::Checked, CancellationToken::new())?;
    let (store, guard) =
        (std::sync::Arc::clone(&log.store), Guard::open(data, &log, keys.clone())?);
    for it in &known {
        guard.observe(&store, &it.note, Holder::Operator)?.ok();
    }
    // A batch that is made again from a mirror may differ in its labels, so the database's come first.
    if let Some(database) = database.filter(|_| shared.is_some() && mirror.is_some()) {
        take_over(database, data, &mut log)?.0.release()?;
    }
    let restored = store.size();
    if let Some(mirror) = &mirror {
        catch_up(&mut log, mirror, &guard, &identity.log_key, &keys)
            .with_context(|| format!("cannot catch up from {}", mirror.name()))?;
    }
    let (mirrored, changes) = (store.size() - restored, store.key_changes()?);
    // A mirror does not name the log's first key, but the first change does.
    if let Some([first, _]) =
        changes.first().and_then(|it| it.keys(origin)).filter(|it| it[0] != identity.log_key)
    {
        files::replace(
            &data.identity_file(kind),
            json(&Identity::new(first)).as_bytes(),
            Readers::Anyone,
        )?;
    }
    database.map(|database| reconcile(database, directories, &mut log)).transpose()?;
    log.close()?;
    let (size, kept) = (store.size(), guard::lift(data, &store)?);
    directories
        .keys(&store)
        .context("it cannot be served, not even read-only, until it has caught up")?;
    // One that could not be put on disk counts too.
    let all = kept.into_iter().map(|(_, head)| head).chain(guard.unmet());
    let unmet = all.filter(|it| !guard::is_met(&store, it).unwrap_or(false));
    if let Some(unmet) = unmet.max_by_key(|it| it.size) {
        let or_replica =
            if database.is_some() { ", or `restore` on a replica that has" } else { "" };
        bail!(
            "{folder} has {size} entries and does not contain the checkpoint of size {}, so it is read-only; run `restore --mirror` on it with a mirror that has them{or_replica}",
            unmet.size
        );
    }
    let has = if database.is_some() { "and the database have" } else { "has" };
    Ok(format!(
        "{folder} {has} {size} entries, {mirrored} of them from a mirror, and can be served"
    ))
}

/// All of a new data directory but its identity.
fn fill(data: &Data, backup: Option<&(Data, Manifest)>, known: &[Known<'_>]) -> Result<()> {
    files::create_folder(&data.folder)?;
    let journal = File::create_new(data.journal())?;
    if let Some((backup, manifest)) = backup {
        let mut scan = manifest.scan(backup)?;
        copy_journal(&mut scan, &journal, 0)?;
        manifest.check_end(&scan)?;
        Companions::of(backup)?.write(data, scan.frontier.size())?;
    }
    Ok(known
        .iter()
        .try_for_each(|it| guard::keep(&data.halted(), &it.checkpoint.head, &it.note))?)
}

/// The key that a mirror has come to, among those in the secrets.
fn key_of(mirror: &Source, secrets: &Secrets) -> Result<LogKey> {
    let note = mirror
        .checkpoint("checkpoint")?
        .with_context(|| format!("{} has no checkpoint", mirror.name()))?;
    let held = secrets.signers(&Checkpoint::unverified(&note)?.origin)?;
    let mut keys = held.iter().map(|it| it.public().clone());
    let key = keys.find(|key| Checkpoint::verify(&note, std::slice::from_ref(key)).is_ok());
    key.with_context(|| {
        format!("no key in {} signed the checkpoint of {}", secrets.folder.display(), mirror.name())
    })
}
