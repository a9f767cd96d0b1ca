//! `list`, the siblings that it finds, and `Watch`.

use futures_util::{StreamExt, TryStreamExt, stream};
use plimsoll_canon::Digest;
use plimsoll_proto::v1::{ListRequest, WatchRequest, WatchResponse};
use plimsoll_tests::{
    Registry, User,
    documents::{attestation, hash, key, seal, signed, start, superseding, with},
    proven,
    records::with_plan,
};
use serde_json::json;
use tonic::Code;

use crate::{audits::fill, each, submit};

const ROWS: Digest = Digest([7; 32]);

#[tokio::test]
async fn seals_and_records_are_found_by_each_field_also_after_a_rebuild() {
    let mut registry = Registry::start(1);
    let (mut client, user) = (registry.client(0), with_plan(User::of(&registry, &key(1)), &[]));
    let other_model =
        with(seal("Größe beta"), "/subject/system_under_test/model", json!("Llama-3"));
    for document in [
        seal("alpha"),
        other_model,
        with(seal("gamma"), "/dataset/sha256", json!(ROWS)),
        attestation(hash(&seal("alpha")), 1, "1"),
        attestation(hash(&seal("alpha")), 2, "0"),
    ] {
        submit(&client, &document).await.unwrap();
    }
    client.submit(signed(&seal("alphabet"), &key(2))).await.unwrap();
    user.json("record new plan.yaml --out r.json", 0);
    user.json("record publish r.json", 0);
    user.json("record add r.json withdrawal --reason none", 0);
    user.json("record publish r.json", 0);

    for _ in 0..2 {
        for (options, names) in [
            ("", "prompt-preference alphabet gamma Größe beta alpha"),
            ("--name ALPHA", "alphabet alpha"),
            ("--name grÖße", "Größe beta"),
            ("--name summary", "prompt-preference"),
            ("--name model-a", ""),
            ("--model llama", "Größe beta"),
            ("--author auditor.pub", "alphabet"),
            (&format!("--dataset {ROWS}"), "gamma"),
            (&format!("--dataset {ROWS} --author auditor.pub"), ""),
            ("--verdict fail", "alpha"),
            ("--verdict PASS", ""),
            ("--verdict untried --name alpha", "alphabet"),
            ("--state withdrawn", "prompt-preference"),
            ("--kind record", "prompt-preference"),
            ("--kind seal --limit 1", "alphabet"),
        ] {
            assert_eq!(
                each(&user.json(&format!("list {options}"), 0)["items"], "name"),
                names,
                "{options}"
            );
        }
        registry.ledger.kill();
        std::fs::remove_dir_all(registry.path("data/index")).unwrap();
        registry.restart_ledger().unwrap();
    }
    let item = &user.json("list --verdict FAIL", 0)["items"][0];
    assert_eq!(
        [&item["subject"], &item["attempts"], &item["author"]],
        [&json!(hash(&seal("alpha"))), &json!(2), &json!(key(1).public_key())]
    );
    user.refused("list --verdict maybe", "expected one of UNTRIED, PASS");
}

#[tokio::test]
async fn a_listing_has_the_rows_of_the_latest_attempt_and_says_what_is_superseded() {
    let mut registry = Registry::start(1);
    let (client, user) = (registry.client(0), User::of(&registry, &key(1)));
    let old = with(seal("old"), "/exclusions", json!(["timeouts"]));
    let on_three = with(attestation(hash(&old), 2, "1"), "/results/1/value", json!("3"));
    for (document, standing) in [
        (old.clone(), "null false"),
        (start(hash(&old), 1), "null false"),
        (attestation(hash(&old), 1, "0"), "FAIL false"),
        (on_three, "PASS on 3 of 4 rows false"),
        (start(hash(&old), 2), "PASS on 3 of 4 rows false"),
        (superseding("new", &old), "PASS on 3 of 4 rows true"),
        (start(hash(&old), 3), "PASS on 3 of 4 rows true"),
        (attestation(hash(&old), 3, "0"), "FAIL true"),
        (start(hash(&old), 4), "FAIL true"),
    ] {
        submit(&client, &document).await.unwrap();
        let items = &user.json("list --name old", 0)["items"];
        assert_eq!(format!("{} {}", each(items, "headline"), each(items, "superseded")), standing);
    }
    registry.ledger.kill();
    std::fs::remove_dir_all(registry.path("data/index")).unwrap();
    registry.restart_ledger().unwrap();
    assert!(user.run("list").stdout.contains("FAIL          old  (superseded seal, 3 attempts"));
    for (subject, names) in [(hash(&old), "old"), (hash(&start(hash(&old), 1)), ""), (ROWS, "")] {
        let request = ListRequest { subject: subject.to_string(), ..ListRequest::default() };
        let found = registry.client(0).list(request).await.unwrap().into_inner().items;
        assert_eq!(found.into_iter().map(|it| it.name).collect::<String>(), names);
    }
}

