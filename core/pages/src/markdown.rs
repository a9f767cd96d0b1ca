//! A report for a pull request or a CI summary. It is kept short, and carries no receipt.

use std::fmt::Display;

use plimsoll_prereg::Clause;
use plimsoll_receipt::{Contents, Report, Status};

use crate::{
    inert::{code, prose},
    record::RecordView,
    seal::{SealView, UNFOLDED},
    words::{counted, number, spaced, titled, when},
};

/// The first line of such a report.
pub const MARKDOWN_OPENING: &str = "<!-- plimsoll report -->";

/// Forges limit a comment or a summary, so longer texts and lists are cut.
const TEXT_BYTES: usize = 2000;
const LISTED: usize = 40;
const ALIKE: usize = 5;

/// Whatever is not a literal passes through `text` or `code`, and never begins a line.
struct Markdown(Vec<String>);

/// The report in Markdown, unless the receipt was false.
pub fn markdown(report: &Report) -> Option<String> {
    let (contents, mut page) =
        (report.contents.as_ref()?, Markdown(vec![MARKDOWN_OPENING.to_owned()]));
    page.0.push(format!("## Plimsoll: {}", code(&cut(contents.name()))));
    for check in report.doubts() {
        page.0.push(format!("**Not verified:** {}.", text(&check.message)));
    }
    match contents.record.as_ref().zip(report.evidence.as_ref()) {
        Some((logged, evidence)) => page.record(&RecordView::of(logged, evidence)),
        None => page.seal(contents, &SealView::of(contents, contents.claim()?)),
    }
    if !report.disclosures.is_empty() {
        page.0.push("### Disclosures".to_owned());
        // A chain of seals has one for each link. The others must not be cut off for those.
        let kinds = report.disclosures.chunk_by(|a, b| a.kind == b.kind).flat_map(|alike| {
            let (shown, more) = alike.split_at(alike.len().min(ALIKE));
            let more = (!more.is_empty()).then(|| format!("- and {} more like that", more.len()));
            shown.iter().map(|it| format!("- Note: {}", text(&it.message))).chain(more)
        });
        page.0.push(kinds.collect::<Vec<_>>().join("\n"));
    }
    page.vouching(report, contents);
    Some(page.0.join("\n\n") + "\n")
}

impl Markdown {
    fn seal(&mut self, contents: &Contents, view: &SealView<'_>) {
        let (claim, seal) = (view.claim, &view.claim.seal);
        let latest = view
            .latest
            .as_ref()
            .map(|(it, _)| format!("**{}** at attempt {}", view.headline(it), it.number));
        let superseded =
            if claim.superseded_by.is_empty() { "" } else { " This seal is **superseded**." };
        let latest = latest.unwrap_or_else(|| "**No attempt** is logged".to_owned());
        self.0.push(format!("{latest} ({}).{superseded}", view.plan(contents)));

        self.0.extend(["### What was promised", "The claim passes if:"].map(str::to_owned));
        let mut depth = 0;
        self.list(view.outline.iter().filter_map(|clause| {
            let indent = "  ".repeat(depth);
            let (line, opens) = match clause {
                Clause::All => ("all of these hold:".to_owned(), 1),
                Clause::Any => ("at least one of these holds:".to_owned(), 1),
                Clause::Term(term) => (text(view.demand(term)), 0),
                Clause::End => {
                    depth -= 1;
                    return None;
                }
            };
            depth += opens;
            Some(format!("{indent}- {line}"))
        }));
        let [model, tool, version] =
            [&seal.subject.system_under_test.model, &seal.harness.tool, &seal.harness.version]
                .map(|it| code(&cut(it)));
        let (time, rows) = (when(claim.time), counted(seal.dataset.n, "row"));
        self.0.push(format!(
            "Sealed at {time} for the model {model}, on {rows}, with {tool} {version}."
        ));

        let Some((latest, terms)) = &view.latest else { return };
        self.0.push("### What came out".to_owned());
        self.list(terms.iter().map(|it| {
            let value =
                it.value.as_ref().map(|value| format!(", at {}", text(value))).unwrap_or_default();
            format!("- {} is **{}**{value}", code(&cut(&it.term)), it.word())
        }));
        self.list(
            latest
                .judgement
                .reasons
                .iter()
                .map(|reason| format!("- Invalid because {}", text(reason))),
        );
        self.attempts(view);
    }

