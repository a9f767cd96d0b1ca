//! Times what reads a log.

use std::time::Instant;

use futures_util::TryStreamExt;
use plimsoll_proto::v1::{
    FindSealsRequest, GetCheckpointRequest, GetConsistencyProofRequest, GetDocumentRequest,
    GetHistoryRequest, GetInclusionProofRequest, ListRequest,
};
use plimsoll_tests::{
    Registry, User,
    documents::{hash, key, seal},
};
use plimsoll_tlog::Checkpoint;

const RUNS: usize = 21;

/// Logs what the reads look for. Entries at the start of a log have its longest proofs, and are the
/// last that a search comes to.
pub(crate) fn prepare(user: &User) {
    user.write("seal.json", seal("first").to_string());
    for _ in 0..3 {
        user.json(
            "run seal.json --results out.jsonl -- printf '{\"acc\": 1}\\n%.0s' 1 2 3 4 >out.jsonl",
            0,
        );
    }
}

pub(crate) async fn time(registry: &Registry, user: &User, audits: bool) {
    println!("\n| call or command | ms |\n|---|--:|");
    time_calls(registry).await;
    for command in [
        "history seal.json --out receipt.json",
        "verify receipt.json",
        "list",
        "list --name first",
        "list --verdict PASS",
    ] {
        median(&format!("`{command}`"), RUNS, async || user.json(command, 0)).await;
    }
    for command in ["audit", "audit", "audit --mirror copy", "audit copy"].iter().filter(|_| audits)
    {
        median(&format!("`{command}`"), 1, async || user.json(command, 0)).await;
    }
    println!("\nThe receipt of three runs takes {} bytes.", user.read("receipt.json").len());
}

async fn time_calls(registry: &Registry) {
    let (mut client, first) = (registry.client(0), hash(&seal("first")).to_string());
    let author = || key(0).public_key().0.to_vec().into();
    let note = client.get_checkpoint(GetCheckpointRequest {}).await.unwrap().into_inner();
    let size = Checkpoint::unverified(&note.checkpoint).unwrap().head.size;
    median("`GetHistory`", RUNS, async || {
        let pieces = client.get_history(GetHistoryRequest { subject: first.clone() }).await;
        pieces.unwrap().into_inner().try_collect::<Vec<_>>().await.unwrap()
    })
    .await;
    let request = GetDocumentRequest { digest: first };
    median("`GetDocument`", RUNS, async || client.get_document(request.clone()).await.unwrap())
        .await;
    let request = || GetInclusionProofRequest { index: fastrand::u64(..size), tree_size: size };
    let prove = async || client.get_inclusion_proof(request()).await.unwrap();
    median("`GetInclusionProof`", RUNS, prove).await;
    let request =
        || GetConsistencyProofRequest { old_size: fastrand::u64(1..size), new_size: size };
    let prove = async || client.get_consistency_proof(request()).await.unwrap();
    median("`GetConsistencyProof`", RUNS, prove).await;
    let request = FindSealsRequest { public_key: author(), name: "first".into() };
    median("`FindSeals`", RUNS, async || client.find_seals(request.clone()).await.unwrap()).await;

    let any = ListRequest::default;
    for (what, request, least) in [
        ("the newest 50", any(), 50),
        ("the oldest seal by its name", ListRequest { name: "first".into(), ..any() }, 1),
        ("by its author", ListRequest { author: author(), ..any() }, 1),
        ("by its verdict", ListRequest { status: "PASS".into(), ..any() }, 1),
        ("a name of common parts", ListRequest { name: "m-70707".into(), ..any() }, 0),
    ] {
        median(&format!("`List`, {what}"), RUNS, async || {
            let (mut request, mut found) = (request.clone(), 0);
            loop {
                let page = client.list(request.clone()).await.unwrap().into_inner();
                (found, request.page_token) = (found + page.items.len(), page.next_page_token);
                if found >= 50 || request.page_token.is_empty() {
                    break assert!(found >= least, "{what}");
                }
            }
        })
        .await;
    }
}

async fn median<T>(name: &str, runs: usize, mut read: impl AsyncFnMut() -> T) {
    let mut times = Vec::new();
    for _ in 0..runs {
        let began = Instant::now();
        read().await;
        times.push(began.elapsed());
    }
    times.sort();
    println!("| {name} | {:.2} |", times[runs / 2].as_secs_f64() * 1e3);
}
