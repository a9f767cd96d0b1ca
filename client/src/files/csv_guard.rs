//! Passes text on to the `csv` crate, which alone would guess its way through faulty quotes, swallow
//! every row after an unclosed one, read a row of any size, and miscount lines around blank ones.

use std::{
    collections::VecDeque,
    io::{self, Read},
};

use super::byte_run::first_of;

pub(super) struct Guard<R> {
    text: R,
    delimiter: u8,
    quoting: bool,
    limit: usize,
    state: State,
    line: u64,
    last: u8,
    row_line: u64,
    row_bytes: usize,
    /// The first lines of the rows that have been passed on and not yet asked about.
    starts: VecDeque<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    CellStart,
    Plain,
    Quoted,
    AfterQuote,
}

impl<R: Read> Guard<R> {
    /// `text` starts on `line`, and no row may take more than `limit` bytes.
    pub(super) fn new(text: R, line: u64, delimiter: u8, quoting: bool, limit: usize) -> Self {
        let (state, starts) = (State::CellStart, VecDeque::new());
        Self {
            text,
            delimiter,
            quoting,
            limit,
            state,
            line,
            last: 0,
            row_line: line,
            row_bytes: 0,
            starts,
        }
    }

    /// The line on which the next row starts.
    pub(super) fn next_line(&mut self) -> u64 {
        self.starts.pop_front().unwrap_or(self.line)
    }

    /// Whether all of the text passes.
    pub(super) fn passes(mut self) -> bool {
        let mut buffer = vec![0; 64 << 10];
        loop {
            self.starts.clear();
            match self.read(&mut buffer) {
                Ok(1..) => {}
                end => return end.is_ok(),
            }
        }
    }

    #[inline]
    fn step(&mut self, byte: u8) -> io::Result<()> {
        let last = std::mem::replace(&mut self.last, byte);
        if matches!(byte, b'\n' | b'\r') {
            self.line += u64::from((last, byte) != (b'\r', b'\n'));
            if self.state != State::Quoted {
                (self.state, self.row_bytes) = (State::CellStart, 0);
                return Ok(());
            }
        } else if self.row_bytes == 0 {
            self.row_line = self.line;
            self.starts.push_back(self.line);
        }
        self.state = match (self.state, byte) {
            (State::Quoted, b'"') => State::AfterQuote,
            (State::Quoted, _) => State::Quoted,
            (State::CellStart | State::AfterQuote, b'"') if self.quoting => State::Quoted,
            _ if byte == self.delimiter => State::CellStart,
            (State::AfterQuote, _) => {
                return Err(
                    self.refuse("text follows a closing quote; inside quotes, write a quote twice")
                );
            }
            _ => State::Plain,
        };
        self.row_bytes += 1;
        if self.row_bytes > self.limit {
            return Err(
                self.refuse(&format!("a row is larger than the limit of {} MiB", self.limit >> 20))
            );
        }
        Ok(())
    }

    #[cold]
    fn refuse(&self, what: &str) -> io::Error {
        io::Error::other(format!("line {}: {what}", self.row_line))
    }
}

impl<R: Read> Read for Guard<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        if length == 0 && self.state == State::Quoted {
            return Err(self.refuse(
                "a quoted cell is never closed, so the file is truncated or a quote is stray",
            ));
        }
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            // Between quotes and line ends, only the first and the last byte can decide anything.
            let run = first_of(*b"\"\r\n", rest).unwrap_or(rest.len());
            self.step(rest[0])?;
            if run > 1 {
                self.row_bytes += run - 2;
                self.step(rest[run - 1])?;
            }
            rest = &rest[run.max(1)..];
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_judged_as_their_bytes_are_one_by_one() {
        let mut random = fastrand::Rng::with_seed(10);
        let parts = ["\"", "\"\"", ",\"", "\",", ",", "\r", "\n", "a", "words and more words"];
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())]).collect();
            let (quoting, limit) = (random.bool(), random.usize(1..80));
            let [whole, bytewise] = [1000, 1].map(|size| {
                let mut guard = Guard::new(text.as_bytes(), 1, b',', quoting, limit);
                let mut buffer = vec![0; size];
                while guard.read(&mut buffer).map_err(|error| error.to_string())? > 0 {}
                Ok::<_, String>((guard.starts, guard.line))
            });
            assert_eq!(whole, bytewise, "{text:?}");
        }
    }
}