    /// No user's text is in the table: a term has only letters, digits and comparators.
    fn attempts(&mut self, view: &SealView<'_>) {
        let count = counted(view.rows.len(), "attempt");
        let shown = if view.rows.len() > UNFOLDED {
            format!(" The last {UNFOLDED}:")
        } else {
            String::new()
        };
        self.0.extend([
            "### How many times it was tried".to_owned(),
            format!("This seal has {count}: {}.{shown}", view.tally()),
        ]);
        let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let terms = view.featured.iter().map(|term| code(&cut(term)));
        let head: Vec<_> =
            ["Attempt", "Verdict", "Logged"].map(str::to_owned).into_iter().chain(terms).collect();
        let mut table = vec![row(head.clone()), row(vec!["---".to_owned(); head.len()])];
        table.extend(view.rows.iter().take(UNFOLDED).map(|(attempt, terms)| {
            let values = terms.iter().map(|it| match &it.value {
                Some(value) => format!("{}, {}", text(value), it.word()),
                None => it.word().to_owned(),
            });
            row([attempt.number.to_string(), view.headline(attempt), when(attempt.time)]
                .into_iter()
                .chain(values)
                .collect())
        }));
        self.0.push(table.join("\n"));
    }

    fn record(&mut self, view: &RecordView<'_>) {
        let (record, registration) = (view.record, view.record.registration());
        self.0.extend([
            format!("An evidence record in the state **{}**.", record.state()),
            "### What was promised".to_owned(),
            format!("Claim: {}", text(&registration.claim.statement)),
            format!("Scope: {}", text(&registration.claim.scope)),
            "### What came out".to_owned(),
        ]);
        let gates = record.gates().map(|it| {
            let advisory = if it.gate.binding { "" } else { " (not binding)" };
            format!("- Gate **{}**: {}{advisory}", spaced(it.status), text(&it))
        });
        self.list(gates);
        self.list(
            view.regions.layers.iter().map(|it| format!("- {}: {}", it.name, text(&it.region))),
        );
        self.0.push("Each layer answers its own question:".to_owned());
        self.list(view.evidence.layers().map(|(layer, finding, message)| {
            let message =
                if message.is_empty() { String::new() } else { format!(": {}", text(message)) };
            format!("- {} is **{}**{message}", titled(layer), spaced(finding))
        }));
        let (results, planned) =
            (counted(record.attempts(), "result"), number(registration.procedure.planned_attempts));
        self.0.extend([
            "### How many times it was tried".to_owned(),
            format!("The record has {results} ({planned} planned). Its events, the newest first:"),
        ]);
        self.list(view.timeline.iter().rev().map(|(event, time)| {
            let gist = event.payload.gist().map(|it| format!(": {}", text(it))).unwrap_or_default();
            format!(
                "- {} by {}, logged at {}{gist}",
                titled(event.kind),
                code(&event.actor_id),
                when(*time)
            )
        }));
    }

    fn vouching(&mut self, report: &Report, contents: &Contents) {
        let vouching = report.vouching(contents);
        self.0.extend([
            "### Who vouches for that".to_owned(),
            text(format_args!("{} {}", vouching.scope, vouching.sentence)),
        ]);
        let skipped = report
            .checks
            .iter()
            .filter(|it| it.status == Status::NotChecked && it.name != "checkpoint");
        self.list(skipped.map(|it| format!("- Not checked: {}.", text(&it.message))));
        let command = code(&format!(
            "plimsoll history {} --registry URL --log-key log.vkey",
            contents.subject
        ));
        self.0.push(format!("This summary proves nothing by itself. For the proof: {command}"));
    }

    fn list(&mut self, mut items: impl Iterator<Item = String>) {
        let mut lines: Vec<_> = items.by_ref().take(LISTED).collect();
        lines.extend(items.next().map(|_| "- and more, which the HTML report has".to_owned()));
        self.0.extend((!lines.is_empty()).then(|| lines.join("\n")));
    }
}

fn text(value: impl Display) -> String {
    prose(&cut(value))
}

fn cut(value: impl Display) -> String {
    plimsoll_canon::clipped(&value.to_string(), TEXT_BYTES).into_owned()
}
