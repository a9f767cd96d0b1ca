//! Numbers, times and rules as a reader would say them.

use std::fmt::Display;

use plimsoll_canon::{Digest, Json};
use plimsoll_prereg::{Aggregate, Comparison, Decimal, Seal, Term};

/// More of a name would crowd out what stands beside it.
const NAME_BYTES: usize = 200;
/// A longer passage shows half of this until it is unfolded.
const PASSAGE_BYTES: usize = 900;
const DIGEST_BYTES: usize = 71;

/// The start of a name that is too long for a heading or a row.
pub(crate) fn clipped(name: impl AsRef<str>) -> String {
    plimsoll_canon::clipped(name.as_ref(), NAME_BYTES).into_owned()
}

/// The part of a passage to show at once, and the rest.
pub(crate) fn opening(passage: &str) -> (&str, &str) {
    let start = &passage[..passage.floor_char_boundary(PASSAGE_BYTES / 2)];
    let end = start
        .rfind([',', ';'])
        .map(|at| at + 1)
        .or_else(|| start.rfind(' '))
        .unwrap_or(start.len());
    passage.split_at(if passage.len() > PASSAGE_BYTES { end } else { passage.len() })
}

/// `text` in pieces, each of which a digest follows, but for the last.
pub(crate) fn around_digests(text: &str) -> Vec<(&str, Option<Digest>)> {
    let (mut pieces, mut from) = (Vec::new(), 0);
    for (at, _) in text.match_indices("sha256:") {
        if let Some(digest) = text.get(at..at + DIGEST_BYTES).and_then(|it| it.parse().ok()) {
            pieces.push((&text[from..at], Some(digest)));
            from = at + DIGEST_BYTES;
        }
    }
    pieces.push((&text[from..], None));
    pieces
}

/// `1,234`.
pub(crate) fn number(count: impl Display) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `no attempts`, `1 attempt`, `1,000 attempts`.
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", number(count)),
    }
}

/// `2027-01-04 18:16:14 UTC`.
pub(crate) fn when(time: impl Display) -> String {
    time.to_string().replace('T', " ").replace('Z', " UTC")
}

/// A word of the evidence profile, such as `not_evaluated`.
pub(crate) fn spaced(word: impl Display) -> String {
    word.to_string().replace('_', " ")
}

/// The same, to begin a line.
pub(crate) fn titled(word: impl Display) -> String {
    let mut word = spaced(word);
    word.get_mut(..1).map(str::make_ascii_uppercase);
    word
}

/// The text at `path` in a document whose shape is checked.
pub(crate) fn text_at<'a>(document: &'a Json<'_>, path: &[&str]) -> &'a str {
    document.at(path).and_then(Json::as_str).unwrap_or_default()
}

/// The class that colours a verdict, a gate or a layer. Any other word is neutral.
pub(crate) fn tone(word: impl Display) -> &'static str {
    match &*word.to_string() {
        "PASS" | "pass" | "met" | "trusted" | "current" => "good",
        "FAIL" | "fail" | "not met" | "unsupported" => "bad",
        "INVALID" | "missing" | "indeterminate" => "odd",
        _ => "plain",
    }
}

/// A term as a sentence: `the mean of acc` `is at least` `0.82`.
pub(crate) struct Demand {
    pub aggregate: &'static str,
    /// The metric's id. Its name is the author's text, which could pass for more of the sentence.
    pub metric: String,
    pub comparison: &'static str,
    /// What values are compared with: the literal at the seal's precision.
    pub threshold: Decimal,
    /// The literal, if rounding has changed it.
    pub written: Option<Decimal>,
}

impl Demand {
    pub(crate) fn of(term: &Term, seal: &Seal) -> Self {
        let rounded = term.literal.round(seal.decision_rule.precision);
        let is_rounded = rounded != term.literal;
        Self {
            aggregate: aggregate(term.aggregate),
            metric: term.metric.clone(),
            comparison: comparison(term.demands()),
            threshold: if is_rounded { rounded } else { term.literal.clone() },
            written: is_rounded.then(|| term.literal.clone()),
        }
    }

    /// `Mean of acc at least 0.82`.
    pub(crate) fn brief(&self) -> String {
        format!("{} {} {} {}", titled(self.aggregate), self.metric, self.comparison, self.threshold)
    }
}

impl Display for Demand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "the {} {} is {} {}",
            self.aggregate, self.metric, self.comparison, self.threshold
        )?;
        self.written.iter().try_for_each(|written| write!(f, " (rounded from {written})"))
    }
}

fn aggregate(aggregate: Aggregate) -> &'static str {
    match aggregate {
        Aggregate::Mean => "mean of",
        Aggregate::Median | Aggregate::P50 => "median of",
        Aggregate::Min => "lowest value of",
        Aggregate::Max => "highest value of",
        Aggregate::P10 => "10th percentile of",
        Aggregate::P90 => "90th percentile of",
        Aggregate::P95 => "95th percentile of",
        Aggregate::Count => "number of rows scored on",
        Aggregate::PassRate => "share of rows that pass on",
    }
}

pub(crate) fn comparison(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::AtLeast => "at least",
        Comparison::AtMost => "at most",
        Comparison::Equal => "exactly",
        Comparison::Unequal => "anything but",
        Comparison::Above => "above",
        Comparison::Below => "below",
    }
}
