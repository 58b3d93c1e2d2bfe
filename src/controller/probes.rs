//! The routes of `--listen`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::any;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use super::leadership::{Replica, Role};
use super::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes(replica: Arc<Replica>, metrics: Arc<Metrics>) -> Router {
    Router::new()
        // A restart fixes no outage, so this depends on nothing outside the process.
        .route("/healthz", any(async || "ok\n"))
        .route("/readyz", any(readiness).with_state(replica.clone()))
        .route("/metrics", any(scrape).with_state((replica, metrics)))
}

async fn readiness(State(replica): State<Arc<Replica>>) -> (StatusCode, String) {
    match replica.role() {
        Role::Leader => (StatusCode::OK, "leading\n".into()),
        // A rolling update stops the leader only once its successor is ready.
        Role::Standby => (StatusCode::OK, "standing by\n".into()),
        Role::NotReady(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
    }
}

async fn scrape(
    State((replica, metrics)): State<(Arc<Replica>, Arc<Metrics>)>,
) -> impl IntoResponse {
    match metrics.render(&replica) {
        Ok(text) => Ok(([(CONTENT_TYPE, OPEN_METRICS)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}
