//! What a receipt proves, and what it discloses.
//!
//! A [`Receipt`] holds the whole history of a seal, and of every seal connected to it by
//! supersession, as of one checkpoint. [`Report::of`] checks it with no log at hand.

mod contents;
mod disclosure;
mod format;
mod report;
mod since;
mod verify;

pub use contents::{Attempt, Claim, Contents};
pub use disclosure::{Disclosure, DisclosureKind};
pub use format::{History, Logged, RECEIPT_FORMAT, Receipt};
pub use report::{Check, Outcome, Report, Status};
