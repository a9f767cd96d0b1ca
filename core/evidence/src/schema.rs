//! The structure of a record, as data.

use plimsoll_prereg::Decimal;
use plimsoll_shape::{
    DIALECT, DIGEST, Form, Member,
    Shape::{
        self, Any, AtMost, Bool, Count, False, Formed, List, Map, Nullable, Object, OneOf, Text,
    },
    TIME, member, optional,
};
use serde_json::{Value, json};

use crate::{
    ActorKind, ArtifactRole, EventType, GateKind, GateStatus, Outcome, PROFILE, Role,
    SCHEMA_VERSION, State, Timing, Verdict, Verification, event::from_hex,
};

/// Regions are compared box by box, each result is held against each outcome condition, and each
/// event against its actor's roles. The
/// bound keeps both linear in the size of the record.
pub(crate) const MAX_COMPARED: usize = 256;

const ID_FORM: Form = Form {
    rule: "id",
    pattern: "^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$",
    check: |text| {
        let sound = text.len() <= 128
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte));
        Form::expect(sound, "an id: a letter or digit, then up to 127 letters, digits or `._:-`")
    },
};
const NAMESPACE: Form = Form {
    rule: "namespace",
    pattern: r"^[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9][A-Za-z0-9_-]*)+$",
    check: |text| {
        let label = |it: &str| {
            it.starts_with(|c: char| c.is_ascii_alphanumeric())
                && it.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        Form::expect(
            text.contains('.') && text.split('.').all(label),
            "a reverse-DNS name, such as org.example.funding",
        )
    },
};

const ID: Shape = Formed(&ID_FORM);
const IDS: Shape = List(&ID, 0);
const HASH: Shape = Formed(&DIGEST);
const DECIMAL: Shape = Formed(&Form {
    pattern: r"^(?=.{1,40}$)-?(0|[1-9][0-9]*)(\.[0-9]+)?$",
    check: |text| {
        Form::expect(text.len() <= 40, "a decimal of at most 40 characters")
            .and((Decimal::FORM.check)(text))
    },
    ..Decimal::FORM
});
const SECOND: Shape = Formed(&Form {
    pattern: "^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z$",
    check: |text| (TIME.check)(text).and(Form::expect(text.len() == 20, "a time in whole seconds")),
    ..TIME
});
const KEY: Shape = Formed(&Form {
    rule: "public_key",
    pattern: "^ed25519:[0-9a-f]{64}$",
    check: |text| {
        Form::expect(from_hex::<32>(text).is_some(), "`ed25519:` and 64 lowercase hex digits")
    },
});
const SIGNATURE: Shape = Formed(&Form {
    rule: "signature",
    pattern: "^ed25519:[0-9a-f]{128}$",
    check: |text| {
        Form::expect(from_hex::<64>(text).is_some(), "`ed25519:` and 128 lowercase hex digits")
    },
});

/// The shape of an `extensions` member.
pub const EXTENSIONS: Shape = Map(
    &NAMESPACE,
    &Object(&[
        member("critical", &Bool, "Whether a reader that does not know it must give up."),
        member("value", &Any, "Its contents."),
    ]),
);
const EXTENDED: Member =
    optional("extensions", &EXTENSIONS, "Members of others, by reverse-DNS name.");

const REGISTERED: [Member; 11] = [
    member("schema_version", &OneOf(&[SCHEMA_VERSION]), "The version of the record format."),
    member("profile", &OneOf(&[PROFILE]), "The profile."),
    member("record_id", &ID, "The record's name. Its identity is the digest of event 0."),
    member("claim", &CLAIM, "One version of one claim."),
    member("registered_model", &MODEL, "What the claim predicts."),
    member("parameter_regions", &REGIONS, "Where the study looks, and how well."),
    member("registered_procedure", &PROCEDURE, "How results will be judged."),
    optional("governance", &GOVERNANCE, "What may retire the claim."),
    member("actors", &List(&ACTOR, 1), "Who may sign events."),
    member("artifacts", &List(&ARTIFACT, 0), "Files, by digest."),
    EXTENDED,
];

const DERIVED: [Member; 4] = [
    member("admissibility_evaluation", &Nullable(&EVALUATION), "The standing evaluation."),
    optional("valuation", &VALUATION, "The latest valuation."),
    member("current_state", &OneOf(State::WORDS), "The state after the last event."),
    member("events", &List(&EVENT, 1), "The signed chain, from which all else follows."),
];

/// The shape of event 0's payload.
pub const REGISTRATION: Shape = Object(&REGISTERED);

/// A whole record. What a payload must look like depends on its [`EventType`].
pub(crate) const RECORD: Shape = Object(&{
    let mut members = [EXTENDED; REGISTERED.len() + DERIVED.len()];
    let (registered, derived) = members.split_at_mut(REGISTERED.len());
    registered.copy_from_slice(&REGISTERED);
    derived.copy_from_slice(&DERIVED);
    members
});

const VERSION: Member = member("version", &Count(1), "The claim's version.");
const CLAIM_DIGEST: Member =
    member("claim_digest", &HASH, "Digest of its statement, scope, model and refutation region.");
const OTHER_RECORD: Member = member("record_id", &ID, "That record's name.");

const CLAIM: Shape = Object(&[
    member("claim_id", &ID, "The same in every version of the claim."),
    VERSION,
    member("statement", &Text, "What is claimed."),
    member("scope", &Text, "Where it is claimed to hold."),
    member("lineage", &Nullable(&LINEAGE), "The record that this one follows."),
    EXTENDED,
]);

const LINEAGE: Shape = Object(&[
    OTHER_RECORD,
    member("event_digest", &HASH, "One of its events."),
    VERSION,
    CLAIM_DIGEST,
]);

const PARAMETERS: Member = member(
    "parameters",
    &List(
        &Object(&[
            member("parameter_id", &ID, "Its name."),
            member("description", &Text, "Its meaning."),
        ]),
        1,
    ),
    "The model's coordinates.",
);

const PREDICTIONS: Member = member(
    "predictions",
    &List(
        &Object(&[
            member("probe_id", &ID, "Its name."),
            member("observable", &Text, "What would be observed."),
            member("at", &Map(&ID_FORM, &DECIMAL), "The parameters' values."),
            member("value", &DECIMAL, "The predicted value."),
        ]),
        1,
    ),
    "What the model predicts at some points.",
);

const MODEL: Shape = Object(&[
    member("family", &Text, "The kind of model."),
    member(
        "hypotheses",
        &Object(&[
            member("null", &Text, "The null hypothesis."),
            member("alternative", &Text, "The alternative."),
        ]),
        "What is tested against what.",
    ),
    PARAMETERS,
    member("assumptions", &List(&Text, 0), "What is taken for granted."),
    PREDICTIONS,
    member(
        "prediction_fingerprint",
        &HASH,
        "Digest of the predictions, without their coordinates.",
    ),
    EXTENDED,
]);

const REGION: Shape = AtMost(
    MAX_COMPARED,
    &List(
        &Map(
            &ID_FORM,
            &Object(&[
                member("min", &DECIMAL, "The least value."),
                member("max", &DECIMAL, "The greatest."),
            ]),
        ),
        0,
    ),
);

const REGIONS: Shape = Object(&[
    member("search", &REGION, "What is examined."),
    member("power", &REGION, "Where the power metric applies."),
    member("refutation", &REGION, "Where the claim says that the parameters lie."),
    EXTENDED,
]);

const CONDITION: Shape = Object(&[
    member("metric", &ID, "A registered metric."),
    member("op", &OneOf(&["<", "<=", ">", ">=", "=="]), "The comparator."),
    member("threshold", &DECIMAL, "The figure."),
]);
const CONDITIONS: Shape = AtMost(MAX_COMPARED, &List(&CONDITION, 1));

const PROCEDURE_ID: Member = member("procedure_id", &ID, "The procedure's name.");
const GATE_ID: Member = member("gate_id", &ID, "The gate's name.");

const PROCEDURE: Shape = Object(&[
    PROCEDURE_ID,
    member("description", &Text, "What is done."),
    member("registration", &OneOf(Timing::WORDS), "When it was fixed."),
    member("planned_attempts", &Count(1), "The most results that are planned."),
    member("artifacts", &IDS, "The artifacts that define it."),
    optional("seal_hash", &HASH, "The pre-registration to which it is bound."),
    member("metrics", &List(&METRIC, 0), "What a result may report."),
    member("gates", &List(&GATE, 0), "What decides admissibility."),
    member(
        "outcome_rule",
        &Object(&[
            member("signal", &CONDITIONS, "All true in a signal."),
            member("null", &CONDITIONS, "All true in a null."),
        ]),
        "What decides the outcome.",
    ),
    EXTENDED,
]);

const METRIC: Shape = Object(&[
    member("metric_id", &ID, "Its name."),
    member("description", &Text, "Its meaning."),
    member("authoritative", &Bool, "False for a diagnostic, which decides nothing."),
]);

const GATE: Shape = Object(&[
    GATE_ID,
    member("kind", &OneOf(GateKind::WORDS), "What it guards."),
    member("binding", &Bool, "Whether it counts toward the verdict."),
    member("criterion", &CONDITION, "What must hold in every attempt."),
]);

const GOVERNANCE: Shape = Object(&[
    member(
        "retirement",
        &Object(&[
            member(
                "predicate",
                &OneOf(&["refutation_region_excluded"]),
                "What must have happened.",
            ),
            member("min_verifications", &Count(0), "The confirmations that are needed."),
            member("verifiers", &IDS, "The actors whose confirmations count."),
        ]),
        "When the claim may be retired.",
    ),
    EXTENDED,
]);

const ACTOR: Shape = Object(&[
    member("actor_id", &ID, "A name, which may be a pseudonym."),
    member("kind", &OneOf(ActorKind::WORDS), "What it is."),
    member("affiliation", &ID, "Whom it belongs to."),
    member("public_key", &KEY, "The key with which it signs."),
    member("roles", &AtMost(MAX_COMPARED, &List(&OneOf(Role::WORDS), 1)), "What it may do."),
]);

const ARTIFACT: Shape = Object(&[
    member("artifact_id", &ID, "Its name."),
    member("role", &OneOf(ArtifactRole::WORDS), "What it is."),
    member("digest", &HASH, "The SHA-256 of its bytes."),
    member("size", &Count(0), "Its length in bytes."),
    member("media_type", &Text, "Its format."),
    optional("locator", &Text, "Where a person might find it. Never opened."),
]);

const EVALUATION: Shape = Object(&[
    PROCEDURE_ID,
    member("procedure_digest", &HASH, "Digest of the registered procedure."),
    member("attempts", &Count(0), "The number of results so far."),
    member(
        "gate_results",
        &List(
            &Object(&[
                GATE_ID,
                member("status", &OneOf(GateStatus::WORDS), "Its status over all attempts."),
                member("evidence", &IDS, "The artifacts that show it."),
            ]),
            0,
        ),
        "Each registered gate, in order.",
    ),
    member("verdict", &OneOf(Verdict::WORDS), "What the binding gates come to."),
    member("outcome", &OneOf(Outcome::WORDS), "What all attempts found."),
    EXTENDED,
]);

const VALUATION: Shape = Object(&[
    member("authoritative", &False, "No rule reads a valuation."),
    member("summary", &Text, "What the result is worth, in its signer's view."),
    EXTENDED,
]);

pub(crate) const EVENT: Shape = Object(&[
    member("sequence", &Count(0), "Its index in `events`."),
    member("event_id", &ID, "Its name."),
    member("event_type", &OneOf(EventType::WORDS), "What it records."),
    member("occurred_at", &SECOND, "When, by its signer's word."),
    member("actor_id", &ID, "Who signs it."),
    member("previous_event_digest", &Nullable(&HASH), "The digest of the event before it."),
    member("payload", &Any, "What its type calls for."),
    member(
        "integrity",
        &Object(&[
            member("digest", &HASH, "Digest of the other members."),
            member("signature", &SIGNATURE, "The actor's signature of them."),
        ]),
        "Not hashed.",
    ),
]);

const EVIDENCE: Member = member("evidence", &List(&ID, 1), "The artifacts that show it.");
const EXCLUSION: Member = member("exclusion_event", &HASH, "The standing exclusion.");
const REASON: Member = member("reason", &Text, "Why.");

impl EventType {
    /// The shape of its payload.
    pub fn payload(self) -> &'static Shape {
        match self {
            Self::Registered => &REGISTRATION,
            Self::ArtifactAdded => &ADDED,
            Self::Result => &RESULT,
            Self::Evaluated => &EVALUATION,
            Self::Excluded => &EXCLUDED,
            Self::Verified => &VERIFIED,
            Self::Retired => &Object(&[EXCLUSION, EXTENDED]),
            Self::Reparameterized => &REPARAMETERIZED,
            Self::Superseded => &Object(&[OTHER_RECORD, VERSION, CLAIM_DIGEST, REASON, EXTENDED]),
            Self::Withdrawn => &Object(&[REASON, EXTENDED]),
            Self::Valued => &VALUATION,
            Self::Note => &NOTE,
        }
    }
}

