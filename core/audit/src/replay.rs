//! The state of a log after some entries, and what each next entry must be.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use plimsoll_canon::Digest;
use plimsoll_prereg::Body;
use plimsoll_tlog::{Action, Entry, Family, KeyChange, Leaf, MemoryTree, Tally, Time};
use serde::{Deserialize, Serialize};

use crate::{Checked, Fault, FaultKind as Kind, checked::Read, teams::Teams};

/// How much a log holds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Leaves, the tallies among them.
    pub entries: u64,
    /// Seals.
    pub seals: u64,
    /// Their attempts.
    pub attempts: u64,
    /// Evidence records.
    pub records: u64,
    /// Teams.
    pub teams: u64,
}

/// Records to check together, and the seal to which they are bound: the index of each one's latest entry.
pub type RecordGroup = (Option<u64>, Vec<u64>);

/// All that must be remembered of the entries so far. It can be saved after any tally; call
/// [`Self::resume`] on what is read back.
#[derive(Default, Serialize, Deserialize)]
pub struct Replay {
    counts: Counts,
    time: Time,
    /// In the order of the tally tree.
    subjects: Vec<Subject>,
    /// The digests of starts, attestations and later events.
    documents: HashSet<[u8; 32]>,
    /// Each distinct list of a seal's metric ids.
    metrics: Vec<Vec<String>>,
    /// The slots of the records that have grown since they were last checked.
    unchecked: BTreeSet<usize>,
    /// The leaves that changed the log's key, with their positions.
    key_changes: Vec<(u64, Vec<u8>)>,
    teams: Teams,

    #[serde(skip)]
    slots: HashMap<Digest, usize>,
    #[serde(skip)]
    metric_lists: HashMap<Vec<String>, usize>,
    #[serde(skip)]
    tally: MemoryTree,
    /// The entry that must come next, but for its `previous`.
    #[serde(skip)]
    supersession: Option<Entry>,
    #[serde(skip)]
    in_commit: bool,
    /// One wrong slot makes every later tally wrong, which is no news.
    #[serde(skip)]
    tally_is_false: bool,
}

#[derive(Serialize, Deserialize)]
struct Subject {
    digest: [u8; 32],
    latest: u64,
    /// A seal's attempts, a record's events, or a team's rosters.
    count: u64,
    kind: SubjectKind,
}

#[derive(Serialize, Deserialize)]
enum SubjectKind {
    /// With the place of its metrics' ids, unless its document is faulty.
    Seal {
        owner: [u8; 32],
        team: Option<[u8; 32]>,
        metrics: Option<usize>,
    },
    /// With the slot of its seal.
    Record(Option<usize>),
    Team,
}

impl SubjectKind {
    fn family(&self) -> Family {
        match self {
            Self::Seal { .. } => Family::Seal,
            Self::Record(_) => Family::Record,
            Self::Team => Family::Team,
        }
    }
}

impl Replay {
    /// Rebuilds what is not saved.
    pub fn resume(&mut self) {
        self.slots =
            self.subjects.iter().enumerate().map(|(slot, it)| (Digest(it.digest), slot)).collect();
        self.metric_lists = self.metrics.iter().cloned().zip(0..).collect();
        for (slot, it) in self.subjects.iter().enumerate() {
            self.tally.set(slot, Tally::slot(&Digest(it.digest), it.latest));
        }
    }

    /// How much has been replayed.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// The time of the last leaf.
    pub fn time(&self) -> Time {
        self.time
    }

    /// Each change of the log's key, with its position.
    pub fn key_changes(&self) -> impl Iterator<Item = (u64, KeyChange)> {
        self.key_changes.iter().filter_map(|(index, leaf)| match Leaf::parse(leaf) {
            Ok(Leaf::Key(change)) => Some((*index, change)),
            _ => None,
        })
    }

    /// Whether the last leaf is a tally, as under any checkpoint it must be.
    pub fn is_at_tally(&self) -> bool {
        !self.in_commit
    }

