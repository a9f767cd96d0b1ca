//! The members of a zip file, one at a time. A name that occurs twice is visited twice.

use std::{
    io::{self, BufRead, BufReader, Read, Take},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord};

use super::{expansion::Expansion, open, progress};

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
    let name_of = |entry: &ZipFileHeaderRecord<'_>| {
        let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
        (!entry.is_dir() && wanted(&name)).then_some(name)
    };

    // The members are judged together and before any is unpacked, by the sizes that they state.
    let (mut packed, mut unpacked, mut expansion) = (0_u64, 0_u64, Expansion::DEFLATE);
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next_entry()? {
        if name_of(&entry).is_some() {
            packed = packed.saturating_add(entry.compressed_size_hint());
            unpacked = unpacked.saturating_add(entry.uncompressed_size_hint());
            if entry.compression_method() == CompressionMethod::ZSTD {
                expansion = Expansion::LONG_RANGE;
            }
        }
    }
    ensure!(packed <= size, "its members overlap, and pass the limit of the file's size");
    expansion.check(packed, unpacked)?;

    let (progress, mut entries) =
        (progress(path, size, archive.entries_hint()), archive.entries(&mut buffer));
    let mut zstd = zstd::zstd_safe::DCtx::create();
    while let Some(entry) = entries.next_entry()? {
        progress.inc(1);
        let Some(name) = name_of(&entry) else { continue };
        let member = archive.get_entry(entry.wayfinder())?;
        let packed = BufReader::new(member.reader());
        let unpacked: Box<dyn Read> = match entry.compression_method() {
            CompressionMethod::STORE => Box::new(packed),
            CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
            CompressionMethod::ZSTD => Box::new(zstd::Decoder::with_context(packed, &mut zstd)),
            _ => bail!("{name} is compressed with neither deflate nor zstd"),
        };
        let stated = Stated(unpacked.take(entry.uncompressed_size_hint()));
        visit(&name, &mut BufReader::new(member.verifying_reader(stated))).context(name)?;
    }
    Ok(())
}

/// A member that fails if it goes on past the size that it states.
struct Stated<R>(Take<R>);

impl<R: Read> Read for Stated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        if self.0.limit() == 0 && self.0.get_mut().read(&mut [0])? > 0 {
            return Err(io::Error::other("it unpacks to more than the limit that it states"));
        }
        Ok(length)
    }
}
