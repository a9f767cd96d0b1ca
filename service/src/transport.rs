//! Serving and dialling gRPC, over TCP or within one process.

use std::{io, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Channel, Endpoint},
};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Lane, Listen, Listener, connection};

const KEEP_ALIVE: Duration = Duration::from_secs(10);
const STREAM_WINDOW_BYTES: u32 = 512 << 10;
/// So large that only the streams' windows count: replies that are left unread, as a validator's are
/// for a slow client, must not hold back the others.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// A gRPC service that is ready to be served.
pub struct Service {
    /// Its full name, the one that reflection lists.
    pub name: &'static str,
    /// Its RPCs.
    pub routes: Routes,
    /// Their limits.
    pub lanes: Vec<Lane>,
    /// Its health. The empty name, which stands for the process, is kept up to date here.
    pub health: HealthReporter,
    /// Ends it.
    pub shutdown: CancellationToken,
}

impl Service {
    /// Serves on a port, with health and reflection, until shutdown.
    pub async fn serve(self, listener: &Listener) -> anyhow::Result<()> {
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
        listener.serve(routes, self.lanes, &self.shutdown).await;
        Ok(())
    }

    /// Serves through memory, with no port, until shutdown.
    pub fn serve_in_process(self) -> Channel {
        // The channel must not keep a service that has stopped, nor the files that it has open.
        let gate = Listen::default().gate(self.routes, self.lanes);
        let (serving, shutdown) = (Arc::downgrade(&gate), self.shutdown.clone());
        tokio::spawn(async move {
            self.shutdown.cancelled().await;
            drop(gate);
        });
        let connector = tower::service_fn(move |_| {
            let connected = serving.upgrade().map(|gate| {
                let (client, server) = tokio::io::duplex(256 << 10);
                tokio::spawn(connection::serve(server, gate, None, shutdown.clone()));
                TokioIo::new(client)
            });
            std::future::ready(connected.ok_or_else(|| io::Error::other("the service has stopped")))
        });
        with_windows(Endpoint::from_static("http://in-process"))
            .connect_with_connector_lazy(connector)
    }
}

/// The settings for dialling a service at `http://HOST:PORT` or `HOST:PORT`.
pub fn endpoint(url: &str) -> anyhow::Result<Endpoint> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    ensure!(url.starts_with("http://"), "{url}: only http:// addresses are supported");
    let endpoint =
        Endpoint::from_shared(url.clone()).with_context(|| format!("{url} is not an address"))?;
    Ok(with_windows(endpoint)
        .connect_timeout(Duration::from_secs(5))
        .http2_keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE))
}

fn with_windows(endpoint: Endpoint) -> Endpoint {
    endpoint
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
}
