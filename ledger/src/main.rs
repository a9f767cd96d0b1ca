//! `plimsoll-ledger`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use plimsoll_ledger::{Data, Directories, LedgerPolicy, Settings, tools};
use plimsoll_service::{
    Listen, Logs, Roots, files::read_policy, monitor::Monitor, shutdown_on_signal,
};
use plimsoll_tlog::Policy;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The one writer of a Plimsoll log. Only validators talk to it.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: Logs,
}

#[derive(Subcommand)]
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
        /// Use the log.key and validator.token that are in the secrets. That key must never have had a log
        #[arg(long, env = "PLIMSOLL_SUPPLIED_SECRETS", value_parser = clap::builder::BoolishValueParser::new())]
        supplied_secrets: bool,
    },
    /// Prints the key that verifiers need, also while the log is served
    #[command(after_help = "Example:\n  plimsoll-ledger show-key --data data --secrets secrets")]
    ShowKey {
        #[command(flatten)]
        directories: Directories,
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
        #[command(flatten)]
        witnesses: Witnesses,
        /// Refuse writes that would leave less of the data volume free [default: 5% of it, from 16 to 256]
        #[arg(long, env = "PLIMSOLL_MIN_FREE", value_name = "MIB")]
        min_free: Option<u32>,
        /// The teams and their keys, in TOML. It is read again when it changes
        #[arg(long, env = "PLIMSOLL_POLICY", value_name = "FILE")]
        policy: Option<PathBuf>,
        #[command(flatten)]
        options: Listen,
        #[command(flatten)]
        monitor: Monitor,
    },
    /// Reads the whole journal of a data directory or a backup, also while it is served
    #[command(after_help = "Example:\n  plimsoll-ledger fsck --data data")]
    Fsck {
        #[command(flatten)]
        data: Data,
        /// Also demand that the log contains this checkpoint, or that of this receipt. May be repeated
        #[arg(long, env = "PLIMSOLL_CHECKPOINT", value_name = "FILE")]
        checkpoint: Vec<PathBuf>,
    },
    /// Checks and copies the log, also while it is served. The secrets are not copied
    #[command(after_help = "Example:\n  plimsoll-ledger backup --data data --to backup")]
    Backup {
        #[command(flatten)]
        data: Data,
        /// A new folder, or an earlier backup to bring up to date
        #[arg(long, env = "PLIMSOLL_BACKUP", value_name = "DIR")]
        to: PathBuf,
    },
    /// Makes a data directory from a backup, a mirror or both. It is read-only unless it reaches the checkpoint
    #[command(
        after_help = "Example:\n  plimsoll-ledger restore --data data --secrets secrets --from backup --mirror copy --checkpoint newest"
    )]
    Restore {
        #[command(flatten)]
        directories: Directories,
        /// A backup, for a data directory that is still empty
        #[arg(long, env = "PLIMSOLL_BACKUP", value_name = "DIR")]
        from: Option<PathBuf>,
        /// The folder or URL of a mirror, from which to take what is missing
        #[arg(
            long,
            env = "PLIMSOLL_MIRROR",
            value_name = "MIRROR",
            required_unless_present = "from"
        )]
        mirror: Option<String>,
        #[command(flatten)]
        roots: Roots,
        /// The newest checkpoint that anyone is known to have, or a receipt with it. May be repeated
        #[arg(long, env = "PLIMSOLL_CHECKPOINT", value_name = "FILE", required = true)]
        checkpoint: Vec<PathBuf>,
    },
    /// Logs a change to a new key while the ledger is stopped, and prints the key that verifiers need
    #[command(after_help = "Example:\n  plimsoll-ledger rotate-key --data data --secrets secrets")]
    RotateKey {
        #[command(flatten)]
        directories: Directories,
        #[command(flatten)]
        witnesses: Witnesses,
        /// Others may have the old key: log that, and never sign with it again
        #[arg(long)]
        leaked: bool,
    },
}

#[derive(Args)]
struct Witnesses {
    /// A trust policy, with the witnesses that cosign this log
    #[arg(long, env = "PLIMSOLL_WITNESSES", value_name = "FILE")]
    witnesses: Option<PathBuf>,
    #[command(flatten)]
    roots: Roots,
}

impl Witnesses {
    fn policy(&self) -> anyhow::Result<Option<Policy>> {
        self.witnesses.as_deref().map(read_policy).transpose()
    }
}

fn main() -> ExitCode {
    let Cli { command, logs } = Cli::parse();
    logs.run(async {
        let outcome = match command {
            Command::Serve {
                directories,
                listen,
                witnesses,
                min_free,
                policy,
                options,
                monitor,
            } => {
                monitor.start(&options)?;
                let settings = Settings {
                    witnesses: witnesses.policy()?,
                    roots: witnesses.roots,
                    policy: policy.as_deref().map(LedgerPolicy::follow).transpose()?,
                    min_free: min_free.map(|mib| u64::from(mib) << 20),
                    is_brief: false,
                };
                let (listener, shutdown) =
                    (options.bind(listen, policy.is_some())?, shutdown_on_signal()?);
                return plimsoll_ledger::serve(&directories, &settings, &listener, &shutdown).await;
            }
            Command::Init { directories, origin, supplied_secrets: true } => {
                directories.init_supplied(&origin)?.to_string()
            }
            Command::Init { directories, origin, .. } => directories.init(&origin)?.to_string(),
            Command::ShowKey { directories } => directories.public_key()?.to_string(),
            Command::Fsck { data, checkpoint } => tools::fsck(&data, &checkpoint)?,
            Command::Backup { data, to } => tools::backup(&data, &to)?,
            Command::Restore { directories, from, mirror, roots, checkpoint } => tools::restore(
                &directories,
                from.as_deref(),
                mirror.as_deref(),
                &roots,
                &checkpoint,
            )?,
            Command::RotateKey { directories, witnesses, leaked } => tools::rotate_key(
                &directories,
                witnesses.policy()?.as_ref(),
                &witnesses.roots,
                leaked,
            )?
            .to_string(),
        };
        println!("{outcome}");
        Ok(())
    })
}
