//! The witnesses' cosignatures: for each witness a file of its key, a newline, and in ascending order
//!
//! ```text
//! size (8)  time (8)  signature (64)
//! ```
//!
//! All are kept, because the first that covers an entry gives the tightest outside bound on when the
//! entry existed. They are no part of the log, and are not synced: each is verified when it is read,
//! and losing one only loosens that bound. The checkpoint itself is signed anew, with today's keys.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    os::unix::fs::FileExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use plimsoll_canon::Digest;
use plimsoll_proto::v1::GetCosignedCheckpointsResponse;
use plimsoll_service::files::{self, Readers};
use plimsoll_tlog::{COSIGNATURE_BYTES, Note, Policy, WitnessKey};
use tokio::sync::watch;

use crate::{error::Result, secrets::Keys, store::Store};

const PAGE: usize = 32;
/// How far back to look, at start, for a checkpoint that meets the quorum.
const RECENT: u64 = 1000;
const ROW_BYTES: u64 = 8 + COSIGNATURE_BYTES as u64;

type Cosignature = [u8; COSIGNATURE_BYTES];
/// By size, each with the witness's file.
type Gathered<'a> = BTreeMap<u64, Vec<(&'a Column, Cosignature)>>;

pub(crate) struct Cosigned {
    columns: Vec<Column>,
    policy: Policy,
    store: Arc<Store>,
    keys: Arc<Keys>,
    /// The size and the text of the newest that meets the quorum.
    latest: watch::Sender<(u64, String)>,
}

impl Cosigned {
    /// A witness that has left the policy keeps its file, and its old cosignatures are still served.
    pub(crate) fn open(
        folder: &Path,
        policy: Policy,
        store: Arc<Store>,
        keys: Arc<Keys>,
    ) -> Result<Self> {
        files::create_folder(folder)?;
        for witness in policy.witnesses() {
            let path = folder.join(file_name(&witness.key));
            if Column::open(&path)?.is_none() {
                files::replace(&path, format!("{}\n", witness.key).as_bytes(), Readers::Anyone)?;
            }
        }
        let columns = fs::read_dir(folder)?.map(|entry| Column::open(&entry?.path()));
        let mut columns: Vec<_> =
            columns.filter_map(Result::transpose).collect::<io::Result<_>>()?;
        columns.sort_by(|a, b| a.key.name().cmp(b.key.name()));
        let cosigned = Self { columns, policy, store, keys, latest: watch::Sender::default() };
        // A torn or damaged last row could have a size that keeps all later ones out.
        for column in &cosigned.columns {
            while let Some((size, last)) = column.last()?
                && cosigned.note(size, &[(column, last)])?.is_none()
            {
                column.rows.fetch_sub(1, Ordering::Relaxed);
            }
        }
        let recent = cosigned.gather(|it| Ok(it.rows().saturating_sub(RECENT)), RECENT)?;
        for (size, rows) in recent.iter().rev() {
            if cosigned.offer(*size, rows)? {
                break;
            }
        }
        Ok(cosigned)
    }

    /// Adds a verified cosignature. Of two from one witness, the earlier says more.
    pub(crate) fn add(&self, size: u64, witness: &WitnessKey, bytes: &Cosignature) -> Result<()> {
        let column =
            self.columns.iter().find(|it| it.key == *witness).expect("it is in the policy");
        if column.last()?.is_none_or(|(last, _)| last < size) {
            column.push(size, bytes)?;
        }
        let rows = self.gather(|it| it.first_from(size), 1)?.remove(&size);
        self.offer(size, &rows.unwrap_or_default()).map(drop)
    }

    /// Waits until a checkpoint of at least `size` meets the quorum.
    pub(crate) async fn reached(&self, size: u64) {
        self.latest
            .subscribe()
            .wait_for(|(latest, _)| *latest >= size)
            .await
            .expect("the sender is right here");
    }

    pub(crate) fn from(&self, min_size: u64) -> Result<GetCosignedCheckpointsResponse> {
        let gathered = self.gather(|it| it.first_from(min_size), PAGE as u64)?;
        let notes =
            gathered.range(min_size..).take(PAGE).map(|(size, rows)| self.note(*size, rows));
        let checkpoints = notes.filter_map(Result::transpose).collect::<Result<_>>()?;
        Ok(GetCosignedCheckpointsResponse { checkpoints, latest: self.latest.borrow().1.clone() })
    }

