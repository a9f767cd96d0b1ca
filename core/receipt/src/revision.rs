//! How each seal differs from the one that it replaces.

use std::{collections::HashMap, fmt};

use plimsoll_canon::Json;

use crate::{Claim, Contents};

/// A value is cut here. One long seal may have many short successors, each of which would repeat it.
const VALUE_BYTES: usize = 1000;

/// One seal that replaces another.
#[derive(Debug, Clone)]
pub struct Revision<'a> {
    /// The one that is replaced.
    pub older: &'a Claim,
    /// The one that replaces it.
    pub newer: &'a Claim,
    /// Why, in the words of whoever signed the newer.
    pub reason: &'a str,
    /// Every difference but those that any new seal has.
    pub changes: Vec<Change>,
}

/// One member that differs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// Its name, such as `decision_rule.threshold`.
    pub path: String,
    /// Its older value as JSON, or the start of a long one.
    pub old: String,
    /// The same of its newer value.
    pub new: String,
}

/// With both values, where they are short.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, old, new } = self;
        if old.len().max(new.len()) <= 200 && !path.ends_with("sha256") {
            write!(f, "{path} from {old} to {new}")
        } else {
            f.write_str(path)
        }
    }
}

impl Contents {
    /// Every edge in the tree of seals, branches included, oldest first.
    pub fn revisions(&self) -> Vec<Revision<'_>> {
        if self.claims.len() < 2 {
            return Vec::new();
        }
        let known: HashMap<_, _> =
            self.claims.iter().map(|it| (it.hash, (it, members("", &it.document())))).collect();
        let revisions = self.claims.iter().filter_map(|newer| {
            let edge = newer.seal.supersedes.as_ref()?;
            let ((older, old), (_, new)) = (known.get(&edge.seal_hash)?, &known[&newer.hash]);
            // Every seal has the same members, but for the two that are left out.
            let differing = old.iter().zip(new).filter(|(old, new)| old != new);
            let changes = differing.map(|((path, old), (_, new))| Change {
                path: path.clone(),
                old: cut(old),
                new: cut(new),
            });
            Some(Revision { older, newer, reason: &edge.reason, changes: changes.collect() })
        });
        revisions.collect()
    }
}

/// The path and the JSON of each value in `value` that is no object.
fn members(path: &str, value: &Json<'_>) -> Vec<(String, String)> {
    let Json::Object(inner) = value else {
        return vec![(path.to_owned(), String::from_utf8_lossy(&value.to_jcs()).into_owned())];
    };
    let dot = if path.is_empty() { "" } else { "." };
    let compared = inner.iter().filter(|(name, _)| name != "created_at" && name != "supersedes");
    compared.flat_map(|(name, value)| members(&format!("{path}{dot}{name}"), value)).collect()
}

fn cut(value: &str) -> String {
    plimsoll_canon::clipped(value, VALUE_BYTES).into_owned()
}
