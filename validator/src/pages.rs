//! Gathers what each page shows. `plimsoll_pages` draws it.

use std::{io, time::Duration};

use axum::{
    body::Body,
    extract::{Query, State},
    http::{StatusCode, Uri, header},
    response::IntoResponse,
};
use futures_util::TryStreamExt;
use plimsoll_canon::{Digest, PublicKey};
use plimsoll_pages::{Log, Row, Search};
use plimsoll_proto::v1::{ListRequest, Listing, Refusal};
use plimsoll_service::{
    reply,
    search::{Lister, add_siblings},
};
use plimsoll_tlog::{Checkpoint, Time};
use tonic::Code;

use crate::{
    browser,
    cosigned::Cosigning,
    faults::{incomplete, unsound},
    http::{Reply, Served},
    submit::Validator,
};

const ROWS: u32 = 25;
/// Witnesses are asked once a second. A page does not wait for them, but a receipt that is kept should.
const COSIGNATURE_WAIT: Duration = Duration::from_secs(3);

pub(crate) async fn registry(State(validator): Served, uri: Uri) -> Reply {
    let Query(search) =
        Query::try_from_uri(&uri).map_err(|_| invalid("the search repeats a field"))?;
    // One call, however little it finds: the next page goes on from where it stopped.
    let find = async { validator.page(request(&search)?).await };
    let (log, found) = tokio::join!(log(&validator), find);
    Ok(match found {
        Ok(found) => {
            let rows: Vec<_> = found.items.into_iter().map(row).collect::<Result<_, _>>()?;
            let older = Some(&*found.next_page_token).filter(|it| !it.is_empty());
            browser::page(plimsoll_pages::registry(&log?, &search, Ok((&rows, older))))
        }
        Err(refusal) if refusal.code() == Code::InvalidArgument => {
            let page = plimsoll_pages::registry(&log?, &search, Err(&refusal.message));
            (StatusCode::BAD_REQUEST, browser::page(page)).into_response()
        }
        Err(refusal) => return Err(refusal.into()),
    })
}

pub(crate) async fn history(State(validator): Served, uri: Uri) -> Reply {
    let ((digest, _), signers) = tokio::try_join!(named(&validator, &uri), validator.signers())?;
    let (mut report, _turn) = validator.report(digest, signers).await.map_err(if_absent)?;
    add_siblings(&*validator, &mut report).await;
    let page = validator.off_thread(move || plimsoll_pages::history(&report)).await?;
    Ok(browser::page(page.ok_or_else(incomplete)?))
}

pub(crate) async fn badge(State(validator): Served, uri: Uri) -> Reply {
    let (_, seal) = named(&validator, &uri).await?;
    Ok(browser::image(plimsoll_pages::badge(&seal.ok_or_else(absent)?)))
}

pub(crate) async fn receipt(State(validator): Served, uri: Uri) -> Reply {
    let ((digest, _), signers) = tokio::try_join!(named(&validator, &uri), validator.signers())?;
    let pieces = validator
        .receipt(digest, Cosigning::of(&signers, COSIGNATURE_WAIT))
        .await
        .map_err(if_absent)?;
    let body = Body::from_stream(pieces.map_err(|refusal| io::Error::other(refusal.message)));
    let attachment = [(header::CONTENT_DISPOSITION, "attachment")];
    Ok((attachment, reply::body("application/json", "no-cache", body)).into_response())
}

/// The digest in `/seal/HEX…` or `/record/HEX…`, and where it stands if it is a seal. A seal is found only
/// under the first, and a record by any of its events under the second.
async fn named(validator: &Validator, uri: &Uri) -> Result<(Digest, Option<Row>), Refusal> {
    let mut segments = uri.path().split('/').skip(1);
    let (kind, hex) = segments.next().zip(segments.next()).ok_or_else(absent)?;
    let digest = Digest::typed(hex).map_err(|_| absent())?;
    let request =
        ListRequest { subject: digest.to_string(), kind: "seal".into(), ..ListRequest::default() };
    let seal = validator.page(request).await?.items.pop().map(row).transpose()?;
    (seal.is_some() == (kind == "seal")).then_some((digest, seal)).ok_or_else(absent)
}

async fn log(validator: &Validator) -> Result<Log, Refusal> {
    let (cosigned, signers) = tokio::try_join!(validator.latest_cosigned(), validator.signers())?;
    let witnessed = cosigned.and_then(|note| {
        Some((Checkpoint::unverified(&note).ok()?.head.size, signers.witnessed(&note).ok()??))
    });
    // Asked last, so that it is never older than the cosigned one.
    let checkpoint = Checkpoint::unverified(&validator.checkpoint().await?).map_err(unsound)?;
    Ok(Log { checkpoint, signers, witnessed })
}

fn request(search: &Search) -> Result<ListRequest, Refusal> {
    let Search { q, status, model, team, author, dataset, before } = search;
    let [q, status, model, team, author, dataset] =
        [q, status, model, team, author, dataset].map(|it| it.trim());
    let subject = Digest::typed(q).ok();
    let author = (!author.is_empty()).then(|| author.parse::<PublicKey>()).transpose();
    let dataset = (!dataset.is_empty()).then(|| Digest::typed(dataset)).transpose();
    let text = |digest: Option<Digest>| digest.map(|it| it.to_string()).unwrap_or_default();
    Ok(ListRequest {
        name: if subject.is_some() { "" } else { q }.to_owned(),
        subject: text(subject),
        author: (author.map_err(|error| invalid(format!("Author's key: {error}")))?)
            .map(|key| key.0.to_vec().into())
            .unwrap_or_default(),
        dataset: text(dataset.map_err(|error| invalid(format!("Dataset's digest: {error}")))?),
        status: status.to_owned(),
        model: model.to_owned(),
        team: team.to_owned(),
        page_size: ROWS,
        page_token: before.clone(),
        ..ListRequest::default()
    })
}

fn row(listing: Listing) -> Result<Row, Refusal> {
    Ok(Row {
        subject: listing.subject.parse().map_err(|_| incomplete())?,
        is_record: listing.kind == "record",
        name: listing.name,
        model: listing.model,
        status: listing.status,
        headline: listing.headline,
        count: listing.count,
        superseded: listing.superseded,
        revised: !listing.supersedes.is_empty(),
        time: Time(listing.time),
    })
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(Code::InvalidArgument, message.into())
}

fn absent() -> Refusal {
    Refusal::new(Code::NotFound, "this log has no such seal or record")
}

fn if_absent(refusal: Refusal) -> Refusal {
    if refusal.code() == Code::NotFound { absent() } else { refusal }
}
