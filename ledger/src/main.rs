//! `plimsoll-ledger`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::Parser;
use plimsoll_ledger::{Directories, Ledger};
use plimsoll_service::{Listen, files::read_policy, run_service, shutdown_on_signal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The one writer of a Plimsoll log. Only validators talk to it.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Makes a new log with a new key, and prints the key that verifiers need
    #[command(
        after_help = "Example:\n  plimsoll-ledger init --data data --secrets secrets --origin example.org/plimsoll"
    )]
    Init {
        #[command(flatten)]
        directories: Directories,
        /// The log's name, unique to it: by convention its URL without the scheme
        #[arg(long, env = "PLIMSOLL_ORIGIN", value_name = "NAME")]
        origin: String,
    },
    /// Recovers the log and serves it
    #[command(after_help = "Example:\n  plimsoll-ledger serve --data data --secrets secrets")]
    Serve {
        #[command(flatten)]
        directories: Directories,
        /// Where to listen for validators
        #[arg(
            long,
            env = "PLIMSOLL_LISTEN",
            value_name = "ADDR",
            default_value = "127.0.0.1:7471"
        )]
        listen: SocketAddr,
        /// A trust policy, whose witnesses are asked to cosign
        #[arg(long, env = "PLIMSOLL_WITNESSES", value_name = "FILE")]
        witnesses: Option<PathBuf>,
        #[command(flatten)]
        options: Listen,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    run_service(async {
        match command {
            Command::Init { directories, origin } => println!("{}", directories.init(&origin)?),
            Command::Serve { directories, listen, witnesses, options } => {
                let policy = witnesses.as_deref().map(read_policy).transpose()?;
                let incoming = options.bind(listen)?;
                let (ledger, service) =
                    Ledger::start(&directories, policy, shutdown_on_signal()?).await?;
                let served = service.serve(incoming).await;
                ledger.stop().await.and(served)?;
            }
        }
        Ok(())
    })
}
