//! From a results file to what is attested. The seal decides everything, so that nothing is left to
//! choose after the run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, anyhow, bail, ensure};
use jiff::SignedDuration;
use plimsoll_canon::Digest;
use plimsoll_prereg::{Aggregate, Attestation, Attested, Seal};
use plimsoll_receipt::Claim;
use plimsoll_shape::nearest;

use super::{Metric, Results, fold};
use crate::{Result, files::named};

/// How far the evaluating machine's clock may lag the log's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// What parts a metric's name from its task, filter, reducer or column.
const QUALIFIERS: [char; 4] = ['/', ',', ':', '#'];

/// What a results file comes to under a seal.
#[derive(Debug, Clone)]
pub struct Statement {
    /// The aggregates that the rule uses, and each metric's count and mean. None, if there are `mismatches`.
    pub attestation: Attestation,
    /// The digest of the results file.
    pub results_digest: Digest,
    /// How the file shows that it is not the sealed run.
    pub mismatches: Vec<String>,
    /// What the file does not record, and so was not compared with the seal.
    pub not_checked: Vec<&'static str>,
}

impl Results {
    /// Maps the sealed metrics to the file's. An error means that nothing should be logged.
    pub fn statement(&self, claim: &Claim) -> Result<Statement> {
        let (mut results, n_evaluated) = named(&self.path, || self.aggregates(&claim.seal))?;
        let (mismatches, not_checked) = self.compare_run(claim);
        if !mismatches.is_empty() {
            results.clear();
        }
        let attestation = Attestation { seal_hash: claim.hash, results, n_evaluated };
        Ok(Statement { attestation, results_digest: self.digest, mismatches, not_checked })
    }

    fn aggregates(&self, seal: &Seal) -> anyhow::Result<(Vec<Attested>, u64)> {
        let mut used = BTreeMap::<&str, BTreeSet<Aggregate>>::new();
        for term in seal.decision_rule.expression.terms() {
            used.entry(&term.metric).or_default().insert(term.aggregate);
        }
        let (mut results, mut first) = (Vec::new(), None);
        for sealed in &seal.metrics {
            let metric = self.find(sealed)?;
            let (name, first) = (metric.name(), *first.get_or_insert(metric));
            ensure!(
                metric.rows == first.rows,
                "`{}` covers {} rows and `{name}` covers {}; a seal's metrics must cover the same dataset",
                first.name(),
                first.rows,
                metric.rows
            );
            let values =
                metric.aggregates.as_ref().map_err(|problem| anyhow!("`{name}`: {problem}"))?;
            let mut wanted = used.remove(&*sealed.id).unwrap_or_default();
            if wanted.contains(&Aggregate::PassRate)
                && metric.evaluated > 0
                && !values.contains_key(&Aggregate::PassRate)
            {
                bail!(
                    "`{name}` has no pass_rate: the file has no pass bit for it, and its values are not all 0, 1, true or false"
                );
            }
            wanted.extend([Aggregate::Mean, Aggregate::Count]);
            let attested = wanted.into_iter().filter_map(|aggregate| {
                Some(Attested {
                    metric_id: sealed.id.clone(),
                    aggregate,
                    value: values.get(&aggregate)?.clone(),
                })
            });
            results.extend(attested);
        }
        Ok((results, first.context("the seal has no metric")?.rows))
    }

    /// The metric's name if the file has it, else its id; letter case and padding count only as a tie-break.
    fn find(&self, sealed: &plimsoll_prereg::Metric) -> anyhow::Result<&Metric> {
        let list = |names: &mut dyn Iterator<Item = &str>| {
            names.take(20).map(|it| format!("`{it}`")).collect::<Vec<_>>().join(", ")
        };
        // `grade:max` must not fall back to an id `grade`, or leaving the reducer out of the run would
        // choose another metric.
        let qualified = !self.run.tools.is_empty()
            && sealed.name.contains(QUALIFIERS)
            && !sealed.name.contains(' ');
        for key in [&sealed.name, &sealed.id].into_iter().take(if qualified { 1 } else { 2 }) {
            for same in [&(|name: &String| name == key) as &dyn Fn(&String) -> bool, &|name| {
                fold(name) == fold(key)
            }] {
                match self
                    .metrics
                    .iter()
                    .filter(|metric| metric.names.iter().any(same))
                    .collect::<Vec<_>>()[..]
                {
                    [] => {}
                    [metric] => return Ok(metric),
                    ref several => bail!(
                        "`{key}` could be any of {}",
                        list(&mut several.iter().map(|it| &*it.names[0]))
                    ),
                }
            }
        }
        let (name, names) = (&sealed.name, || self.names.iter().map(String::as_str));
        ensure!(!self.names.is_empty(), "no row has a score");
        let narrows = |full: &&str| {
            !qualified
                && full
                    .split(QUALIFIERS)
                    .any(|part| [name, &sealed.id].iter().any(|key| fold(part) == fold(key)))
        };
        let candidates = list(&mut names().filter(narrows));
        ensure!(
            candidates.is_empty(),
            "`{name}` does not say which metric is meant; a seal must name one of {candidates}"
        );
        let hint = nearest(name, names())
            .map(|near| format!(" (did you mean `{near}`?)"))
            .unwrap_or_default();
        bail!("it has no metric `{name}`{hint}; it has {}", list(&mut names()))
    }

    fn compare_run(&self, claim: &Claim) -> (Vec<String>, Vec<&'static str>) {
        let (run, harness, model) =
            (&self.run, &claim.seal.harness, &claim.seal.subject.system_under_test.model);
        let (mut mismatches, mut not_checked) = (run.faults.clone(), Vec::new());
        let mut compare =
            |what, found: Option<&str>, sealed: &str, same: &dyn Fn(&str) -> bool| match found {
                None => not_checked.push(what),
                Some(found) if same(found) => {}
                Some(found) => {
                    mismatches.push(format!("the {what} was {found}, and the seal names {sealed}"))
                }
            };
        let letters = |name: &str| fold(name).replace(|c: char| !c.is_alphanumeric(), "");
        let same_tool =
            |_: &str| run.tools.iter().any(|tool| letters(tool) == letters(&harness.tool));
        compare("harness", run.tools.first().copied(), &harness.tool, &same_tool);
        let same_version =
            |found: &str| found.trim_start_matches('v') == harness.version.trim_start_matches('v');
        compare("harness version", run.version.as_deref(), &harness.version, &same_version);
        compare("model", run.model.as_deref(), model, &|found| found == model);

        match run.began.zip(claim.time.timestamp()) {
            None => not_checked.push("start time"),
            Some((began, sealed)) if sealed.duration_since(began) > CLOCK_SKEW => {
                mismatches.push(format!(
                    "the run began at {began:.0}, before the seal was logged at {sealed:.0}"
                ));
            }
            Some(_) => {}
        }
        (mismatches, not_checked)
    }
}
