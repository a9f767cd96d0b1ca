//! The commands that listen: `serve` and `witness`.

use std::{net::SocketAddr, path::PathBuf};

use clap::Args;
use plimsoll::{Embedded, Error, Result};
use plimsoll_service::{Listen, files::read_policy};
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
    #[command(flatten)]
    options: Listen,
}

#[derive(Args)]
pub(crate) struct Cosign {
    /// The witness's name, unique to it: by convention a domain that its owner has
    #[arg(long, env = "PLIMSOLL_WITNESS_NAME")]
    name: String,
    /// The folder of its key and of what it has cosigned [default: witness/ in the home folder]
    #[arg(long, env = "PLIMSOLL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to listen
    #[arg(long, env = "PLIMSOLL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7472")]
    listen: SocketAddr,
    #[command(flatten)]
    options: Listen,
}

pub(crate) async fn serve(
    context: &Context,
    Serve { listen, witnesses, options }: Serve,
) -> Result<Output> {
    let policy = witnesses.as_deref().map(read_policy).transpose().map_err(Error::usage)?;
    Embedded::serve(
        context.embedded_home()?,
        (listen, &options),
        policy,
        start()?,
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
    Cosign { name, data, listen, options }: Cosign,
) -> Result<Output> {
    if context.policy.logs.is_empty() {
        return Err(Error::Usage("name the logs to witness, with --log-key or --trust".into()));
    }
    let (shutdown, listener) = (start()?, options.bind(listen).map_err(Error::usage)?);
    let path = data.map_or_else(|| Ok::<_, Error>(context.home()?.folder().join("witness")), Ok)?;
    let witness = Witness::open(&path, &name, &context.policy.logs)
        .map_err(|cause| Error::File { path, cause })?;
    let url = format!("http://{}", listener.address);
    let mut output = Output::new(Exit::Done, json!({ "url": url, "witness_key": witness.key() }));
    output.line(format_args!("witness {name} {} {url}", witness.key()));
    output.print(context.json);
    listener.serve(witness.routes().into(), Vec::new(), &shutdown).await;
    Ok(Output::new(Exit::Done, Value::Null))
}

fn start() -> Result<CancellationToken> {
    plimsoll_service::log_to_stderr();
    plimsoll_service::shutdown_on_signal().map_err(Error::usage)
}
