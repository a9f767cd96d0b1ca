//! Where the database is, and how to be let in. No message repeats the URL, which may hold a password.

use std::{net::IpAddr, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use plimsoll_service::{Roots, files, is_loopback};
use tokio::runtime::Handle;
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::session::{Session, cause};
use crate::error::Error;

/// A host may be a machine that is gone, and then nothing answers.
const EACH_HOST: Duration = Duration::from_secs(2);

/// The options that put the journal in PostgreSQL.
#[derive(Clone, clap::Args)]
#[expect(clippy::doc_markdown, reason = "this is --help")]
pub struct DatabaseOptions {
    /// The database that has the journal, for ledgers that stand in for each other: postgres://USER@HOST/NAME
    #[arg(long, env = "PLIMSOLL_JOURNAL", hide_env_values = true, value_name = "URL")]
    journal: Option<String>,
    /// A file with its password. It is read again for each connection
    #[arg(
        long,
        env = "PLIMSOLL_JOURNAL_PASSWORD_FILE",
        hide_env_values = true,
        value_name = "FILE",
        requires = "journal"
    )]
    journal_password_file: Option<PathBuf>,
    /// Certificate authorities to accept for it beside the system's, in PEM
    #[arg(long, env = "PLIMSOLL_JOURNAL_CA_FILE", value_name = "FILE", requires = "journal")]
    journal_ca_file: Option<PathBuf>,
    /// How long this ledger may be silent before another takes over. A commit must take under a quarter of it
    #[arg(long, env = "PLIMSOLL_LEASE", value_name = "SECONDS", default_value_t = 3, value_parser = clap::value_parser!(u64).range(3..=300))]
    lease: u64,
}

impl DatabaseOptions {
    /// The database, if one is named.
    pub fn database(self) -> Result<Option<Database>> {
        let Some(url) = self.journal else { return Ok(None) };
        Ok(Some(Database {
            lease: Duration::from_secs(self.lease),
            hosts: parse(url.trim()).context("--journal")?,
            password_file: self.journal_password_file,
            roots: Roots { ca_file: self.journal_ca_file },
        }))
    }
}

/// A PostgreSQL database that has a journal, or is to have one.
#[derive(Clone)]
pub struct Database {
    pub(crate) lease: Duration,
    /// Each as the URL names it, with its settings.
    hosts: Vec<(String, Config)>,
    password_file: Option<PathBuf>,
    roots: Roots,
}

impl Database {
    /// Connects to the one server that takes writes. All are asked, since a primary that was replaced may
    /// come back as one, and ledgers that chose differently would fork the log.
    pub(super) fn connect(&self) -> Result<Session, Error> {
        let read = || {
            let password = self.password_file.as_deref().map(files::read_password).transpose()?;
            anyhow::Ok((password, MakeRustlsConnect::new(self.roots.for_tls()?)))
        };
        let (password, tls) = read().map_err(|error| Error::unfit(format!("{error:#}")))?;
        let runtime = Handle::current();
        let open = |config: &Config| {
            let mut config = config.clone();
            password.as_ref().map(|it| config.password(it));
            let session = Session::open(runtime.clone(), &config, tls.clone())?;
            // Two names may lead to one server.
            let started = session.read("SELECT pg_postmaster_start_time()", &[])?[0].get(0);
            Ok::<(Session, std::time::SystemTime), Error>((session, started))
        };
        let (mut writable, failed): (Vec<_>, Vec<_>) = thread::scope(|scope| {
            let asking =
                self.hosts.iter().map(|(name, it)| (name, scope.spawn(|| open(it)))).collect_vec();
            let answers = asking.into_iter().map(|(name, asked)| {
                let answer = asked.join().expect("connecting does not panic");
                answer.map(|it| (name, it)).map_err(|it| (name, it))
            });
            answers.partition_result()
        });
        if !writable.iter().map(|(_, (_, started))| started).all_equal() {
            let names = writable.iter().map(|(name, _)| name).join(" and ");
            return Err(Error::passing(format!(
                "both {names} take writes; shut down the old primary"
            )));
        }
        writable.pop().map(|(_, (session, _))| session).ok_or_else(|| Error::Database {
            cause: failed
                .iter()
                .map(|(name, error)| format!("{name}: {}", error.cause()))
                .join("; "),
            may_pass: failed
                .iter()
                .all(|(_, it)| !matches!(it, Error::Database { may_pass: false, .. })),
        })
    }
}

fn parse(url: &str) -> Result<Vec<(String, Config)>> {
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
    let rest = rest.context("it is not a postgres:// URL")?;
    ensure!(!url.contains("sslrootcert="), "in place of sslrootcert, pass --journal-ca-file");
    // The rest of a password with a bare @ or & in it would be looked up as a host, or shown as an option.
    ensure!(url.matches('@').count() <= 1, "write an @ in a name or a password as %40");
    ensure!(!url.contains("password="), "in place of password=, pass --journal-password-file");
    let (user, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
    let (hosts, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let each = |host: &str| {
        let name = if host.is_empty() { "its host" } else { host };
        Ok((name.to_owned(), parse_one(&format!("postgres://{user}{host}{rest}"))?))
    };
    hosts.split(',').map(each).collect()
}

fn parse_one(url: &str) -> Result<Config> {
    // Whenever there is TLS, the certificate and its name are checked.
    let url = url.replace("sslmode=verify-full", "sslmode=require");
    let url = url.replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = url.parse().map_err(|error| anyhow!(cause(&error)))?;
    let is_near = match config.get_hosts() {
        [Host::Unix(_)] => true,
        [Host::Tcp(name)] => is_loopback(name),
        _ => bail!("name its hosts before the /, with commas between them"),
    };
    if config.get_ssl_mode() == SslMode::Prefer {
        let is_near = is_near && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(if is_near { SslMode::Disable } else { SslMode::Require });
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(EACH_HOST);
    }
    if config.get_application_name().is_none() {
        config.application_name("plimsoll-ledger");
    }
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_only_an_explicit_choice_goes_without_tls() {
        for (url, mode) in [
            ("postgres://u@db.example.org/log", SslMode::Require),
            ("postgres://u@db.example.org/log?sslmode=prefer", SslMode::Require),
            ("postgres://u@localhost,db.example.org/log", SslMode::Require),
            ("postgres://u@localhost/log?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://u@db.example.org/log?sslmode=disable", SslMode::Disable),
            ("postgresql://u@[::1]:5433,127.0.0.1/log", SslMode::Disable),
            ("postgres:///log?host=/run/postgresql", SslMode::Disable),
            ("postgres://u@localhost/log?sslmode=verify-full", SslMode::Require),
        ] {
            assert_eq!(parse(url).unwrap().last().unwrap().1.get_ssl_mode(), mode, "{url}");
        }
    }
}
