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
    backup::{Companions, Manifest, copy_journal},
    catch_up::catch_up,
    known,
};
use crate::{
    Data, Directories, Secrets,
    directory::{Identity, create, json, listed},
    guard::{self, Guard, Holder},
    log::Log,
    recovery::Trust,
};

/// Fills an empty data directory from a backup, and takes what any data directory lacks from a mirror.
/// It fails, and leaves the log read-only, unless that then contains each of `checkpoints`.
pub fn restore(
    directories: &Directories,
    from: Option<&Path>,
    mirror: Option<&str>,
    roots: &Roots,
    checkpoints: &[PathBuf],
) -> Result<String> {
    let Directories { data, secrets } = directories;
    let (folder, is_new) = (data.folder.display(), listed(&data.folder)?.is_empty());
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
    let mirror = mirror.map(|it| Source::mirror(it, roots)).transpose()?;
    let identity = match (&backup, &mirror) {
        (Some((_, manifest)), _) => manifest.identity.clone(),
        (None, Some(mirror)) if is_new => Identity::new(key_of(mirror, secrets)?),
        _ => data.identity()?,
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
            for it in &known {
                guard::keep(&data.halted(), &it.checkpoint.head, &it.note)?;
            }
            create(&data.identity_file(), &json(&identity), Readers::Anyone)
        };
        fill().with_context(|| format!("{folder} is no log; empty it before the next try"))?;
    }

    let (log, _) = Log::open(data, Trust::Checked, CancellationToken::new())?;
    let store = std::sync::Arc::clone(&log.store);
    let observe = |guard: &Guard| {
        known.iter().try_for_each(|it| guard.observe(&store, &it.note, Holder::Operator).map(drop))
    };
    let restored = store.size();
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
    let (size, changes) = (store.size(), store.key_changes()?);
    // A mirror does not name the log's first key, but the first change does.
    if let Some([first, _]) =
        changes.first().and_then(|it| it.keys(origin)).filter(|it| it[0] != identity.log_key)
    {
        files::replace(
            &data.identity_file(),
            json(&Identity::new(first)).as_bytes(),
            Readers::Anyone,
        )?;
    }
    directories
        .keys(&store)
        .context("it cannot be served, not even read-only, until it has caught up")?;
    if let Some(unmet) = guard.unmet().last() {
        bail!(
            "{folder} has {size} entries and does not contain the checkpoint of size {}, so it is read-only; run `restore --mirror` on it with a mirror that has them",
            unmet.size
        );
    }
    Ok(format!(
        "{folder} has {size} entries, {} of them from a mirror, and can be served",
        size - restored
    ))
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
