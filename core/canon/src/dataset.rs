//! `plimsoll-dataset-v1` (prereg-v1 §3).
//!
//! Every row has the same prefix, so rows are kept and sorted without it.

use sha2::{Digest as _, Sha256};

use crate::{
    Canonical, Digest, Json, JsonError, MAX_DOCUMENT_BYTES,
    canonical::{PREFIX, append},
    transcriber::Transcriber,
};

/// Rows are gathered before they are hashed, so that the waits for them to come from memory overlap.
const GATHERED_BYTES: usize = 32 << 10;

/// The canonical JSON of some of a dataset's rows.
#[derive(Default)]
pub struct DatasetRows {
    json: Vec<u8>,
    ends: Vec<usize>,
    transcriber: Transcriber,
}

impl DatasetRows {
    /// With room for so many bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { json: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Adds what [`Canonical::of`] gives.
    pub fn push(&mut self, row: &Json<'_>) -> Result<(), JsonError> {
        self.start();
        append(row, &mut self.json).map(|()| self.ends.push(self.json.len()))
    }

    /// Adds what [`Canonical::parse`] gives.
    pub fn push_text(&mut self, row: &[u8]) -> Result<(), JsonError> {
        let start = self.start();
        let transcribed = row.len() <= MAX_DOCUMENT_BYTES
            && self.transcriber.append(row, &mut self.json).is_some()
            && self.json.len() - start <= MAX_DOCUMENT_BYTES;
        if !transcribed {
            self.start();
            self.json.extend_from_slice(&Canonical::parse(row)?.as_bytes()[PREFIX.len()..]);
        }
        self.ends.push(self.json.len());
        Ok(())
    }

    /// The rows, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(start, end)| &self.json[*start..*end])
    }

    /// Drops what follows the last whole row, and returns where the next begins.
    fn start(&mut self) -> usize {
        self.json.truncate(self.ends.last().copied().unwrap_or(0));
        self.json.len()
    }
}

/// Hashes a dataset from its [`DatasetRows`], which the caller has sorted.
pub struct DatasetHasher {
    hasher: Sha256,
    gathered: Vec<u8>,
    rows: u64,
}

impl Default for DatasetHasher {
    fn default() -> Self {
        Self { hasher: Sha256::new(), gathered: b"plimsoll-dataset-v1\n".into(), rows: 0 }
    }
}

impl DatasetHasher {
    /// Adds the canonical JSON of the next row in byte order. Equal rows are each added.
    pub fn push(&mut self, row: &[u8]) {
        if self.rows > 0 {
            self.gathered.push(b'\n');
        }
        self.gathered.extend_from_slice(PREFIX);
        self.gathered.extend_from_slice(row);
        self.rows += 1;
        if self.gathered.len() >= GATHERED_BYTES {
            self.hasher.update(&self.gathered);
            self.gathered.clear();
        }
    }

    /// The digest, and the number of rows.
    pub fn finish(self) -> (Digest, u64) {
        (Digest(self.hasher.chain_update(self.gathered).finalize().into()), self.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_taken_or_refused_as_a_document_is() {
        let growing = format!("[{}0]", "1e20,".repeat(60_000));
        let padded = format!("0{}", " ".repeat(MAX_DOCUMENT_BYTES));
        let (mut rows, mut expected) = (DatasetRows::default(), Vec::new());
        for text in ["[1, 2.0]", &growing, r#"{"\u0061": 1}"#, &padded, r#"{"a": 1, "a": 1}"#, "3"]
        {
            let plain = Canonical::parse(text.as_bytes());
            assert_eq!(rows.push_text(text.as_bytes()), plain.map(|it| expected.push(it)));
        }
        assert!(rows.iter().eq(expected.iter().map(|it| it.json().as_bytes())));
    }
}
