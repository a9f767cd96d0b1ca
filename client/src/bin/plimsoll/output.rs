//! What a command has to say, to a person and to a program.

use std::{fmt::Display, io::Write, path::Path, process::ExitCode};

use anstyle::{AnsiColor, Style};
use plimsoll::{Error, Violation, Violations};
use plimsoll_pages::visible;
use serde_json::{Value, json};

/// The exit codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Invalid = 2,
    Trouble = 3,
}

impl Exit {
    fn style(self) -> Style {
        let colour = match self {
            Self::Done => AnsiColor::Green,
            Self::Failed => AnsiColor::Red,
            Self::Invalid | Self::Trouble => AnsiColor::Yellow,
        };
        colour.on_default().bold()
    }
}

pub(crate) struct Output {
    pub exit: Exit,
    pub json: Value,
    text: String,
    is_failure: bool,
}

impl Output {
    pub(crate) fn new(exit: Exit, json: Value) -> Self {
        Self { exit, json, text: String::new(), is_failure: false }
    }

    /// Adds a line. All text for a terminal passes through here, and cannot steer it.
    pub(crate) fn line(&mut self, line: impl Display) {
        self.text += &visible(&line.to_string());
        self.text.push('\n');
    }

    /// Adds a line that opens with a word in the colour of `tone`.
    pub(crate) fn marked(&mut self, tone: Exit, word: impl Display, rest: impl Display) {
        let style = tone.style();
        self.text.extend([
            style.to_string(),
            visible(&word.to_string()).into(),
            format!("{style:#}"),
        ]);
        self.line(rest);
    }

    /// Adds the members of an object to the JSON.
    pub(crate) fn extend(&mut self, more: Value) {
        if let (Some(members), Value::Object(more)) = (self.json.as_object_mut(), more) {
            members.extend(more);
        }
    }

    pub(crate) fn notes<'a>(&mut self, messages: impl IntoIterator<Item = &'a String>) {
        for (position, message) in messages.into_iter().enumerate() {
            if position == 0 {
                self.line("");
            }
            self.line(format_args!("  Note: {message}"));
        }
    }

    pub(crate) fn field(&mut self, label: &str, value: impl Display) {
        self.line(format_args!("  {label:<9} {value}"));
    }

    /// A JSON document, which is the same for a person and for a program.
    pub(crate) fn document(json: Value) -> Self {
        let text = json_text(&json) + "\n";
        Self { text, ..Self::new(Exit::Done, json) }
    }

    /// With `text` in place of its lines, which must be fit for a terminal already.
    pub(crate) fn with_text(self, text: String) -> Self {
        Self { text, ..self }
    }

    /// With its lines on stderr.
    pub(crate) fn into_failure(self) -> Self {
        Self { is_failure: true, ..self }
    }

    /// Refuses something in `file`, for these reasons.
    pub(crate) fn refusal(
        headline: &str,
        file: &Path,
        violations: &Violations,
        expression: Option<&str>,
    ) -> Self {
        let json =
            json!({ "error": format!("{headline}: {violations}"), "violations": violations });
        let mut output = Self { is_failure: true, ..Self::new(Exit::Invalid, json) };
        output.marked(Exit::Failed, "error:", format_args!(" {headline}"));
        for violation in &violations.0 {
            output.violation(file, violation, expression);
        }
        output
    }

    /// `document` is the file that any violations are in.
    pub(crate) fn failure(error: &Error, document: Option<&Path>) -> Self {
        if let Error::Nonconforming { violations, expression } = error {
            let file = document.unwrap_or(Path::new("the document"));
            let headline = format!("{} does not conform", file.display());
            return Self::refusal(&headline, file, violations, expression.as_deref());
        }
        let mut output = Self {
            is_failure: true,
            ..Self::new(Exit::Trouble, json!({ "error": error.to_string() }))
        };
        if let Error::Refused(refusal) = error
            && !refusal.violations.is_empty()
        {
            (output.exit, output.json["violations"]) =
                (Exit::Invalid, refusal.to_json()["violations"].take());
        }
        let message = error.to_string();
        let mut lines = message.lines();
        output.marked(
            Exit::Failed,
            "error:",
            format_args!(" {}", lines.next().unwrap_or_default()),
        );
        lines.for_each(|line| output.line(line));
        output
    }

    pub(crate) fn violation(
        &mut self,
        file: &Path,
        violation: &Violation,
        expression: Option<&str>,
    ) {
        let line = violation.line.map(|line| format!(":{line}")).unwrap_or_default();
        let hint = violation
            .nearest
            .as_ref()
            .map(|near| format!("; did you mean `{near}`?"))
            .unwrap_or_default();
        let detail = violation.detail.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        // The evidence profile's rules are known by name.
        let rule = violation.rule;
        let rule =
            if rule.starts_with(char::is_uppercase) { format!("[{rule}] ") } else { String::new() };
        self.line(format_args!("  {}{line}: {rule}{violation}{detail}{hint}", file.display()));
        if let (Some(column), Some(expression)) = (violation.column, expression) {
            let skipped = column.saturating_sub(60);
            let shown: String = expression.chars().skip(skipped).take(100).collect();
            self.line(format_args!("      {}", shown.replace(['\n', '\r', '\t'], " ")));
            self.line(format_args!("      {:>1$}", "^", column - skipped));
        }
    }

    /// A reader that has gone away changes nothing about what happened, so write errors are ignored.
    pub(crate) fn print(self, json: bool) -> ExitCode {
        if self.is_failure {
            anstream::stderr().write_all(self.text.as_bytes()).ok();
        }
        if json && !self.json.is_null() {
            writeln!(std::io::stdout(), "{}", json_text(&self.json)).ok();
        } else if !self.is_failure {
            anstream::stdout().write_all(self.text.as_bytes()).ok();
        }
        ExitCode::from(self.exit as u8)
    }
}

/// Tells of progress, on stderr.
pub(crate) fn note(message: &str) {
    writeln!(std::io::stderr(), "{}", visible(message)).ok();
}

/// Indented JSON in which whatever could steer a terminal is escaped.
pub(crate) fn json_text(value: &Value) -> String {
    format!("{value:#}").split('\n').map(visible).collect::<Vec<_>>().join("\n")
}
