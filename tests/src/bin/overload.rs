//! Finds what a registry can take, offers it a multiple of that whatever it answers, and then sees
//! how soon it is itself again.
#![allow(clippy::unwrap_used, clippy::cast_precision_loss, reason = "a benchmark")]

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::Parser;
use futures_util::{StreamExt, stream::FuturesUnordered};
use plimsoll_proto::v1::SubmitRequest;
use plimsoll_tests::{
    Client, Registry,
    documents::{key, seal, signed, with},
};
use rayon::prelude::*;
use tonic::Code;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CONNECTIONS: usize = 4;
/// What the generator itself can keep waiting.
const MOST_IN_FLIGHT: usize = 100_000;

/// Measures a registry under more load than it can take.
#[derive(Parser)]
struct Options {
    /// The multiple of its capacity to offer
    #[arg(long, default_value_t = 10.0)]
    times: f64,
    /// The length of each phase
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// Bytes to add to each seal
    #[arg(long, default_value_t = 100)]
    padding: usize,
    /// Distinct seals to sign beforehand
    #[arg(long, default_value_t = 200_000)]
    entries: usize,
    /// Submissions in flight while the capacity is measured
    #[arg(long, default_value_t = 256)]
    in_flight: usize,
    /// Put both services in this control group, such as one that leaves the generator most of the
    /// machine. May be repeated
    #[arg(long, value_name = "DIR")]
    cgroup: Vec<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let options = Options::parse();
    let registry = Registry::start(1);
    for (group, service) in
        options.cgroup.iter().flat_map(|it| [(it, &registry.ledger), (it, &registry.validators[0])])
    {
        fs::write(group.join("cgroup.procs"), service.id().to_string()).unwrap();
    }
    let sign = |number: usize| {
        let plan = "x".repeat(options.padding).into();
        signed(&with(seal(&number.to_string()), "/analysis_plan", plan), &key(1))
    };
    let mut load = Load {
        unsent: (0..options.entries).into_par_iter().map(sign).collect(),
        clients: (0..CONNECTIONS).map(|_| registry.client(0)).collect(),
        length: Duration::from_secs(options.seconds),
        registry,
    };
    println!(
        "| phase | offered a second | logged a second | median ms | refused | median ms | last reply after ms | peak MB |"
    );
    println!("|---|--:|--:|--:|---|--:|--:|--:|");
    let capacity = load.phase("before", f64::INFINITY, options.in_flight).await;
    load.phase("overload", capacity * options.times, MOST_IN_FLIGHT).await;
    load.phase("after", f64::INFINITY, options.in_flight).await;
}

struct Load {
    registry: Registry,
    clients: Vec<Client>,
    unsent: VecDeque<SubmitRequest>,
    length: Duration,
}

impl Load {
    /// Returns the rate at which seals were logged. One that is refused is sent again later.
    async fn phase(&mut self, name: &str, rate: f64, in_flight: usize) -> f64 {
        let (began, mut calls, mut sent) = (Instant::now(), FuturesUnordered::new(), 0);
        let (mut logged, mut refused, mut codes) =
            (Vec::new(), Vec::new(), BTreeMap::<_, u64>::new());
        while began.elapsed() < self.length || !calls.is_empty() {
            while began.elapsed() < self.length
                && calls.len() < in_flight
                && (sent as f64) < rate * began.elapsed().as_secs_f64()
            {
                let request = self.unsent.pop_front().expect("too few --entries");
                let (mut client, at) = (self.clients[sent % CONNECTIONS].clone(), Instant::now());
                calls.push(
                    async move { (client.submit(request.clone()).await, request, at.elapsed()) },
                );
                sent += 1;
            }
            match tokio::time::timeout(Duration::from_millis(1), calls.next()).await {
                Ok(Some((Ok(_), _, latency))) => logged.push(latency),
                Ok(Some((Err(status), request, latency))) => {
                    assert!(status.code() != Code::InvalidArgument, "{status}");
                    *codes.entry(format!("{:?}", status.code())).or_default() += 1;
                    refused.push(latency);
                    self.unsent.push_back(request);
                }
                Ok(None) => tokio::time::sleep(Duration::from_millis(1)).await,
                Err(_) => {}
            }
        }
        let (elapsed, services) =
            (began.elapsed(), [&self.registry.validators[0], &self.registry.ledger]);
        let rate = logged.len() as f64 / elapsed.as_secs_f64();
        let [logged, refused] = [logged, refused].map(|mut all| {
            all.sort();
            all.get(all.len() / 2).map_or(0, Duration::as_millis)
        });
        println!(
            "| {name} | {:.0} | {rate:.0} | {logged} | {codes:?} | {refused} | {} | {:?} |",
            sent as f64 / self.length.as_secs_f64(),
            elapsed.saturating_sub(self.length).as_millis(),
            services.map(plimsoll_tests::Process::peak_megabytes),
        );
        rate
    }
}
