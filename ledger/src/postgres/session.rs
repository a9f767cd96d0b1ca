//! One connection, driven by whichever thread is waiting for it.

use std::{
    collections::HashMap,
    error::Error as _,
    future::poll_fn,
    io,
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Poll, ready},
    time::{Duration, Instant},
};

use tokio::{runtime::Handle, task::block_in_place, time::timeout_at};
use tokio_postgres::{
    AsyncMessage, Client, Config, Connection, Row, Socket, Statement,
    error::{Severity, SqlState},
    tls::MakeTlsConnect,
    types::ToSql,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

/// How long a statement may take.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Session {
    runtime: Handle,
    /// After a failure, that failure.
    link: Mutex<Result<Link, String>>,
    /// No statement is waited for beyond this.
    deadline: Mutex<Option<Instant>>,
}

struct Link {
    client: Client,
    connection: Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>,
    prepared: HashMap<String, Statement>,
}

impl Session {
    pub(super) fn open(runtime: Handle, config: &Config, tls: MakeRustlsConnect) -> Result<Self> {
        // The timeout covers only the socket, and a server that has frozen still accepts one.
        let patience = config.get_connect_timeout().map_or(PATIENCE, |it| it.saturating_mul(2));
        let deadline = Instant::now() + patience.min(PATIENCE * 6);
        let (client, connection) = wait(&runtime, deadline, config.connect(tls))??;
        let link = Ok(Link { client, connection, prepared: HashMap::new() }).into();
        Ok(Self { runtime, link, deadline: None.into() })
    }

    pub(super) fn deadline(&self) -> MutexGuard<'_, Option<Instant>> {
        self.deadline.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn read(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.query(sql, parameters, false)
    }

    /// A commit that gives up waiting for its standby succeeds, with a warning. Here it fails.
    pub(super) fn write(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.query(sql, parameters, true)
    }

    /// Several statements with no parameters.
    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.run(true, async |client, _| client.batch_execute(sql).await)
    }

    fn query(&self, sql: &str, parameters: Parameters<'_>, is_write: bool) -> Result<Vec<Row>> {
        self.run(is_write, async |client, prepared| {
            if !prepared.contains_key(sql) {
                prepared.insert(sql.to_owned(), client.prepare(sql).await?);
            }
            client.query(&prepared[sql], parameters).await
        })
    }

    fn run<T>(
        &self,
        is_write: bool,
        work: impl AsyncFnOnce(
            &Client,
            &mut HashMap<String, Statement>,
        ) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let mut link = self.link.lock().unwrap_or_else(PoisonError::into_inner);
        let Link { client, connection, prepared } =
            link.as_mut().map_err(|cause| Error::passing(cause.clone()))?;
        // A statement's notices come before its end.
        let trouble = poll_fn(|context| {
            loop {
                return Poll::Ready(match ready!(connection.poll_message(context)) {
                    Some(Ok(AsyncMessage::Notice(notice)))
                        if is_write && notice.parsed_severity() == Some(Severity::Warning) =>
                    {
                        Error::passing(format!("a commit is in doubt: {}", notice.message()))
                    }
                    Some(Ok(_)) => continue,
                    Some(Err(error)) => error.into(),
                    None => Error::passing("the connection was closed"),
                });
            }
        });
        let deadline = self.deadline().unwrap_or_else(|| Instant::now() + PATIENCE);
        let outcome = wait(&self.runtime, deadline, async {
            tokio::select! {
                biased;
                done = work(client, prepared) => Ok(done?),
                trouble = trouble => Err(trouble),
            }
        });
        outcome.flatten().inspect_err(|error| {
            if !matches!(error, Error::DatabaseFull) {
                *link = Err(error.cause());
            }
        })
    }
}

fn wait<T>(runtime: &Handle, deadline: Instant, work: impl Future<Output = T>) -> Result<T> {
    block_in_place(|| runtime.block_on(async { timeout_at(deadline.into(), work).await }))
        .map_err(|_| Error::passing("it did not answer in time"))
}

/// The error's own text names only its kind.
pub(super) fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(said), _) => said.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.code() == Some(&SqlState::DISK_FULL)
            && error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error))
        {
            return Self::DatabaseFull;
        }
        let source = error.source().and_then(|it| it.downcast_ref::<io::Error>());
        let may_pass = match error.code() {
            // The connection, a conflict, resources, a lock, a shutdown.
            Some(state) => {
                ["08", "40", "53", "55", "57"].iter().any(|it| state.code().starts_with(it))
            }
            // To rustls, a certificate that it refuses is invalid data.
            None => {
                error.is_closed()
                    || source.is_some_and(|it| it.kind() != io::ErrorKind::InvalidData)
            }
        };
        Self::Database { cause: cause(&error), may_pass }
    }
}
