//! What the global options and the environment come to: a home, a key, a log and whom to trust.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context as _;
use plimsoll::{
    Embedded, Error, Home, LogKey, Policy, Remote, Result, Roots, Session, SigningKey, Token,
    Trust, create_key, files::read_text, read_key,
};
use plimsoll_service::files::read_policy;

use crate::{args::Options, output::note};

pub(crate) const KEY_VARIABLE: &str = "PLIMSOLL_KEY";
pub(crate) const TOKEN_VARIABLE: &str = "PLIMSOLL_TOKEN";

/// Why a session is opened.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// To seal or publish. Only this makes the embedded log.
    Seal,
    Consult,
    /// An evaluation is done, so a registry that is away is worth a long wait.
    FinishRun,
}

pub(crate) struct Context {
    pub registry: Option<String>,
    pub json: bool,
    home: Option<Home>,
    home_is_explicit: bool,
    key_file: Option<PathBuf>,
    token_file: Option<PathBuf>,
    pub roots: Roots,
    allows_insecure: bool,
    retry_for: u32,
    /// That of `--trust`, with the logs of `--log-key`.
    pub policy: Policy,
}

impl Context {
    /// An empty value counts as none: that is what CI systems make of a secret that is not set.
    pub(crate) fn new(options: Options) -> Result<Self> {
        let path = |given: Option<OsString>| given.filter(|it| !it.is_empty()).map(PathBuf::from);
        let policy = path(options.trust).map(|file| read_policy(&file)).transpose();
        let mut policy = policy.map_err(Error::usage)?.unwrap_or_default();
        for given in options.log_key.iter().filter(|it| !it.is_empty()) {
            policy.logs.extend(log_keys(given)?);
        }
        if options.key.as_ref().is_some_and(|it| it.to_string_lossy().contains("PRIVATE KEY-----"))
        {
            return Err(Error::Usage(format!(
                "--key takes a file's name; a key's text goes in {KEY_VARIABLE}"
            )));
        }
        let home = path(options.home);
        Ok(Self {
            registry: options.registry.filter(|url| !url.is_empty()),
            json: options.json,
            home_is_explicit: home.is_some(),
            home: home.or_else(|| Some(env::home_dir()?.join(".plimsoll"))).map(Home::at),
            key_file: path(options.key),
            token_file: path(options.token_file),
            roots: Roots { ca_file: path(options.ca_file) },
            allows_insecure: options.allow_insecure_network,
            retry_for: options.retry_for.unwrap_or(3),
            policy,
        })
    }

    /// The way to a registry, with the user's token.
    pub(crate) fn remote(&self, url: &str) -> Result<Remote> {
        let given = env::var(TOKEN_VARIABLE).ok().filter(|it| !it.is_empty());
        let given = given.map(|text| Token::parse(&text).context(TOKEN_VARIABLE));
        let token = self.token_file.as_deref().map(Token::read).or(given).transpose();
        let remote = || Remote::new(url, &self.roots)?.with_token(token?, self.allows_insecure);
        remote().map_err(Error::usage)
    }

    pub(crate) fn home(&self) -> Result<&Home> {
        self.home
            .as_ref()
            .ok_or_else(|| Error::Usage("there is no home folder; name one with --home".into()))
    }

    /// The home, if its log may be used.
    pub(crate) fn embedded_home(&self) -> Result<&Home> {
        let in_ci =
            env::var("CI").is_ok_and(|value| !matches!(&*value.to_lowercase(), "" | "0" | "false"));
        if in_ci && !self.home_is_explicit {
            return Err(Error::Usage(
                "CI is set, and on a fresh runner every run in the embedded log would be attempt 1; name a registry with --registry, or a folder that lasts with --home".into(),
            ));
        }
        self.home()
    }

    pub(crate) fn key_file(&self) -> Result<PathBuf> {
        self.key_file.clone().map_or_else(|| Ok(self.home()?.key_file()), Ok)
    }

