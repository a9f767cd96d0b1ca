//! The secret with which a validator proves itself to the ledger.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use subtle::ConstantTimeEq;
use tonic::{Request, Status, metadata::AsciiMetadataValue, service::Interceptor};

const HEADER: &str = "authorization";
const MIN_LENGTH: usize = 16;

/// A bearer token. As an interceptor it adds itself to each request.
#[derive(Clone)]
pub struct Token(AsciiMetadataValue);

impl Token {
    /// Reads the token from a file of one line.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let text = fs::read_to_string(path)?;
            ensure!(
                text.trim().len() >= MIN_LENGTH,
                "a token has at least {MIN_LENGTH} characters"
            );
            let mut value: AsciiMetadataValue = format!("Bearer {}", text.trim()).parse()?;
            value.set_sensitive(true);
            Ok(Self(value))
        };
        read().with_context(|| format!("cannot read the token in {}", path.display()))
    }

    /// Passes a request on only if it carries this token.
    pub fn demand(&self, request: Request<()>) -> Result<Request<()>, Status> {
        match request.metadata().get(HEADER) {
            Some(given) if given.as_bytes().ct_eq(self.0.as_bytes()).into() => Ok(request),
            _ => Err(Status::unauthenticated("the validator's token is missing or wrong")),
        }
    }
}

impl Interceptor for Token {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(HEADER, self.0.clone());
        Ok(request)
    }
}
