//! Reading users' files. What is read here never leaves the machine; only digests do.

pub(crate) mod authored;
mod batches;
mod byte_run;
pub(crate) mod csv;
mod csv_guard;
mod dataset;
mod digest;
mod expansion;
pub(crate) mod json_stream;
pub(crate) mod parquet;
mod parquet_guard;
pub(crate) mod sorter;
mod thrift;
pub(crate) mod yaml;
pub(crate) mod zip;

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) use self::digest::hash_config;
use self::json_stream::JsonStream;
pub use self::{
    dataset::{DatasetId, hash_dataset},
    digest::{hash_bytes, hash_document, hash_text},
};

use crate::{Error, Result};

pub(crate) const NOT_UTF8: &str =
    "the text is not UTF-8; save the file as UTF-8 (in Excel, \"CSV UTF-8\")";
const BOM: &[u8] = "\u{feff}".as_bytes();
const BUFFER_BYTES: usize = 256 << 10;
/// Room for a document of 1 MiB that is written out with comments and indentation.
const MAX_TEXT_BYTES: usize = 4 << 20;
/// A smaller file is read before a bar could be seen.
const PROGRESS_FROM_BYTES: u64 = 16 << 20;

static SHOW_PROGRESS: AtomicBool = AtomicBool::new(false);

/// From now on, notes on stderr what is passed over in a file, and draws a bar there while a large
/// one is read, if stderr is a terminal.
#[doc(hidden)]
pub fn show_progress() {
    SHOW_PROGRESS.store(true, Ordering::Relaxed);
}

/// Users' text in `message` must be escaped already.
pub(crate) fn mention(message: &str) {
    if SHOW_PROGRESS.load(Ordering::Relaxed) {
        writeln!(std::io::stderr(), "{message}").ok();
    }
}

/// Reads a small text file, without its byte-order mark.
#[doc(hidden)]
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_up_to(path, MAX_TEXT_BYTES as u64 + 1)?;
    named(path, || {
        ensure!(bytes.len() <= MAX_TEXT_BYTES, plimsoll_canon::JsonError::TooLarge);
        String::from_utf8(bytes).ok().context(NOT_UTF8)
    })
}

/// Reads a receipt, which grows with its history, without its byte-order mark.
pub fn read_receipt(path: &Path) -> Result<Vec<u8>> {
    read_up_to(path, u64::MAX)
}

/// Reads at most `limit` bytes after the byte-order mark.
pub(crate) fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>> {
    named(path, || {
        let mut bytes = Vec::new();
        without_bom(BufReader::new(File::open(path)?))?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    })
}

/// Runs `read`, and puts the file's name on its error.
pub(crate) fn named<T>(path: &Path, read: impl FnOnce() -> anyhow::Result<T>) -> Result<T> {
    read().map_err(|cause| Error::File { path: path.to_owned(), cause })
}

/// The extension that tells the format, in lower case and without `.gz`.
pub(crate) fn extension(path: &Path) -> String {
    let path = if is_gzip(path) { path.with_extension("") } else { path.to_owned() };
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(crate) fn is_named_as_lines(path: &Path) -> bool {
    matches!(&*extension(path), "jsonl" | "ndjson")
}

/// Whether a file of JSON rows starts with `[`.
pub(crate) fn opens_array(
    path: &Path,
    stream: &mut JsonStream<impl BufRead>,
) -> anyhow::Result<bool> {
    let first = stream.peek()?;
    let is_json = matches!(first, Some(b'[' | b'{') | None) || is_named_as_lines(path);
    ensure!(
        is_json || extension(path) != "json",
        "line {}: JSON rows start with `[` or `{{`",
        stream.line()
    );
    ensure!(is_json, "it is not JSON, and its name does not end in .jsonl, .csv, .tsv or .parquet");
    Ok(first == Some(b'['))
}

/// Opens a file of rows. Formats are told apart by looking ahead, so a pipe will not do.
pub(crate) fn open(path: &Path) -> anyhow::Result<File> {
    ensure!(path.metadata()?.is_file(), "not a regular file");
    Ok(File::open(path)?)
}

/// Opens a file of rows as text: unzipped, and past its byte-order mark.
pub(crate) fn open_text(path: &Path) -> anyhow::Result<impl BufRead + Send + use<>> {
    without_bom(BufReader::with_capacity(BUFFER_BYTES, open_unzipped(path)?))
}

pub(crate) fn open_unzipped(path: &Path) -> anyhow::Result<Box<dyn Read + Send>> {
    let file = open(path)?;
    let size = file.metadata()?.len();
    let file = progress(path, size, size).wrap_read(file);
    Ok(if is_gzip(path) { Box::new(expansion::Gunzip::new(file)) } else { Box::new(file) })
}

/// A bar of `steps` steps through a file of `size` bytes. It clears itself when dropped.
pub(crate) fn progress(path: &Path, size: u64, steps: u64) -> ProgressBar {
    let name = path.file_name().unwrap_or_default().to_string_lossy().escape_debug().to_string();
    if size < PROGRESS_FROM_BYTES { ProgressBar::hidden() } else { bar(&name, steps) }
}

pub(crate) fn bar(label: &str, steps: u64) -> ProgressBar {
    if !SHOW_PROGRESS.load(Ordering::Relaxed) {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}")
        .expect("the template is fixed");
    ProgressBar::new(steps)
        .with_style(style)
        .with_message(label.to_owned())
        .with_finish(ProgressFinish::AndClear)
}

pub(crate) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

fn without_bom<R: BufRead>(mut reader: R) -> anyhow::Result<R> {
    match reader.fill_buf()? {
        start if start.starts_with(BOM) => reader.consume(BOM.len()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => bail!(NOT_UTF8),
        _ => {}
    }
    Ok(reader)
}
