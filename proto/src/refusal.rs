//! A refusal as a gRPC status, and back.

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, FieldViolation, StatusExt};

use crate::v1::{Refusal, Violation};

/// Details travel in Base64 in a trailer, and common clients drop a reply with over 8 KiB of those.
const MAX_DETAILS_BYTES: usize = 4800;

const DOMAIN: &str = "plimsoll.v1";

/// gRPC's codes, in their order.
const CODES: [&str; 17] = [
    "ok",
    "cancelled",
    "unknown",
    "invalid_argument",
    "deadline_exceeded",
    "not_found",
    "already_exists",
    "permission_denied",
    "resource_exhausted",
    "failed_precondition",
    "aborted",
    "out_of_range",
    "unimplemented",
    "internal",
    "unavailable",
    "data_loss",
    "unauthenticated",
];

/// A code as one word.
pub fn code_name(code: Code) -> &'static str {
    CODES[code as usize]
}

/// What lies beneath a broken transport, or else the status's own message.
pub fn root_cause(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |&it| it.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

impl Refusal {
    /// The reason when a token may not write. With another token, the same request may be taken.
    pub const READ_ONLY: &str = "read_only_token";
    /// The reason when the ledger's disk is at its floor, which trying again soon does not mend.
    pub const DISK_FULL: &str = "disk_full";
    /// The reason when a request is shed because the service has no room for it.
    pub const OVERLOAD: &str = "overload";

    /// A refusal that lists no violations.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            violations: Vec::new(),
            reason: String::new(),
        }
    }

    /// Names its cause.
    #[must_use]
    pub fn because(self, reason: &str) -> Self {
        Self { reason: reason.to_owned(), ..self }
    }

    /// Its cause in one word.
    pub fn reason_or_code(&self) -> &str {
        if self.reason.is_empty() { code_name(self.code()) } else { &self.reason }
    }

    /// Its `error` and `reason`, and its `violations` if it has any.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json =
            serde_json::json!({ "error": self.message, "reason": self.reason_or_code() });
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
        if total == 0 && refusal.reason.is_empty() {
            return Self::new(code, refusal.message);
        } else if total == 0 {
            let details = ErrorDetails::with_error_info(refusal.reason, DOMAIN, []);
            return Self::with_error_details(code, refusal.message, details);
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
        let reason = status.get_details_error_info().map(|it| it.reason).unwrap_or_default();
        Self {
            violations: violations.collect(),
            reason,
            ..Self::new(status.code(), status.message())
        }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}
