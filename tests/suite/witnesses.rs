//! Witnesses, and the operator who shows different people different logs.

use std::{fs, net::TcpListener};

use axum::{Router, extract::Request};
use plimsoll_proto::v1::{GetConsistencyProofRequest, GetCosignedCheckpointsRequest};
use plimsoll_tests::{
    Registry, User, Witness,
    documents::{attestation, hash, key, seal},
};
use plimsoll_tlog::{
    AddCheckpoint, Checkpoint, Cosigner, Hash, Leaf, LogSigner, Note, Policy, Proof, Prover, Time,
};
use rustix::process::Signal;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::{each, forger::signer, http::request, receipt, rows, serve, submit};

fn witnessed() -> (Registry, Witness) {
    let mut registry = Registry::start(1);
    let witness = Witness::start("w", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    (registry, witness)
}

/// A new user of `registry`, under `policy`, with `seal.json` at hand.
fn under(policy: &str, registry: &Registry) -> User {
    let user =
        User::of(registry, &key(1)).set("PLIMSOLL_LOG_KEY", "").set("PLIMSOLL_TRUST", "policy");
    user.write("policy", format!("\u{feff}{}", policy.replace('\n', "\r\n")));
    user.write("seal.json", seal("a").to_string());
    user
}

fn attest(user: &User, values: &str, code: i32) -> Value {
    user.write("results.jsonl", rows(values));
    user.json("attest seal.json results.jsonl --out receipt.json", code)
}

fn failed(report: &Value) -> String {
    let checks = report["checks"].as_array().unwrap().iter().filter(|it| it["status"] == "failed");
    each(&checks.cloned().collect(), "name")
}

#[test]
fn a_witness_speaks_the_protocol_and_forgets_nothing() {
    let mut witness = Witness::start("w", signer().public());
    let (url, policy) = (witness.process.url(), witness.policy().parse::<Policy>().unwrap());
    let leaves = |tag: u8| -> Vec<_> {
        (0..9).map(|it| Hash::leaf(&[it, if it < 3 { 0 } else { tag }])).collect()
    };
    let body = |tag, old_size, size, signer: &LogSigner| {
        let leaves = leaves(tag);
        let mut prover = Prover::new(&leaves[..], size);
        let proof = if (1..=size).contains(&old_size) {
            prover.consistency(old_size).unwrap()
        } else {
            Proof::default()
        };
        AddCheckpoint {
            old_size,
            proof,
            checkpoint: Checkpoint::sign(&prover.head().unwrap(), signer),
        }
    };
    let add =
        |body: &dyn ToString| request(&format!("{url}/add-checkpoint"), Some(&body.to_string()));
    let monitor = format!("{url}/{}/checkpoint", Checkpoint::origin_hash("example.org/forged"));
    assert_eq!(request(&monitor, None).status, 404);
    for (old, size) in [(0, 0), (0, 3), (3, 3), (3, 5)] {
        let sent = body(0, old, size, &signer());
        assert!(
            policy.witnessed(&(sent.checkpoint.clone() + &add(&sent).text())).unwrap().is_some()
        );
    }

    witness.restart().unwrap();
    let stale = add(&body(0, 0, 9, &signer()));
    assert_eq!(
        (stale.status, &*stale.text(), stale.header("content-type")),
        (409, "5\n", "text/x.tlog.size")
    );
    for (sent, status) in [
        (body(0, 5, 9, &LogSigner::new("example.org/other", key(9)).unwrap()).to_string(), 404),
        (body(0, 5, 9, &LogSigner::new("example.org/forged", key(8)).unwrap()).to_string(), 403),
        (body(0, 5, 3, &signer()).to_string(), 400),
        (body(0, 5, 9, &signer()).to_string().replace("old 5", "old 05"), 400),
        (body(1, 3, 9, &signer()).to_string(), 409),
        (body(1, 5, 9, &signer()).to_string(), 422),
        (body(1, 5, 5, &signer()).to_string(), 422),
        ("x".repeat(129 << 10), 413),
    ] {
        assert_eq!(add(&sent).status, status, "{sent:.200}");
    }
    let folder = format!(".plimsoll/witness/{}", Checkpoint::origin_hash("example.org/forged"));
    assert!(
        witness
            .user
            .read(&format!("{folder}/fork"))
            .ends_with(&body(1, 5, 5, &signer()).checkpoint)
    );

    // Of rival checkpoints at once, one is cosigned. A stranger's lines do not get into its record.
    let junk = Cosigner::new("junk", key(3))
        .unwrap()
        .cosign(&Note::parse(&body(0, 0, 1, &signer()).checkpoint).unwrap(), 1)
        .repeat(99);
    let statuses = std::thread::scope(|scope| {
        let (add, junk) = (&add, &junk);
        [6, 7, 8, 9]
            .map(|size| {
                scope.spawn(move || add(&(body(0, 5, size, &signer()).to_string() + junk)).status)
            })
            .map(|it| it.join().unwrap())
    });
    assert_eq!(statuses.iter().filter(|it| **it == 200).count(), 1);
    assert!(policy.witnessed(&request(&monitor, None).text()).unwrap().is_some());

    let again = format!("witness --log-key {} --listen 127.0.0.1:0 --name", signer().public());
    witness.user.refused(&format!("{again} w"), "another witness is using");
    witness.process.kill();
    witness.user.refused(&format!("{again} other"), "cannot change");
    witness.user.write(&format!("{folder}/checkpoint"), "");
    assert!(witness.restart().unwrap_err().contains("damaged"));
}

#[test]
fn a_quorum_vouches_for_a_receipt_and_dates_its_seal() {
    let mut registry = Registry::start(1);
    let mut witnesses = ["a", "b", "c"].map(|name| Witness::start(name, &registry.log_key));
    let lines =
        format!("log {}\n{}", registry.log_key, witnesses.each_ref().map(Witness::line).concat());
    let policy = format!("{lines}group two 2 a b c\nquorum two\n");
    registry.ask_witnesses(&policy);
    witnesses[2].process.kill();

    let user = under(&policy, &registry);
    let sealed = user.json("seal seal.json", 0)["log"].clone();
    assert_eq!(
        (&sealed["vouched_by"], &sealed["witnessed"]["witnesses"]),
        (&json!("witnesses"), &json!(["a", "b"]))
    );
    registry.restart_ledger().unwrap();
    attest(&user, "1 1 1 1", 0);
    let log = &user.json("verify receipt.json --offline", 0)["log"];
    assert_eq!(log["existed_by"], sealed["witnessed"]["time"]);
    assert!(log["witnessed"]["time"].as_str() > log["existed_by"].as_str());
    assert_eq!(user.json("audit --mirror copy", 0)["witnessed"]["witnesses"], json!(["a", "b"]));
    assert_eq!(user.json("audit copy", 0)["witnessed"]["witnesses"], json!(["a", "b"]));

    let sound: Value = user.read("receipt.json").parse().unwrap();
    let note = sound["cosigned"][1]["checkpoint"].as_str().unwrap();
    for (pointer, value, check) in [
        ("/cosigned", json!([]), "witnesses"),
        ("/cosigned", json!([sound["cosigned"][0]]), "witnesses"),
        ("/cosigned/1/checkpoint", json!(&note[..note.rfind('\u{2014}').unwrap()]), "witnesses"),
        ("/cosigned/0/proof", json!([]), "cosignatures"),
        ("/cosigned/0/checkpoint", json!(note), "cosignatures"),
    ] {
        user.write(
            "edited.json",
            plimsoll_tests::documents::with(sound.clone(), pointer, value).to_string(),
        );
        assert_eq!(failed(&user.json("verify edited.json --offline", 1)), check, "{pointer}");
    }

    // A reader may ask for more than the author did. Online, the log can still satisfy them.
    let strict = under(&format!("{lines}quorum c\n"), &registry);
    strict.write("receipt.json", user.read("receipt.json"));
    assert_eq!(failed(&strict.json("verify receipt.json --offline", 1)), "witnesses");
    assert_eq!(
        each(&strict.json(&format!("audit {}", user.path("copy").display()), 1)["faults"], "kind"),
        "witnesses"
    );
    witnesses[2].restart().unwrap();
    assert_eq!(strict.json("verify receipt.json", 0)["log"]["vouched_by"], "witnesses");
}

#[tokio::test]
async fn witnesses_that_hang_or_are_down_hold_up_no_submission_and_no_other_witness() {
    let (mut registry, witness) = witnessed();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let key = |name| Cosigner::new(name, key(name.as_bytes()[0])).unwrap().public().clone();
    let mut down = Witness::start("down", &registry.log_key);
    down.process.kill();
    let others = format!(
        "witness hung {} http://{}\n{}",
        key("hung"),
        silent.local_addr().unwrap(),
        down.line()
    );
    registry.ask_witnesses(&format!("{others}{}", witness.policy()));
    registry.ledger.await_log("a witness cosigns");
    witness.process.signal(Signal::STOP);
    under(&witness.policy(), &registry).json("list", 0);

    // No witness can answer before the next line, so none of these can have waited for one.
    let mut client = registry.client(0);
    for number in 0..50 {
        submit(&client, &seal(&number.to_string())).await.unwrap();
    }
    let cosigned =
        client.get_cosigned_checkpoints(GetCosignedCheckpointsRequest { min_size: 1 }).await;
    assert!(cosigned.unwrap().into_inner().checkpoints.is_empty());
    witness.process.signal(Signal::CONT);
    assert_eq!(
        under(&witness.policy(), &registry).json("seal seal.json", 0)["log"]["vouched_by"],
        "witnesses"
    );
    assert!(registry.ledger.terminate().success());
}

#[tokio::test]
async fn a_second_history_gets_no_cosignature() {
    let (registry, witness) = witnessed();
    let author = under(&witness.policy(), &registry);
    author.json("seal seal.json", 0);
    let mut twin = registry.twin();
    attest(&author, "0 0 0 0", 1);

    // In the twin, the failed attempt never happened.
    twin.ask_witnesses(&witness.policy());
    twin.ledger.await_log("more than this log has: the log was rolled back");
    twin.defy_the_halt().await;
    let accomplice = under(&format!("log {}\nquorum none\n", twin.log_key), &twin);
    assert_eq!(attest(&accomplice, "1 1 1 1", 0)["attempt"], 1);
    accomplice.json("verify receipt.json", 0);
    accomplice.json("audit --mirror copy", 0);
    twin.ask_witnesses(&witness.policy());
    witness.process.await_log("the log has signed two histories");

    let reader = under(&witness.policy(), &twin);
    reader.write("receipt.json", accomplice.read("receipt.json"));
    assert_eq!(failed(&reader.json("verify receipt.json --offline", 1)), "witnesses");
    assert_eq!(failed(&reader.json("verify receipt.json", 1)), "witnesses consistency");
    assert!(
        each(&reader.json("audit", 1)["faults"], "message")
            .contains("the witness w has seen 4 entries, which this log does not begin with")
    );

    // With no word from the witness, a cosigned beginning that both histories share is worth nothing.
    let cut_off = under(&witness.policy().replace(&witness.process.url(), ""), &twin);
    let (copy, shared) =
        (accomplice.path("copy"), author.read("receipt.json").parse::<Value>().unwrap());
    accomplice.write("copy/cosigned", shared["cosigned"][0]["checkpoint"].as_str().unwrap());
    assert_eq!(
        each(&cut_off.json(&format!("audit {}", copy.display()), 1)["faults"], "kind"),
        "witnesses"
    );
    assert!(!cut_off.path(".plimsoll/checkpoints").exists());

    author.write("other.json", accomplice.read("receipt.json"));
    assert_eq!(failed(&author.json("verify other.json --offline", 1)), "witnesses consistency");

    // The true history's cosignature does not fit it either.
    let (mut forged, honest): (Value, Value) = (
        reader.read("receipt.json").parse().unwrap(),
        author.read("receipt.json").parse().unwrap(),
    );
    forged["cosigned"] = honest["cosigned"].clone();
    reader.write("receipt.json", forged.to_string());
    assert_eq!(failed(&reader.json("verify receipt.json --offline", 1)), "cosignatures");
}

#[test]
fn a_log_that_is_rolled_back_is_caught_by_whoever_remembers_more() {
    let (registry, witness) = witnessed();
    let author = under(&witness.policy(), &registry);
    author.json("seal seal.json", 0);
    attest(&author, "1 1 1 1", 0);
    let (earlier, twin) = (author.read("receipt.json"), registry.twin());
    attest(&author, "0 0 0 0", 1);

    // That receipt is true and cosigned, and the twin has nothing to add to it.
    let reader = under(&witness.policy(), &twin);
    reader.write("receipt.json", earlier);
    reader.json("verify receipt.json --offline", 0);
    assert_eq!(failed(&reader.json("verify receipt.json", 1)), "consistency");
    assert!(each(&reader.json("audit", 1)["faults"], "message").contains("more than this log has"));
    author.set("PLIMSOLL_REGISTRY", &twin.validators[0].url()).refused(
        "attest seal.json results.jsonl",
        "rolled back or forked; both checkpoints are kept",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_cosignature_makes_an_old_history_no_newer() {
    let (registry, witness) = witnessed();
    let (author, mut client) = (under(&witness.policy(), &registry), registry.client(0));
    author.json("seal seal.json", 0);
    submit(&client, &attestation(hash(&seal("a")), 1, "1")).await.unwrap();
    let (mut old, twin) =
        (receipt(&client, hash(&seal("a"))).await.parse::<Value>().unwrap(), registry.twin());
    let new = attest(&author, "0 0 0 0", 1);
    let fresh: Value = author.read("receipt.json").parse().unwrap();
    let proof =
        client.get_consistency_proof(GetConsistencyProofRequest { old_size: 4, new_size: 6 }).await;
    old["cosigned"] = json!([{"checkpoint": fresh["cosigned"][1]["checkpoint"], "proof": Proof::from_bytes(&proof.unwrap().into_inner().proof).unwrap()}]);

    let reader = under(&witness.policy(), &registry);
    reader.write("old.json", old.to_string());
    let log = &reader.json("verify old.json --offline", 0)["log"];
    assert_eq!((&log["size"], &log["witnessed"]), (&json!(4), &new["log"]["witnessed"]));
    assert!(
        reader
            .run("verify old.json --offline")
            .stdout
            .contains("2 more entries, which this history does not cover")
    );
    assert_eq!(each(&reader.json("verify old.json", 0)["attempts"], "verdict"), "PASS FAIL");

    // Nor can the operator do it online, with the newest checkpoint and yesterday's history.
    let (now, then) = (registry.validators[0].channel(), twin.validators[0].channel());
    let two_faced = move |request: Request| {
        let channel =
            if request.uri().path().ends_with("/GetHistory") { then.clone() } else { now.clone() };
        async move { channel.oneshot(request.map(tonic::body::Body::new)).await.unwrap() }
    };
    let reader = reader.set("PLIMSOLL_REGISTRY", &serve(Router::new().fallback(two_faced)));
    assert!(
        each(&reader.json("verify old.json", 1)["checks"], "message")
            .contains("has reached size 6, and gave a history as of size 4")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_that_the_witness_did_not_cosign_is_no_answer() {
    let (registry, witness) = witnessed();
    under(&witness.policy(), &registry).json("seal seal.json", 0);
    let note = request(&format!("{}/cosigned", registry.validators[0].url()), None).text();
    let unsigned = note[..note.rfind('\u{2014}').unwrap()].to_owned();
    let anothers = Cosigner::new("w", key(3)).unwrap().cosign(&Note::parse(&note).unwrap(), 1);
    for answer in [unsigned.clone(), unsigned + &anothers] {
        let impostor = serve(Router::new().fallback(move || std::future::ready(answer.clone())));
        let reader = under(&witness.policy().replace(&witness.process.url(), &impostor), &registry);
        assert!(each(&reader.json("history seal.json", 0)["checks"], "name").ends_with("newest"));
        assert!(reader.json("audit", 0)["notes"][0].as_str().unwrap().contains("did not say"));
    }
}

#[test]
fn a_cosignature_whose_time_is_far_from_the_historys_is_disclosed() {
    let mut log = crate::forger::Forger::default().log(&seal("a")).commit();
    let (Leaf::Tally(tally), _) = &mut log.leaves[1] else { panic!() };
    tally.time = Time(3_600_000);
    let (later, cosigner) =
        (log.clone().log(&seal("b")).commit(), Cosigner::new("w", key(3)).unwrap());
    let hashes: Vec<_> =
        later.leaves.iter().map(|(leaf, _)| Hash::leaf(&leaf.to_bytes())).collect();
    let user = log.reader();
    user.write("policy", format!("witness w {}\nquorum w\n", cosigner.public()));
    for (seconds, kinds, as_of) in [
        (3630, "", "01:00"),
        (3500, "", "01:00"),
        (3690, "older_than_cosignature", "01:00"),
        (60, "clock_ahead", "00:01"),
    ] {
        let checkpoint = later.checkpoint()
            + &cosigner.cosign(&Note::parse(&later.checkpoint()).unwrap(), seconds);
        let mut receipt: Value = log.receipt(0, &[&[0]]).parse().unwrap();
        receipt["cosigned"] = json!([{"checkpoint": checkpoint, "proof": Prover::new(&hashes[..], 4).consistency(2).unwrap()}]);
        user.write("receipt.json", receipt.to_string());
        let report = user.json("verify receipt.json --trust policy", 0);
        assert_eq!(
            (&*each(&report["disclosures"], "kind"), &report["log"]["time"]),
            (kinds, &json!(format!("1970-01-01T{as_of}:00Z")))
        );
    }
}

#[test]
fn a_backup_keeps_the_cosignatures_that_the_ledger_has_lost() {
    const ROW: usize = 80;
    let (mut registry, witness) = witnessed();
    let user = under(&witness.policy(), &registry);
    let file = |folder| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let live = file(registry.path("data/cosigned"));
    let damages: [fn(&mut Vec<u8>); 5] = [
        |_| {},
        |it| it.truncate(it.len() - 2 * ROW),
        |it| it.extend([0; ROW]),
        |it| it.extend([0xff; ROW]),
        Vec::clear,
    ];
    let mut kept = Vec::new();
    for (name, damage) in ('a'..).zip(damages) {
        user.write("seal.json", seal(&name.to_string()).to_string());
        user.json("seal seal.json", 0);
        registry.done("backup --to backup");
        let copy = fs::read(file(registry.path("backup/cosigned"))).unwrap();
        let mut bytes = fs::read(&live).unwrap();
        assert!(copy.starts_with(&kept) && copy.ends_with(&bytes[bytes.len() - ROW..]), "{name}");
        assert!(kept.is_empty() || copy.len() == kept.len() + ROW, "{name}");
        kept = copy;

        registry.ledger.kill();
        damage(&mut bytes);
        fs::write(&live, bytes).unwrap();
        registry.done("backup --to backup");
        assert_eq!(fs::read(file(registry.path("backup/cosigned"))).unwrap(), kept, "{name}");
        registry.restart_ledger().unwrap();
    }
}

#[test]
fn a_cosigned_receipt_is_not_replaced_by_one_without() {
    let (registry, witness) = witnessed();
    let user = under(&witness.policy(), &registry);
    let cosigned = user.json("seal seal.json", 0)["receipt"].as_str().unwrap().to_owned();
    user.write("results.jsonl", rows("1 1 1 1"));
    assert_eq!(user.json("attest seal.json results.jsonl", 0)["receipt"], cosigned);
    let user = user.set("PLIMSOLL_TRUST", "");
    let bare = user.json(&format!("history seal.json --log-key {}", registry.log_key), 0);
    assert_ne!(bare["receipt"], cosigned);
    user.json(&format!("verify {cosigned} --offline --trust policy"), 0);
}
