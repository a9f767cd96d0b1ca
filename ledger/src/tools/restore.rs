//! `restore`. The newest known checkpoint is written as `halted` before anything else can be served,
//! so wherever a restore stops, what it leaves is either caught up or read-only.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_service::{
    Source,
    files::{self, Readers},
};
use plimsoll_tlog::{Checkpoint, LogKey};
use tokio_util::sync::CancellationToken;

use super::{
    backup::{Companions, Manifest, copy_journal, is_empty},
    catch_up::catch_up,
    known,
};
use crate::{
    Data, Directories,
    directory::{Identity, create, json},
    guard::{self, Guard},
    log::Log,
    recovery::Trust,
};

/// Fills an empty data directory from a backup, and takes what any data directory lacks from a mirror.
/// It fails, and leaves the log read-only, unless that then contains each of `checkpoints`.
pub fn restore(
    directories: &Directories,
    from: Option<&Path>,
    mirror: Option<&str>,
    checkpoints: &[PathBuf],
) -> Result<String> {
    let Directories { data, secrets } = directories;
    let (folder, is_new) = (data.folder.display(), is_empty(&data.folder)?);
    let backup = from.map(|folder| {
        let backup = Data { folder: folder.to_owned() };
        let manifest =
            Manifest::of(&backup)?.with_context(|| format!("{} is no backup", folder.display()))?;
        anyhow::Ok((backup, manifest))
    });
    let backup = backup.transpose()?;
    ensure!(
        is_new || backup.is_none(),
        "{folder} is not empty; restore into a new directory, or leave out --from to let this one catch up"
    );
    let identity = match &backup {
        Some((_, manifest)) => manifest.identity.clone(),
        None if is_new => Identity::new(secrets.public_key()?),
        None => data.identity()?,
    };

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
    let mirror = mirror.map(Source::mirror).transpose()?;
    let newest =
        known.iter().max_by_key(|it| it.checkpoint.head.size).context("no checkpoint is given")?;
    if is_new {
        let fill = || {
            files::create_folder(&data.folder)?;
            let journal = File::create_new(data.journal())?;
            if let Some((backup, manifest)) = &backup {
                let mut scan = manifest.scan(backup)?;
                copy_journal(&mut scan, &journal, 0)?;
                manifest.check_end(&scan)?;
                Companions::of(backup)?.write(data)?;
            }
            if guard::kept(&data.halted())?.is_none_or(|it| it.size < newest.checkpoint.head.size) {
                files::replace(&data.halted(), newest.note.as_bytes(), Readers::Anyone)?;
            }
            create(&data.identity_file(), &json(&identity), Readers::Anyone)
        };
        fill().with_context(|| format!("{folder} is no log; empty it before the next try"))?;
    }

    let (log, _) = Log::open(data, Trust::Checked, CancellationToken::new())?;
    let store = std::sync::Arc::clone(&log.store);
    let observe = |guard: &Guard| {
        known.iter().try_for_each(|it| {
            guard.observe(&store, &it.note, &it.path.display().to_string()).map(drop)
        })
    };
    let restored = store.signed().head.size;
    if let Some(mirror) = &mirror {
        let guard = Guard::open(data, &store, keys.clone())?;
        observe(&guard)?;
        let caught_up = catch_up(log, mirror, &guard, &identity.log_key, &keys);
        caught_up.with_context(|| format!("cannot catch up from {}", mirror.name()))?.close()?;
    } else {
        log.close()?;
    }
    let guard = Guard::open(data, &store, keys)?;
    observe(&guard)?;
    let size = store.signed().head.size;
    if let Some(unmet) = guard.unmet() {
        bail!(
            "{folder} has {size} entries and does not contain the checkpoint of size {}, so it is read-only; run `restore --mirror` on it with a mirror that has them",
            unmet.size
        );
    }
    directories.keys(&store)?;
    Ok(format!(
        "{folder} has {size} entries, {} of them from a mirror, and can be served",
        size - restored
    ))
}
