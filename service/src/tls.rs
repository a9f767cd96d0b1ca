//! TLS, for listening and for dialling.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::reload::{Current, reloading};

/// A server's settings, which follow the files of its certificate and its key.
pub(crate) fn server(certificate: &Path, key: &Path) -> Result<Current<ServerConfig>> {
    reloading("tls", [certificate.to_owned(), key.to_owned()], |[chain, key]| {
        let chain = certificates(chain.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .ok()
            .context("there is no private key in PEM")?;
        let (_, own) = x509_parser::parse_x509_certificate(&chain[0])?;
        let expiry =
            std::time::Duration::from_secs(own.validity().not_after.timestamp().try_into()?);
        let mut config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        metrics::gauge!("plimsoll_tls_expiry_timestamp_seconds").set(expiry);
        Ok(config)
    })
}

/// Whose certificates to accept: those of the system's authorities, and of any in a file.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Roots {
    /// Certificate authorities to accept beside the system's, in PEM
    #[arg(long, env = "PLIMSOLL_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

impl Roots {
    /// Reads them now, so each new connection has the file as it is.
    pub(crate) fn load(&self) -> Result<Vec<CertificateDer<'static>>> {
        let own = self.ca_file.as_ref().map(|path| {
            let read = || certificates(&std::fs::read(path)?);
            read().with_context(|| format!("cannot read the authorities in {}", path.display()))
        });
        Ok([own.transpose()?.unwrap_or_default(), rustls_native_certs::load_native_certs().certs]
            .concat())
    }

    /// A client's settings, with the file as it is now.
    pub fn for_tls(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.load()?);
        Ok(ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    let all: Vec<_> =
        CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!all.is_empty(), "there is no certificate in PEM");
    Ok(all)
}
