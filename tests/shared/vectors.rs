//! Published vectors for canonical bytes, signatures, aggregates, Merkle proofs and notes.

use std::fs;

use plimsoll_canon::{Canonical, Json, JsonError, Signature, SigningKey};
use plimsoll_prereg::{Document, Kind};
use plimsoll_tests::User;
use plimsoll_tlog::{
    Checkpoint, Cosigner, Hash, LogKey, Note, Policy, Proof, Prover, Tile, TiledLog, Tiles,
    TreeHead,
};
use serde_json::{Value, json};

use crate::{data, items, json, text};

fn bytes(hex: &Value) -> Vec<u8> {
    const_hex::decode(text(hex)).unwrap()
}

#[test]
#[ignore = "reads ../shared"]
fn prereg_canonical_bytes_and_refusals() {
    let (vectors, user) = (json("vectors/prereg.json"), User::default());
    for case in items(&vectors["canonical"]) {
        assert_eq!(
            Canonical::parse(text(&case["json"]).as_bytes()).unwrap().as_bytes(),
            text(&case["canonical"]).as_bytes()
        );
        user.write("doc.json", text(&case["json"]));
        assert_eq!(user.json("hash --json-doc doc.json", 0)["digest"], case["digest"]);
    }
    for refused in items(&vectors["refused_json"]) {
        user.write("doc.json", text(refused));
        user.refused("hash --json-doc doc.json", "doc.json: line 1");
    }
}

#[test]
#[ignore = "reads ../shared"]
fn prereg_signature() {
    let example = &json("vectors/prereg.json")["signed_example"];
    let seal =
        Document::parse(Kind::Seal, &fs::read(data("vectors/example-seal.json")).unwrap()).unwrap();
    let envelope =
        seal.sign(&SigningKey::from_seed(&bytes(&example["private_seed_hex"]).try_into().unwrap()));
    assert_eq!(
        serde_json::from_str::<Value>(&envelope).unwrap()["signature"],
        example["signature"]
    );
    let user = User::default();
    user.write("signed.json", envelope);
    assert_eq!(
        user.json(
            &format!("check signed.json --public-key {}", text(&example["public_key_hex"])),
            0
        )["digest"],
        example["seal_hash"]
    );
}

