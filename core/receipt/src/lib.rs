//! What a receipt proves, and what it discloses.
//!
//! A [`Receipt`] holds the whole history of a seal or an evidence record, as of one checkpoint, and
//! that of every seal connected to it by a binding or by supersession, and of their teams. [`Report::of`] checks it with
//! no log at hand.

mod binding;
mod contents;
mod disclosure;
mod documents;
mod format;
mod record;
mod report;
mod revision;
mod since;
mod summary;
mod team;
mod verify;
mod vouching;
mod witnesses;
mod writer;

pub use contents::{Attempt, Claim, Contents};
pub use disclosure::{Disclosure, DisclosureKind};
pub use documents::Step;
pub use format::{Cosigned, History, ProvenEntry, RECEIPT_FORMAT, Receipt};
pub use record::{Basis, LoggedRecord};
pub use report::{Check, Outcome, Report, Status};
pub use revision::{Change, Revision};
pub use summary::{STATUSES, Summary, status_code};
pub use team::Roster;
pub use vouching::{LOCAL_ORIGIN, Voucher, Vouching};
pub use witnesses::Witnessing;
pub use writer::ReceiptWriter;
