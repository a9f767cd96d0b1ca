//! The load generator. Each workload gets a new ledger and validator on loopback, with their data
//! under `TMPDIR`. Documents are signed beforehand, and replies are checked afterwards.
#![allow(clippy::unwrap_used, clippy::cast_precision_loss, reason = "a benchmark")]

mod calls;
mod commands;
mod documents;
mod pages;
mod send;
mod timing;

use std::{
    fs,
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};
use plimsoll_tests::{Client, Process, Registry, User, Witness, documents::key, peak_megabytes};
use rustix::process::Signal;

use crate::{documents::Documents, send::Replies};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LONE_ENTRIES: u64 = 2000;
/// More are signed and sent in rounds of this many.
const ROUND: u64 = 1_000_000;

/// Measures a registry's rate, CPU time and latency.
#[derive(Parser)]
#[expect(clippy::struct_excessive_bools, reason = "switches")]
struct Options {
    /// What to run [default: all]
    workloads: Vec<Workload>,
    /// Documents in each workload; the lone client sends at most 2,000. Each million gets its own line
    #[arg(long, default_value_t = 100_000)]
    entries: u64,
    /// Submissions that await a reply at any time
    #[arg(long, default_value_t = 1024)]
    in_flight: usize,
    /// Give each seal its own name, and one of many authors, models and datasets
    #[arg(long)]
    varied: bool,
    /// Keep the journal in a new PostgreSQL server, with so many ledgers
    #[arg(long, value_name = "LEDGERS", num_args = 0..=1, default_missing_value = "1")]
    postgres: Option<usize>,
    /// Give the ledger a witness
    #[arg(long)]
    witness: Option<Witnessing>,
    /// Afterwards, kill the ledger and time its restart, and time the calls, pages and commands that read the log
    #[arg(long)]
    reads: bool,
    /// With --reads, time those that read all of it too: `audit`, `fsck`, `backup` and a rebuild
    #[arg(long, requires = "reads")]
    audit: bool,
    /// In place of a workload, time the commands on an embedded log of so many seals
    #[arg(long)]
    embedded: bool,
    /// In place of a workload, post the seals to /submit of another server on loopback
    #[arg(long, value_name = "PORT", requires = "pid")]
    against: Option<u16>,
    /// That server's process, whose CPU time and memory are reported
    #[arg(long)]
    pid: Option<u32>,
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
    /// Distinct seals through `POST /submit`, on a connection for each that is in flight
    Http,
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
    if options.embedded {
        return time_embedded(&options).await;
    }
    println!(
        "| workload | entries | a second | CPU µs | of which | median ms | p99 ms | peak MB |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    if let Some((port, process)) = options.against.zip(options.pid) {
        let seals = Documents::new(options.varied).seals(0..entries);
        let posted = send::posted(format!("127.0.0.1:{port}"), seals, options.in_flight);
        report("other server", entries, &[process], posted).await;
        return;
    }
    for &workload in if workloads.is_empty() { Workload::value_variants() } else { workloads } {
        let entries = if workload == Workload::Lone { entries.min(LONE_ENTRIES) } else { entries };
        measure(workload, entries, &options).await;
    }
}

