//! The validator's pages and badges, as text. `tests/external/browser.py` looks at them.

use plimsoll_canon::Digest;
use plimsoll_tests::{
    Registry, User, Witness,
    documents::{attestation, hash, key, seal, superseding, with},
    records::NULL,
    showcase::{self, HOSTILE},
};
use serde_json::{Value, json};

use crate::http::{Reply, request};

fn get(registry: &Registry, path: &str) -> Reply {
    request(&format!("{}/{path}", registry.validators[0].url()), None)
}

/// What a page says, with single spaces and with no markup.
pub(crate) fn words(html: &str) -> String {
    let body = html.split_once("</style>").map_or(html, |it| it.1);
    let text: String = body.split('<').map(|it| it.split_once('>').map_or("", |it| it.1)).collect();
    let entities =
        [("&#60;", "<"), ("&#62;", ">"), ("&#34;", "\""), ("&#39;", "'"), ("&#38;", "&")];
    let text = entities.iter().fold(text, |text, (entity, plain)| text.replace(entity, plain));
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in: {rest}")).1;
    }
}

/// The value of each attribute `name` that follows `before`.
fn attributes<'a>(html: &'a str, before: &str, name: &str) -> Vec<&'a str> {
    let value =
        |tag: &'a str| tag.split_once(&format!(" {name}=\"")).unwrap().1.split_once('"').unwrap().0;
    html.split(before).skip(1).map(value).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seals_page_answers_the_four_questions_as_the_terminal_does() {
    let registry = Registry::start(1);
    let [older, newer] = showcase::revised(&registry).await;
    let reply = get(&registry, &format!("seal/{}", newer.hex()));
    let policy = reply.header("content-security-policy");
    assert!(
        policy.starts_with("default-src 'none'; style-src 'sha256-")
            && policy.ends_with("frame-ancestors 'none'")
    );
    assert_eq!(
        [reply.header("cache-control"), reply.header("x-content-type-options")],
        ["no-cache", "nosniff"]
    );
    let (html, page) = (reply.text(), words(&reply.text()));
    assert_in_order(
        &page,
        &[
            "What was promised The claim passes if all of these hold:the mean of accuracy is at least 0.82",
            "the 95th percentile of latency is at most 2.5",
            "What came out PASS on 1198 of 1200 rows in attempt 4",
            "accuracy.mean >= 0.820.838met",
            "How many times it was tried",
            "4 attempts: 2 FAIL, 1 INVALID, 1 PASS",
            "3 FAIL0.826 met2.730 not met",
            "2 INVALIDthe results cover 300 rows",
            "Abandoned runs The log has 1 start with no result",
            "Attempts: #1 FAIL.",
            "The first threshold came from an easier pilot set.",
            "thresholdwas \"0.85\"now \"0.82\"",
            "Who vouches for that",
            "The operator of example.org/test vouches for that.",
            &registry.log_key.to_string(),
        ],
    );
    // The first axis runs from 0.80 to 0.86, and the second from 1.8 to 2.8; both are measured from the top.
    assert_eq!(attributes(&html, "<line class=\"threshold\"", "y1"), ["66.67%", "30.00%"]);
    assert_eq!(
        attributes(&html, "<circle class=", "cy"),
        ["93.34%", "56.67%", "36.67%", "66.00%", "7.00%", "49.00%"]
    );

    let told = User::of(&registry, &key(1)).json(&format!("history {newer}"), 0);
    let disclosures = told["disclosures"].as_array().unwrap();
    assert_eq!(disclosures.len(), 4);
    for message in disclosures.iter().map(|it| it["message"].as_str().unwrap()) {
        assert_in_order(&page, &message.split(&older.to_string()).collect::<Vec<_>>());
    }
    assert!(
        words(&get(&registry, &format!("seal/{}", older.hex())).text()).contains("Superseded.")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_badge_follows_the_latest_attempt_and_never_colours_their_number() {
    let (registry, subject) = (Registry::start(1), hash(&seal("a")));
    let (mut count_colours, mut verdict_colours) = (Vec::new(), Vec::new());
    let tries = |serials: std::ops::Range<u64>, mean| {
        serials.map(|it| attestation(subject, it, mean)).collect()
    };
    let steps: [(Vec<Value>, _); 5] = [
        (vec![seal("a")], "no attempts"),
        (tries(0..1, "1"), "PASS, 1 attempt"),
        (tries(1..2, "0"), "FAIL, 2 attempts"),
        (tries(2..9, "1"), "PASS, 9 attempts"),
        (vec![superseding("b", &seal("a"))], "PASS, 9 attempts, superseded"),
    ];
    for (documents, text) in steps {
        showcase::log(&registry, documents).await;
        let badge = get(&registry, &format!("seal/{}/badge.svg", subject.hex()));
        assert_eq!(
            [badge.header("content-type"), badge.header("cache-control")],
            ["image/svg+xml", "no-cache"]
        );
        let svg = badge.text();
        assert_eq!(attributes(&svg, "<svg", "aria-label"), [format!("pre-registered, {text}: a")]);
        if let [_, verdict, count, ..] = attributes(&svg, "<rect x=", "fill")[..] {
            verdict_colours.push(verdict.to_owned());
            count_colours.push(count.to_owned());
        }
    }
    let revised =
        get(&registry, &format!("seal/{}/badge.svg", hash(&superseding("b", &seal("a"))).hex()));
    assert!(revised.text().contains("pre-registered, no attempts, revised: b"));
    let [first, failed, ninth, superseded] = &verdict_colours[..] else {
        panic!("{verdict_colours:?}")
    };
    assert!(first == ninth && first != failed && first != superseded);
    assert!(count_colours.iter().all(|it| it == superseded));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_search_finds_by_each_field_and_says_what_is_wrong_with_one() {
    let registry = Registry::start(1);
    assert!(words(&get(&registry, "").text()).contains("Nothing has been registered yet"));
    let [older, _] = showcase::revised(&registry).await;
    showcase::log(&registry, (0..27).map(|number| seal(&format!("R&D {number}")))).await;
    let (author, dataset) =
        (key(1).public_key().to_string().replace('+', "%2B"), Digest::of(&[b"tickets"]));
    for (query, rows) in [
        (String::new(), 25),
        ("q=+SUPPORT+&status=&model=".into(), 2),
        ("q=support&status=fail".into(), 1),
        (format!("q={}", older.to_string().to_uppercase()), 1),
        (format!("dataset={}&author={author}&model=MODEL", dataset.hex()), 2),
        ("team=nobody".into(), 0),
        ("q=%FF%00&other=1".into(), 0),
    ] {
        let reply = get(&registry, &format!("?{query}"));
        assert_eq!(
            (reply.status, reply.text().matches("href=\"seal/").count()),
            (200, rows),
            "{query}"
        );
    }
    let first = get(&registry, "?q=r%26d").text();
    let next = get(
        &registry,
        &attributes(&first, "<a rel=\"next\"", "href")[0].replace("&amp;", "&")[2..],
    )
    .text();
    assert_in_order(&words(&next), &["R&D 1 ", "R&D 0 ", "Newest"]);
    assert_eq!(next.matches("href=\"seal/").count(), 2);

    for (query, cause) in [
        ("author=x", "Author's key: expected"),
        ("dataset=x", "Dataset's digest: expected"),
        ("status=maybe", "expected one of"),
        ("before=x", "cannot be made"),
    ] {
        let reply = get(&registry, &format!("?{query}"));
        assert!(reply.status == 400 && words(&reply.text()).contains(cause), "{query}");
    }
    assert_eq!(get(&registry, "?q=a&q=b").status, 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_records_page_has_its_gates_regions_layers_and_events() {
    let registry = Registry::start(1);
    let record = showcase::retired(&registry).hex();
    let html = get(&registry, &format!("record/{record}")).text();
    assert_in_order(
        &words(&html),
        &[
            "Raters prefer the new summary prompt",
            "power >= 0.9 0.99 pass",
            "Excludedtheta 0.55 to 1",
            "Freshness Is this the whole record? current",
            "Truth Is the claim true? not assessed",
            "Record registered by lab",
            "Verification recorded by auditor",
            "Claim retired by lab",
        ],
    );
    let sides = |html: &str, names: &[&str]| {
        names
            .iter()
            .map(|name| attributes(html, "<rect class=\"excluded\"", name).join(" "))
            .collect::<Vec<_>>()
    };
    assert_eq!(sides(&html, &["x", "width"]), ["55.00%", "45.00%"]);
    // Theta runs from 0.2 to 1.0, and words from 2,000 down to 0.
    let planar = get(&registry, &format!("record/{}", showcase::planar(&registry).hex())).text();
    assert_eq!(
        sides(&planar, &["x", "width", "y", "height"]),
        ["50.00% 62.50%", "25.00% 12.50%", "60.00% 20.00%", "30.00% 40.00%"]
    );

    showcase::log(&registry, [seal("a"), attestation(hash(&seal("a")), 1, "1")]).await;
    let (sealed, attempt) =
        (hash(&seal("a")).hex(), hash(&attestation(hash(&seal("a")), 1, "1")).hex());
    for (kind, hex) in [
        ("seal", &*record),
        ("record", &sealed),
        ("seal", &attempt),
        ("record", &attempt),
        ("seal", "xyz"),
        ("seal", ""),
    ] {
        for rest in ["", "/badge.svg", "/receipt.json", "/more"] {
            assert_eq!(
                get(&registry, &format!("{kind}/{hex}{rest}")).status,
                404,
                "{kind}/{hex}{rest}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_names_only_the_witnesses_that_have_cosigned_its_entries() {
    let mut registry = Registry::start(1);
    let mut witness = Witness::start("witness.example.org", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    showcase::log(&registry, [seal("a")]).await;
    let (path, user) = (format!("seal/{}", hash(&seal("a")).hex()), User::default());
    user.write("policy", witness.policy());
    let download = |code| {
        user.write("receipt.json", get(&registry, &format!("{path}/receipt.json")).text());
        user.json("verify receipt.json --trust policy", code)["log"].take()
    };
    assert_eq!(download(0)["vouched_by"], "witnesses");
    let page = || words(&get(&registry, &path).text());
    assert_in_order(
        &page(),
        &["The operator and a witness", "so did witness.example.org.", "Existed by"],
    );
    let front = words(&get(&registry, "").text());
    assert_in_order(
        &front,
        &["2 entries", &registry.log_key.to_string(), "witness.example.org+", "Up to entry 2"],
    );
    assert!(!front.contains(&witness.process.address));

    witness.process.kill();
    showcase::log(&registry, [seal("b")]).await;
    assert_in_order(
        &page(),
        &[
            "The operator alone",
            "witnesses too, as of",
            "had cosigned every entry of it, but not yet the log",
        ],
    );
    showcase::log(&registry, [attestation(hash(&seal("a")), 1, "1")]).await;
    assert_in_order(
        &page(),
        &["The operator alone", "too few of the policy's witnesses", "Existed by"],
    );
    assert_eq!(download(1)["vouched_by"], "nobody");
}

#[tokio::test(flavor = "multi_thread")]
async fn users_text_is_visible_and_inert_in_pages_badges_reports_and_the_terminal() {
    let registry = Registry::start(1);
    let (sealed, record) =
        (showcase::hostile(&registry).await, showcase::hostile_record(&registry));
    let paths = [
        format!("seal/{}", sealed.hex()),
        format!("seal/{}/badge.svg", sealed.hex()),
        format!("record/{}", record.hex()),
    ];
    let mut markup: Vec<_> = paths.iter().map(|path| get(&registry, path).text()).collect();
    markup.push(get(&registry, "?q=%3Cscript%3E&team=%22%E2%80%AE%1B").text());
    markup.push(get(&registry, "").text());
    let (user, mut plain) = (User::of(&registry, &key(1)), Vec::new());
    for subject in [sealed, record] {
        plain.push(user.run(&format!("history {subject} --out r.json")).stdout);
        plain.push(user.run("report r.json --format markdown").stdout);
        markup.push(user.run("report r.json").stdout);
    }
    plain.push(user.run("list").stdout);
    for text in markup.iter().chain(&plain) {
        assert!(
            !text.contains(['\u{7}', '\u{1b}', '\u{9b}', '\r', '\u{202e}', '\u{2066}', '\u{ffff}']),
            "{text}"
        );
        assert!(text.contains("\\u001b"), "{text}");
    }
    for text in &markup {
        assert!(!["<script", "<img", "=\"javascript"].iter().any(|it| text.contains(it)), "{text}");
    }
    assert!(words(&markup[0]).contains(HOSTILE.split_once('\u{1b}').unwrap().0));
    for text in &plain {
        assert!(
            !text
                .lines()
                .any(|line| line.starts_with("::") || line.starts_with("# ") || line == "- item"),
            "{text}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_records_page_begins_with_what_its_state_would_hide() {
    let registry = Registry::start(1);
    let events = [
        &format!("result {NULL} --evidence counts.csv"),
        "evaluation",
        "exclusion",
        "verification disputed --evidence counts.csv --key auditor.pem",
    ];
    let disputed = showcase::record(&registry, &[], &events);
    showcase::log(&registry, [seal("a"), attestation(hash(&seal("a")), 1, "0")]).await;
    let binding = format!("planned_attempts: 3\n  seal_hash: {}", hash(&seal("a")));
    let late = showcase::record(&registry, &[("planned_attempts: 1", &binding)], &[]);
    for (record, parts) in [
        (disputed, &["A verifier disputes", "Excluded, and disputed", "What was promised"][..]),
        (late, &["2 gates post hoc", "its seal has 1 attempt", "What was promised"]),
    ] {
        assert_in_order(&words(&get(&registry, &format!("record/{}", record.hex())).text()), parts);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_text_is_not_repeated_for_each_branch_or_attempt() {
    let (registry, id) = (Registry::start(1), "m".repeat(50_000));
    let long = with(seal("a"), "/analysis_plan", json!("x".repeat(200_000)));
    let long =
        with(with(long, "/metrics/0/id", json!(id)), "/decision_rule/primary_metric", json!(id));
    let long = with(long, "/decision_rule/expression", json!(format!("{id}.mean >= 0.75")));
    let subject = hash(&long);
    let branches = (0..50).map(|number| superseding(&format!("b{number}"), &long));
    let attempts =
        (0..50).map(|serial| with(attestation(subject, serial, "1"), "/results", json!([])));
    showcase::log(&registry, [long.clone()].into_iter().chain(branches).chain(attempts)).await;
    let [page, receipt] = ["", "/receipt.json"]
        .map(|it| get(&registry, &format!("seal/{}{it}", subject.hex())).text().len());
    assert!(page < 3 * receipt, "{page} bytes of a receipt of {receipt}");
}
