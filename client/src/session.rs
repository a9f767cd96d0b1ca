//! Sealing, attesting and fetching histories at one log.

use std::collections::HashSet;

use plimsoll_canon::{Digest, SigningKey};
use plimsoll_prereg::{Document, Seal, Start};
use plimsoll_proto::v1::SubmitRequest;
use plimsoll_receipt::{Attempt, Claim, Contents, Report};
use plimsoll_tlog::{Checkpoint, Hash, Leaf, Proof};
use tonic::transport::Channel;

use crate::{
    Error, Home, Result, Trust, Unsent,
    registry::{Registry, unverified},
    results::Statement,
};

/// A connection to one log.
pub struct Session {
    registry: Registry,
    home: Home,
    trust: Trust,
    origin: String,
}

/// A seal's whole history, consistent with its checkpoint.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct History {
    /// The receipt's text.
    pub receipt: String,
    /// Its verification. The outcome is `NotVerified` if no key is trusted for the log.
    pub report: Report,
}

impl History {
    /// What the receipt says.
    pub fn contents(&self) -> &Contents {
        self.report.contents.as_ref().expect("a history is made only of a consistent receipt")
    }

    /// The seal, and its attempts.
    pub fn claim(&self) -> &Claim {
        self.contents().subject()
    }
}

/// A document that is in the log.
#[derive(Debug, Clone)]
pub struct Logged {
    /// Its entry's position.
    pub index: u64,
    /// Whether it had been logged before.
    pub duplicate: bool,
    /// A history that includes it.
    pub history: History,
}

impl Logged {
    /// The attempt, if the document is an attestation. For a replay it is the first one.
    pub fn attempt(&self) -> Option<&Attempt> {
        self.history.claim().attempts.iter().find(|attempt| attempt.index == self.index)
    }
}

impl Session {
    /// Connects to a validator, and checks its log against `trust` before anything is sent.
    pub async fn connect(url: &str, home: &Home, trust: Trust) -> Result<Self> {
        let endpoint =
            plimsoll_service::endpoint(url).map_err(|error| Error::Usage(format!("{error:#}")))?;
        Self::over(endpoint.connect_lazy(), url, home, trust).await
    }

    pub(crate) async fn over(
        channel: Channel,
        address: &str,
        home: &Home,
        trust: Trust,
    ) -> Result<Self> {
        let registry = Registry::new(channel, address);
        let note = registry.checkpoint().await?;
        let origin = Checkpoint::unverified(&note).map_err(unverified)?.origin;
        let session = Self { registry, home: home.clone(), trust, origin };
        session.checkpoint(&note)?;
        Ok(session)
    }

    /// The log's name.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Logs a seal, unless it is logged already.
    ///
    /// A new seal is refused if its author has another of the same name that it does not supersede:
    /// otherwise any edit would start again at attempt 1.
    pub async fn seal(&self, document: &Document, key: &SigningKey) -> Result<Logged> {
        let (seal, hash) = (
            document.as_seal().ok_or_else(|| Error::Usage("the document is not a seal".into()))?,
            document.digest(),
        );
        if self.registry.document(hash).await?.is_none() {
            self.check_name(hash, seal, key).await?;
        }
        let again = |error: Error| match error {
            Error::Unreachable { .. } => {
                error.advising("The seal may or may not be logged. Sealing again is safe.")
            }
            _ => error,
        };
        let (index, duplicate) = self.submit(&request(document, key), hash).await.map_err(again)?;
        self.logged(hash, index, duplicate, "The seal").await
    }

    /// Announces a run. If no attestation follows, the history shows it as abandoned.
    pub async fn start(&self, seal: Digest, key: &SigningKey) -> Result<()> {
        self.submit(&request(&Start { starts: seal }.to_document(&now())?, key), seal)
            .await
            .map(drop)
    }

    /// Signs a statement and logs it as the seal's next attempt.
    pub async fn attest(&self, statement: &Statement, key: &SigningKey) -> Result<Logged> {
        self.send(Unsent::save(&self.home, &self.origin, statement, key, false)?).await
    }

    /// Logs an attestation that is saved already, after any older ones whose replies were lost.
    pub async fn send(&self, unsent: Unsent) -> Result<Logged> {
        let seal = unsent.seal_hash();
        self.send_waiting().await.map_err(|error| error.advising(unsent.advice()))?;
        let (index, duplicate) = self.deliver(unsent).await?;
        self.logged(seal, index, duplicate, "The attempt").await
    }

    /// Sends the attestations whose replies were lost.
    pub async fn send_waiting(&self) -> Result<()> {
        for unsent in Unsent::waiting(&self.home, &self.origin)? {
            self.deliver(unsent).await?;
        }
        Ok(())
    }

