//! The Plimsoll client: seal a decision rule, attest attempts, verify receipts.
//!
//! Datasets, prompts and results are read here and nowhere else. Only a seal's text, digests and
//! aggregates are sent, and whatever a registry answers is verified.
//!
//! ```no_run
//! use std::{path::Path, time::Duration};
//!
//! use plimsoll::{Home, Policy, Remote, Roots, Session, Token, Trust, prereg, results::Results};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let home = Home::at("plimsoll-home");
//! let key = plimsoll::read_key(Path::new("key.pem"))?;
//! let trust = Trust::from(std::fs::read_to_string("trust.policy")?.parse::<Policy>()?);
//! let token = Token::read(Path::new("token"))?;
//! let registry = Remote::new("https://plimsoll.example.org", &Roots::default())?.with_token(Some(token), false)?;
//! let session = Session::connect(&registry, &home, trust, Duration::from_secs(5)).await?;
//!
//! let seal = prereg::load(Path::new("prereg.yaml"))?.document;
//! let sealed = session.seal(&seal, &key).await?;
//! session.start(seal.digest(), &key).await?;
//! // ... run the evaluation ...
//! let claim = sealed.claim();
//! let statement = Results::read_for(Path::new("results.jsonl"), &claim.seal)?.statement(claim)?;
//! let mut attested = session.attest(&statement, &key).await?;
//! session.complete(&mut attested.history).await?;
//! std::fs::write("claim.receipt.json", &attested.history.receipt)?;
//! # Ok(())
//! # }
//! ```

pub mod audit;
mod checkpoints;
#[cfg(feature = "embedded")]
mod embedded;
mod error;
pub mod files;
mod home;
pub mod prereg;
pub mod record;
mod registry;
pub mod results;
mod session;
mod trust;
mod unsent;

pub use plimsoll_canon::{Digest, PublicKey, SigningKey};
pub use plimsoll_prereg::{
    Aggregate, Attestation, Decimal, Document, Envelope, Judgement, Precision, Seal, Verdict,
};
pub use plimsoll_proto::v1::{ListRequest, Listing, Refusal};
pub use plimsoll_receipt::{
    Attempt, Check, Claim, Contents, Disclosure, DisclosureKind, Outcome, Report, Status,
};
pub use plimsoll_service::{Remote, Roots, Token};
pub use plimsoll_shape::{Violation, Violations};
pub use plimsoll_tlog::{Checkpoint, LogKey, Policy, Time};

#[cfg(feature = "embedded")]
pub use self::embedded::Embedded;
pub use self::{
    error::{Error, Result},
    home::{Home, create_key, read_key, read_public_key},
    session::{History, Logged, Published, Session},
    trust::Trust,
    unsent::Unsent,
};
