//! The routes of plain HTTP; the log as C2SP tiles and documents, which any cache or mirror can hold;
//! and `POST /submit`.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{DefaultBodyLimit, Path, Request, State},
    http::{HeaderValue, Method, Uri, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use plimsoll_canon::{Json, JsonError, PublicKey};
use plimsoll_prereg::MAX_ENVELOPE_BYTES;
use plimsoll_proto::v1::{self, Refusal};
use plimsoll_service::{RequestId, reply};
use plimsoll_shape::{Violation, Violations};
use plimsoll_tlog::{Layer, Proof, Tile};
use serde_json::json;
use tonic::{Code, Status};
use tower_http::{CompressionLevel, compression::CompressionLayer};

use crate::{LedgerClient, check::nonconforming, faults::from_ledger, pages, submit::Validator};

const TEXT: &str = "text/plain; charset=utf-8";
const BYTES: &str = "application/octet-stream";
const FOR_GOOD: &str = "public, max-age=31536000, immutable";
const FOR_GOOD_IN_PRIVATE: &str = "private, max-age=31536000, immutable";

pub(crate) type Served = State<Arc<Validator>>;
pub(crate) type Reply = Result<Response, Refused>;

pub(crate) fn routes(validator: Arc<Validator>) -> Router {
    let gzip = || CompressionLayer::new().quality(CompressionLevel::Fastest);
    let bundles = get(tile).layer(gzip());
    let table = [
        (Method::GET, "/checkpoint", get(checkpoint)),
        (Method::POST, "/checkpoint", post(report)),
        (Method::GET, "/cosigned", get(cosigned)),
        (Method::GET, "/tile/entries/{*rest}", bundles.clone()),
        (Method::GET, "/tile/documents/{*rest}", bundles),
        (Method::GET, "/tile/{*rest}", get(tile)),
        (Method::GET, "/document/{hex}", get(document)),
        (Method::POST, "/submit", post(submit)),
        // Not compressed: it repeats the search, so its length would tell an eavesdropper what matches.
        (Method::GET, "/", get(pages::registry)),
        (Method::GET, "/seal/{hex}", get(pages::history).layer(gzip())),
        (Method::GET, "/seal/{hex}/badge.svg", get(pages::badge)),
        (Method::GET, "/seal/{hex}/receipt.json", get(pages::receipt).layer(gzip())),
        (Method::GET, "/record/{hex}", get(pages::history).layer(gzip())),
        (Method::GET, "/record/{hex}/receipt.json", get(pages::receipt).layer(gzip())),
    ];
    let router = table.into_iter().fold(Router::new(), |router, (method, path, handler)| {
        assert!(
            crate::access::rule(&method, path).is_some(),
            "{method} {path} has no rule of access"
        );
        router.route(path, handler)
    });
    router
        .fallback(async || missing())
        .layer(middleware::from_fn(keep_private))
        .layer(DefaultBodyLimit::disable())
        .with_state(validator)
}

/// The newest checkpoint, with any cosignatures that it has by now.
async fn checkpoint(State(validator): Served) -> Reply {
    let newest = validator.checkpoint().await?;
    let cosigned =
        validator.latest_cosigned().await.ok().flatten().filter(|it| it.starts_with(&newest));
    Ok(reply::body(TEXT, "no-cache", cosigned.unwrap_or(newest)))
}

async fn report(State(validator): Served, body: Bytes) -> Reply {
    let request = v1::ReportCheckpointRequest { checkpoint: String::from_utf8_lossy(&body).into() };
    let reported = validator.ledger.clone().report_checkpoint(request).await?.into_inner();
    Ok(reply::json(&json!({ "reproduced": reported.reproduced })))
}

async fn cosigned(State(validator): Served) -> Reply {
    Ok(reply::body(TEXT, "no-cache", validator.latest_cosigned().await?.ok_or_else(missing)?))
}

async fn tile(State(validator): Served, uri: Uri) -> Reply {
    let (tile, mut ledger) =
        (uri.path()[1..].parse::<Tile>().map_err(|_| missing())?, validator.ledger.clone());
    if let Layer::Hashes(_) = tile.layer {
        let read = ledger.read_hashes(v1::ReadHashesRequest { path: tile.to_string() }).await?;
        return Ok(reply::body(BYTES, FOR_GOOD, read.into_inner().hashes));
    }
    // 256 documents may take 256 MiB, so a bundle is passed on a run at a time.
    let (first, next) = run(ledger.clone(), tile, tile.range().start).await?.ok_or_else(missing)?;
    let id = RequestId::current();
    let rest = stream::try_unfold(next, move |start| {
        RequestId::keep(id.clone(), run(ledger.clone(), tile, start))
    });
    Ok(reply::body(BYTES, FOR_GOOD, Body::from_stream(stream::iter([Ok(first)]).chain(rest))))
}

/// Part of a bundle, and where the next part starts. `None` past its end, or if the log lacks any of it.
async fn run(
    mut ledger: LedgerClient,
    tile: Tile,
    start: u64,
) -> Result<Option<(Bytes, u64)>, Status> {
    let (end, documents) = (tile.range().end, tile.layer == Layer::Documents);
    if start == end {
        return Ok(None);
    }
    let request = v1::ReadEntriesRequest { start, limit: end - start, documents, watch: false };
    let (read, mut bytes) = (ledger.read_entries(request).await?.into_inner(), Vec::new());
    for entry in &read.entries {
        tile.layer.frame(if documents { &entry.document } else { &entry.leaf }, &mut bytes);
    }
    Ok((end <= read.size).then(|| (bytes.into(), start + read.entries.len() as u64)))
}

async fn document(State(validator): Served, Path(hex): Path<String>) -> Reply {
    let digest = format!("sha256:{hex}")
        .parse::<plimsoll_canon::Digest>()
        .map_err(|_| missing())?
        .to_string();
    let read = validator.ledger.clone().get_document(v1::GetDocumentRequest { digest }).await?;
    Ok(reply::body(TEXT, FOR_GOOD, read.into_inner().canonical))
}

async fn submit(State(validator): Served, body: Bytes) -> Reply {
    if body.len() > MAX_ENVELOPE_BYTES {
        return Err(nonconforming(JsonError::TooLarge.into()).into());
    }
    let request =
        validator.check(body.len(), move || submission(&body).map_err(nonconforming)).await?;
    let reply = validator.submit(request).await?;
    Ok(reply::json(&json!({
        "digest": reply.digest,
        "index": reply.index,
        "attempt": reply.attempt,
        "duplicate": reply.duplicate,
        "verdict": (reply.attempt > 0).then(|| reply.verdict().as_str_name().trim_start_matches("VERDICT_")),
        "leaf": String::from_utf8_lossy(&reply.leaf),
        "proof": Proof::from_bytes(&reply.proof).ok(),
        "checkpoint": reply.checkpoint,
    })))
}

/// Takes `public_key` and `results_digest` out of an envelope.
fn submission(body: &[u8]) -> Result<v1::SubmitRequest, Violations> {
    let value = Json::parse(body)?;
    let text = |name| value.get(name).map(|it| it.as_str().unwrap_or("?"));
    let key = text("public_key").unwrap_or_default().parse::<PublicKey>();
    let envelope =
        value.members().iter().filter(|(name, _)| name != "public_key" && name != "results_digest");
    Ok(v1::SubmitRequest {
        public_key: key
            .map_err(|error| Violation::new("/public_key", "public_key", error))?
            .0
            .to_vec()
            .into(),
        results_digest: text("results_digest").unwrap_or_default().to_owned(),
        signed_json: serde_json::to_string(&Json::Object(envelope.cloned().collect()))
            .expect("it is plain JSON"),
    })
}

/// What took a token must not be kept by a cache that others use, nor shown by another site.
async fn keep_private(request: Request, next: Next) -> Response {
    let has_token = request.headers().contains_key(header::AUTHORIZATION);
    let mut response = next.run(request).await;
    if let Some(caching) =
        response.headers_mut().get_mut(header::CACHE_CONTROL).filter(|_| has_token)
    {
        let private = if caching == FOR_GOOD { FOR_GOOD_IN_PRIVATE } else { "no-store" };
        *caching = HeaderValue::from_static(private);
        response
            .headers_mut()
            .insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    }
    response
}

/// A refusal over HTTP.
pub(crate) struct Refused(Refusal);

fn missing() -> Refused {
    Refused(Refusal::new(Code::NotFound, "there is nothing at this path"))
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<Status> for Refused {
    fn from(status: Status) -> Self {
        Self(from_ledger(status).into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        crate::grpc::note(&self.0);
        reply::refusal(&self.0)
    }
}
