//! A DeepEval test run. Its `metricsScores` is not read, since it also counts spans.

use std::{borrow::Cow, io::BufRead, path::Path};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Run, cell,
    collector::{Collector, RowSet},
    format::Format,
};
use crate::files::{json_stream::JsonStream, open_text};

pub(super) const FORMAT: Format = Format {
    name: "DeepEval",
    recognises: |head| {
        !head.lines
            && ["testRunData", "testCases", "conversationalTestCases"]
                .iter()
                .any(|it| head.has(&[it]))
    },
    read,
};

#[derive(Deserialize)]
struct Case<'a> {
    #[serde(borrow, rename = "metricsData")]
    metrics: Option<Vec<Measured<'a>>>,
}

#[derive(Deserialize)]
struct Measured<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    score: Option<&'a RawValue>,
    success: Option<bool>,
    error: Option<&'a RawValue>,
}

fn read(path: &Path, collector: &mut Collector) -> Result<Run> {
    let (mut stream, set, mut counted) =
        (JsonStream::new(open_text(path)?), collector.row_set("")?, 0_u64);
    collector.unit = "test case";
    stream.members(|stream, name| match name {
        "testRunData" => {
            stream.members(|stream, name| member(stream, name, collector, set, &mut counted))
        }
        _ => member(stream, name, collector, set, &mut counted),
    })?;
    stream.end()?;
    let found = collector.rows_in(set);
    ensure!(
        found >= counted,
        "it holds {found} of the {counted} test cases that it counts, so it is truncated"
    );
    Ok(Run { tools: &["deepeval"], ..Run::default() })
}

fn member(
    stream: &mut JsonStream<impl BufRead>,
    name: &str,
    collector: &mut Collector,
    set: RowSet,
    counted: &mut u64,
) -> Result<()> {
    match name {
        "testCases" | "conversationalTestCases" => stream.items(|stream| {
            collector.row(set, None, collector.rows_in(set) + 1)?;
            for metric in stream.parse::<Case<'_>>()?.metrics.unwrap_or_default() {
                let score = metric.score.filter(|_| metric.error.is_none());
                let cell =
                    || cell::with_pass_bit(score.map_or(Ok(None), cell::from_json), metric.success);
                collector.score(set, &metric.name, None, cell)?;
            }
            Ok(())
        }),
        "testPassed" | "testFailed" => {
            stream.parse::<Option<u32>>().map(|count| *counted += u64::from(count.unwrap_or(0)))
        }
        _ => stream.skip(),
    }
}
