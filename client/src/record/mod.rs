//! Evidence records on the user's machine: starting one from a plan, adding events, and the files
//! that checks need. An artifact is hashed here, and its bytes go no further.

mod addition;
mod artifact;
mod author;
mod file;
mod known_keys;
mod plan;
mod shorthand;

pub use plimsoll_evidence::{
    Finding, Layer, Record, Relation, Report, json_schema, remember_signatures,
};

pub use self::{
    addition::Addition,
    author::Author,
    file::{RecordFile, check, load},
    known_keys::read_known_keys,
    plan::register,
};

/// The time as an event states it.
fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
