//! Writes RFC 8785 JSON.
//!
//! `serde_jcs` copies each member into buffers of its own to sort it, which takes a third of the time
//! of a signature check. A parsed tree can be walked in order instead. So `serde_jcs` writes the
//! numbers here, `serde_json` the escapes, and a property test holds the whole against `serde_jcs`.

use std::{borrow::Cow, cmp::Ordering};

use serde_json::Result;

use crate::Json;

/// Appends `value`. Each string that is no name and is more than plain ASCII goes through `prepare`.
pub(crate) fn write(
    value: &Json<'_>,
    prepare: fn(&str) -> Cow<'_, str>,
    to: &mut Vec<u8>,
) -> Result<()> {
    match value {
        Json::String(text) => write_string(text, prepare, to),
        Json::Array(items) => {
            write_list(*b"[]", items.iter(), to, |item, to| write(item, prepare, to))
        }
        Json::Object(members) => {
            let member = |(name, value): &(Cow<'_, str>, Json<'_>), to: &mut Vec<u8>| {
                write_string(name, as_it_is, to)?;
                to.push(b':');
                write(value, prepare, to)
            };
            if members.is_sorted_by(|a, b| in_utf16(&a.0, &b.0).is_le()) {
                write_list(*b"{}", members.iter(), to, member)
            } else {
                let mut sorted: Vec<_> = members.iter().collect();
                sorted.sort_unstable_by(|a, b| in_utf16(&a.0, &b.0));
                write_list(*b"{}", sorted.into_iter(), to, member)
            }
        }
        Json::Number(number) => serde_jcs::to_writer(to, number),
        Json::Null | Json::Bool(_) | Json::Integer(_) => serde_json::to_writer(to, value),
    }
}

/// The `prepare` that changes nothing.
pub(crate) fn as_it_is(text: &str) -> Cow<'_, str> {
    Cow::Borrowed(text)
}

fn in_utf16(a: &str, b: &str) -> Ordering {
    a.encode_utf16().cmp(b.encode_utf16())
}

fn write_string(text: &str, prepare: fn(&str) -> Cow<'_, str>, to: &mut Vec<u8>) -> Result<()> {
    // With no early exit, this is compiled to vector instructions.
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && byte != b'"' && byte != b'\\';
    if text.bytes().fold(true, |all, byte| all & is_plain(byte)) {
        to.push(b'"');
        to.extend_from_slice(text.as_bytes());
        to.push(b'"');
        Ok(())
    } else {
        serde_json::to_writer(to, &prepare(text))
    }
}

fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    to: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    to.push(open);
    for (position, item) in items.enumerate() {
        if position > 0 {
            to.push(b',');
        }
        write(item, to)?;
    }
    to.push(close);
    Ok(())
}
