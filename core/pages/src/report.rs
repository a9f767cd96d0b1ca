//! A report: one page that carries its receipt, and the keys under which that was checked.
//!
//! Nobody signs a report. It is a function of those two things alone, so whoever has one draws it again
//! from them, and any edit shows as a difference.

use plimsoll_canon::{from_base64, to_base64};
use plimsoll_receipt::Report;
use plimsoll_tlog::Policy;

use crate::history::{Enclosed, Page};

/// The name of the check that a report is as its receipt gives it.
pub const PAGE: &str = "page";

/// Stands for the very bytes of a report. Whatever changes them needs another.
const LAYOUT: &str = "plimsoll-report-v1";

// A user's text has no bare quotation mark, so none can pass for one of these.
const BEFORE_LAYOUT: &str = "<meta name=\"generator\" content=\"";
const BEFORE_POLICY: &str = "<meta name=\"plimsoll-trust\" content=\"";
const BEFORE_RECEIPT: &str = " href=\"data:application/json;base64,";

/// A report as it was read, with nothing checked.
#[derive(Debug)]
pub struct HtmlReport(String);

impl From<&[u8]> for HtmlReport {
    fn from(bytes: &[u8]) -> Self {
        // Git and mail programs change line ends, which changes nothing that is shown.
        Self(String::from_utf8_lossy(bytes).replace("\r\n", "\n"))
    }
}

impl HtmlReport {
    /// The report of a receipt under `policy`, unless the receipt is false.
    pub fn draw(receipt: &[u8], policy: &Policy) -> Option<String> {
        Some(drawn(receipt, policy)?.0)
    }

    /// The text of the receipt that it carries, if it does.
    pub fn receipt(&self) -> Option<Vec<u8>> {
        from_base64(attribute(&self.0, BEFORE_RECEIPT)?)
    }

    /// Adds the check [`PAGE`] to the reader's own `report` on its receipt. The page may name signers whom
    /// the reader does not trust, which is then noted.
    pub fn check(&self, report: &mut Report) {
        let compared = self.compare();
        let Some(named) = report.record(PAGE, "the page is just what its receipt gives", compared)
        else {
            return;
        };
        let policy = &report.policy;
        let trusted = policy.logs.iter().map(ToString::to_string);
        let trusted: Vec<_> =
            trusted.chain(policy.witnesses().iter().map(|it| it.key.to_string())).collect();
        let unknown: Vec<_> = named.into_iter().filter(|key| !trusted.contains(key)).collect();
        if !unknown.is_empty() {
            let why =
                format!("the page rests on keys that you have not trusted: {}", unknown.join(", "));
            report.skip("page_keys", why);
        }
    }

    /// Returns the keys on which the page rests.
    fn compare(&self) -> Result<Vec<String>, String> {
        const AGAIN: &str = "for the true page, run `plimsoll report` on this file";
        if attribute(&self.0, BEFORE_LAYOUT) != Some(LAYOUT) {
            return Err(format!(
                "the page is not of the layout {LAYOUT}, so an edit would not show; {AGAIN}"
            ));
        }
        let policy = attribute(&self.0, BEFORE_POLICY).and_then(from_base64::<Vec<u8>>);
        let policy = policy.and_then(|text| String::from_utf8(text).ok()?.parse().ok());
        let (true_page, keys) = (policy.and_then(|policy| drawn(&self.receipt()?, &policy)))
            .ok_or_else(|| format!("the keys in the page do not verify its receipt; {AGAIN}"))?;
        let (shown, due) = (self.0.trim_ascii_end(), true_page.trim_ascii_end());
        if shown == due {
            return Ok(keys);
        }
        let line =
            1 + shown.lines().zip(due.lines()).take_while(|(shown, due)| shown == due).count();
        Err(format!(
            "the page was edited, or saved anew by a browser: from line {line} it is not what its receipt gives; {AGAIN}"
        ))
    }
}

/// The page, and the keys on which it rests.
fn drawn(receipt: &[u8], policy: &Policy) -> Option<(String, Vec<String>)> {
    // A report tells nothing of the other logs that its maker trusts.
    let report = Report::of(receipt, |origin| {
        let mut policy = policy.clone();
        policy.logs.retain(|key| key.name() == origin);
        policy.to_string().parse().expect("a policy reads back")
    });
    let policy = to_base64(report.policy.to_string().as_bytes());
    let page =
        Page::of(&report, Some(Enclosed { layout: LAYOUT, policy, receipt: to_base64(receipt) }))?;
    let witnesses = report.policy.witnesses().iter().filter(|_| report.policy.has_quorum());
    let keys =
        page.log_keys().map(ToString::to_string).chain(witnesses.map(|it| it.key.to_string()));
    Some((page.render(), keys.collect()))
}

fn attribute<'a>(text: &'a str, before: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once('"')?.0)
}
