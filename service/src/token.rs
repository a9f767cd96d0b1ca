//! Bearer tokens: a client's for a validator, and a validator's for the ledger.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderName, HeaderValue, header::AUTHORIZATION, request::Parts};
use plimsoll_canon::{Digest, from_base64};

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
        let read = || Self::parse(&fs::read_to_string(path)?);
        read().with_context(|| format!("cannot read the token in {}", files::shown(path)))
    }

    /// The digest of the token in a request, if it has an `Authorization` at all.
    ///
    /// A browser can send a token only as a password. It then sends that with any site's requests too, so
    /// it counts only where a request can change nothing.
    pub fn presented(request: &Parts) -> Option<Digest> {
        let value = request.headers.get(AUTHORIZATION)?.to_str().unwrap_or_default();
        let digest = |token: &[u8]| Digest::of(&[token.trim_ascii()]);
        let known = match value.split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer") => {
                Some(digest(token.as_bytes()))
            }
            Some((scheme, pair))
                if scheme.eq_ignore_ascii_case("Basic") && request.method.is_safe() =>
            {
                let pair: Vec<u8> = from_base64(pair.trim()).unwrap_or_default();
                pair.splitn(2, |byte| *byte == b':').nth(1).map(digest)
            }
            _ => None,
        };
        Some(known.unwrap_or(Digest([0; 32])))
    }

    pub(crate) fn header(&self) -> (HeaderName, HeaderValue) {
        (AUTHORIZATION, self.header.clone())
    }
}
