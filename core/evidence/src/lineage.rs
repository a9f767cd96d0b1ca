//! I5 between records: a claim that predicts something else is a new version.

use plimsoll_canon::Digest;

use crate::{Payload, Record, Registration, faults::Faults};

/// A claim's version and digest.
pub(crate) type Version = (u64, Digest);

impl Registration {
    pub(crate) fn version(&self) -> Version {
        (self.claim.version, self.claim_digest)
    }
}

/// Whether `newer` has a new version of a claim that did not change, which is worth a warning.
pub(crate) fn is_needless(older: Version, newer: Version) -> bool {
    older.1 == newer.1 && older.0 != newer.0
}

pub(crate) fn check_step(older: Version, newer: Version, at: &str, faults: &mut Faults) {
    if older.1 == newer.1 {
        faults.require(
            (older.0..=older.0 + 1).contains(&newer.0),
            "I5",
            at,
            "the claim is unchanged, so its version should be too",
        );
    } else {
        faults.require(
            newer.0 == older.0 + 1,
            "I5",
            at,
            "the claim has changed, so its version must be one more than before",
        );
    }
}

pub(crate) fn check_claim(registration: &Registration, faults: &mut Faults) {
    const AT: &str = "/claim/version";
    match &registration.claim.lineage {
        None => faults.require(
            registration.claim.version == 1,
            "I5",
            AT,
            "a claim with no lineage is version 1",
        ),
        Some(it) => check_step((it.version, it.claim_digest), registration.version(), AT, faults),
    }
}

/// What `child` says of its parent is true of `parent`, and the other way round.
pub(crate) fn check_parent(child: &Registration, parent: &Record, faults: &mut Faults) {
    let Some(lineage) = &child.claim.lineage else {
        return faults.add("I5", "/claim/lineage", "is null, so the record has no parent");
    };
    let older = parent.registration();
    for (member, agrees) in [
        ("claim_id", child.claim.claim_id == older.claim.claim_id),
        ("lineage/record_id", lineage.record_id == older.record_id),
        ("lineage/version", lineage.version == older.claim.version),
        ("lineage/claim_digest", lineage.claim_digest == older.claim_digest),
        ("lineage/event_digest", parent.position(lineage.event_digest).is_some()),
    ] {
        faults.require(
            agrees,
            "I5",
            format_args!("/claim/{member}"),
            "does not agree with the parent record",
        );
    }
    let belies = parent.events().iter().any(|event| {
        matches!(&event.payload, Payload::Superseded(it) if it.record_id == child.record_id && (it.version, it.claim_digest) != child.version())
    });
    faults.require(
        !belies,
        "I5",
        "/claim",
        "is not the claim that the parent record names as its successor",
    );
}

/// Two records of one version of one claim have one digest.
pub(crate) fn check_pair(a: &Registration, b: &Registration, faults: &mut Faults) {
    if a.claim_digest != b.claim_digest {
        let which = format_args!(
            "version {} of {}, in {} and {}",
            a.claim.version, a.claim.claim_id, a.record_id, b.record_id
        );
        faults.explain(
            "I5",
            "/claim",
            "two records give one version of a claim different contents",
            which,
        );
    }
}
