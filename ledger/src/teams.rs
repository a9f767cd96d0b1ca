//! Teams as the log has them. Writes are authorised from these entries alone, so an auditor can
//! repeat each decision.
//!
//! | key in the index | value |
//! |---|---|
//! | `T` name | the team's subject |
//! | `K` key | the subject and the sequence of the last roster that listed it |

use std::collections::BTreeMap;

use plimsoll_canon::{Digest, PublicKey};
use plimsoll_receipt::Roster;

use crate::{
    error::Result,
    index::{Owner, View, inconsistent},
    policy::LedgerPolicy,
    store::Store,
};

/// What the log's teams say of a key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    /// No team has ever had it.
    Unlisted,
    Member(Digest),
    /// It has left its team and joined no other, and may write no more.
    Removed,
}

impl Standing {
    pub(crate) fn of(view: &mut View<'_>, key: &PublicKey) -> Result<Self> {
        let listed = view.get(&member_key(key))?;
        let Some((team, sequence)) = listed.first_chunk().zip(listed.last_chunk()) else {
            return Ok(Self::Unlisted);
        };
        let (team, sequence) = (Digest(*team), u64::from_be_bytes(*sequence));
        let rosters = view.subject(&team)?.ok_or_else(inconsistent)?.count;
        Ok(if sequence + 1 == rosters { Self::Member(team) } else { Self::Removed })
    }

    pub(crate) fn team(self) -> Option<Digest> {
        if let Self::Member(team) = self { Some(team) } else { None }
    }

    /// Whether `key`, which has this standing, may write to a seal.
    pub(crate) fn may_write(self, key: &PublicKey, owner: &Owner) -> bool {
        match owner.team {
            Some(team) => self == Self::Member(team),
            None => owner.key == *key && self != Self::Removed,
        }
    }
}

/// Takes in a team's entry.
pub(crate) fn add(view: &mut View<'_>, subject: &Digest, document: &[u8]) -> Result<()> {
    let Roster { team, sequence, keys } =
        Roster::from_canonical(document).ok_or_else(inconsistent)?;
    view.set(&name_key(&team), &subject.0)?;
    let listed = [&subject.0[..], &sequence.to_be_bytes()].concat();
    keys.iter().try_for_each(|key| view.set(&member_key(key), &listed))
}

/// The subject of the team of this name.
pub(crate) fn find(view: &mut View<'_>, name: &str) -> Result<Option<Digest>> {
    Ok(Digest::try_from(view.get(&name_key(name))?).ok())
}

/// The rosters that would make the log's teams the policy's. A team that has left it is emptied.
pub(crate) fn changes(store: &Store, policy: &LedgerPolicy) -> Result<Vec<Roster>> {
    let (mut view, mut logged) = (store.index.view(), BTreeMap::new());
    for subject in store.index.values_under(b"T") {
        let subject = Digest::try_from(&subject?[..]).map_err(|_| inconsistent())?;
        let latest = view.subject(&subject)?.ok_or_else(inconsistent)?.latest;
        let document = store.served(&mut view, latest, true)?.document;
        let roster = Roster::from_canonical(&document).ok_or_else(inconsistent)?;
        logged.insert(roster.team.clone(), roster);
    }
    let gone = logged.keys().filter(|name| !policy.teams.contains_key(*name));
    let wanted = gone
        .map(|name| (name, &[][..]))
        .chain(policy.teams.iter().map(|(name, keys)| (name, &keys[..])));
    let changed = wanted.filter(|(name, keys)| logged.get(*name).is_none_or(|it| it.keys != *keys));
    let next = changed.map(|(name, keys)| Roster {
        team: name.clone(),
        sequence: logged.get(name).map_or(0, |it| it.sequence + 1),
        keys: keys.to_vec(),
    });
    Ok(next.collect())
}

fn name_key(name: &str) -> Vec<u8> {
    [b"T", name.as_bytes()].concat()
}

fn member_key(key: &PublicKey) -> Vec<u8> {
    [&b"K"[..], &key.0].concat()
}
