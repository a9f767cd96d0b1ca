//! A connection to one log, and the reading of its histories.

mod complete;
mod seen;
mod write;

use std::time::Duration;

use plimsoll_canon::Digest;
use plimsoll_evidence::Record;
use plimsoll_proto::v1::{ListRequest, Listing};
use plimsoll_receipt::{Claim, Contents, Report};
use plimsoll_service::{Connection, Remote, Source, search};
use plimsoll_tlog::Checkpoint;

use self::seen::Seen;
pub(crate) use self::write::now;
pub use self::write::{Logged, Published};
use crate::{
    Error, Home, Result, Trust,
    checkpoints::Memory,
    registry::{Registry, unverified},
};

/// A connection to one log.
pub struct Session {
    registry: Registry,
    home: Home,
    trust: Trust,
    seen: Seen,
}

/// The whole history of a seal or a record, consistent with its checkpoint.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct History {
    /// The receipt's text.
    pub receipt: String,
    /// Its verification. The outcome is `NotVerified` if no key is trusted for the log, or until
    /// [`Session::complete`] has added the cosignatures that the policy asks for.
    pub report: Report,
}

impl History {
    /// What the receipt says.
    pub fn contents(&self) -> &Contents {
        self.report.contents.as_ref().expect("a history is made only of a consistent receipt")
    }

    /// The seal, and its attempts. Fails for the history of a record.
    pub fn claim(&self) -> Result<&Claim> {
        let contents = self.contents();
        contents.own_claim().ok_or_else(|| {
            Error::Usage(format!("{} is an evidence record, not a seal", contents.subject))
        })
    }

    /// The record. Fails for the history of a seal.
    pub fn record(&self) -> Result<&Record> {
        let Contents { record, subject, .. } = self.contents();
        record
            .as_ref()
            .map(|it| &it.record)
            .ok_or_else(|| Error::Usage(format!("{subject} is a seal, not an evidence record")))
    }
}

impl Session {
    /// Connects to a validator, trying for as long as `patience`; later calls are tried for as long, or
    /// for 40 seconds if that is more. Before anything is sent, its log is
    /// checked against `trust` and against the last checkpoint that the home has seen of it.
    pub async fn connect(
        registry: &Remote,
        home: &Home,
        trust: Trust,
        patience: Duration,
    ) -> Result<Self> {
        Self::over(
            registry.connect().map_err(Error::usage)?,
            &registry.url(),
            home,
            trust,
            patience,
        )
        .await
    }

    pub(crate) async fn over(
        channel: Connection,
        address: &str,
        home: &Home,
        trust: Trust,
        patience: Duration,
    ) -> Result<Self> {
        let registry = Registry::new(channel, address, patience);
        let note = registry.checkpoint(patience).await?;
        let origin = Checkpoint::unverified(&note).map_err(unverified)?.origin;
        let memory = Memory::of(home, &origin, trust.policy_for(&origin).logs)?;
        let seen = Seen::new(origin, memory);
        seen.observe(&registry, &note).await?;
        Ok(Self { registry, home: home.clone(), trust, seen })
    }

    /// The log's name.
    pub fn origin(&self) -> &str {
        &self.seen.origin
    }

    /// Fails unless this log continues the one in a receipt's `checkpoint`. That may be under a key
    /// which is no longer trusted: the log's present key then vouches for its tree, or nothing does.
    pub async fn continues(&self, checkpoint: &str) -> Result<()> {
        let claimed = Checkpoint::unverified(checkpoint).map_err(unverified)?;
        self.same_origin(&claimed)?;
        if self.seen.knows_signer(checkpoint) {
            return self.seen.observe(&self.registry, checkpoint).await.map(drop);
        }
        let is_true = self.seen.begins_with(&self.registry, &claimed.head).await?;
        is_true.then_some(()).ok_or_else(|| {
            Error::Usage(format!(
                "no trusted key signed the receipt, and the log {} does not contain its checkpoint",
                self.origin()
            ))
        })
    }

    /// Fetches and verifies the history of a seal, or of the record that has this event. One that is to be
    /// shown or kept needs the witnesses and the siblings too: take that from [`Self::present`].
    pub async fn history(&self, digest: Digest) -> Result<History> {
        self.find(digest).await?.ok_or_else(|| self.lacks(digest))
    }

    /// The error for something that should be in this log, and is not.
    #[doc(hidden)]
    pub fn lacks(&self, digest: Digest) -> Error {
        Error::Usage(format!(
            "{digest} is not in the log {}; it was never sealed or published there, or its files have changed since",
            self.origin()
        ))
    }

    /// Like [`Self::history`], with `None` if the log does not have it.
    pub async fn find(&self, digest: Digest) -> Result<Option<History>> {
        let reached = self.seen.size().await;
        let history = match self.registry.history(digest).await {
            Err(error) if error.is_not_found() => return Ok(None),
            receipt => self.verified(receipt?)?,
        };
        // An old history is as well signed as a new one, and leaves out every attempt since.
        let size = self.seen.observe(&self.registry, &history.contents().note).await?.size;
        if size < reached {
            return Err(Error::Forked(format!(
                "the log {} has reached size {reached}, and gave a history as of size {size}",
                self.origin()
            )));
        }
        self.seen.remember().await;
        let has_event = || history.record().is_ok_and(|record| record.position(digest).is_some());
        if history.contents().subject != digest && !has_event() {
            return Err(unverified("it is the history of something else"));
        }
        Ok(Some(history))
    }

    /// Finds up to `limit` seals and records, newest first, on the operator's word. Also returns the
    /// `page_token` from which to go on, unless the search is at its end.
    pub async fn list(
        &self,
        request: ListRequest,
        limit: usize,
    ) -> Result<(Vec<Listing>, Option<String>)> {
        search::list(&self.registry, request, limit).await
    }

    /// Its log's files, for an audit. Call this within the runtime, and audit outside it.
    pub fn source(&self) -> Source {
        Source::embedded(self.registry.channel.clone())
    }

    fn verified(&self, receipt: String) -> Result<History> {
        let report = Report::of_live(receipt.as_bytes(), |origin| self.trust.policy_for(origin));
        match report.checks.last().filter(|_| report.contents.is_none()) {
            Some(check) => Err(unverified(&check.message)),
            None => Ok(History { receipt, report }),
        }
    }

    fn same_origin(&self, Checkpoint { origin, .. }: &Checkpoint) -> Result<()> {
        let differs = || {
            Error::Usage(format!(
                "the receipt is from the log {origin}, not from {}; name its registry with --registry",
                self.origin()
            ))
        };
        (origin == self.origin()).then_some(()).ok_or_else(differs)
    }
}
