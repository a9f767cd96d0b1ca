//! The free space below which nothing is appended, so that no write finds the disk full.

use std::{fs::File, io, sync::Arc};

use anyhow::Context;
use plimsoll_proto::v1::Refusal;
use tonic::Code;

use crate::{Data, error::Result};

/// Room for what the index has yet to write; and no more than a laptop can spare.
const DEFAULT_BYTES: std::ops::RangeInclusive<u64> = 16 << 20..=256 << 20;
const ROOM_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub(crate) struct Floor {
    volume: Arc<File>,
    pub bytes: u64,
    is_reached: bool,
}

impl Floor {
    pub(crate) fn of(data: &Data, bytes: Option<u64>) -> anyhow::Result<Self> {
        let measure = || {
            let volume = File::open(&data.folder)?;
            let space = rustix::fs::fstatvfs(&volume)?;
            let share = space.f_blocks.saturating_mul(space.f_frsize) / 20;
            let bytes = bytes.unwrap_or(share.clamp(*DEFAULT_BYTES.start(), *DEFAULT_BYTES.end()));
            anyhow::Ok(Self { volume: volume.into(), bytes, is_reached: false })
        };
        measure().with_context(|| format!("cannot measure the volume of {}", data.folder.display()))
    }

    pub(crate) fn free(&self) -> io::Result<u64> {
        free_beside(&self.volume)
    }

    /// Whether the largest batch would be taken. A replica with less lets another lead.
    pub(crate) fn has_room(&self) -> bool {
        self.free().is_ok_and(|free| free >= self.bytes + ROOM_BYTES)
    }

    /// Whether a follower must stop. It may use half of what is kept free, to reach a leader that has stopped.
    pub(crate) fn stops_copying(&self) -> io::Result<bool> {
        Ok(self.free()? < self.bytes / 2)
    }

    /// Why `needed` more bytes may not be written, if they may not.
    pub(crate) fn refusal(&mut self, needed: usize) -> Result<Option<Refusal>> {
        let free = self.free()?;
        let (is_reached, floor) = (free < self.bytes + needed as u64, self.bytes >> 20);
        if std::mem::replace(&mut self.is_reached, is_reached) != is_reached {
            if is_reached {
                tracing::error!(
                    free_mib = free >> 20,
                    floor_mib = floor,
                    "the data volume is nearly full; refusing writes"
                );
            } else {
                tracing::info!(free_mib = free >> 20, "the data volume has room again");
            }
        }
        let message = || {
            format!(
                "the ledger's disk is at its floor of {floor} MiB of free space; nothing new is logged until it has more"
            )
        };
        Ok(is_reached
            .then(|| Refusal::new(Code::ResourceExhausted, message()).because(Refusal::DISK_FULL)))
    }
}

/// The free bytes on the volume of `file`.
pub(crate) fn free_beside(file: &File) -> io::Result<u64> {
    let space = rustix::fs::fstatvfs(file)?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}
