//! The rules that event 0 must keep. Their paths are those of the top-level members, which say the same.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
};

use plimsoll_canon::pointer_segment;

use crate::{
    ArtifactRole, Condition, Region, Registration, Timing, faults::Faults, fingerprint, lineage,
    model::View,
};

pub(crate) fn check(registration: &Registration, faults: &mut Faults) {
    lineage::check_claim(registration, faults);
    check_view(&registration.model.view, "/registered_model", faults);
    faults.require(
        fingerprint(&registration.model.view.predictions)
            == registration.model.prediction_fingerprint,
        "I5",
        "/registered_model/prediction_fingerprint",
        "is not the fingerprint of the predictions",
    );
    check_regions(registration, faults);
    check_procedure(registration, faults);
    check_actors(registration, faults);
}

pub(crate) fn check_view(View { parameters, predictions }: &View, at: &str, faults: &mut Faults) {
    let parameters = faults
        .distinct(format_args!("{at}/parameters"), parameters.iter().map(|it| &it.parameter_id));
    faults.distinct(format_args!("{at}/predictions"), predictions.iter().map(|it| &it.probe_id));
    for (index, prediction) in predictions.iter().enumerate() {
        for name in prediction.at.keys() {
            faults.resolve(
                parameters.get(&**name),
                format_args!("{at}/predictions/{index}/at{}", pointer_segment(name)),
                "parameter",
                name,
            );
        }
    }
}

/// Whether each box gives a range to every one of `parameters` and to no other. Only then can
/// regions be compared.
pub(crate) fn check_boxes(
    region: &Region,
    parameters: &HashSet<String>,
    at: impl Display,
    faults: &mut Faults,
) -> bool {
    let mut sound = true;
    for (index, sides) in region.0.iter().enumerate() {
        let whole =
            sides.len() == parameters.len() && sides.keys().all(|name| parameters.contains(name));
        faults.require(
            whole,
            "REGION",
            format_args!("{at}/{index}"),
            "must give a range to every registered parameter, and to no other",
        );
        let ordered = sides.values().all(|side| side.min <= side.max);
        faults.require(
            ordered,
            "REGION",
            format_args!("{at}/{index}"),
            "has a `min` above its `max`",
        );
        sound &= whole && ordered;
    }
    sound
}

pub(crate) fn parameters(registration: &Registration) -> HashSet<String> {
    registration.model.view.parameters.iter().map(|it| it.parameter_id.clone()).collect()
}

fn check_regions(registration: &Registration, faults: &mut Faults) {
    let (regions, parameters) = (&registration.regions, parameters(registration));
    let mut comparable = true;
    for (name, region) in [
        ("search", &regions.search),
        ("power", &regions.power),
        ("refutation", &regions.refutation),
    ] {
        let at = format!("/parameter_regions/{name}");
        comparable &= check_boxes(region, &parameters, &at, faults);
        faults.require(name == "power" || !region.0.is_empty(), "REGION", &at, "must not be empty");
        faults.require(
            !comparable || region.is_within(&regions.search),
            "REGION",
            &at,
            "is not within `search`; a box must lie inside one box of it",
        );
    }
}

fn check_procedure(Registration { procedure, artifacts, .. }: &Registration, faults: &mut Faults) {
    const AT: &str = "/registered_procedure";
    faults.distinct("/artifacts", artifacts.iter().map(|it| &it.artifact_id));
    faults.distinct(format_args!("{AT}/artifacts"), &procedure.artifacts);
    faults.distinct(format_args!("{AT}/metrics"), procedure.metrics.iter().map(|it| &it.metric_id));
    faults.distinct(format_args!("{AT}/gates"), procedure.gates.iter().map(|it| &it.gate_id));

    let roles: HashMap<_, _> = artifacts.iter().map(|it| (&it.artifact_id, it.role)).collect();
    let mut has_source = false;
    for (index, id) in procedure.artifacts.iter().enumerate() {
        let role =
            faults.resolve(roles.get(id), format_args!("{AT}/artifacts/{index}"), "artifact", id);
        has_source |= role == Some(&ArtifactRole::Registration);
    }
    faults.require(
        has_source || procedure.registration != Timing::Transcribed,
        "REGISTRATION",
        format_args!("{AT}/artifacts"),
        "a transcribed procedure must list the artifact that it copies, with the role `registration`",
    );

    faults.require(
        procedure.gates.iter().any(|gate| gate.binding),
        "I2",
        format_args!("{AT}/gates"),
        "at least one gate must be binding",
    );
    let metrics: HashMap<_, _> =
        procedure.metrics.iter().map(|it| (&it.metric_id, it.authoritative)).collect();
    let mut check = |Condition { metric, .. }: &Condition, decides: bool, at: String| {
        if faults.resolve(metrics.get(metric), &at, "metric", metric) == Some(&false) && decides {
            faults.explain(
                "I4",
                at,
                "a metric that is not authoritative may decide nothing",
                metric,
            );
        }
    };
    for (index, gate) in procedure.gates.iter().enumerate() {
        check(&gate.criterion, gate.binding, format!("{AT}/gates/{index}/criterion/metric"));
    }
    for (name, conditions) in
        [("signal", &procedure.outcome_rule.signal), ("null", &procedure.outcome_rule.null)]
    {
        for (index, condition) in conditions.iter().enumerate() {
            check(condition, true, format!("{AT}/outcome_rule/{name}/{index}/metric"));
        }
    }
}

fn check_actors(Registration { actors, retirement, .. }: &Registration, faults: &mut Faults) {
    const AT: &str = "/governance/retirement";
    faults.distinct("/actors", actors.iter().map(|it| &it.actor_id));
    let mut holders = HashMap::<_, usize>::new();
    for (index, actor) in actors.iter().enumerate() {
        let (at, count) =
            (format!("/actors/{index}/public_key"), holders.entry(actor.public_key).or_default());
        *count += 1;
        faults.require(*count == 1, "ACTOR", &at, "is the key of an earlier actor too");
        let usable = actor.public_key.0.verifier().is_ok_and(|key| !key.is_weak());
        faults.require(usable, "ACTOR", &at, "is no point of the curve, or one of small order");
    }

    let Some(retirement) = retirement else { return };
    faults.distinct(format_args!("{AT}/verifiers"), &retirement.verifiers);
    faults.require(
        retirement.min_verifications <= retirement.verifiers.len() as u64,
        "I6",
        format_args!("{AT}/min_verifications"),
        "is more than there are verifiers",
    );
    let by_id: HashMap<_, _> = actors.iter().map(|it| (&it.actor_id, it)).collect();
    let involved: HashSet<_> =
        actors.iter().filter(|it| it.takes_part()).map(|it| &it.affiliation).collect();
    for (index, id) in retirement.verifiers.iter().enumerate() {
        let at = format!("{AT}/verifiers/{index}");
        let Some(verifier) = faults.resolve(by_id.get(id), &at, "actor", id) else { continue };
        faults.require(
            !verifier.takes_part(),
            "I6",
            &at,
            "a listed verifier may hold no role but `verifier`",
        );
        faults.require(
            holders[&verifier.public_key] == 1,
            "I6",
            &at,
            "a listed verifier must have a key of its own",
        );
        faults.require(
            verifier.takes_part() || !involved.contains(&verifier.affiliation),
            "I6",
            &at,
            "a listed verifier must differ in affiliation from every actor with another role",
        );
    }
}
