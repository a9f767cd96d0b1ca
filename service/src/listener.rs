//! A port, and the connections that it admits.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{Lane, connection, gate::Gate};

/// How long requests in flight may take to finish at shutdown.
const GRACE: Duration = Duration::from_secs(10);
/// Connections past the limit that may be open at once, only to be told so.
const TURNED_AWAY: usize = 128;
const BACKLOG: u32 = 1024;

/// The options that every listener has beside its address.
#[derive(Debug, Clone, clap::Args)]
pub struct Listen {
    /// Listen beyond loopback, although traffic is not encrypted and anyone who can connect to a
    /// validator can read and write
    #[arg(long, env = "PLIMSOLL_ALLOW_INSECURE_NETWORK", value_parser = clap::builder::BoolishValueParser::new())]
    allow_insecure_network: bool,
    /// The most connections that may be open
    #[arg(long, env = "PLIMSOLL_MAX_CONNECTIONS", value_name = "N", default_value_t = Self::default().max_connections, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    /// How long a client may stay idle, take over a request, or leave a reply unread
    #[arg(long, env = "PLIMSOLL_CLIENT_TIMEOUT", value_name = "SECONDS", default_value_t = Self::default().client_timeout, value_parser = clap::value_parser!(u32).range(1..))]
    client_timeout: u32,
}

impl Default for Listen {
    fn default() -> Self {
        Self { allow_insecure_network: false, max_connections: 1024, client_timeout: 30 }
    }
}

impl Listen {
    /// Opens the port.
    pub fn bind(&self, address: SocketAddr) -> anyhow::Result<Listener> {
        ensure!(
            address.ip().is_loopback() || self.allow_insecure_network,
            "{address} is beyond loopback, and traffic is not encrypted; pass --allow-insecure-network to listen there"
        );
        // With the usual soft limit of 1,024 files, clients could leave a service none of its own.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            anyhow::Ok(Listener { address: socket.local_addr()?, socket, options: self.clone() })
        };
        bind().with_context(|| format!("cannot listen on {address}"))
    }

    pub(crate) fn gate(&self, routes: Routes, lanes: Vec<Lane>) -> Arc<Gate> {
        Gate::new(routes, lanes, Duration::from_secs(self.client_timeout.into()))
    }
}

/// An open port.
pub struct Listener {
    /// Its address.
    pub address: SocketAddr,
    socket: TcpListener,
    options: Listen,
}

impl Listener {
    /// Serves gRPC and plain HTTP until shutdown. A request that fits none of `lanes` is an
    /// [ordinary call](Lane::CALLS).
    pub async fn serve(&self, routes: Routes, lanes: Vec<Lane>, shutdown: &CancellationToken) {
        tracing::info!(address = %self.address, "listening");
        let (gate, limit) = (self.options.gate(routes, lanes), self.options.max_connections);
        let [admitted, turned_away] =
            [limit as usize, TURNED_AWAY].map(|count| Arc::new(Semaphore::new(count)));
        let mut connections = JoinSet::new();
        while let Some(accepted) = shutdown.run_until_cancelled(self.socket.accept()).await {
            while connections.try_join_next().is_some() {}
            let socket = match accepted {
                Ok((socket, _)) => socket,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            // Without this a lone call takes 44 ms.
            socket.set_nodelay(true).ok();
            let place = Arc::clone(&admitted).try_acquire_owned().map(|place| (place, None));
            let place = place.or_else(|_| {
                Arc::clone(&turned_away).try_acquire_owned().map(|place| (place, Some(limit)))
            });
            if let Ok((place, over_limit)) = place {
                let served =
                    connection::serve(socket, Arc::clone(&gate), over_limit, shutdown.clone());
                connections.spawn(async {
                    served.await;
                    drop(place);
                });
            }
        }
        if timeout(GRACE, connections.join_all()).await.is_err() {
            tracing::warn!("closing connections that outlived the grace period");
        }
    }
}
