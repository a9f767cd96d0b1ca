//! What the Plimsoll programs share: listening within limits, TLS, tokens, dialling, health, metrics,
//! logs, shutdown, durable files, and the reading of a log from elsewhere.

mod allowance;
mod completions;
mod connection;
mod dial;
mod door;
mod failover;
pub mod files;
mod gate;
mod http_client;
mod listener;
mod logs;
pub mod monitor;
mod process;
mod reload;
pub mod reply;
mod request_id;
pub mod search;
mod sightings;
mod source;
mod tls;
mod token;
mod transport;
mod visit;

pub use allowance::Allowance;
pub use completions::Completions;
pub use dial::{Connection, Credentials, Remote, is_loopback};
pub use door::{Admission, Door, Explanation, Front};
pub use failover::connect_to_leader;
pub use gate::{Lane, fits, is_grpc};
pub use http_client::{Http, Reply};
pub use listener::{Listen, Listener};
pub use process::{Logs, shutdown_on_signal};
pub use reload::{Current, follow_policy};
pub use request_id::RequestId;
pub use sightings::{Sighting, ask_witnesses};
pub use source::{Source, SourceError, document_path};
pub use tls::Roots;
pub use token::Token;
pub use transport::Service;
