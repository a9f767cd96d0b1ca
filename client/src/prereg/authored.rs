//! From the YAML that a person writes to the seal that is signed.

use std::path::{Path, PathBuf};

use plimsoll_canon::{CANON_VERSION, Digest};
use plimsoll_prereg::{Document, Kind, Rule, SEAL, SPEC_VERSION};
use plimsoll_shape::{Violation, Violations, nearest};
use serde_json::{Value, json};

use crate::{
    Error, Result,
    files::{
        authored::{as_bool, convert, fill, items, settle, take},
        hash_config, hash_dataset, hash_text,
        yaml::Node,
    },
};

/// A member that names a file, beside the digest that it fills.
pub(super) struct Source {
    /// JSON Pointer to the object that has both.
    pub parent: &'static str,
    pub path: &'static str,
    pub digest: &'static str,
    hash: Option<fn(&Path) -> Result<Digest>>,
}

impl Source {
    /// Whether the file supplies this member of the parent: its digest, or a dataset's size.
    pub(super) fn fills(&self, member: &str) -> bool {
        member == self.digest || member == "n"
    }
}

const SYSTEM: &str = "/subject/system_under_test";
pub(super) const DATASET: &str = "/dataset";

pub(super) static SOURCES: [Source; 4] = [
    Source { parent: SYSTEM, path: "prompt_path", digest: "prompt_sha256", hash: Some(hash_text) },
    Source {
        parent: SYSTEM,
        path: "config_path",
        digest: "config_sha256",
        hash: Some(hash_config),
    },
    Source {
        parent: "/harness",
        path: "config_path",
        digest: "config_sha256",
        hash: Some(hash_config),
    },
    Source { parent: DATASET, path: "path", digest: "sha256", hash: None },
];

/// Members that follow from the rule, when it has one term on one metric or on the primary one.
const FROM_RULE: [&str; 3] = ["primary_metric", "threshold", "comparison"];

/// The names of members that a YAML file may leave out, wherever they stand.
pub(super) fn has_default(parent: &str, name: &str) -> bool {
    match parent {
        "" => matches!(name, "plimsoll_version" | "canon_version" | "exclusions"),
        "/metrics" => name == "name",
        "/decision_rule" => FROM_RULE.contains(&name),
        _ => false,
    }
}

/// Builds the seal. Paths are relative to `folder`.
pub(super) fn seal(tree: &Node, folder: &Path) -> Result<Document> {
    let mut seal = convert(tree, &SEAL);
    let mut found = Violations::default();
    fill_defaults(&mut seal);
    let header = take(&mut seal, DATASET, "header").map_or(Some(true), |it| as_bool(it.as_str()?));
    if header.is_none() {
        found.push(Violation::new("/dataset/header", "type", "expected true or false"));
    }
    let given =
        |source: &'static Source| Some((source, take(&mut seal, source.parent, source.path)?));
    let given: Vec<_> = SOURCES.iter().filter_map(given).collect();

    // Every mistake in the file is reported before a large dataset is read.
    let (mut trial, mut named) = (seal.clone(), Vec::new());
    for (source, given) in given {
        match patterns(&given, source) {
            Some(patterns) => named.push((source, patterns)),
            None => {
                found.push(Violation::new(source.pointer(source.path), "type", "expected a path"))
            }
        }
        fill(&mut trial, source.parent, source.digest, json!(Digest([0; 32])));
        if source.hash.is_none() {
            fill(&mut trial, DATASET, "n", json!(1));
        }
    }
    found.0.extend(check(&trial).err().map(explain).unwrap_or_default());
    found.into_result()?;

    let mut found = Violations::default();
    for (source, patterns) in named {
        let members = if let Some(hash) = source.hash {
            vec![(source.digest, json!(hash(&folder.join(&patterns[0]))?))]
        } else {
            let dataset = hash_dataset(&expand(folder, &patterns)?, header == Some(true))?;
            vec![(source.digest, json!(dataset.digest)), ("n", json!(dataset.n))]
        };
        for (name, value) in members {
            found.0.extend(settle(&mut seal, source.parent, name, &value, source.path).err());
        }
    }
    found.into_result()?;
    Ok(check(&seal)?)
}

