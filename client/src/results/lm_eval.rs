//! lm-evaluation-harness: one `samples_TASK_TIME.jsonl`, or a whole run by its `results_TIME.json`.
//!
//! A document has one line for each filter, and filters are never pooled. A group is the mean over
//! the documents of its own tasks.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use plimsoll_service::files::folder_of;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Run,
    cell::{self, Cell, Members, Text},
    collector::Collector,
    format::{Format, Head},
};
use crate::files::{extension, json_stream::JsonStream, open_text};

pub(super) const FORMAT: Format = Format { name: "lm-evaluation-harness", recognises, read };

/// The members of a line that are no metrics, for files that do not list their metrics.
const PLAIN_MEMBERS: [&str; 11] = [
    "doc_id",
    "doc",
    "target",
    "arguments",
    "resps",
    "filtered_resps",
    "filter",
    "metrics",
    "doc_hash",
    "prompt_hash",
    "target_hash",
];
/// Aggregations under which the rows are not values of the metric at all.
const NO_MEANS: [&str; 3] = ["perplexity", "weighted_perplexity", "bits_per_byte"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    results: BTreeMap<String, BTreeMap<String, Value>>,
    group_subtasks: BTreeMap<String, Vec<String>>,
    configs: BTreeMap<String, Value>,
    #[serde(rename = "n-samples")]
    n_samples: BTreeMap<String, Value>,
    config: Value,
    date: Option<f64>,
    lm_eval_version: Option<String>,
    model_name: Option<String>,
}

fn recognises(head: &Head<'_>) -> bool {
    let samples = head.has(&["doc_id", "filtered_resps"])
        || (head.has(&["doc_id", "doc"]) && task_of(head.path).is_some());
    samples
        || (!head.lines
            && head.has(&["results"])
            && (head.has(&["configs"]) || head.has(&["group_subtasks"])))
}

fn read(path: &Path, collector: &mut Collector) -> Result<Run> {
    let mut run = siblings(path)?;
    let (summary, files) = if is_summary(path) {
        (Some(path.to_owned()), run.into_iter().filter(|it| task_of(it).is_some()).collect())
    } else {
        run.retain(|it| is_summary(it));
        (run.pop(), vec![path.to_owned()])
    };
    ensure!(
        !files.is_empty(),
        "no samples_*.jsonl of this run lies beside it; run lm_eval with --log_samples"
    );
    let summary = summary.map(|file| {
        let parse = || JsonStream::new(open_text(&file)?).parse_tree::<Summary>();
        parse().with_context(|| file.display().to_string())
    });
    let summary = summary.transpose()?.unwrap_or_default();
    let tasks: BTreeSet<&str> = files.iter().map(|file| task_of(file).unwrap_or("task")).collect();
    if is_summary(path)
        && let Some(task) = summary.n_samples.keys().find(|task| !tasks.contains(task.as_str()))
    {
        anyhow::bail!("the samples file of the task {task} is missing");
    }

    let groups: Vec<_> = summary
        .group_subtasks
        .keys()
        .map(|group| (group.as_str(), summary.tasks_in(group)))
        .collect();
    for file in &files {
        let task = task_of(file).unwrap_or("task");
        let whole = groups.iter().filter(|(group, members)| {
            *group != task && members.contains(task) && members.is_subset(&tasks)
        });
        let scopes: Vec<&str> = [task].into_iter().chain(whole.map(|(group, _)| *group)).collect();
        let read = read_samples(file, &scopes, files.len() == 1, &summary, collector);
        if file == path { read } else { read.with_context(|| file.display().to_string()) }?;
    }
    for (scope, figures) in &summary.results {
        for (name, mean) in
            figures.iter().filter_map(|(name, figure)| Some((name, figure.as_f64()?)))
        {
            collector.expect_mean(&format!("{scope}/{name}"), mean, None);
        }
    }
    Ok(Run {
        tools: &["lm-eval", "lm-evaluation-harness"],
        version: summary.lm_eval_version,
        model: summary
            .model_name
            .filter(|name| !name.is_empty() && names_model(&summary.config["model_args"])),
        began: summary
            .date
            .and_then(|seconds| jiff::Timestamp::from_duration(seconds_of(seconds)?).ok()),
        parts: files,
        ..Run::default()
    })
}

/// Unless one of these arguments is given, `model_name` is made up at random.
fn names_model(arguments: &Value) -> bool {
    let given = |key: &str| {
        arguments
            .as_str()
            .map_or(arguments.get(key).is_some(), |text| text.contains(&format!("{key}=")))
    };
    arguments.is_null()
        || ["peft", "delta", "pretrained", "model", "path", "engine"].into_iter().any(given)
}

fn seconds_of(seconds: f64) -> Option<jiff::SignedDuration> {
    jiff::SignedDuration::try_from_secs_f64(seconds).ok()
}

