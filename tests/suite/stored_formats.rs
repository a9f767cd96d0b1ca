//! What has been stored opens whole. The files in `tests/fixtures/v1` are never to be made again: a
//! later format gets a folder of its own.

use std::fs;

use plimsoll_tests::{Registry, User, documents::key, repository};

use crate::each;

fn reader() -> User {
    let user = User::default().set("PLIMSOLL_TRUST", "policy");
    user.copy(&repository().join("tests/fixtures/v1"));
    user
}

#[test]
fn receipts_and_a_record_verify() {
    let user = reader();
    let seal = user.json("verify seal-receipt.json", 0);
    assert_eq!(
        (&*each(&seal["attempts"], "verdict"), &seal["log"]["vouched_by"]),
        ("PASS PASS", &"witnesses".into())
    );
    assert!(
        seal["team"] == "evals"
            && each(&seal["disclosures"], "kind").contains("signed_by_colleague")
    );
    assert_eq!(user.json("verify record-receipt.json", 0)["record"]["state"], "excluded");
    assert_eq!(
        user.json("record check record.json --receipt record-receipt.json", 0)["state"],
        "excluded"
    );
}

#[tokio::test]
async fn a_ledger_and_its_backup_serve_all_that_they_did_and_take_more() {
    for is_restored in [false, true] {
        let (mut registry, user) = (Registry::start(1), reader());
        registry.ledger.kill();
        fs::remove_dir_all(registry.path("data")).unwrap();
        fs::write(registry.path("secrets/log.key"), key(8).to_pem()).unwrap();
        fs::write(registry.path("secrets/log.old.key"), key(7).to_pem()).unwrap();
        let [checkpoint, backup] =
            ["checkpoint", "backup"].map(|it| user.path(it).display().to_string());
        if is_restored {
            registry.done(&format!("restore --from {backup} --checkpoint {checkpoint}"));
        } else {
            fs::rename(user.path("data"), registry.path("data")).unwrap();
        }
        assert!(registry.done(&format!("fsck --checkpoint {checkpoint}")).contains("30 entries"));
        // The witness is gone, and only what it cosigned back then can meet the quorum.
        let gone = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        registry.ask_witnesses(
            &user.read("policy").replace("\nquorum", &format!(" http://{gone}\nquorum")),
        );

        let user = user.set("PLIMSOLL_REGISTRY", &registry.validators[0].url());
        assert_eq!(
            each(&user.json("list", 0)["items"], "name"),
            "prompt-preference english-plurals english-plurals"
        );
        let audit = user.json("audit --receipt seal-receipt.json --receipt record-receipt.json", 0);
        assert_eq!([&audit["seals"], &audit["attempts"], &audit["records"]], [2, 3, 1]);
        assert_eq!(user.json("verify seal-receipt.json", 0)["log"]["vouched_by"], "witnesses");

        user.write(
            "policy",
            user.read("policy").replace("quorum witness.example.org", "quorum none"),
        );
        user.write("results.jsonl", "{\"exact\": 1, \"overlap\": 1}\n".repeat(40));
        let author = user.set("PLIMSOLL_KEY", &key(1).to_pem());
        assert_eq!(author.json("attest seal-receipt.json results.jsonl", 0)["attempt"], 3);
    }
}
