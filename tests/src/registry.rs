//! A ledger, any replicas of it, and its validators, as processes on loopback.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use plimsoll_proto::v1::{ValidateRequest, registry_client::RegistryClient};
use plimsoll_tlog::{Checkpoint, Entry, Hash, Leaf, LogKey, Proof};
use tempfile::TempDir;
use tonic::{Code, transport::Channel};

use crate::{
    Postgres, Process, Ran,
    documents::{key, seal, signed},
    program,
    programs::command,
};

/// A gRPC client.
pub type Client = RegistryClient<Channel>;

/// Where a log has its journal.
#[derive(Debug, Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "their names say it")]
pub enum Backend {
    File,
    Postgres,
}

/// Makes two tests of each `async fn(Backend)`: one in `file`, and one in `postgres` that is ignored by
/// default.
#[macro_export]
macro_rules! on_both_backends {
    ($($name:ident),+ $(,)?) => {
        mod file {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $name() {
                super::$name($crate::Backend::File).await;
            })+
        }
        mod postgres {
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL"]
            async fn $name() {
                super::$name($crate::Backend::Postgres).await;
            })+
        }
    };
}

/// A new log, served by one ledger and some validators.
pub struct Registry {
    /// The validators.
    pub validators: Vec<Process>,
    /// The ledger.
    pub ledger: Process,
    /// Any more ledgers, with their data in `data-1/` and so on.
    pub replicas: Vec<Process>,
    /// The server that has the journal, if one was started for it.
    pub database: Option<Postgres>,
    /// The log's public key.
    pub log_key: LogKey,
    /// Holds `data/`, `secrets/` and the services' logs.
    pub folder: TempDir,
    log_level: &'static str,
}

impl Registry {
    /// Starts the services at their default log level.
    pub fn start(validators: usize) -> Self {
        Self::logging(validators, "info")
    }

    /// Starts the services with `PLIMSOLL_LOG` set to `log_level`.
    pub fn logging(validators: usize, log_level: &'static str) -> Self {
        Self::init(tempfile::tempdir().unwrap(), validators, log_level)
    }

    /// The same, on either back end.
    pub fn backed_by(backend: Backend, validators: usize) -> Self {
        if backend == Backend::File {
            Self::start(validators)
        } else {
            Self::on_postgres(1, validators)
        }
    }

    /// With its journal in a new server.
    pub fn on_postgres(ledgers: usize, validators: usize) -> Self {
        let database = Postgres::start();
        let registry = Self::replicated(&database.url(), ledgers, validators);
        Self { database: Some(database), ..registry }
    }

