//! Runs the real programs, for the black-box tests and the load generator.
#![allow(clippy::unwrap_used, reason = "a failure here is a failed test")]

pub mod documents;
mod programs;
mod proxy;
pub mod records;
mod registry;
mod user;
mod witness;

pub use programs::{program, repository};
pub use proxy::Proxy;
pub use registry::{Client, Process, Registry, proven};
pub use user::{Ran, User};
pub use witness::Witness;
