//! Small files that are written whole or not at all, and survive a power cut.

use std::{
    fs::{DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use tempfile::NamedTempFile;

/// Who may read a file.
#[derive(Debug, Clone, Copy)]
pub enum Readers {
    /// Its owner.
    Owner,
    /// Whoever the umask allows.
    Anyone,
    /// Those whom this mode and the umask allow.
    Mode(u32),
}

/// Writes a new file. Fails with `AlreadyExists` rather than replace one.
pub fn create(path: &Path, contents: &[u8], readers: Readers) -> io::Result<()> {
    create_locked(path, contents, readers).map(drop)
}

/// Like [`create`], but the file is locked from before it appears until the handle is dropped.
pub fn create_locked(path: &Path, contents: &[u8], readers: Readers) -> io::Result<File> {
    write(
        path,
        |file| file.write_all(contents),
        readers,
        |file| {
            file.as_file().lock()?;
            Ok(file.persist_noclobber(path)?)
        },
    )
}

/// Writes a file, in place of any old one.
pub fn replace(path: &Path, contents: &[u8], readers: Readers) -> io::Result<()> {
    replace_with(path, readers, |file| file.write_all(contents))
}

/// Like [`replace`], with what `contents` writes.
pub fn replace_with(
    path: &Path,
    readers: Readers,
    contents: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    write(path, contents, readers, |file| Ok(file.persist(path)?)).map(drop)
}

/// Opens a file that is there only to be locked, and makes it if need be.
pub fn open_lock(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

fn write(
    path: &Path,
    contents: impl FnOnce(&mut File) -> io::Result<()>,
    readers: Readers,
    publish: impl FnOnce(NamedTempFile) -> io::Result<File>,
) -> io::Result<File> {
    let mode = match readers {
        Readers::Owner => 0o600,
        Readers::Anyone => 0o666,
        Readers::Mode(mode) => mode & 0o777,
    };
    // Opened first: a directory that is opened after a failed write may not report the failure.
    let folder = File::open(folder_of(path))?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))?;
    contents(file.as_file_mut())?;
    file.as_file().sync_all()?;
    let file = publish(file)?;
    folder.sync_all().map(|()| file)
}

/// Makes a folder, and any above it, for its owner alone.
pub fn create_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    File::open(folder_of(path))?.sync_all()
}

/// The folder that holds `path`; `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A path for a message, unless nothing is there: it may then be the secret whose file was asked for.
pub(crate) fn shown(path: &Path) -> String {
    if path.exists() { path.display().to_string() } else { "a file that does not exist".into() }
}

/// Reads a trust policy.
pub fn read_policy(path: &Path) -> anyhow::Result<plimsoll_tlog::Policy> {
    let read =
        || anyhow::Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').parse()?);
    anyhow::Context::with_context(read(), || {
        format!("cannot read the policy in {}", path.display())
    })
}

/// Reads a password from a file of one line, without the spaces around it.
pub fn read_password(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let text = std::fs::read_to_string(path)?;
        let password = text.trim_start_matches('\u{feff}').trim();
        anyhow::ensure!(
            !password.is_empty() && !password.contains(['\r', '\n']),
            "it must have one line"
        );
        Ok(password.to_owned())
    };
    anyhow::Context::with_context(read(), || format!("cannot read the password in {}", shown(path)))
}

/// Bytes from the operating system's random source.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
