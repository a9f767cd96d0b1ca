//! Times the commands that read datasets and results, each beside a yardstick on the same file.
//!
//! Needs `sort`, `openssl` and `python3`.
#![allow(clippy::unwrap_used, reason = "a failure here is a failed run")]

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Instant,
};

use clap::Parser;
use fastrand::Rng;
use plimsoll_tests::{
    Ran, User,
    documents::{seal, with},
};
use serde_json::{Value, json};

const DATASET_BYTES: usize = 235_000_000;
const ROWS: usize = 1_000_000;
const WORDS: &str = "the of and a to in is that it was for on are as with they at be this from have \
    or by one had not but what all were when we there can an your which their said if do will each \
    about how many apples Janet sells number total answer question because therefore 12 48 3.5 $20";
const RARE_WORDS: [&str; 8] = ["\n", "\n\n", "\"so\"", "\\frac", "café", "Janet’s", "数学", "→"];

const JSON_LINES: &str = "[json.loads(l) for l in f]";
const JSON: &str = "json.load(f)";

/// Compares `plimsoll` with other programs that read the same files.
#[derive(Parser)]
struct Options {
    /// Only the files whose name holds this
    #[arg(default_value = "")]
    only: String,
    /// Runs of each command, of which the quickest counts
    #[arg(long, default_value_t = 2)]
    runs: usize,
    /// Write the files into this folder, and time nothing
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

/// A results file of a million rows, with the metrics `acc` and `f1`.
struct Results {
    name: &'static str,
    /// What stands before, between and after the rows.
    frame: [&'static str; 3],
    row: fn(&mut Rng, usize) -> String,
    tool: &'static str,
    python: &'static str,
}

type DatasetRow = fn(&mut Rng, usize) -> String;

const DATASETS: [(&str, DatasetRow); 3] =
    [("long-text.jsonl", long_text), ("short-rows.jsonl", short_row), ("nested.jsonl", nested)];

const RESULTS: [Results; 8] = [
    Results {
        name: "table.jsonl",
        frame: ["", "\n", "\n"],
        row: json_row,
        tool: "generic",
        python: JSON_LINES,
    },
    Results {
        name: "table.json",
        frame: ["[", ", ", "]"],
        row: json_row,
        tool: "generic",
        python: JSON,
    },
    Results {
        name: "table.csv",
        frame: ["id,acc,f1\r\n", "\r\n", "\r\n"],
        row: |random, id| format!("q{id},{},{}", random.u8(..2), random.f64()),
        tool: "generic",
        python: "list(csv.reader(f))",
    },
    Results {
        name: "table.tsv",
        frame: ["id\tacc\tf1\n", "\n", "\n"],
        row: |random, id| format!("q{id}\t{}\t{}", random.u8(..2), random.f64()),
        tool: "generic",
        python: "list(csv.reader(f, delimiter='\\t'))",
    },
    Results {
        name: "inspect.json",
        frame: [
            r#"{"status": "success", "eval": {"task": "t", "model": "model-a", "created": "", "config": {}}, "samples": ["#,
            ", ",
            "]}",
        ],
        row: inspect_sample,
        tool: "inspect",
        python: JSON,
    },
    Results {
        name: "samples_lm-eval_2027.jsonl",
        frame: ["", "\n", "\n"],
        row: lm_eval_line,
        tool: "lm-eval",
        python: JSON_LINES,
    },
    Results {
        name: "promptfoo.json",
        frame: [r#"{"results": {"version": 3, "prompts": [{}], "results": ["#, ", ", "]}}"],
        row: promptfoo_result,
        tool: "promptfoo",
        python: JSON,
    },
    Results {
        name: "deepeval.json",
        frame: [r#"{"testCases": ["#, ", ", "]}"],
        row: deepeval_case,
        tool: "deepeval",
        python: JSON,
    },
];

fn main() {
    let (options, user) = (Options::parse(), User::default());
    let folder = options.save.clone().unwrap_or(user.path(""));
    println!("| file | MB | command | seconds | yardstick | seconds | ratio |");
    println!("|---|--:|---|--:|---|--:|--:|");

    for (name, row) in DATASETS.into_iter().filter(|(name, _)| name.contains(&options.only)) {
        let (path, mut random, mut bytes) = (folder.join(name), Rng::with_seed(1), 0);
        let rows = (0..).map(|id| row(&mut random, id)).take_while(|row| {
            bytes += row.len() + 1;
            bytes <= DATASET_BYTES
        });
        write(&path, ["", "\n", "\n"], rows);
        if options.save.is_none() {
            let script = format!("LC_ALL=C sort {name} | openssl dgst -sha256");
            let theirs = options.least(|| timed(|| run(&user, "sh", &script)));
            let ours = options.time(&user, &format!("hash --dataset {name}"));
            report(&path, "`hash --dataset`", ours, "sort \\| openssl dgst", theirs);
            fs::remove_file(path).unwrap();
        }
    }

    for results in RESULTS.iter().filter(|it| it.name.contains(&options.only)) {
        let Results { name, frame, row, tool, python } = *results;
        let (path, mut random) = (folder.join(name), Rng::with_seed(1));
        write(&path, frame, (0..ROWS).map(|id| row(&mut random, id)));
        let seals = [("mean", "`attest`"), ("p10", "`attest`, a percentile")].map(|(of, label)| {
            let file = format!("{tool}-{of}.json");
            fs::write(folder.join(&file), seal_of(tool, of).to_string()).unwrap();
            (file, label)
        });
        if options.save.is_none() {
            // Python times itself, so that neither its start nor the freeing of the rows counts.
            let script = format!(
                "import csv, json, os, time\nbegan = time.perf_counter()\n\
                 f = open('{name}', encoding='utf-8', newline='')\nrows = {python}\n\
                 print(time.perf_counter() - began, flush=True)\nos._exit(0)"
            );
            let theirs = options.least(|| run(&user, "python3", &script).trim().parse().unwrap());
            for (seal, label) in seals {
                user.json(&format!("seal {seal}"), 0);
                let ours = options.time(&user, &format!("attest {seal} {name}"));
                report(&path, label, ours, python, theirs);
            }
            let ours = options.time(&user, &format!("results {name}"));
            report(&path, "`results`", ours, python, theirs);
            fs::remove_file(path).unwrap();
        }
    }
}

impl Options {
    fn least(&self, seconds: impl Fn() -> f64) -> f64 {
        (0..self.runs).map(|_| seconds()).fold(f64::INFINITY, f64::min)
    }

    fn time(&self, user: &User, line: &str) -> f64 {
        // The first command builds the programs.
        user.run("--version");
        self.least(|| timed(|| user.json(line, 0)))
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn run(user: &User, interpreter: &str, script: &str) -> String {
    let ran = Ran::of(user.program(interpreter.as_ref()).args(["-c", script]));
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout
}

fn report(path: &Path, command: &str, ours: f64, yardstick: &str, theirs: f64) {
    let (name, size) = (path.file_name().unwrap().display(), path.metadata().unwrap().len());
    let (megabytes, ratio) = ((size + 500_000) / 1_000_000, ours / theirs);
    println!(
        "| {name} | {megabytes} | {command} | {ours:.2} | `{yardstick}` | {theirs:.2} | {ratio:.2} |"
    );
}

/// Synced, so that no command is timed while the disk is still being written to.
fn write(path: &Path, [head, between, tail]: [&str; 3], rows: impl Iterator<Item = String>) {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path).unwrap());
    for (position, row) in rows.enumerate() {
        write!(file, "{}{row}", if position == 0 { head } else { between }).unwrap();
    }
    write!(file, "{tail}").unwrap();
    file.into_inner().unwrap().sync_all().unwrap();
}

fn seal_of(tool: &str, aggregate: &str) -> Value {
    let metric = |id| json!({"id": id, "name": id, "definition_uri": "https://example.org", "direction": "higher_is_better"});
    let rule = format!("acc.mean >= 0.25 AND f1.{aggregate} >= 0.05");
    [
        ("/dataset/n", json!(ROWS)),
        ("/harness/tool", json!(tool)),
        ("/metrics", json!([metric("acc"), metric("f1")])),
        ("/decision_rule/expression", json!(rule)),
        ("/decision_rule/threshold", json!("0.25")),
        ("/planned_attempts", json!(100)),
    ]
    .into_iter()
    .fold(seal(&format!("{tool}-{aggregate}")), |seal, (pointer, value)| with(seal, pointer, value))
}

/// A JSON string of about so many words. One in twenty needs an escape or is not ASCII.
fn text(random: &mut Rng, words: usize) -> String {
    static COMMON: LazyLock<Vec<&str>> = LazyLock::new(|| WORDS.split(' ').collect());
    let words: Vec<_> = (0..random.usize(words / 2..=words * 3 / 2))
        .map(|_| {
            let words = if random.u8(..20) == 0 { &RARE_WORDS[..] } else { &COMMON };
            words[random.usize(..words.len())]
        })
        .collect();
    Value::from(words.join(" ")).to_string()
}

fn long_text(random: &mut Rng, id: usize) -> String {
    let [question, context, answer] = [40, 120, 60].map(|words| text(random, words));
    format!(r#"{{"id": {id}, "question": {question}, "context": {context}, "answer": {answer}}}"#)
}

fn short_row(random: &mut Rng, _: usize) -> String {
    let (id, text, label) = (random.u32(..), text(random, 4), random.u8(..4));
    format!(r#"{{"id": "q{id}", "text": {text}, "label": {label}}}"#)
}

fn nested(random: &mut Rng, id: usize) -> String {
    let [prompt, reply] = [12, 20].map(|words| text(random, words));
    let (weight, vector) = (random.f64(), [(); 8].map(|()| random.f64() * 2.0 - 1.0));
    let messages = format!(
        r#"[{{"role": "user", "content": {prompt}}}, {{"role": "assistant", "content": {reply}}}]"#
    );
    format!(
        r#"{{"messages": {messages}, "meta": {{"id": {id}, "weight": {weight:.3}, "vector": {vector:?}}}}}"#
    )
}

fn json_row(random: &mut Rng, id: usize) -> String {
    format!(r#"{{"id": "q{id}", "acc": {}, "f1": {}}}"#, random.u8(..2), random.f64())
}

fn inspect_sample(random: &mut Rng, id: usize) -> String {
    let (input, grade, f1) = (text(random, 12), ["C", "I"][random.usize(..2)], random.f64());
    let scores = format!(
        r#"{{"acc": {{"value": "{grade}", "answer": "18", "history": []}}, "f1": {{"value": {f1}, "history": []}}}}"#
    );
    let time = r#""2027-01-02T09:12:39.126630+00:00""#;
    format!(
        r#"{{"id": {id}, "epoch": 1, "input": {input}, "target": "18", "scores": {scores}, "events": [{{"timestamp": {time}, "event": "score"}}], "completed_at": {time}}}"#
    )
}

fn lm_eval_line(random: &mut Rng, id: usize) -> String {
    let (question, reply, acc, f1) =
        (text(random, 12), text(random, 8), random.u8(..2), random.f64());
    format!(
        r#"{{"doc_id": {id}, "doc": {{"question": {question}}}, "target": "18", "resps": [[{reply}]], "filtered_resps": ["18"], "filter": "none", "metrics": ["acc", "f1"], "acc": {acc}.0, "f1": {f1}}}"#
    )
}

fn promptfoo_result(random: &mut Rng, id: usize) -> String {
    let (output, acc, f1) = (text(random, 8), random.u8(..2), random.f64());
    let (pass, score) = (acc == 1, f64::midpoint(acc.into(), f1));
    let component = |metric, score: f64| {
        format!(r#"{{"pass": {pass}, "score": {score}, "assertion": {{"metric": "{metric}"}}}}"#)
    };
    let components = [component("acc", acc.into()), component("f1", f1)].join(", ");
    format!(
        r#"{{"testIdx": {id}, "promptIdx": 0, "provider": {{"id": "echo"}}, "response": {{"output": {output}}}, "success": {pass}, "score": {score}, "failureReason": 0, "namedScores": {{"acc": {acc}, "f1": {f1}}}, "gradingResult": {{"componentResults": [{components}]}}}}"#
    )
}

fn deepeval_case(random: &mut Rng, id: usize) -> String {
    let (input, output, acc, f1) =
        (text(random, 12), text(random, 8), random.u8(..2), random.f64());
    let metric = |name, score: f64| {
        let success = score >= 0.5;
        format!(r#"{{"name": "{name}", "threshold": 0.5, "success": {success}, "score": {score}}}"#)
    };
    let metrics = [metric("acc", acc.into()), metric("f1", f1)].join(", ");
    format!(
        r#"{{"name": "test_case_{id}", "input": {input}, "actualOutput": {output}, "metricsData": [{metrics}]}}"#
    )
}
