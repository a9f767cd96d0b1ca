//! The members of a zip file, one at a time. A name that occurs twice is visited twice.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use rawzip::{CompressionMethod, ZipArchive};

use super::{open, progress};

/// The most that a member may unpack to, as a multiple of its packed size and in any case.
const MAX_EXPANSION: u64 = 2000;
const ALWAYS_UNPACKED_BYTES: u64 = 64 << 20;

/// Passes each `wanted` member to `visit`. Its checksum is verified when it is read to the end.
pub(crate) fn members(
    path: &Path,
    wanted: impl Fn(&str) -> bool,
    mut visit: impl FnMut(&str, &mut dyn BufRead) -> Result<()>,
) -> Result<()> {
    let (file, mut buffer) = (open(path)?, vec![0; rawzip::RECOMMENDED_BUFFER_SIZE]);
    let size = file.metadata()?.len();
    let archive = ZipArchive::from_file(file, &mut buffer)
        .context("not a whole zip file, so it is truncated")?;
    let (progress, mut entries) =
        (progress(path, size, archive.entries_hint()), archive.entries(&mut buffer));
    let mut zstd = zstd::zstd_safe::DCtx::create();
    while let Some(entry) = entries.next_entry()? {
        progress.inc(1);
        let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
        if entry.is_dir() || !wanted(&name) {
            continue;
        }
        let limit =
            entry.compressed_size_hint().saturating_mul(MAX_EXPANSION).max(ALWAYS_UNPACKED_BYTES);
        ensure!(
            entry.uncompressed_size_hint() <= limit,
            "{name} unpacks to more than the limit of {MAX_EXPANSION} times its size"
        );
        let member = archive.get_entry(entry.wayfinder())?;
        let packed = BufReader::new(member.reader());
        let unpacked: Box<dyn Read> = match entry.compression_method() {
            CompressionMethod::STORE => Box::new(packed),
            CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
            CompressionMethod::ZSTD => Box::new(zstd::Decoder::with_context(packed, &mut zstd)),
            _ => bail!("{name} is compressed with neither deflate nor zstd"),
        };
        visit(&name, &mut BufReader::new(member.verifying_reader(unpacked).take(limit)))
            .context(name)?;
    }
    Ok(())
}
