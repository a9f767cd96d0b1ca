//! Times each RPC that logs nothing. Those about records are in `record-times`.

use futures_util::{StreamExt, TryStreamExt};
use plimsoll_proto::v1::{
    FindSealsRequest, GetCheckpointRequest, GetConsistencyProofRequest, GetDocumentRequest,
    GetHistoryRequest, GetInclusionProofRequest, ListRequest, ReportCheckpointRequest,
    ValidateRequest, WatchRequest,
};
use plimsoll_tests::{
    Registry,
    documents::{hash, key, seal, signed},
};
use plimsoll_tlog::Checkpoint;

use crate::timing::{RUNS, median};

pub(crate) async fn time(registry: &Registry) {
    let (mut client, first) = (registry.client(0), hash(&seal("first")).to_string());
    let author = || key(0).public_key().0.to_vec().into();
    let note = client.get_checkpoint(GetCheckpointRequest {}).await.unwrap().into_inner();
    let size = Checkpoint::unverified(&note.checkpoint).unwrap().head.size;
    let get = async || client.get_checkpoint(GetCheckpointRequest {}).await.unwrap();
    median("`GetCheckpoint`", RUNS, get).await;
    let request = ReportCheckpointRequest { checkpoint: note.checkpoint };
    let report = async || client.report_checkpoint(request.clone()).await.unwrap();
    median("`ReportCheckpoint`", RUNS, report).await;
    let new = signed(&seal("new"), &key(0));
    let request = ValidateRequest { signed_json: new.signed_json, public_key: new.public_key };
    median("`Validate`", RUNS, async || client.validate(request.clone()).await.unwrap()).await;
    median("`Watch`, 1,000 entries", RUNS, async || {
        let request = WatchRequest { start_index: size / 2, ..WatchRequest::default() };
        let entries = client.watch(request).await.unwrap().into_inner();
        let count = (size / 4).min(1000).try_into().unwrap();
        entries.take(count).try_collect::<Vec<_>>().await.unwrap()
    })
    .await;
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
