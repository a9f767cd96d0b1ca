//! The ledger's policy file. Its teams count only once they are logged (`teams`); its two switches
//! only ever refuse.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_canon::PublicKey;
use plimsoll_receipt::Roster;
use plimsoll_service::{Current, follow_policy};
use serde::Deserialize;

/// These keep a change of every team within one batch.
const MAX_TEAMS: usize = 1000;
const MAX_KEYS: usize = 1000;

/// Who may write, by the operator's word.
pub struct LedgerPolicy {
    /// Each team's keys, in ascending order.
    pub(crate) teams: BTreeMap<String, Vec<PublicKey>>,
    pub(crate) switches: Switches,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Switches {
    pub caps_attempts: bool,
    /// Whether only a team's key may begin a history.
    pub refuses_unlisted: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    cap_attempts: bool,
    unlisted_keys: Option<Unlisted>,
    #[serde(default)]
    team: Vec<Team>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Unlisted {
    Allow,
    Refuse,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Team {
    name: String,
    keys: Vec<String>,
}

impl LedgerPolicy {
    /// Reads the file, and again whenever it changes.
    pub fn follow(path: &Path) -> Result<Current<Self>> {
        follow_policy(path, |File { cap_attempts, unlisted_keys, team }| {
            ensure!(team.len() <= MAX_TEAMS, "it is over the limit of {MAX_TEAMS} teams");
            let refuses_unlisted =
                unlisted_keys.map_or(!team.is_empty(), |it| it == Unlisted::Refuse);
            let (mut teams, mut listed) = (BTreeMap::new(), HashMap::new());
            for Team { name, keys } in team {
                ensure!(
                    Roster::is_name(&name),
                    "a team's name is 1 to 64 letters, digits, dots, dashes and underscores"
                );
                ensure!(
                    keys.len() <= MAX_KEYS,
                    "the team {name} is over the limit of {MAX_KEYS} keys"
                );
                let keys = (1..).zip(&keys).map(|(number, text)| {
                    key(text).with_context(|| {
                        format!(
                            "key {number} of the team {name} is no Ed25519 public key in Base64"
                        )
                    })
                });
                let mut keys: Vec<_> = keys.collect::<Result<_>>()?;
                keys.sort_by_key(|key| key.0);
                keys.dedup();
                for key in &keys {
                    if let Some(other) = listed.insert(*key, name.clone()) {
                        bail!("the key {key} is in both {other} and {name}; a key has one team");
                    }
                }
                ensure!(
                    teams.insert(name.clone(), keys).is_none(),
                    "there are two teams called {name}"
                );
            }
            Ok(Self { teams, switches: Switches { caps_attempts: cap_attempts, refuses_unlisted } })
        })
    }
}

fn key(text: &str) -> Option<PublicKey> {
    let key = text.trim().parse().ok().or_else(|| PublicKey::from_pem(text.trim()).ok())?;
    key.verifier().is_ok_and(|it| !it.is_weak()).then_some(key)
}
