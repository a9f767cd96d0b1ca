//! Every attempt's value of one term, against its threshold.

use plimsoll_prereg::{Comparison, Term, TermOutcome};
use plimsoll_receipt::Claim;

use crate::{
    scale::{Place, Scale, Tick},
    words::{Demand, counted, number, tone},
};

/// Up to so many attempts, each has its number on the axis, and those still planned have their places.
const NUMBERED: u64 = 12;
/// With more, the marks are small.
const ROOMY: usize = 60;

pub(crate) struct Chart {
    pub demand: Demand,
    /// What it shows, for those who cannot see it.
    pub alternative: String,
    pub values: Axis,
    pub attempts: Vec<Tick>,
    pub threshold: Place,
    /// The top and the height of where the term is met.
    pub met: Option<(Place, Place)>,
    /// Where the planned attempts end, if more follow.
    pub planned: Option<Place>,
    pub marks: Vec<Mark>,
    pub is_crowded: bool,
}

/// A vertical axis.
pub(crate) struct Axis {
    pub ticks: Vec<Tick>,
    /// Whether the labels are too long for the margin.
    pub is_inside: bool,
}

impl From<&Scale> for Axis {
    fn from(scale: &Scale) -> Self {
        let flip = |tick: Tick| Tick { at: tick.at.flipped(), ..tick };
        let ticks: Vec<_> = scale.ticks().into_iter().map(flip).collect();
        Self { is_inside: ticks.iter().any(|it| it.label.len() > 7), ticks }
    }
}

pub(crate) struct Mark {
    pub x: Place,
    /// `None` if the attempt has no such value.
    pub y: Option<Place>,
    /// That of the attempt's verdict.
    pub tone: &'static str,
}

impl Chart {
    /// `outcomes` has the term in each of the claim's attempts, of which there is at least one.
    pub(crate) fn of(claim: &Claim, term: &Term, outcomes: &[&TermOutcome]) -> Self {
        let demand = Demand::of(term, &claim.seal);
        let values = outcomes.iter().filter_map(|it| it.value.as_ref());
        let scale = Scale::over(values.chain([&demand.threshold])).around(&demand.threshold);
        let threshold = scale.place(&demand.threshold).flipped();

        let (count, planned) = (outcomes.len() as u64, claim.seal.planned_attempts);
        let slots = if planned <= NUMBERED { count.max(planned) } else { count };
        let x = |attempt: u64| Place::of(2 * attempt - 1, 2 * slots);
        let marks = claim.attempts.iter().zip(outcomes).map(|(attempt, outcome)| Mark {
            x: x(attempt.number),
            y: outcome.value.as_ref().map(|value| scale.place(value).flipped()),
            tone: tone(attempt.judgement.verdict),
        });
        Self {
            alternative: alternative(&demand, outcomes),
            values: Axis::from(&scale),
            attempts: numbered(slots).map(|it| Tick { at: x(it), label: number(it) }).collect(),
            met: match term.demands() {
                Comparison::AtLeast | Comparison::Above => Some((Place::START, threshold)),
                Comparison::AtMost | Comparison::Below => Some((threshold, threshold.flipped())),
                Comparison::Equal | Comparison::Unequal => None,
            },
            planned: (count > planned).then(|| Place::of(planned, slots)),
            marks: marks.collect(),
            is_crowded: outcomes.len() > ROOMY,
            threshold,
            demand,
        }
    }

    pub(crate) fn lacks_values(&self) -> bool {
        self.marks.iter().any(|it| it.y.is_none())
    }
}

/// The attempts that are named on the axis.
fn numbered(slots: u64) -> impl Iterator<Item = u64> {
    let mut round = (0..).flat_map(|exponent| [1, 2, 5].map(|it| it * 10_u64.pow(exponent)));
    let step = round.find(|step| slots <= NUMBERED || slots <= 5 * step).expect("they grow");
    (step > 1).then_some(1).into_iter().chain((1..=slots / step).map(move |it| it * step))
}

fn alternative(demand: &Demand, outcomes: &[&TermOutcome]) -> String {
    let values = outcomes.iter().filter_map(|it| it.value.as_ref());
    let count = |holds| number(outcomes.iter().filter(|it| it.holds == holds).count());
    let range = match values.clone().min().zip(values.max()) {
        None => String::new(),
        Some((low, high)) if low == high => format!(" The value is {low}."),
        Some((low, high)) => format!(" Values run from {low} to {high}."),
    };
    format!(
        "Chart of {} against the demand that {demand}.{range} Met in {}, not met in {}, missing in {}. The table of attempts has every value.",
        counted(outcomes.len(), "attempt"),
        count(Some(true)),
        count(Some(false)),
        count(None),
    )
}
