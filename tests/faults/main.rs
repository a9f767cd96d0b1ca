//! The ledger under faults, on the real programs, each judged by [`Promises::judge`].
//!
//! The tests that need root, `strace`, PostgreSQL or `../shared` are ignored by default. With `PLIMSOLL_FAULTS=full`
//! each runs its long version, and with `--nocapture` says what it went through.
#![cfg(test)]

mod crashes;
mod databases;
mod disks;
mod failovers;
mod flips;
mod replies;
mod restores;
mod rotation;
mod syscalls;
mod tools;

use std::{path::Path, process::Command};

use plimsoll_tests::{Promises, Registry, Traffic};

/// The number of rounds for this run.
fn rounds(short: usize, full: usize) -> usize {
    if std::env::var("PLIMSOLL_FAULTS").is_ok_and(|it| it == "full") { full } else { short }
}

/// Has `count` more small documents acknowledged, or a few more.
async fn write(registry: &Registry, promises: Promises, count: usize) -> Promises {
    let traffic = Traffic::start(registry, promises, 4, 0);
    traffic.advance(count, || ()).await;
    traffic.stop().await
}

#[track_caller]
fn succeed(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

/// Puts a copy of one of a registry's folders in place of another.
fn copy(registry: &Registry, from: &str, to: &str) {
    std::fs::remove_dir_all(registry.path(to)).ok();
    succeed(Command::new("cp").arg("-a").args([registry.path(from), registry.path(to)]));
}

/// Every file below `folder`.
fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|it| it.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

fn edit_journal(registry: &Registry, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(registry.path("data/journal")).unwrap();
    change(&mut bytes);
    std::fs::write(registry.path("data/journal"), bytes).unwrap();
}
