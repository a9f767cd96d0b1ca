//! Digests of prompts, configurations and artifacts.

use std::{io::BufReader, path::Path};

use anyhow::{anyhow, ensure};
use plimsoll_canon::{Canonical, Digest, Json};

use super::{
    BUFFER_BYTES, extension, json_stream::located, named, open, progress, read_text, yaml,
};
use crate::Result;

/// Two bytes of TOML make a table, which takes two kilobytes.
const MAX_TOML_TABLES: usize = 100_000;

/// The SHA-256 of a file's bytes as they are, and their number.
pub fn hash_bytes(path: &Path) -> Result<(Digest, u64)> {
    named(path, || {
        let file = open(path)?;
        let size = file.metadata()?.len();
        let bar = progress(path, size, size);
        Ok((
            Digest::of_reader(BufReader::with_capacity(BUFFER_BYTES, bar.wrap_read(file)))?,
            bar.position(),
        ))
    })
}

/// Hashes a text file, such as a prompt, as one JSON string.
pub fn hash_text(path: &Path) -> Result<Digest> {
    let text = read_text(path)?;
    named(path, || Ok(Canonical::of_text(&text)?.digest()))
}

/// Hashes a JSON, YAML or TOML file as its JSON value, so that layout and comments do not count.
pub fn hash_document(path: &Path) -> Result<Digest> {
    let text = read_text(path)?;
    let canonical = || match &*extension(path) {
        "yaml" | "yml" => Ok(Canonical::of(&yaml::parse_file(&text)?.to_json()?)?),
        "toml" => Ok(Canonical::of(&from_toml(&toml::Value::Table(parse_toml(&text)?))?)?),
        _ => Canonical::parse(text.as_bytes()).map_err(|error| located(&error, text.as_bytes(), 1)),
    };
    named(path, canonical).map(|canonical| canonical.digest())
}

/// A configuration is a document if its name says so, and otherwise text: a script, say.
pub(crate) fn hash_config(path: &Path) -> Result<Digest> {
    match &*extension(path) {
        "json" | "yaml" | "yml" | "toml" => hash_document(path),
        _ => hash_text(path),
    }
}

fn parse_toml(text: &str) -> anyhow::Result<toml::Table> {
    ensure!(
        text.matches(['.', '[', '{']).count() <= MAX_TOML_TABLES,
        "it has more than the limit of {MAX_TOML_TABLES} dots and opening brackets"
    );
    // The parser's own message repeats the line, which may be the whole file.
    text.parse().map_err(|error: toml::de::Error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        match error.message() {
            deep if deep.contains("recursion") => {
                anyhow!("line {line}: nested deeper than the limit of 80 levels")
            }
            reason => anyhow!("line {line}: not valid TOML: {reason}"),
        }
    })
}

#[expect(clippy::cast_precision_loss, reason = "RFC 8785 rounds every number to binary64")]
fn from_toml(value: &toml::Value) -> anyhow::Result<Json<'_>> {
    Ok(match value {
        toml::Value::String(text) => Json::String(text.into()),
        toml::Value::Datetime(time) => Json::String(time.to_string().into()),
        toml::Value::Boolean(bit) => Json::Bool(*bit),
        toml::Value::Integer(number) => Json::Number(*number as f64),
        toml::Value::Float(number) => {
            ensure!(number.is_finite(), "inf and nan have no JSON form");
            Json::Number(*number)
        }
        toml::Value::Array(items) => {
            Json::Array(items.iter().map(from_toml).collect::<anyhow::Result<_>>()?)
        }
        toml::Value::Table(table) => {
            let members = table.iter().map(|(name, value)| Ok((name.into(), from_toml(value)?)));
            Json::Object(members.collect::<anyhow::Result<_>>()?)
        }
    })
}
