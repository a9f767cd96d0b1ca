//! `plimsoll-validator`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::Parser;
use plimsoll_service::{Listen, Logs, Remote, Roots, Token, monitor::Monitor, shutdown_on_signal};
use plimsoll_validator::AccessPolicy;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The front door of a Plimsoll registry. It keeps no state, so run as many as the load needs.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  plimsoll-validator --ledger-token secrets/validator.token"
)]
struct Options {
    /// Where to listen for clients
    #[arg(long, env = "PLIMSOLL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7470")]
    listen: SocketAddr,
    /// The ledger's address
    #[arg(
        long,
        env = "PLIMSOLL_LEDGER",
        value_name = "URL",
        default_value = "http://127.0.0.1:7471"
    )]
    ledger: String,
    /// The file validator.token, which `plimsoll-ledger init` wrote
    #[arg(long, env = "PLIMSOLL_LEDGER_TOKEN", hide_env_values = true, value_name = "FILE")]
    ledger_token: PathBuf,
    #[command(flatten)]
    roots: Roots,
    /// The tokens that may read and write, in TOML. It is read again when it changes
    #[arg(long, env = "PLIMSOLL_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    listener: Listen,
    #[command(flatten)]
    monitor: Monitor,
    #[command(flatten)]
    logs: Logs,
}

fn main() -> ExitCode {
    let Options { listen, ledger, ledger_token, roots, policy, listener, monitor, logs } =
        Options::parse();
    logs.run(async {
        monitor.start(&listener)?;
        let token = Some(Token::read(&ledger_token)?);
        let ledger =
            Remote::new(&ledger, &roots)?.with_token(token, listener.allow_insecure_network)?;
        let policy = policy.as_deref().map(AccessPolicy::follow).transpose()?;
        let listener = listener.bind(listen, policy.is_some())?;
        let validator = plimsoll_validator::start(ledger.connect()?, policy, shutdown_on_signal()?);
        validator.await.serve(&listener).await
    })
}