/// Past 1,024 subjects, a search skips those that it can rule out unread.
#[tokio::test(flavor = "multi_thread")]
async fn a_search_of_thousands_finds_just_what_reading_them_all_would() {
    let (mut registry, mut random) = (Registry::start(1), fastrand::Rng::with_seed(8));
    // Each trait is rare, so that most blocks lack it.
    let mut rare = |common: u8| if random.u8(..100) == 0 { random.u8(2..5) } else { common };
    let rows: Vec<_> = (0..2200).map(|_| [rare(1), rare(1), rare(1), rare(0)]).collect();
    let name = |number: usize| format!("größe-{}", number * 7919 % 10_007);
    let (mut seals, mut attestations) = (Vec::new(), Vec::new());
    for (number, &[author, model, dataset, tries]) in rows.iter().enumerate() {
        let document = with(
            seal(&name(number)),
            "/subject/system_under_test/model",
            json!(format!("m{model}x")),
        );
        let document = with(document, "/dataset/sha256", json!(Digest([dataset; 32])));
        seals.push(signed(&document, &key(author)));
        // The attempts pass and fail in turn.
        let attest =
            |it: u8| attestation(hash(&document), it.into(), ["1", "0"][usize::from(it % 2)]);
        attestations.extend((0..tries).map(|it| signed(&attest(it), &key(author))));
    }
    let requests = stream::iter(seals.into_iter().chain(attestations).map(Into::into));
    let replies = registry.client(0).submit_stream(requests).await.unwrap().into_inner();
    assert!(replies.all(async |it| it.unwrap().refusal.is_none()).await);

    for _ in 0..2 {
        let expect = async |mut request: ListRequest, is_wanted: &dyn Fn(&str, [u8; 4]) -> bool| {
            let mut found = Vec::new();
            request.page_size = 11;
            while found.is_empty() || !request.page_token.is_empty() {
                let page = registry.client(0).list(request.clone()).await.unwrap().into_inner();
                found.push(page.items.into_iter().map(|it| it.name).collect::<Vec<_>>());
                request.page_token = page.next_page_token;
            }
            let all = rows.iter().enumerate().rev().map(|(number, row)| (name(number), *row));
            let wanted: Vec<_> =
                all.filter(|(name, row)| is_wanted(name, *row)).map(|it| it.0).collect();
            assert_eq!(found.concat(), wanted, "{request:?}");
            wanted.len()
        };
        let any = ListRequest::default;
        for part in
            ["ÖßE-12", "777", "99", "-7", "7", &name(0), &name(1023), &name(1024), &name(2199)]
        {
            let request = ListRequest { name: part.into(), ..any() };
            assert!(expect(request, &|name, _| name.contains(&part.to_lowercase())).await > 0);
        }
        let (author, dataset) = (key(2).public_key().0.to_vec(), Digest([4; 32]).to_string());
        let status = |word: &str| ListRequest { status: word.into(), ..any() };
        for found in [
            expect(ListRequest { author: author.into(), ..any() }, &|_, it| it[0] == 2).await,
            expect(ListRequest { model: "M3X".into(), ..any() }, &|_, it| it[1] == 3).await,
            expect(ListRequest { model: "3".into(), ..any() }, &|_, it| it[1] == 3).await,
            expect(ListRequest { model: "4x".into(), ..any() }, &|_, it| it[1] == 4).await,
            expect(ListRequest { dataset, ..any() }, &|_, it| it[2] == 4).await,
            expect(status("PASS"), &|_, it| it[3] == 3).await,
            expect(status("FAIL"), &|_, it| [2, 4].contains(&it[3])).await,
        ] {
            assert!(found > 1);
        }
        expect(ListRequest { name: "m3x".into(), ..any() }, &|_, _| false).await;
        expect(ListRequest { kind: "record".into(), ..any() }, &|_, _| false).await;
        registry.restart_ledger().unwrap();
        registry.await_serving().await;
    }
}

