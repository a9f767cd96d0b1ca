//! The actors file: whose keys are whose, as the reader knows it.

use std::{collections::HashSet, path::Path};

use plimsoll_evidence::{ActorKey, KnownKey, Role};
use plimsoll_shape::{Shape, Violation, Violations, member};
use serde_json::{Value, json};

use crate::{
    Result,
    files::authored::{self, items},
    read_public_key,
};

const FILE: Shape = Shape::List(
    &Shape::Object(&[
        member("public_key", &Shape::Name, "A key, or the file that holds it."),
        member("party", &Shape::Name, "The person or body that holds it."),
        member("roles", &Shape::List(&Shape::OneOf(Role::WORDS), 0), "The roles that it may have."),
    ]),
    0,
);

/// Reads a YAML or JSON list of `{public_key, party, roles}`.
pub fn read_known_keys(path: &Path) -> Result<Vec<KnownKey>> {
    authored::read(path, &FILE, with_keys)
}

fn with_keys(mut list: Value, folder: &Path) -> Result<Vec<KnownKey>, Violations> {
    let mut seen = HashSet::new();
    for (index, entry) in items(&mut list, "").iter_mut().enumerate() {
        let fault = |message: &dyn std::fmt::Display| {
            Violation::new(format!("/{index}/public_key"), "public_key", message)
        };
        let key = read_public_key(entry["public_key"].as_str().unwrap_or_default(), folder)
            .map_err(|it| fault(&it))?;
        if !seen.insert(key) {
            return Err(fault(&"repeats an earlier key").into());
        }
        entry["public_key"] = json!(ActorKey(key));
    }
    Ok(serde_json::from_value(list).expect("its shape is checked"))
}
