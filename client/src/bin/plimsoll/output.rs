//! What a command has to say, to a person and to a program.

use std::{fmt::Display, io::Write, path::Path, process::ExitCode};

use anstyle::{AnsiColor, Style};
use plimsoll::{Error, Violation};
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
        self.text += &printable(&line.to_string());
        self.text.push('\n');
    }

    /// Adds a line that opens with a word in the colour of `tone`.
    pub(crate) fn marked(&mut self, tone: Exit, word: impl Display, rest: impl Display) {
        let style = tone.style();
        self.text.extend([style.to_string(), printable(&word.to_string()), format!("{style:#}")]);
        self.line(rest);
    }

    pub(crate) fn field(&mut self, label: &str, value: impl Display) {
        self.line(format_args!("  {label:<9} {value}"));
    }

    /// `document` is the file that any violations are in.
    pub(crate) fn failure(error: &Error, document: Option<&Path>) -> Self {
        let mut output = Self {
            is_failure: true,
            ..Self::new(Exit::Trouble, json!({ "error": error.to_string() }))
        };
        match error {
            Error::Nonconforming { violations, expression } => {
                let file = document.unwrap_or(Path::new("the document")).display();
                (output.exit, output.json["violations"]) = (Exit::Invalid, json!(violations));
                output.marked(Exit::Failed, "error:", format_args!(" {file} does not conform"));
                for violation in &violations.0 {
                    output.violation(&file, violation, expression.as_deref());
                }
                return output;
            }
            Error::Refused(refusal) if !refusal.violations.is_empty() => {
                let violations = refusal
                    .violations
                    .iter()
                    .map(|it| json!({"path": it.path, "rule": it.rule, "message": it.message}));
                (output.exit, output.json["violations"]) = (Exit::Invalid, violations.collect());
            }
            _ => {}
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

    fn violation(&mut self, file: &dyn Display, violation: &Violation, expression: Option<&str>) {
        let line = violation.line.map(|line| format!(":{line}")).unwrap_or_default();
        let hint = violation
            .nearest
            .as_ref()
            .map(|near| format!("; did you mean `{near}`?"))
            .unwrap_or_default();
        self.line(format_args!("  {file}{line}: {violation}{hint}"));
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
    writeln!(std::io::stderr(), "{}", printable(message)).ok();
}

/// Indented JSON in which whatever could steer a terminal is escaped.
pub(crate) fn json_text(value: &Value) -> String {
    escape(&format!("{value:#}"), |c| c != '\n' && steers(c))
}

fn printable(text: &str) -> String {
    escape(text, steers)
}

/// Control characters, line breaks, and marks that reorder text.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, unsafe_to_show: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !unsafe_to_show(c) => shown.push(c),
            '\n' => shown.push_str("\\n"),
            _ => shown.extend(format!("\\u{:04x}", u32::from(c)).chars()),
        }
    }
    shown
}
