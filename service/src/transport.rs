//! Serving a gRPC service, on a port or within one process.

use std::{io, sync::Arc};

use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tonic::transport::{Channel, Endpoint};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Front, Listen, Listener, connection, dial::with_windows};

/// A gRPC service that is ready to be served.
pub struct Service {
    /// Its full name, the one that reflection lists.
    pub name: &'static str,
    /// Its RPCs, with their limits and rules.
    pub front: Front,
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
            .front
            .routes
            .add_service(tonic_health::pb::health_server::HealthServer::new(health))
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let (shutdown, health) = (self.shutdown.clone(), self.health);
        tokio::spawn(async move {
            shutdown.cancelled().await;
            health.set_service_status("", ServingStatus::NotServing).await;
        });
        listener.serve(Front { routes, ..self.front }, &self.shutdown).await;
        Ok(())
    }

    /// Serves through memory, with no port, until shutdown.
    pub fn serve_in_process(self) -> Channel {
        // The channel must not keep a service that has stopped, nor the files that it has open.
        let gate = Listen::default().gate(self.front);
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
