//! What a browser needs of a reply: headers that keep a page to itself, and refusals in words.

use axum::{
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use plimsoll_service::{Explanation, reply};

const SIGN_IN: &str = "This registry needs a token. Reload the page, and give a token that may read as the password. Any user name will do.";

/// A page. What it shows may change at any moment.
pub(crate) fn page(html: String) -> Response {
    let policy = format!("{}; frame-ancestors 'none'", plimsoll_pages::content_security_policy());
    let headers =
        [(header::CONTENT_SECURITY_POLICY, &*policy), (header::REFERRER_POLICY, "no-referrer")];
    (headers, reply::body("text/html; charset=utf-8", "no-cache", html)).into_response()
}

/// An image for other sites to show. A cache that kept it would hide an attempt.
pub(crate) fn image(svg: String) -> Response {
    let headers = [(header::CONTENT_SECURITY_POLICY, "default-src 'none'")];
    (headers, reply::body("image/svg+xml", "no-cache", svg)).into_response()
}

/// Whoever asks for HTML is refused with a page, and asked for a token in the one way that a browser knows.
pub(crate) fn explanation(request: &Parts) -> Option<Explanation> {
    request.headers.get(header::ACCEPT)?.to_str().ok().filter(|it| it.contains("text/html"))?;
    let root =
        format!("./{}", "../".repeat(request.uri.path().matches('/').count().saturating_sub(1)));
    Some(Box::new(move |refusal, usual| {
        let (mut head, _) = usual.into_parts();
        let mut message = refusal.message.clone() + ".";
        message.get_mut(..1).map(str::make_ascii_uppercase);
        if head.status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Basic realm=\"Plimsoll\", charset=\"UTF-8\"");
            head.headers.insert(header::WWW_AUTHENTICATE, challenge);
            SIGN_IN.clone_into(&mut message);
        }
        let title = head.status.canonical_reason().unwrap_or_default();
        let (mut own, body) = page(plimsoll_pages::refusal(title, &message, &root)).into_parts();
        own.headers.remove(header::CACHE_CONTROL);
        // Those of the body that this one replaces.
        head.headers.remove(header::CONTENT_ENCODING);
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.extend(own.headers);
        Response::from_parts(head, body)
    }))
}
