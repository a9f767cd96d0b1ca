//! Teams: the ledger's policy, its entries in the log, and what receipts and audits make of them.

use std::fs;

use futures_util::future::join_all;
use plimsoll_tests::{
    Registry, User,
    documents::{attestation, hash, key, seal, signed, start, superseding},
    records::{noted, read, with_plan},
};
use serde_json::Value;
use tonic::Code;

use crate::{access::change, each, record_registry::publish, rows, submit};

pub(crate) fn roster(name: &str, seeds: &[u8]) -> String {
    let keys: Vec<_> = seeds.iter().map(|seed| key(*seed).public_key().to_string()).collect();
    format!("[[team]]\nname = \"{name}\"\nkeys = {keys:?}\n")
}

fn govern(registry: &mut Registry, policy: &str) {
    fs::write(registry.path("teams.toml"), policy).unwrap();
    registry.restart_ledger_under(&["env", "PLIMSOLL_POLICY=teams.toml"]).unwrap();
}

fn reform(registry: &Registry, policy: &str) {
    change(&registry.ledger, &registry.path("teams.toml"), policy, "logged a change of a team");
}

fn member(registry: &Registry, seed: u8) -> User {
    let user = User::of(registry, &key(seed));
    user.write("seal.json", seal("a").to_string());
    user.write("results.jsonl", rows(&format!("1 1 1 {seed}")));
    user
}

const RUN: &str =
    "run seal.json --results out.jsonl --out receipt.json -- cp results.jsonl out.jsonl";