    /// With its journal at `url`, which the file `journal.url` keeps for every command.
    pub fn replicated(url: &str, ledgers: usize, validators: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("journal.url"), url).unwrap();
        let mut registry = Self::init(folder, 0, "info");
        for number in 1..ledgers {
            registry.replicas.push(registry.start_ledger(number, "127.0.0.1:0", &[]).unwrap());
        }
        (0..validators).for_each(|_| registry.add_validator("secrets/validator.token"));
        registry.leader();
        registry
    }

    /// Every ledger, by its number.
    pub fn ledgers(&self) -> impl Iterator<Item = &Process> {
        std::iter::once(&self.ledger).chain(&self.replicas)
    }

    /// One of them.
    pub fn ledger_mut(&mut self, number: usize) -> &mut Process {
        number.checked_sub(1).map_or(&mut self.ledger, |it| &mut self.replicas[it])
    }

    /// A ledger's data directory.
    pub fn data_of(&self, number: usize) -> PathBuf {
        self.path(&numbered("data", number))
    }

    /// The number of the replica that last began to lead. It waits for one to have.
    pub fn leader(&self) -> usize {
        for _ in 0..6000 {
            let began = self.ledgers().enumerate().filter_map(|(number, ledger)| {
                Some((
                    ledger.log().lines().rfind(|it| it.contains(": leading "))?.to_owned(),
                    number,
                ))
            });
            // Each line begins with its time.
            if let Some((_, number)) = began.max() {
                return number;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("no ledger leads:\n{}", self.ledger.log());
    }

    /// Starts a ledger again at its old address. The error is its log.
    pub fn restart_replica(&mut self, number: usize) -> Result<(), String> {
        self.restart_under(number, &[])
    }

    /// The same, as the arguments of a command that takes its place, such as `env`.
    pub fn restart_under(&mut self, number: usize, wrapper: &[&str]) -> Result<(), String> {
        self.ledger_mut(number).kill();
        let address = self.ledger_mut(number).address.clone();
        *self.ledger_mut(number) = self.start_ledger(number, &address, wrapper)?;
        Ok(())
    }

    fn start_ledger(
        &self,
        number: usize,
        address: &str,
        wrapper: &[&str],
    ) -> Result<Process, String> {
        let mut serve = self.ledger_command_under(wrapper, &["serve", "--listen", address]);
        serve.env("PLIMSOLL_DATA", numbered("data", number));
        Process::start(&mut serve, self.path(&(numbered("ledger", number) + ".log")))
    }

    fn urls(&self) -> String {
        self.ledgers().map(Process::url).collect::<Vec<_>>().join(",")
    }

    /// With one validator, and its data directory on `volume`.
    pub fn on(volume: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(volume, folder.path().join("data")).unwrap();
        Self::init(folder, 1, "info")
    }

    fn init(folder: TempDir, validators: usize, log_level: &'static str) -> Self {
        let init =
            ledger_command(&folder, log_level, &[], &["init", "--origin", "example.org/test"])
                .output()
                .unwrap();
        let log_key = String::from_utf8(init.stdout).unwrap().trim().parse().unwrap();
        Self::serve(folder, log_key, validators, log_level)
    }

    fn serve(folder: TempDir, log_key: LogKey, validators: usize, log_level: &'static str) -> Self {
        let mut serve =
            ledger_command(&folder, log_level, &[], &["serve", "--listen", "127.0.0.1:0"]);
        let ledger = Process::start(&mut serve, folder.path().join("ledger.log")).unwrap();
        let mut registry = Self {
            validators: Vec::new(),
            ledger,
            replicas: Vec::new(),
            database: None,
            log_key,
            folder,
            log_level,
        };
        for _ in 0..validators {
            registry.add_validator("secrets/validator.token");
        }
        registry
    }

    /// Starts one more validator, with the token in `token`.
    pub fn add_validator(&mut self, token: &str) {
        self.add_validator_of(&self.urls(), token);
    }

    /// The same, with another way to the ledger.
    pub fn add_validator_of(&mut self, ledger: &str, token: &str) {
        let arguments = ["--listen", "127.0.0.1:0", "--ledger", ledger, "--ledger-token", token];
        self.validators.push(self.validator(self.validators.len(), &arguments));
    }

    /// Starts every validator again at its old address, so that none remembers a checkpoint.
    pub fn restart_validators(&mut self) {
        self.restart_validators_with(&[]);
    }

    /// The same, with more arguments.
    pub fn restart_validators_with(&mut self, more: &[&str]) {
        self.validators.iter_mut().for_each(Process::kill);
        for number in 0..self.validators.len() {
            let arguments = [
                "--listen",
                &self.validators[number].address,
                "--ledger-token",
                "secrets/validator.token",
            ];
            self.validators[number] = self.validator(number, &[&arguments, more].concat());
        }
    }

    fn validator(&self, number: usize, arguments: &[&str]) -> Process {
        let mut command = command(&program("plimsoll-validator"));
        command.current_dir(&self.folder).env("PLIMSOLL_LOG", self.log_level).args(arguments);
        command.env("PLIMSOLL_LEDGER", self.urls());
        Process::start(&mut command, self.path(&format!("validator-{number}.log"))).unwrap()
    }

    /// Waits until the first validator gets answers from the ledger's writer.
    pub async fn await_serving(&self) {
        let request = signed(&seal("only asking"), &key(1));
        let request =
            ValidateRequest { signed_json: request.signed_json, public_key: request.public_key };
        for _ in 0..6000 {
            match self.client(0).validate(request.clone()).await {
                Err(status) if status.code() == Code::Unavailable => {}
                answer => return drop(answer.unwrap()),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("the ledger does not serve:\n{}", self.ledger.log());
    }

    /// Runs `plimsoll-ledger` with the words of `line`.
    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.ledger_command(&line.split(' ').collect::<Vec<_>>()))
    }

    /// Asserts that it succeeds, and returns what it printed.
    #[track_caller]
    pub fn done(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, 0, "{line}\n{}", ran.stderr);
        ran.stdout
    }

    /// Asserts that it fails, with a message that holds `cause`.
    #[track_caller]
    pub fn refused(&self, line: &str, cause: &str) {
        let ran = self.run(line);
        assert!(ran.code == 1 && ran.stderr.contains(cause), "{line}: no {cause} in {ran:?}");
    }

    /// `plimsoll-ledger` with these arguments, on this log's directories.
    pub fn ledger_command(&self, arguments: &[&str]) -> Command {
        self.ledger_command_under(&[], arguments)
    }

    /// The same, as the arguments of another command.
    pub fn ledger_command_under(&self, wrapper: &[&str], arguments: &[&str]) -> Command {
        ledger_command(&self.folder, self.log_level, wrapper, arguments)
    }

    /// Starts the ledger again at its old address. The error is its log.
    pub fn restart_ledger(&mut self) -> Result<(), String> {
        self.restart_ledger_under(&[])
    }

    /// The same, as the arguments of a command that takes its place, such as `env`.
    pub fn restart_ledger_under(&mut self, wrapper: &[&str]) -> Result<(), String> {
        self.restart_under(0, wrapper)?;
        // A replica listens once while it waits for the lease, and again when it has it.
        if self.database.is_some() {
            self.ledger.await_unless_ended("listening", 2)?;
        }
        Ok(())
    }

    /// Starts the ledger again with its clock set, as `faketime` takes it. That command itself would
    /// stay as its parent, and so take the kills.
    pub fn restart_ledger_at(&mut self, time: &str) {
        let library =
            Ran::of(Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]));
        let (preload, time) =
            (format!("LD_PRELOAD={}", library.stdout.trim()), format!("FAKETIME={time}"));
        self.restart_ledger_under(&["env", &preload, &time, "FAKETIME_DONT_FAKE_MONOTONIC=1"])
            .unwrap();
    }

    /// Starts the ledger again, and from now on it asks the witnesses of `policy`.
    pub fn ask_witnesses(&mut self, policy: &str) {
        fs::write(self.path("witnesses"), policy).unwrap();
        self.restart_ledger().unwrap();
    }

    /// Does what only a dishonest operator would: makes a halted log forget why, and go on.
    pub async fn defy_the_halt(&mut self) {
        self.ledger.kill();
        fs::remove_dir_all(self.path("data/halted")).unwrap();
        fs::remove_file(self.path("witnesses")).ok();
        self.restart_validators();
        self.restart_ledger().unwrap();
        self.await_serving().await;
    }

    /// Another registry with the same key, which goes on from this one's log as it is now.
    #[must_use]
    pub fn twin(&self) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("data")).unwrap();
        fs::create_dir_all(folder.path().join("secrets")).unwrap();
        for name in ["data/journal", "secrets/log.key", "secrets/validator.token"] {
            fs::copy(self.path(name), folder.path().join(name)).unwrap();
        }
        let identity = if self.database.is_some() { "data/replica.json" } else { "data/log.json" };
        fs::copy(self.path(identity), folder.path().join("data/log.json")).unwrap();
        Self::serve(folder, self.log_key.clone(), 1, self.log_level)
    }

    /// A client of one validator.
    pub fn client(&self, validator: usize) -> Client {
        RegistryClient::new(self.validators[validator].channel())
    }

    /// A path inside [`Self::folder`].
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// What a ledger's file is called. The first one's has no number.
fn numbered(name: &str, number: usize) -> String {
    if number == 0 { name.to_owned() } else { format!("{name}-{number}") }
}

