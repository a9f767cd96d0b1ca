//! Made-up histories that give pages and reports something of each kind to show.

use futures_util::{StreamExt, stream};
use plimsoll_canon::Digest;
use serde_json::{Value, json};

use crate::{
    Registry, User,
    documents::{attestation, hash, key, seal, signed, start, with},
    records::{NULL, read, with_plan},
};

/// Markup, Markdown, terminal escapes, a bidirectional override, a workflow command and a script's address.
pub const HOSTILE: &str = "<script>alert(1)</script><img src=x onerror=alert(2)>\"' &amp; </style></title>--> \
    [x](javascript:alert(3)) ![y](https://example.org/y.png) `` ` **bold** | @someone #1 www.example.org :smile: $x$ \
    \u{1b}[2J\u{1b}]8;;javascript:alert(4)\u{7}\u{9b}31m \u{202e}desrever\u{2066}\u{200b}\u{e0041} \u{ffff}\n# heading\n::error::x\r\n- item";

/// Logs `documents` in order, under the first test key.
pub async fn log(registry: &Registry, documents: impl IntoIterator<Item = Value>) {
    let requests: Vec<_> = documents.into_iter().map(|it| signed(&it, &key(1)).into()).collect();
    let mut replies =
        registry.client(0).submit_stream(stream::iter(requests)).await.unwrap().into_inner();
    while let Some(reply) = replies.next().await {
        assert_eq!(reply.unwrap().refusal, None);
    }
}

fn edited<const N: usize>(document: Value, edits: [(&str, Value); N]) -> Value {
    edits.into_iter().fold(document, |document, (pointer, value)| with(document, pointer, value))
}

/// A seal that was replaced after one failure, and its replacement. That has a run of too few rows, an
/// abandoned one, a failure, and a pass on 1,198 of 1,200 rows.
pub async fn revised(registry: &Registry) -> [Digest; 2] {
    let metric = |id: &str, name: &str, direction: &str| json!({"id": id, "name": name, "definition_uri": format!("https://example.org/metrics/{id}"), "direction": direction});
    let older = edited(
        seal("Support answers stay correct"),
        [
            ("/dataset/n", json!(1200)),
            ("/dataset/sha256", json!(Digest::of(&[b"tickets"]))),
            (
                "/metrics",
                json!([
                    metric("accuracy", "accuracy", "higher_is_better"),
                    metric("latency", "seconds", "lower_is_better")
                ]),
            ),
            (
                "/decision_rule",
                json!({"expression": "accuracy.mean >= 0.85 AND latency.p95 <= 2.5", "primary_metric": "accuracy", "threshold": "0.85", "comparison": ">=", "precision": 3}),
            ),
            ("/exclusions", json!(["Rows on which the grader times out."])),
            ("/planned_attempts", json!(4)),
        ],
    );
    let newer = edited(
        older.clone(),
        [
            ("/decision_rule/expression", json!("accuracy.mean >= 0.82 AND latency.p95 <= 2.5")),
            ("/decision_rule/threshold", json!("0.82")),
            (
                "/supersedes",
                json!({"seal_hash": hash(&older), "reason": "The first threshold came from an easier pilot set."}),
            ),
        ],
    );
    let result = |id: &str, aggregate: &str, value: &str| json!({"metric_id": id, "aggregate": aggregate, "value": value});
    let run = |seal: &Value, serial, [rows, scored]: [u64; 2], mean, p95| {
        let scored = scored.to_string();
        let results = [
            result("accuracy", "mean", mean),
            result("accuracy", "count", &scored),
            result("latency", "p95", p95),
        ];
        let attempt = edited(
            attestation(hash(seal), serial, "0"),
            [("/results", json!(results)), ("/n_evaluated", json!(rows))],
        );
        [start(hash(seal), serial), attempt]
    };
    let histories = [
        &[older.clone()][..],
        &run(&older, 1, [1200; 2], "0.809", "2.210"),
        std::slice::from_ref(&newer),
        &run(&newer, 1, [1200; 2], "0.804", "2.140"),
        &run(&newer, 2, [300; 2], "0.853", "1.980"),
        &run(&newer, 3, [1200; 2], "0.826", "2.730"),
        &run(&newer, 4, [1200, 1198], "0.838", "2.310"),
        &[start(hash(&newer), 5)],
    ];
    log(registry, histories.concat()).await;
    [hash(&older), hash(&newer)]
}

/// A seal with so many attempts, which slowly improve. One in fifty has no results.
pub async fn tried(registry: &Registry, attempts: u64) -> Digest {
    let (seal, mut random) =
        (seal(&format!("Nightly regression, {attempts} runs")), fastrand::Rng::with_seed(1));
    let subject = hash(&seal);
    let attempt = |serial: u64| {
        let attempt = attestation(
            subject,
            serial,
            &format!("0.{}", 620 + 180 * serial / attempts + random.u64(..90)),
        );
        if serial % 50 == 7 { with(attempt, "/results", json!([])) } else { attempt }
    };
    log(registry, [seal].into_iter().chain((1..=attempts).map(attempt))).await;
    subject
}

