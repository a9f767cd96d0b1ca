//! Behaviour of the real programs. Needs nothing but Rust.
#![cfg(test)]

mod access;
mod api;
mod audits;
mod authoring;
mod bombs;
mod conformance;
mod datasets;
mod disclosures;
mod durability;
mod forger;
mod forgeries;
mod harnesses;
mod help;
mod http;
mod library;
mod limits;
mod listing;
mod monitoring;
mod pages;
mod privacy;
mod receipts;
mod record_authoring;
mod record_binding;
mod record_registry;
mod reports;
mod services;
mod stored_formats;
mod tables;
mod teams;
mod witnesses;
mod workflow;

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{Refusal, SubmitResponse};
use plimsoll_tests::{
    Client, User,
    documents::{key, signed},
};
use serde_json::Value;

/// Submits under the first test key.
async fn submit(client: &Client, document: &Value) -> Result<SubmitResponse, Refusal> {
    Ok(client.clone().submit(signed(document, &key(1))).await?.into_inner())
}

async fn receipt(client: &Client, seal: Digest) -> String {
    plimsoll_tests::receipt(&mut client.clone(), seal).await.unwrap()
}

/// Serves `router` on loopback for the rest of the test, and returns its URL.
fn serve(router: axum::Router) -> String {
    let listener =
        plimsoll_service::Listen::default().bind(([127, 0, 0, 1], 0).into(), false).unwrap();
    let url = format!("http://{}", listener.address);
    tokio::spawn(async move {
        listener.serve(router.into(), &tokio_util::sync::CancellationToken::new()).await
    });
    url
}

/// Seals `seal`, as `seal.json`, in a new embedded log.
fn sealed(seal: &Value) -> User {
    let user = User::default();
    user.write("seal.json", seal.to_string());
    user.json("seal seal.json", 0);
    user
}

/// JSON Lines with one `accuracy` for each word of `values`.
fn rows(values: &str) -> String {
    let rows = values
        .split(' ')
        .enumerate()
        .map(|(id, value)| format!("{{\"id\": {id}, \"accuracy\": {value}}}\n"));
    rows.collect::<Vec<_>>().concat()
}

/// One member of each item of a list, in a line.
fn each(list: &Value, member: &str) -> String {
    let shown =
        list.as_array().unwrap().iter().map(|item| item[member].to_string().replace('"', ""));
    shown.collect::<Vec<_>>().join(" ")
}
