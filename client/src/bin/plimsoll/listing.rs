//! `plimsoll list`.

use std::path::Path;

use clap::Args;
use plimsoll::{Digest, Error, ListRequest, Listing, PublicKey, Result, read_public_key};
use plimsoll_tlog::Time;
use serde_json::{Value, json};

use crate::{
    context::{Context, Purpose},
    output::{Exit, Output},
};

#[derive(Args)]
pub(crate) struct Options {
    /// Part of a seal's name, or of a record's id or statement
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// The key that signed it: Base64, hex, or a file
    #[arg(long, value_name = "KEY")]
    author: Option<String>,
    /// The team that a seal belongs to
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Part of the model's name
    #[arg(long, value_name = "TEXT")]
    model: Option<String>,
    /// The dataset's digest, from `plimsoll hash --dataset`
    #[arg(long, value_name = "DIGEST", value_parser = Digest::typed)]
    dataset: Option<Digest>,
    /// The latest attempt's verdict, UNTRIED, or a record's state
    #[arg(long, visible_alias = "state", value_name = "WORD")]
    verdict: Option<String>,
    /// Only seals, or only records
    #[arg(long, value_parser = ["seal", "record"])]
    kind: Option<String>,
    /// Only the records that are bound to this seal
    #[arg(long, value_name = "DIGEST", value_parser = Digest::typed)]
    bound_to: Option<Digest>,
    /// The most to show
    #[arg(long, value_name = "N", default_value = "50")]
    limit: std::num::NonZeroUsize,
    /// Go on from where an earlier list ended
    #[arg(long, value_name = "TOKEN")]
    page: Option<String>,
}

pub(crate) async fn list(context: &Context, options: Options) -> Result<Output> {
    let author = options.author.map(|given| read_public_key(&given, Path::new(""))).transpose();
    let author = author.map_err(|error| Error::Usage(format!("--author: {error}")))?;
    let text = |digest: Option<Digest>| digest.map(|it| it.to_string()).unwrap_or_default();
    let request = ListRequest {
        name: options.name.unwrap_or_default(),
        author: author.map(|key| key.0.to_vec().into()).unwrap_or_default(),
        team: options.team.unwrap_or_default(),
        model: options.model.unwrap_or_default(),
        dataset: text(options.dataset),
        status: options.verdict.unwrap_or_default(),
        kind: options.kind.unwrap_or_default(),
        bound_to: text(options.bound_to),
        page_token: options.page.unwrap_or_default(),
        ..ListRequest::default()
    };
    let (items, next) = context
        .with_session(Purpose::Consult, async |session| {
            session.list(request, options.limit.get()).await
        })
        .await?;
    let mut output = Output::new(
        Exit::Done,
        json!({ "items": items.iter().map(item_json).collect::<Value>(), "next_page": next }),
    );
    for Listing { subject, kind, name, model, headline, superseded, count, time, .. } in &items {
        let unit = match (kind == "record", *count == 1) {
            (true, true) => "event",
            (true, false) => "events",
            (false, true) => "attempt",
            (false, false) => "attempts",
        };
        let model = if model.is_empty() { String::new() } else { format!(", {model}") };
        let superseded = if *superseded { "superseded " } else { "" };
        output.line(format_args!(
            "{headline:<13} {name}  ({superseded}{kind}, {count} {unit}{model})"
        ));
        output.line(format_args!("{:<13} {subject}  {}", "", Time(*time)));
    }
    if items.is_empty() {
        output.line("Nothing matches, by the operator's word.");
    } else {
        output.line("");
        output.line(
            "This list is the operator's word. For the proof of one: plimsoll history DIGEST",
        );
    }
    if let Some(token) = next {
        output.line(format_args!("There may be more: add --page {token}"));
    }
    Ok(output)
}

fn item_json(listing: &Listing) -> Value {
    let Listing { subject, kind, name, author, model, dataset, status, count, index, time, .. } =
        listing;
    let mut item = json!({
        "subject": subject, "kind": kind, "name": name, "author": PublicKey::try_from(&author[..]).ok(), "index": index, "time": Time(*time).to_string(),
    });
    let own = if kind == "record" {
        vec![("state", json!(status)), ("events", json!(count))]
    } else {
        vec![
            ("model", json!(model)),
            ("dataset", json!(dataset)),
            ("verdict", json!((*count > 0).then_some(status))),
            ("headline", json!((*count > 0).then_some(&listing.headline))),
            ("attempts", json!(count)),
            ("supersedes", json!(Some(&listing.supersedes).filter(|it| !it.is_empty()))),
            ("superseded", json!(listing.superseded)),
        ]
    };
    for (name, value) in own {
        item[name] = value;
    }
    item
}
