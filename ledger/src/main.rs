//! `plimsoll-ledger`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use plimsoll_ledger::{
    Data, DatabaseOptions, Directories, LedgerPolicy, Settings,
    tools::{self, Source},
};
use plimsoll_service::{
    Completions, Listen, Logs, Roots, files::read_policy, monitor::Monitor, shutdown_on_signal,
};
use plimsoll_tlog::Policy;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The one writer of a Plimsoll log. Only validators talk to it.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  plimsoll-ledger serve --data data --secrets secrets")]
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
        #[command(flatten)]
        journal: DatabaseOptions,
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
        #[command(flatten)]
        journal: DatabaseOptions,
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
    /// Reads the whole journal of a data directory, a backup or the database, also while it is served
    #[command(after_help = "Example:\n  plimsoll-ledger fsck --data data")]
    Fsck {
        #[command(flatten)]
        sources: Sources,
        /// Also demand that the log contains this checkpoint, or that of this receipt. May be repeated
        #[arg(long, env = "PLIMSOLL_CHECKPOINT", value_name = "FILE")]
        checkpoint: Vec<PathBuf>,
    },
    /// Checks and copies the log, also while it is served. The secrets are not copied
    #[command(after_help = "Example:\n  plimsoll-ledger backup --data data --to backup")]
    Backup {
        #[command(flatten)]
        sources: Sources,
        /// A new folder, or an earlier backup to bring up to date
        #[arg(long, env = "PLIMSOLL_BACKUP", value_name = "DIR")]
        to: PathBuf,
    },
    /// Makes a data directory, and with --journal the database too, from a backup, a mirror or both. It is read-only unless it reaches the checkpoint
    #[command(
        after_help = "Example:\n  plimsoll-ledger restore --data data --secrets secrets --from backup --mirror copy --checkpoint newest"
    )]
    Restore {
        #[command(flatten)]
        directories: Directories,
        #[command(flatten)]
        journal: DatabaseOptions,
        /// A backup, for a data directory that is still empty
        #[arg(long, env = "PLIMSOLL_BACKUP", value_name = "DIR")]
        from: Option<PathBuf>,
        /// The folder or URL of a mirror, from which to take what is missing
        #[arg(
            long,
            env = "PLIMSOLL_MIRROR",
            value_name = "MIRROR",
            required_unless_present_any = ["from", "journal"]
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
        journal: DatabaseOptions,
        #[command(flatten)]
        witnesses: Witnesses,
        /// Others may have the old key: log that, and never sign with it again
        #[arg(long)]
        leaked: bool,
    },
    Completions(Completions),
}

/// Where to read the log.
#[derive(Args)]
struct Sources {
    /// The data directory
    #[arg(long, env = "PLIMSOLL_DATA", value_name = "DIR", required_unless_present = "journal")]
    data: Option<PathBuf>,
    #[command(flatten)]
    database: DatabaseOptions,
}

impl Sources {
    /// Those that are named, the database last. One on the command line sets aside one in a variable.
    fn chosen(self, matches: &ArgMatches) -> anyhow::Result<Vec<Source>> {
        let (_, matches) = matches.subcommand().expect("there is a command");
        let [data, journal] = ["data", "journal"].map(|id| matches.value_source(id));
        let folder =
            self.data.filter(|_| data >= journal).map(|folder| Source::Folder(Data { folder }));
        let database = self.database.database()?.filter(|_| journal >= data);
        Ok(folder.into_iter().chain(database.map(|it| Source::Database(it.into()))).collect())
    }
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
    let matches = Cli::command().get_matches();
    let Cli { command, logs } = Cli::from_arg_matches(&matches).unwrap_or_else(|it| it.exit());
    logs.run(async {
        let outcome = match command {
            Command::Serve {
                directories,
                journal,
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
                let database = journal.database()?;
                return plimsoll_ledger::serve(
                    &directories,
                    database.as_ref(),
                    &settings,
                    &listener,
                    &shutdown,
                )
                .await;
            }
            Command::Init { directories, journal, origin, supplied_secrets } => {
                let init =
                    if supplied_secrets { Directories::init_supplied } else { Directories::init };
                init(&directories, &origin, journal.database()?.as_ref())?.to_string()
            }
            Command::Completions(shell) => shell.script(Cli::command()),
            Command::ShowKey { directories } => directories.public_key()?.to_string(),
            Command::Fsck { sources, checkpoint } => {
                for source in sources.chosen(&matches)? {
                    println!("{}", tools::fsck(&source, &checkpoint)?);
                }
                return Ok(());
            }
            Command::Backup { sources, to } => {
                tools::backup(sources.chosen(&matches)?.last().expect("one is required"), &to)?
            }
            Command::Restore { directories, journal, from, mirror, roots, checkpoint } => {
                tools::restore(
                    &directories,
                    journal.database()?.as_ref(),
                    from.as_deref(),
                    mirror.as_deref(),
                    &roots,
                    &checkpoint,
                )?
            }
            Command::RotateKey { directories, journal, witnesses, leaked } => tools::rotate_key(
                &directories,
                journal.database()?.as_ref(),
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
