//! What has been stored opens whole. The files in `tests/fixtures/v1` are never to be made again: a
//! later format gets a folder of its own.

use std::fs;

use plimsoll_tests::{Process, Registry, User, documents::key, repository};

use crate::{each, http::request};

fn reader() -> User {
    let user = User::default().set("PLIMSOLL_TRUST", "policy");
    user.copy(&repository().join("tests/fixtures/v1"));
    user
}

fn ask_no_quorum(user: &User) {
    user.write("policy", user.read("policy").replace("quorum witness.example.org", "quorum none"));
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

/// `verify` draws a report again, so whatever changes a page's bytes needs a new layout.
#[test]
fn reports_verify() {
    for report in ["seal-report.html", "record-report.html"] {
        let checks = &reader().json(&format!("verify {report}"), 0)["checks"];
        assert!(each(checks, "name").contains("page"));
    }
}

#[test]
fn a_mirror_audits_clean() {
    let user = reader();
    ask_no_quorum(&user);
    assert_eq!(user.json("audit mirror", 0)["entries"], 30);
}

#[test]
fn a_witness_remembers_what_it_has_cosigned() {
    let user = reader();
    let line = "witness --name second.example.org --data witness --listen 127.0.0.1:0";
    let witness = Process::start(&mut user.command(line), user.path("witness.log")).unwrap();
    let again = request(
        &format!("{}/add-checkpoint", witness.url()),
        Some(&format!("old 0\n\n{}", user.read("checkpoint"))),
    );
    assert_eq!((again.status, &*again.text()), (409, "30\n"));
    drop(witness);
    user.write("witness/format", "plimsoll-witness-v2\n");
    user.refused(line, "a newer plimsoll may read it");
}

/// Stops the ledger, and leaves it the fixtures' keys and no data.
fn emptied(registry: &mut Registry) {
    registry.ledger.kill();
    fs::remove_dir_all(registry.path("data")).unwrap();
    fs::write(registry.path("secrets/log.key"), key(8).to_pem()).unwrap();
    fs::write(registry.path("secrets/log.old.key"), key(7).to_pem()).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_and_its_replica_serve_all_that_they_did() {
    for has_copy in [false, true] {
        let (mut registry, user) = (Registry::on_postgres(1, 1), reader());
        emptied(&mut registry);
        let database = registry.database.as_ref().unwrap();
        database.copy("template0", "log");
        database.sql(&format!("SET ROLE ledger; {}", user.read("database.sql")));
        if has_copy {
            fs::rename(user.path("replica"), registry.path("data")).unwrap();
        }
        serves_all(&mut registry, user);
    }
}

#[test]
fn a_ledger_and_its_backup_serve_all_that_they_did() {
    for is_restored in [false, true] {
        let (mut registry, user) = (Registry::start(1), reader());
        emptied(&mut registry);
        let [checkpoint, backup] =
            ["checkpoint", "backup"].map(|it| user.path(it).display().to_string());
        if is_restored {
            registry.done(&format!("restore --from {backup} --checkpoint {checkpoint}"));
        } else {
            fs::rename(user.path("data"), registry.path("data")).unwrap();
        }
        assert!(registry.done(&format!("fsck --checkpoint {checkpoint}")).contains("30 entries"));
        serves_all(&mut registry, user);
    }
}

/// And takes more: first the attempt that the home has saved, and then a new one.
fn serves_all(registry: &mut Registry, user: User) {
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

    ask_no_quorum(&user);
    user.write("results.jsonl", "{\"exact\": 1, \"overlap\": 1}\n".repeat(40));
    let author = user.set("PLIMSOLL_KEY", &key(1).to_pem());
    assert_eq!(author.json("attest seal-receipt.json results.jsonl --home home", 0)["attempt"], 4);
}
