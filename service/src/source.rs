//! Where an audit or a restore reads a log from: anything that has its files.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::PathBuf,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use plimsoll_canon::{Digest, MAX_DOCUMENT_BYTES};
use plimsoll_tlog::{Checkpoint, Layer, TILE_WIDTH, Tile, Tiles};
use tokio::runtime::Handle;
use tower::ServiceExt;

use crate::{Connection, Http, Remote, Reply, Roots};

const TIMEOUT: Duration = Duration::from_mins(5);
const PAUSES_MS: [u64; 4] = [50, 250, 1000, 2000];
/// With its prefix.
const DOCUMENT_BYTES: u64 = MAX_DOCUMENT_BYTES as u64 + 32;

/// Why a log's files cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// The address is of no use.
    #[error("{0}")]
    Address(String),
    /// A file in a folder.
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    /// A server, after several tries, and the last failure.
    #[error("gave up on {0}: {1}")]
    Unreachable(String, String),
}

type Result<T> = std::result::Result<T, SourceError>;

/// A log's files.
pub struct Source {
    kind: Kind,
    /// A copy may lag behind its log, and every audit of it reads all of it.
    pub is_copy: bool,
}

enum Kind {
    Web(Http),
    Folder(PathBuf),
    Connection(Connection, Handle),
}

impl Source {
    /// A registry.
    pub fn registry(remote: &Remote) -> Result<Self> {
        let http = Http::new(remote, TIMEOUT)
            .map_err(|error| SourceError::Address(format!("{error:#}")))?;
        Ok(Self { kind: Kind::Web(http), is_copy: false })
    }

    /// A mirror, at a URL or in a folder. It is sent no token.
    pub fn mirror(address: &str, roots: &Roots) -> Result<Self> {
        let folder = PathBuf::from(address.trim_start_matches("file://"));
        if folder.is_dir() {
            return Ok(Self { kind: Kind::Folder(folder), is_copy: true });
        }
        let remote = Remote::new(address, roots).ok().filter(|_| address.contains(':'));
        let remote = remote.ok_or_else(|| {
            SourceError::Address(format!(
                "{address} is neither a folder nor an http:// or https:// address"
            ))
        })?;
        Ok(Self { is_copy: true, ..Self::registry(&remote)? })
    }

    /// The embedded log, over its connection. Call this within the runtime, and read outside it.
    pub fn embedded(connection: Connection) -> Self {
        Self { kind: Kind::Connection(connection, Handle::current()), is_copy: false }
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        match &self.kind {
            Kind::Web(http) => http.url().to_owned(),
            Kind::Folder(folder) => folder.display().to_string(),
            Kind::Connection(..) => "the embedded log".to_owned(),
        }
    }

    /// The signed checkpoint at `path`, with nothing checked.
    pub fn checkpoint(&self, path: &str) -> Result<Option<String>> {
        Ok(self
            .get(path, Checkpoint::MAX_BYTES)?
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// What it has under a digest, with nothing checked.
    pub fn document(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.get(&document_path(digest), DOCUMENT_BYTES)
    }

    /// Shows a registry a checkpoint of its own that it seems to lack. Whether it heeds that is its affair.
    pub fn report(&self, checkpoint: &str) {
        if let (Kind::Web(http), false) = (&self.kind, self.is_copy) {
            http.post("checkpoint", checkpoint, Checkpoint::MAX_BYTES).ok();
        }
    }

    fn get(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        match &self.kind {
            Kind::Folder(folder) => read(&folder.join(path), limit),
            Kind::Web(http) => self.retry(path, || http.get(path, limit)),
            Kind::Connection(channel, runtime) => self.retry(path, || {
                let request =
                    axum::http::Request::get(format!("/{path}")).body(tonic::body::Body::empty())?;
                let (head, body) = runtime.block_on(channel.clone().oneshot(request))?.into_parts();
                let body = runtime.block_on(axum::body::to_bytes(
                    axum::body::Body::new(body),
                    limit.try_into()?,
                ))?;
                Ok(Reply { status: head.status.as_u16(), body: body.into() })
            }),
        }
    }

    fn retry(
        &self,
        path: &str,
        ask: impl Fn() -> anyhow::Result<Reply>,
    ) -> Result<Option<Vec<u8>>> {
        let (mut pauses, began) = (PAUSES_MS.into_iter(), Instant::now());
        loop {
            let (failure, pause) = match ask() {
                Ok(Reply { status: 200, body }) => return Ok(Some(body)),
                Ok(Reply { status: 404 | 410, .. }) => return Ok(None),
                // An audit asks as fast as it may, so a rate limit is only its pace.
                Ok(reply @ Reply { status: 429, .. }) => {
                    (refused(&reply), (began.elapsed() < TIMEOUT).then(|| fastrand::u64(100..1000)))
                }
                Ok(reply) => (refused(&reply), pauses.next().filter(|_| reply.status >= 500)),
                Err(error) => (error, pauses.next()),
            };
            match pause {
                Some(pause) => sleep(Duration::from_millis(pause)),
                None => {
                    return Err(SourceError::Unreachable(
                        self.name(),
                        format!("{path}: {failure:#}"),
                    ));
                }
            }
        }
    }
}

/// The status, and what a registry says of it.
fn refused(Reply { status, body }: &Reply) -> anyhow::Error {
    let body = serde_json::from_slice::<serde_json::Value>(body).unwrap_or_default();
    anyhow!(
        "status {status}{}",
        body["error"].as_str().map(|it| format!(": {it}")).unwrap_or_default()
    )
}

impl Tiles for &Source {
    type Error = SourceError;

    fn fetch(&self, tile: Tile) -> Result<Option<Vec<u8>>> {
        let item_bytes = match tile.layer {
            Layer::Hashes(_) => 32,
            Layer::Entries => 2 + u64::from(u16::MAX),
            Layer::Documents => 4 + DOCUMENT_BYTES,
        };
        self.get(&tile.to_string(), TILE_WIDTH * item_bytes)
    }
}

/// Where a log keeps a document.
pub fn document_path(digest: Digest) -> String {
    format!("document/{}", digest.hex())
}

/// A file that is too long comes back cut one byte past the limit, and so is never the right one.
fn read(path: &std::path::Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(SourceError::File(path.to_owned(), error)),
    }
}
