//! Where a service's log lines go.
//!
//! A line for each request would cost a busy service a system call for each. So those lines are held
//! until a thread of the runtime has nothing to do, a buffer is full, or any other line is written.

use std::{
    io::{self, BufWriter, Stderr, Write},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use tracing::Metadata;
use tracing_subscriber::fmt::MakeWriter;

static HELD: LazyLock<Mutex<BufWriter<Stderr>>> =
    LazyLock::new(|| Mutex::new(BufWriter::with_capacity(16 << 10, io::stderr())));

/// Writes to stderr. With `may_hold`, somebody must call [`flush`] when there is time.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    pub may_hold: bool,
}

impl MakeWriter<'_> for Lines {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self { may_hold: false }
    }

    fn make_writer_for(&self, line: &Metadata<'_>) -> Self {
        Self { may_hold: self.may_hold && line.target() == "request" }
    }
}

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut held = held();
        held.write_all(line)?;
        if !self.may_hold {
            held.flush()?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        held().flush()
    }
}

pub(crate) fn flush() {
    held().flush().ok();
}

fn held() -> MutexGuard<'static, BufWriter<Stderr>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}
