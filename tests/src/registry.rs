//! A ledger and its validators, as processes on loopback.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use plimsoll_proto::v1::registry_client::RegistryClient;
use plimsoll_tlog::{Checkpoint, Entry, Hash, Leaf, LogKey, Proof};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tonic::transport::{Channel, Endpoint};

use crate::{program, programs::command};

/// A gRPC client.
pub type Client = RegistryClient<Channel>;

/// A running service. It is killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
    /// Where it listens.
    pub address: String,
}

impl Process {
    /// Starts a service and waits until it listens. If it ends instead, the error is its log.
    pub fn start(command: &mut Command, log: PathBuf) -> Result<Self, String> {
        let file = File::create(&log).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        let (mut process, began) = (Self { child, log, address: String::new() }, Instant::now());
        loop {
            let (ended, log) = (process.child.try_wait().unwrap().is_some(), process.log());
            if let Some((address, _)) =
                log.split_once("listening address=").and_then(|(_, rest)| rest.split_once('\n'))
            {
                address.clone_into(&mut process.address);
                return Ok(process);
            } else if ended || began.elapsed() > Duration::from_mins(5) {
                return Err(log);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Its address as a URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A connection of its own to it.
    pub fn channel(&self) -> Channel {
        Endpoint::from_shared(self.url()).unwrap().connect_lazy()
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// Sends a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits until it has written `text`.
    pub fn await_log(&self, text: &str) {
        let began = Instant::now();
        while !self.log().contains(text) {
            assert!(
                began.elapsed() < Duration::from_mins(1),
                "never logged: {text}\n{}",
                self.log()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Sends SIGTERM and waits.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A new log, served by one ledger and some validators.
pub struct Registry {
    /// The validators.
    pub validators: Vec<Process>,
    /// The ledger.
    pub ledger: Process,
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
        let folder = tempfile::tempdir().unwrap();
        let init = ledger_command(&folder, log_level, &["init", "--origin", "example.org/test"])
            .output()
            .unwrap();
        let log_key = String::from_utf8(init.stdout).unwrap().trim().parse().unwrap();
        Self::serve(folder, log_key, validators, log_level)
    }

    fn serve(folder: TempDir, log_key: LogKey, validators: usize, log_level: &'static str) -> Self {
        let mut serve = ledger_command(&folder, log_level, &["serve", "--listen", "127.0.0.1:0"]);
        let ledger = Process::start(&mut serve, folder.path().join("ledger.log")).unwrap();
        let mut registry = Self { validators: Vec::new(), ledger, log_key, folder, log_level };
        for _ in 0..validators {
            registry.add_validator("secrets/validator.token");
        }
        registry
    }

    /// Starts one more validator, with the token in `token`.
    pub fn add_validator(&mut self, token: &str) {
        self.add_validator_of(&self.ledger.url(), token);
    }

    /// The same, with another way to the ledger.
    pub fn add_validator_of(&mut self, ledger: &str, token: &str) {
        let mut command = command(&program("plimsoll-validator"));
        command.current_dir(&self.folder).env("PLIMSOLL_LOG", self.log_level);
        command.args(["--listen", "127.0.0.1:0", "--ledger", ledger, "--ledger-token", token]);
        let log = self.path(&format!("validator-{}.log", self.validators.len()));
        self.validators.push(Process::start(&mut command, log).unwrap());
    }

    /// `plimsoll-ledger` with these arguments, on this log's directories.
    pub fn ledger_command(&self, arguments: &[&str]) -> Command {
        ledger_command(&self.folder, self.log_level, arguments)
    }

    /// Starts the ledger again at its old address. The error is its log.
    pub fn restart_ledger(&mut self) -> Result<(), String> {
        self.ledger.kill();
        let mut serve = self.ledger_command(&["serve", "--listen", &self.ledger.address]);
        self.ledger = Process::start(&mut serve, self.path("ledger.log"))?;
        Ok(())
    }

    /// Starts the ledger again, and from now on it asks the witnesses of `policy`.
    pub fn ask_witnesses(&mut self, policy: &str) {
        fs::write(self.path("witnesses"), policy).unwrap();
        self.restart_ledger().unwrap();
    }

    /// Another registry with the same key, which goes on from this one's log as it is now.
    #[must_use]
    pub fn twin(&self) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("data")).unwrap();
        fs::create_dir_all(folder.path().join("secrets")).unwrap();
        for name in ["data/journal", "data/log.json", "secrets/log.key", "secrets/validator.token"]
        {
            fs::copy(self.path(name), folder.path().join(name)).unwrap();
        }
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

fn ledger_command(folder: &TempDir, log_level: &str, arguments: &[&str]) -> Command {
    let mut command = command(&program("plimsoll-ledger"));
    command.current_dir(folder).env("PLIMSOLL_LOG", log_level).args(arguments);
    command.env("PLIMSOLL_DATA", "data").env("PLIMSOLL_SECRETS", "secrets");
    command.envs(
        folder.path().join("witnesses").exists().then_some(("PLIMSOLL_WITNESSES", "witnesses")),
    );
    command
}

/// The entry in a reply, after checking its proof and the checkpoint's signature.
pub fn proven(log_key: &LogKey, index: u64, leaf: &[u8], proof: &[u8], checkpoint: &str) -> Entry {
    let head = Checkpoint::verify(checkpoint, std::slice::from_ref(log_key)).unwrap().head;
    head.check_inclusion(index, Hash::leaf(leaf), &Proof::from_bytes(proof).unwrap()).unwrap();
    let Leaf::Entry(entry) = Leaf::parse(leaf).unwrap() else { panic!("the reply proves a tally") };
    entry
}
