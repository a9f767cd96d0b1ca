//! Checkpoints (c2sp.org/tlog-checkpoint): a signed note of origin, size and root.

use plimsoll_canon::Malformed;

use crate::{LogKey, LogSigner, Note, NoteError, TreeHead};

/// What a checkpoint says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    /// The log's name.
    pub origin: String,
    /// Its tree.
    pub head: TreeHead,
}

impl Checkpoint {
    /// The most that is read of one over a network: room for 16 signature lines of the largest kind.
    pub const MAX_BYTES: u64 = 128 << 10;

    /// Writes and signs the checkpoint of `head`.
    pub fn sign(head: &TreeHead, signer: &LogSigner) -> String {
        Self::sign_with_all(head, std::slice::from_ref(signer))
    }

    /// The same with one or more keys of one log, as during a change of keys.
    pub fn sign_with_all(head: &TreeHead, signers: &[LogSigner]) -> String {
        let text = format!("{}\n{}\n{}\n", signers[0].public().name(), head.size, head.root);
        signers.iter().fold(format!("{text}\n"), |note, signer| note + &signer.line(&text))
    }

    /// Reads a signed checkpoint without looking at who signed it.
    pub fn unverified(note: &str) -> Result<Self, Malformed> {
        Self::from_note(&Note::parse(note)?)
    }

    /// Reads a checkpoint that one of `trusted` signed for the log of its own name.
    pub fn verify(note: &str, trusted: &[LogKey]) -> Result<Self, NoteError> {
        let note = Note::parse(note)?;
        let checkpoint = Self::from_note(&note)?;
        note.verify(trusted.iter().filter(|key| key.name() == checkpoint.origin))?;
        Ok(checkpoint)
    }

    /// [`Self::verify`]; or with no key to trust, [`Self::unverified`].
    pub fn verify_if_trusted(note: &str, trusted: &[LogKey]) -> Result<Self, NoteError> {
        if trusted.is_empty() { Ok(Self::unverified(note)?) } else { Self::verify(note, trusted) }
    }

    /// Stands for a log in the path at which a witness shows its newest checkpoint.
    pub fn origin_hash(origin: &str) -> String {
        plimsoll_canon::Digest::of(&[origin.as_bytes()]).hex()
    }

    fn from_note(note: &Note<'_>) -> Result<Self, Malformed> {
        let parse = || {
            let mut lines = note.text.split_terminator('\n');
            let (origin, size, root) = (lines.next()?, lines.next()?, lines.next()?);
            let head = TreeHead { size: size.parse().ok()?, root: root.parse().ok()? };
            let canonical = head.size.to_string() == size && head.root.to_string() == root;
            (canonical && !origin.is_empty() && lines.all(|extension| !extension.is_empty()))
                .then(|| Self { origin: origin.to_owned(), head })
        };
        parse().ok_or(Malformed("a checkpoint: origin, size and root hash"))
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_canon::SigningKey;

    use super::*;
    use crate::Hash;

    fn signer(origin: &str, seed: u8) -> LogSigner {
        LogSigner::new(origin, SigningKey::from_seed(&[seed; 32])).unwrap()
    }

    fn head() -> TreeHead {
        TreeHead { size: 12, root: Hash::leaf(b"") }
    }

    #[test]
    fn no_edit_of_one_character_goes_unnoticed() {
        let log = signer("example.org/log", 1);
        let trusted = [log.public().to_string().parse().unwrap()];
        let note = Checkpoint::sign(&head(), &log);
        assert_eq!(Checkpoint::verify(&note, &trusted).unwrap().head, head());
        for (position, old) in note.char_indices() {
            for new in ["", "A", "B", "0", "\n"].into_iter().filter(|new| *new != old.to_string()) {
                let mut edited = note.clone();
                edited.replace_range(position..position + old.len_utf8(), new);
                assert!(Checkpoint::verify(&edited, &trusted).is_err(), "{edited}");
            }
        }
    }

    #[test]
    fn unknown_signatures_are_passed_over_and_convince_nobody() {
        let (log, other) = (signer("example.org/log", 1), signer("example.org/log", 2));
        let theirs = Checkpoint::sign(&head(), &other);
        let trusted = [log.public().clone()];
        assert_eq!(Checkpoint::verify(&theirs, &trusted), Err(NoteError::Untrusted));
        let both = Checkpoint::sign(&head(), &log) + theirs.split_once("\n\n").unwrap().1;
        assert!(Checkpoint::verify(&both, &trusted).is_ok());
    }

    #[test]
    fn a_trusted_log_cannot_speak_for_another_origin() {
        let log = signer("example.org/log", 1);
        let text = format!("example.org/other\n12\n{}\n", head().root);
        let note = format!("{text}\n{}", log.line(&text));
        assert_eq!(Checkpoint::verify(&note, &[log.public().clone()]), Err(NoteError::Untrusted));
    }
}