const ADDED: Shape = Object(&[member("artifact", &ARTIFACT, "One with a new id."), EXTENDED]);
const NOTE: Shape = Object(&[member("text", &Text, "No rule reads it."), EXTENDED]);
const REPARAMETERIZED: Shape = Object(&[
    member("description", &Text, "How the coordinates relate."),
    PARAMETERS,
    PREDICTIONS,
    EXTENDED,
]);

const RESULT: Shape = Object(&[
    member("attempt", &Count(0), "One more than the result before it, from 1."),
    member("measurements", &Map(&ID_FORM, &DECIMAL), "Values of registered metrics."),
    EVIDENCE,
    optional("attestation_hash", &HASH, "Under a seal, the attempt's attestation."),
    EXTENDED,
]);

const EXCLUDED: Shape = Object(&[
    member("evaluation_event", &HASH, "The standing evaluation."),
    member("region", &REGION, "Where the parameters do not lie."),
    EXTENDED,
]);

const VERIFIED: Shape = Object(&[
    EXCLUSION,
    member("finding", &OneOf(Verification::WORDS), "What the verifier found."),
    EVIDENCE,
    EXTENDED,
]);

/// The JSON Schema of a record.
pub fn json_schema() -> Value {
    let mut extensions = Value::Null;
    let mut share = |shape: &Shape, _: &str, schema: &mut Value| {
        if matches!(shape, Map(form, _) if form.rule == NAMESPACE.rule) {
            extensions = std::mem::replace(schema, json!({"$ref": "#/$defs/extensions"}));
        }
    };
    let mut schema = RECORD.json_schema(&mut share);
    let payloads = EventType::ALL.iter().map(|kind| {
        json!({
            "if": {"properties": {"event_type": {"const": kind}}},
            "then": {"properties": {"payload": kind.payload().json_schema(&mut share)}},
        })
    });
    schema["properties"]["events"]["items"]["allOf"] = payloads.collect();
    schema["$defs"] = json!({ "extensions": extensions });
    schema["$schema"] = json!(DIALECT);
    schema["title"] = json!(format!("Evidence record ({PROFILE})"));
    schema
}
