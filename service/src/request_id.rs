//! The id by which one request is found in the logs of both services.

use std::fmt;

use axum::http::{HeaderMap, HeaderName, HeaderValue};

const HEADER: HeaderName = HeaderName::from_static("x-request-id");

tokio::task_local! {
    static CURRENT: RequestId;
}

/// Up to 64 letters, digits, dots, dashes and underscores.
#[derive(Debug, Clone)]
pub struct RequestId(HeaderValue);

impl RequestId {
    /// The caller's, if it has sent one that is fit for a log; or else a new one.
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
        let given = headers.get(HEADER).map(HeaderValue::as_bytes);
        let given = given.filter(|id| (1..=64).contains(&id.len()) && id.iter().all(is_plain));
        let id =
            given.map_or_else(|| format!("{:016x}", fastrand::u64(..)).into_bytes(), Vec::from);
        Self(id.try_into().expect("it is plain ASCII"))
    }

    /// That of the request which this task is serving.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Runs `work` under an id, in whichever task.
    pub fn keep<F: Future>(id: Option<Self>, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(id.unwrap_or_else(|| Self::of(&HeaderMap::new())), work)
    }

    pub(crate) fn header(&self) -> (HeaderName, HeaderValue) {
        (HEADER, self.0.clone())
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.to_str().unwrap_or_default())
    }
}
