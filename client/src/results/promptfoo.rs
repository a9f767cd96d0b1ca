//! promptfoo's JSON output. Each pair of prompt and provider is a column, and columns are never pooled.

use std::{borrow::Cow, cell::LazyCell, io::BufRead, path::Path};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Run,
    cell::{self, Members},
    collector::Collector,
    format::Format,
};
use crate::files::{is_named_as_lines, json_stream::JsonStream, open_text};

pub(super) const FORMAT: Format = Format {
    name: "promptfoo",
    recognises: |head| {
        let marks = [
            &["results.results"][..],
            &["results.version"],
            &["results", "version"],
            &["results", "stats"],
        ];
        head.has(&["testIdx", "promptIdx"])
            || (!head.lines && marks.into_iter().any(|members| head.has(members)))
    },
    read,
};

/// The `failureReason` of a call that went wrong, as opposed to an assertion that failed.
const ERROR: u8 = 2;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    #[serde(borrow)]
    score: Option<&'a RawValue>,
    named_scores: Option<Members<'a>>,
    success: Option<bool>,
    test_idx: Option<u64>,
    prompt_idx: Option<usize>,
    failure_reason: Option<u8>,
    error: Option<&'a RawValue>,
    grading_result: Option<&'a RawValue>,
    prompt: Option<Labels>,
    provider: Option<Labels>,
}

#[derive(Deserialize)]
struct Grading<'a> {
    #[serde(borrow, rename = "componentResults")]
    components: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Component<'a> {
    #[serde(borrow)]
    pass: Option<&'a RawValue>,
    assertion: Option<Assertion<'a>>,
}

#[derive(Deserialize)]
struct Assertion<'a> {
    #[serde(borrow)]
    metric: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Labels {
    id: Option<String>,
    label: Option<String>,
    display: Option<String>,
}

impl Labels {
    fn name(&self) -> Option<&str> {
        [&self.label, &self.display, &self.id]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .find(|name| !name.is_empty())
    }
}

#[derive(Default)]
struct Header {
    columns: Vec<Value>,
    timestamp: Option<String>,
    version: Option<String>,
    repeat: u64,
}

fn read(path: &Path, collector: &mut Collector) -> Result<Run> {
    ensure!(
        !is_named_as_lines(path),
        "promptfoo's JSON Lines say too little about the run; write it with `-o out.json`"
    );
    // The columns decide what the metrics are called, and may be listed after the rows.
    let mut header = Header::default();
    walk(&mut JsonStream::new(open_text(path)?), 0, &mut header, &mut |stream| stream.skip())?;
    ensure!(
        header.repeat <= 1,
        "it was run with --repeat, so each test would count as several rows"
    );
    let several = header.columns.len() > 1;
    collector.unit = "result";

    let (mut stream, mut position, mut only) = (JsonStream::new(open_text(path)?), 0, None);
    walk(&mut stream, 0, &mut Header::default(), &mut |stream| {
        let row: Row<'_> = stream.parse()?;
        position += 1;
        let labels = || {
            [&row.prompt, &row.provider]
                .map(|it| it.as_ref().and_then(Labels::name).map(str::to_owned))
        };
        let column = match row.prompt_idx {
            None if several => column_of(&labels(), &header.columns),
            None => (*only.get_or_insert_with(labels) == labels()).then_some(0),
            column => column,
        };
        let column = column.filter(|column| several || *column == 0);
        let column = column.with_context(|| {
            format!(
                "result {position} cannot be assigned to one of the file's prompts and providers"
            )
        })?;
        let (set, suffix) = (collector.row_set(&set_name(column))?, format!("#{column}"));
        collector.row(set, row.test_idx.map(|id| id.to_string()).as_deref(), position)?;
        // A failed assertion sets `error` too. In older files only a real error has no grading.
        let errored = row
            .failure_reason
            .map_or(row.error.is_some() && row.grading_result.is_none(), |reason| reason == ERROR);
        let mut score = |name: &str, value, passed: &dyn Fn() -> Option<bool>| {
            let cell = || {
                if errored {
                    Ok(None)
                } else {
                    cell::with_pass_bit(cell::from_json(value), passed())
                }
            };
            collector.score(set, &[name, &suffix].concat(), (!several).then_some(name), cell)
        };
        if let Some(value) = row.score {
            score("score", value, &|| row.success)?;
        }
        let assertions = LazyCell::new(|| assertions(row.grading_result));
        for (name, value) in row.named_scores.unwrap_or_default().0 {
            // The test's own `success` would not do: under a threshold, it can pass while they fail.
            let own = || assertions.iter().filter(|(metric, _)| *metric == name);
            score(&name, value, &|| own().map(|(_, pass)| *pass).reduce(|all, this| all && this))?;
        }
        Ok(())
    })?;
    stream.end()?;

    for (column, totals) in header.columns.iter().map(|it| &it["metrics"]).enumerate() {
        let counts = ["testPassCount", "testFailCount", "testErrorCount"];
        let expected: u32 = counts
            .iter()
            .filter_map(|name| u32::try_from(totals[name].as_u64()?).ok())
            .fold(0, u32::saturating_add);
        let set = collector.row_set(&set_name(column))?;
        let found = collector.rows_in(set);
        ensure!(
            found >= expected.into(),
            "it holds {found} of the {expected} results that it counts for column {column}, so it is truncated"
        );
        if let Some(sum) = totals["score"].as_f64().filter(|_| found == u64::from(expected)) {
            collector.expect_mean(&format!("score#{column}"), sum / f64::from(expected), None);
        }
        for (name, weight) in totals["namedScoreWeights"].as_object().into_iter().flatten() {
            if let Some((sum, weight)) = totals["namedScores"][name].as_f64().zip(weight.as_f64()) {
                collector.expect_mean(&format!("{name}#{column}"), sum / weight, None);
            }
        }
    }
    Ok(Run {
        tools: &["promptfoo"],
        version: header.version,
        began: header.timestamp.and_then(|it| it.parse().ok()),
        ..Run::default()
    })
}

