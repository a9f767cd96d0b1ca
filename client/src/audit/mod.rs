//! Auditing a whole log, from its tiles and documents.
//!
//! A receipt is whole provided that its log audits clean. An audit proves nothing about a log that
//! others are shown, so it also holds this one against every checkpoint that it can get from elsewhere.

mod mirror;
mod progress;
mod reader;
mod source;

use std::path::{Path, PathBuf};

use plimsoll_audit::Replay;
pub use plimsoll_audit::{Counts, Fault, FaultKind};
use plimsoll_canon::Digest;
use plimsoll_tlog::{Checkpoint, Policy, TileError, TiledLog, TreeHead, Witnessed};

pub use self::source::Source;
use self::{
    mirror::Mirror,
    reader::{Read, Reader},
};
use crate::{Error, Home, Result, Trust, memory::Memory};

/// An audit gives up after about this many, and lists no more.
const MAX_FAULTS: usize = 100;
/// More than the cores, since some threads are always waiting for an answer.
const EXTRA_THREADS: usize = 6;

/// What to audit, and against what.
pub struct Audit<'a> {
    /// The log's files.
    pub source: &'a Source,
    /// Whom to believe.
    pub trust: &'a Trust,
    /// Has the last checkpoint seen of the log, and keeps the audit's progress.
    pub home: &'a Home,
    /// A folder in which to keep a copy.
    pub mirror: Option<&'a Path>,
    /// Signed checkpoints that the log must contain, each after the name of what holds it.
    pub checkpoints: Vec<(String, String)>,
    /// Whether to read again what an earlier audit found clean.
    pub from_start: bool,
}

/// What an audit found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Findings {
    /// The checkpoint that was audited.
    pub checkpoint: Checkpoint,
    /// Whether a trusted key signed it.
    pub is_signed: bool,
    /// What was replayed, in this run and those that it resumed.
    pub counts: Counts,
    /// The entry at which this run began.
    pub resumed_at: u64,
    /// The largest size that the policy's quorum has cosigned.
    pub witnessed: Option<(u64, Witnessed)>,
    /// What is wrong. With none, the log is clean.
    pub faults: Vec<Fault>,
    /// What could not be checked.
    pub notes: Vec<String>,
}

/// A checkpoint from elsewhere.
struct Known {
    holder: String,
    note: String,
    /// Whether a copy of the log may simply not have reached it yet.
    may_be_ahead: bool,
}

impl Audit<'_> {
    /// Runs it, on threads of its own. An error means that it could not be finished, and says nothing
    /// about the log.
    pub fn run(&self) -> Result<Findings> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from) + EXTRA_THREADS;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.map_err(|error| Error::Usage(format!("cannot start threads: {error}")))?
            .install(|| self.audit())
    }

    fn audit(&self) -> Result<Findings> {
        let origin = self.newest()?.0.origin;
        let (policy, mirror) =
            (self.trust.policy_for(&origin), self.mirror.map(Mirror::open).transpose()?);
        let memory = Memory::of(self.home, &origin, policy.logs.clone());
        let mut notes = Vec::new();
        let cosigned = self.source.checkpoint("cosigned").ok().flatten();
        let known = self.known(&origin, &memory, mirror.as_ref(), cosigned.clone(), &mut notes)?;
        // Fetched after all the others, so that an honest log's is no older than any of them.
        let (checkpoint, note) = self.newest()?;
        let signed = Checkpoint::verify_if_trusted(&note, &policy.logs);
        let mut findings = Findings {
            is_signed: signed.is_ok() && !policy.logs.is_empty(),
            checkpoint,
            counts: Counts::default(),
            resumed_at: 0,
            witnessed: None,
            faults: Vec::new(),
            notes,
        };
        if let Err(error) = signed {
            findings.faults.push(Fault::new(
                FaultKind::Checkpoint,
                format!("the checkpoint of {origin}: {error}"),
            ));
            return Ok(findings);
        }
        let run = Run { audit: self, policy, memory, note, cosigned };
        match run.read(&known, mirror.as_ref(), &mut findings) {
            Ok(()) => {}
            Err(TileError::Fetch(error)) => return Err(error),
            Err(fault) => findings.faults.push(Fault::new(FaultKind::Tile, fault)),
        }
        findings.faults.truncate(MAX_FAULTS);
        Ok(findings)
    }

    fn newest(&self) -> Result<(Checkpoint, String)> {
        let no_log = || {
            Error::Usage(format!(
                "{} has no checkpoint, so it is no log and no mirror",
                self.source.name()
            ))
        };
        let note = self.source.checkpoint("checkpoint")?.ok_or_else(no_log)?;
        Ok((Checkpoint::unverified(&note).map_err(|_| no_log())?, note))
    }

    fn known(
        &self,
        origin: &str,
        memory: &Memory,
        mirror: Option<&Mirror>,
        cosigned: Option<String>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Known>> {
        let mut known = Vec::new();
        let mirrored =
            mirror.and_then(Mirror::checkpoint).map(|note| ("the mirror".to_owned(), note));
        for (holder, note) in self.checkpoints.iter().cloned().chain(mirrored) {
            if !Checkpoint::verify_if_trusted(&note, &memory.keys)
                .is_ok_and(|it| it.origin == origin)
            {
                return Err(Error::Usage(format!("{holder} is not of the log {origin}")));
            }
            known.push(Known { holder, note, may_be_ahead: false });
        }
        let mut seen = |holder: &str, note: Option<String>| {
            known.extend(note.map(|note| Known {
                holder: holder.to_owned(),
                note,
                may_be_ahead: true,
            }))
        };
        seen("this home", memory.recall().map(|(_, note)| note));
        seen("the log's cosigned checkpoint", cosigned);
        for sighting in self.trust.ask_witnesses(origin) {
            notes.extend(sighting.checkpoint.is_none().then(|| {
                format!(
                    "The witness {} did not say what it has last seen of the log.",
                    sighting.witness
                )
            }));
            seen(&format!("the witness {}", sighting.witness), sighting.checkpoint);
        }
        Ok(known)
    }

    fn progress_file(&self, origin: &str, mirror: Option<&Mirror>) -> Option<PathBuf> {
        let own = || {
            self.home.folder().join("audits").join(
                &Digest::of(&[origin.as_bytes(), b"\n", self.source.name().as_bytes()]).hex()[..32],
            )
        };
        mirror.map(Mirror::progress_file).or_else(|| (!self.source.is_copy).then(own))
    }
}

