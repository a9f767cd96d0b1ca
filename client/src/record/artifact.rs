//! What a record says about a file. Its folder is left out, since paths say more than they seem to.

use std::path::Path;

use serde_json::{Value, json};

use crate::{Result, files::hash_bytes};

/// The members of an artifact that follow from its file. The id is made from the file's name, and
/// is none that `taken` knows.
pub(super) fn describe(path: &Path, taken: impl Fn(&str) -> bool) -> Result<Value> {
    let (digest, size) = hash_bytes(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let stem = words.collect::<Vec<_>>().join("-");
    let stem: String = stem.trim_start_matches(['.', '_', '-']).chars().take(100).collect();
    let stem = if stem.is_empty() { "file".to_owned() } else { stem };
    let mut ids =
        [stem.clone()].into_iter().chain((2..u64::MAX).map(|number| format!("{stem}:{number}")));
    Ok(json!({
        "artifact_id": ids.find(|id| !taken(id)),
        "digest": digest,
        "size": size,
        "media_type": mime_guess::from_path(path).first_or_octet_stream().essence_str(),
    }))
}
