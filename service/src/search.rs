//! Searches that take several calls of `List`, which a client makes of a validator, and a validator of
//! itself. What they find is the operator's word.

use plimsoll_proto::v1::{ListRequest, ListResponse, Listing};
use plimsoll_receipt::{Contents, Disclosure, DisclosureKind, Report};

const LISTED_SIBLINGS: usize = 10;

/// Something that answers `List`.
pub trait Lister: Sync {
    /// Why it may not.
    type Error: std::fmt::Display;

    /// One page.
    fn page(
        &self,
        request: ListRequest,
    ) -> impl Future<Output = Result<ListResponse, Self::Error>> + Send;
}

/// Finds up to `limit` seals and records, newest first. Also returns the `page_token` from which to go
/// on, unless the search is at its end.
pub async fn list<L: Lister>(
    lister: &L,
    mut request: ListRequest,
    limit: usize,
) -> Result<(Vec<Listing>, Option<String>), L::Error> {
    let mut items = Vec::new();
    loop {
        request.page_size = (limit - items.len()).try_into().unwrap_or(u32::MAX);
        let page = lister.page(request.clone()).await?;
        items.extend(page.items);
        if page.next_page_token.is_empty() || items.len() >= limit {
            return Ok((items, Some(page.next_page_token).filter(|it| !it.is_empty())));
        }
        request.page_token = page.next_page_token;
    }
}

/// Discloses the seals and records that are related to a history and are no part of it.
pub async fn add_siblings(lister: &impl Lister, report: &mut Report) {
    let Some(contents) = report.contents.as_ref().filter(|it| it.claim().is_some()) else { return };
    match siblings(lister, contents).await {
        Ok(found) => {
            report.record(
                "siblings",
                "the operator was asked for related seals and records",
                Ok(()),
            );
            report.disclosures.extend(found);
        }
        Err(error) => report.skip("siblings", error.to_string()),
    }
}

async fn siblings<L: Lister>(lister: &L, contents: &Contents) -> Result<Vec<Disclosure>, L::Error> {
    let claim = contents.claim().expect("only a seal has siblings");
    let known: Vec<_> = contents
        .claims
        .iter()
        .map(|it| it.hash)
        .chain([contents.subject])
        .map(|it| it.to_string())
        .collect();
    let on_dataset =
        ListRequest { dataset: claim.seal.dataset.sha256.to_string(), ..ListRequest::default() };
    // A key's seals from before it joined its team count too.
    let mut seals =
        vec![ListRequest { author: claim.author.0.to_vec().into(), ..on_dataset.clone() }];
    seals.extend(claim.team.clone().map(|team| ListRequest { team, ..on_dataset }));
    let records = vec![ListRequest { bound_to: claim.hash.to_string(), ..ListRequest::default() }];
    let lead = if claim.team.is_some() {
        "this key or its team has other seals on this dataset"
    } else {
        "this key has other seals on this dataset"
    };
    let mut searches = vec![(DisclosureKind::SiblingSeals, lead, seals)];
    searches.extend(contents.record.as_ref().map(|_| {
        (DisclosureKind::SiblingRecords, "other records are bound to this seal", records)
    }));
    let mut disclosures = Vec::new();
    for (kind, lead, requests) in searches {
        let mut found = Vec::new();
        for request in requests {
            found.extend(list(lister, request, known.len() + LISTED_SIBLINGS + 1).await?.0);
        }
        found.sort_by_key(|it| std::cmp::Reverse(it.index));
        found.dedup_by_key(|it| it.index);
        found.retain(|it| !known.contains(&it.subject));
        let (shown, more) = (
            found.iter().take(LISTED_SIBLINGS).map(describe),
            if found.len() > LISTED_SIBLINGS { "; and more" } else { "" },
        );
        let message = format!(
            "By the operator's word, {lead}: {}{more}.",
            shown.collect::<Vec<_>>().join("; ")
        );
        disclosures.extend((!found.is_empty()).then_some(Disclosure { kind, message }));
    }
    Ok(disclosures)
}

fn describe(Listing { name, subject, kind, headline, count, .. }: &Listing) -> String {
    let standing = match (&**kind, count) {
        ("record", _) => headline.clone(),
        (_, 0) => "no attempts".to_owned(),
        _ => format!("attempt {count} {headline}"),
    };
    format!("{} ({standing}; {subject})", plimsoll_canon::clipped(name, 200))
}