async fn measure(workload: Workload, entries: u64, options: &Options) {
    let mut registry =
        options.postgres.map_or_else(|| Registry::start(1), |it| Registry::on_postgres(it, 1));
    let in_flight = options.in_flight;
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
    let mut reader = User::of(&registry, &key(0));
    if let Some(witness) = witness.as_ref().filter(|_| options.witness == Some(Witnessing::Up)) {
        reader.write("policy", witness.policy());
        reader = reader.set("PLIMSOLL_TRUST", "policy");
    }
    if workload == Workload::Http {
        registry.restart_validators_with(&["--max-connections", &(2 * in_flight).to_string()]);
    }
    registry.await_serving().await;
    let mut pages = Vec::new();
    if options.reads {
        commands::prepare(&reader);
        pages = pages::prepare(&registry).await;
    }
    let (documents, mut written) = (Documents::new(options.varied), Duration::ZERO);
    let seals = match workload {
        Workload::HotSeal => 1,
        Workload::ManySeals => entries,
        _ => 0,
    };
    send::streamed(registry.client(0), documents.seals(0..seals), in_flight).await;
    let name = workload.to_possible_value().unwrap();
    let mut services: Vec<_> =
        registry.validators.iter().chain(registry.ledgers()).map(Process::id).collect();
    if let Some(database) = &registry.database {
        let backends = database.sql("SELECT pid FROM pg_stat_activity WHERE usename = 'ledger'");
        services.extend(backends.lines().map(|it| it.parse::<u32>().unwrap()));
    }
    for round in (0..entries).step_by(usize::try_from(ROUND).unwrap()) {
        let round = round..entries.min(round + ROUND);
        let end = round.end;
        let requests =
            if seals > 0 { documents.attestations(round, seals) } else { documents.seals(round) };
        let sent: std::pin::Pin<Box<dyn Future<Output = _>>> = match workload {
            Workload::Unary => Box::pin(send::unary(&registry, requests, in_flight)),
            Workload::Lone => Box::pin(send::unary(&registry, requests, 1)),
            Workload::Http => {
                Box::pin(send::posted(registry.validators[0].address.clone(), requests, in_flight))
            }
            _ => Box::pin(send::streamed(registry.client(0), requests, in_flight)),
        };
        let (replies, elapsed) = report(name.get_name(), end, &services, sent).await;
        replies.verify(&registry.log_key);
        written += elapsed;
    }
    if options.reads {
        let began = Instant::now();
        registry.restart_ledger().unwrap();
        registry.await_serving().await;
        let restart = began.elapsed().as_secs_f64();
        let share = 100.0 * restart / written.as_secs_f64();
        println!(
            "\nAfter a kill, writes are taken again in {restart:.2} s: {share:.1}% of the time to write."
        );
        timing::begin_table();
        calls::time(&registry).await;
        pages::time(&registry, &pages).await;
        commands::time_quick(&reader).await;
        if options.audit {
            commands::time_slow(&mut registry, &reader).await;
        }
    }
}

/// Fills a home's log through `plimsoll serve`.
async fn time_embedded(options: &Options) {
    let user = User::default();
    commands::prepare(&user);
    let mut serve = user.command("serve --listen 127.0.0.1:0");
    let mut server = Process::start(&mut serve, user.path("serve.log")).unwrap();
    let seals = Documents::new(options.varied).seals(0..options.entries);
    send::streamed(Client::new(server.channel()), seals, options.in_flight).await;
    server.terminate();
    timing::begin_table();
    commands::time_quick(&user).await;
}

/// Prints one line of the table.
async fn report(
    name: &str,
    entries: u64,
    processes: &[u32],
    sending: impl Future<Output = Replies>,
) -> (Replies, Duration) {
    let cpu_times = || processes.iter().map(|it| cpu_time(*it)).collect::<Vec<_>>();
    let (before, began) = (cpu_times(), Instant::now());
    let mut replies = sending.await;
    let (elapsed, after, count) = (began.elapsed(), cpu_times(), replies.latencies.len());
    replies.latencies.sort();
    let latency =
        |percent: usize| replies.latencies[(count - 1) * percent / 100].as_secs_f64() * 1e3;
    let micros =
        after.iter().zip(before).map(|(after, before)| (after - before) * 1e6 / count as f64);
    println!(
        "| {name} | {entries} | {:.0} | {:.0} | {} | {:.2} | {:.2} | {} |",
        count as f64 / elapsed.as_secs_f64(),
        micros.clone().sum::<f64>(),
        micros.map(|it| format!("{it:.0}")).collect::<Vec<_>>().join(" + "),
        latency(50),
        latency(99),
        processes.iter().map(|it| peak_megabytes(*it)).sum::<u64>(),
    );
    (replies, elapsed)
}

/// Seconds in user and system mode.
fn cpu_time(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}
