//! Behaviour of the real programs. Needs nothing but Rust.
#![cfg(test)]

mod api;
mod authoring;
mod conformance;
mod datasets;
mod disclosures;
mod durability;
mod forgeries;
mod harnesses;
mod privacy;
mod receipts;
mod record_authoring;
mod record_binding;
mod record_registry;
mod services;
mod tables;
mod workflow;

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{GetHistoryRequest, Refusal, SubmitResponse};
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
    let request = GetHistoryRequest { subject: seal.to_string() };
    let (mut pieces, mut receipt) =
        (client.clone().get_history(request).await.unwrap().into_inner(), String::new());
    while let Some(piece) = pieces.message().await.unwrap() {
        receipt += &piece.receipt_json;
    }
    receipt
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
