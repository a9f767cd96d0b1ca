//! Sealing, attesting and publishing. Each reply's proof is checked, and so is the history after it.

use std::collections::HashSet;

use plimsoll_canon::{Digest, SigningKey};
use plimsoll_evidence::Record;
use plimsoll_prereg::{Document, Envelope, Seal, Start};
use plimsoll_proto::v1::{Refusal, SubmitRequest};
use plimsoll_receipt::{Attempt, Claim};
use plimsoll_tlog::{Action, Hash, Leaf, Proof};
use tonic::Code;

use super::{History, Session};
use crate::{Error, Result, Unsent, registry::unverified, results::Statement};

/// A record whose events are all in the log.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Published {
    /// How many of them were new to it.
    pub appended: u64,
    /// The record's history, which may go on beyond them.
    pub history: History,
}

/// A document that is in the log.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Logged {
    /// Its entry's position.
    pub index: u64,
    /// Whether it had been logged before.
    pub duplicate: bool,
    /// How many attestations that the home had saved earlier were sent with it.
    pub resent: usize,
    /// A history that includes it.
    pub history: History,
}

impl Logged {
    /// The seal that it is, or attests.
    pub fn claim(&self) -> &Claim {
        self.history.claim().expect("it is made only of a seal's history")
    }

    /// The attempt, if the document is an attestation. For a replay it is the first one.
    pub fn attempt(&self) -> Option<&Attempt> {
        self.claim().attempts.iter().find(|attempt| attempt.index == self.index)
    }
}

/// A reply whose proof holds.
struct Proven {
    index: u64,
    duplicate: bool,
    /// Whether the entry is of the very document that was sent, and not only of its results file.
    exact: bool,
}

impl Session {
    /// Logs a seal, unless it is logged already.
    ///
    /// A new seal is refused if its author or their team has another of the same name that it does not supersede:
    /// otherwise any edit would start again at attempt 1.
    pub async fn seal(&self, document: &Document, key: &SigningKey) -> Result<Logged> {
        let seal =
            document.as_seal().ok_or_else(|| Error::Usage("the document is not a seal".into()))?;
        let hash = document.digest();
        if self.registry.document(hash).await?.is_none() {
            self.check_name(hash, seal, key).await?;
        }
        let again = |error: Error| match error {
            Error::Unreachable { .. } => {
                error.advising("The seal may or may not be logged. Sealing again is safe.")
            }
            _ => error,
        };
        let proven = self.submit(&request(document, key)).await.map_err(again)?;
        self.logged(hash, proven, "The seal", |it| it.claim().index == it.index).await
    }

    /// Announces a run. If no attestation follows, the history shows it as abandoned.
    pub async fn start(&self, seal: Digest, key: &SigningKey) -> Result<()> {
        self.submit(&request(&Start { starts: seal }.to_document(&now())?, key)).await.map(drop)
    }

    /// Signs a statement and logs it as the seal's next attempt.
    pub async fn attest(&self, statement: &Statement, key: &SigningKey) -> Result<Logged> {
        self.send(Unsent::save(&self.home, self.origin(), statement, key, false)?).await
    }

