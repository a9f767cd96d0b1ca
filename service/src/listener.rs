//! A port, and the connections that it admits.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use metrics::{Gauge, gauge};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::{Current, Front, connection, gate::Gate, tls};

/// How long requests in flight may take to finish at shutdown.
const GRACE: Duration = Duration::from_secs(10);
/// Connections past the limit that may be open at once, only to be told so.
const TURNED_AWAY: usize = 128;
const HANDSHAKE: Duration = Duration::from_secs(10);
const BACKLOG: u32 = 1024;

/// The options that every listener has beside its address.
#[derive(Debug, Clone, clap::Args)]
pub struct Listen {
    /// The certificate for TLS, with its chain, in PEM. It is read again when it changes
    #[arg(long, env = "PLIMSOLL_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "PLIMSOLL_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Go beyond loopback without TLS or a policy, although anyone on the network can then read and write
    #[arg(long, env = "PLIMSOLL_ALLOW_INSECURE_NETWORK", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_insecure_network: bool,
    /// The most connections that may be open
    #[arg(long, env = "PLIMSOLL_MAX_CONNECTIONS", value_name = "N", default_value_t = Self::default().max_connections, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    /// How long a client may stay idle, take over a request, or leave a reply unread
    #[arg(long, env = "PLIMSOLL_CLIENT_TIMEOUT", value_name = "SECONDS", default_value_t = Self::default().client_timeout, value_parser = clap::value_parser!(u32).range(1..))]
    client_timeout: u32,
    /// About how long a client may keep a connection, so that new validators get their share [default: for ever]
    #[arg(long, env = "PLIMSOLL_MAX_CONNECTION_AGE", value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    max_connection_age: Option<u32>,
}

impl Default for Listen {
    fn default() -> Self {
        Self {
            tls_cert: None,
            tls_key: None,
            allow_insecure_network: false,
            max_connections: 1024,
            client_timeout: 30,
            max_connection_age: None,
        }
    }
}

impl Listen {
    /// Opens the port. `has_policy` says that the service has been told whom to let in, or need not be.
    pub fn bind(&self, address: SocketAddr, has_policy: bool) -> anyhow::Result<Listener> {
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let lacks =
            [(tls.is_none(), "TLS (--tls-cert, --tls-key)"), (!has_policy, "a policy (--policy)")];
        let lacks: Vec<_> =
            lacks.into_iter().filter_map(|(lacks, what)| lacks.then_some(what)).collect();
        ensure!(
            address.ip().is_loopback() || lacks.is_empty() || self.allow_insecure_network,
            "{address} is beyond loopback, and needs {}; to go without, pass --allow-insecure-network",
            lacks.join(" and ")
        );
        let tls = tls.map(|(certificate, key)| tls::server(certificate, key)).transpose()?;
        // With the usual soft limit of 1,024 files, clients could leave a service none of its own.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            anyhow::Ok(Listener {
                address: socket.local_addr()?,
                socket,
                tls,
                options: self.clone(),
            })
        };
        bind().with_context(|| format!("cannot listen on {address}"))
    }

    pub(crate) fn gate(&self, front: Front) -> Arc<Gate> {
        let seconds = |count: u32| Duration::from_secs(count.into());
        Gate::new(front, seconds(self.client_timeout), self.max_connection_age.map(seconds))
    }
}

/// An open port.
pub struct Listener {
    /// Its address.
    pub address: SocketAddr,
    socket: TcpListener,
    tls: Option<Current<ServerConfig>>,
    options: Listen,
}

impl Listener {
    /// Its address as a URL.
    pub fn url(&self) -> String {
        format!("http{}://{}", if self.tls.is_some() { "s" } else { "" }, self.address)
    }

    /// Serves gRPC and plain HTTP until shutdown.
    pub async fn serve(&self, front: Front, shutdown: &CancellationToken) {
        tracing::info!(address = %self.address, "listening");
        self.accept(front, gauge!("plimsoll_connections"), shutdown).await;
    }

    pub(crate) async fn accept(&self, front: Front, open: Gauge, shutdown: &CancellationToken) {
        let (gate, limit) = (self.options.gate(front), self.options.max_connections);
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
                let (gate, shutdown) = (Arc::clone(&gate), shutdown.clone());
                let tls =
                    self.tls.as_ref().map(|config| TlsAcceptor::from(Arc::clone(&config.borrow())));
                let counted = Counted::new(open.clone());
                connections.spawn(async move {
                    let _held = (place, counted);
                    let Some(tls) = tls else {
                        return connection::serve(socket, gate, over_limit, shutdown).await;
                    };
                    let handshake = timeout(HANDSHAKE, tls.accept(socket));
                    match shutdown.run_until_cancelled(handshake).await {
                        Some(Ok(Ok(secured))) => {
                            connection::serve(secured, gate, over_limit, shutdown).await
                        }
                        Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
                        _ => {}
                    }
                });
            }
        }
        if timeout(GRACE, connections.join_all()).await.is_err() {
            tracing::warn!("closing connections that outlived the grace period");
        }
    }
}

/// One more on a gauge, for as long as this lives.
struct Counted(Gauge);

impl Counted {
    fn new(gauge: Gauge) -> Self {
        gauge.increment(1);
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}
