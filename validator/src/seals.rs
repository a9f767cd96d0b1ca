//! Logged documents, fetched from the ledger. Seals are cached, since none ever changes.

use std::sync::Arc;

use plimsoll_canon::Digest;
use plimsoll_prereg::{Document, Seal};
use plimsoll_proto::v1::Refusal;
use quick_cache::{Weighter, sync::Cache};
use tonic::Code;

use crate::{LedgerClient, fetch::Fetcher};

const CACHE_BYTES: u64 = 64 << 20;
/// About what a parsed term of a rule takes, beside its text.
const TERM_BYTES: usize = 256;

#[derive(Clone)]
struct BySize;

impl Weighter<Digest, (Arc<Seal>, u64)> for BySize {
    fn weight(&self, _: &Digest, (_, bytes): &(Arc<Seal>, u64)) -> u64 {
        *bytes
    }
}

pub(crate) struct Seals {
    fetcher: Fetcher,
    cache: Cache<Digest, (Arc<Seal>, u64), BySize>,
}

impl Seals {
    pub(crate) fn new(ledger: LedgerClient) -> Self {
        Self {
            fetcher: Fetcher::start(ledger),
            cache: Cache::with_weighter(50_000, CACHE_BYTES, BySize),
        }
    }

    /// A logged seal. Callers that ask at the same time share one fetch.
    pub(crate) async fn get(&self, hash: Digest) -> Result<Arc<Seal>, Refusal> {
        match self.cache.get(&hash) {
            Some((seal, _)) => Ok(seal),
            // Boxed, like each rare step, since a call's future is moved several times.
            None => Box::pin(self.fetch(hash)).await,
        }
    }

    async fn fetch(&self, hash: Digest) -> Result<Arc<Seal>, Refusal> {
        let missing = || Refusal::new(Code::NotFound, "the seal that it names is not in this log");
        let fetch = async {
            let canonical = self.fetcher.get(hash).await?.ok_or_else(missing)?;
            let seal = Seal::of_logged(&canonical).ok_or_else(missing)?;
            let bytes = canonical.len() + seal.decision_rule.expression.terms().len() * TERM_BYTES;
            Ok((Arc::new(seal), bytes as u64))
        };
        self.cache.get_or_insert_async(&hash, fetch).await.map(|(seal, _)| seal)
    }

    pub(crate) async fn document(&self, digest: Digest) -> Result<Option<Document>, Refusal> {
        // What is logged and no such document is a record's event.
        Ok(self.fetcher.get(digest).await?.and_then(|it| Document::from_canonical(&it).ok()))
    }
}
