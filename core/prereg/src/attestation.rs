//! The attestation (prereg-v1 §7), which says what came out, and the start that precedes it.

use std::collections::HashSet;

use plimsoll_canon::{CANON_VERSION, Canonical, Digest, Json};
use plimsoll_shape::{Violation, Violations};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Aggregate, Decimal, Document, Kind, SPEC_VERSION, Seal};

/// One attempt's aggregates. It has no attempt number: only the log gives those.
#[derive(Debug, Clone, Deserialize)]
pub struct Attestation {
    /// The seal that was attempted.
    pub seal_hash: Digest,
    /// The aggregates, none twice.
    pub results: Vec<Attested>,
    /// Rows that the results cover, scored or not.
    pub n_evaluated: u64,
}

/// One attested aggregate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attested {
    /// One of the seal's metrics.
    pub metric_id: String,
    /// The reduction.
    pub aggregate: Aggregate,
    /// Its value.
    pub value: Decimal,
}

impl Attestation {
    /// Reads canonical bytes that were checked when they were logged. `None` for another kind of document.
    pub fn of_logged(canonical: &[u8]) -> Option<Self> {
        serde_json::from_str(Canonical::text_of(canonical)?).ok()
    }

    /// Writes the document.
    pub fn to_document(&self, created_at: &str) -> Result<Document, Violations> {
        let document = json!({
            "plimsoll_version": SPEC_VERSION,
            "canon_version": CANON_VERSION,
            "created_at": created_at,
            "seal_hash": self.seal_hash,
            "n_evaluated": self.n_evaluated,
            "results": self.results,
        });
        Document::parse(Kind::Attestation, document.to_string().as_bytes())
    }

    /// Refuses metrics that `seal` does not have, so that no free text can travel as a metric id.
    pub fn check_against(&self, seal: &Seal) -> Result<(), Violations> {
        self.check_metrics(seal.metrics.iter().map(|metric| &metric.id))
    }

    /// The same, given only the ids of the seal's metrics.
    pub fn check_metrics<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), Violations> {
        let ids: HashSet<_> = ids.into_iter().collect();
        let mut found = Violations::default();
        for (index, result) in self.results.iter().enumerate() {
            if !ids.contains(&result.metric_id) {
                let path = format!("/results/{index}/metric_id");
                found.push(Violation::new(path, "unknown_metric", "names no metric of the seal"));
            }
        }
        found.into_result()
    }
}

pub(crate) fn check_repeats(attestation: &Json<'_>, found: &mut Violations) {
    let mut seen = HashSet::new();
    let results = attestation.get("results").map_or(&[][..], Json::items);
    for (index, result) in results.iter().enumerate() {
        let text = |name| result.get(name).and_then(Json::as_str);
        if text("metric_id").zip(text("aggregate")).is_some_and(|pair| !seen.insert(pair)) {
            let message = "repeats an earlier metric and aggregate";
            found.push(Violation::new(format!("/results/{index}"), "unique", message));
        }
    }
}

/// Notice that a run is about to begin. It takes no attempt number.
#[derive(Debug, Clone, Deserialize)]
pub struct Start {
    /// The seal to be run.
    pub starts: Digest,
}

impl Start {
    /// Writes the document.
    pub fn to_document(&self, created_at: &str) -> Result<Document, Violations> {
        let document = json!({ "starts": self.starts, "created_at": created_at });
        Document::parse(Kind::Start, document.to_string().as_bytes())
    }
}
