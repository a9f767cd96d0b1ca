//! Decides each submission against the log's state, and numbers it. Nothing here is durable yet.

use std::num::NonZeroU64;

use plimsoll_canon::Digest;
use plimsoll_proto::v1::{Refusal, Violation};
use plimsoll_receipt::{Roster, Summary};
use plimsoll_tlog::{Action, Entry, KeyChange, Leaf, LogSigner, Tally, Time};
use tonic::Code;

use crate::{
    authority::{Switches, authorise, removed},
    batch::{Batch, BatchBuilder},
    catalog,
    draft::Draft,
    error::Result,
    submission::{Content, Document, Event, Intent, Submission},
    teams::{self, Standing},
};

/// What becomes of a submission once its batch is durable.
pub(crate) enum Ruling {
    Appended {
        index: u64,
        leaf: Vec<u8>,
        digest: Digest,
        action: Action,
    },
    /// A replay of the entry at `index`; or a record whose last submitted event is there.
    Stored {
        index: u64,
        events: u64,
        appended: u64,
    },
    /// A dry run that nothing stands in the way of.
    Admissible,
    Refused(Refusal),
}

impl Ruling {
    fn replay(index: u64) -> Self {
        Self::Stored { index, events: 0, appended: 0 }
    }
}

/// Builds one batch.
pub(crate) struct Sequencer<'a> {
    draft: Draft<'a>,
    batch: BatchBuilder,
    time: Time,
    /// Why nothing may be appended. A replay is still answered, since its first reply may have been lost.
    closed: Option<Refusal>,
    pub switches: Switches,
}

impl<'a> Sequencer<'a> {
    pub(crate) fn new(
        draft: Draft<'a>,
        batch: BatchBuilder,
        now: Time,
        closed: Option<Refusal>,
    ) -> Self {
        Self {
            time: now.max(draft.progress.time),
            draft,
            batch,
            closed,
            switches: Switches::default(),
        }
    }

    /// Appends what `sign` makes for the next position and the log's time.
    pub(crate) fn change_key(&mut self, sign: impl FnOnce(u64, Time) -> KeyChange) -> Result<()> {
        self.append(&Leaf::Key(sign(self.draft.progress.size, self.time)), &[], &[]).map(drop)
    }

    /// Appends a team's next roster.
    pub(crate) fn change_team(&mut self, roster: &Roster, signer: &LogSigner) -> Result<()> {
        let (view, document) = (&mut self.draft.view, roster.to_canonical());
        let (digest, (key, signature)) = (document.digest(), signer.sign_document(&document));
        let subject = teams::find(view, &roster.team)?.unwrap_or(digest);
        let (action, previous) = (
            Action::Team { sequence: roster.sequence },
            view.subject(&subject)?.map(|it| it.latest),
        );
        let entry = Entry { action, time: self.time, subject, previous, digest, key, signature };
        self.append(&Leaf::Entry(entry), document.as_bytes(), &[0]).map(drop)
    }

    pub(crate) fn decide(
        &mut self,
        Submission { content, summary, .. }: &Submission,
    ) -> Result<Ruling> {
        match content {
            Content::Document(document) => self.decide_document(document, summary),
            Content::Record { seal, events } => self.decide_record(*seal, events, summary),
        }
    }

    /// Authorises first, then looks for a replay, so that a stranger's replay is refused too.
    fn decide_document(&mut self, submission: &Document, summary: &Summary) -> Result<Ruling> {
        let &Document { digest, key, intent, .. } = submission;
        let standing = Standing::of(&mut self.draft.view, &key)?;
        let history = match authorise(&mut self.draft.view, submission, standing)? {
            Ok(history) => history,
            Err(refusal) => return Ok(Ruling::Refused(refusal)),
        };
        let (view, is_seal) = (&mut self.draft.view, matches!(intent, Intent::Seal { .. }));
        if let Some(index) = view.logged(&digest)? {
            return Ok(Ruling::replay(index));
        }
        // The same results again are a step run twice, unless a run was announced in between.
        if let Intent::Attest { seal, results_digest: Some(results) } = intent
            && let Some(index) = view.attested(&seal, &results)?
            && view.open_starts(&seal, &key)? == 0
        {
            return Ok(Ruling::replay(index));
        }
        // No switch hides how a run that was announced has come out.
        let was_started = match intent {
            Intent::Attest { seal, .. } => {
                self.switches.caps_attempts && view.open_starts(&seal, &key)? > 0
            }
            _ => false,
        };
        let objection =
            self.switches.objection(&key, standing, history.as_ref().filter(|_| !is_seal));
        if let Some(refusal) = objection.filter(|_| !was_started) {
            return Ok(Ruling::Refused(refusal));
        }
        let Some(signature) = submission.signature else { return Ok(Ruling::Admissible) };
        if let Some(refusal) = &self.closed {
            return Ok(Ruling::Refused(refusal.clone()));
        }

        let (time, previous) = (self.time, history.map(|(history, _)| history.latest));
        let entry = |action, subject, previous| Entry {
            action,
            time,
            subject,
            previous,
            digest,
            key,
            signature,
        };
        let first = match intent {
            Intent::Seal { supersedes } => {
                entry(Action::Seal { supersedes, team: standing.team() }, digest, None)
            }
            Intent::Start { seal } => entry(Action::Start, seal, previous),
            Intent::Attest { seal, results_digest } => {
                let attempt =
                    NonZeroU64::MIN.saturating_add(history.map_or(0, |(history, _)| history.count));
                entry(Action::Attestation { attempt, results_digest }, seal, previous)
            }
        };
        let action = first.action;
        let label = if is_seal { catalog::label(summary) } else { vec![summary.status] };
        let (index, leaf) = self.append(&Leaf::Entry(first), &submission.canonical, &label)?;
        if let Intent::Seal { supersedes: Some(older) } = intent {
            self.append(&Leaf::Entry(entry(Action::Supersession, older, previous)), &[], &[])?;
        }
        Ok(Ruling::Appended { index, leaf, digest, action })
    }