    /// Fetches and verifies a seal's history.
    pub async fn history(&self, seal: Digest) -> Result<History> {
        let receipt = match self.registry.history(seal).await {
            Err(error) if error.is_not_found() => {
                return Err(Error::Usage(format!(
                    "the seal {seal} is not in the log {}; it was never sealed there, or its files have changed since",
                    self.origin
                )));
            }
            receipt => receipt?,
        };
        let report = self.trust.verify(receipt.as_bytes());
        if let Some(check) = report.failure() {
            return Err(unverified(&check.message));
        }
        let history = History { receipt, report };
        let fits =
            history.claim().hash == seal && history.contents().checkpoint.origin == self.origin;
        fits.then_some(history)
            .ok_or_else(|| unverified("it is the history of another seal or log"))
    }

    /// Brings a receipt's report up to date, proving that the log has only grown since.
    pub async fn update(&self, report: &mut Report) -> Result<()> {
        let Some(contents) = &report.contents else { return Ok(()) };
        let (Checkpoint { origin, head }, seal) = (&contents.checkpoint, contents.subject().hash);
        if *origin != self.origin {
            return Err(Error::Usage(format!(
                "the receipt is from the log {origin}, and the registry is {}",
                self.origin
            )));
        }
        let later = match self.registry.history(seal).await {
            Err(error) if error.is_not_found() => {
                report.record::<()>(
                    "consistency",
                    "",
                    Err("the log no longer has this seal: it was rolled back".into()),
                );
                return Ok(());
            }
            receipt => self.trust.verify(receipt?.as_bytes()),
        };
        let proof = match later.contents.as_ref().map(|it| it.checkpoint.head.size) {
            Some(size) if size > head.size => self.registry.consistency(head.size, size).await?,
            _ => Vec::new(),
        };
        report.update(later, &Proof::from_bytes(&proof).map_err(unverified)?);
        Ok(())
    }

    async fn deliver(&self, unsent: Unsent) -> Result<(u64, bool)> {
        match self.submit(&unsent.request(), unsent.seal_hash()).await {
            decided @ (Ok(_) | Err(Error::Refused(_))) => {
                unsent.answered();
                decided
            }
            Err(error) => Err(error.advising(unsent.advice())),
        }
    }

    /// Submits, checks the reply's proof, and returns the entry's index and whether it is a replay.
    async fn submit(&self, request: &SubmitRequest, subject: Digest) -> Result<(u64, bool)> {
        let (reply, retried) = self.registry.submit(request).await?;
        let (head, proof) = (
            self.checkpoint(&reply.checkpoint)?.head,
            Proof::from_bytes(&reply.proof).map_err(unverified)?,
        );
        head.check_inclusion(reply.index, Hash::leaf(&reply.leaf), &proof).map_err(unverified)?;
        let Leaf::Entry(entry) = Leaf::parse(&reply.leaf).map_err(unverified)? else {
            return Err(unverified("it proves a tally"));
        };
        let ours = entry.digest
            == plimsoll_prereg::Envelope::parse(request.signed_json.as_bytes())?.document.digest();
        let same_results = matches!(entry.action, plimsoll_tlog::Action::Attestation { results_digest: Some(digest), .. } if digest.to_string() == request.results_digest);
        if entry.subject != subject || !(ours || same_results) {
            return Err(unverified("it proves another document"));
        }
        // What repeats a lost try of this very call is no news to the caller.
        Ok((reply.index, reply.duplicate && !(retried && ours)))
    }

    async fn logged(
        &self,
        seal: Digest,
        index: u64,
        duplicate: bool,
        what: &str,
    ) -> Result<Logged> {
        let advice = || {
            format!("{what} is logged, as entry {index}. For its receipt: plimsoll history {seal}")
        };
        let history = self.history(seal).await.map_err(|error| error.advising(advice()))?;
        let logged = Logged { index, duplicate, history };
        let shown = logged.history.claim().index == index || logged.attempt().is_some();
        shown
            .then_some(logged)
            .ok_or_else(|| unverified("its history leaves the entry out").advising(advice()))
    }

    async fn check_name(&self, hash: Digest, seal: &Seal, key: &SigningKey) -> Result<()> {
        let (name, older) =
            (&seal.subject.name, |seal: &Seal| seal.supersedes.as_ref().map(|it| it.seal_hash));
        let (mut chain, mut next) = (HashSet::from([hash]), older(seal));
        while let Some(hash) = next.filter(|hash| chain.insert(*hash)) {
            let Some(canonical) = self.registry.document(hash).await? else {
                return Err(Error::Usage(format!(
                    "`supersedes` names {hash}, which is not in the log {}",
                    self.origin
                )));
            };
            next =
                Document::from_canonical(&canonical).map_err(unverified)?.as_seal().and_then(older);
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
                "this key has already sealed a different claim named \"{name}\". A seal cannot be edited: choose a new subject.name, or supersede it by adding\n\nsupersedes:\n  seal_hash: {other}\n  reason: ..."
            ))),
        }
    }

    fn checkpoint(&self, note: &str) -> Result<Checkpoint> {
        let checkpoint = match &self.trust.keys_for(&self.origin)[..] {
            [] => Checkpoint::unverified(note).map_err(Into::into),
            keys => Checkpoint::verify(note, keys),
        };
        checkpoint
            .map_err(|error| unverified(format!("the checkpoint of {}: {error}", self.origin)))
    }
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
