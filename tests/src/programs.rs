//! Finds the workspace's programs, and sees to it that they are built from today's source.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

/// Cargo builds only this package's programs for its tests. Asking for the same targets as
/// `cargo test` does gives the same features, so nothing is compiled twice.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args(["build", "--quiet", "--workspace", "--bins"]);
    cargo.arg(if cfg!(debug_assertions) { "--tests" } else { "--release" });
    // Some build scripts run again when these change.
    for (name, _) in env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let executable = env::current_exe().unwrap();
    assert!(cargo.status().unwrap().success(), "the programs do not build");
    executable.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().to_owned()
});

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The path of one of the workspace's programs.
pub fn program(name: &str) -> PathBuf {
    BUILT.join(name)
}

/// A command that inherits none of the caller's Plimsoll settings.
pub(crate) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("PLIMSOLL_") || name == "CI") {
        command.env_remove(name);
    }
    command
}
