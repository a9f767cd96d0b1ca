//! The commented `prereg.yaml` that `plimsoll init` writes.

use std::fmt::Write;

use plimsoll_prereg::Aggregate;

use crate::results::{Metric, Results};

/// Metrics beyond these are listed in a comment.
const DRAFTED_METRICS: usize = 5;
/// The precision that a draft states.
#[doc(hidden)]
pub const DRAFT_PRECISION: u8 = 6;

/// Drafts a pre-registration. A `pilot` run supplies names, but never the threshold: what is left
/// empty, the author must decide, and the file cannot be sealed until then.
#[doc(hidden)]
pub fn draft(created_at: &str, pilot: Option<&Results>) -> String {
    let run = pilot.map(|pilot| pilot.run.clone()).unwrap_or_default();
    // A JSON string is a YAML string, whatever it holds.
    let quoted = |text: Option<&str>| {
        text.map(|text| format!(" {}", serde_json::json!(text))).unwrap_or_default()
    };
    let (model, version) = (quoted(run.model.as_deref()), quoted(run.version.as_deref()));
    let tool = quoted(run.tools.first().copied());

    let usable = |metric: &&Metric| metric.evaluated > 0 && metric.aggregates.is_ok();
    let mut found: Vec<&Metric> =
        pilot.iter().flat_map(|pilot| &pilot.metrics).filter(usable).collect();
    // A seal's metrics cover the same rows; in a group of tasks, the group's cover the most.
    let rows = found.iter().map(|metric| metric.rows).max();
    found.sort_by_key(|metric| Some(metric.rows) != rows);
    let drafted =
        found.iter().take_while(|metric| Some(metric.rows) == rows).count().min(DRAFTED_METRICS);

    let (mut ids, mut metrics) = (Vec::<String>::new(), String::new());
    let names: Vec<&str> = if found.is_empty() {
        vec!["acc"]
    } else {
        found[..drafted].iter().map(|it| it.name()).collect()
    };
    for (position, name) in names.into_iter().enumerate() {
        let id = identifier(name, &ids);
        let mean =
            found.get(position).and_then(|it| it.aggregates.as_ref().ok()?.get(&Aggregate::Mean));
        let pilot =
            mean.map(|mean| format!("  # its mean in the pilot: {mean}")).unwrap_or_default();
        let _ = write!(
            metrics,
            "  - id: {id}\n    name:{}{pilot}\n    definition_uri:  # FILL IN: a link to its definition\n    direction: higher_is_better  # or lower_is_better\n",
            quoted(Some(found.get(position).map_or(name, |it| with_task(it))))
        );
        ids.push(id);
    }
    for metric in &found[drafted..] {
        let _ = writeln!(
            metrics,
            "  # Also in the pilot, on {} rows:{}",
            metric.rows,
            quoted(Some(metric.name()))
        );
    }
    let (id, rows) =
        (&ids[0], rows.map(|rows| format!(" The pilot had {rows} rows.")).unwrap_or_default());
    let fill = |value: &str, what: &str| {
        if value.is_empty() { format!("  # FILL IN: {what}") } else { value.to_owned() }
    };
    let (model, tool, version) = (
        fill(&model, "the model's name"),
        fill(&tool, "the harness's name"),
        fill(&version, "its version"),
    );
    format!(
        "\
# A pre-registration. Fill in what is empty, run `plimsoll check` on it, and seal it before the run.
# Paths are relative to this file. Only their digests leave this machine; all other text is logged.

# Part of the seal, so that the same files give the same seal everywhere. Leave it as it is.
created_at: {created_at}

subject:
  name:  # FILL IN: a name for this claim
  system_under_test:
    model:{model}
    prompt_path:  # FILL IN: the prompt as a text file, or the task's file if it is in that
    config_path:  # FILL IN: the model's settings, in JSON, YAML, TOML or any text; likewise

dataset:
  # JSON Lines, a JSON array, CSV, TSV or Parquet. Every row must be evaluated.{rows}
  path:  # FILL IN: a file, a glob, or a list of them
  sampling: exhaustive  # or random, stratified, other
  held_out:  # FILL IN: true if the rows were kept out of training and tuning, else false

harness:
  tool:{tool}
  version:{version}
  config_path:  # FILL IN: the task's definition

# `id` is what the rule calls a metric, and `name` what `plimsoll results` calls it.
metrics:
{metrics}
decision_rule:
  # Comparisons joined by AND, OR and NOT, on mean, median, min, max, p10, p50, p90, p95, count
  # or pass_rate.
  expression:  # FILL IN, for example: {id}.mean >= 0.80
  # primary_metric: {id}  # needed if the rule has several metrics
  precision: {DRAFT_PRECISION}

# Reasons for which a row may go unscored. With none, an unscored row makes an attempt INVALID.
exclusions: []
planned_attempts: 1
analysis_plan:  # FILL IN: how the result will be read and reported
"
    )
}

/// The shortest name that has the task in it, if any has. A bare `acc` would fit a run of any task.
fn with_task(metric: &Metric) -> &str {
    metric.names.iter().rfind(|name| name.contains('/')).map_or(metric.name(), String::as_str)
}

/// A metric id that is made from `name` and is not `taken`.
fn identifier(name: &str, taken: &[String]) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut id = words.join("_").to_lowercase();
    if !id.starts_with(|c: char| c.is_ascii_alphabetic()) {
        id.insert(0, 'm');
    }
    while taken.contains(&id) {
        id.push('_');
    }
    id
}
