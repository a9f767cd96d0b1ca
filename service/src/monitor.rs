//! Metrics and probes, on a port of their own.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use metrics::{Gauge, counter, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use plimsoll_proto::v1::Refusal;
use tokio_util::sync::CancellationToken;

use crate::{Listen, reply};

const SECONDS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
/// Samples are kept one by one until they are sorted into buckets.
const UPKEEP: Duration = Duration::from_secs(1);

static IS_READY: AtomicBool = AtomicBool::new(false);

/// Where a service is watched from.
#[derive(Debug, Clone, clap::Args)]
pub struct Monitor {
    /// Serve /metrics, /livez and /readyz here, with the same TLS and no token
    #[arg(long, env = "PLIMSOLL_METRICS_LISTEN", value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
}

impl Monitor {
    /// Serves until the process ends. Call it first, so that nothing goes uncounted, and so that the
    /// process is seen to live however long it takes to start.
    pub fn start(&self, options: &Listen) -> anyhow::Result<()> {
        let Some(address) = self.metrics_listen else { return Ok(()) };
        let metrics = PrometheusBuilder::new().set_buckets(&SECONDS)?.install_recorder()?;
        set_ready(false);
        // A series that begins at 1 shows no increase.
        for reason in [
            Refusal::OVERLOAD,
            "rate_limit",
            "unauthenticated",
            "unavailable",
            Refusal::DISK_FULL,
            "halted",
        ] {
            counter!("plimsoll_refusals_total", "reason" => reason).increment(0);
        }
        let (listener, upkeep) = (options.bind(address, true)?, metrics.clone());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(UPKEEP).await;
                upkeep.run_upkeep();
            }
        });
        let ready = async || {
            if IS_READY.load(Ordering::Relaxed) {
                (StatusCode::OK, "ready\n")
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
            }
        };
        let render = move || {
            let text = metrics.render();
            async { reply::body("text/plain; version=0.0.4; charset=utf-8", "no-store", text) }
        };
        let routes = Router::new()
            .route("/metrics", get(render))
            .route("/livez", get(async || "live\n"))
            .route("/readyz", get(ready));
        tracing::info!(metrics = %listener.address, "serving metrics and probes");
        tokio::spawn(async move {
            listener.accept(routes.into(), Gauge::noop(), &CancellationToken::new()).await
        });
        Ok(())
    }
}

/// Says whether this process should be sent requests.
pub fn set_ready(is_ready: bool) {
    IS_READY.store(is_ready, Ordering::Relaxed);
    gauge!("plimsoll_ready").set(u8::from(is_ready));
}

/// Counts a refusal under its reason.
pub fn count_refusal(refusal: &Refusal) {
    counter!("plimsoll_refusals_total", "reason" => refusal.reason_or_code().to_owned())
        .increment(1);
}

/// Counts submissions that were answered with an entry.
pub fn count_submissions(is_duplicate: bool, count: u64) {
    if count == 0 {
        return;
    }
    let outcome = if is_duplicate { "duplicate" } else { "logged" };
    counter!("plimsoll_submissions_total", "outcome" => outcome).increment(count);
}
