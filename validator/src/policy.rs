//! A validator's policy file: who may read, who may write, and how often.

use std::{collections::HashMap, num::NonZeroU32, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use plimsoll_canon::Digest;
use plimsoll_service::{Current, follow_policy};
use serde::Deserialize;

/// What a caller may do. Whoever may write may read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rights {
    /// Anything that logs nothing.
    Read,
    /// Submit and publish.
    Write,
}

/// The tokens that a validator knows.
pub struct AccessPolicy {
    anonymous: Option<Arc<Grant>>,
    tokens: HashMap<Digest, Arc<Grant>>,
}

pub(crate) struct Grant {
    pub name: Option<Arc<str>>,
    pub rights: Rights,
    /// Calls a second, and what keeps count of them.
    pub rate: Option<(f64, DefaultDirectRateLimiter)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    anonymous: Option<Stanza>,
    #[serde(default)]
    token: Vec<Stanza>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stanza {
    name: Option<String>,
    sha256: Option<String>,
    rights: Rights,
    rate: Option<f64>,
    burst: Option<NonZeroU32>,
}

impl AccessPolicy {
    /// Reads the file, and again whenever it changes.
    pub fn follow(path: &Path) -> Result<Current<Self>> {
        follow_policy(path, |File { anonymous, token }| {
            let mut tokens = HashMap::new();
            for (number, stanza) in (1..).zip(token) {
                let mut add = |stanza: Stanza| {
                    ensure!(
                        stanza.name.as_ref().is_some_and(|it| !it.is_empty()),
                        "it has no `name`"
                    );
                    let digest = Digest::typed(stanza.sha256.as_deref().unwrap_or_default());
                    let digest = digest
                        .ok()
                        .context("`sha256` must be the token's SHA-256, in 64 hex digits")?;
                    ensure!(digest != Digest::of(&[]), "`sha256` is that of an empty token");
                    ensure!(
                        tokens.insert(digest, stanza.grant()?).is_none(),
                        "an earlier one has this `sha256`"
                    );
                    Ok(())
                };
                add(stanza).with_context(|| format!("[[token]] number {number}"))?;
            }
            let anonymous = anonymous.map(|stanza| {
                ensure!(
                    stanza.name.is_none() && stanza.sha256.is_none(),
                    "it takes no `name` and no `sha256`"
                );
                stanza.grant()
            });
            Ok(Self { anonymous: anonymous.transpose().context("[anonymous]")?, tokens })
        })
    }

    /// A token that is not known gets nothing, not even what no token would.
    pub(crate) fn grant(&self, token: Option<Digest>) -> Option<&Arc<Grant>> {
        token.map_or(self.anonymous.as_ref(), |digest| self.tokens.get(&digest))
    }
}

impl Stanza {
    fn grant(self) -> Result<Arc<Grant>> {
        ensure!(self.rate.is_some() || self.burst.is_none(), "`burst` needs a `rate`");
        let rate = self.rate.map(|rate| {
            ensure!(
                (0.001..=1e6).contains(&rate),
                "`rate` is calls a second, from 0.001 to a million"
            );
            let period = Duration::from_secs_f64(rate.recip());
            // One command makes a dozen calls, so by default there is room for ten seconds' worth.
            let usual =
                u32::try_from(10_000_000_000 / period.as_nanos()).ok().and_then(NonZeroU32::new);
            let burst = self.burst.or(usual).unwrap_or(NonZeroU32::MIN);
            ensure!(burst.get() <= 10_000_000, "`burst` is over ten million");
            let quota = Quota::with_period(period).expect("it is at least a microsecond");
            Ok((rate, RateLimiter::direct(quota.allow_burst(burst))))
        });
        Ok(Arc::new(Grant {
            name: self.name.map(Arc::from),
            rights: self.rights,
            rate: rate.transpose()?,
        }))
    }
}
