//! A witness, as a process on loopback.

use plimsoll_tlog::LogKey;

use crate::{Process, User};

/// `plimsoll witness`, with a home of its own.
pub struct Witness {
    /// The process.
    pub process: Process,
    /// Its folder is `.plimsoll/witness` in this user's.
    pub user: User,
    /// The key that it trusts from its next start on.
    pub log: LogKey,
    name: String,
}

impl Witness {
    /// Starts a new witness of one log.
    pub fn start(name: &str, log: &LogKey) -> Self {
        let user = User::default();
        Self {
            process: run(&user, name, log, "127.0.0.1:0").unwrap(),
            user,
            name: name.to_owned(),
            log: log.clone(),
        }
    }

    /// Kills it, and starts it again at its old address. The error is its log.
    pub fn restart(&mut self) -> Result<(), String> {
        self.process.kill();
        self.process = run(&self.user, &self.name, &self.log, &self.process.address)?;
        Ok(())
    }

    /// Its line in a policy, as it printed it.
    pub fn line(&self) -> String {
        format!(
            "{}\n",
            self.process.log().lines().find(|line| line.starts_with("witness ")).unwrap()
        )
    }

    /// A policy that trusts its log, and demands it alone.
    pub fn policy(&self) -> String {
        format!("log {}\n{}quorum {}\n", self.log, self.line(), self.name)
    }
}

fn run(user: &User, name: &str, log: &LogKey, address: &str) -> Result<Process, String> {
    Process::start(
        &mut user.command(&format!("witness --name {name} --log-key {log} --listen {address}")),
        user.path("witness.log"),
    )
}
