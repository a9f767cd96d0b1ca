//! What is wrong with a document, and where.

use std::fmt;

use plimsoll_canon::JsonError;
use serde::Serialize;

/// A megabyte of faulty items would otherwise make hundreds of megabytes of messages.
const MAX_LISTED: usize = 1000;

/// One broken rule. The message never repeats a value of the document (prereg-v1 §10).
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Violation {
    /// JSON Pointer to the member, from the root of the document.
    pub path: String,
    /// A stable name for the rule, such as `required` or `rule_syntax`.
    pub rule: &'static str,
    /// What was expected.
    pub message: String,
    /// In a decision rule, the character at fault, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
    /// The line at fault in the text that was read, from 1, where it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The value that was probably meant. It comes from the document, so no service sends it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
    /// What the document has there. No service sends this on either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Violation {
    /// A violation of `rule` at `path`.
    pub fn new(path: impl Into<String>, rule: &'static str, message: impl fmt::Display) -> Self {
        let (path, message) = (path.into(), message.to_string());
        Self { path, rule, message, column: None, line: None, nearest: None, detail: None }
    }

    /// Adds the values at fault, for the document's author.
    #[must_use]
    pub fn detailed(self, detail: impl fmt::Display) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }

    /// Points at a character of a decision rule.
    #[must_use]
    pub fn at_column(self, column: usize) -> Self {
        Self { message: format!("column {column}: {}", self.message), column: Some(column), ..self }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

/// Every violation in a document, up to a thousand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Violations(pub Vec<Violation>);

impl Violations {
    /// Adds one, or past the limit a last note that there are more.
    pub fn push(&mut self, violation: Violation) {
        if self.0.len() < MAX_LISTED {
            self.0.push(violation);
        } else if !self.is_full() {
            let message = format!("only the first {MAX_LISTED} violations are listed");
            self.0.push(Violation::new("", "too_many_violations", message));
        }
    }

    /// Whether further violations would go unlisted.
    pub fn is_full(&self) -> bool {
        self.0.len() > MAX_LISTED
    }

    /// `Ok` if there are none.
    pub fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl From<Violation> for Violations {
    fn from(violation: Violation) -> Self {
        Self(vec![violation])
    }
}

impl From<JsonError> for Violations {
    fn from(error: JsonError) -> Self {
        Self::from(match &error {
            JsonError::TooLarge => Violation::new("", "max_size", error),
            JsonError::TooDeep => Violation::new("", "max_depth", error),
            JsonError::Duplicate { path } => Violation::new(path, "duplicate_member", &error),
            JsonError::Syntax { line, column, .. } => Violation {
                line: Some(*line),
                ..Violation::new("", "json", format!("{error} at line {line}, column {column}"))
            },
        })
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(Violation::to_string).collect();
        f.write_str(&lines.join("; "))
    }
}

impl std::error::Error for Violations {}
