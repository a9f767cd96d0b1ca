//! The log's one writer.
//!
//! A submission is decided against the index (`sequencer`), appended to the `journal` and synced,
//! applied to the `index` (`log`), and only then answered under a signed checkpoint (`writer`). The
//! journal is the log; the index is derived from it and can always be rebuilt (`recovery`). Witnesses
//! are asked afterwards (`witnessing`), and nothing waits for them.
//!
//! With the journal in `postgres`, each `replica` keeps a copy of it, and one of them is the `leader`.
//!
//! A ledger cannot tell by itself that its disk is an old copy, so the `guard` holds it against
//! what others have seen. The operator's [`tools`] check, copy and restore a log, and change its key.

mod authority;
mod batch;
mod catalog;
mod column;
mod cosigned;
mod directory;
mod draft;
mod entries;
mod error;
mod floor;
mod gauges;
mod grpc;
mod guard;
mod history;
mod index;
mod journal;
mod leader;
mod log;
mod policy;
mod postgres;
mod ranges;
mod recovery;
mod replica;
mod running;
mod scan;
mod secrets;
mod sequencer;
mod store;
mod subjects;
mod submission;
mod teams;
pub mod tools;
mod tree;
mod witnessing;
mod writer;

pub use crate::{
    directory::{Data, Directories},
    policy::LedgerPolicy,
    postgres::{Database, DatabaseOptions},
    running::{Ledger, Settings, serve},
    secrets::Secrets,
};
