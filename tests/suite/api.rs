//! The gRPC API: numbering, replays, authority, streams and proofs.

use futures_util::{StreamExt, future::join_all, stream};
use plimsoll_canon::Digest;
use plimsoll_proto::v1::{
    self, Refusal, SubmitRequest, SubmitStreamResponse, ValidateRequest, Verdict,
};
use plimsoll_tests::{
    Client, Registry, User,
    documents::{attestation, hash, key, seal, signed, start, superseding, with, without},
    proven,
};
use plimsoll_tlog::{Action, Checkpoint, Hash, Proof};
use serde_json::{Value, json};
use tonic::Code;

use crate::{receipt, submit};

async fn streamed(mut client: Client, requests: Vec<SubmitRequest>) -> Vec<SubmitStreamResponse> {
    let replies = client.submit_stream(stream::iter(requests).map(Into::into)).await.unwrap();
    replies.into_inner().map(Result::unwrap).collect().await
}

async fn unary(mut client: Client, request: SubmitRequest) -> SubmitStreamResponse {
    client.submit(request).await.map(tonic::Response::into_inner).map_err(Refusal::from).into()
}

fn code(reply: &SubmitStreamResponse) -> Code {
    reply.refusal.as_ref().map_or(Code::Ok, Refusal::code)
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_attempts_are_numbered_without_gaps_across_a_kill() {
    let mut registry = Registry::start(2);
    let (clients, seal) = ([registry.client(0), registry.client(1)], seal("busy"));
    let subject = hash(&seal);
    submit(&clients[0], &seal).await.unwrap();

    // Every fourth attestation is sent twice, and refusals of three kinds stand between them.
    let mut requests = Vec::new();
    for serial in 0..2000 {
        let document = attestation(subject, serial, "0.8");
        requests.extend(vec![
            (signed(&document, &key(1)), Code::Ok);
            if serial % 4 == 0 { 2 } else { 1 }
        ]);
        requests.extend(match serial % 10 {
            1 => Some((signed(&document, &key(2)), Code::PermissionDenied)),
            2 => Some((
                signed(&with(document, "/attempt", json!(1)), &key(1)),
                Code::InvalidArgument,
            )),
            3 => Some((
                signed(&attestation(Digest([9; 32]), serial, "0.8"), &key(1)),
                Code::NotFound,
            )),
            _ => None,
        });
    }
    fastrand::Rng::with_seed(6).shuffle(&mut requests);
    let (requests, expected): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
    let (calls, streams) = requests.split_at(requests.len() / 2);
    let calls = calls
        .iter()
        .zip(clients.iter().cycle())
        .map(|(request, client)| tokio::spawn(unary(client.clone(), request.clone())));
    let streams = streams
        .chunks(200)
        .zip(clients.iter().cycle())
        .map(|(chunk, client)| tokio::spawn(streamed(client.clone(), chunk.to_vec())));
    let (calls, streams) = tokio::join!(join_all(calls), join_all(streams));
    let replies: Vec<_> = calls
        .into_iter()
        .map(Result::unwrap)
        .chain(streams.into_iter().flat_map(Result::unwrap))
        .collect();
    assert_eq!(replies.iter().map(code).collect::<Vec<_>>(), expected);

    let mut numbers = vec![None; 2000];
    for reply in replies.iter().filter(|reply| reply.refusal.is_none()) {
        let entry =
            proven(&registry.log_key, reply.index, &reply.leaf, &reply.proof, &reply.checkpoint);
        assert!(
            matches!(entry.action, Action::Attestation { attempt, .. } if attempt.get() == reply.attempt)
        );
        let owner =
            numbers[usize::try_from(reply.attempt).unwrap() - 1].get_or_insert(entry.digest);
        assert_eq!(*owner, entry.digest, "two documents got attempt {}", reply.attempt);
    }
    assert!(numbers.iter().all(Option::is_some));
    assert_eq!(replies.iter().filter(|reply| reply.duplicate).count(), 500);

    registry.restart_ledger().unwrap();
    let user = User::of(&registry, &key(1));
    user.write("results.jsonl", crate::rows("1 1 1 0"));
    let next = user.json(&format!("attest {subject} results.jsonl"), 0);
    assert_eq!(
        (&next["attempt"], next["attempts"].as_array().unwrap().len()),
        (&json!(2001), 2001)
    );
    assert!(
        std::fs::metadata(user.path(next["receipt"].as_str().unwrap())).unwrap().len() > 3 << 20,
        "several pieces"
    );
}

#[tokio::test]
async fn a_replay_gets_the_first_entry_under_the_current_checkpoint() {
    let registry = Registry::start(1);
    let (mut client, seal) = (registry.client(0), seal("a"));
    submit(&client, &seal).await.unwrap();
    let document = attestation(hash(&seal), 1, "0.8");
    let first = submit(&client, &document).await.unwrap();
    submit(&client, &attestation(hash(&seal), 2, "0.1")).await.unwrap();

    let request = signed(&document, &key(1));
    let respelt = format!("{:#}", serde_json::from_str::<Value>(&request.signed_json).unwrap())
        .replace(": 4,", ": 4.0,");
    let again = client
        .submit(SubmitRequest { signed_json: respelt, ..request })
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        (again.duplicate, again.index, again.attempt, &again.leaf),
        (true, first.index, 1, &first.leaf)
    );
    assert_ne!(again.checkpoint, first.checkpoint);
    proven(&registry.log_key, again.index, &again.leaf, &again.proof, &again.checkpoint);
    assert!(submit(&client, &seal).await.unwrap().duplicate);
}

