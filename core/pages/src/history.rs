//! The page of a seal or a record. A registry and a report show the same one.

use askama::Template;
use plimsoll_prereg::Clause;
use plimsoll_receipt::{Contents, Report, Status, Voucher, Vouching};
use plimsoll_tlog::{Checkpoint, LogKey, WitnessKey, Witnessed};

use crate::{
    frame::{Frame, rendered},
    record::{RecordView, all_of, meaning, question},
    seal::{SealView, UNFOLDED, folded},
    words::{
        self, around_digests, clipped, counted, number, opening, spaced, text_at, titled, tone,
        when,
    },
};

/// What the pages of both kinds show.
pub(crate) struct Page<'a> {
    pub report: &'a Report,
    pub contents: &'a Contents,
    pub vouching: Vouching,
    /// What a report carries. A registry links to its receipt instead.
    pub enclosed: Option<Enclosed<'a>>,
}

pub(crate) struct Enclosed<'a> {
    pub layout: &'a str,
    /// In Base64.
    pub policy: String,
    /// In Base64.
    pub receipt: String,
}

#[derive(Template)]
#[template(path = "seal.html")]
struct SealPage<'a> {
    frame: Frame<'a>,
    page: &'a Page<'a>,
    seal: SealView<'a>,
}

#[derive(Template)]
#[template(path = "record.html")]
struct RecordPage<'a> {
    frame: Frame<'a>,
    page: &'a Page<'a>,
    view: RecordView<'a>,
}

/// The page at `/seal/HEX` or `/record/HEX`, unless the receipt was false.
pub fn history(report: &Report) -> Option<String> {
    Some(Page::of(report, None)?.render())
}

impl<'a> Page<'a> {
    pub(crate) fn of(report: &'a Report, enclosed: Option<Enclosed<'a>>) -> Option<Self> {
        let contents = report.contents.as_ref()?;
        Some(Self { report, contents, vouching: report.vouching(contents), enclosed })
    }

    pub(crate) fn render(&self) -> String {
        let Self { report, contents, .. } = self;
        let root = self.enclosed.is_none().then_some("../");
        let frame = Frame { title: contents.name(), origin: &contents.checkpoint.origin, root };
        if let Some((logged, evidence)) = contents.record.as_ref().zip(report.evidence.as_ref()) {
            return rendered(&RecordPage {
                frame,
                page: self,
                view: RecordView::of(logged, evidence),
            });
        }
        let claim = contents.claim().expect("it is of a seal or of a record");
        rendered(&SealPage { frame, page: self, seal: SealView::of(contents, claim) })
    }

    /// The trusted keys that have signed the checkpoint.
    pub(crate) fn log_keys(&self) -> impl Iterator<Item = &LogKey> {
        let has_signed = |key: &&LogKey| {
            Checkpoint::verify(&self.contents.note, std::slice::from_ref(key)).is_ok()
        };
        self.report.policy.logs.iter().filter(has_signed)
    }

    /// The quorum that has seen most of this history.
    fn witnessed(&self) -> Option<&Witnessed> {
        let witnessing = &self.report.witnessing;
        witnessing.history.as_ref().or(witnessing.entries.as_ref()).map(|(_, it)| it)
    }

    fn witness_keys(&self) -> &[WitnessKey] {
        self.witnessed().map_or(&[], |it| &it.witnesses)
    }

    /// Who vouches that the history is whole, in a few words.
    fn vouchers(&self) -> String {
        match (self.vouching.voucher, self.witness_keys().len()) {
            (Voucher::Nobody, _) => "Nobody".to_owned(),
            (Voucher::Operator | Voucher::TooFewWitnesses, _) => "The operator alone".to_owned(),
            (Voucher::Witnesses, 1) => "The operator and a witness".to_owned(),
            (Voucher::Witnesses, count) => format!("The operator and {count} witnesses"),
        }
    }
}
