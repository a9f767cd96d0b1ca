//! Cuts a JSON file of any size into values that `serde_json` can parse from memory.
//!
//! It only finds where values end; what it hands out is validated by whoever parses it. It also
//! knows where Python wrote a bare `NaN` or `Infinity`, which no JSON parser takes.

use std::io::BufRead;

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll_canon::MAX_DEPTH;
use serde::Deserialize;

use super::byte_run::first_of;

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
/// The bytes that mean something outside a string.
const IS_MARK: [bool; 256] = {
    let (mut table, mut marks) = ([false; 256], b"\",:{[}]\nNI".as_slice());
    while let [mark, rest @ ..] = marks {
        (table[*mark as usize], marks) = (true, rest);
    }
    table
};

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
    #[inline]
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
        let mut name = String::with_capacity(32);
        self.list(b'{', b'}', |stream| {
            stream.name(&mut name)?;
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

    fn name(&mut self, name: &mut String) -> Result<()> {
        self.expect_next(b'"')?;
        let rest = &self.reader.fill_buf()?[1..];
        let end = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '));
        let end = end.filter(|end| rest[*end] == b'"' && end + 2 <= MAX_NAME_BYTES);
        if let Some(plain) = end.and_then(|end| str::from_utf8(&rest[..end]).ok()) {
            plain.clone_into(name);
            self.reader.consume(name.len() + 2);
        } else {
            let line = self.line;
            *name = parse_at(self.raw(MAX_NAME_BYTES)?, line)?;
        }
        Ok(())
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

    #[inline]
    fn take(&mut self, byte: u8) -> Result<()> {
        self.expect_next(byte).map(|()| self.reader.consume(1))
    }

    #[inline]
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
            !matches!(first, b',' | b':' | b']' | b'}'),
            "line {line}: not valid JSON: a value is missing before `{}`",
            char::from(first)
        );
        let mut scanner =
            Scanner { bare: !matches!(first, b'{' | b'[' | b'"'), ..Scanner::default() };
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
    // One check of the whole piece spares `serde_json` one for each string.
    let parsed =
        str::from_utf8(piece).map_or_else(|_| serde_json::from_slice(piece), serde_json::from_str);
    parsed.map_err(|error| located(&error.into(), piece, line))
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
        if self.bare {
            for (at, &byte) in bytes.iter().enumerate() {
                match byte {
                    b'N' | b'I' => word(at),
                    _ if is_blank(byte) || matches!(byte, b',' | b']' | b'}') => return Some(at),
                    _ => {}
                }
            }
            return None;
        }
        let mut at = 0;
        if self.in_string {
            at = self.string(bytes, 0)?;
            if self.depth == 0 || self.cut {
                return Some(at);
            }
        }
        loop {
            at += 1 + bytes[at..].iter().position(|byte| IS_MARK[usize::from(*byte)])?;
            match bytes[at - 1] {
                b'"' => at = self.string(bytes, at)?,
                b',' | b':' => self.values += 1,
                b'{' | b'[' => {
                    (self.depth, self.values) = (self.depth + 1, self.values + 1);
                    self.deepest = self.deepest.max(self.depth);
                }
                b'}' | b']' => self.depth -= 1,
                b'\n' => *line += 1,
                _ => word(at - 1),
            }
            if self.depth == 0 || self.cut {
                return Some(at);
            }
        }
    }

    /// Where the string that is open at `at` ends or is cut, if that is among `bytes`.
    #[inline]
    fn string(&mut self, bytes: &[u8], mut at: usize) -> Option<usize> {
        self.in_string = true;
        loop {
            if self.escaped {
                bytes.get(at)?;
                (at, self.escaped) = (at + 1, false);
            }
            at += 1 + first_of(*b"\"\\\n", &bytes[at..])?;
            if bytes[at - 1] != b'\\' {
                (self.in_string, self.cut) = (false, bytes[at - 1] == b'\n');
                return Some(at);
            }
            self.escaped = true;
        }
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
    fn values_names_and_lines_are_those_that_serde_json_finds() {
        fn text(random: &mut fastrand::Rng) -> String {
            let parts = ["a", "N", "\"", "\\", "\n", "é", "]}", ", ", "a run of ordinary letters"];
            (0..random.usize(..5)).map(|_| parts[random.usize(..parts.len())]).collect()
        }
        fn value(random: &mut fastrand::Rng, kind: u8) -> Value {
            let inner = |random: &mut fastrand::Rng| {
                let kind = random.u8(..kind);
                value(random, kind)
            };
            match kind {
                0 => random.i32(..).into(),
                1 => text(random).into(),
                2 | 4 => (0..random.u8(..4)).map(|_| inner(random)).collect(),
                _ => (0..random.u8(..6)).map(|_| (text(random), inner(random))).collect(),
            }
        }
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..2000 {
            let expected = value(&mut random, 5);
            let text = if random.bool() { format!("{expected:#}") } else { expected.to_string() };
            let reader = BufReader::with_capacity(random.usize(1..200), text.as_bytes());
            let (mut stream, mut found) = (JsonStream::new(reader), json!({}));
            stream.members(|stream, name| stream.parse().map(|it| found[name] = it)).unwrap();
            assert_eq!((found, stream.line()), (expected, text.lines().count() as u64));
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