#[tokio::test]
async fn the_same_results_are_a_replay_unless_they_close_a_start() {
    let registry = Registry::start(1);
    let (client, seal) = (registry.client(0), seal("a"));
    let results = |serial, mean| SubmitRequest {
        results_digest: Digest([5; 32]).to_string(),
        ..signed(&attestation(hash(&seal), serial, mean), &key(1))
    };
    let requests = vec![
        signed(&seal, &key(1)),
        results(1, "0.1"),
        results(2, "0.9"),
        signed(&start(hash(&seal), 1), &key(1)),
        results(3, "0.9"),
        results(4, "0.9"),
    ];
    let replies = streamed(client, requests).await;
    let found: Vec<_> = replies.iter().map(|it| (it.attempt, it.duplicate, it.verdict())).collect();
    let (none, fail, pass) = (Verdict::Unspecified, Verdict::Fail, Verdict::Pass);
    assert_eq!(
        found,
        [
            (0, false, none),
            (1, false, fail),
            (1, true, fail),
            (0, false, none),
            (2, false, pass),
            (1, true, fail)
        ]
    );
    assert_eq!(replies[2].digest, replies[1].digest);
}

#[tokio::test]
async fn only_the_sealing_key_may_write_to_a_history() {
    let registry = Registry::start(1);
    let (client, seal) = (registry.client(0), seal("a"));
    let logged = attestation(hash(&seal), 1, "1");
    submit(&client, &seal).await.unwrap();
    submit(&client, &logged).await.unwrap();
    let attempts = [
        &seal,
        &logged,
        &attestation(hash(&seal), 2, "0"),
        &start(hash(&seal), 1),
        &superseding("b", &seal),
        &superseding("c", &logged),
    ];
    let replies =
        streamed(client.clone(), attempts.map(|document| signed(document, &key(2))).into()).await;
    let denied = Code::PermissionDenied;
    assert_eq!(
        replies.iter().map(code).collect::<Vec<_>>(),
        [Code::AlreadyExists, denied, denied, denied, denied, Code::NotFound]
    );
    assert!(
        replies[0].refusal.as_ref().unwrap().message.contains(&key(1).public_key().to_string())
    );

    let forged = SubmitRequest {
        public_key: key(1).public_key().0.to_vec().into(),
        ..signed(attempts[2], &key(2))
    };
    assert_eq!(
        unary(client.clone(), forged).await.refusal.unwrap().violations[0].path,
        "/signature"
    );
    assert_eq!(submit(&client, attempts[2]).await.unwrap().attempt, 2);
}

