//! The verdict, which anyone derives from a seal and an attestation. It is never stored.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use plimsoll_canon::clipped;
use serde::Serialize;

use crate::{Aggregate, Attestation, Decimal, Precision, Seal, Term};

const MAX_MISSING_LISTED: usize = 20;
/// More of a metric's id would let each short attestation cost what the whole seal does.
const ID_BYTES: usize = 100;

/// What an attempt came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    /// The rule holds.
    Pass,
    /// The rule does not hold.
    Fail,
    /// The attempt is not the sealed evaluation, so the rule says nothing about it.
    Invalid,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::Invalid => "INVALID",
        })
    }
}

/// One term of the rule in one attempt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct TermOutcome {
    /// The term, with `NOT` in front if it stands negated.
    pub term: String,
    /// The attested value, at the seal's precision.
    pub value: Option<Decimal>,
    /// Whether the term, as shown, is true.
    pub holds: Option<bool>,
}

impl TermOutcome {
    /// Each term of the rule, in order.
    pub fn all(seal: &Seal, attestation: &Attestation) -> Vec<Self> {
        Self::of(seal.decision_rule.expression.terms(), seal, attestation)
    }

    /// Some of them.
    pub fn of<'a>(
        terms: impl IntoIterator<Item = &'a Term>,
        seal: &Seal,
        attestation: &Attestation,
    ) -> Vec<Self> {
        let metrics = Metrics::of(seal, attestation);
        let outcome = |term: &Term| Self {
            term: term.to_string(),
            value: metrics.value(term).cloned(),
            holds: metrics.truth(term).map(|truth| truth != term.negated),
        };
        terms.into_iter().map(outcome).collect()
    }

    /// `met`, `not met` or `missing`.
    pub fn word(&self) -> &'static str {
        match self.holds {
            Some(true) => "met",
            Some(false) => "not met",
            None => "missing",
        }
    }
}

/// A verdict with its grounds. Its size does not grow with the rule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judgement {
    /// The verdict.
    pub verdict: Verdict,
    /// Why it is INVALID; otherwise empty.
    pub reasons: Vec<String>,
    /// The fewest rows that any metric of the rule was computed on.
    pub rows_used: u64,
    /// Whether the verdict would differ with the rule's literals unrounded.
    pub decided_by_rounding: bool,
    /// Whether the term that makes the public claim is false.
    pub claim_failed: bool,
}

type Values = BTreeMap<Aggregate, Decimal>;

/// The attested values. They and the rule's literals are compared at the seal's precision (§6.3).
struct Metrics<'a> {
    by_id: BTreeMap<&'a str, Values>,
    precision: Precision,
}

impl<'a> Metrics<'a> {
    fn of(seal: &Seal, attestation: &'a Attestation) -> Self {
        let (mut by_id, precision) =
            (BTreeMap::<&str, Values>::new(), seal.decision_rule.precision);
        for result in &attestation.results {
            let value = match result.aggregate {
                Aggregate::Count if result.value.as_count().is_some() => result.value.clone(),
                _ => result.value.round(precision),
            };
            by_id.entry(&result.metric_id).or_default().insert(result.aggregate, value);
        }
        Self { by_id, precision }
    }

    fn value(&self, term: &Term) -> Option<&Decimal> {
        self.by_id.get(&*term.metric)?.get(&term.aggregate)
    }

    fn truth(&self, term: &Term) -> Option<bool> {
        Some(term.comparison.holds(self.value(term)?, &term.literal.round(self.precision)))
    }
}