#[tokio::test]
async fn pages_neither_skip_nor_repeat_while_the_log_grows() {
    let registry = Registry::start(1);
    let user = User::of(&registry, &key(1));
    fill(&registry, "a", 20).await;
    let dataset = format!(
        "--author {} --dataset {}",
        key(1).public_key(),
        seal("a")["dataset"]["sha256"].as_str().unwrap()
    );
    for filter in ["--name a-", &format!("--name a- {dataset}")] {
        let (mut names, mut page) = (Vec::new(), String::new());
        for round in 0..6 {
            let listed = user.json(&format!("list {filter} --limit 7 {page}"), 0);
            names.push(each(&listed["items"], "name"));
            assert_eq!(listed["next_page"].is_null(), round == 5);
            page = format!("--page {}", listed["next_page"].as_str().unwrap_or_default());
            submit(&registry.client(0), &seal(&format!("new {} {round}", filter.len())))
                .await
                .unwrap();
        }
        assert_eq!(
            names.join(" "),
            (0..20).rev().map(|it| format!("a-{it}b a-{it}")).collect::<Vec<_>>().join(" ")
        );
    }
}

#[tokio::test]
async fn another_name_for_the_same_try_is_disclosed_online_and_unchecked_offline() {
    let registry = Registry::start(1);
    let (mut client, user) = (registry.client(0), User::of(&registry, &key(1)));
    user.write("seal.json", seal("second").to_string());
    client.submit(signed(&seal("a stranger's"), &key(2))).await.unwrap();
    submit(&client, &with(seal("other rows"), "/dataset/sha256", json!(ROWS))).await.unwrap();
    assert_eq!(user.json("seal seal.json --out receipt.json", 0)["outcome"], "verified");

    for document in [
        seal("first"),
        attestation(hash(&seal("first")), 1, "0"),
        superseding("third", &seal("second")),
    ] {
        submit(&client, &document).await.unwrap();
    }
    let disclosures = &user.json("verify receipt.json", 0)["disclosures"];
    assert_eq!(each(disclosures, "kind"), "superseded sibling_seals logged_since");
    let expected = format!(
        "By the operator's word, this key has other seals on this dataset: first (attempt 1 FAIL; {}).",
        hash(&seal("first"))
    );
    assert_eq!(disclosures[1]["message"], expected);
    let checks = &user.json("verify receipt.json --offline", 0)["checks"];
    assert!(
        each(checks, "name").ends_with("siblings")
            && each(checks, "status").ends_with("not_checked")
    );
}

#[tokio::test]
async fn a_watcher_gets_every_entry_once_with_its_proof_and_can_resume() {
    let mut registry = Registry::start(1);
    let (client, log_key) = (registry.client(0), registry.log_key.clone());
    let watch = async |start_index, subject: &str| {
        client
            .clone()
            .watch(WatchRequest { start_index, subject: subject.to_owned() })
            .await
            .unwrap()
            .into_inner()
    };
    let digest =
        |it: &WatchResponse| proven(&log_key, it.index, &it.leaf, &it.proof, &it.checkpoint).digest;
    let (mut all, mut one) = (watch(0, "").await, watch(0, &hash(&seal("a-59")).to_string()).await);
    fill(&registry, "a", 60).await;
    let seen: Vec<_> = all.by_ref().take(300).try_collect().await.unwrap();
    assert!(seen.is_sorted_by(|a, b| a.index < b.index));
    assert_eq!(seen.iter().filter(|it| digest(it) == Digest::of(&[&it.document])).count(), 240);
    assert_eq!(digest(&one.message().await.unwrap().unwrap()), hash(&seal("a-59")));

    assert!(registry.ledger.terminate().success());
    assert_eq!(all.message().await.unwrap_err().code(), Code::Unavailable);
    registry.restart_ledger().unwrap();
    let user = User::of(&registry, &key(1));
    user.write("seal.json", seal("meanwhile").to_string());
    user.json("seal seal.json", 0);
    let mut resumed = watch(seen[299].index + 1, "").await;
    assert_eq!(digest(&resumed.message().await.unwrap().unwrap()), hash(&seal("meanwhile")));
    registry.validators[0].signal(rustix::process::Signal::TERM);
    assert_eq!(resumed.message().await.unwrap_err().code(), Code::Unavailable);
}
