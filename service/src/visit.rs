//! One request as logs and metrics know it. Neither has its path, or anything from its body.

use std::{borrow::Cow, sync::Arc, time::Instant};

use axum::{http::request::Parts, response::Response};
use metrics::{counter, histogram};
use plimsoll_proto::{code_name, v1::Refusal};
use tonic::{Code, Status};

use crate::{Admission, Door, Explanation, RequestId, is_grpc, monitor::count_refusal, reply};

pub(crate) struct Visit {
    id: RequestId,
    began: Instant,
    is_grpc: bool,
    explanation: Option<Explanation>,
    /// With none, it leaves no trace.
    route: Option<Cow<'static, str>>,
    caller: Option<Arc<str>>,
    /// Until there is a reply, that the caller has left.
    code: Code,
    /// Whether it was turned away for overload, which a line for each would only make worse.
    is_shed: bool,
}

impl Visit {
    /// Also gives the door's decision.
    pub(crate) fn begin(
        door: Option<&dyn Door>,
        request: &mut Parts,
    ) -> (Self, Result<(), Refusal>) {
        let (id, is_grpc) = (RequestId::of(&request.headers), is_grpc(&request.headers));
        let (route, caller, outcome) = match door.map(|door| door.admit(request)) {
            Some(Admission { route, caller, outcome }) => (Some(route), caller, outcome),
            None => (None, None, Ok(())),
        };
        (
            Self {
                id,
                began: Instant::now(),
                is_grpc,
                explanation: door.filter(|_| !is_grpc).and_then(|it| it.explanation(request)),
                route,
                caller,
                code: Code::Cancelled,
                is_shed: false,
            },
            outcome,
        )
    }

    /// Runs `serving` under the request's id. A stream is timed to the start of its reply.
    pub(crate) async fn answer(
        mut self,
        serving: impl Future<Output = Result<Response, Refusal>>,
    ) -> Response {
        let (mut response, refusal) = match RequestId::keep(Some(self.id.clone()), serving).await {
            Ok(mut response) => {
                // A call that fails before its first message has its status among the headers.
                let in_grpc = Status::from_header_map(response.headers()).map(Refusal::from);
                let refusal = in_grpc.or_else(|| response.extensions_mut().remove());
                (response, refusal)
            }
            Err(refusal) => {
                self.is_shed = refusal.reason == Refusal::OVERLOAD;
                let in_grpc = || Status::from(refusal.clone()).into_http();
                (if self.is_grpc { in_grpc() } else { reply::refusal(&refusal) }, Some(refusal))
            }
        };
        if let Some((explain, refusal)) = self.explanation.take().zip(refusal.as_ref()) {
            response = explain(refusal, response);
        }
        response.headers_mut().extend([self.id.header()]);
        let refusal = refusal.filter(|it| it.code() != Code::Ok && self.route.is_some());
        self.code = refusal.inspect(count_refusal).map_or(Code::Ok, |it| it.code());
        response
    }
}

/// What a caller has sent may be logged although it has hung up, so that visit must leave a trace too.
impl Drop for Visit {
    fn drop(&mut self) {
        let Some(route) = self.route.take() else { return };
        let route = if self.code == Code::Unimplemented { "other".into() } else { route };
        let (code, elapsed) = (code_name(self.code), self.began.elapsed());
        let (caller, micros) = (self.caller.as_deref(), u64::try_from(elapsed.as_micros()).ok());
        if !self.is_shed {
            tracing::info!(target: "request", request_id = %self.id, route = &*route, caller, code, micros, "answered");
            histogram!("plimsoll_request_seconds", "route" => route.clone()).record(elapsed);
        }
        counter!("plimsoll_requests_total", "route" => route, "code" => code).increment(1);
    }
}
