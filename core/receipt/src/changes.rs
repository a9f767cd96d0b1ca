//! How a seal differs from the one that it replaces.

use std::fmt;

use plimsoll_canon::Json;

use crate::Claim;

/// One member that differs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// Its name, such as `decision_rule.threshold`.
    pub path: String,
    /// Its older value, as JSON.
    pub old: String,
    /// Its newer value.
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

impl Claim {
    /// The whole seal, with the members that no program acts on.
    pub fn document(&self) -> Json<'_> {
        Json::parse(self.canonical.json().as_bytes()).expect("it is canonical")
    }

    /// Every difference but those that any new seal has.
    pub fn changes_from(&self, older: &Self) -> Vec<Change> {
        let mut found = Vec::new();
        compare("", &older.document(), &self.document(), &mut found);
        found
    }
}

fn compare(path: &str, old: &Json<'_>, new: &Json<'_>, found: &mut Vec<Change>) {
    if let Json::Object(members) = old {
        for (name, old) in
            members.iter().filter(|(name, _)| name != "created_at" && name != "supersedes")
        {
            let path = if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
            compare(&path, old, new.get(name).unwrap_or(&Json::Null), found);
        }
    } else if old != new {
        let [old, new] = [old, new].map(|it| String::from_utf8_lossy(&it.to_jcs()).into_owned());
        found.push(Change { path: path.to_owned(), old, new });
    }
}