    /// Takes the next leaf, and adds what is wrong with it to `faults`.
    pub fn apply(&mut self, Checked { leaf, document }: Checked, faults: &mut Vec<Fault>) {
        let index = self.counts.entries;
        self.counts.entries += 1;
        let body = document.unwrap_or_else(|message| {
            faults.push(Fault::at(index, Kind::Document, message));
            None
        });
        let mut fault =
            |kind, what: &str| faults.push(Fault::at(index, kind, format!("entry {index} {what}")));
        let Some(leaf) = leaf else { return fault(Kind::Leaf, "is no leaf of a known kind") };
        let time = leaf.time();
        if std::mem::replace(&mut self.time, time) > time {
            fault(Kind::Leaf, "has an earlier time than the one before it");
        }
        let supersession = match &leaf {
            Leaf::Entry(entry) if entry.action == Action::Supersession => {
                Some(Entry { previous: None, ..entry.clone() })
            }
            _ => None,
        };
        match (self.supersession.take(), supersession) {
            (Some(_), None) => fault(
                Kind::Supersession,
                "should tell the older seal's history of the seal before it",
            ),
            (due, found) if due != found => {
                fault(Kind::Supersession, "does not follow the seal that it names")
            }
            _ => {}
        }
        let body = match (&leaf, body) {
            (Leaf::Entry(entry), Some(Read::Roster(roster))) => {
                self.teams
                    .set(entry.subject, roster)
                    .unwrap_or_else(|what| fault(Kind::Authority, what));
                None
            }
            (Leaf::Entry(entry), read) => {
                if self.teams.has_removed(&entry.key) {
                    fault(
                        Kind::Authority,
                        "is signed by a key that had been removed from its team",
                    );
                }
                if let Some(Read::Signed(body)) = read { Some(body) } else { None }
            }
            _ => None,
        };
        self.in_commit = !matches!(leaf, Leaf::Tally(_));
        match leaf {
            Leaf::Entry(entry) if entry.action.opens() => {
                self.open(index, &entry, body, &mut fault)
            }
            Leaf::Entry(entry) => self.extend(index, &entry, body, &mut fault),
            Leaf::Key(change) => {
                if !change.is_sound(index, self.key_changes().last().map(|(_, it)| it).as_ref()) {
                    fault(
                        Kind::Key,
                        "changes the log's key without both the last key and the next",
                    );
                }
                self.key_changes.push((index, Leaf::Key(change).to_bytes()));
            }
            Leaf::Tally(tally) => {
                let is_false = tally.head != self.tally.head();
                if !std::mem::replace(&mut self.tally_is_false, is_false) && is_false {
                    fault(Kind::Tally, "is a tally that does not name each subject's latest entry");
                }
            }
        }
    }

    /// Takes the records that have grown since this was last called.
    pub fn unchecked_records(&mut self) -> Vec<RecordGroup> {
        let (mut bound, mut groups) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for record in
            std::mem::take(&mut self.unchecked).into_iter().map(|slot| &self.subjects[slot])
        {
            match record.kind {
                SubjectKind::Record(Some(seal)) => {
                    bound.entry(self.subjects[seal].latest).or_default().push(record.latest)
                }
                _ => groups.push((None, vec![record.latest])),
            }
        }
        groups
            .into_iter()
            .chain(bound.into_iter().map(|(seal, records)| (Some(seal), records)))
            .collect()
    }

