//! Metrics, probes, logs, and connections that make way for new validators.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use plimsoll_proto::v1::GetCheckpointRequest;
use plimsoll_tests::{
    Process, Proxy, Registry, Witness,
    documents::{attestation, hash, key, seal, signed},
    repository,
};
use serde_json::Value;

use crate::{http::request, limits::eventually, submit};

const WATCHED: [&str; 4] = ["--metrics-listen", "127.0.0.1:0", "--log-format", "json"];

fn watched(registry: &mut Registry) {
    let variables = ["env", "PLIMSOLL_METRICS_LISTEN=127.0.0.1:0", "PLIMSOLL_LOG_FORMAT=json"];
    registry.restart_ledger_under(&variables).unwrap();
    registry.restart_validators_with(&WATCHED);
}

fn lines(service: &Process) -> Vec<Value> {
    service.log().lines().map(|line| line.parse().unwrap()).collect()
}

fn probe(service: &Process, path: &str) -> crate::http::Reply {
    let address = lines(service).iter().find_map(|it| Some(it["metrics"].as_str()?.to_owned()));
    request(&format!("http://{}/{path}", address.unwrap()), None)
}

fn sample(service: &Process, name: &str) -> Option<f64> {
    let text = probe(service, "metrics").text();
    text.lines().find_map(|line| {
        line.strip_prefix("plimsoll_")?.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn the_metrics_tell_what_happened() {
    let mut registry = Registry::start(1);
    let mut witness = Witness::start("w", &registry.log_key);
    registry.ask_witnesses(&witness.policy());
    watched(&mut registry);
    registry.ledger.await_log("a witness cosigns");
    witness.process.kill();
    registry.validators[0].await_log("connected to the ledger");
    let (mut client, validator, ledger) =
        (registry.client(0), &registry.validators[0], &registry.ledger);
    for document in
        [seal("a"), seal("a"), seal("b"), attestation(hash(&seal("c")), 1, "1"), Value::Null]
    {
        submit(&client, &document).await.ok();
    }
    client.submit(signed(&attestation(hash(&seal("a")), 1, "1"), &key(2))).await.unwrap_err();
    assert_eq!(request(&format!("{}/any/path", validator.url()), None).status, 404);
    for (service, name, value) in [
        (validator, r#"requests_total{route="Submit",code="ok"}"#, 3),
        (validator, r#"requests_total{route="other",code="not_found"}"#, 1),
        (validator, r#"request_seconds_bucket{route="Submit",le="+Inf"}"#, 6),
        (validator, r#"refusals_total{reason="invalid_argument"}"#, 1),
        (validator, r#"refusals_total{reason="not_found"}"#, 2),
        (ledger, r#"refusals_total{reason="halted"}"#, 0),
        (validator, r#"submissions_total{outcome="duplicate"}"#, 1),
        (validator, "queue_bytes", 0),
        (validator, "queue_limit_bytes", 32 << 20),
        (validator, "connections", 1),
        (ledger, r#"submissions_total{outcome="logged"}"#, 2),
        (ledger, r#"refusals_total{reason="permission_denied"}"#, 1),
        (ledger, "fsync_seconds_count", 2),
        (ledger, "tree_size", 4),
        (ledger, "halted", 0),
        (ledger, r#"witness_lag_entries{witness="w"}"#, 4),
    ] {
        println!("{name}");
        eventually(async || sample(service, name) == Some(value.into())).await;
    }
    eventually(async || sample(ledger, r#"witness_lag_seconds{witness="w"}"#) > Some(1.0)).await;
    assert!(sample(ledger, "disk_free_bytes") > sample(ledger, "disk_floor_bytes"));

    // The manual names every metric that is served.
    let manual = std::fs::read_to_string(repository().join("docs/monitoring.md")).unwrap();
    let served = probe(ledger, "metrics").text() + &probe(validator, "metrics").text();
    for name in served.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(manual.contains(name), "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_validator_without_its_ledger_lives_and_is_not_ready() {
    let mut registry = Registry::start(1);
    watched(&mut registry);
    let states = |service: &Process| ["livez", "readyz"].map(|path| probe(service, path).status);
    assert_eq!(states(&registry.ledger), [200, 200]);
    eventually(async || states(&registry.validators[0]) == [200, 200]).await;
    registry.ledger.kill();
    eventually(async || states(&registry.validators[0]) == [200, 503]).await;
    registry.restart_ledger().unwrap();
    eventually(async || states(&registry.validators[0]) == [200, 200]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_id_finds_a_request_in_both_logs() {
    let mut registry = Registry::start(1);
    watched(&mut registry);
    registry.await_serving().await;
    let mut client = registry.client(0);
    let named = |id: &str, name| {
        let mut request = tonic::Request::new(signed(&seal(name), &key(1)));
        request.metadata_mut().insert("x-request-id", id.parse().unwrap());
        request
    };
    let seals = stream::iter([signed(&seal("c"), &key(1)).into()]);
    let (streamed, replies, _) = client.submit_stream(seals).await.unwrap().into_parts();
    assert_eq!(replies.count().await, 1);
    let headers = [
        client.submit(named("job-17", "a")).await.unwrap().into_parts().0,
        client.submit(named("not \"plain\"", "b")).await.unwrap().into_parts().0,
        client.get_checkpoint(GetCheckpointRequest {}).await.unwrap().into_parts().0,
        streamed,
    ];
    let ids = headers.map(|it| it.get("x-request-id").unwrap().to_str().unwrap().to_owned());
    assert!(ids[0] == "job-17" && !ids[1].contains("plain"));
    let of = |service, id: &str| {
        lines(service).into_iter().filter(|it| it["request_id"] == id).collect::<Vec<_>>()
    };
    for id in &ids {
        let counts = || [&registry.validators[0], &registry.ledger].map(|it| of(it, id).len());
        eventually(async || !counts().contains(&0)).await;
        assert_eq!(counts(), [1, 1], "{id}");
    }
    let decided = &of(&registry.ledger, "job-17")[0];
    assert_eq!([&decided["index"], &decided["logged"]], [2, 1]);

    // A caller that hangs up is in the log all the same.
    registry.ledger.signal(rustix::process::Signal::STOP);
    tokio::time::timeout(Duration::from_secs(1), client.submit(named("gone", "d")))
        .await
        .unwrap_err();
    eventually(async || {
        of(&registry.validators[0], "gone").iter().any(|it| it["code"] == "cancelled")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_connection_is_replaced_while_its_streams_go_on() {
    const PREFACE: &str = "PRI * HTTP/2.0";
    let mut registry = Registry::start(1);
    registry.restart_validators_with(&["--max-connection-age", "1"]);
    registry.await_serving().await;
    let proxy = Proxy::to(&registry.validators[0].address);
    let mut client = plimsoll_tests::Client::connect(proxy.url.clone()).await.unwrap();
    let mut watch =
        client.watch(plimsoll_proto::v1::WatchRequest::default()).await.unwrap().into_inner();
    for number in 0.. {
        let send = async || submit(&client, &seal(&number.to_string())).await;
        // tonic learns only from its next call that a connection with a stream on it takes no more.
        let logged = match send().await {
            Err(refusal) if refusal.code() == tonic::Code::Cancelled => send().await.unwrap(),
            logged => logged.unwrap(),
        };
        assert!(!logged.duplicate);
        assert_eq!(watch.message().await.unwrap().unwrap().index, logged.index);
        if String::from_utf8_lossy(&proxy.sent()).matches(PREFACE).count() >= 3 {
            break;
        }
        assert!(number < 1000, "it keeps its connection");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