/// A nested rule of six terms, with a literal that is rounded and values that binary64 cannot hold.
pub async fn intricate(registry: &Registry) -> Digest {
    let huge = format!("1{}", "0".repeat(320));
    let rule = format!(
        "acc.mean >= 0.7499996 AND NOT (acc.max > {huge} OR acc.min == 0)\nAND (acc.p10 > 0.5 OR NOT acc.p90 < 0.9 AND acc.count >= 4)"
    );
    let seal = with(seal("A rule with branches"), "/decision_rule/expression", json!(rule));
    let values = [
        ("mean", "0.750000"),
        ("max", &huge),
        ("min", "0.000001"),
        ("p10", "0.4"),
        ("p90", "0.95"),
        ("count", "4"),
    ];
    let results = values.map(
        |(aggregate, value)| json!({"metric_id": "acc", "aggregate": aggregate, "value": value}),
    );
    log(
        registry,
        [seal.clone(), with(attestation(hash(&seal), 1, "0"), "/results", json!(results))],
    )
    .await;
    hash(&seal)
}

/// A seal with [`HOSTILE`] in each of its texts, which replaces another and has an attempt that excludes a row.
pub async fn hostile(registry: &Registry) -> Digest {
    let texts = [
        "/subject/name",
        "/subject/system_under_test/model",
        "/harness/tool",
        "/harness/version",
        "/metrics/0/name",
        "/analysis_plan",
    ];
    let older = with(seal(HOSTILE), "/dataset/sha256", json!(Digest::of(&[b"hostile"])));
    let newer = edited(
        texts.into_iter().fold(older.clone(), |seal, at| with(seal, at, json!(HOSTILE))),
        [
            ("/metrics/0/definition_uri", json!("javascript:alert(5)")),
            ("/exclusions", json!([HOSTILE])),
            ("/supersedes", json!({"seal_hash": hash(&older), "reason": HOSTILE})),
        ],
    );
    let sibling = with(older.clone(), "/planned_attempts", json!(9));
    let attempt = with(attestation(hash(&newer), 1, "1"), "/results/1/value", json!("3"));
    log(registry, [older, sibling, newer.clone(), attempt]).await;
    hash(&newer)
}

/// Publishes the example's plan, with `edits`, after each of `events`.
pub fn record(registry: &Registry, edits: &[(&str, &str)], events: &[&str]) -> Digest {
    let user = with_plan(User::of(registry, &key(1)), edits);
    user.json("record new plan.yaml --out r.json", 0);
    user.json("record publish r.json", 0);
    for event in events {
        user.json(&format!("record add r.json {event}"), 0);
    }
    user.json("record publish r.json", 0);
    read(&user, "r.json").digest()
}

/// A record of one parameter, whose claim is excluded and retired.
pub fn retired(registry: &Registry) -> Digest {
    let (result, verification) = (
        format!("result {NULL} --evidence counts.csv"),
        "verification confirmed --evidence counts.csv --key auditor.pem",
    );
    record(registry, &[], &[&result, "evaluation", "exclusion", verification, "retirement"])
}

/// A record of two parameters, part of whose claim is excluded.
pub fn planar(registry: &Registry) -> Digest {
    let edits = [
        ("record_id: prompt-preference", "record_id: preference-by-length"),
        (
            "  predictions:",
            "    - {parameter_id: words, description: the length of the text}\n  predictions:",
        ),
        ("at: {", "at: {words: 500, "),
        ("search: {theta: 0..1}", "search: {theta: 0.3..0.9, words: 0..2000}"),
        (
            "power: {theta: 0.55..1}",
            "power: [{theta: 0.6..0.9, words: 0..800}, {theta: 0.7..0.9, words: 800..1600}]",
        ),
        ("refutation: {theta: 0.55..1}", "refutation: {theta: 0.55..0.8, words: 200..1800}"),
    ];
    record(
        registry,
        &edits,
        &[&format!("result {NULL} --evidence counts.csv"), "evaluation", "exclusion"],
    )
}

/// A record of three parameters, with no result and with [`HOSTILE`] in each of its texts.
pub fn hostile_record(registry: &Registry) -> Digest {
    let text =
        json!(HOSTILE).to_string().replace('\u{9b}', "\\u009b").replace('\u{ffff}', "\\uffff");
    let more = "    - {parameter_id: a, description: a}\n    - {parameter_id: b, description: b}\n  predictions:";
    let edits = [
        ("record_id: prompt-preference", "record_id: hostile"),
        ("  predictions:", more),
        ("{theta: ", "{a: 0..1, b: 0..1, theta: "),
        ("at: {a: 0..1, b: 0..1,", "at: {a: 0, b: 0,"),
        ("Raters prefer the new summary prompt in at least 55% of pairs.", &text),
        ("A made-up study, to show the format.", &text),
        ("binomial\n", &format!("{text}\n  assumptions: [{text}]\n")),
        ("theta = 0.5", &text),
        ("the share of pairs in which the new prompt wins", &text),
    ];
    record(registry, &edits, &["note <b>\u{202e}x</b>", "valuation [x](javascript:alert(6))"])
}
