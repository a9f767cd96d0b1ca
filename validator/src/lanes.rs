//! How much of each kind of request a validator takes on. What one of a kind can hold is bounded, so
//! these bound its memory; `docs/limits.md` lists them.

use plimsoll_proto::MAX_RECORD_REQUEST_BYTES;
use plimsoll_service::Lane;

pub(crate) const LANES: [Lane; 5] = [
    Lane {
        name: "submission streams",
        paths: &["/plimsoll.v1.Registry/SubmitStream"],
        limit: 32,
        request_bytes: None,
        ..Lane::CALLS
    },
    Lane { name: "watchers", paths: &["/plimsoll.v1.Registry/Watch"], limit: 128, ..Lane::CALLS },
    // Each of these holds a whole record, and the history of its seal.
    Lane {
        name: "calls about records",
        paths: &[
            "/plimsoll.v1.Registry/ValidateRecord",
            "/plimsoll.v1.Registry/PublishRecord",
            "/plimsoll.v1.Registry/GetRecord",
        ],
        limit: 8,
        queue: 256,
        request_bytes: Some(MAX_RECORD_REQUEST_BYTES),
        ..Lane::CALLS
    },
    Lane {
        name: "downloads",
        paths: &[
            "/plimsoll.v1.Registry/GetHistory",
            "/plimsoll.v1.Registry/GetDocument",
            "/plimsoll.v1.Registry/FindSeals",
            "/plimsoll.v1.Registry/List",
            "/tile/entries/*",
            "/tile/documents/*",
            "/document/*",
            "/",
            "*/badge.svg",
            "*/receipt.json",
        ],
        limit: 32,
        queue: 1024,
        ..Lane::CALLS
    },
    // Each of these holds a whole history.
    Lane { name: "pages", paths: &["/seal/*", "/record/*"], limit: 8, queue: 256, ..Lane::CALLS },
];