    /// A key is made on first use only for the embedded log, and only to seal.
    pub(crate) fn key(&self, sealing: bool) -> Result<SigningKey> {
        if let (None, Some(pem)) =
            (&self.key_file, env::var(KEY_VARIABLE).ok().filter(|it| !it.is_empty()))
        {
            return SigningKey::from_pem(&pem)
                .map_err(|error| Error::Usage(format!("{KEY_VARIABLE}: {error}")));
        }
        let path = self.key_file()?;
        if self.key_file.is_none() && !path.exists() {
            if !sealing {
                return Err(Error::Usage(format!(
                    "there is no key in {}; give the one that may sign this with --key or {KEY_VARIABLE}",
                    path.display()
                )));
            } else if self.registry.is_some() {
                return Err(Error::Usage(format!(
                    "there is no signing key, and the key that seals owns the seal for good; make one with `plimsoll keygen` and keep it, or give one with --key or {KEY_VARIABLE}"
                )));
            }
            self.embedded_home()?;
            match create_key(&path) {
                Ok(_) => note(&format!("Made a signing key in {}.", path.display())),
                // Another command got there first.
                Err(_) if path.exists() => {}
                Err(error) => return Err(error),
            }
        }
        read_key(&path)
    }

    pub(crate) fn trust(&self) -> Trust {
        Trust::from(self.policy.clone())
            .or_own_log(self.own_log_key())
            .with_roots(self.roots.clone())
    }

    pub(crate) fn own_log_key(&self) -> Option<LogKey> {
        self.home.as_ref()?.log_key()
    }

    /// Whether there is a log to ask: a registry, or an embedded log that exists and may be used.
    pub(crate) fn has_log(&self) -> bool {
        self.registry.is_some() || self.embedded_home().is_ok_and(|home| home.log_key().is_some())
    }

    /// Does `work` at the registry, or during one turn at the embedded log.
    pub(crate) async fn with_session<T>(
        &self,
        purpose: Purpose,
        work: impl AsyncFnOnce(&Session) -> Result<T>,
    ) -> Result<T> {
        if let Some(url) = &self.registry {
            let patience = Duration::from_secs(
                self.retry_for.max(if purpose == Purpose::FinishRun { 120 } else { 0 }).into(),
            );
            return work(
                &Session::connect(&self.remote(url)?, self.home()?, self.trust(), patience).await?,
            )
            .await;
        }
        if self.token_file.is_some() && purpose == Purpose::Seal {
            note("No registry is named, so this goes to the embedded log.");
        }
        let home = self.embedded_home()?;
        if purpose != Purpose::Seal && home.log_key().is_none() {
            let folder = home.folder().display();
            return Err(Error::Usage(format!(
                "no registry is named, and nothing has been sealed or published in {folder}; give the log's address with --registry"
            )));
        }
        let waiting =
            || note("Waiting for another plimsoll command to finish with the embedded log.");
        let (session, turn) =
            Embedded::session(home, self.trust(), |url| self.remote(url), waiting).await?;
        let outcome = work(&session).await;
        drop(session);
        // What was acknowledged is in the journal, so a failure here must not hide the outcome.
        if let Some(turn) = turn
            && let Err(error) = turn.close().await
        {
            note(&error.to_string());
        }
        outcome
    }
}

/// `given` is a key, or a file with one on each line.
fn log_keys(given: &str) -> Result<Vec<LogKey>> {
    let path = Path::new(given);
    let (text, fault) = if path.is_file() {
        (read_text(path)?, "the file holds no sound key")
    } else {
        (given.to_owned(), "no such file, and no sound key")
    };
    // An empty file must not pass for trust in nobody.
    let lines = text.split_whitespace().chain(text.trim().is_empty().then_some(""));
    lines
        .map(str::parse)
        .collect::<Result<_, _>>()
        .map_err(|error| Error::Usage(format!("--log-key: {fault}; {error}")))
}