/// An audit that has its checkpoint.
struct Run<'a> {
    audit: &'a Audit<'a>,
    policy: Policy,
    memory: Memory,
    note: String,
    cosigned: Option<String>,
}

impl Run<'_> {
    fn read(&self, known: &[Known], mirror: Option<&Mirror>, findings: &mut Findings) -> Read<()> {
        let (source, head) = (self.audit.source, findings.checkpoint.head);
        let log = TiledLog::open(source, head)?;
        let own =
            Known { holder: "the log".to_owned(), note: self.note.clone(), may_be_ahead: false };
        for known in known.iter().chain([&own]) {
            self.compare(&log, known, findings)?;
        }
        let progress_file = self.audit.progress_file(&findings.checkpoint.origin, mirror);
        let mut replay = Replay::default();
        if let Some((reached, saved)) = progress_file.as_deref().and_then(progress::load) {
            if !contains(&log, reached)? {
                let message = format!(
                    "an earlier audit read {} entries, which this log does not begin with",
                    reached.size
                );
                findings.faults.push(Fault::new(FaultKind::Fork, message));
            } else if !self.audit.from_start {
                (findings.resumed_at, replay) = (reached.size, saved);
            }
        }
        // What was kept of the other history is evidence, and must stay as it is.
        let is_forked = !findings.faults.is_empty();
        let (mirror, progress_file) =
            (mirror.filter(|_| !is_forked), progress_file.as_deref().filter(|_| !is_forked));
        let reader =
            Reader { log: &log, source, mirror, progress_file, has_document_bundles: true.into() };
        let mut faults = Vec::new();
        let replayed = reader.replay(&mut replay, &mut faults);
        findings.counts = replay.counts();
        findings.faults.extend(faults);
        replayed?;

        if findings.faults.is_empty() {
            reader.save(&replay)?;
            self.memory.remember(&head, &self.note);
        }
        // A whole copy of a log that breaks its rules is the proof that it does.
        let is_whole = findings.counts.entries == head.size
            && findings.faults.iter().all(|it| it.kind != FaultKind::Document);
        if let Some(mirror) = mirror.filter(|_| is_whole) {
            self.publish(&log, mirror).map_err(TileError::Fetch)?;
        }
        if self.policy.has_quorum() && findings.witnessed.is_none() {
            findings.faults.push(Fault::new(
                FaultKind::Witnesses,
                "no checkpoint of this log is cosigned by the policy's quorum",
            ));
        }
        Ok(())
    }

    fn compare(
        &self,
        log: &TiledLog<&Source>,
        Known { holder, note, may_be_ahead }: &Known,
        findings: &mut Findings,
    ) -> Read<()> {
        let verified = Checkpoint::verify_if_trusted(note, &self.policy.logs)
            .and_then(|it| Ok((it.head, self.policy.witnessed(note)?)));
        match verified {
            Err(error) => findings
                .faults
                .push(Fault::new(FaultKind::Checkpoint, format!("{holder}: {error}"))),
            Ok((head, witnessed)) if contains(log, head)? => {
                if let Some(witnessed) = witnessed.filter(|_| {
                    findings.witnessed.as_ref().is_none_or(|(size, _)| *size < head.size)
                }) {
                    findings.witnessed = Some((head.size, witnessed));
                }
            }
            Ok((head, _))
                if head.size > log.head().size && *may_be_ahead && self.audit.source.is_copy =>
            {
                findings
                    .notes
                    .push(format!("This copy is behind: {holder} has seen {} entries.", head.size));
            }
            Ok((head, _)) => {
                let what = if head.size > log.head().size {
                    "more than this log has"
                } else {
                    "which this log does not begin with"
                };
                let message = format!(
                    "{holder} has seen {} entries, {what}{}",
                    head.size,
                    self.memory.keep_both(note, &self.note)
                );
                findings.faults.push(Fault::new(FaultKind::Fork, message));
            }
        }
        Ok(())
    }

    fn publish(&self, log: &TiledLog<&Source>, mirror: &Mirror) -> Result<()> {
        log.upper_tiles().try_for_each(|(tile, bytes)| mirror.keep(&tile.to_string(), bytes))?;
        mirror.sync()?;
        mirror.publish("checkpoint", &self.note)?;
        self.cosigned.as_ref().map_or(Ok(()), |note| mirror.publish("cosigned", note))
    }
}

fn contains(log: &TiledLog<&Source>, head: TreeHead) -> Read<bool> {
    Ok(head.size <= log.head().size && log.root_at(head.size)? == head.root)
}
