//! Checkpoints from elsewhere, with which the audited log must begin.

use plimsoll_audit::{Fault, FaultKind};
use plimsoll_tlog::{Checkpoint, TileError, TiledLog, TreeHead};

use super::{
    Audit, Findings, Source,
    mirror::Mirror,
    reader::{Files, Read},
};
use crate::{Error, Result, checkpoints::Memory};

pub(super) struct Known {
    holder: String,
    head: TreeHead,
    note: String,
    /// Whether the audit is of no use unless it reaches this far.
    is_demanded: bool,
    /// A mirror may be from before the log changed its key. It then proves nothing against the log.
    is_signed: bool,
}

/// Gathers all there are, and notes the witnesses that say nothing. `cosigned` is the source's own.
pub(super) fn gather(
    audit: &Audit<'_>,
    origin: &str,
    memory: &Memory,
    mirror: Option<&Mirror>,
    cosigned: Option<&String>,
) -> Result<(Vec<Known>, Vec<String>)> {
    let known = |holder: &str, note: &String, is_demanded| {
        let checkpoint = Checkpoint::verify_if_trusted(note, &memory.keys)
            .ok()
            .filter(|it| it.origin == origin)?;
        Some(Known {
            holder: holder.to_owned(),
            head: checkpoint.head,
            note: note.clone(),
            is_demanded,
            is_signed: true,
        })
    };
    let (mut all, mut notes) = (Vec::new(), Vec::new());
    let foreign = |holder: &str| Error::Usage(format!("{holder} is not of the log {origin}"));
    for (holder, note) in &audit.checkpoints {
        all.push(known(holder, note, true).ok_or_else(|| foreign(holder))?);
    }
    if let Some(note) = mirror.and_then(Mirror::checkpoint) {
        let (holder, claimed) =
            ("the mirror", Checkpoint::unverified(&note).ok().filter(|it| it.origin == origin));
        let head = claimed.ok_or_else(|| foreign(holder))?.head;
        let is_signed = known(holder, &note, true).is_some();
        all.push(Known { holder: holder.into(), head, note, is_demanded: true, is_signed });
    }
    all.extend(memory.recall().and_then(|(_, note)| known("this home", &note, false)));
    all.extend(
        cosigned.and_then(|note| known("a witness, by the log's own account,", note, false)),
    );
    for sighting in audit.trust.ask_witnesses(origin) {
        match sighting.checkpoint {
            Some(note) => {
                all.extend(known(&format!("the witness {}", sighting.witness), &note, false))
            }
            None => notes.push(format!(
                "The witness {} did not say what it has last seen of the log.",
                sighting.witness
            )),
        }
    }
    Ok((all, notes))
}

impl Known {
    /// `note` is the audited checkpoint. A registry that has less than someone has seen is at fault; a
    /// copy may merely be old.
    pub(super) fn compare(
        &self,
        log: &TiledLog<Files<'_>>,
        note: &str,
        source: &Source,
        memory: &Memory,
        findings: &mut Findings,
    ) -> Read<()> {
        let (Self { holder, head: TreeHead { size, .. }, .. }, is_beyond) =
            (self, self.head.size > log.head().size);
        if is_beyond && source.is_copy {
            let message = format!(
                "this copy has {} entries, and cannot be compared with the {size} that {holder} has seen",
                log.head().size
            );
            if self.is_demanded {
                return Err(TileError::Fetch(Error::Usage(message + "; use a newer one")));
            }
            findings.notes.push(format!("It is behind, or of another history: {message}."));
        } else if !begins_with(log, self.head)? {
            if !self.is_signed {
                let message = format!("{holder} is not of the log {}", findings.checkpoint.origin);
                return Err(TileError::Fetch(Error::Usage(message)));
            }
            source.report(&self.note);
            let what = if is_beyond {
                "more than this log has"
            } else {
                "which this log does not begin with"
            };
            let message = format!(
                "{holder} has seen {size} entries, {what}{}",
                memory.keep_both(&self.note, note)
            );
            findings.faults.push(Fault::new(FaultKind::Fork, message));
        }
        Ok(())
    }
}

pub(super) fn begins_with(log: &TiledLog<Files<'_>>, head: TreeHead) -> Read<bool> {
    Ok(head.size <= log.head().size && log.root_at(head.size)? == head.root)
}
