//! A connection that breaks at each moment of an attestation, in turn.

use plimsoll_tests::{
    Proxy, Registry, User,
    documents::{key, seal},
};

/// Runs `line` with the connection cut at its first piece, then at its second, and so on.
fn each_run_is_one_attempt(proxy: &Proxy, user: &User, line: &str) {
    user.write("seal.json", seal("a").to_string());
    user.json("seal seal.json", 0);
    for moment in 1.. {
        user.write("next.jsonl", format!("{{\"acc\": {moment}}}\n").repeat(4));
        proxy.cut_at(Some(moment));
        let report = user.json(line, 0);
        assert_eq!((&report["attempt"], &report["duplicate"]), (&moment.into(), &false.into()));
        assert!(!report["disclosures"].to_string().contains("abandoned"), "{report}");
        if proxy.cut_at(None).is_some() {
            assert!(moment > 6, "only {moment} pieces passed");
            let history = user.json("history seal.json", 0);
            assert_eq!(history["attempts"].as_array().unwrap().len(), moment);
            return drop(user.json("audit", 0));
        }
    }
}

#[test]
fn between_a_client_and_its_validator() {
    let registry = Registry::start(1);
    let proxy = Proxy::to(&registry.validators[0].address);
    let user = User::of(&registry, &key(1)).set("PLIMSOLL_REGISTRY", &proxy.url);
    each_run_is_one_attempt(
        &proxy,
        &user,
        "run seal.json --results out.jsonl -- cp next.jsonl out.jsonl",
    );
}

#[test]
fn between_a_validator_and_its_ledger() {
    let mut registry = Registry::start(0);
    let proxy = Proxy::to(&registry.ledger.address);
    registry.add_validator_of(&proxy.url, "secrets/validator.token");
    each_run_is_one_attempt(&proxy, &User::of(&registry, &key(1)), "attest seal.json next.jsonl");
}
