//! Who was in which team, by the log's own entries.

use std::collections::{HashMap, HashSet};

use plimsoll_canon::{Digest, PublicKey};
use plimsoll_receipt::Roster;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Teams {
    /// Each team's name and present keys, by its subject.
    rosters: HashMap<[u8; 32], (String, HashSet<[u8; 32]>)>,
    /// Each key that a team has ever had, and the last team to list it.
    listed: HashMap<[u8; 32], [u8; 32]>,
}

impl Teams {
    /// Takes a team's next roster. The error says what is wrong with it.
    pub(crate) fn set(&mut self, subject: Digest, roster: Roster) -> Result<(), &'static str> {
        let Roster { team, keys, .. } = roster;
        let fault = match self.rosters.get(&subject.0) {
            Some((name, _)) => (*name != team).then_some("renames a team"),
            None => self
                .rosters
                .values()
                .any(|it| it.0 == team)
                .then_some("begins a second team of one name"),
        };
        self.listed.extend(keys.iter().map(|key| (key.0, subject.0)));
        self.rosters.insert(subject.0, (team, keys.iter().map(|key| key.0).collect()));
        fault.map_or(Ok(()), Err)
    }

    /// The team that a key is in.
    pub(crate) fn of(&self, key: &PublicKey) -> Option<Digest> {
        self.listed
            .get(&key.0)
            .filter(|team| self.rosters[*team].1.contains(&key.0))
            .copied()
            .map(Digest)
    }

    /// Whether a key has been in a team, and is in none now.
    pub(crate) fn has_removed(&self, key: &PublicKey) -> bool {
        self.listed.contains_key(&key.0) && self.of(key).is_none()
    }
}
