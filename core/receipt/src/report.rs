//! The result of verifying a receipt: which checks ran, and what they found.

use plimsoll_tlog::{Checkpoint, NoteError, Policy};
use serde::Serialize;

use crate::{
    Basis, Contents, Disclosure, DisclosureKind, Receipt, Witnessing, disclosure, since, verify,
    witnesses,
};

/// Whether a receipt can be relied on. A FAIL that is honestly logged verifies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Every check passed, and there is nothing more to tell.
    Verified,
    /// Every check passed, and the reader should see the disclosures.
    VerifiedWithDisclosures,
    /// A check failed, or no trusted key vouches for the checkpoint.
    NotVerified,
}

/// How a check ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It holds.
    Passed,
    /// It does not hold.
    Failed,
    /// It could not be made.
    NotChecked,
}

/// One check.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// A stable name, such as `inclusion`.
    pub name: &'static str,
    /// How it ended.
    pub status: Status,
    /// What it established, or why it did not.
    pub message: String,
}

/// All that verification has to say about a receipt.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// The checks in order. They stop at the first that finds the receipt false.
    pub checks: Vec<Check>,
    /// What the receipt says, if it is consistent. Rely on it only as far as [`Self::outcome`] allows.
    pub contents: Option<Contents>,
    /// What a reader should know beside the verdict.
    pub disclosures: Vec<Disclosure>,
    /// The layers of the evidence record, if the receipt is about one.
    pub evidence: Option<plimsoll_evidence::Report>,
    /// What the policy's witnesses vouch for.
    pub witnessing: Witnessing,
    /// The logs and the witnesses against which it was checked.
    pub policy: Policy,
    signed: bool,
    /// Whether a log has just given the receipt, so that nothing can have been logged since.
    live: bool,
}

/// The one check that leaves the contents standing when it fails: a later history may pass it.
const WITNESSES: &str = "witnesses";

impl Report {
    /// Verifies the text of a receipt. `policy` says what to trust for its origin; with no log in
    /// it, the receipt is checked only against itself.
    pub fn of(receipt: &[u8], policy: impl FnOnce(&str) -> Policy) -> Self {
        Self::default().check(receipt, policy)
    }

    /// The same, for a receipt that a log has given this moment.
    pub fn of_live(receipt: &[u8], policy: impl FnOnce(&str) -> Policy) -> Self {
        Self { live: true, ..Self::default() }.check(receipt, policy)
    }

    fn check(mut self, receipt: &[u8], policy: impl FnOnce(&str) -> Policy) -> Self {
        self.contents = self.check_all(receipt, policy);
        let warnings = self.evidence.iter().flat_map(|it| &it.warnings);
        let warnings = warnings.map(|it| Disclosure {
            kind: DisclosureKind::Record(it.kind),
            message: it.message.clone(),
        });
        let about_the_seal = self.contents.iter().flat_map(disclosure::of_seal);
        let gap = self.contents.as_ref().and_then(|it| self.witnessing.disclosure(it));
        self.disclosures = warnings.chain(about_the_seal).chain(gap).collect();
        self
    }

    /// The outcome of the checks so far.
    pub fn outcome(&self) -> Outcome {
        if !self.signed || self.failure().is_some() {
            Outcome::NotVerified
        } else if self.disclosures.is_empty() {
            Outcome::Verified
        } else {
            Outcome::VerifiedWithDisclosures
        }
    }

    /// Holds a copy of a record against this history: its own, or that of the seal to which it is
    /// bound. Returns the disclosures that are not the copy's own warnings.
    pub fn assess(&self, copy: &mut plimsoll_evidence::Report) -> Vec<Disclosure> {
        if let Some(contents) = &self.contents {
            contents.assess(copy, self.basis());
        }
        self.disclosures
            .iter()
            .filter(|it| !matches!(it.kind, DisclosureKind::Record(_)))
            .cloned()
            .collect()
    }

    fn basis(&self) -> Basis {
        Basis { vouched: self.outcome() != Outcome::NotVerified, live: self.live }
    }

    /// How a check ended, if it was made or skipped.
    pub fn status(&self, name: &str) -> Option<Status> {
        self.checks.iter().find(|check| check.name == name).map(|check| check.status)
    }

    /// The checks for which the outcome is [`Outcome::NotVerified`].
    pub fn doubts(&self) -> impl Iterator<Item = &Check> {
        let is_unsigned = |it: &Check| it.name == "checkpoint" && it.status == Status::NotChecked;
        self.checks.iter().filter(move |it| it.status == Status::Failed || is_unsigned(it))
    }

    /// The first check that failed.
    pub fn failure(&self) -> Option<&Check> {
        self.checks.iter().find(|check| check.status == Status::Failed)
    }

