//! How far a compressed file may grow, and a reader of gzip that keeps to it.

use std::io::{self, BufReader, Cursor, Read, Take};

use anyhow::{Result, ensure};
use flate2::bufread::MultiGzDecoder;

/// Any file may unpack to this much.
const ALWAYS_BYTES: u64 = 16 << 20;
const STEP_BYTES: u64 = 256 << 10;

/// The most that a file may unpack to, as a multiple of its size.
#[derive(Clone, Copy)]
pub(super) struct Expansion(u64);

impl Expansion {
    /// Deflate looks back 32 KiB, so only a short pattern gets past this. It cannot get past 1,032.
    pub(super) const DEFLATE: Self = Self(200);
    /// Zstd and Parquet also find a long prompt or conversation that is repeated.
    pub(super) const LONG_RANGE: Self = Self(2000);

    pub(super) fn check(self, packed: u64, unpacked: u64) -> Result<()> {
        ensure!(
            unpacked <= ALWAYS_BYTES || self.allows(packed, unpacked),
            "it unpacks to more than the limit of {} times its size",
            self.0
        );
        Ok(())
    }

    pub(super) fn allows(self, packed: u64, unpacked: u64) -> bool {
        unpacked <= packed.saturating_mul(self.0)
    }
}

/// Gzip does not state its size. Text that expands too far is held back until it is known whether the
/// file is refused, as unpacking it is much faster than reading its rows.
pub(super) struct Gunzip<R> {
    decoder: MultiGzDecoder<Take<BufReader<R>>>,
    unpacked: u64,
    ready: Cursor<Vec<u8>>,
}

impl<R: Read> Gunzip<R> {
    pub(super) fn new(file: R) -> Self {
        // `Take` counts the bytes that are consumed.
        let decoder = MultiGzDecoder::new(BufReader::new(file).take(u64::MAX));
        Self { decoder, unpacked: 0, ready: Cursor::default() }
    }

    fn refill(&mut self) -> io::Result<()> {
        self.ready.set_position(0);
        self.ready.get_mut().clear();
        loop {
            let step = self.decoder.by_ref().take(STEP_BYTES).read_to_end(self.ready.get_mut())?;
            self.unpacked += step as u64;
            let packed = u64::MAX - self.decoder.get_ref().limit();
            if let Err(refusal) = Expansion::DEFLATE.check(packed, self.unpacked) {
                return Err(io::Error::other(format!(
                    "{refusal}; if it is sound, unpack it first"
                )));
            } else if step == 0 || Expansion::DEFLATE.allows(packed, self.unpacked) {
                return Ok(());
            }
        }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.ready.read(buffer)? {
            0 if !buffer.is_empty() => self.refill().and_then(|()| self.ready.read(buffer)),
            length => Ok(length),
        }
    }
}
