//! Bearer tokens: a client's for a validator, and a validator's for the ledger.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail, ensure};
use axum::http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use plimsoll_canon::Digest;

use crate::files;

const MIN_LENGTH: usize = 16;

/// A secret. Servers compare only its digest, so the time that takes tells nothing of it.
#[derive(Clone)]
pub struct Token {
    header: HeaderValue,
    /// The SHA-256 of its text.
    pub digest: Digest,
}

impl Token {
    /// The text of a new one, with a newline.
    pub fn generate() -> std::io::Result<String> {
        Ok(format!("plimsoll_{}\n", Digest(files::random()?).hex()))
    }

    /// Takes a token from a line of text.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            text.len() >= MIN_LENGTH && text.bytes().all(|byte| byte.is_ascii_graphic()),
            "a token is one word of at least {MIN_LENGTH} ASCII characters"
        );
        let mut header: HeaderValue = format!("Bearer {text}").parse()?;
        header.set_sensitive(true);
        Ok(Self { header, digest: Digest::of(&[text.as_bytes()]) })
    }

    /// Reads the token from a file of one line.
    pub fn read(path: &Path) -> Result<Self> {
        let text = match fs::read_to_string(path) {
            // Whoever took the option for the token itself must not find that in a log.
            Err(error) if error.kind() == ErrorKind::NotFound && path.components().count() == 1 => {
                bail!(
                    "there is no such token file; the option takes a file's name, and not the token"
                )
            }
            text => text.map_err(anyhow::Error::from),
        };
        let token = text.and_then(|text| Self::parse(&text));
        token.with_context(|| format!("cannot read the token in {}", path.display()))
    }

    /// The digest of the token in a request, if it has an `Authorization` at all.
    pub fn presented(headers: &HeaderMap) -> Option<Digest> {
        let value = headers.get(AUTHORIZATION)?.as_bytes();
        let bearer =
            value.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
        Some(bearer.map_or(Digest([0; 32]), |(_, token)| Digest::of(&[token.trim_ascii()])))
    }

    pub(crate) fn header(&self) -> (HeaderName, HeaderValue) {
        (AUTHORIZATION, self.header.clone())
    }
}