    /// Notes a check, with `established` as its message if it passed.
    pub fn record<T>(
        &mut self,
        name: &'static str,
        established: &str,
        result: Result<T, String>,
    ) -> Option<T> {
        let (status, message) = match &result {
            Ok(_) => (Status::Passed, established.to_owned()),
            Err(fault) => (Status::Failed, fault.clone()),
        };
        self.checks.push(Check { name, status, message });
        result.ok()
    }

    /// Moves on to a later report on the same subject. The caller has proven that the later checkpoint
    /// extends this one.
    pub fn update(&mut self, later: Self) {
        let Some((old, new)) = self.contents.as_ref().zip(later.contents.as_ref()) else { return };
        let added = since::added(old, new);
        if let Some(added) = self.record("consistency", "the log has only grown since", added) {
            // What the witnesses say of the later checkpoint, they say of this one.
            self.checks.retain(|check| check.name != WITNESSES);
            let new = |check: &Check| self.checks.iter().all(|it| it.name != check.name);
            let checks: Vec<_> = later.checks.into_iter().filter(new).collect();
            self.checks.extend(checks);
            self.witnessing.update(later.witnessing);
            (self.contents, self.disclosures, self.evidence) =
                (later.contents, later.disclosures, later.evidence);
            self.disclosures.extend(added);
        }
    }

    /// Notes a check that could not be made.
    pub fn skip(&mut self, name: &'static str, why: String) {
        self.checks.push(Check { name, status: Status::NotChecked, message: why });
    }

    fn check_all(&mut self, text: &[u8], policy: impl FnOnce(&str) -> Policy) -> Option<Contents> {
        let parsed = Receipt::parse(text).and_then(|receipt| {
            let checkpoint =
                Checkpoint::unverified(&receipt.checkpoint).map_err(|it| it.to_string())?;
            Ok((receipt, checkpoint))
        });
        let (receipt, checkpoint) = self.record("format", "the file is a receipt", parsed)?;
        let origin = &checkpoint.origin;
        let policy = policy(origin);
        self.policy.clone_from(&policy);
        if policy.logs.is_empty() {
            self.skip("checkpoint", format!("no key is trusted for the log {origin}"));
        } else {
            let signed = Checkpoint::verify(&receipt.checkpoint, &policy.logs);
            let was_known = policy.logs.iter().any(|key| key.name() == origin);
            let signed = signed.map_err(|error| match error {
                NoteError::Untrusted if was_known => format!(
                    "the checkpoint of {origin}: {error}. It is of another log of that name, or forged; or if the log has changed its key, `plimsoll history` with this receipt gets a new one"
                ),
                NoteError::Untrusted => {
                    format!("the checkpoint of {origin}: {error}; you gave the key of {}", policy.logs[0].name())
                }
                _ => format!("the checkpoint of {origin}: {error}"),
            });
            self.record("checkpoint", &format!("a trusted key of {origin} signed it"), signed)?;
            self.signed = true;
        }
        let included = verify::inclusion(&receipt, &checkpoint.head);
        let (histories, tally) = self.record("inclusion", "every entry is in the log", included)?;
        let whole = verify::completeness(&receipt, &histories, &tally);
        self.record("completeness", "the log's tally shows that no entry is left out", whole)?;
        self.record("numbering", "attempts run from 1 with no gap", verify::numbering(&histories))?;
        let teams = self.record(
            "authority",
            "each entry of a seal is signed by a key that was then in its team, or else by the key that sealed",
            verify::authority(&histories),
        )?;
        let contents = verify::documents(&receipt, &histories, &teams, checkpoint, &tally);
        let contents =
            self.record("documents", "every document conforms and its signature holds", contents)?;
        if policy.has_quorum() || !receipt.cosigned.is_empty() {
            let witnessing = witnesses::check(&receipt, &contents, &policy);
            self.witnessing = self.record(
                "cosignatures",
                "no cosignature is false, or on another history",
                witnessing,
            )?;
        }
        if policy.has_quorum() {
            let met = self.witnessing.history.as_ref().map(drop);
            let met = met.ok_or_else(|| {
                "too few of the policy's witnesses have cosigned this history".to_owned()
            });
            self.record(WITNESSES, "a quorum of witnesses has cosigned it", met);
        }
        if let Some(logged) = &contents.record {
            let mut evidence = logged.record.clone().into();
            contents.assess(&mut evidence, self.basis());
            if contents.claim().is_some() {
                let bound = evidence.violations.clone().into_result().map_err(|it| it.to_string());
                self.record("binding", "the record's results are the seal's attempts", bound)?;
            }
            self.evidence = Some(evidence);
        }
        Some(contents)
    }
}