#[test]
#[ignore = "reads ../shared"]
fn prereg_aggregates() {
    let user = User::default();
    for case in items(&json("vectors/prereg.json")["aggregates"]) {
        let rows: Vec<_> = items(&case["values"])
            .iter()
            .map(|value| format!("{{\"x\": {}}}", text(value)))
            .collect();
        user.write("rows.jsonl", rows.join("\n"));
        let found = &user.json(&format!("results rows.jsonl --precision {}", case["precision"]), 0)
            ["metrics"][0];
        for (aggregate, expected) in case["expected"].as_object().unwrap() {
            assert_eq!(found[aggregate], *expected, "{aggregate} of {}", case["values"]);
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_public_logs_digests() {
    let (log, user) = (json("vectors/public-log.json"), User::default());
    user.write("prompt.txt", text(&log["text"]["input"]));
    user.write("config.json", log["json_doc"]["input"].to_string());
    user.write("rows.json", log["dataset"]["rows"].to_string());
    for (name, arguments) in [
        ("text", "--text prompt.txt"),
        ("json_doc", "--json-doc config.json"),
        ("dataset", "--dataset rows.json"),
    ] {
        assert_eq!(user.json(&format!("hash {arguments}"), 0)["digest"], log[name]["digest"]);
    }
    for case in items(&log["seals"]) {
        user.write("seal.json", case["seal"].to_string());
        assert_eq!(user.json("check seal.json", 0)["digest"], case["seal_hash"]);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn rfc_8785() {
    for name in ["arrays", "french", "structures", "unicode", "values", "weird"] {
        let [input, output] = ["input", "output"]
            .map(|side| fs::read(data(&format!("vectors/jcs/{side}/{name}.json"))).unwrap());
        assert_eq!(Json::parse(&input).unwrap().to_jcs(), output, "{name}");
        if name == "unicode" {
            assert_ne!(Canonical::parse(&input).unwrap().json().as_bytes(), output);
        }
    }
    for case in items(&json("vectors/jcs/rfc8785-appendix-b.json")) {
        let number = f64::from_be_bytes(bytes(&case["ieee754"]).try_into().unwrap());
        let written = Canonical::parse(format!("{number:e}").as_bytes()).ok();
        assert_eq!(json!(written.as_ref().map(Canonical::json)), case["json"]);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn json_test_suite() {
    let mut accepted = 0;
    for entry in fs::read_dir(data("vectors/jsontestsuite")).unwrap().map(Result::unwrap) {
        let (name, parsed) = (
            entry.file_name().into_string().unwrap(),
            Canonical::parse(&fs::read(entry.path()).unwrap()),
        );
        if name.starts_with("y_object_duplicated_key") {
            assert!(matches!(parsed, Err(JsonError::Duplicate { .. })), "{name}");
        } else if name.starts_with("y_") {
            assert!(parsed.is_ok(), "{name}");
            accepted += 1;
        }
    }
    assert_eq!(accepted, 93);
}

#[test]
#[ignore = "reads ../shared"]
fn rfc_6962() {
    let tree = json("vectors/rfc6962/tree.json");
    let leaves: Vec<_> =
        items(&tree["leaves_hex"]).iter().map(|leaf| Hash::leaf(&bytes(leaf))).collect();
    for (size, root) in (0..).zip(items(&tree["root_hex_by_size"])) {
        assert_eq!(Prover::new(&leaves[..], size).head().unwrap().root.0[..], bytes(root));
    }
    // A hash of the wrong length is refused before there is a proof to check.
    let hash = |value: &Value| value.as_str()?.parse::<Hash>().ok();
    let head = |case: &Value, size: &str, root: &str| {
        Some(TreeHead { size: case[size].as_u64()?, root: hash(&case[root])? })
    };
    let proof = |case: &Value| {
        case["proof"].as_array().into_iter().flatten().map(hash).collect::<Option<_>>().map(Proof)
    };
    let (inclusion, consistency) =
        (json("vectors/rfc6962/inclusion.json"), json("vectors/rfc6962/consistency.json"));
    assert_eq!(items(&inclusion).len() + items(&consistency).len(), 196);
    for case in items(&inclusion) {
        let check = || {
            head(case, "treeSize", "root")?
                .check_inclusion(case["leafIdx"].as_u64()?, hash(&case["leafHash"])?, &proof(case)?)
                .ok()
        };
        assert_eq!(case["wantErr"], check().is_none(), "{}", case["file"]);
    }
    for case in items(&consistency) {
        let check = || {
            head(case, "size2", "root2")?
                .check_consistency(&head(case, "size1", "root1")?, &proof(case)?)
                .ok()
        };
        // This one is meant to pass with roots of 12 bytes.
        let short_roots = text(&case["file"]).contains("sizes-are-equal-one-and-proof-is-empty");
        assert_eq!(case["wantErr"] == true || short_roots, check().is_none(), "{}", case["file"]);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn rfc_8032() {
    for case in items(&json("vectors/ed25519/rfc8032.json")) {
        let (key, message) = (
            SigningKey::from_seed(&bytes(&case["seed"]).try_into().unwrap()),
            bytes(&case["message"]),
        );
        let signature = Signature::try_from(&bytes(&case["signature"])[..]).unwrap();
        assert_eq!(
            (&key.public_key().0[..], key.sign(&message)),
            (&bytes(&case["public_key"])[..], signature)
        );
        let verifier = key.public_key().verifier().unwrap();
        assert!(
            verifier.verify(&message, &signature).is_ok()
                && verifier.verify(b"another", &signature).is_err()
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn c2sp_notes_and_checkpoints() {
    let read = |name: &str| fs::read_to_string(data(name)).unwrap();
    let key: LogKey = read("vectors/c2sp/example.vkey").trim().parse().unwrap();
    assert_eq!(Note::parse(&read("vectors/c2sp/example.note")).unwrap().verify([&key]), Ok(&key));
}

struct Published;

impl Tiles for Published {
    type Error = ();

    fn fetch(&self, tile: Tile) -> Result<Option<Vec<u8>>, ()> {
        Ok(fs::read(data("vectors/tlog-tiles/log").join(tile.to_string())).ok())
    }
}

#[test]
#[ignore = "reads ../shared"]
fn another_programs_tiled_log_reads_at_every_size() {
    let read =
        |name: &str| fs::read_to_string(data(&format!("vectors/tlog-tiles/{name}"))).unwrap();
    let key: LogKey = read("log.vkey").trim().parse().unwrap();
    let head =
        |name: &str| Checkpoint::verify(&read(name), std::slice::from_ref(&key)).unwrap().head;
    let whole = TiledLog::open(Published, head("log/checkpoint")).unwrap();
    for size in 1..=15 {
        let head = head(&format!("log/checkpoint.{size}"));
        assert_eq!(TiledLog::open(Published, head).unwrap().leaves(0).unwrap().len() as u64, size);
        assert_eq!(whole.root_at(size).unwrap(), head.root);
    }
    // Its entries are no Plimsoll leaves, and that is all that the command has against it.
    let line = format!("audit {} --log-key {key}", data("vectors/tlog-tiles/log").display());
    let audit = plimsoll_tests::User::default().json(&line, 1);
    assert!(
        audit["entries"] == 15 && items(&audit["faults"]).iter().all(|it| it["kind"] == "leaf"),
        "{audit}"
    );
}

#[test]
#[ignore = "reads ../shared"]
fn the_worked_cosignature_verifies_and_is_the_one_that_we_make() {
    let page = fs::read_to_string(data("../design/log-formats.md")).unwrap();
    let blocks: Vec<_> = page.split_once("## 9.").unwrap().1.split("```\n").collect();
    let ((log, witness), (proof, note)) =
        (blocks[1].split_once('\n').unwrap(), blocks[3].split_once("\n\n").unwrap());
    let policy: Policy = format!("log {log}\nwitness w {witness}quorum w\n").parse().unwrap();
    assert_eq!(policy.witnessed(note).unwrap().unwrap().time.0, 1_700_000_000_000);
    let proof = Proof(proof.lines().skip(2).map(|line| line.parse().unwrap()).collect());
    Checkpoint::verify(note, &policy.logs)
        .unwrap()
        .head
        .check_inclusion(0, Hash::leaf(b""), &proof)
        .unwrap();

    let seed = bytes(&json("vectors/ed25519/rfc8032.json")[1]["seed"]).try_into().unwrap();
    let cosigner = Cosigner::new("witness.example.org", SigningKey::from_seed(&seed)).unwrap();
    assert!(note.ends_with(&cosigner.cosign(&Note::parse(note).unwrap(), 1_700_000_000)));
}
