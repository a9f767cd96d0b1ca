//! Finding subjects. What a validator says about a document goes into its record's label:
//!
//! ```text
//! label = status (1)  [ owner and name (16)  about (16)  planned  0x00  name  0x00  model ]
//! row   = length of the rest (2)  family (1)  subject (32)  author (16)  team (16)  about (16)  name  0x00  model
//! ```
//!
//! Only a seal or an event 0 has the part in brackets. The owner is a seal's team, or else its author,
//! and `about` stands for a seal's dataset or a record's seal. Each subject has a row. Rows are only ever
//! appended, so they cost a write next to nothing, and a search reads them backwards. The two questions
//! that clients ask all the time have lists of their own.

use plimsoll_canon::{Digest, Malformed, PublicKey};
use plimsoll_proto::v1::{DocumentKind, Found, SearchRequest, SearchResponse};
use plimsoll_receipt::Summary;
use plimsoll_tlog::{Entry, Family};

use crate::{
    error::Result,
    index::{Shelf, Subject, View, inconsistent},
    ranges::RESPONSE_BYTES,
    store::Store,
    teams::{self, Standing},
};

const ROWS_PER_GROUP: u64 = 16;
const STATUSES_PER_GROUP: u64 = 128;
const TEXT_BYTES: usize = 200;
const MAX_NAMESAKES: usize = 1000;
/// One call reads no more rows, so that it keeps a reader's thread for a bounded time.
const ROWS_PER_CALL: usize = 100_000;

type Short = [u8; 16];

/// Hashed, so that no user can choose bytes that look like the journal's commit marker.
fn short(parts: &[&[u8]]) -> Short {
    *Digest::of(parts).0.first_chunk().expect("16 of 32 bytes")
}

fn folded(text: &str) -> String {
    text[..text.floor_char_boundary(TEXT_BYTES)].to_lowercase().replace('\0', " ")
}

/// The label of a seal, or of an event 0.
pub(crate) fn label(author: PublicKey, team: Option<Digest>, summary: &Summary) -> Vec<u8> {
    let Summary { name, model, about, planned, status } = summary;
    let named = short(&[&team.map_or(author.0, |it| it.0), name.as_bytes()]);
    let about = about.map(|it| short(&[&it.0])).unwrap_or_default();
    let texts = format!("{planned}\0{}\0{}", folded(name), folded(model));
    [&[*status][..], &named, &about, texts.as_bytes()].concat()
}

/// What such a label has after its status.
#[derive(Default)]
struct Opening<'a> {
    named: Short,
    about: Short,
    planned: u64,
    text: &'a [u8],
}

impl<'a> Opening<'a> {
    fn of(label: &'a [u8]) -> Result<Self> {
        let parse = || {
            let (named, rest) = label.get(1..)?.split_first_chunk()?;
            let (about, rest) = rest.split_first_chunk()?;
            let (planned, text) = str::from_utf8(rest).ok()?.split_once('\0')?;
            Some(Self {
                named: *named,
                about: *about,
                planned: planned.parse().ok()?,
                text: text.as_bytes(),
            })
        };
        parse().ok_or_else(inconsistent)
    }
}

/// The attempts that a seal's label says it planned.
pub(crate) fn planned(label: &[u8]) -> Result<u64> {
    Ok(Opening::of(label)?.planned)
}

/// Takes in an entry's label.
pub(crate) fn add(
    view: &mut View<'_>,
    entry: &Entry,
    label: &[u8],
    subject: &Subject,
) -> Result<()> {
    if let Some(status) = label.first().filter(|it| **it != 0 || entry.action.opens()) {
        view.set_item(
            &key(b'v', subject.slot / STATUSES_PER_GROUP),
            subject.slot % STATUSES_PER_GROUP,
            &[*status],
        )?;
    }
    if !entry.action.opens() {
        return Ok(());
    }
    let (family, team) = (entry.action.family(), entry.action.team());
    let Opening { named, about, text, .. } =
        if family == Family::Team { Opening::default() } else { Opening::of(label)? };
    if family == Family::Seal {
        view.file(Shelf::Names, &named, subject.first);
        for owner in [entry.key.0].into_iter().chain(team.map(|it| it.0)) {
            view.file(Shelf::Groups, &short(&[&owner, &about]), subject.slot);
        }
    } else if about != Short::default() {
        view.file(Shelf::Groups, &about, subject.slot);
    }
    let team = team.map_or([0; 32], |it| it.0);
    let row =
        [&[family as u8][..], &entry.subject.0, &entry.key.0[..16], &team[..16], &about, text]
            .concat();
    let length = u16::try_from(row.len()).map_err(|_| inconsistent())?;
    view.append(
        &key(b's', subject.slot / ROWS_PER_GROUP),
        &[&length.to_be_bytes()[..], &row].concat(),
    )
}

fn key(prefix: u8, group: u64) -> Vec<u8> {
    [&[prefix][..], &group.to_be_bytes()].concat()
}

/// Reads groups of one kind, and keeps the last, since slots come in order.
struct Groups<'a> {
    store: &'a Store,
    prefix: u8,
    last: Option<(u64, Vec<u8>)>,
}

impl Groups<'_> {
    fn get(&mut self, group: u64) -> Result<&[u8]> {
        let last = match self.last.take().filter(|(last, _)| *last == group) {
            Some(last) => last,
            None => (group, self.store.index.view().get(&key(self.prefix, group))?.to_vec()),
        };
        Ok(&self.last.insert(last).1)
    }
}

