//! Users' text stays text, and all of it can be seen: in a terminal, in a page and in Markdown.

use std::{borrow::Cow, fmt};

use askama::filters::{Escaper, Html};

/// `text` with an escape, as JSON has them, for whatever could steer a terminal, reorder a line or go unseen.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => shown.push_str("\\n"),
            _ if steers(c) => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    shown.extend(format!("\\u{unit:04x}").chars());
                }
            }
            _ => shown.push(c),
        }
    }
    shown.into()
}

/// Control characters, line breaks, marks that reorder text, blanks of no width, tags, and the two that XML
/// refuses. The joiners stay, since some scripts need them.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
        || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}' | '\u{e0000}'..='\u{e007f}')
}

/// The templates' escaper; `askama.toml` names it.
#[derive(Clone, Copy)]
pub(crate) struct Markup;

impl Escaper for Markup {
    fn write_escaped_str<W: fmt::Write>(&self, to: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(to, &visible(text))
    }
}

/// `text` for the middle of a line of Markdown, with each word that is not plain prose as code.
///
/// Backslashes would not do: forges find links, mentions and emoji after they have undone those.
pub(crate) fn prose(text: &str) -> String {
    let text = visible(text);
    let words: Vec<_> = text.split(' ').filter(|word| !word.is_empty()).collect();
    let runs = words.chunk_by(|a, b| is_plain(a) == is_plain(b)).map(|run| {
        let joined = run.join(" ");
        match joined.split_at(joined.trim_end_matches(['.', ',', ';']).len()) {
            _ if is_plain(run[0]) => joined,
            ("", _) => code(&joined),
            (words, punctuation) => code(words) + punctuation,
        }
    });
    runs.collect::<Vec<_>>().join(" ")
}

fn is_plain(word: &str) -> bool {
    let core = word
        .trim_start_matches(['(', '"'])
        .trim_end_matches(['.', ',', ';', ':', ')', '"', '?', '%']);
    let is_number =
        |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte));
    core.starts_with(char::is_alphanumeric)
        && !word.to_ascii_lowercase().contains("www.")
        && (is_number(core) || core.chars().all(|c| c.is_alphanumeric() || "'-".contains(c)))
}

/// `text` as one span of code.
pub(crate) fn code(text: &str) -> String {
    let text = visible(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}
