//! On whose word a history is whole, and as of when.

use serde::Serialize;

use crate::{Contents, Report, Status};

/// How the origin of a log in a home folder begins.
pub const LOCAL_ORIGIN: &str = "local/";

/// Who vouches that a history is whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Voucher {
    /// No trusted key has signed it, or the log has contradicted it since.
    Nobody,
    /// The log's operator, but not the quorum that the reader asks for.
    #[serde(rename = "nobody")]
    TooFewWitnesses,
    /// The log's operator.
    Operator,
    /// The operator and a quorum of witnesses.
    Witnesses,
}

/// What ends every account of a history.
#[derive(Debug, Clone)]
pub struct Vouching {
    /// What is vouched for, as of when, and what is only the signers' own word.
    pub scope: String,
    /// Who vouches for it.
    pub voucher: Voucher,
    /// The same, as a sentence that follows `scope`.
    pub sentence: String,
}

impl Report {
    /// For `contents`, which are this report's.
    pub fn vouching(&self, contents: &Contents) -> Vouching {
        let (size, time) = (contents.checkpoint.head.size, self.witnessing.as_of(contents));
        let stated = match contents.record {
            Some(_) => "measurements are their signers'",
            None => {
                "aggregates, and that they come from the sealed model and data, are the author's"
            }
        };
        let scope = format!(
            "The {stated} own statement. The history is whole as of {time}, at log size {size}."
        );
        let (voucher, sentence) = self.voucher(&contents.checkpoint.origin, size);
        Vouching { scope, voucher, sentence }
    }

    fn voucher(&self, origin: &str, size: u64) -> (Voucher, String) {
        if self.status("consistency") == Some(Status::Failed) {
            (Voucher::Nobody, "But the log now contradicts that.".to_owned())
        } else if self.status("checkpoint") != Some(Status::Passed) {
            (
                Voucher::Nobody,
                format!("Nobody vouches for that: no key is trusted for the log {origin}."),
            )
        } else if self.status("witnesses") == Some(Status::Failed) {
            let sentence = match &self.witnessing.entries {
                Some((_, it)) => format!(
                    "The operator of {origin} vouches for that. By {}, {} had cosigned every entry of it, but not yet the log at that size.",
                    it.time,
                    it.names().join(", ")
                ),
                None => format!(
                    "Only the operator of {origin} says so: too few of the policy's witnesses have cosigned."
                ),
            };
            (Voucher::TooFewWitnesses, sentence)
        } else if let Some((later, it)) = &self.witnessing.history {
            let gap = (*later > size).then(|| {
                format!(" The log had by then gained {} more entries, which this history does not cover.", later - size)
            });
            let (time, witnesses, gap) = (it.time, it.names().join(", "), gap.unwrap_or_default());
            (
                Voucher::Witnesses,
                format!(
                    "The operator of {origin} vouches for that, and at {time} so did {witnesses}.{gap}"
                ),
            )
        } else {
            let local = origin.starts_with(LOCAL_ORIGIN).then_some(
                " That log is in one user's home folder: if the user is the author, it convinces no one else.",
            );
            (
                Voucher::Operator,
                format!("The operator of {origin} vouches for that.{}", local.unwrap_or_default()),
            )
        }
    }
}
