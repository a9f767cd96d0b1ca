//! Logged documents, fetched from the ledger. Seals are cached, since none ever changes.

use std::sync::Arc;

use plimsoll_canon::Digest;
use plimsoll_prereg::{Body, Document, Seal};
use plimsoll_proto::v1::{GetDocumentRequest, Refusal};
use quick_cache::{Weighter, sync::Cache};
use tonic::{Code, Status};

use crate::{LedgerClient, link};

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
    ledger: LedgerClient,
    cache: Cache<Digest, (Arc<Seal>, u64), BySize>,
}

impl Seals {
    pub(crate) fn new(ledger: LedgerClient) -> Self {
        Self { ledger, cache: Cache::with_weighter(50_000, CACHE_BYTES, BySize) }
    }

    /// A logged seal. Callers that ask at the same time share one fetch.
    pub(crate) async fn get(&self, hash: Digest) -> Result<Arc<Seal>, Refusal> {
        let missing = || Refusal::new(Code::NotFound, "the seal that it names is not in this log");
        let fetch = async {
            match self.document(hash).await?.map(Document::into_parts) {
                Some((Body::Seal(seal), canonical)) => {
                    let bytes = canonical.as_bytes().len()
                        + seal.decision_rule.expression.terms().len() * TERM_BYTES;
                    Ok((Arc::from(seal), bytes as u64))
                }
                _ => Err(missing()),
            }
        };
        self.cache.get_or_insert_async(&hash, fetch).await.map(|(seal, _)| seal)
    }

    pub(crate) async fn document(&self, digest: Digest) -> Result<Option<Document>, Refusal> {
        let request = GetDocumentRequest { digest: digest.to_string() };
        match self.ledger.clone().get_document(request).await {
            Ok(response) if Digest::of(&[&response.get_ref().canonical]) != digest => {
                Err(Refusal::new(Code::Internal, "the ledger served a wrong document"))
            }
            // What is logged and no such document is a record's event.
            Ok(response) => Ok(Document::from_canonical(&response.get_ref().canonical).ok()),
            Err(status) if status.code() == Code::NotFound => Ok(None),
            Err(status) => Err(from_ledger(status).into()),
        }
    }
}

/// The ledger's answer to a read, as the caller should get it. Trouble between the two services,
/// a wrong token included, is not the caller's doing.
pub(crate) fn from_ledger(mut status: Status) -> Status {
    status.metadata_mut().clear();
    match status.code() {
        Code::InvalidArgument
        | Code::NotFound
        | Code::OutOfRange
        | Code::DataLoss
        | Code::ResourceExhausted => status,
        _ => link::unavailable().into(),
    }
}
