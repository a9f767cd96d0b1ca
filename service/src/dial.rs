//! Reaching a service over the network.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::Uri;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;
use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

use crate::{RequestId, Roots, Token};

const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// An address may be that of a pod which is gone, and then nothing answers.
const EACH_ADDRESS: Duration = Duration::from_secs(2);
const STREAM_WINDOW_BYTES: u32 = 512 << 10;
/// So large that only the streams' windows count: replies that are left unread, as a validator's are
/// for a slow client, must not hold back the others.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// A channel whose calls carry their credentials.
pub type Connection = InterceptedService<Channel, Credentials>;

pub(crate) type Socket = TokioIo<Either<TcpStream, tokio_rustls::client::TlsStream<TcpStream>>>;

/// Where a service is, and how to be let in.
#[derive(Clone)]
pub struct Remote {
    pub(crate) uri: Uri,
    pub(crate) roots: Roots,
    pub(crate) token: Option<Token>,
}

impl Remote {
    /// `url` is `https://…`, `http://…` or `HOST:PORT`.
    pub fn new(url: &str, roots: &Roots) -> Result<Self> {
        let whole = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let is_web =
            |it: &Uri| matches!(it.scheme_str(), Some("http" | "https")) && it.host().is_some();
        ensure!(
            !whole.contains('@'),
            "an address may not hold a name or a password; a token comes from a file"
        );
        let uri = whole.parse().ok().filter(is_web);
        let uri = uri.with_context(|| format!("{url} is not an http:// or https:// address"))?;
        Ok(Self { uri, roots: roots.clone(), token: None })
    }

    /// Has each call carry `token`, which crosses a network only under TLS, or with `allows_insecure`.
    pub fn with_token(self, token: Option<Token>, allows_insecure: bool) -> Result<Self> {
        ensure!(
            token.is_none() || self.is_encrypted() || self.is_loopback() || allows_insecure,
            "{} is beyond loopback, and the token would cross the network unencrypted; use https://, or pass --allow-insecure-network",
            self.url()
        );
        Ok(Self { token, ..self })
    }

    /// Its address, with no slash at the end.
    pub fn url(&self) -> String {
        self.uri.to_string().trim_end_matches('/').to_owned()
    }

    /// A gRPC channel, which connects when it is first used, and again whenever it must.
    pub fn connect(&self) -> Result<Connection> {
        if self.is_encrypted() {
            self.roots.load()?;
        }
        let remote = self.clone();
        let connector = tower::service_fn(move |_| {
            let remote = remote.clone();
            async move { remote.secure(remote.dial().await?).await }
        });
        let endpoint = endpoint(self.uri.clone());
        Ok(Credentials(self.token.clone()).on(endpoint.connect_with_connector_lazy(connector)))
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    pub(crate) fn is_loopback(&self) -> bool {
        is_loopback(self.host())
    }

    fn host(&self) -> &str {
        self.uri.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// Takes a name's addresses in random order, which spreads clients over a headless service.
    pub(crate) async fn dial(&self) -> Result<TcpStream> {
        let port = self.uri.port_u16().unwrap_or(if self.is_encrypted() { 443 } else { 80 });
        let mut addresses: Vec<_> = tokio::net::lookup_host((self.host(), port)).await?.collect();
        fastrand::shuffle(&mut addresses);
        let mut connected = Err(anyhow!("the name has no address"));
        while let Some(address) = addresses.pop().filter(|_| connected.is_err()) {
            let patience = if addresses.is_empty() { KEEP_ALIVE / 2 } else { EACH_ADDRESS };
            connected = async { Ok(timeout(patience, TcpStream::connect(address)).await??) }.await;
        }
        let socket = connected?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }

    /// Adds TLS, if the address asks for it.
    pub(crate) async fn secure(&self, socket: TcpStream) -> Result<Socket> {
        if !self.is_encrypted() {
            return Ok(TokioIo::new(Either::Left(socket)));
        }
        let name = ServerName::try_from(self.host().to_owned())?;
        let mut config = self.roots.for_tls()?;
        config.alpn_protocols = vec![b"h2".into()];
        let secured = TlsConnector::from(std::sync::Arc::new(config)).connect(name, socket).await;
        let secured = secured.map_err(|error| match error.to_string() {
            cause if cause.contains("UnknownIssuer") || cause.contains("BadSignature") => {
                anyhow!("{cause}; name its authority with --ca-file")
            }
            cause if cause.contains("InvalidContentType") => {
                anyhow!("it does not speak TLS; try http://")
            }
            cause => anyhow!("TLS: {cause}"),
        });
        Ok(TokioIo::new(Either::Right(secured?)))
    }
}

/// Whether a host's name or address is this machine's own, so that nothing sent there crosses a network.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
}

pub(crate) fn endpoint(uri: Uri) -> Endpoint {
    with_windows(Endpoint::from(uri))
        .connect_timeout(KEEP_ALIVE)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE)
}

pub(crate) fn with_windows(endpoint: Endpoint) -> Endpoint {
    endpoint
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
}

/// Adds to each call any token, and the id of the request on whose behalf it is made.
#[derive(Clone)]
pub struct Credentials(pub Option<Token>);

impl Credentials {
    /// Puts them on a channel.
    pub fn on(self, channel: Channel) -> Connection {
        InterceptedService::new(channel, self)
    }
}

impl Interceptor for Credentials {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let (metadata, extensions, ()) = request.into_parts();
        let mut headers = metadata.into_headers();
        headers.extend(self.0.as_ref().map(Token::header));
        headers.extend(RequestId::current().map(|id| id.header()));
        Ok(Request::from_parts(tonic::metadata::MetadataMap::from_headers(headers), extensions, ()))
    }
}
