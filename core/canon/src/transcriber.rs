//! From JSON text to canonical JSON without a tree, for the millions of rows of a dataset.
//!
//! It refuses nothing. It declines what is faulty or unusual, and leaves that to [`Json::parse`].

use std::ops::Range;

use crate::{Json, MAX_DEPTH, canonical::normalise, jcs, nfc};

const ONES: u64 = u64::MAX / 255;
/// An integer of so many digits is exact in binary64, and is written as it stands.
const EXACT_DIGITS: usize = 15;
const USUAL_NUMBER_BYTES: usize = 32;

/// The buffers that one row leaves for the next.
#[derive(Default)]
pub(crate) struct Transcriber {
    /// The members of the objects that are open.
    members: Vec<Member>,
    unsorted: Vec<u8>,
}

struct Member {
    /// In the text.
    name: Range<usize>,
    /// In the output, name and value.
    written: Range<usize>,
}

impl Transcriber {
    /// Appends the canonical JSON of `text`. With `None`, a part of it may have been appended.
    pub(crate) fn append(&mut self, text: &[u8], to: &mut Vec<u8>) -> Option<()> {
        self.members.clear();
        let mut pass = Pass { buffers: self, text, at: 0, to };
        pass.value(0)?;
        pass.peek().is_none().then_some(())
    }
}

struct Pass<'a> {
    buffers: &'a mut Transcriber,
    text: &'a [u8],
    at: usize,
    to: &'a mut Vec<u8>,
}

impl<'a> Pass<'a> {
    fn value(&mut self, depth: usize) -> Option<()> {
        match self.peek()? {
            b'"' => self.string(),
            b'[' if depth < MAX_DEPTH => self.list(*b"[]", |pass| pass.value(depth + 1)),
            b'{' if depth < MAX_DEPTH => self.object(depth + 1),
            b'-' | b'0'..=b'9' => self.number(),
            _ => {
                let word = [&b"true"[..], b"false", b"null"];
                self.copy(word.into_iter().find(|word| self.rest().starts_with(word))?.len());
                Some(())
            }
        }
    }

    fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.mark(open)?;
        if self.peek()? != close {
            item(self)?;
            while self.mark(b',').is_some() {
                item(self)?;
            }
        }
        self.mark(close)
    }

    /// Writes the members as they come, and then puts them in order.
    fn object(&mut self, depth: usize) -> Option<()> {
        let (first, start) = (self.buffers.members.len(), self.to.len());
        self.list(*b"{}", |pass| {
            let (start, name) = (pass.to.len(), pass.name()?);
            pass.mark(b':')?;
            pass.value(depth)?;
            pass.buffers.members.push(Member { name, written: start..pass.to.len() });
            Some(())
        })?;
        let members = &mut self.buffers.members[first..];
        let order = |a: &Member, b: &Member| {
            self.text[a.name.clone()].iter().cmp(&self.text[b.name.clone()])
        };
        if !members.is_sorted_by(|a, b| order(a, b).is_lt()) {
            members.sort_unstable_by(order);
            members.is_sorted_by(|a, b| order(a, b).is_lt()).then_some(())?;
            let unsorted = &mut self.buffers.unsorted;
            self.to[start..].clone_into(unsorted);
            self.to.truncate(start + 1);
            for Member { written, .. } in members {
                self.to.extend_from_slice(&unsorted[written.start - start..written.end - start]);
                self.to.push(b',');
            }
            *self.to.last_mut()? = b'}';
        }
        self.buffers.members.truncate(first);
        Some(())
    }

    /// Takes only a name that sorts by its bytes: with no escape, and below U+E000.
    fn name(&mut self) -> Option<Range<usize>> {
        self.mark(b'"')?;
        let rest = self.rest();
        let mut length = plain_length(rest)?;
        if rest[length] != b'"' {
            length = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ' | 0xee..))?;
            str::from_utf8(&rest[..length]).ok().filter(|_| rest[length] == b'"')?;
        }
        let start = self.at;
        self.copy(length + 1);
        Some(start..start + length)
    }

    fn string(&mut self) -> Option<()> {
        let (start, written) = (self.at, self.to.len());
        self.settled_string().or_else(|| {
            let rest = &self.text[start..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<Json<'_>>();
            let string = values.next()?.ok()?;
            self.at = start + values.byte_offset();
            self.to.truncate(written);
            jcs::write(&string, normalise, self.to).ok()
        })
    }

    /// Takes only a string that is normalised already.
    fn settled_string(&mut self) -> Option<()> {
        // What is passed over here is copied in one piece.
        let (mut rest, mut length) = (self.rest(), 1);
        loop {
            length += plain_length(&rest[length..])?;
            match rest[length..] {
                [b'"', ..] => {
                    self.copy(length + 1);
                    return Some(());
                }
                [b'\\', b'"' | b'\\' | b'n' | b't' | b'b' | b'f', ..] => length += 2,
                [b'\\', ..] => {
                    self.copy(length);
                    let character = self.escape().filter(|it| *it >= ' ' && !"\"\\".contains(*it));
                    let character = character.filter(|it| nfc::is_inert(*it))?;
                    self.to.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    (rest, length) = (self.rest(), 0);
                }
                [0x80..=0xff, ..] => {
                    let run = rest[length..].iter().position(u8::is_ascii)?;
                    let text = str::from_utf8(&rest[length..length + run]).ok()?;
                    text.chars().all(nfc::is_inert).then(|| length += run)?;
                }
                _ => return None,
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        if self.rest().starts_with(b"\\/") {
            self.at += 2;
            return Some('/');
        }
        let units = std::iter::from_fn(|| {
            let digits: &[u8; 4] = self.rest().strip_prefix(b"\\u")?.first_chunk()?;
            self.at += 6;
            let digit = |byte: &u8| u16::try_from(char::from(*byte).to_digit(16)?).ok();
            digits.iter().try_fold(0, |unit, byte| Some(unit << 4 | digit(byte)?))
        });
        char::decode_utf16(units).next()?.ok()
    }

    fn number(&mut self) -> Option<()> {
        let rest = self.rest();
        let past_digits = |from: usize| {
            let count = rest[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(from + count)
        };
        let sign = usize::from(rest[0] == b'-');
        let whole = if rest.get(sign) == Some(&b'0') { sign + 1 } else { past_digits(sign)? };
        let mut length = whole;
        if rest.get(length) == Some(&b'.') {
            length = past_digits(length + 1)?;
        }
        if let [b'e' | b'E', next, ..] = rest[length..] {
            length = past_digits(length + 1 + usize::from(matches!(next, b'+' | b'-')))?;
        }
        if length == whole && length <= EXACT_DIGITS && !rest.starts_with(b"-0") {
            self.copy(length);
            return Some(());
        }
        let number: f64 = str::from_utf8(&rest[..length]).ok()?.parse().ok()?;
        self.at += length;
        // Where two parsers could disagree, only `serde_json` decides.
        (length <= USUAL_NUMBER_BYTES && number.abs() < f64::MAX).then_some(())?;
        jcs::write(&Json::Number(number), normalise, self.to).ok()
    }

    /// Moves past white space, and returns the next byte without taking it.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn mark(&mut self, mark: u8) -> Option<()> {
        (self.peek()? == mark).then(|| {
            self.to.push(mark);
            self.at += 1;
        })
    }

    fn copy(&mut self, length: usize) {
        self.to.extend_from_slice(&self.rest()[..length]);
        self.at += length;
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }
}

/// The position of the first quote, backslash, control or byte beyond ASCII.
#[inline]
fn plain_length(bytes: &[u8]) -> Option<usize> {
    let (words, tail) = bytes.as_chunks();
    let found = |word: [u8; 8]| {
        let word = u64::from_le_bytes(word);
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit));
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        // No byte borrows before the first that is found, so its top bit is the lowest that is set.
        let tops = (word | below(word, b' ') | equal(b'"') | equal(b'\\')) & (ONES << 7);
        (tops != 0).then_some(tops.trailing_zeros() as usize / 8)
    };
    let in_words = words.iter().enumerate().find_map(|(at, word)| Some(8 * at + found(*word)?));
    in_words.or_else(|| {
        let at = tail.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ' | 0x80..))?;
        Some(8 * words.len() + at)
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::Canonical;

    fn any_text() -> impl Strategy<Value = String> {
        let name = r#""([ab é\x{d7ff}]{0,3}|[a-c]{9}|[a\x{fb33}\x{1f600}]{2}|\\u0061|a\\n)""#;
        let scalar = prop_oneof![
            "true|false|null",
            r"-?(0|[1-9][0-9]{0,21})",
            r"-?(0|[1-9][0-9]{0,3})(\.[0-9]{1,24})?([eE][-+]?[0-3]?[0-9]{1,2})?",
            r#""([a-z ]{1,12}|[/\x7fé数\x{1f600}\x{301}\x{212b}\x{1100}\x{1161}]|\\["\\/bfnrt]){0,6}""#,
            r#""(e|\\u(00[0-9a-fA-F]{2}|0301|2019|212B|d83d\\ude00|[0-9a-f]{4})){0,4}""#,
        ];
        scalar.prop_recursive(4, 24, 5, move |inner| {
            let member = (name, "[ \t]?:[ \n]?", inner.clone()).prop_map(|(a, b, c)| a + &b + &c);
            prop_oneof![
                collection::vec(inner, 0..4).prop_map(|it| format!("[{}\r\n]", it.join(","))),
                collection::vec(member, 0..5).prop_map(|it| format!("{{{}}}", it.join(" , "))),
            ]
        })
    }

    fn transcribed(text: &[u8]) -> Option<Vec<u8>> {
        let mut json = b"earlier".to_vec();
        Transcriber::default().append(text, &mut json).map(|()| json.split_off(7))
    }

    #[test]
    fn a_usual_row_is_not_declined() {
        let row =
            r#"{"q": "caf\u00e9 \"数\"\r\n", "é": [1, -2.50, {"b": null, "a": true}], "a": {}}"#;
        let json = r#"{"a":{},"q":"café \"数\"\n","é":[1,-2.5,{"a":true,"b":null}]}"#;
        assert_eq!(transcribed(row.as_bytes()).unwrap(), json.as_bytes());
    }

    #[test]
    fn nesting_ends_at_the_limit() {
        let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        assert!(transcribed(nested(MAX_DEPTH).as_bytes()).is_some());
        assert!(transcribed(nested(MAX_DEPTH + 1).as_bytes()).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn what_is_not_declined_is_what_the_tree_gives(
            text in any_text(),
            edits in collection::vec((any::<usize>(), r#"[-+.,:"\\0eu{}\[\] \n]?"#, any::<u8>()), 4),
        ) {
            let mut texts = vec![text.clone().into_bytes()];
            for (at, mark, byte) in edits {
                let (before, after) = text.as_bytes().split_at(at % text.len());
                texts.push([before, mark.as_bytes(), &after[1..]].concat());
                texts.push([before, &[byte], after].concat());
                texts.push(before.to_vec());
            }
            for text in texts {
                let Some(json) = transcribed(&text) else { continue };
                let plain = Canonical::parse(&text).map(|it| it.json().as_bytes().to_vec());
                prop_assert_eq!(Ok(json), plain, "{}", text.escape_ascii());
            }
        }
    }
}
