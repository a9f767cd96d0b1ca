//! A refusal as a gRPC status, and back.

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, FieldViolation, StatusExt};

use crate::v1::{Refusal, Violation};

/// Details travel in Base64 in a trailer, and common clients drop a reply with over 8 KiB of those.
const MAX_DETAILS_BYTES: usize = 4800;

impl Refusal {
    /// A refusal that lists no violations.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), violations: Vec::new() }
    }

    /// Its `error`, and its `violations` if it has any.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = serde_json::json!({ "error": self.message });
        if !self.violations.is_empty() {
            let each = |it: &Violation| serde_json::json!({"path": it.path, "rule": it.rule, "message": it.message});
            json["violations"] = self.violations.iter().map(each).collect();
        }
        json
    }

    /// The status code.
    pub fn code(&self) -> Code {
        Code::from_i32(self.code)
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let (code, total) = (refusal.code(), refusal.violations.len());
        if total == 0 {
            return Self::new(code, refusal.message);
        }
        let mut bytes = 0;
        let fitting = refusal.violations.into_iter().take_while(|it| {
            bytes += prost::Message::encoded_len(it) + 3;
            bytes <= MAX_DETAILS_BYTES
        });
        let listed: Vec<_> = fitting
            .map(|it| FieldViolation {
                reason: it.rule,
                ..FieldViolation::new(it.path, it.message)
            })
            .collect();
        let message = match total - listed.len() {
            0 => refusal.message,
            left => format!(
                "{}; {left} do not fit in a status, and SubmitStream lists them",
                refusal.message
            ),
        };
        Self::with_error_details(code, message, ErrorDetails::with_bad_request(listed))
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let fields =
            status.get_details_bad_request().into_iter().flat_map(|it| it.field_violations);
        let violations =
            fields.map(|it| Violation { path: it.field, rule: it.reason, message: it.description });
        Self { violations: violations.collect(), ..Self::new(status.code(), status.message()) }
    }
}
