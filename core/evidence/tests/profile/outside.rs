//! Heads, copies, files, actors files and parents.

use plimsoll_canon::Digest;
use plimsoll_evidence::{Finding, KnownKey, Layer, Relation, Report};
use serde_json::json;

use crate::draft::*;

/// The finding of `layer` and the violations, after `check`.
fn after(draft: &Draft, layer: Layer, check: impl FnOnce(&mut Report)) -> String {
    let mut report = draft.report();
    check(&mut report);
    format!("{} {}", report.finding(layer), broken(&report)).trim().to_owned()
}

#[test]
fn a_head_or_another_copy_exposes_a_cut_or_a_fork() {
    let (short, long) = (registered().note(), registered().note().withdrawal());
    assert_eq!(after(&long, Layer::Freshness, |it| it.check_head(short.digest(1))), "anchored");
    assert_eq!(
        after(&short, Layer::Freshness, |it| it.check_head(long.digest(2))),
        "fail CHECKPOINT /events"
    );
    for (other, relation, expected) in [
        (short.clone(), Relation::Equal, "anchored"),
        (registered(), Relation::Extension, "anchored"),
        (long.clone(), Relation::Prefix, "fail CHECKPOINT /events"),
        (registered().withdrawal(), Relation::Fork, "fail FORK /events/1"),
        (registering(&[("/record_id", json!("other"))]), Relation::Unrelated, "unanchored"),
    ] {
        assert_eq!(
            after(&short, Layer::Freshness, |it| assert_eq!(
                it.check_copy(&other.record(), "it"),
                Some(relation)
            )),
            expected
        );
    }
    let both = |it: &mut Report| {
        it.check_head(long.digest(2));
        it.check_head(long.digest(1));
    };
    assert_eq!(after(&short, Layer::Freshness, both), "fail CHECKPOINT /events");
}

#[test]
fn only_the_files_that_are_given_are_checked() {
    let given = |files: &[(&str, &str, u64)]| {
        after(&registered(), Layer::Artifacts, |report| {
            for (id, bytes, size) in files {
                report.check_artifact(id, Digest::of(&[bytes.as_bytes()]), *size);
            }
        })
    };
    assert_eq!(given(&[]), "not_checked");
    assert_eq!(given(&[("data", "data", 4); 3]), "partly_checked");
    assert_eq!(
        given(&[("data", "data", 4), ("plan", "plan", 4), ("summary", "summary", 7)]),
        "pass"
    );
    assert_eq!(given(&[("data", "date", 4), ("plan", "plan", 4)]), "fail ARTIFACT /artifacts/1");
    assert_eq!(given(&[("data", "data", 5)]), "fail ARTIFACT /artifacts/1");
    assert_eq!(given(&[("other", "data", 4)]), "fail ARTIFACT /artifacts");
}

#[test]
fn a_verifier_is_independent_only_by_the_trust_file() {
    let retired = registered().confirmed().retirement();
    let known = |edit: &dyn Fn(&mut Vec<KnownKey>)| {
        let actors = retired.record().registration().actors.clone().into_iter();
        let mut known = actors
            .map(|it| KnownKey {
                public_key: it.public_key,
                party: it.affiliation,
                roles: it.roles,
            })
            .collect();
        edit(&mut known);
        let mut report = retired.report();
        report.check_actors(&known);
        (
            report.finding(Layer::Identity),
            broken(&report),
            report.to_json()["messages"]["governance"].to_string().contains("independent"),
        )
    };
    assert!(!retired.report().to_json().to_string().contains("independent"));
    assert_eq!(known(&|_| ()), (Finding::Trusted, String::new(), true));
    // The program never signed, but nobody knows whose it is.
    assert_eq!(known(&|it| drop(it.remove(6))), (Finding::Trusted, String::new(), false));
    assert_eq!(
        known(&|it| drop(it.remove(1))),
        (Finding::Fail, "IDENTITY /actors/1".into(), false)
    );
    assert_eq!(
        known(&|it| it[3].roles.clear()),
        (Finding::Fail, "IDENTITY /actors/3".into(), false)
    );
    assert_eq!(
        known(&|it| it[4].party = "Lab\u{a0}".into()),
        (Finding::Fail, "IDENTITY /actors/4".into(), false)
    );
}

#[test]
fn i5_a_lineage_is_checked_against_the_parent() {
    let parent = registered().note();
    let lineage = json!({"record_id": "study", "event_digest": parent.digest(1), "version": 1, "claim_digest": parent.claim_digest()});
    let edits = [
        ("/record_id", json!("next")),
        ("/claim/scope", json!("Narrower.")),
        ("/claim/version", json!(2)),
        ("/claim/lineage", lineage),
    ];
    let against = |child: &Draft, parent: &Draft| {
        after(child, Layer::Lineage, |it| it.check_parent(&parent.record()))
    };
    let child = registering(&edits);
    assert_eq!(after(&child, Layer::Lineage, |_| ()), "unresolved");
    assert_eq!(against(&child, &parent), "pass");
    assert_eq!(against(&child, &parent.clone().supersession(2, child.claim_digest())), "pass");
    assert_eq!(against(&child, &parent.clone().supersession(2, Digest([1; 32]))), "fail I5 /claim");
    assert_eq!(
        against(
            &child,
            &parent
                .clone()
                .supersession(2, Digest([1; 32]))
                .edit("/payload/record_id", json!("else"))
        ),
        "pass"
    );
    assert_eq!(against(&parent, &parent), "fail I5 /claim/lineage");
    for changes in [
        vec![("/claim/claim_id", json!("other"))],
        vec![("/claim/lineage/record_id", json!("other"))],
        vec![("/claim/lineage/version", json!(2)), ("/claim/version", json!(3))],
        vec![("/claim/lineage/claim_digest", json!(Digest([1; 32])))],
        vec![("/claim/lineage/event_digest", json!(Digest([1; 32])))],
    ] {
        assert_eq!(
            against(&registering(&[&edits[..], &changes].concat()), &parent),
            format!("fail I5 {}", changes[0].0)
        );
    }
}

#[test]
fn i5_one_version_of_a_claim_has_one_digest_across_records() {
    let among = |others: &[Draft]| {
        after(&registered(), Layer::Lineage, |it| {
            it.check_versions(&others.iter().map(Draft::record).collect::<Vec<_>>())
        })
    };
    for (pointer, value, expected) in [
        ("/claim/statement", json!("other"), "fail I5 /claim"),
        ("/claim/scope", json!("other"), "fail I5 /claim"),
        ("/registered_model/family", json!("other"), "fail I5 /claim"),
        ("/parameter_regions/refutation", region("2", "4"), "fail I5 /claim"),
        ("/parameter_regions/power", region("2", "4"), "none"),
        ("/registered_procedure/description", json!("other"), "none"),
    ] {
        assert_eq!(among(&[registering(&[(pointer, value)])]), expected, "{pointer}");
    }
    let another = |scope| {
        registering(&[("/claim/claim_id", json!("another")), ("/claim/scope", json!(scope))])
    };
    assert_eq!(
        (&*among(&[another("a")]), &*among(&[another("a"), another("b")])),
        ("none", "fail I5 /claim")
    );
}
