//! A witness (c2sp.org/tlog-witness). It cosigns a log's checkpoint only if that extends the last one
//! that it cosigned, so no log can get its word for two histories.
//!
//! ```text
//! DIR/format   DIR/witness.key   DIR/witness.vkey
//! DIR/<origin hash>/checkpoint   the last one cosigned
//! DIR/<origin hash>/fork         two of one size that the log has both signed, if it ever did
//! ```
//!
//! The key lies beside what it has signed, so that a lost folder is a new witness and never an old
//! one that has forgotten.

mod http;

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, ensure};
use plimsoll_canon::{Malformed, SigningKey};
use plimsoll_service::files::{self, Readers};
use plimsoll_tlog::{
    AddCheckpoint, Checkpoint, Cosigner, Hash, LogKey, Note, TreeHead, WitnessKey,
};

const FORMAT: &str = "plimsoll-witness-v1\n";

/// A witness with its folder, which no other may use while it lives.
pub struct Witness {
    folder: PathBuf,
    cosigner: Cosigner,
    /// By origin hash. The lock makes comparing and storing one step.
    logs: HashMap<String, Mutex<Vec<LogKey>>>,
    _lock: File,
}

/// Why there is no cosignature.
enum Refusal {
    Malformed(Malformed),
    UnknownLog,
    NotSigned,
    /// The size that the witness has, which is not the request's old one.
    Holds(u64),
    Inconsistent,
    Storage(io::Error),
}

impl From<Malformed> for Refusal {
    fn from(error: Malformed) -> Self {
        Self::Malformed(error)
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Storage(error)
    }
}

impl Witness {
    /// Opens the witness in `folder`, or makes one with a new key. It watches the logs of `keys`.
    pub fn open(folder: &Path, name: &str, keys: &[LogKey]) -> anyhow::Result<Self> {
        Cosigner::new(name, SigningKey::from_seed(&[0; 32])).context("--name")?;
        files::create_folder(folder)?;
        let lock = files::open_lock(&folder.join("lock"))?;
        lock.try_lock().context("another witness is using this folder")?;
        if !folder.join("format").exists() {
            files::create(&folder.join("format"), FORMAT.as_bytes(), Readers::Anyone)?;
        }
        // In another layout, it would take what it cannot find for a log that it has never cosigned.
        ensure!(
            fs::read(folder.join("format"))? == FORMAT.as_bytes(),
            "its format is not {}; a newer plimsoll may read it",
            FORMAT.trim()
        );
        let (key_file, public_file) = (folder.join("witness.key"), folder.join("witness.vkey"));
        if !key_file.exists() && !public_file.exists() {
            files::create(
                &key_file,
                SigningKey::from_seed(&files::random()?).to_pem().as_bytes(),
                Readers::Owner,
            )?;
        }
        let key = fs::read_to_string(key_file).context("cannot read witness.key")?;
        let cosigner = Cosigner::new(name, SigningKey::from_pem(&key)?)?;
        if !public_file.exists() {
            files::create(
                &public_file,
                format!("{}\n", cosigner.public()).as_bytes(),
                Readers::Anyone,
            )?;
        }
        let known: WitnessKey = fs::read_to_string(public_file)?.trim().parse()?;
        ensure!(
            known == *cosigner.public(),
            "it is the witness {known}, and its name and key cannot change"
        );

        let mut logs = HashMap::<_, Vec<_>>::new();
        for key in keys {
            logs.entry(Checkpoint::origin_hash(key.name())).or_default().push(key.clone());
        }
        let logs = logs.into_iter().map(|(log, keys)| (log, Mutex::new(keys))).collect();
        let witness = Self { folder: folder.to_owned(), cosigner, logs, _lock: lock };
        for log in witness.logs.keys() {
            witness.held(log).with_context(|| format!("cannot read {log}/checkpoint"))?;
        }
        Ok(witness)
    }

    /// The key that logs and readers put in their policies.
    pub fn key(&self) -> &WitnessKey {
        self.cosigner.public()
    }

    /// Answers with the cosignature's line, once the checkpoint is on disk.
    fn add_checkpoint(
        &self,
        AddCheckpoint { old_size, proof, checkpoint }: &AddCheckpoint,
    ) -> Result<String, Refusal> {
        let (note, Checkpoint { origin, head }) =
            (Note::parse(checkpoint)?, Checkpoint::unverified(checkpoint)?);
        let log = Checkpoint::origin_hash(&origin);
        let keys = self
            .logs
            .get(&log)
            .ok_or(Refusal::UnknownLog)?
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        note.verify(&*keys).map_err(|_| Refusal::NotSigned)?;
        // Anyone can send a log's checkpoint with lines of their own added, so those are not kept.
        let signed = note.signed_only_by(&keys);
        if *old_size > head.size {
            return Err(Malformed("an old size that is not above the checkpoint's").into());
        }
        let (held, held_note) =
            self.held(&log)?.unwrap_or((TreeHead { size: 0, root: Hash::empty() }, String::new()));
        let folder = self.folder.join(&log);
        files::create_folder(&folder)?;
        if held.size == head.size && held != head && !folder.join("fork").exists() {
            tracing::error!(
                origin,
                size = head.size,
                "the log has signed two histories; both are kept"
            );
            files::create(
                &folder.join("fork"),
                format!("{held_note}\n{signed}").as_bytes(),
                Readers::Anyone,
            )?;
        }
        if held.size != *old_size {
            return Err(Refusal::Holds(held.size));
        }
        if head.check_agreement(&held, proof).is_err() {
            tracing::warn!(
                origin,
                old_size,
                size = head.size,
                "refused a checkpoint that is not shown to extend the last"
            );
            return Err(Refusal::Inconsistent);
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let line = self.cosigner.cosign(&note, now.as_secs().max(1));
        files::replace(&folder.join("checkpoint"), (signed + &line).as_bytes(), Readers::Anyone)?;
        Ok(line)
    }

    /// The last checkpoint that it cosigned for a log. One that is damaged is never taken for none.
    fn held(&self, log: &str) -> io::Result<Option<(TreeHead, String)>> {
        let text = match fs::read_to_string(self.folder.join(log).join("checkpoint")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let is_ours = Note::parse(&text)
            .is_ok_and(|it| it.cosignature(self.key()).is_ok_and(|line| line.is_some()));
        let checkpoint = Checkpoint::unverified(&text).ok().filter(|_| is_ours);
        Ok(Some((checkpoint.ok_or_else(|| io::Error::other("it is damaged"))?.head, text)))
    }
}
