//! The life of a service's process.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::logs::{self, Lines};

/// How a service writes its logs, which go to stderr and are filtered by `PLIMSOLL_LOG`.
#[derive(Debug, Clone, clap::Args)]
pub struct Logs {
    /// How to write logs
    #[arg(long, global = true, env = "PLIMSOLL_LOG_FORMAT", value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
}

impl Logs {
    /// Starts to write them.
    pub fn start(&self) {
        self.write_to(Lines { may_hold: false });
    }

    fn write_to(&self, lines: Lines) {
        let filter =
            EnvFilter::try_from_env("PLIMSOLL_LOG").unwrap_or_else(|_| "info,sled=warn".into());
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(lines);
        if self.log_format == "json" {
            logs.json().flatten_event(true).with_span_list(false).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        } else {
            logs.with_ansi(io::stderr().is_terminal()).init();
        }
    }

    /// Runs a service's `main`, and logs its failure.
    pub fn run(&self, main: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
        self.write_to(Lines { may_hold: true });
        let run = |runtime: tokio::runtime::Runtime| {
            let outcome = runtime.block_on(main);
            // A call to a witness that hangs is not worth waiting for.
            runtime.shutdown_background();
            logs::flush();
            outcome
        };
        let runtime = Builder::new_multi_thread().enable_all().on_thread_park(logs::flush).build();
        match runtime.map_err(Into::into).and_then(run) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                tracing::error!("{error:#}");
                ExitCode::FAILURE
            }
        }
    }
}

/// A token that is cancelled by SIGTERM or SIGINT.
pub fn shutdown_on_signal() -> io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let token = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        crate::monitor::set_ready(false);
        token.cancel();
    });
    Ok(shutdown)
}
