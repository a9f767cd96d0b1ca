//! `plimsoll-validator`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::Parser;
use plimsoll_service::{Listen, Token, endpoint, run_service, shutdown_on_signal};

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
    #[arg(long, env = "PLIMSOLL_LEDGER_TOKEN", value_name = "FILE")]
    ledger_token: PathBuf,
    #[command(flatten)]
    listener: Listen,
}

fn main() -> ExitCode {
    let options = Options::parse();
    run_service(async {
        let (ledger, token) =
            (endpoint(&options.ledger)?.connect_lazy(), Token::read(&options.ledger_token)?);
        let listener = options.listener.bind(options.listen)?;
        plimsoll_validator::start(ledger, token, shutdown_on_signal()?).await.serve(&listener).await
    })
}
