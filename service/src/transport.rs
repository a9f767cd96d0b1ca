//! Serving and dialling gRPC, over TCP or within one process.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};
use tonic_health::{ServingStatus, server::HealthReporter};

/// How long requests in flight may take to finish at shutdown.
const GRACE: Duration = Duration::from_secs(10);
const MAX_STREAMS_PER_CONNECTION: u32 = 2048;
const WINDOW_BYTES: u32 = 4 << 20;
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The options that every listener has beside its address.
#[derive(Debug, Clone, clap::Args)]
pub struct Listen {
    /// Listen beyond loopback, although traffic is not encrypted and anyone who can connect to a
    /// validator can read and write
    #[arg(long, env = "PLIMSOLL_ALLOW_INSECURE_NETWORK", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_insecure_network: bool,
}

impl Listen {
    /// Opens the port.
    pub fn bind(&self, address: SocketAddr) -> anyhow::Result<TcpIncoming> {
        ensure!(
            address.ip().is_loopback() || self.allow_insecure_network,
            "{address} is beyond loopback, and traffic is not encrypted; pass --allow-insecure-network to listen there"
        );
        let incoming =
            TcpIncoming::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        // The server's own `tcp_nodelay` does not reach these sockets, and without it a lone call
        // takes 44 ms.
        Ok(incoming.with_nodelay(Some(true)))
    }
}

/// A gRPC service that is ready to be served.
pub struct Service {
    /// Its full name, the one that reflection lists.
    pub name: &'static str,
    /// Its RPCs.
    pub routes: Routes,
    /// Its health. The empty name, which stands for the process, is kept up to date here.
    pub health: HealthReporter,
    /// Ends it.
    pub shutdown: CancellationToken,
}

impl Service {
    /// Serves on a port, with health and reflection, until shutdown.
    pub async fn serve(self, incoming: TcpIncoming) -> anyhow::Result<()> {
        let reflection = || {
            let sets = [
                plimsoll_proto::DESCRIPTORS,
                tonic_health::pb::FILE_DESCRIPTOR_SET,
                tonic_types::pb::FILE_DESCRIPTOR_SET,
            ];
            let mut builder = tonic_reflection::server::Builder::configure()
                .with_service_name(self.name)
                .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
            for descriptors in sets {
                builder = builder.register_encoded_file_descriptor_set(descriptors);
            }
            builder
        };
        let health = tonic_health::server::HealthService::from_health_reporter(self.health.clone());
        let routes = self
            .routes
            .add_service(tonic_health::pb::health_server::HealthServer::new(health))
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let (shutdown, health) = (self.shutdown.clone(), self.health);
        tokio::spawn(async move {
            shutdown.cancelled().await;
            health.set_service_status("", ServingStatus::NotServing).await;
        });
        serve_routes(routes, incoming, &self.shutdown).await
    }

    /// Serves through memory, with no port, until shutdown.
    pub fn serve_in_process(self) -> Channel {
        let (dial, accept) = mpsc::unbounded_channel();
        let incoming = UnboundedReceiverStream::new(accept);
        let router = server().add_routes(self.routes);
        tokio::spawn(
            router.serve_with_incoming_shutdown(incoming, self.shutdown.cancelled_owned()),
        );
        let connector = tower::service_fn(move |_| {
            let (client, server) = tokio::io::duplex(256 << 10);
            let sent = dial.send(io::Result::Ok(server));
            std::future::ready(
                sent.map(|()| TokioIo::new(client))
                    .map_err(|_| io::Error::other("the service has stopped")),
            )
        });
        Endpoint::from_static("http://in-process").connect_with_connector_lazy(connector)
    }
}

/// Serves gRPC and plain HTTP on one port, until shutdown.
pub async fn serve_routes(
    routes: Routes,
    incoming: TcpIncoming,
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    tracing::info!(address = %incoming.local_addr()?, "listening");
    let serving =
        server().add_routes(routes).serve_with_incoming_shutdown(incoming, shutdown.cancelled());
    let overdue = async {
        shutdown.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        served = serving => served?,
        () = overdue => tracing::warn!("closing connections that outlived the grace period"),
    }
    Ok(())
}

fn server() -> Server {
    Server::builder()
        .accept_http1(true)
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .http2_keepalive_interval(Some(KEEP_ALIVE * 3))
        .trace_fn(|request| tracing::debug_span!("rpc", path = request.uri().path()))
}

/// The settings for dialling a service at `http://HOST:PORT` or `HOST:PORT`.
pub fn endpoint(url: &str) -> anyhow::Result<Endpoint> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    ensure!(url.starts_with("http://"), "{url}: only http:// addresses are supported");
    Ok(Endpoint::from_shared(url.clone())
        .with_context(|| format!("{url} is not an address"))?
        .connect_timeout(Duration::from_secs(5))
        .http2_keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE))
}
