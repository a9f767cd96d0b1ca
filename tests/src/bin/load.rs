//! The load generator. Each workload gets a new ledger and validator on loopback, with their data
//! under `TMPDIR`. Documents are signed beforehand, and replies are checked afterwards.
#![allow(clippy::unwrap_used, clippy::cast_precision_loss, reason = "a benchmark")]

use std::{
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};
use futures_util::{StreamExt, stream};
use plimsoll_proto::v1::{SubmitRequest, SubmitStreamResponse};
use plimsoll_tests::{
    Client, Process, Registry, User, Witness,
    documents::{attestation, hash, key, seal, signed},
    proven,
};
use rayon::prelude::*;
use rustix::process::Signal;
use tokio::sync::Semaphore;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One reply in this many has its proof and checkpoint verified.
const SAMPLE: usize = 100;
const CONNECTIONS: usize = 4;
const LONE_ENTRIES: u64 = 2000;

/// Measures a registry's rate, CPU time and latency.
#[derive(Parser)]
struct Options {
    /// What to run [default: all]
    workloads: Vec<Workload>,
    /// Documents in each workload; the lone client sends at most 2,000
    #[arg(long, default_value_t = 100_000)]
    entries: u64,
    /// Submissions that await a reply at any time
    #[arg(long, default_value_t = 1024)]
    in_flight: usize,
    /// Give the ledger a witness
    #[arg(long)]
    witness: Option<Witnessing>,
    /// Afterwards, time the commands that read the log
    #[arg(long)]
    reads: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Witnessing {
    /// It cosigns
    Up,
    /// It refuses connections
    Down,
    /// It takes connections, and never answers
    Frozen,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Workload {
    /// Distinct seals through one `SubmitStream`
    Streamed,
    /// Distinct seals through `Submit`
    Unary,
    /// Distinct seals through `Submit`, one at a time
    Lone,
    /// Attestations of one seal, streamed
    HotSeal,
    /// One attestation for each of as many seals, streamed
    ManySeals,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let options = Options::parse();
    let Options { ref workloads, entries, .. } = options;
    println!(
        "| workload | entries | a second | validator µs | ledger µs | both µs | median ms | p99 ms | peak MB |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for &workload in if workloads.is_empty() { Workload::value_variants() } else { workloads } {
        let entries = if workload == Workload::Lone { entries.min(LONE_ENTRIES) } else { entries };
        measure(workload, entries, &options).await;
    }
}

async fn measure(workload: Workload, entries: u64, options: &Options) {
    let (mut registry, author, in_flight) = (Registry::start(1), key(1), options.in_flight);
    let witness = options.witness.map(|state| {
        let mut witness = Witness::start("witness.example.org", &registry.log_key);
        registry.ask_witnesses(&witness.policy());
        match state {
            Witnessing::Up => {}
            Witnessing::Down => witness.process.kill(),
            Witnessing::Frozen => witness.process.signal(Signal::STOP),
        }
        witness
    });
    let mut reader = User::of(&registry, &key(2));
    if let Some(witness) = witness.as_ref().filter(|_| options.witness == Some(Witnessing::Up)) {
        reader.write("policy", witness.policy());
        reader = reader.set("PLIMSOLL_TRUST", "policy");
    }
    if witness.is_some() {
        // Waits until the validator has found the ledger, which was started again.
        reader.json("list", 0);
    }
    if options.reads {
        run_three_times(&reader);
    }
    let nth_seal = |number: u64| seal(&format!("claim-{number}"));
    let sign = |count, document: &(dyn Fn(u64) -> serde_json::Value + Sync)| -> Vec<_> {
        (0..count).into_par_iter().map(|number| signed(&document(number), &author)).collect()
    };
    let requests = if let Workload::HotSeal | Workload::ManySeals = workload {
        let seals = if workload == Workload::HotSeal { 1 } else { entries };
        streamed(registry.client(0), sign(seals, &nth_seal), in_flight).await;
        // A large prime strides through the seals, so that neighbours in the stream are far apart.
        sign(entries, &|number| {
            attestation(hash(&nth_seal(number * 1_000_003 % seals)), number, "0.8")
        })
    } else {
        sign(entries, &nth_seal)
    };

    let services = [&registry.validators[0], &registry.ledger];
    let (before, began) = (services.map(cpu_time), Instant::now());
    let mut replies = match workload {
        Workload::Unary => unary(&registry, requests, in_flight).await,
        Workload::Lone => unary(&registry, requests, 1).await,
        _ => streamed(registry.client(0), requests, in_flight).await,
    };
    let (elapsed, after) = (began.elapsed(), services.map(cpu_time));

    assert_eq!(replies.latencies.len() as u64, entries);
    for it in &replies.sample {
        assert_eq!(
            proven(&registry.log_key, it.index, &it.leaf, &it.proof, &it.checkpoint)
                .digest
                .to_string(),
            it.digest
        );
    }
    replies.latencies.sort();
    let latency = |percent: usize| {
        replies.latencies[(replies.latencies.len() - 1) * percent / 100].as_secs_f64() * 1e3
    };
    let [validator, ledger] =
        [0, 1].map(|service| (after[service] - before[service]) * 1e6 / entries as f64);
    println!(
        "| {} | {entries} | {:.0} | {validator:.0} | {ledger:.0} | {:.0} | {:.2} | {:.2} | {} |",
        workload.to_possible_value().unwrap().get_name(),
        entries as f64 / elapsed.as_secs_f64(),
        validator + ledger,
        latency(50),
        latency(99),
        services.map(Process::peak_megabytes).iter().sum::<u64>(),
    );
    if options.reads {
        time_reads(&reader);
    }
}

/// Entries at the start of a log have its longest proofs.
fn run_three_times(user: &User) {
    user.write("seal.json", seal("first").to_string());
    for _ in 0..3 {
        user.json(
            "run seal.json --results out.jsonl -- printf '{\"acc\": 1}\\n%.0s' 1 2 3 4 >out.jsonl",
            0,
        );
    }
}

fn time_reads(user: &User) {
    println!("\n| command | ms |\n|---|--:|");
    for command in [
        "history seal.json --out receipt.json",
        "verify receipt.json",
        "list",
        "list --name first",
        "list --verdict PASS",
        "audit",
        "audit",
        "audit --mirror copy",
        "audit copy",
    ] {
        let began = Instant::now();
        user.json(command, 0);
        println!("| `{command}` | {} |", began.elapsed().as_millis());
    }
    println!("\nThe receipt of three runs takes {} bytes.", user.read("receipt.json").len());
}

#[derive(Default)]
struct Replies {
    latencies: Vec<Duration>,
    sample: Vec<SubmitStreamResponse>,
}

impl Replies {
    fn add(&mut self, reply: SubmitStreamResponse, latency: Duration) {
        assert!(
            reply.refusal.is_none() && !reply.duplicate && !reply.proof.is_empty(),
            "{reply:?}"
        );
        if self.latencies.len().is_multiple_of(SAMPLE) {
            self.sample.push(reply);
        }
        self.latencies.push(latency);
    }
}

async fn streamed(mut client: Client, requests: Vec<SubmitRequest>, in_flight: usize) -> Replies {
    let (window, (times, sent)) = (Arc::new(Semaphore::new(in_flight)), std::sync::mpsc::channel());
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
    replies
}

async fn unary(registry: &Registry, requests: Vec<SubmitRequest>, in_flight: usize) -> Replies {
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

/// Seconds in user and system mode.
fn cpu_time(process: &Process) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}
