//! `plimsoll-validator`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::{Args, Command, CommandFactory, FromArgMatches, Parser};
use plimsoll_proto::v1::ledger_server::SERVICE_NAME;
use plimsoll_service::{
    Completions, Listen, Logs, Remote, Roots, Token, connect_to_leader, monitor::Monitor,
    shutdown_on_signal,
};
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
    /// The ledger's address. With replicas, give that of each: repeat this, or put commas between them
    #[arg(
        long,
        env = "PLIMSOLL_LEDGER",
        value_name = "URL",
        value_delimiter = ',',
        default_value = "http://127.0.0.1:7471"
    )]
    ledger: Vec<String>,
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
    let program = Options::command()
        .subcommand(Completions::augment_args(Command::new("completions")))
        .subcommand_negates_reqs(true);
    let matches = program.clone().get_matches();
    if let Some((_, matches)) = matches.subcommand() {
        print!(
            "{}",
            Completions::from_arg_matches(matches).unwrap_or_else(|it| it.exit()).script(program)
        );
        return ExitCode::SUCCESS;
    }
    let Options { listen, ledger, ledger_token, roots, policy, listener, monitor, logs } =
        Options::from_arg_matches(&matches).unwrap_or_else(|it| it.exit());
    logs.run(async {
        monitor.start(&listener)?;
        let token = Some(Token::read(&ledger_token)?);
        let ledgers = ledger.iter().map(|url| {
            Remote::new(url.trim(), &roots)?
                .with_token(token.clone(), listener.allow_insecure_network)
        });
        let ledger = connect_to_leader(ledgers.collect::<Result<_, _>>()?, SERVICE_NAME)?;
        let policy = policy.as_deref().map(AccessPolicy::follow).transpose()?;
        let listener = listener.bind(listen, policy.is_some())?;
        let validator = plimsoll_validator::start(ledger, policy, shutdown_on_signal()?);
        validator.await.serve(&listener).await
    })
}
