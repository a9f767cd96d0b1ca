//! The `plimsoll` command.

mod args;
mod attempts;
mod auditing;
mod closing;
mod context;
mod listing;
mod local;
mod named;
mod output;
mod receipt_file;
mod record_check;
mod records;
mod serving;
mod show;
mod show_record;
mod token;
mod verifying;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use plimsoll::{Error, Result};

use crate::{
    args::{Cli, Command},
    context::Context,
    output::{Exit, Output},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Cli { options, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() => error.exit(),
        // clap would exit with 2, which here means an INVALID attempt.
        Err(error) => {
            let json =
                std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
            let message = error.render().to_string();
            return Output::failure(
                &Error::Usage(message.trim().trim_start_matches("error: ").to_owned()),
                None,
            )
            .print(json);
        }
    };
    plimsoll::files::show_progress();
    let document = match &command {
        Command::Check { file: path, .. }
        | Command::Seal { prereg: path, .. }
        | Command::Run(args::Run { prereg: path, .. }) => Some(path.clone()),
        Command::Attest { seal, .. } | Command::History { seal, .. } => Some(seal.into()),
        Command::Record(command) => command.document(),
        _ => None,
    };
    if matches!(
        command,
        Command::Record(_) | Command::History { .. } | Command::Verify { .. } | Command::Report(_)
    ) {
        plimsoll::record::remember_signatures();
    }
    let json = options.json;
    let output = Context::new(options).and_then(|context| execute(&context, command));
    output.unwrap_or_else(|error| Output::failure(&error, document.as_deref())).print(json)
}

fn execute(context: &Context, command: Command) -> Result<Output> {
    let runtime = || {
        tokio::runtime::Runtime::new()
            .map_err(|error| Error::Usage(format!("cannot start threads: {error}")))
    };
    match command {
        Command::Init { from, out } => local::init(from.as_deref(), &out),
        Command::Keygen { public } => local::keygen(context, public.as_deref()),
        Command::Token(options) => token::token(options),
        Command::Hash(hash) => local::hash(&hash),
        Command::Check { file, public_key } => local::check(&file, public_key.as_deref()),
        Command::Results { file, precision } => local::results(&file, precision),
        Command::Schema => Ok(Output::document(plimsoll::prereg::json_schema())),
        Command::Completions(shell) => {
            let script = shell.script(Cli::command());
            Ok(Output::new(Exit::Done, serde_json::json!({ "text": script })).with_text(script))
        }
        Command::Record(command) => runtime()?.block_on(records::execute(context, command)),
        Command::Seal { prereg, out } => {
            runtime()?.block_on(attempts::seal(context, &prereg, &out))
        }
        Command::Attest { seal, results, dry_run, out } => {
            runtime()?.block_on(attempts::attest(context, &seal, &results, dry_run, &out))
        }
        Command::Run(run) => runtime()?.block_on(attempts::run(context, &run)),
        Command::History { seal, out } => {
            runtime()?.block_on(attempts::history(context, &seal, &out))
        }
        Command::Verify { given, require_pass } => {
            runtime()?.block_on(verifying::verify(context, &given, require_pass))
        }
        Command::Report(options) => runtime()?.block_on(verifying::report(context, &options)),
        Command::List(options) => runtime()?.block_on(listing::list(context, options)),
        Command::Audit(options) => runtime()?.block_on(auditing::audit(context, &options)),
        Command::Serve(options) => runtime()?.block_on(serving::serve(context, options)),
        Command::Witness(options) => runtime()?.block_on(serving::witness(context, options)),
    }
}
