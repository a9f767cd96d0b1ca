//! Inspect AI logs: `.json`, or `.eval`, which is a zip of a header and one file for each sample.
//!
//! A row is a sample with all its epochs. Records come in any order, so they are sorted by id.

use std::{collections::BTreeMap, io::BufRead, path::Path};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use plimsoll_canon::Digest;
use plimsoll_prereg::Ratio;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    Run,
    cell::{self, Cell, Members},
    collector::{Collector, admit},
    format::Format,
    inspect_reducer::reduce,
};
use crate::files::{extension, json_stream::JsonStream, open_text, sorter::Sorter, zip};

pub(super) const FORMAT: Format = Format {
    name: "Inspect AI",
    recognises: |head| {
        extension(head.path) == "eval" || (!head.lines && head.has(&["eval.task", "eval.model"]))
    },
    read,
};

const SORT_MEMORY: usize = 64 << 20;
/// The only header of a run that was killed.
const OPENING_HEADER: &str = "_journal/start.json";

#[derive(Deserialize)]
struct Eval {
    created: String,
    model: String,
    config: Config,
    #[serde(default)]
    packages: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Config {
    epochs: Option<u64>,
    epochs_reducer: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Summary {
    total_samples: u64,
    #[serde(default)]
    scores: Vec<Reported>,
}

#[derive(Deserialize)]
struct Reported {
    name: String,
    scorer: String,
    reducer: Option<String>,
    scored_samples: Option<u64>,
    #[serde(default)]
    metrics: BTreeMap<String, Figure>,
}

#[derive(Deserialize)]
struct Figure {
    value: serde_json::Value,
}

#[derive(Deserialize)]
struct Scored<'a> {
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    history: Option<Vec<IgnoredAny>>,
}

/// One epoch of one sample: its values by metric, as JSON text. An errored epoch has none.
type Values = BTreeMap<String, String>;

struct Log {
    status: Option<String>,
    eval: Option<Eval>,
    summary: Option<Summary>,
    edited: u64,
    records: u64,
    sorter: Sorter,
}

fn read(path: &Path, collector: &mut Collector) -> Result<Run> {
    let mut log = Log {
        status: None,
        eval: None,
        summary: None,
        edited: 0,
        records: 0,
        sorter: Sorter::new(SORT_MEMORY),
    };
    if extension(path) == "eval" {
        log.read_zip(path)?;
    } else {
        log.read_document(&mut JsonStream::new(open_text(path)?))?;
    }
    let Log { status, eval, summary, edited, records, sorter } = log;
    let (Eval { created, model, config, mut packages }, status) =
        (eval.context("it has no header")?, status.unwrap_or("started".into()));
    ensure!(records > 0, "the log holds no samples; run the evaluation without --no-log-samples");

    let declared = config.epochs_reducer.unwrap_or_default();
    let mut reducers = vec!["mean"];
    reducers.extend(declared.iter().map(String::as_str).filter(|name| *name != "mean"));
    let found = rows(sorter, config.epochs.unwrap_or(1), &reducers, collector)?;
    if let Some(summary) = summary {
        let expected = summary.total_samples;
        ensure!(
            status != "success" || found >= expected,
            "it holds {found} of the {expected} samples and epochs that it counts, so it is truncated"
        );
        for score in &summary.scores {
            let reducer =
                score.reducer.as_deref().or(declared.first().map(String::as_str)).unwrap_or("mean");
            let mean = ["accuracy", "mean"]
                .iter()
                .find_map(|name| score.metrics.get(*name)?.value.as_f64());
            let plain = (score.name == score.scorer).then(|| score.name.clone());
            for (name, mean) in plain
                .into_iter()
                .chain([format!("{}/{}", score.scorer, score.name)])
                .zip(mean.into_iter().cycle())
            {
                collector.expect_mean(&format!("{name}:{reducer}"), mean, score.scored_samples);
            }
        }
    }
    let faults = [
        (status != "success").then(|| format!("the run did not finish: its status is {status}")),
        (edited > 0).then(|| {
            format!(
                "scores were edited, invalidated or given after the run, in {edited} of the samples"
            )
        }),
    ];
    Ok(Run {
        tools: &["inspect", "inspect_ai"],
        version: packages.remove("inspect_ai"),
        model: Some(model),
        began: created.parse().ok(),
        faults: faults.into_iter().flatten().collect(),
        ..Run::default()
    })
}

impl Log {
    fn read_zip(&mut self, path: &Path) -> Result<()> {
        let is_sample = |name: &str| name.starts_with("samples/");
        let wanted =
            |name: &str| is_sample(name) || name == "header.json" || name == OPENING_HEADER;
        zip::members(path, wanted, |name, member| {
            let mut stream = JsonStream::new(member);
            match name {
                _ if is_sample(name) => self.read_sample(&mut stream).and_then(|()| stream.end()),
                OPENING_HEADER if self.eval.is_some() => Ok(()),
                _ => self.read_document(&mut stream),
            }
        })
    }

    fn read_document(&mut self, stream: &mut JsonStream<impl BufRead>) -> Result<()> {
        stream.members(|stream, name| match name {
            "status" => stream.parse().map(|status| self.status = status),
            "eval" => stream.parse().map(|eval| self.eval = eval),
            "results" => stream.parse_tree().map(|summary| self.summary = summary),
            "samples" => stream.items(|stream| self.read_sample(stream)),
            _ => stream.skip(),
        })?;
        stream.end()
    }

