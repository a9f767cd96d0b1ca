//! What can go wrong, sorted by who must act.

use std::path::PathBuf;

use plimsoll_proto::v1::Refusal;
use plimsoll_service::SourceError;
use plimsoll_shape::Violations;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a step failed. Nothing was logged, unless the variant says so.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A document breaks the specification.
    #[error("the document does not conform: {violations}")]
    Nonconforming {
        /// Every broken rule.
        violations: Violations,
        /// The decision rule, into which a violation's column points.
        expression: Option<String>,
    },
    /// A file cannot be read or written, or is ambiguous.
    #[error("{}: {cause:#}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: anyhow::Error,
    },
    /// The request makes no sense as it stands.
    #[error("{0}")]
    Usage(String),
    /// The registry said no.
    #[error("the registry refused: {}", .0.message)]
    Refused(Refusal),
    /// No answer came. A submission may or may not be logged, and is safe to send again.
    #[error("gave up on {registry}: {cause}")]
    Unreachable {
        /// The registry's address.
        registry: String,
        /// The last failure.
        cause: String,
    },
    /// The registry's answer does not verify.
    #[error("the registry's answer does not verify: {0}")]
    Unverified(String),
    /// The log contradicts a checkpoint that it gave earlier.
    #[error("{0}")]
    Forked(String),
    /// Something is or may be logged, and a later step failed.
    #[error("{cause}\n{advice}")]
    Incomplete {
        /// The step that failed.
        cause: Box<Error>,
        /// What is logged, and how to go on.
        advice: String,
    },
}

impl Error {
    /// A request that cannot be carried out, for this cause.
    #[doc(hidden)]
    pub fn usage(cause: impl std::fmt::Display) -> Self {
        Self::Usage(format!("{cause:#}"))
    }

    /// Adds what is logged in spite of this error.
    #[must_use]
    #[doc(hidden)]
    pub fn advising(self, advice: impl Into<String>) -> Self {
        Self::Incomplete { cause: Box::new(self), advice: advice.into() }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code() == tonic::Code::NotFound)
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        match error {
            SourceError::Address(_) => Self::usage(error),
            SourceError::File(path, cause) => Self::File { path, cause: cause.into() },
            SourceError::Unreachable(registry, cause) => Self::Unreachable { registry, cause },
        }
    }
}

impl From<Violations> for Error {
    fn from(violations: Violations) -> Self {
        Self::Nonconforming { violations, expression: None }
    }
}