#[tokio::test]
async fn a_stream_is_logged_in_order_and_outlives_refusals() {
    let registry = Registry::start(1);
    let mut requests = Vec::new();
    for number in 0..40 {
        let seal = seal(&format!("claim-{number}"));
        let early = attestation(hash(&seal), 0, "1");
        let documents = [
            early,
            seal.clone(),
            json!({}),
            attestation(hash(&seal), 1, "1"),
            attestation(hash(&seal), 2, "1"),
        ];
        requests.extend(documents.map(|document| signed(&document, &key(1))));
    }
    let replies = streamed(registry.client(0), requests).await;
    assert_eq!(replies.len(), 200);
    for claim in replies.chunks(5) {
        let found: Vec<_> = claim.iter().map(|reply| (code(reply), reply.attempt)).collect();
        assert_eq!(
            found,
            [
                (Code::NotFound, 0),
                (Code::Ok, 0),
                (Code::InvalidArgument, 0),
                (Code::Ok, 1),
                (Code::Ok, 2)
            ]
        );
    }
    assert!(
        replies
            .iter()
            .filter(|reply| reply.refusal.is_none())
            .is_sorted_by_key(|reply| reply.index)
    );
}

#[tokio::test]
async fn validate_gives_the_bytes_to_sign_and_writes_nothing() {
    let registry = Registry::start(1);
    let (mut client, seal) = (registry.client(0), seal("a"));
    let validate = async |signed_json: String, signer: Option<u8>| {
        let public_key =
            signer.map(|seed| key(seed).public_key().0.to_vec()).unwrap_or_default().into();
        registry
            .client(0)
            .validate(ValidateRequest { signed_json, public_key })
            .await
            .map(tonic::Response::into_inner)
            .map_err(|it| it.code())
    };
    let unsigned = validate(seal.to_string(), None).await.unwrap();
    assert_eq!(unsigned.digest, hash(&seal).to_string());
    let envelope = json!({"seal": seal, "signature": key(1).sign(&unsigned.canonical)}).to_string();
    assert_eq!(validate(envelope.clone(), Some(1)).await, Ok(unsigned));
    for signer in [None, Some(2)] {
        assert_eq!(validate(envelope.clone(), signer).await, Err(Code::InvalidArgument));
    }
    let attested = attestation(hash(&seal), 1, "1").to_string();
    for orphan in
        [attested.clone(), start(hash(&seal), 1).to_string(), superseding("b", &seal).to_string()]
    {
        assert_eq!(validate(orphan, None).await, Err(Code::NotFound));
    }
    let checkpoint =
        client.get_checkpoint(v1::GetCheckpointRequest {}).await.unwrap().into_inner().checkpoint;
    assert_eq!(Checkpoint::unverified(&checkpoint).unwrap().head.size, 0);

    submit(&client, &seal).await.unwrap();
    assert_eq!(validate(attested.clone(), Some(2)).await, Err(Code::PermissionDenied));
    assert!(validate(attested, Some(1)).await.is_ok());
    assert_eq!(submit(&client, &attestation(hash(&seal), 2, "1")).await.unwrap().attempt, 1);
}

#[tokio::test]
async fn a_refusal_lists_every_violation_within_what_a_status_can_carry() {
    let registry = Registry::start(1);
    let client = registry.client(0);
    let faulty = without(
        with(seal("a"), "/decision_rule/expression", json!("acc.mean >= x")),
        "/harness/tool",
    );
    let request = SubmitRequest { public_key: vec![1; 5].into(), ..signed(&faulty, &key(1)) };
    let violations = unary(client.clone(), request).await.refusal.unwrap().violations;
    let found: Vec<_> = violations.iter().map(|it| (&*it.path, &*it.rule)).collect();
    assert_eq!(
        found,
        [
            ("/harness/tool", "required"),
            ("/decision_rule/expression", "rule_syntax"),
            ("/public_key", "public_key")
        ]
    );
    assert!(violations[1].message.starts_with("column 13:"));

    let flood = signed(&with(seal("a"), "/exclusions", json!(vec![0; 500])), &key(1));
    let cut = unary(client.clone(), flood.clone()).await.refusal.unwrap();
    assert!(
        cut.message.contains(&format!("{} do not fit", 500 - cut.violations.len())),
        "{}",
        cut.message
    );
    assert_eq!(
        streamed(client, vec![flood]).await[0].refusal.as_ref().unwrap().violations.len(),
        500
    );
}

