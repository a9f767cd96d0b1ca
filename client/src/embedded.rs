//! The log in a home folder: the very same validator and ledger, run in this process.
//!
//! One process has the log at a time, and others wait their turn. While `plimsoll serve` has it,
//! they go through that server instead.

use std::{
    fs::{self, File, TryLockError},
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use plimsoll_canon::Digest;
use plimsoll_ledger::{Data, Directories, Ledger, Secrets, Settings};
use plimsoll_receipt::LOCAL_ORIGIN;
use plimsoll_service::{
    Credentials, Current, Listen, Remote, Service,
    files::{self, Readers},
};
use plimsoll_tlog::LogKey;
use plimsoll_validator::AccessPolicy;
use tokio_util::sync::CancellationToken;

use crate::{Error, Home, Result, Session, Trust, files::named};

const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(10);
/// Polls after which a wait is worth mentioning.
const NOTICE_AFTER: u32 = 200;

/// This process's turn at a home's log.
pub struct Embedded {
    home: Home,
    ledger: Ledger,
    shutdown: CancellationToken,
    _lock: File,
}

enum Turn {
    Ours(File),
    Served(String),
}

impl Embedded {
    /// Opens a session on the home's log, and makes the log if there is none. `waiting` is called
    /// if another process keeps it for long, and `dial` if one serves it. Drop the session, then [`Self::close`] the turn.
    pub async fn session(
        home: &Home,
        trust: Trust,
        dial: impl FnOnce(&str) -> Result<Remote>,
        waiting: impl FnOnce(),
    ) -> Result<(Session, Option<Self>)> {
        let turn = Self::wait(home, waiting).await?;
        let own = || trust.or_own_log(home.log_key());
        match turn {
            Turn::Served(url) => {
                Ok((Session::connect(&dial(&url)?, home, own(), PATIENCE).await?, None))
            }
            Turn::Ours(lock) => {
                let brief = Settings { is_brief: true, ..Settings::default() };
                let (embedded, validator) =
                    Self::start(home, lock, &brief, None, CancellationToken::new()).await?;
                let channel = Credentials(None).on(validator.serve_in_process());
                match Session::over(channel, "the embedded log", home, own(), PATIENCE).await {
                    Ok(session) => Ok((session, Some(embedded))),
                    Err(error) => embedded.close().await.and(Err(error)),
                }
            }
        }
    }

    /// Serves the home's log as a registry until `shutdown`. `ready` is told the address and key.
    #[doc(hidden)]
    pub async fn serve(
        home: &Home,
        (address, options): (SocketAddr, &Listen),
        settings: &Settings,
        access: Option<Current<AccessPolicy>>,
        shutdown: CancellationToken,
        ready: impl FnOnce(&str, &LogKey),
    ) -> Result<()> {
        let lock = match Self::wait(home, || ()).await? {
            Turn::Ours(lock) => lock,
            Turn::Served(url) => {
                return Err(Error::Usage(format!("this home's log is already served at {url}")));
            }
        };
        let listener = options.bind(address, access.is_some()).map_err(Error::usage)?;
        let (embedded, validator) = Self::start(home, lock, settings, access, shutdown).await?;
        let (url, _notice) = named(&notice_file(home), || {
            let url = listener.url();
            fs::remove_file(notice_file(home)).ok();
            Ok((
                url.clone(),
                files::create_locked(&notice_file(home), url.as_bytes(), Readers::Owner)?,
            ))
        })?;
        ready(&url, &named(home.folder(), || directories(&home.log_folder()).data.log_key())?);
        let served = validator.serve(&listener).await;
        embedded.close().await.and(named(home.folder(), || served))
    }

    /// Ends the turn.
    pub async fn close(self) -> Result<()> {
        self.shutdown.cancel();
        let stopped = self.ledger.stop().await;
        named(&self.home.log_folder(), || stopped)
    }

    async fn wait(home: &Home, waiting: impl FnOnce()) -> Result<Turn> {
        let path = home.folder().join("log.lock");
        let lock = named(&path, || {
            files::create_folder(home.folder())?;
            Ok(files::open_lock(&path)?)
        })?;
        let (mut waiting, mut polls) = (Some(waiting), 0);
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Turn::Ours(lock)),
                Err(TryLockError::Error(error)) => return named(&path, || Err(error.into())),
                Err(TryLockError::WouldBlock) => {}
            }
            // The notice is locked for as long as its server lives.
            let live = File::open(notice_file(home))
                .is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)));
            if live && let Ok(url) = fs::read_to_string(notice_file(home)) {
                return Ok(Turn::Served(url));
            }
            polls += 1;
            if let Some(waiting) = waiting.take_if(|_| polls > NOTICE_AFTER) {
                waiting();
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn start(
        home: &Home,
        lock: File,
        settings: &Settings,
        access: Option<Current<AccessPolicy>>,
        shutdown: CancellationToken,
    ) -> Result<(Self, Service)> {
        let (folder, log) = (home.log_folder(), directories(&home.log_folder()));
        let started = async {
            if !folder.exists() {
                // Made aside and then moved, so that a kill leaves a whole log or none.
                let new = tempfile::tempdir_in(home.folder())?;
                directories(new.path()).init(
                    &format!("{LOCAL_ORIGIN}{}", &Digest(files::random()?).hex()[..16]),
                    None,
                )?;
                fs::rename(new.keep(), &folder)?;
                File::open(home.folder())?.sync_all()?;
            }
            let (ledger, service) = Ledger::start(&log, settings, shutdown.clone()).await?;
            let link = Credentials(Some(log.secrets.token()?)).on(service.serve_in_process());
            Ok((ledger, plimsoll_validator::start(link, access, shutdown.clone()).await))
        };
        let started = started.await;
        let (ledger, validator) = named(&folder, || started)?;
        Ok((Self { home: home.clone(), ledger, shutdown, _lock: lock }, validator))
    }
}

fn directories(folder: &Path) -> Directories {
    Directories {
        data: Data { folder: folder.join("data") },
        secrets: Secrets { folder: folder.join("secrets") },
    }
}

fn notice_file(home: &Home) -> PathBuf {
    home.folder().join("serving")
}
