//! Regions of a model's parameter space: unions of closed boxes.

use std::{collections::BTreeMap, fmt};

use plimsoll_prereg::Decimal;
use serde::{Deserialize, Serialize};

/// A closed range of one parameter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    /// The least value.
    pub min: Decimal,
    /// The greatest.
    pub max: Decimal,
}

type Sides = BTreeMap<String, Interval>;

/// Boxes, each of which gives every parameter a range.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region(pub Vec<Sides>);

impl Region {
    /// Whether each box lies inside one box of `other`. One that straddles two does not.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        let inside = |inner: &Sides, outer: &Sides| {
            inner.values().zip(outer.values()).all(|(a, b)| b.min <= a.min && a.max <= b.max)
        };
        self.0.iter().all(|inner| other.0.iter().any(|outer| inside(inner, outer)))
    }

    /// The boxes in which one of these meets one of `other`.
    pub(crate) fn overlaps(&self, other: &Self) -> impl Iterator<Item = Sides> {
        let meet = |(a, b): (&Sides, &Sides)| {
            let sides = a.iter().zip(b.values()).map(|((name, a), b)| {
                let (min, max) = ((&a.min).max(&b.min), (&a.max).min(&b.max));
                (min <= max)
                    .then(|| (name.clone(), Interval { min: min.clone(), max: max.clone() }))
            });
            sides.collect()
        };
        self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b))).filter_map(meet)
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side =
            |(name, Interval { min, max }): (&String, &Interval)| format!("{name} {min} to {max}");
        let boxes =
            self.0.iter().map(|sides| sides.iter().map(side).collect::<Vec<_>>().join(" and "));
        let text = boxes.collect::<Vec<_>>().join(", or ");
        f.write_str(if text.is_empty() { "nothing" } else { &text })
    }
}