/// The metric of each assertion that names one, and whether it passed.
fn assertions(grading: Option<&RawValue>) -> Vec<(Cow<'_, str>, bool)> {
    let grading = grading.and_then(|it| serde_json::from_str::<Grading<'_>>(it.get()).ok());
    let components = grading.into_iter().flat_map(|it| it.components);
    let named = components.filter_map(|component| {
        let Component { pass, assertion } = serde_json::from_str(component.get()).ok()?;
        let metric = assertion?.metric.filter(|it| it.get().starts_with('"'))?;
        Some((cell::text_of(metric), pass.is_some_and(|it| it.get() == "true")))
    });
    named.collect()
}

/// Version 3 nests the rows in `results.results`; version 2 may have them in `results`.
fn walk<R: BufRead>(
    stream: &mut JsonStream<R>,
    depth: u8,
    header: &mut Header,
    row: &mut dyn FnMut(&mut JsonStream<R>) -> Result<()>,
) -> Result<()> {
    stream.members(|stream, name| match (name, stream.peek()?) {
        ("results" | "table" | "head", Some(b'{')) if depth < 3 => {
            walk(stream, depth + 1, header, row)
        }
        ("results", _) => stream.items(&mut *row),
        ("prompts", _) => stream
            .parse_tree::<Option<_>>()
            .map(|columns| header.columns = columns.unwrap_or_default()),
        ("timestamp", _) => stream.parse().map(|timestamp| header.timestamp = timestamp),
        ("metadata", _) => stream
            .parse_tree::<Value>()
            .map(|it| header.version = it["promptfooVersion"].as_str().map(Into::into)),
        ("runtimeOptions", _) => stream
            .parse_tree::<Value>()
            .map(|it| header.repeat = it["repeat"].as_u64().unwrap_or(1)),
        _ => stream.skip(),
    })
}

/// In version 2 a row has no index, and is known by its prompt's and its provider's labels.
fn column_of([prompt, provider]: &[Option<String>; 2], columns: &[Value]) -> Option<usize> {
    let (prompt, provider) = (prompt.as_deref()?, provider.as_deref()?);
    let fits = |column: &&Value| {
        (column["label"] == prompt || column["display"] == prompt) && column["provider"] == provider
    };
    let mut found = columns.iter().enumerate().filter(|(_, column)| fits(column));
    found.next().filter(|_| found.next().is_none()).map(|(position, _)| position)
}

fn set_name(column: usize) -> String {
    format!("column {column}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_component_hides_no_other() {
        let grading = r#"{"componentResults": [7, null, {"assertion": "x"}, {"pass": true, "assertion": {"metric": "m"}}]}"#;
        assert_eq!(assertions(Some(serde_json::from_str(grading).unwrap())), [("m".into(), true)]);
    }
}
