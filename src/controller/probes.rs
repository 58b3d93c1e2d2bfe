//! The routes of `--listen`.

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderValue};

use super::http::{Response, respond};
use super::leadership::{Replica, Role};
use super::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn answer(path: &str, replica: &Replica, metrics: &Metrics) -> Response {
    match path {
        // A restart fixes no outage, so this depends on nothing outside the process.
        "/healthz" => respond(StatusCode::OK, "ok\n"),
        "/readyz" => match replica.role() {
            Role::Leader => respond(StatusCode::OK, "leading\n"),
            // A rolling update stops the leader only once its successor is ready.
            Role::Standby => respond(StatusCode::OK, "standing by\n"),
            Role::NotReady(why) => respond(StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        },
        "/metrics" => match metrics.render(replica) {
            Ok(text) => {
                let mut response = respond(StatusCode::OK, text);
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
                response
            }
            Err(_) => respond(StatusCode::INTERNAL_SERVER_ERROR, ""),
        },
        _ => respond(StatusCode::NOT_FOUND, ""),
    }
}
