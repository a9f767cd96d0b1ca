//! One request as logs and metrics know it. Neither has its path, or anything from its body.

use std::{borrow::Cow, sync::Arc, time::Instant};

use axum::{http::request::Parts, response::Response};
use metrics::{counter, histogram};
use plimsoll_proto::{code_name, v1::Refusal};
use tonic::{Code, Status};

use crate::{Admission, Door, RequestId, is_grpc, monitor::count_refusal, reply};

pub(crate) struct Visit {
    id: RequestId,
    began: Instant,
    is_grpc: bool,
    /// With none, it leaves no trace.
    route: Option<Cow<'static, str>>,
    caller: Option<Arc<str>>,
}

impl Visit {
    /// Also gives the door's decision.
    pub(crate) fn begin(
        door: Option<&dyn Door>,
        request: &mut Parts,
    ) -> (Self, Result<(), Refusal>) {
        let (id, is_grpc) = (RequestId::of(&request.headers), is_grpc(&request.headers));
        let visit = Self { id, began: Instant::now(), is_grpc, route: None, caller: None };
        let Some(door) = door else { return (visit, Ok(())) };
        let Admission { route, caller, outcome } = door.admit(request);
        (Self { route: Some(route), caller, ..visit }, outcome)
    }

    /// Runs `serving` under the request's id. A stream is timed to the start of its reply.
    pub(crate) async fn answer(
        self,
        serving: impl Future<Output = Result<Response, Refusal>>,
    ) -> Response {
        let mut response = match RequestId::keep(Some(self.id.clone()), serving).await {
            Ok(response) => response,
            Err(refusal) => {
                self.route.as_ref().inspect(|_| count_refusal(&refusal));
                if self.is_grpc {
                    Status::from(refusal).into_http()
                } else {
                    reply::refusal(&refusal)
                }
            }
        };
        response.headers_mut().extend([self.id.header()]);
        if let Some(route) = self.route {
            let (code, elapsed) = (code_name(code_of(&response)), self.began.elapsed());
            let (caller, micros) =
                (self.caller.as_deref(), u64::try_from(elapsed.as_micros()).ok());
            tracing::info!(target: "request", request_id = %self.id, route = &*route, caller, code, micros, "answered");
            histogram!("plimsoll_request_seconds", "route" => route.clone()).record(elapsed);
            counter!("plimsoll_requests_total", "route" => route, "code" => code).increment(1);
        }
        response
    }
}

/// A call that fails before its first message has its status among the headers.
fn code_of(response: &Response) -> Code {
    let in_grpc = response.headers().get("grpc-status").map(|it| Code::from_bytes(it.as_bytes()));
    let otherwise = if response.status().is_success() { Code::Ok } else { Code::Unknown };
    in_grpc.or(response.extensions().get().copied()).unwrap_or(otherwise)
}
