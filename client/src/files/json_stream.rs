//! Cuts a JSON file of any size into values that `serde_json` can parse from memory.
//!
//! It only finds where values end; what it hands out is validated by whoever parses it. It also
//! knows where Python wrote a bare `NaN` or `Infinity`, which no JSON parser takes.

use std::io::BufRead;

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll_canon::MAX_DEPTH;
use serde::Deserialize;

/// The largest value that a results file may hand out in one piece, such as a row.
const MAX_PIECE_BYTES: usize = 128 << 20;
/// The names and values in one piece. Parsed, each takes many times the bytes of its text, and most
/// of all in a `serde_json::Value`.
const MAX_PIECE_VALUES: usize = 4_000_000;
const MAX_TREE_VALUES: usize = 1_000_000;
/// A harness logs whatever a task gives it, and nothing here recurses through that.
const MAX_LOGGED_DEPTH: usize = 1000;
const MAX_NAME_BYTES: usize = 1 << 20;
const TRUNCATED: &str = "the file ends in the middle of a value, so it is truncated";

pub(crate) struct JsonStream<R> {
    reader: R,
    /// The line that reading has reached, from 1.
    line: u64,
    piece: Vec<u8>,
    /// Where in `piece` an `N` or `I` stands outside a string.
    words: Vec<usize>,
}

impl<R: BufRead> JsonStream<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self { reader, line: 1, piece: Vec::new(), words: Vec::new() }
    }

    /// The line on which the value starts that [`Self::peek`] has found.
    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    /// Moves past white space, and returns the next byte without taking it.
    pub(crate) fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let buffer = self.reader.fill_buf()?;
            let blank = buffer.iter().take_while(|byte| is_blank(**byte));
            let length = blank.inspect(|byte| self.line += u64::from(**byte == b'\n')).count();
            let (next, ended) = (buffer.get(length).copied(), buffer.is_empty());
            self.reader.consume(length);
            if next.is_some() || ended {
                return Ok(next);
            }
        }
    }

    /// Calls `visit` at the value of each member of an object. It must take or skip that value.
    pub(crate) fn members(
        &mut self,
        mut visit: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        self.list(b'{', b'}', |stream| {
            stream.expect_next(b'"')?;
            let line = stream.line;
            let name: String = parse_at(stream.raw(MAX_NAME_BYTES)?, line)?;
            stream.take(b':')?;
            visit(stream, &name)
        })
    }

    /// Calls `visit` at each item of an array. `null` has none.
    pub(crate) fn items(&mut self, visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.peek()? == Some(b'n') {
            return self.parse();
        }
        self.list(b'[', b']', visit)
    }

    /// Calls `visit` at each value up to the end of the file, as in JSON Lines.
    pub(crate) fn lines(&mut self, mut visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while self.peek()?.is_some() {
            visit(self)?;
        }
        Ok(())
    }

    /// Fails if anything but white space is left.
    pub(crate) fn end(&mut self) -> Result<()> {
        ensure!(
            self.peek()?.is_none(),
            "line {}: more follows the JSON value; JSON Lines belong in a .jsonl file",
            self.line
        );
        Ok(())
    }

    /// The next value's bytes as they are written.
    pub(crate) fn raw(&mut self, limit: usize) -> Result<&[u8]> {
        self.scan(Some(limit), MAX_DEPTH, usize::MAX)?;
        Ok(&self.piece)
    }

    /// Parses the next value. `NaN` and `Infinity` read as strings of spaces, that is, as blank.
    pub(crate) fn parse<'a, T: Deserialize<'a>>(&'a mut self) -> Result<T> {
        self.parse_up_to(MAX_PIECE_VALUES)
    }

    /// The same, for a type that holds a `serde_json::Value`.
    pub(crate) fn parse_tree<'a, T: Deserialize<'a>>(&'a mut self) -> Result<T> {
        self.parse_up_to(MAX_TREE_VALUES)
    }

    fn parse_up_to<'a, T: Deserialize<'a>>(&'a mut self, values: usize) -> Result<T> {
        let line = self.scan(Some(MAX_PIECE_BYTES), MAX_LOGGED_DEPTH, values)?;
        for &at in &self.words {
            let words = [&b"NaN"[..], b"Infinity"];
            let Some(word) = words.into_iter().find(|word| self.piece[at..].starts_with(word))
            else {
                continue;
            };
            let start = at - usize::from(self.piece[..at].ends_with(b"-"));
            let blank = &mut self.piece[start..at + word.len()];
            blank.fill(b' ');
            (blank[0], blank[blank.len() - 1]) = (b'"', b'"');
        }
        parse_at(&self.piece, line)
    }

    /// Moves past the next value, in constant memory.
    pub(crate) fn skip(&mut self) -> Result<()> {
        self.scan(None, MAX_LOGGED_DEPTH, usize::MAX).map(drop)
    }

    fn list(
        &mut self,
        open: u8,
        close: u8,
        mut visit: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.take(open)?;
        let mut first = true;
        while self.peek()? != Some(close) {
            if !std::mem::take(&mut first) {
                self.take(b',')?;
                self.peek()?;
            }
            visit(self)?;
        }
        self.take(close)
    }

    fn take(&mut self, byte: u8) -> Result<()> {
        self.expect_next(byte).map(|()| self.reader.consume(1))
    }

    fn expect_next(&mut self, byte: u8) -> Result<()> {
        let next = self.peek()?.context(TRUNCATED)?;
        ensure!(
            next == byte,
            "line {}: not the JSON that was expected: no `{}` here",
            self.line,
            char::from(byte)
        );
        Ok(())
    }

    /// Reads one value, into `piece` if there is a limit for it. Returns the line it starts on.
    fn scan(&mut self, limit: Option<usize>, depth: usize, values: usize) -> Result<u64> {
        let first = self.peek()?.context(TRUNCATED)?;
        let line = self.line;
        ensure!(
            !b",:]}".contains(&first),
            "line {line}: not valid JSON: a value is missing before `{}`",
            char::from(first)
        );
        let mut scanner = Scanner { bare: !b"{[\"".contains(&first), ..Scanner::default() };
        self.piece.clear();
        self.words.clear();
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                ensure!(scanner.bare, "line {line}: {TRUNCATED}");
                return Ok(line);
            }
            let (offset, words) = (self.piece.len(), &mut self.words);
            let end =
                scanner.feed(buffer, &mut self.line, |at| words.extend(limit.map(|_| offset + at)));
            let length = end.unwrap_or(buffer.len());
            if scanner.cut {
                bail!("line {}: a string is not closed, so the line is truncated", self.line);
            }
            ensure!(
                scanner.deepest <= depth,
                "line {line}: nested deeper than the limit of {depth} levels"
            );
            ensure!(
                scanner.values.max(self.words.len()) <= values,
                "line {line}: a row has more than the limit of {values} names and values"
            );
            if let Some(limit) = limit {
                ensure!(
                    offset + length <= limit,
                    "line {line}: a row is larger than the limit of {} MiB",
                    limit >> 20
                );
                self.piece.extend_from_slice(&buffer[..length]);
            }
            self.reader.consume(length);
            if end.is_some() {
                return Ok(line);
            }
        }
    }
}

