//! Teams as the log has them. Writes are authorised from these entries alone, so an auditor can
//! repeat each decision.

use std::collections::BTreeMap;

use plimsoll_canon::{Digest, PublicKey};
use plimsoll_receipt::Roster;

use crate::{
    error::Result,
    index::{Index, Key, Table, View, inconsistent},
    policy::LedgerPolicy,
    subjects::Owner,
};

/// Ends each name in the list of all. No UTF-8 holds it.
const END: u8 = 0xff;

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
        let listed = view.get(member_key(view, key))?;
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
    if sequence == 0 {
        view.append(Table::TeamNames.sole(), &[team.as_bytes(), &[END]])?;
    }
    view.set(name_key(view, &team), &[subject.0, digest_of(&keys).0].concat());
    let listed = [&subject.0[..], &sequence.to_be_bytes()].concat();
    for key in &keys {
        view.set(member_key(view, key), &listed);
    }
    Ok(())
}

/// The subject of the team of this name.
pub(crate) fn find(view: &mut View<'_>, name: &str) -> Result<Option<Digest>> {
    Ok(view.get(name_key(view, name))?.first_chunk().copied().map(Digest))
}

/// Whether the log has ever had a team.
pub(crate) fn exist(index: &Index) -> Result<bool> {
    Ok(!index.view().get(Table::TeamNames.sole())?.is_empty())
}

/// The rosters that would make the log's teams the policy's. A team that has left it is emptied.
pub(crate) fn changes(index: &Index, policy: &LedgerPolicy) -> Result<Vec<Roster>> {
    let (mut view, mut logged) = (index.view(), BTreeMap::new());
    let names = view.get(Table::TeamNames.sole())?.to_vec();
    for name in names.split_inclusive(|byte| *byte == END) {
        let name = String::from_utf8_lossy(&name[..name.len() - 1]).into_owned();
        let (&[subject, keys], []) = view.get(name_key(&view, &name))?.as_chunks() else {
            return Err(inconsistent());
        };
        let sequence = view.subject(&Digest(subject))?.ok_or_else(inconsistent)?.count;
        logged.insert(name, (sequence, Digest(keys)));
    }
    let gone =
        logged.keys().filter(|name| !policy.teams.contains_key(*name)).map(|name| (name, &[][..]));
    let wanted = gone.chain(policy.teams.iter().map(|(name, keys)| (name, &keys[..])));
    let next = wanted.filter_map(|(name, keys)| match logged.get(name) {
        Some((_, digest)) if *digest == digest_of(keys) => None,
        last => Some(Roster {
            team: name.clone(),
            sequence: last.map_or(0, |it| it.0),
            keys: keys.to_vec(),
        }),
    });
    Ok(next.collect())
}

fn digest_of(keys: &[PublicKey]) -> Digest {
    Digest::of(&keys.iter().map(|key| &key.0[..]).collect::<Vec<_>>())
}

fn name_key(view: &View<'_>, name: &str) -> Key {
    view.secret_key(Table::Teams, &[name.as_bytes()])
}

fn member_key(view: &View<'_>, key: &PublicKey) -> Key {
    view.secret_key(Table::Members, &[&key.0])
}
