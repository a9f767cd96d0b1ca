//! Who may write. The log's teams decide, which an audit checks; the operator's switches only ever
//! refuse more.

use plimsoll_canon::PublicKey;
use plimsoll_proto::v1::Refusal;
use tonic::Code;

use crate::{
    error::Result,
    index::View,
    subjects::{Owner, Subject},
    submission::{Document, Intent},
    teams::Standing,
};

/// The history that a document extends, if there is one and its signer may write to it.
pub(crate) fn authorise(
    view: &mut View<'_>,
    document: &Document,
    standing: Standing,
) -> Result<Result<Option<(Subject, Owner)>, Refusal>> {
    let &Document { digest, key, intent, .. } = document;
    let refuse = |code, message| Ok(Err(Refusal::new(code, message)));
    if standing == Standing::Removed {
        return Ok(Err(removed(&key)));
    }
    if let Some((_, owner)) =
        view.seal(&digest)?.filter(|(_, owner)| !standing.may_write(&key, owner))
    {
        return refuse(
            Code::AlreadyExists,
            format!("this seal is already logged, by the key {}", owner.key),
        );
    }
    let (target, verb) = match intent {
        Intent::Seal { supersedes } => (supersedes, "supersede"),
        Intent::Start { seal } => (Some(seal), "start"),
        Intent::Attest { seal, .. } => (Some(seal), "attest"),
    };
    match target.map(|seal| view.seal(&seal)).transpose()? {
        None => Ok(Ok(None)),
        Some(None) => refuse(Code::NotFound, format!("the seal to {verb} is not in this log")),
        Some(seal @ Some((_, owner))) if standing.may_write(&key, &owner) => Ok(Ok(seal)),
        Some(Some((_, Owner { team: Some(_), .. }))) => refuse(
            Code::PermissionDenied,
            format!(
                "only a key of the seal's team may {verb}, and {key} is none; its history names that team"
            ),
        ),
        Some(Some((_, owner))) => refuse(
            Code::PermissionDenied,
            format!("only the key that sealed, {}, may {verb}", owner.key),
        ),
    }
}

pub(crate) fn removed(key: &PublicKey) -> Refusal {
    let message = format!("the key {key} has been removed from its team, and may write no more");
    Refusal::new(Code::PermissionDenied, message).because("removed_key")
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Switches {
    pub caps_attempts: bool,
    /// Whether only a team's key may begin a history.
    pub refuses_unlisted: bool,
}

impl Switches {
    /// What they have against something new, which begins a history unless it has one.
    pub(crate) fn objection(
        self,
        key: &PublicKey,
        standing: Standing,
        history: Option<&(Subject, Owner)>,
    ) -> Option<Refusal> {
        let (message, reason) = match history {
            None if self.refuses_unlisted && standing == Standing::Unlisted => (
                format!(
                    "the key {key} is in no team of this registry; ask its operator to list it"
                ),
                "unlisted_key",
            ),
            Some((Subject { count, .. }, Owner { planned, .. }))
                if self.caps_attempts && count >= planned =>
            {
                let message = format!(
                    "this registry caps attempts at the {planned} that the seal planned; to go on, supersede it"
                );
                (message, "attempt_cap")
            }
            _ => return None,
        };
        Some(Refusal::new(Code::PermissionDenied, message).because(reason))
    }
}