/// Parses a piece that starts on `line` of its file.
fn parse_at<'a, T: Deserialize<'a>>(piece: &'a [u8], line: u64) -> Result<T> {
    serde_json::from_slice(piece).map_err(|error| located(&error.into(), piece, line))
}

/// Puts the line of the file on an error in a piece that starts on `line`.
pub(crate) fn located(error: &plimsoll_canon::JsonError, piece: &[u8], line: u64) -> anyhow::Error {
    use plimsoll_canon::JsonError::{Duplicate, Syntax};
    match error {
        _ if str::from_utf8(piece).is_err() => anyhow!("line {line}: {}", super::NOT_UTF8),
        Syntax { line: within, .. } => {
            anyhow!("line {}: {error}", line + within.saturating_sub(1) as u64)
        }
        Duplicate { path } => anyhow!("line {line}: {error}: {path}"),
        _ => anyhow!("line {line}: {error}"),
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is one fact about the bytes so far")]
struct Scanner {
    /// The value is a number or a word.
    bare: bool,
    depth: usize,
    deepest: usize,
    /// The marks that stand before a name or a value.
    values: usize,
    in_string: bool,
    escaped: bool,
    /// A line ended inside a string.
    cut: bool,
}

impl Scanner {
    /// How many of `bytes` belong to the value, if it ends among them.
    fn feed(&mut self, bytes: &[u8], line: &mut u64, mut word: impl FnMut(usize)) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            if std::mem::take(&mut self.escaped) {
                at += 1;
                continue;
            }
            if self.in_string {
                at += memchr::memchr3(b'"', b'\\', b'\n', &bytes[at..])?;
            }
            match bytes[at] {
                byte if self.bare && (is_blank(byte) || b",]}".contains(&byte)) => return Some(at),
                b'N' | b'I' => word(at),
                _ if self.bare => {}
                b'\\' => self.escaped = self.in_string,
                b'\n' if self.in_string => {
                    self.cut = true;
                    return Some(at);
                }
                b'\n' => *line += 1,
                b'"' => self.in_string = !self.in_string,
                b',' | b':' => self.values += 1,
                b'{' | b'[' => {
                    (self.depth, self.values) = (self.depth + 1, self.values + 1);
                    self.deepest = self.deepest.max(self.depth);
                }
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            at += 1;
            if self.depth == 0 && !self.in_string && !self.bare {
                return Some(at);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use serde_json::{Value, json};

    use super::*;

    const TEXT: &str = r#"{"skipped": [{"a": "]}\\\"["}], "rows":
        [1.5, "N\"aN", {"x": [NaN, -Infinity, "Infinity"]},
         Infinity, null ], "none": null}"#;

    fn rows(text: &str, buffer: usize) -> Result<Vec<(u64, Value)>> {
        let (mut stream, mut rows) =
            (JsonStream::new(BufReader::with_capacity(buffer, text.as_bytes())), Vec::new());
        stream.members(|stream, name| match name {
            "skipped" => stream.skip(),
            _ => stream.items(|stream| {
                rows.push((stream.line(), stream.parse()?));
                Ok(())
            }),
        })?;
        stream.end().map(|()| rows)
    }

    #[test]
    fn values_are_found_wherever_the_buffer_ends() {
        let object = json!({"x": [" ", "       ", "Infinity"]});
        let expected = [
            (2, json!(1.5)),
            (2, json!("N\"aN")),
            (2, object),
            (3, json!("      ")),
            (3, Value::Null),
        ];
        for buffer in 1..=TEXT.len() {
            assert_eq!(rows(TEXT, buffer).unwrap(), expected, "buffer of {buffer}");
        }
    }

    #[test]
    fn a_file_cut_anywhere_is_refused() {
        for length in 0..TEXT.len() {
            assert!(rows(&TEXT[..length], 16).is_err(), "{}", &TEXT[..length]);
        }
    }

    #[test]
    fn faulty_punctuation_is_refused() {
        for text in [
            r#"{"a": [1,]}"#,
            r#"{"a": [1 2]}"#,
            r#"{"a": [,1]}"#,
            r#"{"a" [1]}"#,
            r#"{"a": [],}"#,
            "{} {}",
        ] {
            assert!(rows(text, 16).is_err(), "{text}");
        }
    }
}
