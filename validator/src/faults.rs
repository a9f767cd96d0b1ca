//! What a caller is told when the fault lies with the ledger or with the validator.

use std::fmt::Display;

use plimsoll_proto::v1::Refusal;
use tonic::{Code, Status};

use crate::link;

/// The ledger's answer to a read, as the caller should get it. Trouble between the two services,
/// a wrong token included, is not the caller's doing.
pub(crate) fn from_ledger(mut status: Status) -> Status {
    status.metadata_mut().clear();
    match status.code() {
        Code::InvalidArgument
        | Code::NotFound
        | Code::OutOfRange
        | Code::DataLoss
        | Code::ResourceExhausted => status,
        _ => link::unavailable().into(),
    }
}

pub(crate) fn incomplete() -> Refusal {
    Refusal::new(Code::Internal, "the ledger's answer is incomplete")
}

pub(crate) fn panicked() -> Refusal {
    Refusal::new(Code::Internal, "the validator failed while checking")
}

pub(crate) fn unsound(fault: impl Display) -> Refusal {
    Refusal::new(Code::Internal, format!("the ledger's history is unsound: {fault}"))
}
