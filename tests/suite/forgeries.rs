//! Each way in which an operator could hide an attempt within one log, and what catches it.
//! `docs/threat-model.md` has the same table.

use plimsoll_evidence::EventType;
use plimsoll_receipt::Report;
use plimsoll_tests::{
    User,
    documents::{attestation, hash, key, seal, start, superseding, with},
    records::{extended, noted, read, with_plan},
};
use plimsoll_tlog::{Action, KeyChange, Leaf, LogSigner, Policy, Time};
use serde_json::{Value, json};

use crate::{
    each,
    forger::{Forger, attempt, signer},
};

fn run(serial: u64) -> Value {
    attestation(hash(&seal("a")), serial, "1")
}

/// A seal and its first attempt: entries 0 and 1.
fn tried() -> Forger {
    Forger::default().log(&seal("a")).log(&run(1))
}

/// Commits, and asserts the check of `verify` that fails on a receipt of `shown` for the subject in
/// `slot`, and the kinds of fault that `audit` finds.
#[track_caller]
fn caught(log: Forger, slot: usize, shown: &[&[u64]], by_verify: &str, by_audit: &str) {
    let log = log.commit();
    let user = log.reader();
    user.write("receipt.json", log.receipt(slot, shown));
    let checks =
        user.json("verify receipt.json", i32::from(!by_verify.is_empty()))["checks"].clone();
    let failed: Value =
        checks.as_array().unwrap().iter().filter(|it| it["status"] == "failed").cloned().collect();
    let audit = user.json("audit log", i32::from(!by_audit.is_empty()));
    assert_eq!(
        (&*each(&failed, "name"), &*each(&audit["faults"], "kind")),
        (by_verify, by_audit),
        "{audit}"
    );
}

#[test]
fn an_honest_log_passes_both() {
    let log = tried()
        .commit()
        .log(&start(hash(&seal("a")), 1))
        .log(&superseding("b", &seal("a")))
        .supersession();
    caught(log, 0, &[&[0, 1, 3, 5], &[4]], "", "");
}

#[test]
fn leaving_out_the_last_attempt_needs_a_false_tally() {
    caught(tried().log(&run(2)), 0, &[&[0, 1]], "completeness", "");
    caught(tried().log(&run(2)).claiming(0, 1), 0, &[&[0, 1]], "", "tally");
}

#[test]
fn leaving_out_a_middle_attempt_needs_a_false_link() {
    let twice = tried().log(&run(2));
    caught(twice.clone().log(&run(3)), 0, &[&[0, 1, 3]], "completeness", "");
    let skipping = twice.log(&run(3)).but(|it| it.previous = Some(1));
    caught(skipping.clone(), 0, &[&[0, 1, 3]], "numbering", "link");
    caught(skipping.but(|it| it.action = attempt(2)), 0, &[&[0, 1, 3]], "", "link numbering");
}

#[test]
fn a_supersession_cannot_be_hidden_from_either_side() {
    let newer = tried().log(&superseding("b", &seal("a")));
    caught(newer.clone().supersession(), 0, &[&[0, 1]], "completeness", "");
    caught(newer.clone().supersession(), 0, &[&[0, 1, 3]], "completeness", "");
    caught(newer.clone().supersession(), 1, &[&[2]], "completeness", "");
    caught(newer.clone(), 0, &[&[0, 1]], "", "supersession");
    caught(
        newer.clone().but(|it| it.action = Action::Seal { supersedes: None, team: None }),
        1,
        &[&[2]],
        "documents",
        "document",
    );
    caught(
        newer.supersession().but(|it| it.digest = hash(&seal("c"))),
        0,
        &[&[0, 1, 3], &[2]],
        "completeness",
        "supersession",
    );
}

#[test]
fn a_number_cannot_be_skipped_or_repeated() {
    for number in [1, 3] {
        caught(
            tried().log(&run(2)).but(|it| it.action = attempt(number)),
            0,
            &[&[0, 1, 2]],
            "numbering",
            "numbering",
        );
    }
    caught(tried().log(&run(1)), 0, &[&[0, 1, 2]], "numbering", "duplicate");
}

#[test]
fn logging_a_seal_twice_gives_a_fresh_count_that_only_an_audit_sees() {
    let again = tried().log(&seal("a")).log(&run(2)).but(|it| it.action = attempt(1));
    caught(again, 1, &[&[2, 3]], "", "duplicate");
}

#[test]
fn a_tally_that_is_false_for_a_moment_stays_in_the_log() {
    caught(tried().claiming(0, 0).commit().claiming(0, 1), 0, &[&[0, 1]], "", "tally");
    let unfinished = tried().commit().log(&run(2)).reader();
    assert_eq!(each(&unfinished.json("audit log", 1)["faults"], "kind"), "tally");
}

#[test]
fn the_operator_cannot_write_in_an_authors_name() {
    let shown: &[&[u64]] = &[&[0, 1, 2]];
    caught(tried().log_as(2, &run(2)), 0, shown, "authority", "authority");
    caught(
        tried().log_as(2, &run(2)).but(|it| it.key = key(1).public_key()),
        0,
        shown,
        "documents",
        "document",
    );
    caught(
        tried().log(&with(run(2), "/results/0/metric_id", json!("other"))),
        0,
        shown,
        "documents",
        "document",
    );
    caught(tried().log(&with(run(2), "/attempt", json!(2))), 0, shown, "documents", "document");
    caught(tried().log(&run(2)).but(|it| it.time = Time(0)), 0, shown, "completeness", "leaf");
    caught(tried().log(&start(hash(&seal("b")), 1)), 0, &[&[0, 1]], "", "link");
}

