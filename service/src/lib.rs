//! What the Plimsoll programs share: listening within limits, dialling, health, logs, shutdown,
//! durable files, and the reading of a log from elsewhere.

mod allowance;
mod connection;
pub mod files;
mod gate;
mod http;
mod listener;
mod process;
pub mod reply;
mod sightings;
mod source;
mod token;
mod transport;

pub use allowance::Allowance;
pub use gate::{Lane, is_grpc};
pub use http::{Http, Reply};
pub use listener::{Listen, Listener};
pub use process::{log_to_stderr, run_service, shutdown_on_signal};
pub use sightings::{Sighting, ask_witnesses};
pub use source::{Source, SourceError, document_path};
pub use token::Token;
pub use transport::{Service, endpoint};
