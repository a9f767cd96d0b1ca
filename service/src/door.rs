//! Who may make a request. That is settled from its head, before it takes any room.

use std::{borrow::Cow, sync::Arc};

use axum::{http::request::Parts, response::Response};
use plimsoll_proto::v1::Refusal;
use tonic::service::Routes;

use crate::Lane;

/// What a listener serves.
pub struct Front {
    /// Its RPCs and paths.
    pub routes: Routes,
    /// Their limits. A request that fits none is an [ordinary call](Lane::CALLS).
    pub lanes: Vec<Lane>,
    /// Its rules. With none, anyone may call, and calls are neither logged nor counted.
    pub door: Option<Arc<dyn Door>>,
}

impl From<axum::Router> for Front {
    fn from(router: axum::Router) -> Self {
        Self { routes: router.into(), lanes: Vec::new(), door: None }
    }
}

/// A service's rules of access.
pub trait Door: Send + Sync {
    /// Decides, and may leave in the request's extensions what its handler needs to know.
    fn admit(&self, request: &mut Parts) -> Admission;

    /// How a refusal of this request is told, if not in JSON or gRPC.
    fn explanation(&self, _request: &Parts) -> Option<Explanation> {
        None
    }
}

/// Makes the reply to a refused request, from the refusal and the usual reply.
pub type Explanation = Box<dyn FnOnce(&Refusal, Response) -> Response + Send>;

/// What a [`Door`] makes of a request.
pub struct Admission {
    /// What logs and metrics call it. No stranger may choose this.
    pub route: Cow<'static, str>,
    /// The name of the caller's token, if it has a known one.
    pub caller: Option<Arc<str>>,
    /// Whether it may come in.
    pub outcome: Result<(), Refusal>,
}
