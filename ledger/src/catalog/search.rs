//! One page of a search.

use itertools::Either;
use memchr::memmem::Finder;
use plimsoll_canon::{Digest, Malformed, PublicKey};
use plimsoll_proto::v1::{DocumentKind, Found, SearchRequest, SearchResponse};
use plimsoll_tlog::Family;
use prost::Message;

use super::{
    Short, bound, folded,
    marks::{Traits, candidates},
    owned, short, texts,
};
use crate::{
    error::Result,
    index::{Shelf, View},
    ranges::RESPONSE_BYTES,
    store::Store,
    subjects::Opening,
    teams,
};

/// One call reads no more subjects, so that it keeps a reader's thread for a bounded time.
const SLOTS_PER_CALL: usize = 100_000;
/// Subjects that share one view, which keeps all that it has read.
const SLOTS_PER_VIEW: usize = 256;

pub(crate) struct Query {
    request: SearchRequest,
    subject: Option<Digest>,
    family: Option<Family>,
    author: Option<PublicKey>,
    about: Option<Short>,
    status: u8,
    /// Parts of the name and of the model.
    texts: [Finder<'static>; 2],
}

impl TryFrom<SearchRequest> for Query {
    type Error = Malformed;

    fn try_from(request: SearchRequest) -> Result<Self, Malformed> {
        Ok(Self {
            subject: (!request.subject.is_empty())
                .then(|| request.subject[..].try_into())
                .transpose()?,
            family: match request.kind() {
                DocumentKind::Unspecified => None,
                DocumentKind::Seal => Some(Family::Seal),
                DocumentKind::Record => Some(Family::Record),
                _ => return Err(Malformed("a search for seals or records")),
            },
            author: (!request.author.is_empty())
                .then(|| request.author[..].try_into())
                .transpose()?,
            about: (!request.about.is_empty()).then(|| short(&[&request.about])),
            status: request.status.try_into().map_err(|_| Malformed("a status below 256"))?,
            texts: [&request.name, &request.model].map(|it| Finder::new(&folded(it)).into_owned()),
            request,
        })
    }
}

impl Query {
    pub(crate) fn run(&self, store: &Store) -> Result<SearchResponse> {
        let (&Self { family, author, about, status, .. }, mut view) = (self, store.index.view());
        let subjects = view.progress()?.subjects;
        let before = subjects.min(self.request.before.unwrap_or(u64::MAX));
        let team = match &*self.request.team {
            "" => None,
            name => match teams::find(&mut view, name)? {
                None => return Ok(SearchResponse::default()),
                found => found,
            },
        };
        let shelved = match (family, team.map(|it| it.0).or(author.map(|it| it.0)), about) {
            (Some(Family::Seal), Some(owner), Some(about)) => {
                Some(owned(&view, Shelf::Groups, &owner, &about))
            }
            (Some(Family::Record), _, Some(seal)) => Some(bound(&view, &seal)),
            _ => None,
        };
        let slots = if let Some(subject) = self.subject {
            let slot = view.subject(&subject)?.map(|it| it.slot).filter(|slot| *slot < before);
            Either::Left(Either::Left(slot.map(Ok).into_iter()))
        } else if let Some(label) = shelved {
            Either::Left(Either::Right(store.index.filed(label, before)))
        } else {
            let texts = self.texts.each_ref().map(Finder::needle);
            let wanted = Traits { family, author, team, about, texts };
            Either::Right(candidates(&store.index, &wanted, status, before, subjects))
        };
        let (mut response, mut bytes) = (SearchResponse::default(), 0);
        for (read, slot) in slots.enumerate() {
            let slot = slot?;
            if response.found.len() >= self.request.limit as usize
                || bytes >= RESPONSE_BYTES
                || read == SLOTS_PER_CALL
            {
                response.before = Some(slot + 1);
                break;
            }
            if read.is_multiple_of(SLOTS_PER_VIEW) {
                view = store.index.view();
            }
            if let Some(opening) = self.matching(&mut view, slot, team)? {
                let found = found(store, &mut view, slot, &opening)?;
                bytes += found.encoded_len();
                response.found.push(found);
            }
        }
        Ok(response)
    }

    /// Reads no more of a subject than it takes to rule it out.
    fn matching(
        &self,
        view: &mut View<'_>,
        slot: u64,
        team: Option<Digest>,
    ) -> Result<Option<Opening>> {
        if self.status != 0 && view.subject_at(slot)?.status != self.status {
            return Ok(None);
        }
        if self.texts.iter().any(|it| !it.needle().is_empty())
            && self.texts.iter().zip(texts(view, slot)?).any(|(it, text)| it.find(text).is_none())
        {
            return Ok(None);
        }
        Ok(Some(view.opening(slot)?).filter(|opening| {
            opening.family != Family::Team
                && self.family.is_none_or(|it| it == opening.family)
                && self.author.is_none_or(|it| it == opening.author.key)
                && self.about.is_none_or(|it| it == opening.about)
                && (team.is_none() || team == opening.author.team)
        }))
    }
}

fn found(store: &Store, view: &mut View<'_>, slot: u64, opening: &Opening) -> Result<Found> {
    let (subject, asides) = (view.subject_at(slot)?, view.asides(slot)?);
    let is_tried = opening.family == Family::Seal && subject.count > 0;
    let attempt = is_tried.then(|| store.served(view, asides.last_attempt(&subject), true));
    Ok(Found {
        first: Some(store.served(view, opening.first, true)?),
        count: subject.count,
        status: subject.status.into(),
        last_attempt: attempt.transpose()?.unwrap_or_default().document,
        superseded: asides.superseded,
    })
}
