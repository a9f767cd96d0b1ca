//! The normative JSON Schemas as a second opinion on a running validator.

use plimsoll_proto::v1::Refusal;
use plimsoll_tests::{
    Registry,
    documents::{attestation, hash, key, pointers, seal, signed, superseding, with, without},
};
use serde_json::{Value, json};
use tonic::Code;

/// The rules that the specification's prose and `docs/rules.md` add to the schemas.
const BEYOND_THE_SCHEMAS: [&str; 8] = [
    "time",
    "decimal",
    "identifier",
    "range",
    "unique",
    "rule_syntax",
    "unknown_metric",
    "primary_metric",
];

fn replacements() -> Vec<Value> {
    let digests =
        ["a".repeat(64), "A".repeat(64), "a".repeat(63), "a".repeat(65), "a".repeat(64) + "\n"];
    let values = json!([
        null,
        true,
        0,
        -1,
        1,
        3.0,
        1.5,
        12,
        13,
        1e300,
        9_007_199_254_740_992_u64,
        [],
        {},
        [""],
        [1],
        [{}],
        [[]],
        "",
        " ",
        "x",
        "AND",
        "acc",
        "1a",
        "\u{212a}",
        "acc\n",
        "0.5",
        "00.5",
        "1e3",
        "-0",
        ".5",
        "=",
        "!=",
        "mean",
        "MEAN",
        "random",
        "lower_is_better",
        "prereg-v2",
        "2026-02-30T00:00:00Z",
        "2026-02-28T00:00:00.5Z",
    ]);
    values
        .as_array()
        .unwrap()
        .iter()
        .cloned()
        .chain(digests.map(|hex| json!(format!("sha256:{hex}"))))
        .collect()
}

/// Every single change to `document`.
fn mutations(document: &Value) -> Vec<Value> {
    let mut all = vec![with(document.clone(), "/extra", json!(1))];
    for pointer in pointers(document) {
        all.push(without(document.clone(), &pointer));
        all.extend(replacements().into_iter().map(|value| with(document.clone(), &pointer, value)));
        if let Some(Value::Object(members)) = document.pointer(&pointer) {
            all.push(with(document.clone(), &format!("{pointer}/extra"), json!(1)));
            all.push(with(document.clone(), &pointer, members.values().cloned().collect()));
        }
    }
    all
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn the_validator_refuses_whatever_the_schemas_refuse() {
    let registry = Registry::start(1);
    let (mut client, older, mut random) =
        (registry.client(0), seal("older"), fastrand::Rng::with_seed(7));
    client.submit(signed(&older, &key(1))).await.unwrap();
    let newer = with(superseding("newer", &older), "/exclusions", json!(["timeouts"]));
    for (name, sound) in [("seal", newer), ("attestation", attestation(hash(&older), 1, "0.5"))] {
        let schema =
            jsonschema::validator_for(&crate::json(&format!("vectors/{name}.schema.json")))
                .unwrap();
        let mut documents = mutations(&sound);
        for _ in 0..20 {
            let twice = mutations(random.choice(&documents).unwrap());
            documents.extend(random.choose_multiple(twice, 50));
        }
        let (mut refused, mut accepted) = (0, 0);
        for document in documents {
            let refusal =
                client.submit(signed(&document, &key(1))).await.map_err(Refusal::from).err();
            let violations = refusal
                .filter(|it| it.code() == Code::InvalidArgument)
                .map(|it| it.violations)
                .unwrap_or_default();
            if schema.is_valid(&document) {
                assert!(
                    violations.iter().all(|it| BEYOND_THE_SCHEMAS.contains(&&*it.rule)),
                    "{document}\n{violations:?}"
                );
                accepted += usize::from(violations.is_empty());
            } else {
                assert!(!violations.is_empty(), "{document}");
                refused += 1;
            }
        }
        println!("{name}: {refused} refused by both, {accepted} accepted by both");
        assert!(refused > 1000 && accepted > 10);
    }
}
