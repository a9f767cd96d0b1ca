//! A report: one page that carries its receipt, and the keys under which that was checked.
//!
//! Nobody signs a report. It is a function of those two things alone, so whoever has one draws it again
//! from them, and any edit shows as a difference.

use plimsoll_canon::{from_base64, to_base64};
use plimsoll_receipt::{Disclosure, DisclosureKind, Report};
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

    /// Adds the check [`PAGE`] to the reader's own `report` on its receipt. Anyone can cosign a receipt and
    /// draw it again, so the page may rest on keys that the reader does not trust. That is disclosed.
    pub fn check(&self, report: &mut Report) {
        let unknown = self.compare().and_then(|named| strangers(&named, &report.policy));
        let Some(unknown) = report.record(PAGE, "the page is just what its receipt gives", unknown)
        else {
            return;
        };
        if !unknown.is_empty() {
            let message = format!(
                "What the page says of who vouches, and since when, is not verified. It rests on keys that you have not trusted: {}.",
                unknown.join(", ")
            );
            report
                .disclosures
                .push(Disclosure { kind: DisclosureKind::UntrustedPageKeys, message });
        }
    }

    /// Returns the keys on which the page rests.
    fn compare(&self) -> Result<Policy, String> {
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
fn drawn(receipt: &[u8], policy: &Policy) -> Option<(String, Policy)> {
    // A report tells nothing of the other logs that its maker trusts.
    let report = Report::of(receipt, |origin| {
        let mut policy = policy.clone();
        policy.logs.retain(|key| key.name() == origin);
        policy.to_string().parse().expect("a policy reads back")
    });
    let policy = to_base64(report.policy.to_string().as_bytes());
    let page =
        Page::of(&report, Some(Enclosed { layout: LAYOUT, policy, receipt: to_base64(receipt) }))?;
    let mut keys =
        if report.policy.has_quorum() { report.policy.clone() } else { Policy::default() };
    keys.logs = page.log_keys().cloned().collect();
    Some((page.render(), keys))
}

/// The keys of `page` that `reader` lacks. A witness that has taken the name of one of the reader's is a fault.
fn strangers(page: &Policy, reader: &Policy) -> Result<Vec<String>, String> {
    let known = || reader.witnesses().iter().map(|it| &it.key);
    let unknown =
        page.witnesses().iter().map(|it| &it.key).filter(|key| known().all(|it| it != *key));
    if let Some(namesake) = unknown.clone().find(|key| known().any(|it| it.name() == key.name())) {
        return Err(format!(
            "the page's witness {} has another key than yours of that name",
            namesake.name()
        ));
    }
    let logs = page.logs.iter().filter(|key| !reader.logs.contains(key));
    Ok(logs.map(ToString::to_string).chain(unknown.map(ToString::to_string)).collect())
}

fn attribute<'a>(text: &'a str, before: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once('"')?.0)
}
