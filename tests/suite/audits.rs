//! `plimsoll audit` on real logs: resuming, mirrors, and files that are not what they should be.

use std::fs;

use futures_util::{StreamExt, stream};
use plimsoll_tests::{
    Registry, User,
    documents::{attestation, hash, key, seal, signed, start, superseding},
    records::with_plan,
};
use serde_json::{Value, json};

use crate::{each, rows, sealed, serve, submit};

/// Logs `count` seals, each with a start, an attempt and a successor.
pub(crate) async fn fill(registry: &Registry, prefix: &str, count: u64) {
    let documents = (0..count).flat_map(|number| {
        let older = seal(&format!("{prefix}-{number}"));
        [
            older.clone(),
            start(hash(&older), 1),
            attestation(hash(&older), 1, "1"),
            superseding(&format!("{prefix}-{number}b"), &older),
        ]
    });
    let requests: Vec<_> = documents.map(|it| signed(&it, &key(1)).into()).collect();
    let replies =
        registry.client(0).submit_stream(stream::iter(requests)).await.unwrap().into_inner();
    assert!(replies.all(async |reply| reply.unwrap().refusal.is_none()).await);
}

fn counts(audit: &Value) -> [u64; 3] {
    ["seals", "attempts", "records"].map(|it| audit[it].as_u64().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_resumes_and_its_mirror_is_a_log_that_any_server_can_serve() {
    let registry = Registry::start(1);
    let user = with_plan(User::of(&registry, &key(1)), &[]);
    assert_eq!(user.json("audit --mirror copy", 0)["entries"], 0);
    fill(&registry, "a", 60).await;
    user.json("record new plan.yaml --out r.json", 0);
    user.json("record publish r.json", 0);
    let first = user.json("audit --mirror copy", 0);
    assert_eq!(
        (counts(&first), &first["faults"], &first["outcome"]),
        ([120, 60, 1], &json!([]), &json!("clean"))
    );

    fill(&registry, "b", 60).await;
    submit(&registry.client(0), &attestation(hash(&seal("a-0")), 2, "0")).await.unwrap();
    user.json("record add r.json note later", 0);
    user.json("record publish r.json --out receipt.json", 0);
    assert!(user.json("audit copy", 0)["notes"][0].as_str().unwrap().contains("behind"));
    user.refused("audit copy --receipt receipt.json", "use a newer one");
    let second = user.json("audit --mirror copy --receipt receipt.json", 0);
    assert_eq!((counts(&second), &second["resumed_at"]), ([240, 121, 1], &first["entries"]));
    assert_eq!(
        ["audit", "audit", "audit --from-start"]
            .map(|line| user.json(line, 0)["resumed_at"].clone()),
        [json!(0), second["entries"].clone(), json!(0)]
    );

    // A server that knows nothing but files.
    let folder = user.path("copy");
    let files = move |uri: axum::http::Uri| {
        std::future::ready(
            fs::read(folder.join(&uri.path()[1..])).map_err(|_| axum::http::StatusCode::NOT_FOUND),
        )
    };
    let (url, reader) = (serve(axum::Router::new().fallback(files)), User::default());
    for source in [format!("{url} --mirror again"), format!("--registry {url}"), "again".to_owned()]
    {
        let audit = reader.json(&format!("audit {source} --log-key {}", registry.log_key), 0);
        assert_eq!((counts(&audit), &audit["root"]), (counts(&second), &second["root"]));
    }
    assert_eq!(reader.json("audit again", 3)["outcome"], "unverified");
    assert_eq!(
        each(
            &reader.json(&format!("audit again --log-key {}", crate::forger::signer().public()), 1)
                ["faults"],
            "kind"
        ),
        "checkpoint"
    );
}

#[tokio::test]
async fn every_file_of_a_mirror_is_checked_on_every_audit() {
    let registry = Registry::start(1);
    let user = User::of(&registry, &key(1));
    fill(&registry, "a", 55).await;
    let size = user.json("audit --mirror copy", 0)["entries"].as_u64().unwrap();
    let document = format!("document/{}", hash(&seal("a-7")).hex());
    for (name, kind) in [
        ("tile/1/000.p/1", "tile"),
        ("tile/0/000", "tile"),
        ("tile/entries/000", "tile"),
        (&format!("tile/0/001.p/{}", size - 256), "tile"),
        (&format!("tile/entries/001.p/{}", size - 256), "tile"),
        (&document, "document"),
    ] {
        let path = user.path(&format!("copy/{name}"));
        let sound = fs::read(&path).unwrap();
        fs::write(&path, [&sound[..20], &[sound[20] ^ 1], &sound[21..]].concat()).unwrap();
        assert_eq!(each(&user.json("audit copy", 1)["faults"], "kind"), kind, "{name}");
        fs::remove_file(&path).unwrap();
        assert!(
            user.json("audit copy", 1)["faults"][0]["message"]
                .as_str()
                .unwrap()
                .contains("missing"),
            "{name}"
        );
        fs::write(&path, sound).unwrap();
    }
    user.write(&format!("copy/{document}"), "");
    user.json("audit --mirror copy --from-start", 0);
    user.json("audit copy", 0);

    // Nothing in a mirror is believed: not by another home, nor once it is moved or made anew.
    let (other, from_the_start) = (User::of(&registry, &key(2)), |user: &User, name: &str| {
        user.json(&format!("audit --mirror {name}"), 0)["resumed_at"] == 0
    });
    assert!(
        !from_the_start(&user, "copy")
            && from_the_start(&other, user.path("copy").to_str().unwrap())
    );
    fs::rename(user.path("copy"), user.path("moved")).unwrap();
    assert!(from_the_start(&user, "moved") && from_the_start(&user, "copy"));
    for progress in fs::read_dir(user.path(".plimsoll/audits")).unwrap() {
        let (path, mut bytes) =
            progress.map(|it| (it.path(), fs::read(it.path()).unwrap())).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, bytes).unwrap();
    }
    assert!(from_the_start(&user, "copy"));
    user.refused("audit .", "has no checkpoint");
    user.refused("audit nowhere", "neither a folder nor");
}

#[tokio::test]
async fn an_auditor_is_not_shown_a_second_history_or_a_shorter_one() {
    let mut registry = Registry::start(1);
    submit(&registry.client(0), &seal("a")).await.unwrap();
    let (user, mut twin) = (User::of(&registry, &key(1)), registry.twin());
    submit(&registry.client(0), &attestation(hash(&seal("a")), 1, "0")).await.unwrap();
    user.json("audit --mirror copy", 0);
    let (kept, line) = (
        user.read("copy/checkpoint"),
        format!("audit --mirror copy --registry {}", twin.validators[0].url()),
    );
    for cause in ["more than this log has", "does not begin with"] {
        let faults = &user.json(&line, 1)["faults"];
        assert_eq!(each(faults, "kind"), "fork fork");
        assert!(
            each(faults, "message").contains(cause)
                && each(faults, "message").contains("both checkpoints are kept")
        );
        assert_eq!(user.read("copy/checkpoint"), kept);
        twin.defy_the_halt().await;
        submit(&twin.client(0), &attestation(hash(&seal("a")), 2, "1")).await.unwrap();
    }

    // At the old address, the audit's own progress would tell even a home that forgot the checkpoint.
    registry.ledger.kill();
    fs::copy(twin.path("data/journal"), registry.path("data/journal")).unwrap();
    fs::remove_dir_all(registry.path("data/index")).unwrap();
    fs::remove_file(registry.path("data/journal.end")).unwrap();
    registry.restart_ledger().unwrap();
    fs::remove_dir_all(user.path(".plimsoll/checkpoints")).unwrap();
    fs::remove_file(user.path("copy/checkpoint")).unwrap();
    assert!(
        each(&user.json("audit --mirror copy", 1)["faults"], "message")
            .starts_with("an earlier audit read 4")
    );
}

#[test]
fn the_embedded_log_is_audited_and_listed_with_no_server() {
    let user = sealed(&seal("a"));
    user.write("results.jsonl", rows("1 1 1 1"));
    user.json("attest seal.json results.jsonl", 0);
    assert_eq!(counts(&user.json("audit --mirror copy", 0)), [1, 1, 0]);
    assert_eq!(user.json("audit", 0)["entries"], user.json("audit copy", 0)["entries"]);
    assert_eq!(each(&user.json("list", 0)["items"], "verdict"), "PASS");
}
