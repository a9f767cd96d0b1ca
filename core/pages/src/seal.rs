//! A seal's history, arranged for its template.

use std::collections::{HashMap, HashSet};

use plimsoll_canon::{Digest, Json};
use plimsoll_prereg::{Clause, Term, TermOutcome};
use plimsoll_receipt::{Attempt, Claim, Contents, Revision};

use crate::{
    chart::Chart,
    words::{Demand, counted, number, text_at},
};

/// The terms that have a chart and a column of their own.
const FEATURED_TERMS: usize = 4;
/// The rows of a table that are shown before it is unfolded.
pub(crate) const UNFOLDED: usize = 10;

pub(crate) struct SealView<'a> {
    pub claim: &'a Claim,
    pub document: Json<'a>,
    pub outline: Vec<Clause<'a>>,
    pub featured: Vec<&'a Term>,
    pub charts: Vec<Chart>,
    /// The newest first, each with the featured terms.
    pub rows: Vec<(&'a Attempt, Vec<TermOutcome>)>,
    /// The latest attempt, with every term.
    pub latest: Option<(&'a Attempt, Vec<TermOutcome>)>,
    /// Every connected seal, oldest first, unless it is the only one.
    pub chain: Vec<Link<'a>>,
}

/// One seal of a chain of supersessions.
pub(crate) struct Link<'a> {
    pub claim: &'a Claim,
    /// How it replaces another, and that one's place in the chain, from 1.
    pub replaces: Option<(Revision<'a>, usize)>,
}

impl<'a> SealView<'a> {
    pub(crate) fn of(contents: &'a Contents, claim: &'a Claim) -> Self {
        let (seal, featured) = (&claim.seal, featured(claim));
        // A term's text, which may be long, heads its column and is not kept for each row.
        let outcomes = |it: &Attempt| {
            let outcomes = TermOutcome::of(featured.iter().copied(), seal, &it.attestation);
            outcomes
                .into_iter()
                .map(|it| TermOutcome { term: String::new(), ..it })
                .collect::<Vec<_>>()
        };
        let mut rows: Vec<_> = claim.attempts.iter().map(|it| (it, outcomes(it))).collect();
        let charts =
            featured.iter().enumerate().filter(|_| !rows.is_empty()).map(|(column, term)| {
                Chart::of(
                    claim,
                    term,
                    &rows.iter().map(|(_, terms)| &terms[column]).collect::<Vec<_>>(),
                )
            });
        let charts = charts.collect();
        rows.reverse();
        Self {
            claim,
            document: claim.document(),
            outline: seal.decision_rule.expression.outline(),
            latest: claim.attempts.last().map(|it| (it, TermOutcome::all(seal, &it.attestation))),
            chain: if contents.claims.len() > 1 { chain(contents) } else { Vec::new() },
            featured,
            charts,
            rows,
        }
    }

    /// What a count of this seal's attempts is to be read with.
    pub(crate) fn plan(&self, contents: &Contents) -> String {
        let planned = format!("{} planned", number(self.claim.seal.planned_attempts));
        let open = self.claim.open_starts.len();
        let open = (open > 0).then(|| format!("{} unreported", counted(open, "run")));
        let parts = [Some(planned), open, contents.other_versions()];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    pub(crate) fn text(&self, path: &[&str]) -> &str {
        text_at(&self.document, path)
    }

    pub(crate) fn demand(&self, term: &Term) -> Demand {
        Demand::of(term, &self.claim.seal)
    }

    pub(crate) fn headline(&self, attempt: &Attempt) -> String {
        attempt.judgement.headline(&self.claim.seal)
    }

    pub(crate) fn terms(&self) -> &[Term] {
        self.claim.seal.decision_rule.expression.terms()
    }

    /// The rule as it was sealed, on one line.
    pub(crate) fn expression(&self) -> String {
        let text = self.claim.seal.decision_rule.expression.to_string();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn metrics(&self) -> &[Json<'a>] {
        self.document.get("metrics").map_or(&[], Json::items)
    }

    pub(crate) fn is_held_out(&self) -> bool {
        self.document.at(&["dataset", "held_out"]) == Some(&Json::Bool(true))
    }

    /// How many attempts had each verdict, as in `2 FAIL, 1 PASS`.
    pub(crate) fn tally(&self) -> String {
        let mut counts: Vec<(_, u64)> = Vec::new();
        for verdict in self.claim.attempts.iter().map(|it| it.judgement.verdict) {
            match counts.iter_mut().find(|(known, _)| *known == verdict) {
                Some((_, count)) => *count += 1,
                None => counts.push((verdict, 1)),
            }
        }
        let counts = counts
            .iter()
            .map(|(verdict, count)| format!("{} {verdict}", crate::words::number(*count)));
        counts.collect::<Vec<_>>().join(", ")
    }
}

/// The public claim's term comes first, and then those of its metric.
fn featured(claim: &Claim) -> Vec<&Term> {
    let (rule, mut seen) = (&claim.seal.decision_rule, HashSet::new());
    let mut terms: Vec<_> = rule.expression.terms().iter().collect();
    terms.sort_by_cached_key(|term| (!rule.claims(term), term.metric != rule.primary_metric));
    terms.into_iter().filter(|term| seen.insert(term.to_string())).take(FEATURED_TERMS).collect()
}

fn chain(contents: &Contents) -> Vec<Link<'_>> {
    let places: HashMap<Digest, usize> =
        contents.claims.iter().map(|it| it.hash).zip(1..).collect();
    let revisions = contents.revisions().into_iter().map(|it| {
        let place = places[&it.older.hash];
        Link { claim: it.newer, replaces: Some((it, place)) }
    });
    [Link { claim: &contents.claims[0], replaces: None }].into_iter().chain(revisions).collect()
}

/// The items that are shown at once, and those that are folded away.
pub(crate) fn folded<T>(items: &[T]) -> (&[T], &[T]) {
    items.split_at(items.len().min(UNFOLDED))
}