#[tokio::test]
async fn documents_of_a_megabyte_are_logged_and_larger_ones_refused_by_name() {
    let registry = Registry::start(1);
    let client = registry.client(0);
    let large = |name: &str| {
        let empty = with(seal(name), "/analysis_plan", json!(""));
        with(
            empty.clone(),
            "/analysis_plan",
            json!("x".repeat((1 << 20) - empty.to_string().len())),
        )
    };
    let mut requests: Vec<_> =
        (0..6).map(|number| signed(&large(&number.to_string()), &key(1))).collect();
    requests.push(SubmitRequest {
        signed_json: requests[0].signed_json.replacen("xx", "xxx", 1),
        ..requests[0].clone()
    });
    let mut replies = streamed(client.clone(), requests).await;
    assert_eq!(replies.pop().unwrap().refusal.unwrap().violations[0].rule, "max_size");
    assert!(replies.iter().all(|reply| code(reply) == Code::Ok));
    let user = User::of(&registry, &key(1));
    user.write("large.json", receipt(&client, hash(&large("5"))).await);
    assert_eq!(user.json("verify large.json", 0)["outcome"], "verified_with_disclosures");
}

#[tokio::test]
async fn proofs_are_served_for_any_earlier_checkpoint() {
    let registry = Registry::start(1);
    let (mut client, mut heads) = (registry.client(0), Vec::new());
    for number in 0..20 {
        let reply = submit(&client, &seal(&number.to_string())).await.unwrap();
        heads.push(
            Checkpoint::verify(&reply.checkpoint, std::slice::from_ref(&registry.log_key))
                .unwrap()
                .head,
        );
    }
    let newest = heads[19];
    for old in heads {
        let request = v1::GetConsistencyProofRequest { old_size: old.size, new_size: newest.size };
        let proof = client.get_consistency_proof(request).await.unwrap().into_inner().proof;
        newest.check_consistency(&old, &Proof::from_bytes(&proof).unwrap()).unwrap();
        let request = v1::GetInclusionProofRequest { index: old.size / 3, tree_size: old.size };
        let reply = client.get_inclusion_proof(request).await.unwrap().into_inner();
        old.check_inclusion(
            old.size / 3,
            Hash::leaf(&reply.leaf),
            &Proof::from_bytes(&reply.proof).unwrap(),
        )
        .unwrap();
    }
    for (low, high) in [(0, 0), (5, 4), (1, newest.size + 1), (u64::MAX, u64::MAX)] {
        let inclusion = client
            .get_inclusion_proof(v1::GetInclusionProofRequest { index: low, tree_size: high })
            .await;
        let consistency = client
            .get_consistency_proof(v1::GetConsistencyProofRequest { old_size: low, new_size: high })
            .await;
        assert_eq!(
            [inclusion.unwrap_err().code(), consistency.unwrap_err().code()],
            [Code::OutOfRange; 2]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_history_read_under_load_is_whole_at_its_checkpoint() {
    let registry = Registry::start(1);
    let (client, first) = (registry.client(0), seal("chain"));
    submit(&client, &first).await.unwrap();
    let (writer, mut last) = (client.clone(), first.clone());
    let writing = tokio::spawn(async move {
        for serial in 0..40 {
            submit(&writer, &attestation(hash(&last), serial, "1")).await.unwrap();
            last = superseding("chain", &last);
            submit(&writer, &last).await.unwrap();
        }
    });
    let mut seals = 0;
    while seals < 41 {
        let report =
            plimsoll_receipt::Report::of(receipt(&client, hash(&first)).await.as_bytes(), |_| {
                plimsoll_tlog::Policy::of_logs(vec![registry.log_key.clone()])
            });
        assert!(report.failure().is_none(), "{:?}", report.failure());
        seals = report.contents.unwrap().claims.len();
    }
    writing.await.unwrap();
}
