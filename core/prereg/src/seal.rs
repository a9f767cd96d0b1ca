//! The seal (prereg-v1 §4): what was promised.

use std::collections::HashSet;

use plimsoll_canon::{Canonical, Digest, Json};
use plimsoll_shape::{Violation, Violations, nearest};
use serde::Deserialize;

use crate::{Comparison, Decimal, Precision, Rule, Term};

/// The members of a seal that programs act on. [`crate::Document::check`] makes one.
#[derive(Debug, Clone, Deserialize)]
pub struct Seal {
    /// What the claim is about.
    pub subject: Subject,
    /// The rows to be evaluated.
    pub dataset: Dataset,
    /// The program that scores them.
    pub harness: Harness,
    /// The metrics, with distinct ids.
    pub metrics: Vec<Metric>,
    /// What counts as a pass.
    pub decision_rule: DecisionRule,
    /// Planned reasons for leaving a row unscored.
    pub exclusions: Vec<String>,
    /// The most attempts that the author means to log.
    pub planned_attempts: u64,
    /// The seal that this one replaces.
    pub supersedes: Option<Supersedes>,
}

impl Seal {
    /// Reads canonical bytes that were checked when they were logged. `None` for another kind of document.
    pub fn of_logged(canonical: &[u8]) -> Option<Self> {
        serde_json::from_str(Canonical::text_of(canonical)?).ok()
    }
}

/// What a claim is about.
#[derive(Debug, Clone, Deserialize)]
pub struct Subject {
    /// The claim's name.
    pub name: String,
    /// The system to be evaluated.
    pub system_under_test: System,
}

/// The system under test.
#[derive(Debug, Clone, Deserialize)]
pub struct System {
    /// The model's name.
    pub model: String,
}

/// A dataset's identity.
#[derive(Debug, Clone, Deserialize)]
pub struct Dataset {
    /// Its `plimsoll-dataset-v1` digest.
    pub sha256: Digest,
    /// Its number of rows.
    pub n: u64,
}

/// The program that scores the rows.
#[derive(Debug, Clone, Deserialize)]
pub struct Harness {
    /// Its name.
    pub tool: String,
    /// Its version.
    pub version: String,
}

/// A per-row value.
#[derive(Debug, Clone, Deserialize)]
pub struct Metric {
    /// What the rule calls it.
    pub id: String,
    /// What people, and results files, call it.
    pub name: String,
}

/// The rule, and the public claim that is made of it.
#[derive(Debug, Clone, Deserialize)]
pub struct DecisionRule {
    /// The whole predicate.
    pub expression: Rule,
    /// The id of the metric that the claim is about.
    pub primary_metric: String,
    /// The figure in the claim.
    pub threshold: Decimal,
    /// The comparator in the claim.
    pub comparison: Comparison,
    /// The digits at which values are compared.
    pub precision: Precision,
}

impl DecisionRule {
    /// Whether `term` says what the public claim says.
    pub fn claims(&self, term: &Term) -> bool {
        term.metric == self.primary_metric
            && term.demands() == self.comparison
            && term.literal.round(self.precision) == self.threshold.round(self.precision)
    }
}

/// The edge from a seal to the one that it replaces (prereg-v1 §9).
#[derive(Debug, Clone, Deserialize)]
pub struct Supersedes {
    /// The older seal.
    pub seal_hash: Digest,
    /// Why, in the author's words.
    pub reason: String,
}

/// Checks what the schema cannot (§4.2), on whatever parts of `seal` have the right shape.
pub(crate) fn check_references(seal: &Json<'_>, found: &mut Violations) {
    const EXPRESSION: &str = "/decision_rule/expression";
    const PRIMARY: &str = "/decision_rule/primary_metric";

    let metrics = seal.get("metrics").map_or(&[][..], Json::items);
    let id_at = |index: usize| metrics[index].get("id")?.as_str();
    let mut ids = HashSet::new();
    for index in 0..metrics.len() {
        if id_at(index).is_some_and(|id| !ids.insert(id)) {
            found.push(Violation::new(
                format!("/metrics/{index}/id"),
                "unique",
                "repeats an earlier id",
            ));
        }
    }
    let unknown = |path: &str, id: &str| Violation {
        nearest: nearest(id, (0..metrics.len().min(32)).filter_map(id_at)).map(str::to_owned),
        ..Violation::new(path, "unknown_metric", "names no id in `metrics`")
    };

    let member = |name| seal.get("decision_rule")?.get(name)?.as_str().filter(|it| !it.is_empty());
    let rule = member("expression").and_then(|text| match text.parse::<Rule>() {
        Ok(rule) => Some(rule),
        Err(error) => {
            found.push(Violation::new(EXPRESSION, "rule_syntax", &error).at_column(error.column));
            None
        }
    });
    for term in rule.iter().flat_map(Rule::terms) {
        if !ids.contains(&*term.metric) && !found.is_full() {
            found.push(unknown(EXPRESSION, &term.metric).at_column(term.column));
        }
    }
    if let Some(primary) = member("primary_metric") {
        if !ids.contains(primary) {
            found.push(unknown(PRIMARY, primary));
        } else if rule.is_some_and(|rule| rule.terms().iter().all(|term| term.metric != primary)) {
            found.push(Violation::new(
                PRIMARY,
                "primary_metric",
                "does not occur in the expression",
            ));
        }
    }
}
