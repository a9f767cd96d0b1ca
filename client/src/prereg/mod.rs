//! The pre-registration file. A `.json` file is a seal, strictly. Any other is YAML: the seal with
//! conveniences that never reach the log. The file is never rewritten.

mod authored;
mod draft;
mod schema;

use std::path::Path;

use plimsoll_canon::JsonError;
use plimsoll_prereg::{Envelope, Kind};
use plimsoll_shape::Violations;

pub use self::{
    draft::{DRAFT_PRECISION, draft},
    schema::json_schema,
};
use crate::{
    Error, Result,
    files::{authored::locate, extension, read_text, yaml},
};

/// Reads a pre-registration, or any document or envelope in JSON, and hashes the files that it names.
pub fn load(path: &Path) -> Result<Envelope> {
    let text = match read_text(path) {
        Err(Error::File { cause, .. }) if cause.is::<JsonError>() => {
            return Err(Violations::from(JsonError::TooLarge).into());
        }
        text => text?,
    };
    let (tree, loaded) = if extension(path) == "json" {
        match Envelope::parse(text.as_bytes()) {
            Ok(envelope) => return Ok(envelope),
            // JSON is YAML, whose tree knows the lines.
            Err(violations) => (yaml::parse(&text).ok(), Err(violations.into())),
        }
    } else {
        let tree = yaml::parse(&text).map_err(Violations::from)?;
        let loaded = authored::seal(&tree, plimsoll_service::files::folder_of(path));
        (Some(tree), loaded.map(|document| Envelope { document, signature: None }))
    };
    match (loaded, tree) {
        (Err(Error::Nonconforming { violations, .. }), Some(tree)) => {
            let root =
                Kind::ALL.into_iter().find_map(|kind| tree.get(kind.name())).unwrap_or(&tree);
            let expression =
                root.get("decision_rule").and_then(|rule| rule.get("expression")?.text());
            Err(Error::Nonconforming {
                violations: locate(violations, root),
                expression: expression.map(str::to_owned),
            })
        }
        (loaded, _) => loaded,
    }
}