#[test]
fn a_log_that_breaks_its_rules_is_mirrored_as_evidence_and_a_false_receipt_is_no_reference() {
    let log = tried().log_as(2, &run(2)).but(|it| it.key = key(1).public_key()).commit();
    let user = log.reader();
    for line in ["audit log --mirror kept", "audit kept"] {
        assert!(
            each(&user.json(line, 1)["faults"], "message").contains("signature does not verify")
        );
    }
    user.write("receipt.json", log.receipt(0, &[&[0, 1]]));
    user.refused("audit log --receipt receipt.json", "the receipt does not verify");
    std::fs::remove_file(user.path(&format!("log/document/{}", hash(&run(1)).hex()))).unwrap();
    assert_eq!(
        user.json("audit log --mirror partial", 1)["notes"],
        json!(["The mirror's checkpoint is left as it was."])
    );
}

#[test]
fn a_record_is_held_to_its_rules_and_to_its_seal() {
    let binding = format!("seal_hash: {}\n  planned_attempts: 3", hash(&seal("a")));
    let user = with_plan(User::default(), &[("planned_attempts: 1", &binding)]);
    user.json("record new plan.yaml --out r.json", 0);
    user.json("record add r.json artifact counts.csv --role result", 0);
    let planned = read(&user, "r.json");
    let result = json!({"attempt": 1, "attestation_hash": hash(&run(1)), "measurements": {}, "evidence": ["counts.csv"]});
    let observed = extended(planned.clone(), EventType::Result, &result);
    let evaluated =
        extended(observed.clone(), EventType::Evaluated, &json!(observed.evaluate(&[])));

    let log = Forger::default().log(&seal("a")).publish(&planned, 0).log(&run(1));
    caught(log.clone().publish(&evaluated, 2), 1, &[&[0, 3], &[1, 2, 4, 5]], "", "");
    caught(log.clone().publish(&evaluated, 2), 1, &[&[0, 3], &[1, 2, 4]], "completeness", "");
    caught(log.clone().publish(&evaluated, 2), 1, &[&[1, 2, 4, 5]], "completeness", "");
    let (overtaken, shown): (_, &[&[u64]]) =
        (log.clone().log(&run(2)).publish(&evaluated, 2), &[&[0, 3, 4], &[1, 2, 5, 6]]);
    caught(overtaken.clone(), 1, shown, "binding", "record");
    caught(
        overtaken.but(|it| it.action = Action::Event { sequence: 3, seal: None, covers: Some(2) }),
        1,
        shown,
        "documents",
        "record",
    );
    let forked = log.publish(&observed, 2).publish(&noted(planned.clone(), "another way"), 2);
    caught(forked, 1, &[&[0, 3], &[1, 2, 4, 5]], "documents", "numbering");
    caught(Forger::default().publish(&planned, 0), 0, &[&[0, 1]], "completeness", "link");
}

#[test]
fn a_later_history_may_neither_drop_nor_discover_an_earlier_entry() {
    let report = |log: &Forger, shown| {
        Report::of(log.receipt(0, &[shown]).as_bytes(), |_| {
            Policy::of_logs(vec![signer().public().clone()])
        })
    };
    for (earlier, later, check) in [
        (&[0, 1][..], &[0, 1][..], None),
        (&[0, 1], &[0], Some("consistency")),
        (&[0], &[0, 1], Some("consistency")),
    ] {
        let log = tried().claiming(0, *earlier.last().unwrap()).commit();
        let mut old = report(&log, earlier);
        old.update(report(&log.claiming(0, *later.last().unwrap()).commit(), later));
        assert_eq!(old.failure().map(|it| it.name), check);
    }
}

#[test]
fn a_key_writes_for_a_team_only_while_the_log_has_it_there() {
    let sealed = Forger::default().team("t", &[1, 2]).log(&seal("a"));
    let team = Some(sealed.slots[0].0);
    let sealed = sealed.but(|it| it.action = Action::Seal { supersedes: None, team });
    caught(sealed.clone().log_as(2, &run(1)), 1, &[&[0], &[1, 2]], "", "");
    caught(sealed.clone().log_as(2, &run(1)), 1, &[&[1, 2]], "completeness", "");
    caught(
        sealed.clone().log_as(3, &run(1)).team("t", &[3]),
        1,
        &[&[0, 3], &[1, 2]],
        "authority",
        "authority",
    );

    let late = sealed.team("t", &[1]).log_as(2, &run(1));
    caught(late.clone(), 1, &[&[0, 2], &[1, 3]], "authority", "authority authority");
    caught(late, 1, &[&[0], &[1, 3]], "completeness", "authority authority");

    // A seal that leaves its team out escapes the team's searches, and only an audit sees that.
    caught(Forger::default().team("t", &[1]).log(&seal("a")), 1, &[&[1]], "", "authority");
}

#[test]
fn the_logs_key_changes_only_with_both_keys() {
    let [thief, new] = [3, 4].map(|seed| LogSigner::new("example.org/forged", key(seed)).unwrap());
    let own = crate::forger::signer();
    let changed = |changes: &[[&LogSigner; 2]]| {
        let mut log = tried();
        for (index, keys) in (2..).zip(changes) {
            log.leaves.push((Leaf::Key(KeyChange::sign(index, Time(1), *keys, None)), Vec::new()));
        }
        log
    };
    caught(changed(&[[&new, &own]]), 0, &[&[0, 1]], "", "");
    caught(changed(&[[&own, &new]]), 0, &[&[0, 1]], "", "key");
    caught(changed(&[[&own, &new], [&thief, &own]]), 0, &[&[0, 1]], "", "key");
}
