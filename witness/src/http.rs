//! `POST /add-checkpoint`, and `GET /<origin hash>/checkpoint` for those who want the witness's own word.

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};

use crate::{Refusal, Witness};

/// Room for 16 signature lines of the largest kind.
const MAX_REQUEST_BYTES: usize = 128 << 10;

impl Witness {
    /// Its HTTP interface.
    pub fn routes(self) -> Router {
        let add = |State(witness): State<Arc<Self>>, body: String| {
            off_thread(move || witness.add_checkpoint(&body.parse()?))
        };
        let show = |State(witness): State<Arc<Self>>, Path(log): Path<String>| {
            off_thread(move || {
                let held =
                    witness.logs.contains_key(&log).then(|| witness.held(&log)).transpose()?;
                held.flatten().map(|(_, note)| note).ok_or(Refusal::UnknownLog)
            })
        };
        Router::new()
            .route("/add-checkpoint", post(add))
            .route("/{log}/checkpoint", get(show))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(Arc::new(self))
    }
}

async fn off_thread(work: impl FnOnce() -> Result<String, Refusal> + Send + 'static) -> Response {
    let answer = tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(Refusal::Storage(error.into())));
    let (status, body) = match answer {
        Ok(body) => (StatusCode::OK, body),
        Err(Refusal::Holds(size)) => {
            return (
                StatusCode::CONFLICT,
                [(header::CONTENT_TYPE, "text/x.tlog.size")],
                format!("{size}\n"),
            )
                .into_response();
        }
        Err(Refusal::Malformed(error)) => (StatusCode::BAD_REQUEST, format!("{error}\n")),
        Err(Refusal::UnknownLog) => {
            (StatusCode::NOT_FOUND, "nothing is known of this log\n".into())
        }
        Err(Refusal::NotSigned) => {
            (StatusCode::FORBIDDEN, "the log's key did not sign this\n".into())
        }
        Err(Refusal::Inconsistent) => {
            (StatusCode::UNPROCESSABLE_ENTITY, "this does not extend the last checkpoint\n".into())
        }
        Err(Refusal::Storage(error)) => {
            tracing::error!(%error, "the witness's folder cannot be used");
            (StatusCode::INTERNAL_SERVER_ERROR, "the witness cannot keep its record\n".into())
        }
    };
    (status, [(header::CACHE_CONTROL, "no-store")], body).into_response()
}
