//! What readers are shown: a registry's pages, badges, and reports in HTML and Markdown.
//!
//! Each is a pure function of a [`Report`](plimsoll_receipt::Report) or of a listing. No verdict and no
//! disclosure is worked out here, so none can differ from the terminal's. Every value in a template
//! passes through `inert`.

mod badge;
mod chart;
mod frame;
mod history;
mod inert;
mod markdown;
mod record;
mod regions;
mod registry;
mod report;
mod scale;
mod seal;
mod words;

pub use badge::badge;
pub use frame::{content_security_policy, refusal};
pub use history::history;
pub use inert::visible;
pub use markdown::{MARKDOWN_OPENING, markdown};
pub use registry::{Log, Row, Search, registry};
pub use report::{HtmlReport, PAGE};
