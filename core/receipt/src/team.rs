//! Teams. Each change of one is an entry, so the log alone says who could sign for it at any index.

use plimsoll_canon::{Canonical, Json, PublicKey};
use plimsoll_tlog::Action;
use serde::{Deserialize, Serialize};

use crate::Step;

/// The document of a `team` entry: the team's keys from there on. The ledger writes and signs it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roster {
    /// The team's name.
    pub team: String,
    /// How many rosters of the team came before.
    pub sequence: u64,
    /// In ascending order of their bytes.
    pub keys: Vec<PublicKey>,
}

impl Roster {
    /// Whether a team may be called so.
    pub fn is_name(name: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        (1..=64).contains(&name.len()) && name.bytes().all(is_plain)
    }

    /// The bytes that are logged.
    pub fn to_canonical(&self) -> Canonical {
        let text = serde_json::to_vec(self).expect("it is plain JSON");
        Canonical::parse(&text).expect("a team's keys are limited")
    }

    /// Reads the very bytes that [`Self::to_canonical`] writes.
    pub fn from_canonical(bytes: &[u8]) -> Option<Self> {
        Self::from_json(&Canonical::json_of(bytes).ok()?)
            .filter(|(_, it)| it.as_bytes() == bytes)
            .map(|it| it.0)
    }

    /// Whether it lists a key.
    pub fn has(&self, key: &PublicKey) -> bool {
        self.keys.binary_search_by_key(&key.0, |it| it.0).is_ok()
    }

    fn from_json(value: &Json<'_>) -> Option<(Self, Canonical)> {
        let canonical = Canonical::of(value).ok()?;
        let roster: Self = serde_json::from_str(canonical.json()).ok()?;
        let is_sound = matches!(value, Json::Object(_))
            && Self::is_name(&roster.team)
            && roster.keys.is_sorted_by(|a, b| a.0 < b.0);
        is_sound.then_some((roster, canonical))
    }
}

impl Step<'_> {
    /// The checked document of an entry in a team's history.
    pub fn roster(&self) -> Result<Roster, String> {
        let Self { index, entry, document } = self;
        let is_logged = |(roster, canonical): &(Roster, Canonical)| {
            let signed = entry
                .key
                .verifier()
                .and_then(|it| it.verify(canonical.as_bytes(), &entry.signature));
            canonical.digest() == entry.digest
                && entry.action == Action::Team { sequence: roster.sequence }
                && signed.is_ok()
        };
        let roster = document.and_then(Roster::from_json).filter(is_logged);
        Ok(roster.ok_or_else(|| format!("entry {index} lacks the list of keys that it logged"))?.0)
    }
}

/// A team's history: each roster, after the index from which it holds.
pub(crate) struct Team(Vec<(u64, Roster)>);

impl Team {
    pub(crate) fn of(steps: &[Step<'_>]) -> Result<Self, String> {
        let rosters = steps.iter().map(|step| Ok((step.index, step.roster()?)));
        let team = Self(rosters.collect::<Result<_, String>>()?);
        let stray =
            (0..).zip(&team.0).find(|(due, (_, it))| it.sequence != *due || it.team != team.name());
        match stray {
            Some((_, (index, _))) => Err(format!("entry {index} does not continue its team")),
            None => Ok(team),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.0[0].1.team
    }

    /// Whether `key` was in the team when the entry at `index` was logged.
    pub(crate) fn had(&self, key: &PublicKey, index: u64) -> bool {
        let earlier = &self.0[..self.0.partition_point(|(from, _)| *from < index)];
        earlier.last().is_some_and(|(_, roster)| roster.has(key))
    }
}
