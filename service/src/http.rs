//! Plain HTTP requests, to witnesses and to logs that are read as files. They block.

use std::{io::Read, time::Duration};

use anyhow::{Context, ensure};
use ureq::{
    Agent, Body,
    http::{Response, Uri},
    tls::{RootCerts, TlsConfig},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 32;

/// What lies below one URL.
#[derive(Clone)]
pub struct Http {
    agent: Agent,
    prefix: String,
}

/// An answer, whatever its status.
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// The body, unzipped.
    pub body: Vec<u8>,
}

impl Http {
    /// Each request may take `timeout`. Certificates are checked against the system's roots, and no
    /// redirect is followed.
    pub fn new(url: &str, timeout: Duration) -> anyhow::Result<Self> {
        let prefix = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let uri = prefix
            .parse::<Uri>()
            .ok()
            .filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
        let uri = uri.with_context(|| format!("{url} is not an http:// or https:// address"))?;
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(timeout))
            .max_idle_connections(CONNECTIONS)
            .max_idle_connections_per_host(CONNECTIONS)
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        if matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            config = config.proxy(None);
        }
        Ok(Self { agent: config.build().into(), prefix: prefix.trim_end_matches('/').to_owned() })
    }

    /// Its URL.
    pub fn url(&self) -> &str {
        &self.prefix
    }

    /// Fetches `path`, whose body may take `limit` bytes.
    pub fn get(&self, path: &str, limit: u64) -> anyhow::Result<Reply> {
        read(self.agent.get(format!("{}/{path}", self.prefix)).call()?, limit)
    }

    /// Sends `body` to `path`. The answer may take `limit` bytes.
    pub fn post(&self, path: &str, body: &str, limit: u64) -> anyhow::Result<Reply> {
        read(self.agent.post(format!("{}/{path}", self.prefix)).send(body)?, limit)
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
