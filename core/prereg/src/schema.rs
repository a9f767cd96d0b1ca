//! The schemas of prereg-v1 §4.1 and §7.1, and that of a start.

use plimsoll_canon::{CANON_VERSION, MAX_INTEGER};

use plimsoll_shape::{
    DIGEST, Form, Member,
    Shape::{self, Bool, Formed, Integer, List, Name, Object, OneOf, Text},
    TIME, member, optional,
};

use crate::{Aggregate, Comparison, Decimal, SPEC_VERSION, rule::is_identifier};

const HASH: Shape = Formed(&DIGEST);
const IDENTIFIER: Shape = Formed(&Form {
    rule: "identifier",
    pattern: "^(?!(AND|OR|NOT)$)[A-Za-z][A-Za-z0-9_]*$",
    check: |text| {
        Form::expect(
            is_identifier(text),
            "a letter, then letters, digits or `_`, and not AND, OR or NOT",
        )
    },
});
const DECIMAL: Shape = Formed(&Decimal::FORM);
const POSITIVE: Shape = Integer(1, MAX_INTEGER);
const SPEC: Member = member("plimsoll_version", &OneOf(&[SPEC_VERSION]), "The specification.");
const CANON: Member = member("canon_version", &OneOf(&[CANON_VERSION]), "The canonical form.");
const CREATED: Member = member("created_at", &Formed(&TIME), "When this was written, in UTC.");

/// The shape of a seal.
pub const SEAL: Shape = Object(&[
    SPEC,
    CREATED,
    member("subject", &SUBJECT, "What the claim is about."),
    member("dataset", &DATASET, "The rows to be evaluated."),
    member("harness", &HARNESS, "The program that scores the rows."),
    member("metrics", &List(&METRIC, 1), "The per-row values to be reported."),
    member("decision_rule", &DECISION_RULE, "What counts as a pass."),
    member("exclusions", &List(&Text, 0), "Planned reasons for leaving a row unscored, in words."),
    member("planned_attempts", &POSITIVE, "The most attempts that the author means to log."),
    member("analysis_plan", &Text, "How the result will be read and reported, in words."),
    CANON,
    optional("supersedes", &SUPERSEDES, "The seal that this one replaces."),
]);

const SUBJECT: Shape = Object(&[
    member("name", &Name, "The claim's name."),
    member("system_under_test", &SYSTEM, "The system to be evaluated."),
]);

const SYSTEM: Shape = Object(&[
    member("model", &Name, "The model's name or identifier."),
    member("prompt_sha256", &HASH, "Digest of the prompt."),
    member("config_sha256", &HASH, "Digest of the system's configuration."),
]);

const DATASET: Shape = Object(&[
    member("sha256", &HASH, "Digest of the rows."),
    member("n", &POSITIVE, "Number of rows."),
    member(
        "sampling",
        &OneOf(&["exhaustive", "random", "stratified", "other"]),
        "How the rows were chosen.",
    ),
    member("held_out", &Bool, "Whether the rows were kept out of training and tuning."),
]);

const HARNESS: Shape = Object(&[
    member("tool", &Name, "The harness's name."),
    member("version", &Name, "The harness's version."),
    member("config_sha256", &HASH, "Digest of the harness's configuration."),
]);

const METRIC: Shape = Object(&[
    member("id", &IDENTIFIER, "What the rule calls this metric."),
    member("name", &Name, "What the results file calls it."),
    member("definition_uri", &Name, "Where it is defined."),
    member("direction", &OneOf(&["higher_is_better", "lower_is_better"]), "Which way is good."),
]);

const DECISION_RULE: Shape = Object(&[
    member("expression", &Name, "The whole rule, such as `acc.mean >= 0.82 AND loss.max <= 1`."),
    member("primary_metric", &Name, "The id of the metric that the public claim is about."),
    member("threshold", &DECIMAL, "The figure in the public claim."),
    member("comparison", &OneOf(&Comparison::SYMBOLS), "The comparator in the public claim."),
    member(
        "precision",
        &Integer(1, 12),
        "Digits after the decimal point at which values are compared.",
    ),
]);

const SUPERSEDES: Shape = Object(&[
    member("seal_hash", &HASH, "The older seal's hash."),
    member("reason", &Name, "Why it is replaced."),
]);

pub(crate) const ATTESTATION: Shape = Object(&[
    SPEC,
    member("seal_hash", &HASH, "The seal that was attempted."),
    CREATED,
    member("results", &List(&RESULT, 0), "The aggregates."),
    member("n_evaluated", &Integer(0, MAX_INTEGER), "Rows that the results cover, scored or not."),
    CANON,
]);

const RESULT: Shape = Object(&[
    member("metric_id", &IDENTIFIER, "One of the seal's metrics."),
    member("aggregate", &OneOf(&Aggregate::NAMES), "The reduction."),
    member("value", &DECIMAL, "Its value."),
]);

pub(crate) const START: Shape =
    Object(&[member("starts", &HASH, "The seal that is about to be run."), CREATED]);
