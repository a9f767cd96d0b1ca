//! A service as a process on loopback.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use tonic::transport::{Channel, Endpoint};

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
            let (ended, log) = (process.has_ended(), process.log());
            let listening = |line: &str| match line.parse::<serde_json::Value>() {
                Ok(json) => Some(json["address"].as_str()?.to_owned()),
                Err(_) => {
                    Some(line.split_once("listening address=")?.1.strip_suffix('\n')?.to_owned())
                }
            };
            if let Some(address) = log.split_inclusive('\n').find_map(listening) {
                process.address = address;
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

    /// Whether it has exited or been killed.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// The most memory that it has had resident.
    pub fn peak_megabytes(&self) -> u64 {
        peak_megabytes(self.id())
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
        self.await_count(text, 1);
    }

    /// Waits until it has written `text` so many times.
    pub fn await_count(&self, text: &str, count: usize) {
        let began = Instant::now();
        while self.log().matches(text).count() < count {
            assert!(
                began.elapsed() < Duration::from_mins(1),
                "never logged: {text}\n{}",
                self.log()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// The same, for one that may end instead. The error is its log.
    pub fn await_unless_ended(&mut self, text: &str, count: usize) -> Result<(), String> {
        let began = Instant::now();
        while self.log().matches(text).count() < count {
            if self.has_ended() || began.elapsed() > Duration::from_mins(5) {
                return Err(self.log());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Sends SIGTERM and waits.
    pub fn terminate(&mut self) -> ExitStatus {
        if !self.has_ended() {
            self.signal(Signal::TERM);
        }
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The most memory that a process has had resident.
pub fn peak_megabytes(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kilobytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next();
    kilobytes.unwrap().parse::<u64>().unwrap() / 1000
}