    fn open(
        &mut self,
        index: u64,
        entry: &Entry,
        body: Option<Body>,
        fault: &mut dyn FnMut(Kind, &str),
    ) {
        if entry.subject != entry.digest || entry.previous.is_some() {
            fault(Kind::Link, "begins a history, and names an earlier entry or another subject");
        }
        let slot = self.subjects.len();
        if self.slots.insert(entry.subject, slot).is_some() {
            fault(Kind::Duplicate, &format!("begins a second history of {}", entry.subject));
        }
        let kind = if let Action::Event { seal, .. } = entry.action {
            let is_seal = |slot: &usize| {
                matches!(
                    self.subjects.get(*slot),
                    Some(Subject { kind: SubjectKind::Seal { .. }, .. })
                )
            };
            let bound = seal.and_then(|seal| self.slots.get(&seal).copied().filter(is_seal));
            if seal.is_some() && bound.is_none() {
                fault(Kind::Link, "binds a record to a seal that is not logged");
            }
            self.counts.records += 1;
            self.unchecked.insert(slot);
            SubjectKind::Record(bound)
        } else if entry.action.family() == Family::Team {
            self.counts.teams += 1;
            SubjectKind::Team
        } else {
            if entry.action.team() != self.teams.of(&entry.key) {
                fault(Kind::Authority, "does not name the team that its signer was in");
            }
            if let Action::Seal { supersedes: Some(older), .. } = entry.action {
                self.supersession =
                    Some(Entry { action: Action::Supersession, subject: older, ..entry.clone() });
            }
            self.counts.seals += 1;
            SubjectKind::Seal {
                owner: entry.key.0,
                team: entry.action.team().map(|it| it.0),
                metrics: body.and_then(|it| self.note_metrics(it)),
            }
        };
        self.subjects.push(Subject {
            digest: entry.subject.0,
            latest: index,
            count: (entry.action.family() != Family::Seal).into(),
            kind,
        });
        self.tally.set(slot, Tally::slot(&entry.subject, index));
    }

    fn extend(
        &mut self,
        index: u64,
        entry: &Entry,
        body: Option<Body>,
        fault: &mut dyn FnMut(Kind, &str),
    ) {
        let is_fitting = |slot: &usize| self.subjects[*slot].kind.family() == entry.action.family();
        let Some(slot) = self.slots.get(&entry.subject).copied().filter(is_fitting) else {
            return fault(Kind::Link, "belongs to no seal or record that is logged");
        };
        let subject = &mut self.subjects[slot];
        if entry.previous != Some(subject.latest) {
            fault(
                Kind::Link,
                &format!(
                    "does not follow entry {}, the latest of {}",
                    subject.latest, entry.subject
                ),
            );
        }
        if entry.action != Action::Supersession && !self.documents.insert(entry.digest.0) {
            fault(Kind::Duplicate, "logs a document a second time");
        }
        // Counting on from a wrong number keeps it from making every later one wrong.
        let numbered = match entry.action {
            Action::Attestation { attempt, .. } => {
                Some(("attempt", attempt.get(), subject.count.saturating_add(1), attempt.get()))
            }
            Action::Team { sequence } => {
                Some(("roster", sequence, subject.count, sequence.saturating_add(1)))
            }
            Action::Event { sequence, .. } => {
                Some(("event", sequence, subject.count, sequence.saturating_add(1)))
            }
            _ => None,
        };
        if let Some((noun, number, due, count)) = numbered {
            if number != due {
                fault(
                    Kind::Numbering,
                    &format!("is {noun} {number} of {}, where {due} is due", entry.subject),
                );
            }
            subject.count = count;
        }
        if let SubjectKind::Seal { owner, team, metrics } = subject.kind {
            if team.is_some() && team != self.teams.of(&entry.key).map(|it| it.0) {
                fault(Kind::Authority, "is signed by a key that was not in the seal's team");
            } else if team.is_none() && entry.key.0 != owner {
                fault(Kind::Authority, "is not signed by the key that sealed");
            }
            if let (Some(Body::Attestation(attestation)), Some(metrics)) = (body, metrics)
                && attestation.check_metrics(&self.metrics[metrics]).is_err()
            {
                fault(Kind::Document, "attests a metric that its seal does not have");
            }
            self.counts.attempts += u64::from(numbered.is_some());
        } else if entry.action.is_event() {
            self.unchecked.insert(slot);
        }
        subject.latest = index;
        self.tally.set(slot, Tally::slot(&entry.subject, index));
    }

    fn note_metrics(&mut self, body: Body) -> Option<usize> {
        let Body::Seal(seal) = body else { return None };
        let ids = seal.metrics.into_iter().map(|metric| metric.id).collect();
        Some(*self.metric_lists.entry(ids).or_insert_with_key(|ids| {
            self.metrics.push(ids.clone());
            self.metrics.len() - 1
        }))
    }
}
