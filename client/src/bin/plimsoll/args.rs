//! The command line.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Parser, Subcommand};

const AFTER_HELP: &str = "\
Example:
  plimsoll run prereg.yaml --results logs -- inspect eval task.py

Exit codes:
  0  done; PASS; verified
  1  FAIL; not verified; the audit found a fault
  2  INVALID attempt; the document does not conform
  3  anything else. No attempt was logged, or the message says how to find out";

/// Seal a decision rule before an evaluation, log every attempt, and let anyone verify both.
#[derive(Parser)]
#[command(name = "plimsoll", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Options {
    /// A validator's address. Without it, the embedded log in the home folder is used
    #[arg(long, global = true, env = "PLIMSOLL_REGISTRY", value_name = "URL")]
    pub registry: Option<String>,
    /// The folder of the signing key, the embedded log and unsent attempts [default: ~/.plimsoll]
    #[arg(long, global = true, env = "PLIMSOLL_HOME", value_name = "DIR")]
    pub home: Option<OsString>,
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    /// An Ed25519 key in PKCS#8 PEM; or put its text in PLIMSOLL_KEY [default: the home's]
    #[arg(
        long,
        global = true,
        env = "PLIMSOLL_KEY_FILE",
        hide_env_values = true,
        value_name = "FILE"
    )]
    pub key: Option<OsString>,
    /// The key of the log to trust, or the file that holds it. May be repeated
    #[arg(long, global = true, env = "PLIMSOLL_LOG_KEY", value_name = "VKEY")]
    pub log_key: Vec<String>,
    /// A policy file of the logs to trust, and of the witnesses that must cosign
    #[arg(long, global = true, env = "PLIMSOLL_TRUST", value_name = "FILE")]
    pub trust: Option<OsString>,
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    /// The file of the registry's token; or put the token in PLIMSOLL_TOKEN
    #[arg(
        long,
        global = true,
        env = "PLIMSOLL_TOKEN_FILE",
        hide_env_values = true,
        value_name = "FILE"
    )]
    pub token_file: Option<OsString>,
    /// Certificate authorities to accept beside the system's, in PEM
    #[arg(long, global = true, env = "PLIMSOLL_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<OsString>,
    /// Send the token beyond loopback without TLS
    #[arg(long, global = true, env = "PLIMSOLL_ALLOW_INSECURE_NETWORK", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_insecure_network: bool,
    /// How long to keep trying a registry that does not answer [default: 3 at first contact, then 40]
    #[arg(long, global = true, env = "PLIMSOLL_RETRY_FOR", value_name = "SECONDS")]
    pub retry_for: Option<u32>,
    /// Print one JSON object on stdout, also on failure
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a commented pre-registration to fill in
    #[command(after_help = "Example:\n  plimsoll init --from logs/pilot.eval")]
    Init {
        /// A pilot run, from which to take the harness, its version, the model and the metrics
        #[arg(long, value_name = "RESULTS")]
        from: Option<PathBuf>,
        /// Where to write it. An existing file is never replaced
        #[arg(long, value_name = "FILE", default_value = "prereg.yaml")]
        out: PathBuf,
    },
    /// Make a signing key, never over an old one
    #[command(after_help = "Example:\n  plimsoll keygen --key ci-key.pem")]
    Keygen {
        /// Also write the public key to this new file, for a colleague's plan or actors file
        #[arg(long, value_name = "FILE")]
        public: Option<PathBuf>,
    },
    /// Make a token for a registry, and print its lines for the validators' policy
    #[command(
        after_help = "Example:\n  plimsoll token --name ci --rights write --out ci.token >> policy.toml"
    )]
    Token(crate::token::Options),
    /// Print the digest of a prompt, a configuration or a dataset
    #[command(after_help = "Example:\n  plimsoll hash --dataset test.jsonl")]
    Hash(Hash),
    /// Check a pre-registration, seal, attestation or envelope, and show what would be sent
    #[command(after_help = "Example:\n  plimsoll check prereg.yaml")]
    Check {
        /// The file to check
        file: PathBuf,
        /// Also check an envelope's signature under this key: Base64, hex, or a PEM file
        #[arg(long, value_name = "KEY")]
        public_key: Option<String>,
    },
    /// Sign a pre-registration and log it
    #[command(after_help = "Example:\n  plimsoll seal prereg.yaml --out claim.receipt.json")]
    Seal {
        /// The pre-registration, in YAML or JSON
        prereg: PathBuf,
        #[command(flatten)]
        out: Out,
    },
    /// List the metrics in a results file, and log nothing
    #[command(after_help = "Example:\n  plimsoll results out.json --precision 3")]
    Results {
        /// A results file, or a folder that holds one run
        file: PathBuf,
        /// Digits after the decimal point
        #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u8).range(1..=12))]
        precision: u8,
    },
    /// Aggregate a results file and log it as the next attempt
    #[command(after_help = "Example:\n  plimsoll attest prereg.yaml results.jsonl")]
    Attest {
        /// A receipt, a pre-registration or a seal's hash
        seal: OsString,
        /// A results file, or a folder that holds one run
        results: PathBuf,
        /// Check that the file fits the seal; log nothing and show no verdict
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        out: Out,
    },
    /// Seal if need be, log a start, run the evaluation, and attest what it wrote
    #[command(
        after_help = "Example:\n  plimsoll run prereg.yaml --results logs -- inspect eval task.py"
    )]
    Run(Run),
    /// Fetch the whole history of a seal or a record as a receipt
    #[command(after_help = "Example:\n  plimsoll history prereg.yaml --out claim.receipt.json")]
    History {
        /// A receipt, a pre-registration, a seal's hash or a record's digest
        seal: OsString,
        #[command(flatten)]
        out: Out,
    },
    /// Check a receipt or a report; with a registry, also what has been logged since
    #[command(after_help = "Example:\n  plimsoll verify claim.receipt.json --log-key log.vkey")]
    Verify {
        #[command(flatten)]
        given: crate::verifying::Given,
        /// Also demand that the latest attempt is a PASS, within the plan, on a seal that still stands
        #[arg(long)]
        require_pass: bool,
    },
    /// Verify a receipt and write it up, as one HTML page or in Markdown
    #[command(after_help = "Example:\n  plimsoll report claim.receipt.json --out claim.html")]
    Report(crate::verifying::Options),
    /// Find seals and records, newest first
    #[command(after_help = "Example:\n  plimsoll list --model llama --verdict FAIL")]
    List(crate::listing::Options),
    /// Replay the whole log, and check every hash, signature, number, link and tally
    #[command(after_help = "Example:\n  plimsoll audit --trust trust.policy --mirror copy")]
    Audit(crate::auditing::Options),
    /// Write, check and register evidence records
    #[command(subcommand, after_help = "Example:\n  plimsoll record check study.record.json")]
    Record(crate::records::Command),
    /// Serve the embedded log as a registry
    #[command(after_help = "Example:\n  plimsoll serve --listen 127.0.0.1:7470")]
    Serve(crate::serving::Serve),
    /// Cosign the checkpoints of other people's logs, for as long as each only grows
    #[command(
        after_help = "Example:\n  plimsoll witness --name audit.example.org --log-key log.vkey"
    )]
    Witness(crate::serving::Cosign),
    /// Print the JSON Schema of prereg.yaml, for editors
    #[command(after_help = "Example:\n  plimsoll schema > prereg.schema.json")]
    Schema,
    Completions(plimsoll_service::Completions),
}

#[derive(Args)]
pub(crate) struct Hash {
    #[command(flatten)]
    pub mode: HashMode,
    /// A CSV or TSV file has no header, so each row is an array
    #[arg(long, conflicts_with_all = ["text", "json_doc"])]
    pub no_header: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct HashMode {
    /// Hash a text file, such as a prompt
    #[arg(long, value_name = "FILE")]
    pub text: Option<PathBuf>,
    /// Hash a JSON, YAML or TOML file as its value
    #[arg(long, value_name = "FILE")]
    pub json_doc: Option<PathBuf>,
    /// Hash the rows of one or more files, in any order
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub dataset: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Run {
    /// The pre-registration, in YAML or JSON
    pub prereg: PathBuf,
    /// The file that the command writes, or the folder that it writes one run into
    #[arg(long, value_name = "PATH")]
    pub results: PathBuf,
    #[command(flatten)]
    pub out: Out,
    /// The evaluation
    #[arg(last = true, required = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct Out {
    /// Where to write the receipt [default: NAME-HASH.receipt.json]
    #[arg(long = "out", id = "out", value_name = "FILE")]
    pub path: Option<PathBuf>,
}
