//! The rights that each route needs. A request that fits no rule never reaches a handler, so a new
//! route does not work until it has one.

use std::{future::pending, sync::Arc};

use axum::http::{Method, request::Parts};
use futures_util::{Stream, StreamExt, stream};
use plimsoll_canon::Digest;
use plimsoll_proto::v1::{Refusal, registry_server::SERVICE_NAME};
use plimsoll_service::{Admission, Current, Door, Explanation, Token, fits};
use tonic::{Code, Status};

use crate::policy::{AccessPolicy, Grant, Rights};

/// Each RPC by its name, and each HTTP route by its method and path. The first that fits counts.
pub const RULES: [(&str, Rights); 28] = [
    ("Submit", Rights::Write),
    ("SubmitStream", Rights::Write),
    ("PublishRecord", Rights::Write),
    ("Validate", Rights::Read),
    ("ValidateRecord", Rights::Read),
    ("GetHistory", Rights::Read),
    ("GetCheckpoint", Rights::Read),
    // It takes the log's own signature to change anything.
    ("ReportCheckpoint", Rights::Read),
    ("GetInclusionProof", Rights::Read),
    ("GetConsistencyProof", Rights::Read),
    ("GetDocument", Rights::Read),
    ("GetRecord", Rights::Read),
    ("GetCosignedCheckpoints", Rights::Read),
    ("FindSeals", Rights::Read),
    ("List", Rights::Read),
    ("Watch", Rights::Read),
    ("POST /submit", Rights::Write),
    ("POST /checkpoint", Rights::Read),
    ("GET /checkpoint", Rights::Read),
    ("GET /cosigned", Rights::Read),
    ("GET /tile/*", Rights::Read),
    ("GET /document/*", Rights::Read),
    ("GET /", Rights::Read),
    ("GET /seal/*/badge.svg", Rights::Read),
    ("GET /seal/*/receipt.json", Rights::Read),
    ("GET /seal/*", Rights::Read),
    ("GET /record/*/receipt.json", Rights::Read),
    ("GET /record/*", Rights::Read),
];

/// With no policy, anyone may do anything.
pub(crate) struct Access(pub Option<Current<AccessPolicy>>);

impl Door for Access {
    fn admit(&self, request: &mut Parts) -> Admission {
        let Some((route, needs)) = rule(&request.method, request.uri.path()) else {
            let code = if plimsoll_service::is_grpc(&request.headers) {
                Code::Unimplemented
            } else {
                Code::NotFound
            };
            let outcome = Err(Refusal::new(code, "there is nothing at this path"));
            return Admission { route: "other".into(), caller: None, outcome };
        };
        let caller = Caller { policy: self.0.clone(), token: Token::presented(request), needs };
        let grant = caller.grant();
        let name = grant.as_ref().ok().and_then(|it| it.as_ref()?.name.clone());
        let outcome = grant.and_then(|grant| {
            let Some(grant) = grant else { return Ok(()) };
            caller.suffices(&grant)?;
            let (rate, _) = match &grant.rate {
                Some(limit) if limit.1.check().is_err() => limit,
                _ => return Ok(()),
            };
            let message =
                format!("over the rate limit of {rate} calls a second; try again shortly");
            Err(Refusal::new(Code::ResourceExhausted, message).because("rate_limit"))
        });
        request.extensions.insert(caller);
        Admission { route: route.into(), caller: name, outcome }
    }

    fn explanation(&self, request: &Parts) -> Option<Explanation> {
        crate::browser::explanation(request)
    }
}

pub(crate) fn rule(method: &Method, path: &str) -> Option<(&'static str, Rights)> {
    let rpc =
        path.strip_prefix('/').and_then(|it| it.strip_prefix(SERVICE_NAME)?.strip_prefix('/'));
    let method = if method == Method::HEAD { &Method::GET } else { method };
    RULES.into_iter().find(|(route, _)| match route.split_once(' ') {
        None => method == Method::POST && rpc == Some(route),
        Some((verb, pattern)) => verb == method && fits(path, pattern),
    })
}

/// Someone who was let in.
#[derive(Clone)]
pub(crate) struct Caller {
    policy: Option<Current<AccessPolicy>>,
    token: Option<Digest>,
    needs: Rights,
}

impl Caller {
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Self {
        request.extensions().get::<Self>().expect("every request comes through the door").clone()
    }

    /// Ends a stream with a refusal as soon as the caller has lost its rights, even if it is silent.
    pub(crate) fn while_allowed<T>(
        self,
        items: impl Stream<Item = Result<T, Status>>,
    ) -> impl Stream<Item = Result<T, Status>> {
        let mut watching = self.clone();
        let revoked = async move {
            while watching.check().is_ok() {
                let Some(policy) = &mut watching.policy else { return pending().await };
                policy.changed().await.expect("the file is followed for as long as anyone looks");
            }
        };
        let refusal =
            stream::once(async move { stream::iter(self.check().err().map(|it| Err(it.into()))) });
        items.take_until(revoked).chain(refusal.flatten())
    }

    /// Fails unless the caller still has its rights.
    fn check(&self) -> Result<Option<Arc<Grant>>, Refusal> {
        self.grant()?.map(|grant| self.suffices(&grant).map(|()| grant)).transpose()
    }

    /// The same, and waits until its rate allows one more call.
    pub(crate) async fn pace(&self) -> Result<(), Refusal> {
        if let Some((_, limiter)) = self.check()?.as_ref().and_then(|grant| grant.rate.as_ref()) {
            limiter.until_ready().await;
        }
        Ok(())
    }

    /// `None` if there is no policy.
    fn grant(&self) -> Result<Option<Arc<Grant>>, Refusal> {
        let grant = |policy: &Current<AccessPolicy>| {
            policy.borrow().grant(self.token).cloned().ok_or_else(|| self.unknown())
        };
        self.policy.as_ref().map(grant).transpose()
    }

    fn suffices(&self, grant: &Grant) -> Result<(), Refusal> {
        match self.token {
            _ if grant.rights >= self.needs => Ok(()),
            None => Err(self.unknown()),
            Some(_) => Err(Refusal::new(Code::PermissionDenied, "this token may only read")
                .because(Refusal::READ_ONLY)),
        }
    }

    fn unknown(&self) -> Refusal {
        let message = match self.token {
            None => "this needs a token, as `Authorization: Bearer TOKEN`, or by `--token-file`",
            Some(_) => "this registry does not know the token",
        };
        Refusal::new(Code::Unauthenticated, message)
    }
}
