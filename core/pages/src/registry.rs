//! A registry's first page: a search, the claims that it finds, and who signs the log.

use askama::Template;
use plimsoll_canon::Digest;
use plimsoll_receipt::STATUSES;
use plimsoll_tlog::{Checkpoint, Policy, Time, Witnessed};

use crate::{
    frame::{Frame, rendered},
    words::{clipped, counted, number, spaced, tone, when},
};

/// Where a seal or a record stands, by the operator's word.
#[derive(Debug, Clone)]
pub struct Row {
    /// The seal's hash, or the digest of the record's event 0.
    pub subject: Digest,
    /// Whether it is a record.
    pub is_record: bool,
    /// A seal's name, or a record's id.
    pub name: String,
    /// A seal's model.
    pub model: String,
    /// One of [`STATUSES`].
    pub status: String,
    /// The same as it must be shown, with the rows that a verdict rests on.
    pub headline: String,
    /// A seal's attempts, or a record's events.
    pub count: u64,
    /// Whether it is a seal that another has replaced.
    pub superseded: bool,
    /// Whether it replaces another, whose attempts are not in `count`.
    pub revised: bool,
    /// When it was logged.
    pub time: Time,
}

/// The fields of the search form, as they were sent.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default)]
pub struct Search {
    /// Part of a name, or a whole digest.
    pub q: String,
    /// One of [`STATUSES`].
    pub status: String,
    /// Part of a model's name.
    pub model: String,
    /// A team's name.
    pub team: String,
    /// An author's key.
    pub author: String,
    /// A dataset's digest.
    pub dataset: String,
    /// Where an earlier page ended.
    pub before: String,
}

/// The log as it is now.
#[derive(Debug, Clone)]
pub struct Log {
    /// Its newest checkpoint.
    pub checkpoint: Checkpoint,
    /// Its keys and its witnesses.
    pub signers: Policy,
    /// The size of the newest checkpoint that a quorum has cosigned, and that quorum.
    pub witnessed: Option<(u64, Witnessed)>,
}

#[derive(Template)]
#[template(path = "registry.html")]
struct RegistryPage<'a> {
    frame: Frame<'a>,
    log: &'a Log,
    search: &'a Search,
    rows: &'a [Row],
    /// The `before` of the next page, if there may be one.
    older: Option<&'a str>,
    /// What is wrong with the search.
    fault: Option<&'a str>,
}

/// The page at `/`. `found` has the rows and the next page's `before`, or says what is wrong with the search.
pub fn registry(log: &Log, search: &Search, found: Result<(&[Row], Option<&str>), &str>) -> String {
    let frame =
        Frame { title: "Registered claims", origin: &log.checkpoint.origin, root: Some("./") };
    let (rows, older) = found.unwrap_or_default();
    rendered(&RegistryPage { frame, log, search, rows, older, fault: found.err() })
}

impl Search {
    /// The fields that are filled in, but for `before`.
    fn terms(&self) -> Vec<(&'static str, &str)> {
        let Self { q, status, model, team, author, dataset, before: _ } = self;
        let fields = [
            ("q", q),
            ("status", status),
            ("model", model),
            ("team", team),
            ("author", author),
            ("dataset", dataset),
        ];
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name, &**value))
            .collect()
    }

    /// Whether it uses a field that the form keeps folded away.
    fn is_detailed(&self) -> bool {
        self.terms().iter().any(|(name, _)| !matches!(*name, "q" | "status"))
    }
}
