//! Auditing a whole log, from its tiles and documents.
//!
//! A receipt is whole provided that its log audits clean. An audit proves nothing about a log that
//! others are shown, so it also holds this one against every checkpoint that it can get from elsewhere,
//! and under a quorum it audits a checkpoint that the quorum has cosigned.

mod keys;
mod known;
mod mirror;
mod progress;
mod reader;

use std::{
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::Instant,
};

use plimsoll_audit::Replay;
pub use plimsoll_audit::{Counts, Fault, FaultKind};
use plimsoll_canon::Digest;
pub use plimsoll_service::Source;
use plimsoll_tlog::{Checkpoint, Policy, TileError, TiledLog, TreeHead, Witnessed};

use self::{
    known::Known,
    mirror::Mirror,
    reader::{Files, Read, Reader},
};
use crate::{
    Error, Home, Result, Trust,
    checkpoints::Memory,
    trust::{COSIGNATURE_POLL, COSIGNATURE_WAIT},
};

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
    /// The word of the policy's quorum on that checkpoint.
    pub witnessed: Option<Witnessed>,
    /// What is wrong. With none, the log is clean.
    pub faults: Vec<Fault>,
    /// What could not be checked.
    pub notes: Vec<String>,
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
        let memory = Memory::of(self.home, &origin, policy.logs.clone())?;
        let cosigned = self.source.checkpoint("cosigned").ok().flatten();
        let (known, notes) =
            known::gather(self, &origin, &memory, mirror.as_ref(), cosigned.as_ref())?;
        let progress_file = self.progress_file(&policy, mirror.as_ref());
        let progress = progress_file.as_deref().and_then(progress::load);

        // Fetched after all the others, so that an honest log's is no older than any of them.
        let (checkpoint, note, witnessed) = self.target(&policy)?;
        let signed = Checkpoint::verify_if_trusted(&note, &policy.logs);
        let is_signed = signed.is_ok() && !policy.logs.is_empty();
        let mut findings = Findings {
            checkpoint,
            is_signed,
            counts: Counts::default(),
            resumed_at: 0,
            witnessed,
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
        if policy.has_quorum() && findings.witnessed.is_none() {
            let message = "the policy's quorum has not cosigned this log's checkpoint, so others may be shown another";
            findings.faults.push(Fault::new(FaultKind::Witnesses, message));
        }
        let cosigned = findings.witnessed.as_ref().map(|_| note.clone()).or(cosigned);
        let run = Run { audit: self, memory, mirror, progress_file, note, cosigned };
        match run.read(&known, progress, &mut findings) {
            Ok(()) => {}
            Err(TileError::Fetch(error)) => return Err(error),
            Err(fault) => findings.faults.push(Fault::new(FaultKind::Tile, fault)),
        }
        if run.mirror.is_some_and(|mirror| mirror.checkpoint() != Some(run.note)) {
            findings.notes.push("The mirror's checkpoint is left as it was.".into());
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

    /// The checkpoint to audit: the newest, or under a quorum the first from there on that meets it.
    /// Every fork shares a cosigned beginning with the true log, so an earlier one would show nothing.
    fn target(&self, policy: &Policy) -> Result<(Checkpoint, String, Option<Witnessed>)> {
        let ((newest, note), began) = (self.newest()?, Instant::now());
        let witnessed = |note: String| {
            let checkpoint = Checkpoint::unverified(&note)
                .ok()
                .filter(|it| it.origin == newest.origin && it.head.size >= newest.head.size)?;
            let witnessed = policy.witnessed(&note).ok()??;
            Some((checkpoint, note, Some(witnessed)))
        };
        while policy.has_quorum() {
            let cosigned = || self.source.checkpoint("cosigned").ok().flatten();
            if let Some(found) = witnessed(note.clone()).or_else(|| witnessed(cosigned()?)) {
                return Ok(found);
            } else if self.source.is_copy || began.elapsed() > COSIGNATURE_WAIT {
                break;
            }
            std::thread::sleep(COSIGNATURE_POLL);
        }
        Ok((newest, note, None))
    }

    /// Progress is believed, so it lies in the home, and holds only for these keys, source and mirror.
    fn progress_file(&self, policy: &Policy, mirror: Option<&Mirror>) -> Option<PathBuf> {
        let scope = format!(
            "{:?}\n{}\n{}",
            policy.logs,
            self.source.name(),
            mirror.map_or("", Mirror::identity)
        );
        let name = &Digest::of(&[scope.as_bytes()]).hex()[..32];
        (!self.source.is_copy && !policy.logs.is_empty())
            .then(|| self.home.folder().join("audits").join(name))
    }
}

/// An audit that has its checkpoint.
struct Run<'a> {
    audit: &'a Audit<'a>,
    memory: Memory,
    mirror: Option<Mirror>,
    progress_file: Option<PathBuf>,
    note: String,
    cosigned: Option<String>,
}

impl Run<'_> {
    fn read(
        &self,
        known: &[Known],
        progress: Option<(TreeHead, Replay)>,
        findings: &mut Findings,
    ) -> Read<()> {
        let (source, head) = (self.audit.source, findings.checkpoint.head);
        let log = TiledLog::open(Files(source), head)?;
        for known in known {
            known.compare(&log, &self.note, source, &self.memory, findings)?;
        }
        let mut replay = Replay::default();
        if let Some((reached, saved)) = progress {
            if !known::begins_with(&log, reached)? {
                let file = self.progress_file.as_deref().unwrap_or(Path::new("")).display();
                let message = format!(
                    "an earlier audit read {} entries, which this log does not begin with; its record is {file}",
                    reached.size
                );
                findings.faults.push(Fault::new(FaultKind::Fork, message));
            } else if !self.audit.from_start {
                (findings.resumed_at, replay) = (reached.size, saved);
            }
        }
        // Nothing is kept of what may be a second history, or it would later stand against the true one.
        let keeps = findings.faults.is_empty();
        let (mirror, progress_file) = (
            self.mirror.as_ref().filter(|_| keeps),
            self.progress_file.as_deref().filter(|_| keeps),
        );
        let reader = Reader {
            log: &log,
            source,
            mirror,
            progress_file,
            has_document_bundles: true.into(),
            lacks_a_document: false.into(),
        };
        let mut faults = Vec::new();
        let replayed = reader.replay(&mut replay, &mut faults);
        findings.counts = replay.counts();
        findings.faults.extend(faults);
        findings
            .notes
            .extend(findings.witnessed.as_ref().and_then(|it| it.clock_ahead(replay.time())));
        replayed?;
        keys::examine(&replay, &self.note, findings);

        if findings.faults.is_empty() {
            reader.save(&replay)?;
            self.memory.remember(&head, &self.note);
        }
        // A whole copy of a log that breaks its rules is the proof that it does.
        let is_whole = findings.counts.entries == head.size
            && !reader.lacks_a_document.load(Ordering::Relaxed);
        mirror
            .filter(|_| is_whole)
            .map_or(Ok(()), |mirror| self.publish(&log, mirror))
            .map_err(TileError::Fetch)
    }

    fn publish(&self, log: &TiledLog<Files<'_>>, mirror: &Mirror) -> Result<()> {
        log.upper_tiles().try_for_each(|(tile, bytes)| mirror.keep(&tile.to_string(), bytes))?;
        mirror.sync()?;
        mirror.publish("checkpoint", &self.note)?;
        self.cosigned.as_ref().map_or(Ok(()), |note| mirror.publish("cosigned", note))
    }
}