    /// Logs an attestation that is saved already, in its turn among any whose replies were lost.
    #[doc(hidden)]
    pub async fn send(&self, unsent: Unsent) -> Result<Logged> {
        let (seal, waiting) = (unsent.seal_hash(), Unsent::waiting(&self.home, self.origin())?);
        let resent = waiting.len();
        let (older, newer): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|it| it.precedes(&unsent));
        self.deliver_all(older).await.map_err(|error| error.advising(unsent.advice()))?;
        let proven = self.deliver(unsent).await?;
        self.deliver_all(newer)
            .await
            .map_err(|error| error.advising(logged_as("The attempt", seal, &proven)))?;
        let logged = self.logged(seal, proven, "The attempt", |it| it.attempt().is_some()).await?;
        Ok(Logged { resent, ..logged })
    }

    /// Sends the attestations whose replies were lost, and counts them.
    #[doc(hidden)]
    pub async fn send_waiting(&self) -> Result<usize> {
        let waiting = Unsent::waiting(&self.home, self.origin())?;
        let count = waiting.len();
        self.deliver_all(waiting).await.map(|()| count)
    }

    /// Logs the events of a record that the log lacks, all or none.
    pub async fn publish(&self, record: &Record) -> Result<Published> {
        let again = |error: Error| {
            error.advising("The events may or may not be logged. Publishing again is safe.")
        };
        let reply = match self.registry.publish(&record.to_json()?).await {
            Err(error @ Error::Unreachable { .. }) => return Err(again(error)),
            reply => reply?,
        };
        self.seen.observe(&self.registry, &reply.checkpoint).await?;
        let history = self.history(record.head().digest).await.map_err(again)?;
        Ok(Published { appended: reply.appended, history })
    }

    async fn deliver_all(&self, waiting: Vec<Unsent>) -> Result<()> {
        for unsent in waiting {
            self.deliver(unsent).await?;
        }
        Ok(())
    }

    async fn deliver(&self, unsent: Unsent) -> Result<Proven> {
        let request = unsent.request();
        let mut sent = self.submit(&request).await;
        // Another attestation has closed this run's start. It is a run of its own all the same.
        if unsent.is_run_anew() && sent.as_ref().is_ok_and(|proven| !proven.exact) {
            sent = self.submit(&SubmitRequest { results_digest: String::new(), ..request }).await;
        }
        match sent {
            Ok(proven) => {
                unsent.logged();
                Ok(proven)
            }
            Err(Error::Refused(refusal))
                if matches!(
                    refusal.code(),
                    Code::InvalidArgument | Code::NotFound | Code::PermissionDenied
                ) && refusal.reason != Refusal::READ_ONLY =>
            {
                Err(Error::Refused(refusal).advising(unsent.set_aside()))
            }
            Err(error @ Error::Refused(_)) => Err(error.advising(unsent.advice_if_refused())),
            Err(error) => Err(error.advising(unsent.advice())),
        }
    }

    async fn submit(&self, request: &SubmitRequest) -> Result<Proven> {
        let document = Envelope::parse(request.signed_json.as_bytes())?.document;
        let (reply, retried) = self.registry.submit(request).await?;
        let head = self.seen.observe(&self.registry, &reply.checkpoint).await?;
        let proof = Proof::from_bytes(&reply.proof).map_err(unverified)?;
        head.check_inclusion(reply.index, Hash::leaf(&reply.leaf), &proof).map_err(unverified)?;
        let Leaf::Entry(entry) = Leaf::parse(&reply.leaf).map_err(unverified)? else {
            return Err(unverified("it proves no submission"));
        };
        let exact = entry.digest == document.digest();
        let same_results = match entry.action {
            Action::Attestation { results_digest: Some(digest), .. } => {
                digest.to_string() == request.results_digest
            }
            _ => false,
        };
        if entry.subject != document.subject() || !(exact || same_results) {
            return Err(unverified("it proves another document"));
        }
        // What repeats a lost try of this very call is no news to the caller.
        Ok(Proven { index: reply.index, duplicate: reply.duplicate && !(retried && exact), exact })
    }

    /// The reply and the history lie in one tree, so the same index is the same entry.
    async fn logged(
        &self,
        seal: Digest,
        proven: Proven,
        what: &str,
        shown: fn(&Logged) -> bool,
    ) -> Result<Logged> {
        let advise = |error: Error| error.advising(logged_as(what, seal, &proven));
        let logged = Logged {
            index: proven.index,
            duplicate: proven.duplicate,
            resent: 0,
            history: self.history(seal).await.map_err(advise)?,
        };
        (logged.history.claim().is_ok() && shown(&logged))
            .then_some(logged)
            .ok_or_else(|| advise(unverified("its history leaves the entry out")))
    }

    async fn check_name(&self, hash: Digest, seal: &Seal, key: &SigningKey) -> Result<()> {
        let (name, older) =
            (&seal.subject.name, |seal: &Seal| seal.supersedes.as_ref().map(|it| it.seal_hash));
        let (mut chain, mut next) = (HashSet::from([hash]), older(seal));
        while let Some(hash) = next.filter(|hash| chain.insert(*hash)) {
            let Some(canonical) = self.registry.document(hash).await? else {
                return Err(Error::Usage(format!(
                    "`supersedes` names {hash}, which is not in the log {}; a seal stays in the log that took it, so leave that block out",
                    self.origin()
                )));
            };
            next = Document::from_canonical(&canonical).ok().and_then(|it| older(it.as_seal()?));
        }
        match self
            .registry
            .find_seals(key.public_key(), name)
            .await?
            .into_iter()
            .find(|it| !chain.contains(it))
        {
            None => Ok(()),
            Some(other) => Err(Error::Usage(format!(
                "this key or its team has already sealed a different claim named \"{name}\": the pre-registration, or a file that it names, has changed. A seal cannot be edited: choose a new subject.name, or supersede it with this, in place of any such block:\n\nsupersedes:\n  seal_hash: {other}\n  reason:  # FILL IN"
            ))),
        }
    }
}

fn logged_as(what: &str, seal: Digest, proven: &Proven) -> String {
    format!("{what} is logged, as entry {}. For its receipt: plimsoll history {seal}", proven.index)
}

fn request(document: &Document, key: &SigningKey) -> SubmitRequest {
    SubmitRequest {
        signed_json: document.sign(key),
        public_key: key.public_key().0.to_vec().into(),
        ..SubmitRequest::default()
    }
}

/// To the nanosecond, so that two real attempts never make the same document.
pub(crate) fn now() -> String {
    format!("{:.9}", jiff::Timestamp::now())
}
