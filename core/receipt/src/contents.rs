//! What a consistent receipt says: the promise, the attempts and their verdicts.

use plimsoll_canon::{Canonical, Digest, Json, PublicKey};
use plimsoll_prereg::{Attestation, Judgement, Seal, Verdict};
use plimsoll_tlog::{Checkpoint, Time};

use crate::LoggedRecord;

/// The histories in a receipt.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Contents {
    /// The checkpoint as of which they are whole.
    pub checkpoint: Checkpoint,
    /// That checkpoint, with its signatures.
    pub note: String,
    /// The log's time at that checkpoint.
    pub time: Time,
    /// Every connected seal, oldest first.
    pub claims: Vec<Claim>,
    /// The evidence record, if the receipt is about one.
    pub record: Option<LoggedRecord>,
    /// The seal or the record that the receipt is about.
    pub subject: Digest,
}

impl Contents {
    /// The seal that the receipt is about, or to which its record is bound.
    pub fn claim(&self) -> Option<&Claim> {
        let bound = |it: &LoggedRecord| it.record.registration().procedure.seal_hash;
        let hash = self.record.as_ref().map_or(Some(self.subject), bound)?;
        self.claims.iter().find(|claim| claim.hash == hash)
    }

    /// The seal that the receipt is about; none if it is about a record.
    pub fn own_claim(&self) -> Option<&Claim> {
        self.claim().filter(|_| self.record.is_none())
    }

    /// The position of the subject's first entry.
    pub fn first_index(&self) -> u64 {
        let record = self.record.as_ref().map(|it| it.entries[0].0);
        record.or_else(|| Some(self.claim()?.index)).expect("the subject's history is there")
    }

    /// The position of each entry of its seals and its record.
    pub(crate) fn indexes(&self) -> impl Iterator<Item = u64> {
        let events = self.record.iter().flat_map(|it| &it.entries).map(|(index, _)| index);
        self.claims.iter().flat_map(|claim| &claim.entries).chain(events).copied()
    }

    /// The name of that seal's claim, or of the record.
    pub fn name(&self) -> &str {
        let record = self.record.as_ref().map(|it| &it.record.registration().record_id);
        record
            .or_else(|| Some(&self.claim()?.seal.subject.name))
            .expect("the subject's history is there")
    }

    /// `NAME-HASH`, for the name of a file. It has only ASCII letters, digits and hyphens.
    pub fn file_stem(&self) -> String {
        let words =
            self.name().split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name = words.collect::<Vec<_>>().join("-");
        name.truncate(60);
        format!("{}-{}", if name.is_empty() { "seal" } else { &name }, &self.subject.hex()[..8])
    }

    /// The other versions of that seal and their attempts, in words, if it has any.
    pub fn other_versions(&self) -> Option<String> {
        let own = self.claim()?.hash;
        let others = self.claims.iter().filter(|it| it.hash != own);
        let attempts: usize = others.clone().map(|it| it.attempts.len()).sum();
        let attempts = if attempts == 0 { "none".into() } else { format!("{attempts} more") };
        match others.count() {
            0 => None,
            1 => Some(format!("{attempts} at another version")),
            count => Some(format!("{attempts} at {count} other versions")),
        }
    }

    /// Why a release that needs a pass may not go ahead, if it may not.
    pub fn require_pass(&self) -> Result<(), String> {
        let claim =
            self.own_claim().ok_or("an evidence record has layers, and no single verdict")?;
        let planned = claim.seal.planned_attempts;
        let latest = claim.attempts.last().ok_or("no attempt is logged")?;
        let (number, verdict) = (latest.number, latest.judgement.verdict);
        if verdict != Verdict::Pass {
            Err(format!("the latest attempt, number {number}, is {verdict}"))
        } else if number > planned {
            Err(format!("the pass came at attempt {number}, and the seal planned {planned}"))
        } else if let Some(newer) = claim.superseded_by.first() {
            Err(format!("the seal is superseded by {newer}"))
        } else {
            Ok(())
        }
    }
}

/// One seal and all that was logged about it.
#[derive(Debug, Clone)]
pub struct Claim {
    /// The seal's hash.
    pub hash: Digest,
    /// What was promised.
    pub seal: Seal,
    /// The whole seal, as it was signed.
    pub canonical: Canonical,
    /// Who sealed it.
    pub author: PublicKey,
    /// The name of the team that they were in, any of whose keys may write to it.
    pub team: Option<String>,
    /// Its place in the log.
    pub index: u64,
    /// When it was logged.
    pub time: Time,
    /// Its attempts, from number 1.
    pub attempts: Vec<Attempt>,
    /// When each run began that no attestation has closed.
    pub open_starts: Vec<Time>,
    /// The seals that replace it.
    pub superseded_by: Vec<Digest>,
    /// The index of its first start or attempt.
    pub(crate) first_run: Option<u64>,
    /// The index of every entry in its history.
    pub(crate) entries: Vec<u64>,
}

impl Claim {
    /// The whole seal, with the members that no program acts on.
    pub fn document(&self) -> Json<'_> {
        Json::parse(self.canonical.json().as_bytes()).expect("it is canonical")
    }

    /// The verdicts in order, with runs of one verdict joined: `#1-2 FAIL, #3 PASS`.
    pub fn verdicts(&self, attempts: &[Attempt]) -> String {
        let headline = |attempt: &Attempt| attempt.judgement.headline(&self.seal);
        let runs = attempts.chunk_by(|a, b| headline(a) == headline(b)).map(|run| match run {
            [first, .., last] => format!("#{}-{} {}", first.number, last.number, headline(first)),
            _ => format!("#{} {}", run[0].number, headline(&run[0])),
        });
        runs.collect::<Vec<_>>().join(", ")
    }
}

/// One numbered attempt.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// The number that the log gave it.
    pub number: u64,
    /// Who signed it.
    pub signer: PublicKey,
    /// The attestation's hash.
    pub digest: Digest,
    /// The length of its canonical bytes.
    pub size: u64,
    /// Its place in the log.
    pub index: u64,
    /// When it was logged.
    pub time: Time,
    /// When the start that it closed was logged.
    pub started: Option<Time>,
    /// The digest of its results file, if the client sent one.
    pub results_digest: Option<Digest>,
    /// What the author stated.
    pub attestation: Attestation,
    /// What follows from that.
    pub judgement: Judgement,
}