#[test]
fn a_colleague_attests_until_removed_and_the_receipt_shows_why_each_could() {
    let mut registry = Registry::start(1);
    govern(&mut registry, &(roster("evals", &[1, 2]) + &roster("other", &[3])));
    let [author, ci, outsider, stranger] = [1, 2, 3, 4].map(|seed| member(&registry, seed));
    author.json(RUN, 0);
    let second = ci.json(RUN, 0);
    assert_eq!((&second["attempt"], &second["team"]), (&2.into(), &"evals".into()));
    assert_eq!(each(&second["disclosures"], "kind"), "multiple_attempts signed_by_colleague");
    outsider.refused("attest seal.json results.jsonl", "only a key of the seal's team may attest");
    outsider.refused("seal seal.json", "already logged");
    stranger.write("seal.json", seal("mine").to_string());
    stranger.refused("seal seal.json", "is in no team of this registry");

    // The author goes, and the outsider comes over.
    reform(&registry, &roster("evals", &[2, 3]));
    author.write("new.json", seal("b").to_string());
    for line in ["attest seal.json results.jsonl", "seal new.json"] {
        author.refused(line, "has been removed from its team");
    }
    outsider.json(RUN, 0);
    let report = outsider.json("verify receipt.json --offline", 0);
    assert_eq!(
        each(&report["attempts"], "signer"),
        [1, 2, 3].map(|it| key(it).public_key().to_string()).join(" ")
    );
    ci.json("verify receipt.json", 0);
    let receipt: Value = outsider.read("receipt.json").parse().unwrap();
    assert_eq!(
        receipt["histories"][0]["entries"][1]["document"]["keys"].as_array().unwrap().len(),
        2
    );

    // The log alone says so: with no policy and no index, the ledger decides the same.
    registry.ledger.kill();
    fs::remove_dir_all(registry.path("data/index")).unwrap();
    registry.restart_ledger().unwrap();
    author.refused("seal new.json", "has been removed from its team");
    let audit = ci.json("audit", 0);
    assert_eq!([&audit["teams"], &audit["attempts"]], [2, 3]);

    // A restart with the same teams logs nothing, and a key may come back.
    govern(&mut registry, &roster("evals", &[3, 2, 2]));
    ci.json("seal seal.json", 0);
    assert_eq!(ci.json("audit", 0)["entries"], audit["entries"]);
    reform(&registry, &roster("evals", &[1]));
    author.json("seal new.json", 0);
    assert_eq!(author.json("audit --from-start", 0)["seals"], 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_team_shares_its_names_and_its_siblings_and_each_key_closes_its_own_starts() {
    let mut registry = Registry::start(1);
    govern(&mut registry, &format!("unlisted_keys = \"allow\"\n{}", roster("evals", &[1, 2])));
    let [author, ci, stranger] = [1, 2, 4].map(|seed| member(&registry, seed));
    author.json("seal seal.json", 0);
    submit(&registry.client(0), &start(hash(&seal("a")), 1)).await.unwrap();
    let attested = ci.json("attest seal.json results.jsonl", 0);
    assert_eq!(
        each(&attested["disclosures"], "kind"),
        "abandoned_runs no_start_logged signed_by_colleague"
    );

    let edited = plimsoll_tests::documents::with(seal("a"), "/planned_attempts", 9.into());
    for user in [&ci, &stranger] {
        user.write("edited.json", edited.to_string());
    }
    ci.refused("seal edited.json", "its team has already sealed a different claim");
    assert_eq!(stranger.json("seal edited.json", 0)["team"], Value::Null);
    ci.write("other.json", seal("other").to_string());
    let siblings = each(&ci.json("seal other.json", 0)["disclosures"], "message");
    assert!(
        siblings.contains(&hash(&seal("a")).to_string())
            && !siblings.contains(&hash(&edited).to_string())
    );
    ci.write("newer.json", superseding("a", &seal("a")).to_string());
    ci.json("seal newer.json", 0);
    for (filter, names) in
        [("", "a other a a"), ("--team evals", "a other a"), ("--team nobody", "")]
    {
        assert_eq!(each(&ci.json(&format!("list {filter}"), 0)["items"], "name"), names);
    }
    ci.json("audit", 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seal_from_before_a_team_stays_its_authors_and_records_heed_a_removal() {
    let mut registry = Registry::start(1);
    let [author, colleague] = [1, 2].map(|seed| with_plan(member(&registry, seed), &[]));
    author.json("seal seal.json", 0);
    author.json("record new plan.yaml --out r.json", 0);
    govern(&mut registry, &roster("evals", &[2]));
    author.json(RUN, 0);
    author.refused("record publish r.json", "is in no team");
    reform(&registry, &roster("evals", &[1, 2]));
    author.json(RUN, 0);
    author.json("record publish r.json", 0);
    let colleague = colleague.set("PLIMSOLL_KEY", &key(2).to_pem());
    colleague.refused(RUN, "already logged");

    reform(&registry, "");
    let refusal =
        publish(&registry.client(0), &noted(read(&author, "r.json"), "later")).await.unwrap_err();
    assert_eq!((refusal.code(), &*refusal.reason), (Code::PermissionDenied, "removed_key"));
    author.refused(RUN, "has been removed");
    author.json("audit", 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cap_holds_in_a_race_and_stops_a_run_before_it_begins() {
    let mut registry = Registry::start(2);
    govern(&mut registry, "cap_attempts = true");
    let author = member(&registry, 1);
    author.json("seal seal.json", 0);
    while registry.client(1).submit(signed(&seal("a"), &key(1))).await.is_err() {}
    let attest = async |serial: usize| {
        let request = signed(&attestation(hash(&seal("a")), serial as u64, "0"), &key(1));
        registry
            .client(serial % 2)
            .submit(request)
            .await
            .map(|it| it.into_inner().attempt)
            .map_err(|it| it.code())
    };
    let first = join_all((0..20).map(attest)).await;
    assert_eq!(first.iter().filter(|it| **it == Err(Code::PermissionDenied)).count(), 17);
    assert_eq!(join_all((0..20).map(attest)).await, first);
    author.refused(RUN, "caps attempts at the 3 that the seal planned");
    assert!(!author.path("out.jsonl").exists());
    author.write("seal.json", superseding("a", &seal("a")).to_string());
    assert_eq!(author.json(RUN, 0)["attempt"], 1);
}

#[test]
fn a_policy_that_is_faulty_changes_no_team() {
    let mut registry = Registry::start(1);
    govern(&mut registry, &roster("evals", &[1]));
    for (policy, cause) in [
        (roster("a", &[1]) + &roster("b", &[1]), "is in both a and b"),
        (roster("a", &[1]) + &roster("a", &[2]), "two teams called a"),
        (roster("a b", &[1]), "a team's name is"),
        ("[[team]]\nname = \"a\"\nkeys = [\"AAAA\"]".into(), "key 1 of the team a is no Ed25519"),
        ("[[teams]]".into(), "line 1: unknown field `teams`"),
    ] {
        change(&registry.ledger, &registry.path("teams.toml"), &policy, cause);
        registry.refused("serve --policy teams.toml --listen 127.0.0.1:0", cause);
    }
    assert_eq!(member(&registry, 1).json("seal seal.json", 0)["team"], "evals");
}