fn ledger_command(
    folder: &TempDir,
    log_level: &str,
    wrapper: &[&str],
    arguments: &[&str],
) -> Command {
    let words: Vec<_> =
        wrapper.iter().map(PathBuf::from).chain([program("plimsoll-ledger")]).collect();
    let mut command = command(&words[0]);
    command.args(&words[1..]);
    command.current_dir(folder).env("PLIMSOLL_LOG", log_level).args(arguments);
    command.env("PLIMSOLL_DATA", "data").env("PLIMSOLL_SECRETS", "secrets");
    command.envs(
        folder.path().join("witnesses").exists().then_some(("PLIMSOLL_WITNESSES", "witnesses")),
    );
    let url = fs::read_to_string(folder.path().join("journal.url"));
    command.envs(url.ok().map(|url| ("PLIMSOLL_JOURNAL", url)));
    command
}

/// The entry in a reply, after checking its proof and the checkpoint's signature.
pub fn proven(log_key: &LogKey, index: u64, leaf: &[u8], proof: &[u8], checkpoint: &str) -> Entry {
    let head = Checkpoint::verify(checkpoint, std::slice::from_ref(log_key)).unwrap().head;
    head.check_inclusion(index, Hash::leaf(leaf), &Proof::from_bytes(proof).unwrap()).unwrap();
    let Leaf::Entry(entry) = Leaf::parse(leaf).unwrap() else { panic!("the reply proves a tally") };
    entry
}
