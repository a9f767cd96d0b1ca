//! The journal as tables in PostgreSQL, which several ledgers share. `docs/replicas.md` has the argument.
//!
//! Everything here blocks. After any failure but a full disk, a connection is of no more use, since what
//! became of its last statement is unknown.

mod database;
pub(crate) mod exchange;
mod fitness;
mod session;
mod tables;
mod term;
mod watch;

pub use self::database::{Database, DatabaseOptions};
pub(crate) use self::{
    tables::{PAGE_BYTES, Status, Tables},
    term::Term,
    watch::Watch,
};