    /// Up to `count` rows of each witness.
    fn gather(
        &self,
        first: impl Fn(&Column) -> io::Result<u64>,
        count: u64,
    ) -> Result<Gathered<'_>> {
        let mut gathered = Gathered::new();
        for column in &self.columns {
            let first = first(column)?;
            for row in first..column.rows().min(first + count) {
                let (size, cosignature) = column.row(row)?;
                gathered.entry(size).or_default().push((column, cosignature));
            }
        }
        Ok(gathered)
    }

    /// Makes it the latest, if it is and meets the quorum. With no quorum, any cosignature will do.
    fn offer(&self, size: u64, rows: &[(&Column, Cosignature)]) -> Result<bool> {
        let meets = |note: &String| {
            !self.policy.has_quorum() || self.policy.witnessed(note).is_ok_and(|it| it.is_some())
        };
        let Some(note) = self.note(size, rows)?.filter(meets) else { return Ok(false) };
        self.latest.send_if_modified(|latest| {
            let is_newer = (size, note.len()) > (latest.0, latest.1.len());
            if is_newer {
                *latest = (size, note);
            }
            is_newer
        });
        Ok(true)
    }

    /// The checkpoint of `size` with those of `rows` that hold, if any does.
    fn note(&self, size: u64, rows: &[(&Column, Cosignature)]) -> Result<Option<String>> {
        let Some(head) = self.store.head_at(size)? else { return Ok(None) };
        // A size that is damaged may lie within a commit, and such a tree must not be seen signed.
        let signed = self.keys.sign(&head);
        let sound = rows.iter().filter_map(|(column, bytes)| {
            let note = signed.clone() + &column.key.cosignature_line(bytes);
            Some(Note::parse(&note).ok()?.cosignature(&column.key).ok()??.1)
        });
        let lines: String = sound.collect();
        Ok((!lines.is_empty()).then(|| signed + &lines))
    }
}

fn file_name(key: &WitnessKey) -> String {
    Digest::of(&[key.to_string().as_bytes()]).hex()[..32].to_owned()
}

/// One witness's file. Only that witness's task adds to it.
struct Column {
    key: WitnessKey,
    file: File,
    start: u64,
    rows: AtomicU64,
}

impl Column {
    /// `None` unless the file is there, and begins with the key that it is named for.
    fn open(path: &Path) -> io::Result<Option<Self>> {
        if !path.is_file() {
            return Ok(None);
        }
        let (file, mut line) = (File::options().read(true).write(true).open(path)?, Vec::new());
        let start = BufReader::new(&file).read_until(b'\n', &mut line)? as u64;
        let rows = ((file.metadata()?.len() - start) / ROW_BYTES).into();
        let key = String::from_utf8_lossy(&line).strip_suffix('\n').and_then(|it| it.parse().ok());
        let key = key.filter(|key| path.ends_with(file_name(key)));
        Ok(key.map(|key| Self { key, file, start, rows }))
    }

    fn rows(&self) -> u64 {
        self.rows.load(Ordering::Acquire)
    }

    fn row(&self, row: u64) -> io::Result<(u64, Cosignature)> {
        let mut bytes = [0; 8 + COSIGNATURE_BYTES];
        self.file.read_exact_at(&mut bytes, self.start + row * ROW_BYTES)?;
        let (size, cosignature) =
            bytes.split_first_chunk().zip(bytes.last_chunk()).expect("a row has both");
        Ok((u64::from_be_bytes(*size.0), *cosignature))
    }

    fn last(&self) -> io::Result<Option<(u64, Cosignature)>> {
        self.rows().checked_sub(1).map(|row| self.row(row)).transpose()
    }

    /// The first row of at least `size`.
    fn first_from(&self, size: u64) -> io::Result<u64> {
        let mut rows = 0..self.rows();
        while !rows.is_empty() {
            let middle = rows.start.midpoint(rows.end);
            rows =
                if self.row(middle)?.0 < size { middle + 1..rows.end } else { rows.start..middle };
        }
        Ok(rows.start)
    }

    fn push(&self, size: u64, cosignature: &Cosignature) -> io::Result<()> {
        let row = [&size.to_be_bytes()[..], cosignature].concat();
        self.file.write_all_at(&row, self.start + self.rows() * ROW_BYTES)?;
        self.rows.fetch_add(1, Ordering::Release);
        Ok(())
    }
}
