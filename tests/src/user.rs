//! Someone at a terminal, with a working folder and a home of their own.

use std::{fs, path::PathBuf, process::Command};

use plimsoll_canon::SigningKey;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Registry, program, programs::command};

/// A user of the `plimsoll` command.
pub struct User {
    folder: TempDir,
    environment: Vec<(String, String)>,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code.
    pub code: i32,
    /// What it wrote to stdout.
    pub stdout: String,
    /// What it wrote to stderr.
    pub stderr: String,
}

impl Default for User {
    /// With an empty home, and so the embedded log.
    fn default() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), environment: Vec::new() }
    }
}

impl User {
    /// With an empty home, `key` in the environment, and trust in `registry`.
    pub fn of(registry: &Registry, key: &SigningKey) -> Self {
        Self::default()
            .set("PLIMSOLL_REGISTRY", &registry.validators[0].url())
            .set("PLIMSOLL_LOG_KEY", &registry.log_key.to_string())
            .set("PLIMSOLL_KEY", &key.to_pem())
    }

    /// Sets a variable for all later commands.
    #[must_use]
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// A path in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and any folder above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Reads a text file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Copies what is in `folder` into the working folder.
    pub fn copy(&self, folder: &std::path::Path) {
        assert!(
            Command::new("cp")
                .arg("-R")
                .arg(folder.join("."))
                .arg(self.folder.path())
                .status()
                .unwrap()
                .success()
        );
    }

    /// Any program, in this user's folder and environment.
    pub fn program(&self, program: &std::path::Path) -> Command {
        let mut command = command(program);
        command
            .current_dir(&self.folder)
            .env("HOME", self.folder.path())
            .envs(self.environment.iter().cloned());
        command
    }

    /// `plimsoll` with the words of `line`. After ` -- `, the rest is one shell command.
    pub fn command(&self, line: &str) -> Command {
        let (words, script) =
            line.split_once(" -- ").map_or((line, None), |(words, script)| (words, Some(script)));
        let mut command = self.program(&program("plimsoll"));
        command
            .args(words.split_whitespace())
            .args(script.into_iter().flat_map(|script| ["--", "sh", "-c", script]));
        command
    }

    /// Runs [`Self::command`] to its end.
    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    /// Runs it with `--json`, asserts its exit code, and returns the object that it printed.
    #[track_caller]
    pub fn json(&self, line: &str, code: i32) -> Value {
        let ran = self.run(&format!("--json {line}"));
        assert_eq!(ran.code, code, "plimsoll {line}\n{}{}", ran.stdout, ran.stderr);
        serde_json::from_str(&ran.stdout).unwrap()
    }

    /// Asserts that it ends with exit code 3 and a message that holds `cause`.
    #[track_caller]
    pub fn refused(&self, line: &str, cause: &str) {
        let error = self.json(line, 3)["error"].as_str().unwrap().to_owned();
        assert!(error.contains(cause), "plimsoll {line}\nexpected: {cause}\n   found: {error}");
    }
}

impl Ran {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}
