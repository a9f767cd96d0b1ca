//! The registry's stateless front door.
//!
//! It lets in those whom its `policy` names (`access`). It makes every check that needs no log (`check`), passes what is sound to the ledger over one
//! stream (`link`), and turns the ledger's answers into replies (`submit`) and receipts (`history`).
//! Evidence `records` take the same stream, and readers get `pages`. It keeps nothing that a restart would miss.

mod access;
mod browser;
mod check;
mod cosigned;
mod faults;
mod fetch;
mod grpc;
mod history;
mod http;
mod lanes;
mod link;
mod list;
mod pages;
mod policy;
mod records;
mod seals;
mod seen;
mod stream;
mod submit;
mod watch;

use std::sync::Arc;

use plimsoll_proto::v1::{ledger_client, registry_server};
use plimsoll_service::{Connection, Current, Front, Service};
use tokio_util::sync::CancellationToken;

pub use crate::{
    access::RULES,
    policy::{AccessPolicy, Rights},
};

type LedgerClient = ledger_client::LedgerClient<Connection>;

/// Starts a validator in front of the ledger at the end of `ledger`, which need not be up yet.
pub async fn start(
    ledger: Connection,
    policy: Option<Current<AccessPolicy>>,
    shutdown: CancellationToken,
) -> Service {
    let (health, _) = tonic_health::server::health_reporter();
    let ledger = ledger_client::LedgerClient::new(ledger);
    let link = link::Link::start(ledger.clone(), health.clone(), shutdown.clone()).await;
    let front = Front {
        routes: grpc::routes(submit::Validator::new(ledger, link), shutdown.clone()),
        lanes: lanes::LANES.into(),
        door: Some(Arc::new(access::Access(policy))),
    };
    Service { name: registry_server::SERVICE_NAME, front, health, shutdown }
}
