//! The validator's plain HTTP.

use plimsoll_canon::{Digest, PublicKey};
use plimsoll_tests::{
    Registry,
    documents::{attestation, canonical, hash, key, seal, signed, with},
    proven,
};
use plimsoll_tlog::{Checkpoint, Hash, Layer, Proof};
use serde_json::{Value, json};

use crate::{audits::fill, each, submit};

pub(crate) struct Reply {
    pub status: u16,
    headers: ureq::http::HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |it| it.to_str().unwrap())
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.body.clone()).unwrap()
    }
}

/// A GET, or with a body a POST.
pub(crate) fn request(url: &str, body: Option<&str>) -> Reply {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
    let (head, mut body) = body
        .map_or_else(|| agent.get(url).call(), |body| agent.post(url).send(body))
        .unwrap()
        .into_parts();
    Reply { status: head.status.as_u16(), headers: head.headers, body: body.read_to_vec().unwrap() }
}

#[tokio::test]
async fn what_never_changes_may_be_cached_and_nothing_else_may() {
    let registry = Registry::start(1);
    fill(&registry, "a", 55).await;
    let get = |path: &str| request(&format!("{}/{path}", registry.validators[0].url()), None);
    let checkpoint = get("checkpoint");
    let size = Checkpoint::verify(&checkpoint.text(), std::slice::from_ref(&registry.log_key))
        .unwrap()
        .head
        .size;
    assert_eq!(
        (checkpoint.header("content-type"), checkpoint.header("cache-control")),
        ("text/plain; charset=utf-8", "no-cache")
    );

    for (path, width) in [
        ("000".to_owned(), 256),
        ("000.p/7".to_owned(), 7),
        (format!("001.p/{}", size - 256), size - 256),
    ] {
        let [hashes, entries, documents] =
            ["0", "entries", "documents"].map(|layer| get(&format!("tile/{layer}/{path}")));
        for reply in [&hashes, &entries, &documents] {
            assert_eq!(
                (reply.header("content-type"), reply.header("cache-control")),
                ("application/octet-stream", "public, max-age=31536000, immutable")
            );
        }
        let leaves = Layer::Entries.items(&entries.body).unwrap();
        assert_eq!(
            (leaves.len() as u64, Layer::Documents.items(&documents.body).unwrap().len() as u64),
            (width, width)
        );
        assert_eq!(
            leaves.iter().flat_map(|leaf| Hash::leaf(leaf).0).collect::<Vec<_>>(),
            hashes.body
        );
    }
    let document = get(&format!("document/{}", hash(&seal("a-1")).hex()));
    assert_eq!(
        (&document.body[..], document.header("x-content-type-options")),
        (canonical(&seal("a-1")).as_bytes(), "nosniff")
    );
    assert!(document.header("cache-control").contains("immutable"));

    let (beyond, unknown) = (size - 255, Digest([0; 32]).hex());
    for path in [
        "tile/0/001",
        "tile/entries/001",
        "tile/documents/002.p/1",
        "tile/1/000.p/2",
        "tile/63/000.p/1",
        "tile/0/0",
        "tile/0/x018/x014/x398/x509/x481/983",
        &format!("tile/0/001.p/{beyond}"),
        &format!("tile/entries/001.p/{beyond}"),
        &format!("document/{unknown}"),
        "document/x",
        "cosigned",
        "else",
    ] {
        let reply = get(path);
        assert_eq!((reply.status, reply.header("cache-control")), (404, "no-store"), "{path}");
    }
}

#[tokio::test]
async fn a_bundle_of_large_documents_comes_whole() {
    let registry = Registry::start(1);
    let seals: Vec<_> = (0..6)
        .map(|number| {
            with(seal(&number.to_string()), "/analysis_plan", json!("x".repeat(1_000_000)))
        })
        .collect();
    for seal in &seals {
        submit(&registry.client(0), seal).await.unwrap();
    }
    let bundle =
        request(&format!("{}/tile/documents/000.p/12", registry.validators[0].url()), None).body;
    let documents = Layer::Documents.items(&bundle).unwrap();
    assert!(documents.iter().step_by(2).map(|it| Digest::of(&[it])).eq(seals.iter().map(hash)));
}

#[test]
fn a_post_is_a_submission_like_any_other() {
    let registry = Registry::start(1);
    let post = |body: &str, status| {
        let reply = request(&format!("{}/submit", registry.validators[0].url()), Some(body));
        assert_eq!(
            (reply.status, reply.header("cache-control")),
            (status, "no-store"),
            "{}",
            reply.text()
        );
        reply.text().parse::<Value>().unwrap()
    };
    let body = |document: &Value, signer| {
        let request = signed(document, &key(signer));
        with(
            request.signed_json.parse().unwrap(),
            "/public_key",
            json!(PublicKey::try_from(&request.public_key[..]).unwrap()),
        )
    };
    let attempt = |serial, signer| {
        with(
            body(&attestation(hash(&seal("a")), serial, "0.5"), signer),
            "/results_digest",
            json!(Digest([1; 32])),
        )
        .to_string()
    };
    post(&attempt(1, 1), 404);
    let sealing = body(&seal("a"), 1).to_string();
    assert_eq!(post(&sealing, 200)["digest"], json!(hash(&seal("a"))));
    for (serial, duplicate) in [(1, false), (2, true)] {
        let reply = post(&attempt(serial, 1), 200);
        assert_eq!(
            [&reply["attempt"], &reply["verdict"], &reply["duplicate"]],
            [&json!(1), &json!("FAIL"), &json!(duplicate)]
        );
        let (proof, text) =
            (serde_json::from_value::<Proof>(reply["proof"].clone()).unwrap(), |name: &str| {
                reply[name].as_str().unwrap()
            });
        proven(
            &registry.log_key,
            reply["index"].as_u64().unwrap(),
            text("leaf").as_bytes(),
            &proof.to_bytes(),
            text("checkpoint"),
        );
    }
    post(&attempt(3, 2), 403);
    post(&body(&seal("a"), 2).to_string(), 409);
    for (faulty, rules) in [
        (sealing.replace("model-a", "model-b"), "signature"),
        (sealing.replace("public_key", "key"), "public_key"),
        (sealing.replacen('{', "{\"public_key\":\"\",", 1), "duplicate_member"),
        (sealing.replacen('{', "{\"rows\":[],", 1), "unknown_member"),
        (sealing.clone() + &" ".repeat(1 << 20), "max_size"),
        (String::new(), "json"),
    ] {
        assert_eq!(each(&post(&faulty, 400)["violations"], "rule"), rules);
    }
}