    /// Appends the events that the log lacks, all or none, if they extend those that it has.
    fn decide_record(
        &mut self,
        seal: Option<Digest>,
        events: &[Event],
        summary: &Summary,
    ) -> Result<Ruling> {
        let conflict = |sequence: usize, rule: &str, message: String| {
            let violation =
                Violation { path: format!("/events/{sequence}"), rule: rule.to_owned(), message };
            let refusal = Refusal::new(
                Code::FailedPrecondition,
                format!("event {sequence} {}", violation.message),
            );
            Ok(Ruling::Refused(Refusal { violations: vec![violation], ..refusal }))
        };
        let (view, subject) = (&mut self.draft.view, events[0].digest);
        let held = view.subject(&subject)?.map_or(0, |record| record.count);
        let due = events.len().min(usize::try_from(held).unwrap_or(usize::MAX));

        // An event's digest covers all before it, so the last one that is logged vouches for them.
        let (mut shared, mut previous) = (due, None);
        while shared > 0 && previous.is_none() {
            previous = view.logged(&events[shared - 1].digest)?;
            shared -= usize::from(previous.is_none());
        }
        if shared < due {
            return conflict(
                shared,
                "FORK",
                "is not the one that the log has in this place".into(),
            );
        }
        let attempts = match seal.map(|seal| view.seal(&seal)).transpose()? {
            Some(None) => {
                return Ok(Ruling::Refused(Refusal::new(
                    Code::NotFound,
                    "the seal to which it is bound is not in this log",
                )));
            }
            found => found.flatten().map_or(0, |(history, _)| history.count),
        };
        let new = || events.iter().enumerate().skip(shared);
        if let Some((sequence, covers)) =
            new().find_map(|(at, it)| Some((at, it.covers.filter(|it| *it != attempts)?)))
        {
            return conflict(
                sequence,
                "BINDING",
                format!("covers {covers} of the seal's {attempts} attempts"),
            );
        }
        for (sequence, Event { key, .. }) in new() {
            let refusal = match Standing::of(&mut self.draft.view, key)? {
                Standing::Removed => Some(removed(key)),
                // A record's own rules name its other signers, who may be outsiders.
                standing => self.switches.objection(key, standing, None).filter(|_| sequence == 0),
            };
            if let Some(refusal) = refusal {
                return Ok(Ruling::Refused(refusal));
            }
        }
        if let Some(refusal) = self.closed.as_ref().filter(|_| shared < events.len()) {
            return Ok(Ruling::Refused(refusal.clone()));
        }

        for (sequence, &Event { digest, key, signature, covers, ref core }) in new() {
            let action = Action::Event {
                sequence: sequence as u64,
                seal: seal.filter(|_| sequence == 0),
                covers,
            };
            let entry =
                Entry { action, time: self.time, subject, previous, digest, key, signature };
            let label = if sequence == 0 { catalog::label(summary) } else { vec![summary.status] };
            previous = Some(self.append(&Leaf::Entry(entry), core, &label)?.0);
        }
        let (index, appended) =
            (previous.expect("a record has an event"), (events.len() - shared) as u64);
        Ok(Ruling::Stored { index, events: held + appended, appended })
    }

    /// Closes the batch with a tally. There is no batch if nothing was appended.
    pub(crate) fn finish(mut self) -> Result<(Draft<'a>, Option<Batch>)> {
        if self.batch.is_empty() {
            return Ok((self.draft, None));
        }
        let tally = Tally { time: self.time, head: self.draft.tally_head()? };
        self.append(&Leaf::Tally(tally), &[], &[])?;
        let head = self.draft.log_head()?;
        Ok((self.draft, Some(self.batch.finish(&head.root))))
    }

    fn append(&mut self, leaf: &Leaf, document: &[u8], label: &[u8]) -> Result<(u64, Vec<u8>)> {
        let bytes = leaf.to_bytes();
        let index = self.draft.add(leaf, &self.batch.push(&bytes, document, label))?;
        Ok((index, bytes))
    }
}
