//! What an audit says of the changes of a log's key.

use plimsoll_audit::{Fault, FaultKind, Replay};
use plimsoll_tlog::{Checkpoint, TreeHead};

use super::Findings;

/// Notes each change, and demands that the last one's key signed the audited checkpoint, `note`.
pub(super) fn examine(replay: &Replay, note: &str, findings: &mut Findings) {
    let mut current = None;
    for (index, change) in replay.key_changes() {
        let Some([old, new]) = change.keys(&findings.checkpoint.origin) else { continue };
        let became = format!("At entry {index} the log's key became {new}.");
        let leaked = change.leak.as_ref().map(|_| {
            format!("Its operator says that {old} has leaked; trust no key before the new one.")
        });
        let disowned = change.leak.into_iter().flat_map(|it| it.disowned).map(|TreeHead { size, root }| {
            format!("The log disowns a checkpoint under it, of size {size} and root {root}: either a thief signed it, or entries were lost.")
        });
        findings.notes.extend([became].into_iter().chain(leaked).chain(disowned));
        current = Some(new);
    }
    if current.is_some_and(|key| Checkpoint::verify(note, &[key]).is_err()) {
        let message = "the log's last key has not signed the checkpoint";
        findings.faults.push(Fault::new(FaultKind::Key, message));
    }
}
