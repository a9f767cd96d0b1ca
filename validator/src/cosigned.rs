//! The witnesses' word on a history, for a reader who has no program to gather it.

use std::time::{Duration, Instant};

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{self, Refusal, read_history_response::Part};
use plimsoll_receipt::Cosigned;
use plimsoll_tlog::{Checkpoint, Family, Leaf, Policy, Proof};
use tonic::Code;

use crate::{
    faults::{from_ledger, unsound},
    submit::Validator,
};

const POLL: Duration = Duration::from_millis(100);

/// Finds the cosigned checkpoints that say most about one history.
pub(crate) struct Cosigning {
    signers: Policy,
    /// How long to wait for one that is as new as the history.
    patience: Duration,
    /// The index of the subject's first entry.
    first: u64,
    /// That of the last entry of any seal or record in it.
    last: u64,
}

impl Cosigning {
    /// `None` if the log asks no witnesses.
    pub(crate) fn of(signers: &Policy, patience: Duration) -> Option<Self> {
        (!signers.witnesses().is_empty()).then(|| Self {
            signers: signers.clone(),
            patience,
            first: 0,
            last: 0,
        })
    }

    /// Takes in some more of the history.
    pub(crate) fn note(&mut self, subject: Digest, parts: &[Part]) {
        for part in parts {
            if let Part::Entry(logged) = part
                && let Ok(Leaf::Entry(entry)) = Leaf::parse(&logged.leaf)
                && entry.action.family() != Family::Team
            {
                self.last = self.last.max(logged.index);
                if entry.subject == subject && entry.action.opens() {
                    self.first = logged.index;
                }
            }
        }
    }

    /// The earliest to cover the first entry, the last entry, and `checkpoint`, as far as there are any.
    pub(crate) async fn gather(
        &self,
        validator: &Validator,
        checkpoint: &str,
    ) -> Result<Vec<Cosigned>, Refusal> {
        let size = Checkpoint::unverified(checkpoint).map_err(unsound)?.head.size;
        let (began, mut covered, mut cosigned) = (Instant::now(), 0, Vec::new());
        for least in [self.first + 1, self.last + 1, size] {
            while covered < least {
                match self.first_from(validator, least).await? {
                    Some((theirs, checkpoint)) => {
                        cosigned.push(Cosigned {
                            checkpoint,
                            proof: validator.agreement(size, theirs).await?,
                        });
                        covered = theirs;
                    }
                    None if began.elapsed() < self.patience => tokio::time::sleep(POLL).await,
                    None => return Ok(cosigned),
                }
            }
        }
        Ok(cosigned)
    }

    /// The size and the text of the first of at least that size which meets the log's quorum, if it has one.
    async fn first_from(
        &self,
        validator: &Validator,
        least: u64,
    ) -> Result<Option<(u64, String)>, Refusal> {
        let found = validator.cosigned(least).await?;
        Ok(found.checkpoints.into_iter().chain([found.latest]).find_map(|note| {
            let size = Checkpoint::unverified(&note).ok()?.head.size;
            let suffices = || {
                !self.signers.has_quorum()
                    || self.signers.witnessed(&note).is_ok_and(|it| it.is_some())
            };
            (size >= least && suffices()).then_some((size, note))
        }))
    }
}

impl Validator {
    /// The log's keys, its witnesses and their quorum.
    pub(crate) async fn signers(&self) -> Result<Policy, Refusal> {
        let reply = self.ledger.clone().get_signers(v1::GetSignersRequest {}).await;
        reply.map_err(from_ledger)?.into_inner().policy.parse().map_err(unsound)
    }

    /// The newest checkpoint that meets the log's quorum.
    pub(crate) async fn latest_cosigned(&self) -> Result<Option<String>, Refusal> {
        match self.cosigned(u64::MAX).await {
            Err(refusal) if refusal.code() == Code::NotFound => Ok(None),
            found => Ok(Some(found?.latest).filter(|it| !it.is_empty())),
        }
    }

    async fn cosigned(&self, min_size: u64) -> Result<v1::GetCosignedCheckpointsResponse, Refusal> {
        let request = v1::GetCosignedCheckpointsRequest { min_size };
        Ok(self
            .ledger
            .clone()
            .get_cosigned_checkpoints(request)
            .await
            .map_err(from_ledger)?
            .into_inner())
    }

    /// Proves that the log at the smaller size begins the log at the other.
    async fn agreement(&self, a: u64, b: u64) -> Result<Proof, Refusal> {
        let request = v1::GetConsistencyProofRequest { old_size: a.min(b), new_size: a.max(b) };
        let reply =
            self.ledger.clone().get_consistency_proof(request).await.map_err(from_ledger)?;
        Proof::from_bytes(&reply.into_inner().proof).map_err(unsound)
    }
}
