//! Plain HTTP requests, to witnesses and to logs that are read as files. They block.

use std::{io::Read, time::Duration};

use anyhow::ensure;
use ureq::{
    Agent, Body, RequestBuilder,
    http::Response,
    tls::{Certificate, RootCerts, TlsConfig},
};

use crate::{Remote, Token};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 32;

/// What lies below one URL.
#[derive(Clone)]
pub struct Http {
    agent: Agent,
    prefix: String,
    token: Option<Token>,
}

/// An answer, whatever its status.
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// The body, unzipped.
    pub body: Vec<u8>,
}

impl Http {
    /// Each request may take `timeout`. No redirect is followed, so a token goes nowhere else.
    pub fn new(remote: &Remote, timeout: Duration) -> anyhow::Result<Self> {
        let roots = if remote.is_encrypted() { remote.roots.load()? } else { Vec::new() };
        let roots = RootCerts::from(roots.iter().map(|it| Certificate::from_der(it).to_owned()));
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(timeout))
            .max_idle_connections(CONNECTIONS)
            .max_idle_connections_per_host(CONNECTIONS)
            .tls_config(
                TlsConfig::builder()
                    .unversioned_rustls_crypto_provider(provider)
                    .root_certs(roots)
                    .build(),
            );
        if remote.is_loopback() {
            // Compressing would take longer than sending.
            config = config.proxy(None).accept_encoding("identity");
        }
        Ok(Self { agent: config.build().into(), prefix: remote.url(), token: remote.token.clone() })
    }

    /// Its URL.
    pub fn url(&self) -> &str {
        &self.prefix
    }

    /// Fetches `path`, whose body may take `limit` bytes.
    pub fn get(&self, path: &str, limit: u64) -> anyhow::Result<Reply> {
        read(self.signed(self.agent.get(format!("{}/{path}", self.prefix))).call()?, limit)
    }

    /// Sends `body` to `path`. The answer may take `limit` bytes.
    pub fn post(&self, path: &str, body: &str, limit: u64) -> anyhow::Result<Reply> {
        read(self.signed(self.agent.post(format!("{}/{path}", self.prefix))).send(body)?, limit)
    }

    fn signed<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        self.token
            .iter()
            .map(Token::header)
            .fold(request, |it, (name, value)| it.header(name, value))
    }
}

fn read(response: Response<Body>, limit: u64) -> anyhow::Result<Reply> {
    let (status, mut body) = (response.status().as_u16(), Vec::new());
    response.into_body().into_reader().take(limit + 1).read_to_end(&mut body)?;
    ensure!(
        status != 200 || body.len() as u64 <= limit,
        "the answer is larger than the limit of {limit} bytes"
    );
    Ok(Reply { status, body })
}
