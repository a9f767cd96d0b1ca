//! A PostgreSQL server of a test's own, on loopback.

use std::{
    fs::{self, File},
    io::Write,
    net::TcpListener,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command},
    sync::LazyLock,
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::Ran;

/// PostgreSQL refuses to run as root, for whom `nobody` stands in.
const NOBODY: u32 = 65534;

/// Debian keeps the server's programs off the path, in a folder for each version.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    versions.map(|it| it.unwrap().path().join("bin")).max().unwrap_or_default()
});

/// A server with a database `log`, which the role `ledger` owns. It is stopped when dropped.
pub struct Postgres {
    server: Option<Child>,
    folder: TempDir,
    /// Its port, which is below those that connections are given.
    pub port: u16,
}

impl Postgres {
    /// A new one, with PostgreSQL's own defaults.
    pub fn start() -> Self {
        let mut new = Self::empty();
        new.done("initdb", &["--no-sync", "--auth=trust", "--username=admin", "--no-locale", "."]);
        new.resume();
        new.psql("postgres", "CREATE ROLE ledger LOGIN");
        new.psql("postgres", "CREATE DATABASE log OWNER ledger");
        new
    }

    /// A standby of this one, which streams from it. With `is_synchronous`, each commit waits for it.
    #[must_use]
    pub fn standby(&self, is_synchronous: bool) -> Self {
        let (mut standby, source) = (Self::empty(), self.url_for("admin", "postgres"));
        standby
            .done("pg_basebackup", &["-d", &source, "-D.", "-R", "--checkpoint=fast", "--no-sync"]);
        standby.resume();
        self.set("synchronous_standby_names", if is_synchronous { "*" } else { "" });
        let state = if is_synchronous { "sync" } else { "async" };
        self.await_sql(&format!("SELECT sync_state = '{state}' FROM pg_stat_replication"));
        standby
    }

    /// Makes a standby the primary.
    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }

    /// Runs a PL/pgSQL `action` before each such `event`, or with `None` no longer.
    pub fn before(&self, event: &str, action: Option<&str>) {
        self.sql("DROP FUNCTION IF EXISTS fault CASCADE");
        if let Some(action) = action {
            self.sql(&format!(
                "CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action}; RETURN NEW; END $$;
                CREATE TRIGGER fault BEFORE {event} FOR EACH ROW EXECUTE FUNCTION fault()"
            ));
        }
    }

    /// Where a ledger finds it.
    pub fn url(&self) -> String {
        self.url_for("ledger", "log")
    }

    /// Runs a statement in `log` as the superuser, and returns what it gives.
    pub fn sql(&self, statement: &str) -> String {
        self.psql("log", statement)
    }

    /// Waits until a query gives `true`.
    pub fn await_sql(&self, query: &str) {
        self.wait(query, || self.sql(query) == "t");
    }

    /// Changes a setting while it runs.
    pub fn set(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.sql("SELECT pg_reload_conf()");
        self.await_sql(&format!("SELECT current_setting('{name}') = '{value}'"));
    }

    /// Puts a copy of the database `from` in place of `to`. Nobody may be using `from`.
    pub fn copy(&self, from: &str, to: &str) {
        self.psql("postgres", &format!("DROP DATABASE IF EXISTS {to} WITH (FORCE)"));
        self.psql("postgres", &format!("CREATE DATABASE {to} OWNER ledger TEMPLATE {from}"));
    }

    /// Writes a file in its data directory, for it alone.
    pub fn write(&self, name: &str, contents: &[u8]) {
        let path = self.folder.path().join(name);
        let mut options = File::options();
        std::os::unix::fs::OpenOptionsExt::mode(
            options.write(true).create(true).truncate(true),
            0o600,
        );
        options.open(&path).unwrap().write_all(contents).unwrap();
        chown(path, owner(), None).unwrap();
    }

    /// Ends it as a crash does, with no checkpoint and no farewell to its standby.
    pub fn crash(&mut self) {
        self.end(Signal::QUIT);
    }

    /// Shuts it down in order.
    pub fn stop(&mut self) {
        self.end(Signal::INT);
    }

    /// Starts it, and waits until it takes connections.
    pub fn resume(&mut self) {
        let (log, port) = (File::create(self.log()).unwrap(), self.port.to_string());
        let mut server = self.command("postgres");
        server.args(["-D.", "-h127.0.0.1", "-p", &port, "--unix_socket_directories="]);
        self.server = Some(server.stderr(log).spawn().unwrap());
        self.wait("the start", || {
            fs::read_to_string(self.log()).unwrap().contains("ready to accept")
        });
    }

    fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        chown(&folder, owner(), None).unwrap();
        let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
        let port = ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
        Self { server: None, folder, port }
    }

    fn end(&mut self, signal: Signal) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), signal).ok();
            server.wait().unwrap();
        }
    }

    fn url_for(&self, user: &str, database: &str) -> String {
        format!("postgres://{user}@127.0.0.1:{}/{database}", self.port)
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join(format!("{}.log", self.port))
    }

    fn psql(&self, database: &str, statement: &str) -> String {
        self.done("psql", &["-XAt", "-c", statement, &self.url_for("admin", database)])
    }

    fn wait(&self, what: &str, is_done: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_done() {
            let log = || fs::read_to_string(self.log()).unwrap();
            assert!(
                began.elapsed() < Duration::from_mins(1),
                "waited in vain for {what}\n{}",
                log()
            );
            sleep(Duration::from_millis(20));
        }
    }

    fn done(&self, program: &str, arguments: &[&str]) -> String {
        let ran = Ran::of(self.command(program).args(arguments));
        assert_eq!(ran.code, 0, "{program} {arguments:?}\n{}", ran.stderr);
        ran.stdout.trim().to_owned()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(PROGRAMS.join(program));
        command
            .current_dir(&self.folder)
            .env_clear()
            .envs(std::env::var("PATH").map(|it| ("PATH", it)));
        if let Some(owner) = owner() {
            command.uid(owner).gid(owner);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

fn owner() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}