    fn read_sample(&mut self, stream: &mut JsonStream<impl BufRead>) -> Result<()> {
        let (mut id, mut epoch, mut values, mut errored, mut edited) =
            (None, 1_u64, Values::new(), false, false);
        let (mut completed, mut scored) = (None, None);
        stream.members(|stream, name| {
            match name {
                "id" => id = Some(cell::text_of(stream.parse()?).into_owned()),
                "epoch" => epoch = stream.parse()?,
                "error" => errored = stream.parse::<Option<IgnoredAny>>()?.is_some(),
                "invalidation" => edited |= stream.parse::<Option<IgnoredAny>>()?.is_some(),
                "completed_at" => completed = time(stream)?,
                "events" => scored = last_scoring(stream)?,
                "scores" => {
                    for (scorer, score) in
                        stream.parse::<Option<BTreeMap<String, Scored<'_>>>>()?.unwrap_or_default()
                    {
                        edited |= score.history.is_some_and(|history| !history.is_empty());
                        let Some(value) = score.value else { continue };
                        let mut keep = |name: String, value: &RawValue| {
                            admit(&name, values.len())
                                .map(|()| drop(values.insert(name, value.get().into())))
                        };
                        match Members::of(value) {
                            Some(Members(keys)) => keys
                                .iter()
                                .try_for_each(|(key, it)| keep(format!("{scorer}/{key}"), it)),
                            None => keep(scorer, value),
                        }?;
                    }
                }
                _ => stream.skip()?,
            }
            Ok(())
        })?;
        self.records += 1;
        self.edited += u64::from(edited || (completed.is_some() && scored > completed));
        let id = Digest::of(&[id
            .with_context(|| format!("sample {} has no id", self.records))?
            .as_bytes()]);
        if errored {
            for value in values.values_mut() {
                "null".clone_into(value);
            }
        }
        let record = postcard::to_stdvec(&(self.records, epoch, errored, values))?;
        self.sorter.push(&[&id.0, &self.records.to_be_bytes(), &record])
    }
}

/// When a sample was last scored. `inspect score` leaves no other trace.
fn last_scoring(stream: &mut JsonStream<impl BufRead>) -> Result<Option<Timestamp>> {
    let mut last = None;
    stream.items(|stream| {
        let (mut is_score, mut at) = (false, None);
        stream.members(|stream, name| match name {
            "event" => stream.parse::<&RawValue>().map(|kind| is_score = kind.get() == "\"score\""),
            "timestamp" => time(stream).map(|time| at = time),
            _ => stream.skip(),
        })?;
        last = last.max(at.filter(|_| is_score));
        Ok(())
    })?;
    Ok(last)
}

fn time(stream: &mut JsonStream<impl BufRead>) -> Result<Option<Timestamp>> {
    Ok(cell::text_of(stream.parse()?).parse().ok())
}

/// Hands each sample to the collector, and returns the number of distinct samples and epochs.
fn rows(sorter: Sorter, epochs: u64, reducers: &[&str], collector: &mut Collector) -> Result<u64> {
    let (set, mut found) = (collector.row_set("")?, 0);
    collector.unit = "sample";
    let mut row = |sample: BTreeMap<u64, (u64, bool, Values)>| -> Result<()> {
        let Some((position, ..)) = sample.values().next() else { return Ok(()) };
        found += sample.len() as u64;
        collector.row(set, None, *position)?;
        let mut metrics = BTreeMap::<&str, Vec<&str>>::new();
        for (name, value) in sample.values().flat_map(|(.., values)| values) {
            metrics.entry(name).or_default().push(value);
        }
        for ((name, written), reducer) in
            metrics.iter().flat_map(|metric| reducers.iter().map(move |it| (metric, it)))
        {
            collector.score(
                set,
                &[name, ":", *reducer].concat(),
                (*reducer == "mean").then_some(name),
                || {
                    let values: Vec<_> =
                        written.iter().map(|it| value_of(it)).collect::<Result<_, _>>()?;
                    let values: Option<Vec<_>> = values.into_iter().collect();
                    // Reducing only the epochs that went well would flatter.
                    let whole = values.filter(|values| {
                        values.len() == sample.len() && values.len() as u64 >= epochs
                    });
                    whole.map_or(Ok(None), |values| {
                        reduce(reducer, values.into_iter().map(|it| it.value).collect())
                    })
                },
            )?;
        }
        Ok(())
    };
    let (mut current, mut sample) = (Vec::new(), BTreeMap::new());
    sorter.finish(|item| {
        let (id, record) = (&item[..32], &item[40..]);
        if id != current {
            row(std::mem::take(&mut sample))?;
            id.clone_into(&mut current);
        }
        let (position, epoch, errored, values): (u64, u64, bool, Values) = postcard::from_bytes(record)?;
        // A resumed run may do an errored epoch again. A second score would be a second try.
        match sample.insert(epoch, (position, errored, values)) {
            Some((first, false, _)) => bail!("sample {position} repeats the id and epoch of sample {first}; a row may be counted only once"),
            _ => Ok(()),
        }
    })?;
    row(sample)?;
    Ok(found)
}

fn value_of(json: &str) -> Cell {
    match json {
        "\"C\"" => Ok(Some(Ratio::from(1).into())),
        "\"P\"" => Ok(Some(Ratio::from(1).over(2).into())),
        "\"I\"" | "\"N\"" => Ok(Some(Ratio::from(0).into())),
        // A blanked `NaN`. Inspect counts any other word as 0, so none may pass for a missing value.
        _ if json == "null" || (json.len() > 2 && json.trim_matches(['"', ' ']).is_empty()) => {
            Ok(None)
        }
        _ => {
            let cell =
                cell::from_json(serde_json::from_str(json).map_err(|error| error.to_string())?);
            cell?.map(Some).ok_or_else(|| cell::not_a_number(json.trim_matches('"')))
        }
    }
}
