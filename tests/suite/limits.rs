//! A validator under more than it can take, and with clients that do not play their part.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, future::join_all, stream};
use plimsoll_proto::v1::{
    GetCheckpointRequest, GetHistoryRequest, SubmitRequest, SubmitStreamRequest, WatchRequest,
};
use plimsoll_tests::{
    Promises, Registry, Traffic,
    documents::{attestation, hash, key, seal, signed, with},
};
use rustix::process::Signal;
use tonic::{Code, Status};

use crate::{http::request, receipt, submit};

#[track_caller]
fn assert_exhausted(status: &Status, limit: &str) {
    assert!(
        status.code() == Code::ResourceExhausted && status.message().contains(limit),
        "{status}"
    );
}

fn padded(name: &str, bytes: usize) -> serde_json::Value {
    with(seal(name), "/analysis_plan", "x".repeat(bytes).into())
}

/// Sends them all to a validator whose ledger stands still, and returns the first refusal.
async fn flood(registry: &Registry, requests: impl Iterator<Item = SubmitRequest>) -> Status {
    registry.await_serving().await;
    registry.ledger.signal(Signal::STOP);
    let client = registry.client(0);
    let call = |request| {
        let mut client = client.clone();
        tokio::spawn(async move { client.submit(request).await })
    };
    let mut calls: stream::FuturesUnordered<_> = requests.map(call).collect();
    let first = calls.next().await.unwrap().unwrap().unwrap_err();
    registry.ledger.signal(Signal::CONT);
    while let Some(reply) = calls.next().await {
        reply.unwrap().err().inspect(|status| assert_exhausted(status, "try again shortly"));
    }
    first
}

#[tokio::test(flavor = "multi_thread")]
async fn too_many_calls_or_bytes_are_refused_by_name_and_service_goes_on() {
    let registry = Registry::start(1);
    let (small, large) = (signed(&seal("a"), &key(1)), signed(&padded("b", 1_000_000), &key(1)));
    assert_exhausted(
        &flood(&registry, std::iter::repeat_n(small, 8000)).await,
        "2048 calls at once",
    );
    assert_exhausted(&flood(&registry, std::iter::repeat_n(large, 600)).await, "32 MiB");
    assert!(registry.validators[0].peak_megabytes() < 400);
    assert!(!submit(&registry.client(0), &seal("c")).await.unwrap().duplicate);
}

#[tokio::test]
async fn streams_and_watchers_past_their_limits_are_refused_until_one_ends() {
    let registry = Registry::start(1);
    let client = registry.client(0);
    let stream =
        async || client.clone().submit_stream(stream::pending::<SubmitStreamRequest>()).await;
    let watch = async || client.clone().watch(WatchRequest::default()).await;
    let streams = join_all((0..32).map(|_| stream())).await;
    let mut watchers = join_all((0..128).map(|_| watch())).await;
    assert!(streams.iter().all(Result::is_ok) && watchers.iter().all(Result::is_ok));
    assert_exhausted(&stream().await.unwrap_err(), "32 submission streams at once");
    assert_exhausted(&watch().await.unwrap_err(), "128 watchers at once");
    submit(&client, &seal("a")).await.unwrap();
    watchers.pop();
    eventually(async || watch().await.is_ok()).await;
}

pub(crate) async fn eventually(holds: impl AsyncFn() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("it never came to hold");
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_past_the_limit_are_told_so_and_idle_ones_are_closed() {
    let mut registry = Registry::start(1);
    registry.restart_validators_with(&["--max-connections", "3", "--client-timeout", "5"]);
    let validator = &registry.validators[0];
    let mut idle = [(); 3].map(|()| TcpStream::connect(&validator.address).unwrap());
    idle[0].write_all(b"GET /checkpoint HTTP/1.1\r\nHost: nev").unwrap();
    let checkpoint = async || registry.client(0).get_checkpoint(GetCheckpointRequest {}).await;
    assert_exhausted(&checkpoint().await.unwrap_err(), "3 connections");
    let reply = request(&format!("{}/checkpoint", validator.url()), None);
    assert!(
        reply.status == 429
            && reply.header("retry-after") == "1"
            && reply.text().contains("3 connections")
    );
    for connection in &mut idle {
        connection.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
    eventually(async || checkpoint().await.is_ok()).await;
}

#[tokio::test]
async fn a_request_that_is_too_large_or_too_slow_is_refused_before_it_ends() {
    let mut registry = Registry::start(1);
    registry.restart_validators_with(&["--client-timeout", "1"]);
    for (length, status, limit) in [(1 << 30, 413, "limit of 2 MiB"), (100, 408, "limit of 1 s")] {
        let mut connection = TcpStream::connect(&registry.validators[0].address).unwrap();
        write!(
            connection,
            "POST /submit HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n{{"
        )
        .unwrap();
        let mut reply = String::new();
        connection.read_to_string(&mut reply).unwrap();
        assert!(
            reply.starts_with(&format!("HTTP/1.1 {status}")) && reply.contains(limit),
            "{reply}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_that_stop_reading_hold_up_no_write_and_are_cut_off() {
    let mut registry = Registry::start(1);
    let (mut client, mut claim) = (registry.client(0), padded("0", 1_000_000));
    submit(&client, &claim).await.unwrap();
    for number in 1..12 {
        let older = serde_json::json!({"seal_hash": hash(&claim), "reason": "a longer history"});
        claim = with(padded(&number.to_string(), 1_000_000), "/supersedes", older);
        submit(&client, &claim).await.unwrap();
    }
    let whole = receipt(&client, hash(&claim)).await;
    registry.restart_validators_with(&["--client-timeout", "3"]);
    registry.await_serving().await;
    let history = GetHistoryRequest { subject: hash(&claim).to_string() };
    let stalled = join_all(
        (0..32).map(|_| async { registry.client(0).get_history(history.clone()).await.unwrap() }),
    )
    .await;
    client = registry.client(0);
    submit(&client, &attestation(hash(&claim), 1, "1")).await.unwrap();
    let validator = &registry.validators[0];
    eventually(async || validator.log().matches("has stopped reading").count() == 32).await;
    for reply in stalled {
        assert!(reply.into_inner().any(async |piece| piece.is_err()).await);
    }
    assert!(
        validator.peak_megabytes() < 400
            && receipt(&client, hash(&claim)).await.len() > whole.len()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_is_never_read_takes_little_and_holds_up_no_other_client() {
    let registry = Registry::start(1);
    // Each is refused with a thousand violations, which take far more room than it does.
    let unknown = (0..1000).map(|number| (number.to_string(), serde_json::Value::Null)).collect();
    let faulty = SubmitStreamRequest::from(signed(&serde_json::Value::Object(unknown), &key(1)));
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&sent);
    let endless = stream::repeat(faulty).inspect(move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
    });
    let _unread = registry.client(0).submit_stream(endless).await.unwrap();
    let traffic = Traffic::start(&registry, Promises::default(), 2, 0);
    eventually(async || {
        let before = sent.load(Ordering::Relaxed);
        traffic.advance(100, || ()).await;
        sent.load(Ordering::Relaxed) == before
    })
    .await;
    assert!(sent.load(Ordering::Relaxed) < 1500);
    traffic.stop().await.judge(&registry).unwrap();
}
