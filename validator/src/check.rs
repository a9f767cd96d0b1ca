//! The checks that need no log: conformance and the signature.

use plimsoll_canon::{Digest, PublicKey, Signature, Verifier};
use plimsoll_prereg::{Attestation, Body, Document, Envelope, Kind};
use plimsoll_proto::v1::{self, DocumentKind, Refusal};
use plimsoll_receipt::Summary;
use plimsoll_shape::{Violation, Violations};
use tonic::Code;

/// A submission that conforms. An attestation has yet to be checked against its seal.
pub(crate) struct Checked {
    pub submission: Box<v1::Submission>,
    pub digest: Digest,
    pub attestation: Option<Attestation>,
}

impl Checked {
    /// With no signature it is a dry run.
    pub(crate) fn new(
        document: Document,
        key: PublicKey,
        signature: Option<Signature>,
        results: Option<Digest>,
    ) -> Self {
        let digest = document.digest();
        let (body, canonical) = document.into_parts();
        let seal = body.named_seal();
        let submission = v1::Submission {
            canonical: canonical.into_bytes().into(),
            public_key: key.0.to_vec().into(),
            signature: signature.map(|it| it.0.to_vec().into()).unwrap_or_default(),
            seal_hash: bytes(seal),
            results_digest: bytes(results),
            dry_run: signature.is_none(),
            ..v1::Submission::default()
        };
        let (kind, submission, attestation) = match body {
            Body::Seal(seal) => (DocumentKind::Seal, summed_up((*seal).into(), submission), None),
            Body::Start(_) => (DocumentKind::Start, submission, None),
            Body::Attestation(it) => (DocumentKind::Attestation, submission, Some(it)),
        };
        let submission = Box::new(v1::Submission { kind: kind.into(), ..submission });
        Self { submission, digest, attestation }
    }
}

/// Adds what the ledger files a seal or a record under.
pub(crate) fn summed_up(summary: Summary, submission: v1::Submission) -> v1::Submission {
    let Summary { name, model, about, planned, status } = summary;
    v1::Submission {
        name,
        model,
        about: bytes(about),
        planned_attempts: planned,
        status: status.into(),
        ..submission
    }
}

pub(crate) fn bytes(digest: Option<Digest>) -> bytes::Bytes {
    digest.map(|it| it.0.to_vec().into()).unwrap_or_default()
}

pub(crate) fn submission(request: &v1::SubmitRequest) -> Result<Checked, Refusal> {
    let envelope = Envelope::parse(request.signed_json.as_bytes());
    let kind = envelope.as_ref().ok().map(|it| it.document.kind());
    let key = verifier(&request.public_key);
    let signed = both(envelope, key).and_then(|(envelope, key)| envelope.verify(&key));
    let (signed, results) =
        both(signed, results_digest(&request.results_digest, kind)).map_err(nonconforming)?;
    Ok(Checked::new(signed.document, signed.key, Some(signed.signature), results))
}

/// A signature needs its key; otherwise both are optional.
pub(crate) fn validation(
    request: &v1::ValidateRequest,
) -> Result<(Document, Option<PublicKey>), Violations> {
    let envelope = Envelope::parse(request.signed_json.as_bytes());
    if request.public_key.is_empty() && !envelope.as_ref().is_ok_and(|it| it.signature.is_some()) {
        return Ok((envelope?.document, None));
    }
    let (envelope, key) = both(envelope, verifier(&request.public_key))?;
    let document = if envelope.signature.is_some() {
        envelope.verify(&key)?.document
    } else {
        envelope.document
    };
    Ok((document, Some(key.public_key())))
}

fn verifier(bytes: &[u8]) -> Result<Verifier, Violations> {
    let refuse =
        |error: &dyn std::fmt::Display| Violation::new("/public_key", "public_key", error).into();
    let key = PublicKey::try_from(bytes).map_err(|error| refuse(&error))?;
    key.verifier().map_err(|error| refuse(&error))
}

fn results_digest(text: &str, kind: Option<Kind>) -> Result<Option<Digest>, Violations> {
    let digest = match kind {
        _ if text.is_empty() => return Ok(None),
        Some(Kind::Seal | Kind::Start) => Err("only an attestation has results".to_owned()),
        _ => text.parse().map_err(|error| format!("{error}")),
    };
    digest.map(Some).map_err(|message| Violation::new("/results_digest", "digest", message).into())
}

/// Both values, or the violations of both.
fn both<A, B>(a: Result<A, Violations>, b: Result<B, Violations>) -> Result<(A, B), Violations> {
    match (a, b) {
        (Err(first), Err(second)) => Err(Violations([first.0, second.0].concat())),
        (a, b) => Ok((a?, b?)),
    }
}

pub(crate) fn nonconforming(violations: Violations) -> Refusal {
    refusal(Code::InvalidArgument, "the document does not conform", violations)
}

pub(crate) fn refusal(code: Code, lead: &str, violations: Violations) -> Refusal {
    let message = match &violations.0[..] {
        [only] => format!("{lead}: {only}"),
        all => format!("{lead}: {} violations", all.len()),
    };
    Refusal { violations: on_the_wire(violations), ..Refusal::new(code, message) }
}

/// Leaves out whatever comes from the document.
pub(crate) fn on_the_wire(violations: Violations) -> Vec<v1::Violation> {
    let wire = |it: Violation| v1::Violation {
        path: it.path,
        rule: it.rule.to_owned(),
        message: it.message,
    };
    violations.0.into_iter().map(wire).collect()
}
