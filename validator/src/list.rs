//! `List`. The ledger searches what validators told it of each document; the rows shown come from the
//! documents themselves.

use plimsoll_canon::{Canonical, Json};
use plimsoll_prereg::{Attestation, Judgement, Seal};
use plimsoll_proto::v1::{self, DocumentKind, Refusal};
use plimsoll_receipt::{STATUSES, status_code};
use plimsoll_service::search::Lister;
use plimsoll_tlog::Leaf;
use tonic::Code;

use crate::{
    check::bytes,
    faults::{from_ledger, incomplete},
    grpc::optional_digest,
    submit::Validator,
};

const DEFAULT_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 500;

impl Lister for Validator {
    type Error = Refusal;

    async fn page(&self, request: v1::ListRequest) -> Result<v1::ListResponse, Refusal> {
        let search = self.ledger.clone().search(search_for(request)?).await.map_err(from_ledger)?;
        let v1::SearchResponse { found, before } = search.into_inner();
        let items =
            self.off_thread(move || found.iter().map(listing).collect::<Option<_>>()).await?;
        Ok(v1::ListResponse {
            items: items.ok_or_else(incomplete)?,
            next_page_token: before.map(|it| it.to_string()).unwrap_or_default(),
        })
    }
}

fn search_for(request: v1::ListRequest) -> Result<v1::SearchRequest, Refusal> {
    let invalid = |message: &str| Refusal::new(Code::InvalidArgument, message);
    let (dataset, seal) = (
        optional_digest("dataset", &request.dataset)?,
        optional_digest("bound_to", &request.bound_to)?,
    );
    let kind = match (&*request.kind, dataset, seal) {
        ("", None, None) => DocumentKind::Unspecified,
        ("" | "seal", _, None) => DocumentKind::Seal,
        ("" | "record", None, _) => DocumentKind::Record,
        _ => {
            return Err(invalid(
                "kind: expected `seal`, which has a `dataset`, or `record`, which may be `bound_to` one",
            ));
        }
    };
    let status = status_code(&request.status);
    if status == 0 && !request.status.is_empty() {
        return Err(invalid(&format!("status: expected one of {}", STATUSES.join(", "))));
    }
    let before = (!request.page_token.is_empty()).then(|| request.page_token.parse()).transpose();
    Ok(v1::SearchRequest {
        before: before
            .map_err(|_| invalid("page_token: expected the next_page_token of a response"))?,
        limit: if request.page_size == 0 {
            DEFAULT_PAGE
        } else {
            request.page_size.min(LARGEST_PAGE)
        },
        about: bytes(dataset.or(seal)),
        kind: kind.into(),
        status: status.into(),
        name: request.name,
        author: request.author,
        model: request.model,
        team: request.team,
        subject: bytes(optional_digest("subject", &request.subject)?),
    })
}

fn listing(found: &v1::Found) -> Option<v1::Listing> {
    let first = found.first.as_ref()?;
    let (Leaf::Entry(entry), document) =
        (Leaf::parse(&first.leaf).ok()?, Canonical::json_of(&first.document).ok()?)
    else {
        return None;
    };
    let text =
        |path: &[&str]| document.at(path).and_then(Json::as_str).unwrap_or_default().to_owned();
    let (kind, name) = if entry.action.is_event() {
        ("record", ["payload", "record_id"])
    } else {
        ("seal", ["subject", "name"])
    };
    let status = *STATUSES.get((found.status as usize).checked_sub(1)?)?;
    // Only a seal that plans exclusions can have a verdict on fewer rows.
    let may_exclude = document.get("exclusions").is_some_and(|it| !it.items().is_empty());
    let headline = if found.last_attempt.is_empty() || !may_exclude {
        status.to_owned()
    } else {
        let seal = Seal::of_logged(&first.document)?;
        Judgement::of(&seal, &Attestation::of_logged(&found.last_attempt)?).headline(&seal)
    };
    Some(v1::Listing {
        subject: entry.subject.to_string(),
        kind: kind.to_owned(),
        name: text(&name),
        author: entry.key.0.to_vec().into(),
        model: text(&["subject", "system_under_test", "model"]),
        dataset: text(&["dataset", "sha256"]),
        status: status.to_owned(),
        headline,
        superseded: found.superseded,
        supersedes: text(&["supersedes", "seal_hash"]),
        count: found.count,
        index: first.index,
        time: entry.time.0,
    })
}
