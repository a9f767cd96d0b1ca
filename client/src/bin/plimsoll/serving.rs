//! The commands that listen: `serve` and `witness`.

use std::{net::SocketAddr, path::PathBuf};

use clap::Args;
use plimsoll::{Embedded, Error, Result};
use plimsoll_ledger::{LedgerPolicy, Settings};
use plimsoll_service::{Listen, Logs, files::read_policy};
use plimsoll_validator::AccessPolicy;
use plimsoll_witness::Witness;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    context::Context,
    output::{Exit, Output},
};

#[derive(Args)]
pub(crate) struct Serve {
    /// Where to listen
    #[arg(long, env = "PLIMSOLL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7470")]
    listen: SocketAddr,
    /// A trust policy, whose witnesses are asked to cosign
    #[arg(long, env = "PLIMSOLL_WITNESSES", value_name = "FILE")]
    witnesses: Option<PathBuf>,
    /// The tokens that may read and write, as for a validator
    #[arg(long, env = "PLIMSOLL_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The teams and their keys, as for a ledger
    #[arg(long, env = "PLIMSOLL_LEDGER_POLICY", value_name = "FILE")]
    ledger_policy: Option<PathBuf>,
    #[command(flatten)]
    options: Listen,
    #[command(flatten)]
    logs: Logs,
}

#[derive(Args)]
pub(crate) struct Cosign {
    /// The witness's name, unique to it: by convention a domain that its owner has
    #[arg(long, env = "PLIMSOLL_WITNESS_NAME")]
    name: String,
    /// The folder of its key and of what it has cosigned [default: witness/ in the home folder]
    #[arg(long, env = "PLIMSOLL_WITNESS_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to listen
    #[arg(long, env = "PLIMSOLL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7472")]
    listen: SocketAddr,
    #[command(flatten)]
    options: Listen,
    #[command(flatten)]
    logs: Logs,
}

pub(crate) async fn serve(
    context: &Context,
    Serve { listen, witnesses, policy, ledger_policy, options, logs }: Serve,
) -> Result<Output> {
    let load = || {
        let settings = Settings {
            witnesses: witnesses.as_deref().map(read_policy).transpose()?,
            roots: context.roots.clone(),
            policy: ledger_policy.as_deref().map(LedgerPolicy::follow).transpose()?,
            ..Settings::default()
        };
        anyhow::Ok((settings, policy.as_deref().map(AccessPolicy::follow).transpose()?))
    };
    let (settings, access) = load().map_err(Error::usage)?;
    Embedded::serve(
        context.embedded_home()?,
        (listen, &options),
        &settings,
        access,
        start(&logs)?,
        |url, log_key| {
            let mut output =
                Output::new(Exit::Done, json!({ "registry": url, "log_key": log_key }));
            output.line(format_args!("PLIMSOLL_REGISTRY={url}"));
            output.line(format_args!("PLIMSOLL_LOG_KEY={log_key}"));
            output.print(context.json);
        },
    )
    .await?;
    Ok(Output::new(Exit::Done, Value::Null))
}

pub(crate) async fn witness(
    context: &Context,
    Cosign { name, data, listen, options, logs }: Cosign,
) -> Result<Output> {
    if context.policy.logs.is_empty() {
        return Err(Error::Usage("name the logs to witness, with --log-key or --trust".into()));
    }
    let (shutdown, listener) = (start(&logs)?, options.bind(listen, true).map_err(Error::usage)?);
    let path = data.map_or_else(|| Ok::<_, Error>(context.home()?.folder().join("witness")), Ok)?;
    let witness = Witness::open(&path, &name, &context.policy.logs)
        .map_err(|cause| Error::File { path, cause })?;
    let url = listener.url();
    let mut output = Output::new(Exit::Done, json!({ "url": url, "witness_key": witness.key() }));
    output.line(format_args!("witness {name} {} {url}", witness.key()));
    output.print(context.json);
    listener.serve(witness.routes().into(), &shutdown).await;
    Ok(Output::new(Exit::Done, Value::Null))
}

fn start(logs: &Logs) -> Result<CancellationToken> {
    logs.start();
    plimsoll_service::shutdown_on_signal().map_err(Error::usage)
}
