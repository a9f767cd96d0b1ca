//! Gates, verdict and outcome, over all attempts, so that a retry cannot replace a bad one.
//!
//! Every comparator accepts an interval. So a criterion holds in all attempts if it holds at the
//! least and the greatest value, and a result costs the same however many came before it.

use std::collections::HashMap;

use plimsoll_prereg::Decimal;
use serde::Serialize;

use crate::{Condition, Gate, GateStatus, Interval, Measured, Outcome, Procedure, Verdict};

/// What the results so far come to.
#[derive(Debug, Clone, Default)]
pub(crate) struct Results {
    pub attempts: u64,
    /// The range of each metric, and the number of attempts that measured it.
    ranges: HashMap<String, (Interval, u64)>,
    outcome: Option<Outcome>,
}

/// A gate, with what was measured.
#[derive(Debug, Clone, Serialize)]
pub struct GateStanding<'a> {
    /// The gate.
    #[serde(flatten)]
    pub gate: &'a Gate,
    /// Its status over all attempts.
    pub status: GateStatus,
    /// The least and the greatest value of its metric.
    pub measured: Option<&'a Interval>,
}

impl Results {
    pub(crate) fn add(&mut self, procedure: &Procedure, Measured { measurements, .. }: &Measured) {
        self.attempts += 1;
        for (metric, value) in measurements {
            let point = || (Interval { min: value.clone(), max: value.clone() }, 0);
            let (range, count) = self.ranges.entry(metric.clone()).or_insert_with(point);
            *count += 1;
            if *value < range.min {
                range.min = value.clone();
            } else if *value > range.max {
                range.max = value.clone();
            }
        }
        let all = |conditions: &[Condition]| {
            conditions
                .iter()
                .all(|it| measurements.get(&it.metric).is_some_and(|value| it.holds(value)))
        };
        let outcome = match (all(&procedure.outcome_rule.signal), all(&procedure.outcome_rule.null))
        {
            (true, false) => Outcome::Signal,
            (false, true) => Outcome::Null,
            _ => Outcome::Inconclusive,
        };
        let unanimous = self.outcome.is_none_or(|earlier| earlier == outcome);
        self.outcome = Some(if unanimous { outcome } else { Outcome::Inconclusive });
    }

    pub(crate) fn gate<'a>(&'a self, gate: &'a Gate) -> GateStanding<'a> {
        let found = self.ranges.get(&gate.criterion.metric);
        let holds = |value: &Decimal| gate.criterion.holds(value);
        let status = match found {
            Some((range, _)) if !holds(&range.min) || !holds(&range.max) => GateStatus::Fail,
            Some((_, count)) if *count == self.attempts => GateStatus::Pass,
            _ => GateStatus::NotEvaluated,
        };
        GateStanding { gate, status, measured: found.map(|(range, _)| range) }
    }

    pub(crate) fn verdict(&self, procedure: &Procedure) -> Verdict {
        let any =
            |status| procedure.gates.iter().any(|it| it.binding && self.gate(it).status == status);
        if any(GateStatus::Fail) {
            Verdict::Fail
        } else if any(GateStatus::NotEvaluated) {
            Verdict::Indeterminate
        } else {
            Verdict::Pass
        }
    }

    pub(crate) fn outcome(&self) -> Outcome {
        self.outcome.unwrap_or(Outcome::Inconclusive)
    }
}

impl std::fmt::Display for GateStanding<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} needs {}", self.gate.gate_id, self.gate.criterion)?;
        match self.measured {
            None => f.write_str(", not measured"),
            Some(Interval { min, max }) if min == max => write!(f, ", measured {min}"),
            Some(Interval { min, max }) => write!(f, ", measured {min} to {max}"),
        }?;
        let patchy = self.measured.is_some() && self.status == GateStatus::NotEvaluated;
        f.write_str(if patchy { " but not in every attempt" } else { "" })
    }
}
