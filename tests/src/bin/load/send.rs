//! The three ways to submit.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join_all, stream};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use plimsoll_canon::to_base64;
use plimsoll_proto::v1::{SubmitRequest, SubmitStreamResponse};
use plimsoll_tests::{Client, Registry, proven};
use plimsoll_tlog::{LogKey, Proof};
use serde_json::Value;
use tokio::{net::TcpStream, sync::Semaphore};

/// One reply in this many has its proof and checkpoint verified.
const SAMPLE: usize = 100;
const CONNECTIONS: usize = 4;

#[derive(Default)]
pub(crate) struct Replies {
    pub latencies: Vec<Duration>,
    sample: Vec<SubmitStreamResponse>,
    sample_in_json: Vec<Value>,
}

impl Replies {
    pub(crate) fn verify(&self, key: &LogKey) {
        for it in &self.sample {
            let entry = proven(key, it.index, &it.leaf, &it.proof, &it.checkpoint);
            assert_eq!(entry.digest.to_string(), it.digest);
        }
        for it in &self.sample_in_json {
            let text = |name: &str| it[name].as_str().unwrap();
            let proof = serde_json::from_value::<Proof>(it["proof"].clone()).unwrap().to_bytes();
            let (index, leaf) = (it["index"].as_u64().unwrap(), text("leaf").as_bytes());
            let entry = proven(key, index, leaf, &proof, text("checkpoint"));
            assert!(entry.digest.to_string() == text("digest") && it["duplicate"] == false);
        }
    }

    fn add(&mut self, reply: SubmitStreamResponse, latency: Duration) {
        assert!(
            reply.refusal.is_none() && !reply.duplicate && !reply.proof.is_empty(),
            "{reply:?}"
        );
        if self.is_sampled(latency) {
            self.sample.push(reply);
        }
    }

    fn is_sampled(&mut self, latency: Duration) -> bool {
        self.latencies.push(latency);
        self.latencies.len().is_multiple_of(SAMPLE)
    }
}

pub(crate) async fn streamed(
    mut client: Client,
    requests: Vec<SubmitRequest>,
    in_flight: usize,
) -> Replies {
    let (window, (times, sent)) = (Arc::new(Semaphore::new(in_flight)), std::sync::mpsc::channel());
    let count = requests.len();
    let outgoing = stream::iter(requests).then(move |request| {
        let (window, times) = (Arc::clone(&window), times.clone());
        async move {
            times.send((window.acquire_owned().await.unwrap(), Instant::now())).unwrap();
            request.into()
        }
    });
    let (mut incoming, mut replies) =
        (client.submit_stream(outgoing).await.unwrap().into_inner(), Replies::default());
    while let Some(reply) = incoming.message().await.unwrap() {
        replies.add(reply, sent.recv().unwrap().1.elapsed());
    }
    assert_eq!(replies.latencies.len(), count);
    replies
}

pub(crate) async fn unary(
    registry: &Registry,
    requests: Vec<SubmitRequest>,
    in_flight: usize,
) -> Replies {
    let clients: Vec<_> = (0..CONNECTIONS.min(in_flight)).map(|_| registry.client(0)).collect();
    let call = |(request, mut client): (SubmitRequest, Client)| async move {
        let began = Instant::now();
        (client.submit(request).await.unwrap().into_inner(), began.elapsed())
    };
    let mut calls = stream::iter(requests.into_iter().zip(clients.into_iter().cycle()))
        .map(call)
        .buffer_unordered(in_flight);
    let mut replies = Replies::default();
    while let Some((reply, latency)) = calls.next().await {
        replies.add(Ok(reply).into(), latency);
    }
    replies
}

/// In HTTP/1.1.
pub(crate) async fn posted(
    address: String,
    requests: Vec<SubmitRequest>,
    in_flight: usize,
) -> Replies {
    let (requests, replies) = (Mutex::new(requests.into_iter()), Mutex::<Replies>::default());
    let next = || requests.lock().unwrap().next();
    let post_in_turn = async |_| {
        let socket = TcpStream::connect(&address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.unwrap();
        tokio::spawn(connection);
        while let Some(SubmitRequest { signed_json, public_key, .. }) = next() {
            let body =
                format!(r#"{{"public_key":"{}",{}"#, to_base64(&public_key), &signed_json[1..]);
            let request = hyper::Request::post("/submit").header("host", &address).body(body);
            sender.ready().await.unwrap();
            let began = Instant::now();
            let (head, body) = sender.send_request(request.unwrap()).await.unwrap().into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            assert!(head.status.is_success(), "{body:?}");
            let mut replies = replies.lock().unwrap();
            if replies.is_sampled(began.elapsed()) {
                replies.sample_in_json.push(serde_json::from_slice(&body).unwrap());
            }
        }
    };
    join_all((0..in_flight).map(post_in_turn)).await;
    replies.into_inner().unwrap()
}
