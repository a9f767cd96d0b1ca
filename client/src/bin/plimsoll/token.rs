//! `plimsoll token`.

use std::path::PathBuf;

use clap::Args;
use plimsoll::{Error, Result, Token};
use plimsoll_service::files::{self, Readers};
use serde_json::json;

use crate::output::{Exit, Output};

#[derive(Args)]
pub(crate) struct Options {
    /// What the validators' logs call its holder
    #[arg(long, value_parser = name)]
    name: String,
    /// What it may do
    #[arg(long, value_parser = ["read", "write"])]
    rights: String,
    /// The new file for the token itself, which only its holder should have
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_alphanumeric() || " ._-@".contains(c);
    let is_name = !text.is_empty() && text.chars().all(is_plain);
    is_name.then(|| text.to_owned()).ok_or("expected letters, digits, spaces and `._-@`")
}

pub(crate) fn token(Options { name, rights, out }: Options) -> Result<Output> {
    let make = || {
        let text = Token::generate()?;
        files::create(&out, text.as_bytes(), Readers::Owner)?;
        Token::parse(&text)
    };
    let sha256 = make().map_err(|cause| Error::File { path: out.clone(), cause })?.digest.hex();
    let mut output =
        Output::new(Exit::Done, json!({ "name": name, "sha256": sha256, "rights": rights }));
    output.line("[[token]]");
    for (member, value) in [("name", name), ("sha256", sha256), ("rights", rights)] {
        output.line(format_args!("{member} = \"{value}\""));
    }
    Ok(output)
}
