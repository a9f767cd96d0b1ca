//! Where the database is, and how to be let in. No message repeats the URL, which may hold a password.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll_service::{Roots, files};
use tokio_postgres::{
    Config,
    config::{Host, LoadBalanceHosts, SslMode, TargetSessionAttrs},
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
}

impl DatabaseOptions {
    /// The database, if one is named.
    pub fn database(self) -> Result<Option<Database>> {
        let Some(url) = self.journal else { return Ok(None) };
        Ok(Some(Database {
            config: parse(url.trim()).context("--journal")?,
            password_file: self.journal_password_file,
            roots: Roots { ca_file: self.journal_ca_file },
        }))
    }
}

/// A PostgreSQL database that has a journal, or is to have one.
#[derive(Clone)]
pub struct Database {
    config: Config,
    password_file: Option<PathBuf>,
    roots: Roots,
}

impl Database {
    pub(super) fn connect(&self) -> Result<Session, Error> {
        let read = || {
            let mut config = self.config.clone();
            if let Some(path) = &self.password_file {
                config.password(files::read_password(path)?);
            }
            anyhow::Ok((config, MakeRustlsConnect::new(self.roots.for_tls()?)))
        };
        let (config, tls) = read().map_err(|error| Error::unfit(format!("{error:#}")))?;
        Session::open(&config, tls)
    }
}

fn parse(url: &str) -> Result<Config> {
    ensure!(
        url.starts_with("postgres://") || url.starts_with("postgresql://"),
        "it is not a postgres:// URL"
    );
    ensure!(!url.contains("sslrootcert="), "in place of sslrootcert, pass --journal-ca-file");
    // The rest of such a password would be taken for a host, and sent to the name server.
    ensure!(url.matches('@').count() <= 1, "write an @ in a name or a password as %40");
    // Whenever there is TLS, the certificate and its name are checked.
    let url = url.replace("sslmode=verify-full", "sslmode=require");
    let url = url.replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = url.parse().map_err(|error| anyhow!(cause(&error)))?;
    let is_near = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        Host::Unix(_) => true,
    };
    if config.get_hosts().is_empty() {
        bail!("it names no host");
    } else if config.get_ssl_mode() == SslMode::Prefer {
        let are_near = config.get_hosts().iter().all(is_near)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(if are_near { SslMode::Disable } else { SslMode::Require });
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(EACH_HOST);
    }
    if config.get_application_name().is_none() {
        config.application_name("plimsoll-ledger");
    }
    // In a fixed order, a host that has frozen would always be asked before its successor.
    config.load_balance_hosts(LoadBalanceHosts::Random);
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
            assert_eq!(parse(url).unwrap().get_ssl_mode(), mode, "{url}");
        }
    }
}
