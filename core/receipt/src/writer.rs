//! Writes a receipt from first to last, so that no history need be held whole.

use plimsoll_canon::Digest;
use plimsoll_tlog::Proof;
use serde::Serialize;

use crate::{Cosigned, ProvenEntry, RECEIPT_FORMAT, Receipt};

/// A receipt in the making, as indented JSON.
#[derive(Debug)]
pub struct ReceiptWriter {
    /// What has been written. It may be taken away at any time.
    pub text: String,
    /// The open history's place in the tally, which follows its entries.
    open: Option<(u64, Proof)>,
    has_entries: bool,
}

impl ReceiptWriter {
    /// Begins the receipt of a seal or a record.
    pub fn new(subject: Digest) -> Self {
        let mut writer = Self { text: "{".into(), open: None, has_entries: false };
        writer.line(1, "\"format\": ", &RECEIPT_FORMAT, ",");
        writer.line(1, "\"subject\": ", &subject, ",\n  \"histories\": [");
        writer
    }

    /// Begins the next history.
    pub fn history(&mut self, tally_index: u64, tally_proof: Proof) {
        self.close_history(",");
        self.text += "\n    {\n      \"entries\": [";
        (self.open, self.has_entries) = (Some((tally_index, tally_proof)), false);
    }

    /// Adds to the open history.
    pub fn entry(&mut self, entry: &ProvenEntry<'_>) {
        if std::mem::replace(&mut self.has_entries, true) {
            self.text.push(',');
        }
        self.line(4, "", entry, "");
    }

    /// Ends the receipt.
    pub fn end(&mut self, tally: &ProvenEntry<'_>, checkpoint: &str, cosigned: &[Cosigned]) {
        self.close_history("");
        self.text += "\n  ],";
        self.line(1, "\"tally\": ", tally, ",");
        self.line(1, "\"checkpoint\": ", &checkpoint, if cosigned.is_empty() { "" } else { "," });
        if !cosigned.is_empty() {
            self.line(1, "\"cosigned\": ", &cosigned, "");
        }
        self.text += "\n}\n";
    }

    fn close_history(&mut self, after: &str) {
        if let Some((index, proof)) = self.open.take() {
            self.text += "\n      ],";
            self.line(3, "\"tally_index\": ", &index, ",");
            self.line(3, "\"tally_proof\": ", &proof, "\n    }");
            self.text += after;
        }
    }

    fn line(&mut self, depth: usize, before: &str, value: &impl Serialize, after: &str) {
        let value = serde_json::to_string_pretty(value).expect("a receipt is plain JSON");
        let indent = &"\n        "[..=2 * depth];
        self.text.extend([indent, before, &value.replace('\n', indent), after]);
    }
}

impl Receipt<'_> {
    /// The text of the file.
    pub fn to_json(&self) -> String {
        let mut writer = ReceiptWriter::new(self.subject);
        for history in &self.histories {
            writer.history(history.tally_index, history.tally_proof.clone());
            history.entries.iter().for_each(|entry| writer.entry(entry));
        }
        writer.end(&self.tally, &self.checkpoint, &self.cosigned);
        writer.text
    }
}
