//! What a reader should know beside the verdict. Iterating is normal, so the tone is neutral.

use std::collections::{HashMap, HashSet};

use plimsoll_canon::Digest;
use plimsoll_prereg::Verdict;
use serde::Serialize;

use crate::{Attempt, Change, Claim, Contents, Revision};

/// One fact about a history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Disclosure {
    /// What it is about.
    pub kind: DisclosureKind,
    /// The fact, in words. It may quote the author.
    pub message: String,
}

/// The kinds of [`Disclosure`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DisclosureKind {
    /// There was more than one attempt.
    MultipleAttempts,
    /// There were more attempts than the seal planned.
    MoreThanPlanned,
    /// A start was never followed by an attestation.
    AbandonedRuns,
    /// An attempt was not announced by a start.
    NoStartLogged,
    /// An attempt is signed by another key of the seal's team.
    SignedByColleague,
    /// An older seal was replaced, by this one or by a relative.
    Supersedes,
    /// This seal, or its replacement, was replaced.
    Superseded,
    /// An attempt has the results file of an attempt at another seal of the chain.
    ResultsReused,
    /// A verdict rests on fewer rows than the dataset has.
    RowsExcluded,
    /// The public claim is not what the rule tested.
    ClaimDiffersFromRule,
    /// Rounding the rule's literals decided a verdict.
    PassedByRounding,
    /// The author or the team has other seals on this dataset, outside the chain. The operator's word.
    SiblingSeals,
    /// Other evidence records are bound to the seal. The operator's word.
    SiblingRecords,
    /// The witnesses' word is for a log that had grown for some time after this history was read.
    OlderThanCosignature,
    /// The log's time is well after that of the witnesses who cosigned it.
    ClockAhead,
    /// The history has grown since the receipt was made. Only a registry can tell.
    LoggedSince,
    /// A report names signers whom its reader does not trust.
    UntrustedPageKeys,
    /// Something about the evidence record.
    #[serde(untagged)]
    Record(plimsoll_evidence::WarningKind),
}

/// Those about the seal that `contents` is about, or to which its record is bound.
pub(crate) fn of_seal(contents: &Contents) -> Vec<Disclosure> {
    use DisclosureKind as Kind;

    let Some(claim) = contents.claim() else { return Vec::new() };
    let (count, planned) = (claim.attempts.len() as u64, claim.seal.planned_attempts);
    let rule = &claim.seal.decision_rule;
    let mut found = Vec::new();
    let mut disclose = |kind, message: Option<String>| {
        found.extend(message.map(|message| Disclosure { kind, message }));
    };
    let which = |lead: &str, test: &dyn Fn(&Attempt) -> bool| {
        let numbers: Vec<u64> =
            claim.attempts.iter().filter(|it| test(it)).map(|it| it.number).collect();
        (!numbers.is_empty()).then(|| format!("{lead} {}.", attempts(&numbers)))
    };

    let verdicts = claim.verdicts(&claim.attempts);
    let first_with: HashMap<_, _> = claim
        .attempts
        .iter()
        .rev()
        .filter_map(|it| Some((it.results_digest?, it.number)))
        .collect();
    let is_repeat =
        |it: &Attempt| it.results_digest.is_some_and(|digest| first_with[&digest] < it.number);
    let repeats = which("An earlier attempt's results file recurs, byte for byte, in", &is_repeat);
    let repeats = repeats.map(|it| it + " ").unwrap_or_default();
    disclose(
        Kind::MultipleAttempts,
        (count > 1).then(|| format!("{repeats}{count} attempts are logged: {verdicts}.")),
    );
    disclose(
        Kind::MoreThanPlanned,
        (count > planned)
            .then(|| format!("The seal planned {planned} and {count} are logged: {verdicts}.")),
    );
    disclose(
        Kind::AbandonedRuns,
        abandoned(claim).map(|runs| format!("{runs}, abandoned or still running.")),
    );
    disclose(Kind::NoStartLogged, which("No start was logged before", &|it| it.started.is_none()));
    let team = claim.team.as_deref().unwrap_or_default();
    let lead = format!("Another key of the team {team} than the one that sealed has signed");
    disclose(Kind::SignedByColleague, which(&lead, &|it| it.signer != claim.author));
    for (kind, message) in supersessions(contents, claim.hash) {
        disclose(kind, Some(message));
    }
    let older =
        contents.claims.iter().filter(|it| it.hash != claim.hash).flat_map(|it| &it.attempts);
    let seen: HashSet<_> =
        older.filter(|it| it.index < claim.index).filter_map(|it| it.results_digest).collect();
    let lead = "A results file that was logged before this seal, for an earlier version, recurs byte for byte in";
    disclose(
        Kind::ResultsReused,
        which(lead, &|it| it.results_digest.is_some_and(|it| seen.contains(&it))),
    );
    let excluded = |it: &Attempt| it.judgement.excludes_rows(&claim.seal);
    let lead = format!("Fewer than the dataset's {} rows were used in", claim.seal.dataset.n);
    let plan = |text| format!("{text} Planned exclusions: {}", claim.seal.exclusions.join("; "));
    disclose(Kind::RowsExcluded, which(&lead, &excluded).map(plan));

    let public = format!(
        "The public claim, {} {} {},",
        rule.primary_metric, rule.comparison, rule.threshold
    );
    let passed_without =
        |it: &Attempt| it.judgement.verdict == Verdict::Pass && it.judgement.claim_failed;
    let differs = if rule.expression.terms().iter().any(|term| rule.claims(term)) {
        which(&format!("{public} failed although the rule passed in"), &passed_without)
    } else {
        Some(format!("{public} matches no term of the rule."))
    };
    disclose(Kind::ClaimDiffersFromRule, differs);
    let lead = "With the rule's figures unrounded, the verdict would differ in";
    disclose(Kind::PassedByRounding, which(lead, &|it| it.judgement.decided_by_rounding));
    found
}