/// Reads one task's lines into `scopes`: the task itself, then its groups.
fn read_samples(
    file: &Path,
    scopes: &[&str],
    alone: bool,
    summary: &Summary,
    collector: &mut Collector,
) -> Result<()> {
    let task = scopes[0];
    let listed = |list: &str, member: &'static str| {
        let items = summary.configs.get(task).and_then(|config| config[list].as_array());
        items.into_iter().flatten().filter_map(move |item| Some((item[member].as_str()?, item)))
    };
    let declared: Vec<&str> = listed("filter_list", "name").map(|(name, _)| name).collect();
    let aggregations: HashMap<&str, &str> = listed("metric_list", "metric")
        .filter_map(|(name, item)| Some((name, item["aggregation"].as_str()?)))
        .collect();
    let (mut seen, mut filters) = (HashMap::<String, usize>::new(), BTreeSet::new());

    JsonStream::new(open_text(file)?).lines(|stream| {
        let line = stream.line();
        let members: Members<'_> = stream.parse()?;
        let id = cell::text_of(
            members.get("doc_id").with_context(|| format!("line {line} has no doc_id"))?,
        );
        let filter = match (members.get("filter"), &declared[..]) {
            (Some(filter), _) => cell::text_of(filter),
            (None, []) => "none".into(),
            // Older files do not label a line; a document's lines follow the order of the filters.
            (None, declared) => {
                let earlier =
                    seen.entry(id.to_string()).and_modify(|count| *count += 1).or_default();
                declared[*earlier % declared.len()].into()
            }
        };
        let names: Option<Vec<Text<'_>>> =
            members.get("metrics").and_then(|list| serde_json::from_str(list.get()).ok());
        let is_metric = |name: &str| {
            names
                .as_ref()
                .map_or(!PLAIN_MEMBERS.contains(&name), |names| names.iter().any(|it| it.0 == name))
        };
        for &scope in scopes {
            let set = collector.row_set(&set_name(scope, &filter))?;
            collector.row(set, (scope == task).then_some(&id), line)?;
            for (name, value) in members.0.iter().filter(|(name, _)| is_metric(name)) {
                let short = || short_names(scope, name, &filter, alone && scope == task);
                let Some(series) =
                    collector.series(set, &[scope, "/", name, ",", &filter].concat(), short)?
                else {
                    continue;
                };
                collector.put(series, cell_of(value, aggregations.get(&**name).copied()))?;
            }
        }
        if !filters.contains(&*filter) {
            filters.insert(filter.into_owned());
        }
        Ok(())
    })?;

    let Some(expected) =
        summary.n_samples.get(task).and_then(|counts| counts["effective"].as_u64())
    else {
        return Ok(());
    };
    for filter in filters
        .iter()
        .map(String::as_str)
        .chain(declared)
        .chain(filters.is_empty().then_some("none"))
    {
        let set = collector.row_set(&set_name(task, filter))?;
        let found = collector.rows_in(set);
        ensure!(
            found >= expected,
            "it holds {found} of the {expected} rows that the run counts for the filter {filter}, so it is truncated"
        );
    }
    Ok(())
}

/// An aggregation of the task's own may be a mean, which the reported figure shows. With an unscored
/// row that cannot be seen.
fn cell_of(value: &RawValue, aggregation: Option<&str>) -> Cell {
    let (cell, aggregation) = (cell::from_json(value), aggregation.unwrap_or("mean"));
    let unproven = matches!(cell, Ok(None)) && !matches!(aggregation, "mean" | "nanmean");
    if unproven || NO_MEANS.contains(&aggregation) || value.get().starts_with('[') {
        return Err(
            "the harness computes it over all rows together, so it is no mean of rows".to_owned()
        );
    }
    cell
}

/// A filter may be left out only if it is `none`, and a task only if it is the one that was read.
fn short_names(scope: &str, metric: &str, filter: &str, alone: bool) -> Vec<String> {
    let unfiltered = filter == "none";
    let names = [
        unfiltered.then(|| format!("{scope}/{metric}")),
        alone.then(|| format!("{metric},{filter}")),
        (alone && unfiltered).then(|| metric.to_owned()),
    ];
    names.into_iter().flatten().collect()
}

impl Summary {
    /// The tasks in a group, through any subgroups.
    fn tasks_in<'a>(&'a self, group: &'a str) -> BTreeSet<&'a str> {
        let (mut tasks, mut visited, mut open) = (BTreeSet::new(), BTreeSet::new(), vec![group]);
        while let Some(name) = open.pop() {
            match self.group_subtasks.get(name).filter(|members| !members.is_empty()) {
                Some(members) if visited.insert(name) => {
                    open.extend(members.iter().map(String::as_str))
                }
                Some(_) => {}
                None => drop(tasks.insert(name)),
            }
        }
        tasks
    }
}

/// Whether a file of an lm-eval run is its `results_TIME.json`.
pub(super) fn is_summary(path: &Path) -> bool {
    extension(path) == "json"
}

/// A name's two halves, around the `_` before the time that all files of one run share.
pub(super) fn split_at_time(path: &Path) -> Option<(&str, &str)> {
    let name = path.file_name()?.to_str()?;
    name[..name.rfind(".json")?]
        .rsplit_once('_')
        .filter(|(_, time)| time.starts_with(|c: char| c.is_ascii_digit()))
}

fn task_of(path: &Path) -> Option<&str> {
    split_at_time(path)?.0.strip_prefix("samples_").filter(|_| !is_summary(path))
}

/// The files of the same run, in the order of their names.
fn siblings(path: &Path) -> Result<Vec<PathBuf>> {
    let Some((_, time)) = split_at_time(path) else { return Ok(Vec::new()) };
    let mut files: Vec<_> = fs::read_dir(folder_of(path))?
        .map(|entry| entry.map(|it| it.path()))
        .collect::<Result<_, _>>()?;
    files.retain(|file| split_at_time(file).is_some_and(|(_, theirs)| theirs == time));
    files.sort();
    Ok(files)
}

fn set_name(task: &str, filter: &str) -> String {
    [task, " under the filter ", filter].concat()
}
