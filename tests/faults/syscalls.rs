//! An I/O error or a kill at each call that changes the data directory.
//!
//! A traced run finds the calls and their files. Then each is made to fail in a run of its own, from
//! the same state: the first such call of any thread, then the second, and so on.

use std::{collections::BTreeSet, fs, process::Command, time::Duration};

use plimsoll_tests::{Promises, Registry, Traffic};

use crate::{copy, edit_journal, rounds, write};

const CALLS: &str =
    "write,pwrite64,fsync,fdatasync,sync_file_range,ftruncate,rename,mkdir,unlink,unlinkat";

struct Bench {
    registry: Registry,
    /// What was acknowledged of the state in `before/`.
    promises: Promises,
    /// Whether strace joins a ledger that has recovered, or starts it.
    attaches: bool,
}

impl Bench {
    /// The state is that of a ledger killed with its index behind, and then changed by `mishap`.
    async fn new(attaches: bool, mishap: fn(&Registry)) -> Self {
        let mut registry = Registry::start(1);
        let promises = write(&registry, Promises::default(), 10).await;
        registry.ledger.terminate();
        copy(&registry, "data/index", "index");
        registry.restart_ledger().unwrap();
        let promises = write(&registry, promises, 10).await;
        registry.ledger.kill();
        copy(&registry, "index", "data/index");
        mishap(&registry);
        copy(&registry, "data", "before");
        Self { registry, promises, attaches }
    }

    /// Recovers and commits under strace with `options`, judges the log, and returns the trace.
    async fn run(&mut self, options: &[String]) -> String {
        let registry = &mut self.registry;
        registry.ledger.kill();
        copy(registry, "before", "data");
        registry.restart_validators();
        let trace = registry.path("trace").display().to_string();
        let strace =
            ["strace", "-fy", "-o", &trace].into_iter().chain(options.iter().map(|it| &**it));
        let strace: Vec<_> = strace.collect();
        let mut tracer = None;
        if self.attaches {
            registry.restart_ledger().unwrap();
            let notes = fs::File::create(registry.path("strace.log")).unwrap();
            let mut command = Command::new(strace[0]);
            command.args(&strace[1..]).args(["-p", &registry.ledger.id().to_string()]);
            tracer = Some(command.stderr(notes).spawn().unwrap());
            while !fs::read_to_string(registry.path("strace.log")).unwrap().contains("attached") {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        } else if registry.restart_ledger_under(&[&strace[..], &["-Dq"]].concat()).is_err() {
            registry.restart_ledger().unwrap();
        }

        let traffic = Traffic::start(registry, self.promises.clone(), 2, 0);
        let mut has_exited = false;
        let mut revive = || {
            if registry.ledger.has_ended() {
                has_exited = true;
                registry.restart_ledger().unwrap();
            }
        };
        traffic.advance(8, &mut revive).await;
        traffic.wind_down(&mut revive).await;
        let promises = traffic.stop().await;
        // A stop has sled write what it holds back.
        registry.ledger.terminate();
        let log = registry.ledger.log();
        tracer.map(|mut it| it.wait().unwrap());
        registry.restart_ledger().unwrap();
        promises.judge(registry).unwrap_or_else(|fault| panic!("{options:?}: {fault}"));
        let trace = fs::read_to_string(trace).unwrap();
        let has_failed = |line: &str| line.contains("/journal>") && line.contains("(INJECTED)");
        // The page cache would hide a failure that was passed over.
        let has_stopped = has_exited
            || log.contains("the writer has stopped")
            || log.contains("the writer stopped");
        assert!(!self.attaches || has_stopped || !trace.lines().any(has_failed), "{trace}");
        trace
    }

    /// Fails up to `most` of each kind of call on each file, and returns the kinds.
    async fn fail_each(mut self, most: usize) -> BTreeSet<(String, String)> {
        let data = self.registry.path("data").display().to_string();
        let call = |line: &str| {
            let (name, arguments) = line.split_once(' ')?.1.trim().split_once('(')?;
            let is_end = |c| "<>\"".contains(c);
            let path = arguments
                .split(is_end)
                .find(|it| it.starts_with(&data) || it.starts_with("data/"))?;
            Some((name.to_owned(), path.to_owned()))
        };
        let trace = self.run(&[format!("--trace={CALLS}")]).await;
        let (calls, mut faults): (BTreeSet<_>, _) = (trace.lines().filter_map(call).collect(), 0);
        for (name, path) in &calls {
            for (fault, sign) in [("error=EIO", "(INJECTED)"), ("signal=KILL", "killed by SIGKILL")]
            {
                for nth in 1..=most {
                    let inject = format!("--inject={name}:{fault}:when={nth}");
                    let options =
                        [format!("--trace={name}"), format!("--trace-path={path}"), inject];
                    if !self.run(&options).await.contains(sign) {
                        assert!(nth > 1 || !path.ends_with("journal"), "{options:?} did nothing");
                        break;
                    }
                    faults += 1;
                }
            }
        }
        let short =
            |(name, path): (_, String)| (name, path.rsplit("data/").next().unwrap().to_owned());
        let calls = calls.into_iter().map(short).collect();
        println!("{faults} faults in {calls:?}");
        calls
    }
}

async fn each_call_may_fail(attaches: bool, mishap: fn(&Registry), on_journal: &[&str]) {
    let calls = Bench::new(attaches, mishap).await.fail_each(rounds(2, 12)).await;
    assert!(on_journal.iter().all(|name| calls.contains(&((*name).into(), "journal".into()))));
    assert!(calls.contains(&("pwrite64".into(), "index/db".into())));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs strace, and the right to trace"]
async fn in_a_commit() {
    each_call_may_fail(true, |_| (), &["pwrite64", "fdatasync"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs strace, and the right to trace"]
async fn in_a_recovery_that_writes_the_last_batch_again() {
    let unmarked = |it: &Registry| edit_journal(it, |bytes| bytes.truncate(bytes.len() - 8));
    let mut bench = Bench::new(false, unmarked).await;
    let end = fs::metadata(bench.registry.path("before/journal")).unwrap().len();
    let trace = bench.run(&["--trace=pwrite64".into()]).await;
    let first = trace.lines().find(|line| line.contains("/journal>")).unwrap();
    let numbers = first.rsplit_once("...").unwrap().1.split(|c: char| !c.is_ascii_digit());
    assert_eq!(
        numbers.filter_map(|it| it.parse::<u64>().ok()).take(2).sum::<u64>(),
        end,
        "{first}"
    );
    drop(bench);
    each_call_may_fail(false, unmarked, &["pwrite64", "fdatasync"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs strace, and the right to trace"]
async fn in_a_recovery_that_cuts_a_torn_tail_and_rebuilds_the_index() {
    let torn = |it: &Registry| {
        edit_journal(it, |bytes| bytes.extend_from_within(..300));
        fs::write(
            it.path("data/index/conf"),
            "segment_size: 1024\nuse_compression: false\nversion: 0.1\nxxxx",
        )
        .unwrap();
    };
    each_call_may_fail(false, torn, &["ftruncate"]).await;
}