/// `attempt 2`, or `attempts 1-3, 7`.
fn attempts(numbers: &[u64]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let noun = if numbers.len() == 1 { "attempt" } else { "attempts" };
    format!("{noun} {}", runs.collect::<Vec<_>>().join(", "))
}

fn abandoned(claim: &Claim) -> Option<String> {
    match claim.open_starts.len() {
        0 => None,
        1 => Some("1 run was started and not attested".to_owned()),
        runs => Some(format!("{runs} runs were started and not attested")),
    }
}

/// One message for each edge in the tree of seals. A seal's attempts are told where it is first named.
fn supersessions(contents: &Contents, subject: Digest) -> Vec<(DisclosureKind, String)> {
    let mut told = HashSet::new();
    let mut describe = |claim: &Claim| {
        if claim.hash == subject {
            return "this seal".to_owned();
        } else if !told.insert(claim.hash) {
            return claim.hash.to_string();
        }
        let tried = match &claim.attempts[..] {
            [] => "no attempts".to_owned(),
            attempts => format!("attempts: {}", claim.verdicts(attempts)),
        };
        let abandoned = abandoned(claim).map(|runs| format!("; {runs}")).unwrap_or_default();
        format!("{} ({tried}{abandoned})", claim.hash)
    };
    let mut replacements = HashSet::from([subject]);
    let edges =
        contents.revisions().into_iter().map(|Revision { older, newer, reason, changes }| {
            let kind = if replacements.contains(&older.hash) {
                replacements.insert(newer.hash);
                DisclosureKind::Superseded
            } else {
                DisclosureKind::Supersedes
            };
            let found: Vec<_> = changes.iter().map(Change::to_string).collect();
            let what = if found.is_empty() { "nothing else".to_owned() } else { found.join("; ") };
            let whose = if newer.author == older.author {
                "The author's reason"
            } else {
                "Another key of the team signed that, with the reason"
            };
            let (older, newer) = (describe(older), describe(newer));
            (
                kind,
                format!(
                    "The log shows {older} replaced by {newer}. Changed: {what}. {whose}: {reason}"
                ),
            )
        });
    edges.collect()
}
