//! The probes and the metrics. They are served by the one thread that does all of the work, so a
//! controller that hangs fails both probes.

use super::{cache::Shared, metrics};
use axum::{Router, extract::State, http::StatusCode, routing::get};
use std::{sync::Arc, time::Duration};
use tokio::net::TcpListener;

/// A restart gets new credentials and a new address for the API, which nothing else would.
const GIVE_UP: Duration = Duration::from_secs(600);

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) -> std::io::Result<()> {
    let started = tokio::time::Instant::now();
    let healthy = move |State(shared): State<Arc<Shared>>| async move {
        answer(
            shared.lock().last_contact.unwrap_or(started).elapsed() < GIVE_UP,
            "the API has been out of reach for ten minutes\n",
        )
    };
    let ready = |State(shared): State<Arc<Shared>>| async move {
        answer(shared.lock().is_current(), "the API is out of reach, or a watch is not running; see the log\n")
    };
    let metrics = |State(shared): State<Arc<Shared>>| async move {
        let page = metrics::page(&shared.lock()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], page)
    };
    let routes =
        Router::new().route("/healthz", get(healthy)).route("/readyz", get(ready)).route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(shared)).await
}

fn answer(good: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if good { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}