impl Judgement {
    /// Judges an attempt.
    pub fn of(seal: &Seal, attestation: &Attestation) -> Self {
        let (rule, metrics) = (&seal.decision_rule.expression, Metrics::of(seal, attestation));
        let decide = |truth: &dyn Fn(&Term) -> Option<bool>| {
            rule.terms()
                .iter()
                .map(truth)
                .collect::<Option<Vec<_>>>()
                .map(|truths| rule.holds(&truths))
        };

        let mut reasons = Vec::new();
        let rows_used = check_rows(seal, attestation, &metrics.by_id, &mut reasons);
        if attestation.results.is_empty() {
            reasons.push("no results were attested".to_owned());
        } else {
            let missing = rule.terms().iter().filter(|term| metrics.value(term).is_none());
            let missing: BTreeSet<_> = missing.map(|term| (&term.metric, term.aggregate)).collect();
            reasons.extend(missing.iter().take(MAX_MISSING_LISTED).map(|(id, aggregate)| {
                format!("{}.{aggregate} is missing", clipped(id, ID_BYTES))
            }));
        }
        for (id, values) in &metrics.by_id {
            let contradiction = contradiction(values, seal.dataset.n);
            reasons.extend(contradiction.map(|what| format!("{id}: {what}")));
        }

        let passed = decide(&|term| metrics.truth(term)).filter(|_| reasons.is_empty());
        let unrounded =
            decide(&|term| Some(term.comparison.holds(metrics.value(term)?, &term.literal)));
        let mut claimed = rule.terms().iter().filter(|term| seal.decision_rule.claims(term));
        Self {
            verdict: match passed {
                Some(true) => Verdict::Pass,
                Some(false) => Verdict::Fail,
                None => Verdict::Invalid,
            },
            reasons,
            rows_used,
            decided_by_rounding: passed.is_some() && passed != unrounded,
            claim_failed: claimed.any(|term| metrics.truth(term) == Some(term.negated)),
        }
    }

    /// The verdict as it must be shown: `PASS`, or `PASS on 97 of 100 rows`.
    pub fn headline(&self, seal: &Seal) -> String {
        if self.excludes_rows(seal) {
            format!("{} on {} of {} rows", self.verdict, self.rows_used, seal.dataset.n)
        } else {
            self.verdict.to_string()
        }
    }

    /// Whether a PASS or FAIL rests on fewer rows than the dataset has.
    pub fn excludes_rows(&self, seal: &Seal) -> bool {
        self.verdict != Verdict::Invalid && self.rows_used < seal.dataset.n
    }
}

/// Checks that the attempt covers the dataset, and returns the fewest rows that the rule rests on.
fn check_rows(
    seal: &Seal,
    attestation: &Attestation,
    metrics: &BTreeMap<&str, Values>,
    reasons: &mut Vec<String>,
) -> u64 {
    let (n, mut fewest) = (seal.dataset.n, attestation.n_evaluated);
    if fewest != n {
        reasons.push(format!("the results cover {fewest} rows, and the sealed dataset has {n}"));
    }
    let terms = seal.decision_rule.expression.terms();
    for id in terms.iter().map(|term| &*term.metric).collect::<BTreeSet<_>>() {
        let count = metrics.get(id).and_then(|values| values.get(&Aggregate::Count)?.as_count());
        let Some(count) = count else { continue };
        if count == 0 {
            reasons.push(format!("{id} has no scored row"));
        } else if count < attestation.n_evaluated.min(n) && seal.exclusions.is_empty() {
            reasons.push(format!(
                "{id} is scored on {count} of {n} rows, and the seal plans no exclusions"
            ));
        }
        fewest = fewest.min(count);
    }
    fewest
}

/// The first way in which no column of at most `n` values could have these aggregates.
fn contradiction(values: &Values, n: u64) -> Option<String> {
    use Aggregate::{Count, Max, Mean, Median, Min, PassRate};

    if values.get(&Count).is_some_and(|count| count.as_count().is_none_or(|count| count > n)) {
        return Some(format!("count is not a whole number from 0 to {n}"));
    }
    if values
        .get(&PassRate)
        .is_some_and(|rate| !(Decimal::from(0)..=Decimal::from(1)).contains(rate))
    {
        return Some("pass_rate is outside 0 to 1".to_owned());
    }
    let ordered = |low: Aggregate, high: Aggregate| {
        matches!((low, high), (Min, Mean) | (Mean, Max))
            || low.percentile().zip(high.percentile()).is_some_and(|(low, high)| low <= high)
    };
    let pairs = values.iter().flat_map(|low| values.iter().map(move |high| (low, high)));
    let ((low, _), (high, _)) =
        pairs.into_iter().find(|(a, b)| ordered(*a.0, *b.0) && a.1 > b.1)?;
    Some(if low.percentile() == high.percentile() {
        format!("{Median} is not p50")
    } else {
        format!("{low} is above {high}")
    })
}
