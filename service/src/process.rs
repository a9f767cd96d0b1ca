//! The life of a service's process.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

/// Sends this process's logs to stderr, filtered by `PLIMSOLL_LOG`.
pub fn log_to_stderr() {
    let filter =
        EnvFilter::try_from_env("PLIMSOLL_LOG").unwrap_or_else(|_| "info,sled=warn".into());
    let colour = io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(colour)
        .init();
}

/// Runs a service's `main`, and logs its failure.
pub fn run_service(main: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    log_to_stderr();
    let run = |runtime: tokio::runtime::Runtime| {
        let outcome = runtime.block_on(main);
        // A call to a witness that hangs is not worth waiting for.
        runtime.shutdown_background();
        outcome
    };
    match tokio::runtime::Runtime::new().map_err(Into::into).and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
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
        token.cancel();
    });
    Ok(shutdown)
}
