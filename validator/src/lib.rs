//! The registry's stateless front door.
//!
//! It makes every check that needs no log (`check`), passes what is sound to the ledger over one
//! stream (`link`), and turns the ledger's answers into replies (`submit`) and receipts (`history`).
//! Evidence `records` take the same stream. It keeps nothing that a restart would miss.

mod check;
mod grpc;
mod history;
mod http;
mod lanes;
mod link;
mod list;
mod records;
mod seals;
mod seen;
mod stream;
mod submit;
mod watch;

use plimsoll_proto::v1::{ledger_client, registry_server};
use plimsoll_service::{Service, Token};
use tokio_util::sync::CancellationToken;
use tonic::{service::interceptor::InterceptedService, transport::Channel};

type LedgerClient = ledger_client::LedgerClient<InterceptedService<Channel, Token>>;

/// Starts a validator in front of the ledger at the end of `ledger`, which need not be up yet.
pub async fn start(ledger: Channel, token: Token, shutdown: CancellationToken) -> Service {
    let (health, _) = tonic_health::server::health_reporter();
    let ledger = ledger_client::LedgerClient::with_interceptor(ledger, token);
    let link = link::Link::start(ledger.clone(), health.clone()).await;
    let routes = grpc::routes(submit::Validator::new(ledger, link), shutdown.clone());
    Service {
        name: registry_server::SERVICE_NAME,
        routes,
        lanes: lanes::LANES.into(),
        health,
        shutdown,
    }
}
