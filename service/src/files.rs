//! Small files that are written whole or not at all, and survive a power cut.

use std::{
    fs::{DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use plimsoll_canon::SigningKey;
use tempfile::NamedTempFile;

/// Who may read a file.
#[derive(Debug, Clone, Copy)]
pub enum Readers {
    /// Its owner.
    Owner,
    /// Whoever the umask allows.
    Anyone,
}

/// Writes a new file. Fails with `AlreadyExists` rather than replace one.
pub fn create(path: &Path, contents: &[u8], readers: Readers) -> io::Result<()> {
    write(path, contents, readers, |file| file.persist_noclobber(path))
}

/// Writes a file, in place of any old one.
pub fn replace(path: &Path, contents: &[u8], readers: Readers) -> io::Result<()> {
    write(path, contents, readers, |file| file.persist(path))
}

fn write(
    path: &Path,
    contents: &[u8],
    readers: Readers,
    publish: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> io::Result<()> {
    let mode = match readers {
        Readers::Owner => 0o600,
        Readers::Anyone => 0o666,
    };
    // Opened first: a directory that is opened after a failed write may not report the failure.
    let folder = File::open(folder_of(path))?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    publish(file)?;
    folder.sync_all()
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

/// Bytes from the operating system's random source.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

/// Makes a private key and writes it to a new file.
pub fn create_key(path: &Path) -> io::Result<SigningKey> {
    let key = SigningKey::from_seed(&random()?);
    create(path, key.to_pem().as_bytes(), Readers::Owner)?;
    Ok(key)
}
