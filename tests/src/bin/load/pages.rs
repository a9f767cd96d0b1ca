//! Times the pages, with no compression.

use std::time::Duration;

use plimsoll_service::{Http, Remote, Roots};
use plimsoll_tests::{
    Registry,
    documents::{hash, seal},
    showcase,
};

use crate::timing::{RUNS, median};

/// Logs what the pages show, at the start of the log, and returns each page's name and path.
pub(crate) async fn prepare(registry: &Registry) -> Vec<(String, String)> {
    let seals = [("3", hash(&seal("first"))), ("1,000", showcase::tried(registry, 1000).await)];
    let mut pages: Vec<_> = [
        ("the first page", String::new()),
        ("a page far back", "?before=5000".into()),
        ("a search for the oldest seal", "?q=first".into()),
        ("a search by verdict", "?status=PASS".into()),
        ("a search for two letters that no name has", "?q=zq".into()),
        ("a record's page", format!("record/{}", showcase::retired(registry).hex())),
    ]
    .map(|(name, path)| (name.to_owned(), path))
    .into();
    for (attempts, seal) in seals {
        for (what, rest) in [("page", ""), ("badge", "/badge.svg"), ("receipt", "/receipt.json")] {
            pages.push((
                format!("a seal's {what}, {attempts} attempts"),
                format!("seal/{}{rest}", seal.hex()),
            ));
        }
    }
    pages
}

pub(crate) async fn time(registry: &Registry, pages: &[(String, String)]) {
    let remote = Remote::new(&registry.validators[0].url(), &Roots::default()).unwrap();
    let http = Http::new(&remote, Duration::from_secs(30)).unwrap();
    for (name, path) in pages {
        median(name, RUNS, async || assert_eq!(http.get(path, 1 << 30).unwrap().status, 200)).await;
    }
}
