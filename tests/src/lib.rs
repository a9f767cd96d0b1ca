//! Runs the real programs, for the black-box tests and the load generator.
#![allow(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod authority;
mod database_relay;
pub mod documents;
mod postgres;
mod process;
mod programs;
mod proxy;
pub mod records;
mod registry;
pub mod showcase;
mod traffic;
mod user;
mod witness;

pub use authority::issue_certificate;
pub use database_relay::{CommitFault, DatabaseRelay};
pub use postgres::Postgres;
pub use process::{Process, peak_megabytes};
pub use programs::{program, repository};
pub use proxy::Proxy;
pub use registry::{Backend, Client, Registry, proven};
pub use traffic::{Promises, Traffic, receipt};
pub use user::{Ran, User};
pub use witness::Witness;