/// The newest seals of exactly this name that are one author's own, or of that author's team.
pub(crate) fn find_seals(store: &Store, author: &PublicKey, name: &str) -> Result<Vec<Digest>> {
    let mut view = store.index.view();
    let team = Standing::of(&mut view, author)?.team();
    let filed = |owner: [u8; 32]| {
        store.index.filed(Shelf::Names, &short(&[&owner, name.as_bytes()]), u64::MAX)
    };
    // A key seals on its own only before it has joined a team.
    let indexes = team.map(|it| it.0).into_iter().chain([author.0]).flat_map(filed);
    indexes
        .take(MAX_NAMESAKES)
        .map(|index| Ok(store.leaf(&mut view, index?)?.entry()?.digest))
        .collect()
}

struct Row<'a> {
    family: u8,
    subject: Digest,
    author: &'a Short,
    team: &'a Short,
    about: &'a Short,
    text: &'a [u8],
}

impl<'a> Row<'a> {
    /// The row at `position` in a group.
    fn at(mut group: &'a [u8], position: u64) -> Option<Self> {
        let mut row = &[][..];
        for _ in 0..=position {
            let (length, rest) = group.split_first_chunk()?;
            (row, group) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        }
        let (kind, row) = row.split_first()?;
        let (subject, row) = row.split_first_chunk()?;
        let (author, row) = row.split_first_chunk()?;
        let (team, row) = row.split_first_chunk()?;
        let (about, text) = row.split_first_chunk()?;
        Some(Self { family: *kind, subject: Digest(*subject), author, team, about, text })
    }
}

pub(crate) struct Query {
    request: SearchRequest,
    author: Option<PublicKey>,
    about: Option<Short>,
    name: memchr::memmem::Finder<'static>,
    model: memchr::memmem::Finder<'static>,
}

impl TryFrom<SearchRequest> for Query {
    type Error = Malformed;

    fn try_from(request: SearchRequest) -> Result<Self, Malformed> {
        let finder = |text: &str| memchr::memmem::Finder::new(&folded(text)).into_owned();
        Ok(Self {
            author: (!request.author.is_empty())
                .then(|| request.author[..].try_into())
                .transpose()?,
            about: (!request.about.is_empty()).then(|| short(&[&request.about])),
            name: finder(&request.name),
            model: finder(&request.model),
            request,
        })
    }
}

impl Query {
    pub(crate) fn run(&self, store: &Store) -> Result<SearchResponse> {
        let before =
            store.index.view().progress()?.subjects.min(self.request.before.unwrap_or(u64::MAX));
        let team = match &*self.request.team {
            "" => None,
            name => match teams::find(&mut store.index.view(), name)? {
                None => return Ok(SearchResponse::default()),
                found => found,
            },
        };
        let owner = team.map(|it| it.0).or(self.author.map(|it| it.0));
        let shelved = match (self.request.kind(), owner, self.about) {
            (DocumentKind::Seal, Some(owner), Some(about)) => Some(short(&[&owner, &about])),
            (DocumentKind::Record, _, about) => about,
            _ => None,
        };
        let slots: Box<dyn Iterator<Item = Result<u64>>> = match shelved {
            Some(label) => Box::new(store.index.filed(Shelf::Groups, &label, before)),
            None => Box::new((0..before).rev().map(Ok)),
        };
        let (mut response, mut bytes) = (SearchResponse::default(), 0);
        let [mut rows, mut statuses] =
            [b's', b'v'].map(|prefix| Groups { store, prefix, last: None });
        for (read, slot) in slots.enumerate() {
            let slot = slot?;
            if response.found.len() >= self.request.limit as usize
                || bytes >= RESPONSE_BYTES
                || read == ROWS_PER_CALL
            {
                response.before = Some(slot + 1);
                break;
            }
            let status =
                statuses.get(slot / STATUSES_PER_GROUP)?.get((slot % STATUSES_PER_GROUP) as usize);
            let status = u32::from(*status.ok_or_else(inconsistent)?);
            if ![0, status].contains(&self.request.status) {
                continue;
            }
            let row = Row::at(rows.get(slot / ROWS_PER_GROUP)?, slot % ROWS_PER_GROUP)
                .ok_or_else(inconsistent)?;
            if self.matches(&row) && team.is_none_or(|it| it.0.starts_with(row.team)) {
                let mut view = store.index.view();
                let Subject { first, count, .. } =
                    view.subject(&row.subject)?.ok_or_else(inconsistent)?;
                let first = store.served(&mut view, first, true)?;
                bytes += first.document.len();
                response.found.push(Found { first: Some(first), count, status });
            }
        }
        Ok(response)
    }

    fn matches(&self, row: &Row<'_>) -> bool {
        let (name, model) = row.text.split_at(memchr::memchr(0, row.text).unwrap_or(0));
        let kind = if row.family == Family::Record as u8 {
            DocumentKind::Record
        } else {
            DocumentKind::Seal
        };
        row.family != Family::Team as u8
            && [DocumentKind::Unspecified, kind].contains(&self.request.kind())
            && self.author.is_none_or(|author| author.0.starts_with(row.author))
            && self.about.is_none_or(|about| about == *row.about)
            && self.name.find(name).is_some()
            && self.model.find(model).is_some()
    }
}