impl Source {
    fn pointer(&self, name: &str) -> String {
        format!("{}/{name}", self.parent)
    }
}

fn check(seal: &Value) -> Result<Document, Violations> {
    Document::parse(Kind::Seal, seal.to_string().as_bytes())
}

fn fill_defaults(seal: &mut Value) {
    fill(seal, "", "plimsoll_version", json!(SPEC_VERSION));
    fill(seal, "", "canon_version", json!(CANON_VERSION));
    fill(seal, "", "exclusions", json!([]));
    for metric in items(seal, "/metrics") {
        if let Some(id) = metric.get("id").cloned() {
            fill(metric, "", "name", id);
        }
    }
    let rule =
        seal.pointer("/decision_rule/expression").and_then(|it| it.as_str()?.parse::<Rule>().ok());
    let Some(terms) = rule.as_ref().map(Rule::terms) else { return };
    if terms.iter().all(|term| term.metric == terms[0].metric) {
        fill(seal, "/decision_rule", "primary_metric", json!(terms[0].metric));
    }
    let primary = seal["decision_rule"]["primary_metric"].clone();
    if let [term] = terms.iter().filter(|term| primary == term.metric).collect::<Vec<_>>()[..] {
        fill(seal, "/decision_rule", "threshold", json!(term.literal));
        fill(seal, "/decision_rule", "comparison", json!(term.demands()));
    }
}

/// One path, or for a dataset one or more.
fn patterns(given: &Value, source: &Source) -> Option<Vec<String>> {
    let list = given.as_array().filter(|list| source.hash.is_none() && !list.is_empty());
    let paths = list.map_or(std::slice::from_ref(given), Vec::as_slice);
    paths.iter().map(|path| path.as_str().map(str::to_owned)).collect()
}

/// The files that paths and globs name.
fn expand(folder: &Path, patterns: &[String]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for pattern in patterns {
        let path = folder.join(pattern);
        if path.exists() || !pattern.contains(['*', '?', '[']) {
            files.push(path);
            continue;
        }
        let escaped = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
        // As in a shell, `*` passes over hidden files, such as the `._` twins that macOS leaves.
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = || {
            let matches = glob::glob_with(&escaped.to_string_lossy(), options)?
                .collect::<Result<Vec<_>, _>>()?;
            anyhow::ensure!(!matches.is_empty(), "no file matches");
            Ok(matches)
        };
        files.extend(matches().map_err(|cause| Error::File { path, cause })?);
    }
    Ok(files)
}

/// Words the specification's violations for someone who writes YAML.
fn explain(violations: Violations) -> Vec<Violation> {
    let rule_is_faulty = violations.0.iter().any(|it| it.path == "/decision_rule/expression");
    let explain = |mut violation: Violation| {
        let (parent, name) = violation.path.rsplit_once('/').unwrap_or_default();
        let sources = || SOURCES.iter().filter(|source| source.parent == parent);
        if violation.rule == "unknown_member" {
            let names =
                sources().map(|source| source.path).chain((parent == DATASET).then_some("header"));
            if let Some(near) = nearest(name, names.chain(sources().map(|source| source.digest))) {
                violation.message = format!("unknown member; did you mean `{near}`?");
            }
        } else if violation.rule == "required" {
            if parent == "/decision_rule" && FROM_RULE.contains(&name) {
                violation.message += ", and the expression does not settle it";
                return (!rule_is_faulty).then_some(violation);
            } else if let Some(source) = sources().find(|source| source.fills(name)) {
                violation.message =
                    format!("is missing; give it, or name the file in `{}`", source.path);
            }
        }
        Some(violation)
    };
    violations.0.into_iter().filter_map(explain).collect()
}
