//! The gRPC interface of Plimsoll, generated from `plimsoll/v1/*.proto`.

mod refusal;

pub use refusal::{code_name, root_cause};

/// The `plimsoll.v1` package.
#[allow(missing_docs, clippy::pedantic, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("plimsoll.v1");
}

/// The encoded descriptors, for server reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest request that a validator reads: a document of 1 MiB, with room to refuse a larger
/// one by name.
pub const MAX_REQUEST_BYTES: usize = 2 << 20;

/// The same for a record of 8 MiB, and for the request that takes it on to the ledger.
pub const MAX_RECORD_REQUEST_BYTES: usize = 12 << 20;

/// The most submissions in one `AppendRequest`.
pub const MAX_APPEND_SUBMISSIONS: usize = 512;

/// The most documents that one call reads from the ledger.
pub const MAX_READ_DOCUMENTS: usize = 256;

impl From<v1::SubmitStreamRequest> for v1::SubmitRequest {
    fn from(request: v1::SubmitStreamRequest) -> Self {
        let v1::SubmitStreamRequest { signed_json, public_key, results_digest } = request;
        Self { signed_json, public_key, results_digest }
    }
}

impl From<v1::SubmitRequest> for v1::SubmitStreamRequest {
    fn from(request: v1::SubmitRequest) -> Self {
        let v1::SubmitRequest { signed_json, public_key, results_digest } = request;
        Self { signed_json, public_key, results_digest }
    }
}

impl From<Result<v1::SubmitResponse, v1::Refusal>> for v1::SubmitStreamResponse {
    fn from(answer: Result<v1::SubmitResponse, v1::Refusal>) -> Self {
        match answer {
            Ok(v1::SubmitResponse {
                digest,
                index,
                attempt,
                duplicate,
                verdict,
                leaf,
                proof,
                checkpoint,
            }) => Self {
                digest,
                index,
                attempt,
                duplicate,
                verdict,
                leaf,
                proof,
                checkpoint,
                refusal: None,
            },
            Err(refusal) => Self { refusal: Some(refusal), ..Self::default() },
        }
    }
}
