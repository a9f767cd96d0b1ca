//! A record's regions, drawn as bars for one parameter and as rectangles for two.

use plimsoll_evidence::{ExclusionStatus, Interval, Record, Region};

use crate::{
    chart::Axis,
    scale::{Place, SHORT_LABEL, Scale, Tick},
};

/// A range of no width would not be drawn at all.
const THINNEST: Place = Place(30);

pub(crate) struct Regions {
    pub layers: Vec<Layer>,
    /// `None` for more than two parameters.
    pub drawing: Option<Drawing>,
}

pub(crate) struct Layer {
    pub class: &'static str,
    pub name: &'static str,
    pub meaning: &'static str,
    pub region: Region,
    pub boxes: Vec<Rectangle>,
}

pub(crate) struct Drawing {
    pub x_name: String,
    pub x: Vec<Tick>,
    pub y: Option<(String, Axis)>,
}

/// Where each side begins, and its length.
pub(crate) struct Rectangle {
    pub x: (Place, Place),
    pub y: (Place, Place),
}

impl Regions {
    pub(crate) fn of(record: &Record) -> Self {
        let regions = &record.registration().regions;
        // Every region lies within the one that is searched, and each box has every parameter.
        let names: Vec<_> = regions.search.0[0].keys().collect();
        let scales: Vec<_> = (names.iter().filter(|_| names.len() <= 2))
            .map(|name| {
                Scale::over(regions.search.0.iter().flat_map(|it| [&it[*name].min, &it[*name].max]))
            })
            .collect();
        let layer = |class, name, meaning, region: &Region| {
            let boxes = region.0.iter().filter_map(|sides| {
                let mut sides = scales.iter().zip(sides.values());
                let x = sides.next().map(|(scale, it)| side(scale, it, false))?;
                let y = sides
                    .next()
                    .map_or((Place::START, Place::END), |(scale, it)| side(scale, it, true));
                Some(Rectangle { x, y })
            });
            Layer { class, name, meaning, boxes: boxes.collect(), region: region.clone() }
        };
        let excluded = record.exclusions().iter().filter(|it| it.status != ExclusionStatus::Voided);
        let excluded = Region(excluded.flat_map(|it| it.region.0.clone()).collect());
        Self {
            layers: vec![
                layer("searched", "Searched", "what the study examines", &regions.search),
                layer("powered", "Powered", "where its power is stated", &regions.power),
                layer("claimed", "Claimed", "where the claim puts the truth", &regions.refutation),
                layer("excluded", "Excluded", "what the results rule out", &excluded),
            ],
            drawing: scales.first().map(|x| Drawing {
                x_name: names[0].clone(),
                x: sparse(x.ticks()),
                y: scales.get(1).map(|y| (names[1].clone(), y.into())),
            }),
        }
    }

    pub(crate) fn alternative(&self) -> String {
        self.layers
            .iter()
            .map(|it| format!("{}: {}.", it.name, it.region))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn side(scale: &Scale, range: &Interval, is_upright: bool) -> (Place, Place) {
    let (low, high) = (scale.place(&range.min), scale.place(&range.max));
    (if is_upright { high.flipped() } else { low }, low.distance(high).max(THINNEST))
}

/// Long labels have room only at the ends.
fn sparse(mut ticks: Vec<Tick>) -> Vec<Tick> {
    if ticks.iter().any(|it| it.label.len() > SHORT_LABEL) {
        ticks.retain(|it| [Place::START, Place::END].contains(&it.at));
    }
    ticks
}
