//! As much of Thrift's compact protocol as Parquet's schemas and page headers use.

use std::io::{self, Read};

use anyhow::{Result, bail, ensure};

const MAX_DEPTH: usize = 16;
const DAMAGED: &str = "it is damaged";

/// How a field is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wire {
    Bool,
    Byte,
    Integer,
    Double,
    Binary,
    List,
    Struct,
}

/// How the field with these ids, from the outermost, must be written. The `parquet` crate reads a field
/// that it knows by its id alone, so one that is written otherwise could show it what is hidden here.
pub(super) type Layout = fn(&[i64]) -> Option<Wire>;

pub(super) struct Thrift<R>(pub R);

impl<R: Read> Thrift<R> {
    /// Reads a struct, and passes on each integer in it and the length of each string.
    pub(super) fn read_struct(
        &mut self,
        layout: Layout,
        mut visit: impl FnMut(&[i64], i64),
    ) -> Result<()> {
        let mut ids = vec![0];
        while let Some(last) = ids.pop() {
            let Some((id, wire)) = self.field(last)? else { continue };
            ids.push(id);
            ensure!(ids.len() <= MAX_DEPTH && layout(&ids).is_none_or(|it| it == wire), DAMAGED);
            match wire {
                Wire::Bool => {}
                Wire::Byte => self.skip(1)?,
                Wire::Double => self.skip(8)?,
                Wire::Integer => visit(&ids, self.integer()?),
                Wire::Binary => {
                    let length = self.unsigned()?;
                    self.skip(length)?;
                    visit(&ids, length.try_into()?);
                }
                Wire::Struct => ids.push(0),
                Wire::List => bail!(DAMAGED),
            }
        }
        Ok(())
    }

    /// The id and the kind of the field after `last`, unless the struct ends.
    pub(super) fn field(&mut self, last: i64) -> Result<Option<(i64, Wire)>> {
        let header = self.byte()?;
        let wire = match header & 15 {
            0 => return Ok(None),
            1 | 2 => Wire::Bool,
            3 => Wire::Byte,
            4..=6 => Wire::Integer,
            7 => Wire::Double,
            8 => Wire::Binary,
            9 => Wire::List,
            12 => Wire::Struct,
            _ => bail!(DAMAGED),
        };
        let id = match header >> 4 {
            0 => i16::try_from(self.integer()?)?.into(),
            step => last + i64::from(step),
        };
        Ok(Some((id, wire)))
    }

    /// The number of items in the list that starts here.
    pub(super) fn list(&mut self) -> Result<u64> {
        match self.byte()? >> 4 {
            15 => self.unsigned(),
            length => Ok(length.into()),
        }
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn unsigned(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 127) << shift;
            if byte < 128 {
                return Ok(value);
            }
        }
        bail!(DAMAGED)
    }

    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.0.read_exact(&mut byte).map(|()| byte[0])
    }

    fn skip(&mut self, length: u64) -> Result<()> {
        ensure!(io::copy(&mut self.0.by_ref().take(length), &mut io::sink())? == length, DAMAGED);
        Ok(())
    }
}
