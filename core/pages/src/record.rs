//! An evidence record's history, arranged for its template.

use plimsoll_canon::Json;
use plimsoll_evidence::{Condition, Event, Layer, Record, Report, State, Warning, WarningKind};
use plimsoll_receipt::LoggedRecord;
use plimsoll_tlog::Time;

use crate::{regions::Regions, words::text_at};

pub(crate) struct RecordView<'a> {
    pub record: &'a Record,
    pub evidence: &'a Report,
    pub regions: Regions,
    /// Each event, and when the log took it.
    pub timeline: Vec<(&'a Event, Time)>,
    /// Event 0's payload, with the members that no rule reads.
    registered: Json<'a>,
}

impl<'a> RecordView<'a> {
    pub(crate) fn of(logged: &'a LoggedRecord, evidence: &'a Report) -> Self {
        let record = &logged.record;
        let core = Json::parse(&record.events()[0].core).expect("it is canonical");
        Self {
            record,
            evidence,
            regions: Regions::of(record),
            timeline: record
                .events()
                .iter()
                .zip(logged.entries.iter().map(|(_, time)| *time))
                .collect(),
            registered: core.get("payload").expect("every event has one").clone(),
        }
    }

    pub(crate) fn text(&self, path: &[&str]) -> &str {
        text_at(&self.registered, path)
    }

    /// The warnings without which the state would mislead. They stand above it, as well as among the disclosures.
    pub(crate) fn caveats(&self) -> impl Iterator<Item = &Warning> {
        use WarningKind::{
            AttemptsNotEvaluated, ExclusionDisputed, InvalidAttempt, LoggedWithResults, PostHoc,
        };
        let kinds =
            [PostHoc, LoggedWithResults, ExclusionDisputed, InvalidAttempt, AttemptsNotEvaluated];
        self.evidence.warnings.iter().filter(move |it| kinds.contains(&it.kind))
    }

    pub(crate) fn is_post_hoc(&self) -> bool {
        self.caveats().any(|it| it.kind == WarningKind::PostHoc)
    }

    pub(crate) fn is_disputed(&self) -> bool {
        self.record.exclusion().is_some_and(|it| it.disputing().next().is_some())
    }

    /// A list in the registered model.
    pub(crate) fn of_model(&self, list: &str) -> &[Json<'a>] {
        self.registered.at(&["registered_model", list]).map_or(&[], Json::items)
    }
}

pub(crate) fn all_of(conditions: &[Condition]) -> String {
    conditions.iter().map(Condition::to_string).collect::<Vec<_>>().join(" and ")
}

pub(crate) fn question(layer: Layer) -> &'static str {
    match layer {
        Layer::Structure => "Is it well formed?",
        Layer::Integrity => "Is it as it was signed?",
        Layer::Conformance => "Does it keep the rules?",
        Layer::Admissibility => "Did the study pass its gates?",
        Layer::Valuation => "What is it thought to be worth?",
        Layer::Governance => "What has followed from it?",
        Layer::Identity => "Whose are the keys?",
        Layer::Freshness => "Is this the whole record?",
        Layer::Artifacts => "Are the files those it names?",
        Layer::Lineage => "Is its parent what it says?",
        Layer::Binding => "Does it agree with its seal?",
        Layer::Truth => "Is the claim true?",
    }
}

pub(crate) fn meaning(state: State) -> &'static str {
    match state {
        State::Registered => "The plan is fixed, and the record has no result yet.",
        State::Observed => "There is a result, which no evaluation has judged yet.",
        State::Admissible => {
            "The study passed its binding gates. That does not make its claim true."
        }
        State::Inadmissible => "The study failed a binding gate, so it can rule nothing out.",
        State::Indeterminate => {
            "A binding gate could not be judged, so the study can rule nothing out."
        }
        State::Excluded => "A null result that passed its gates has ruled out a region.",
        State::Retired => {
            "All that the claim predicts has been ruled out, and the claim is given up."
        }
        State::Superseded => "Another record has replaced this one.",
        State::Withdrawn => "Its claimant has withdrawn it.",
    }
}
