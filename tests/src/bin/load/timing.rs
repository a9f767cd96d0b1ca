//! The table of times.

use std::time::Instant;

pub(crate) const RUNS: usize = 21;

pub(crate) fn begin_table() {
    println!("\n| call or command | ms |\n|---|--:|");
}

pub(crate) async fn median<T>(name: &str, runs: usize, mut work: impl AsyncFnMut() -> T) {
    let mut times = Vec::new();
    for _ in 0..runs {
        let began = Instant::now();
        work().await;
        times.push(began.elapsed());
    }
    times.sort();
    println!("| {name} | {:.2} |", times[runs / 2].as_secs_f64() * 1e3);
}
