//! What a person has to say for each kind of event.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use plimsoll_evidence::{ArtifactRole, Verification};

/// An event to add. A piece of evidence is a file, which becomes an artifact unless it is one, or
/// an artifact's id.
#[derive(Debug, Clone, clap::Subcommand)]
#[command(subcommand_value_name = "EVENT", subcommand_help_heading = "Events")]
pub enum Addition {
    /// Name a file by its digest
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json artifact fit.py --role code"
    )]
    Artifact {
        /// The file. Its bytes stay here
        path: PathBuf,
        /// What it is
        #[arg(long, value_parser = word::<ArtifactRole>(ArtifactRole::WORDS))]
        role: ArtifactRole,
        /// Its id [default: from the file's name]
        #[arg(long)]
        id: Option<String>,
        /// Its media type [default: from the file's extension]
        #[arg(long, value_name = "TYPE")]
        media_type: Option<String>,
        /// Where a reader might find it
        #[arg(long, value_name = "TEXT")]
        locator: Option<String>,
    },
    /// Record the next attempt. Under a seal, the attested figures come from the log
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json result power=0.93 p=0.41 --evidence fit.csv"
    )]
    Result {
        /// What was measured. `METRIC=` says that a metric which decides something was not
        #[arg(value_name = "METRIC=VALUE")]
        measurements: Vec<String>,
        /// A file or an artifact's id; may be repeated [default under a seal: the attestation]
        #[arg(long, value_name = "FILE|ID")]
        evidence: Vec<String>,
    },
    /// Derive the gates, the verdict and the outcome from all results
    #[command(after_help = "Example:\n  plimsoll record add study.record.json evaluation")]
    Evaluation {
        /// A file or an artifact's id; may be repeated [default: that of the results]
        #[arg(long, value_name = "FILE|ID")]
        evidence: Vec<String>,
    },
    /// Turn an admissible, powered null into an exclusion
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json exclusion --region theta=0.6..1"
    )]
    Exclusion {
        /// One box, such as a=0.5..0.6,b=1..2; may be repeated [default: where power meets refutation]
        #[arg(long, value_name = "BOX")]
        region: Vec<String>,
    },
    /// Confirm or dispute the standing exclusion
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json verification confirmed --evidence recount.txt"
    )]
    Verification {
        /// What the verifier found
        #[arg(value_parser = word::<Verification>(Verification::WORDS))]
        finding: Verification,
        /// A file or an artifact's id; may be repeated
        #[arg(long, value_name = "FILE|ID", required = true)]
        evidence: Vec<String>,
    },
    /// Retire the claim
    #[command(after_help = "Example:\n  plimsoll record add study.record.json retirement")]
    Retirement,
    /// Restate the same predictions in other coordinates
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json reparameterization odds.yaml"
    )]
    Reparameterization {
        /// YAML with a description, the parameters and the predictions
        view: PathBuf,
    },
    /// End the record in favour of a newer one
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json supersession newer.record.json --reason 'A narrower scope'"
    )]
    Supersession {
        /// The newer record, whose plan named this one as its parent
        newer: PathBuf,
        /// Why
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// End the record
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json withdrawal --reason 'The data were lost'"
    )]
    Withdrawal {
        /// Why
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Say what the result is worth. No rule reads it
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json valuation 'Settles the question for short texts'"
    )]
    Valuation {
        /// The valuation
        summary: String,
    },
    /// Add a remark. No rule reads it
    #[command(
        after_help = "Example:\n  plimsoll record add study.record.json note 'Ratings closed on 3 May'"
    )]
    Note {
        /// The remark
        text: String,
    },
}

fn word<T>(words: &'static [&str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse::<T>())
}
