//! Cosignatures (c2sp.org/tlog-cosignature), and the request for one (c2sp.org/tlog-witness).
//!
//! A cosignature says that, at its time, the checkpoint was the largest that the witness had seen of
//! the log, and consistent with all before.

use std::{fmt, str::FromStr};

use plimsoll_canon::Malformed;

use crate::{Cosigner, Note, NoteError, Proof, Time, WitnessKey};

/// A time and an Ed25519 signature.
pub const COSIGNATURE_BYTES: usize = 72;
const MAX_PROOF_HASHES: usize = 63;

fn message(note: &Note<'_>, seconds: u64) -> Vec<u8> {
    format!("cosignature/v1\ntime {seconds}\n{}", note.text).into_bytes()
}

impl Cosigner {
    /// The line to add to a checkpoint.
    pub fn cosign(&self, checkpoint: &Note<'_>, seconds: u64) -> String {
        let signature = self.key.sign(&message(checkpoint, seconds));
        self.public().line(&[&seconds.to_be_bytes()[..], &signature.0].concat())
    }
}

impl WitnessKey {
    /// The line for the time and the signature that [`Note::cosignature_bytes`] took from one.
    pub fn cosignature_line(&self, bytes: &[u8; COSIGNATURE_BYTES]) -> String {
        self.line(bytes)
    }
}

impl Note<'_> {
    /// The time and the signature on `witness`'s first line, with nothing checked.
    pub fn cosignature_bytes(&self, witness: &WitnessKey) -> Option<[u8; COSIGNATURE_BYTES]> {
        self.lines_of(witness).next()?.try_into().ok()
    }

    /// When `witness` first cosigned this checkpoint, and the line that says so. A false line in its
    /// name sinks the note.
    pub fn cosignature(&self, witness: &WitnessKey) -> Result<Option<(Time, String)>, NoteError> {
        let check = |line: &[u8]| {
            let (seconds, signature) = line.split_first_chunk().ok_or(NoteError::Forged)?;
            let seconds =
                u64::try_from(i64::from_be_bytes(*seconds)).map_err(|_| NoteError::Forged)?;
            witness.verify(&message(self, seconds), signature)?;
            Ok((Time(seconds.saturating_mul(1000)), witness.line(line)))
        };
        let lines: Vec<_> = self.lines_of(witness).map(check).collect::<Result<_, NoteError>>()?;
        // Time 0 stands for no time at all, and must not date an entry to 1970.
        Ok(lines.into_iter().filter(|(time, _)| time.0 > 0).min())
    }
}

/// The body of `POST /add-checkpoint`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AddCheckpoint {
    /// The size that the witness last cosigned, as far as the log knows.
    pub old_size: u64,
    /// Leads from there to the checkpoint.
    pub proof: Proof,
    /// The signed checkpoint.
    pub checkpoint: String,
}

impl FromStr for AddCheckpoint {
    type Err = Malformed;

    fn from_str(body: &str) -> Result<Self, Malformed> {
        let parse = || {
            let (head, checkpoint) = body.split_once("\n\n")?;
            let mut lines = head.split('\n');
            let old_size = lines.next()?.strip_prefix("old ")?.parse().ok()?;
            let proof = Proof(lines.map(|line| line.parse().ok()).collect::<Option<_>>()?);
            let request = Self { old_size, proof, checkpoint: checkpoint.to_owned() };
            (request.proof.0.len() <= MAX_PROOF_HASHES && request.to_string() == body)
                .then_some(request)
        };
        parse().ok_or(Malformed("`old SIZE`, up to 63 proof lines, an empty line and a checkpoint"))
    }
}

impl fmt::Display for AddCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "old {}", self.old_size)?;
        self.proof.0.iter().try_for_each(|hash| writeln!(f, "{hash}"))?;
        write!(f, "\n{}", self.checkpoint)
    }
}
