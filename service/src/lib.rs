//! What the Plimsoll programs share: listening, dialling, health, logs, shutdown and durable files.

pub mod files;
mod http;
mod process;
mod token;
mod transport;

pub use http::{Http, Reply};
pub use process::{log_to_stderr, run_service, shutdown_on_signal};
pub use token::Token;
pub use transport::{Listen, Service, endpoint, serve_routes};
