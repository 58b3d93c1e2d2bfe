//! Counts the requests of this process, to whichever API server.

use std::sync::LazyLock;

use http::{Method, StatusCode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

pub static REQUESTS: LazyLock<Family<[(&str, String); 2], Counter>> =
    LazyLock::new(Family::default);

/// The labels are client-go's, in which `<error>` stands for no answer.
pub(super) fn count(method: &Method, status: Option<StatusCode>) {
    let code = status.as_ref().map_or("<error>", StatusCode::as_str);
    REQUESTS.get_or_create(&[("code", code.into()), ("method", method.as_str().into())]).inc();
}
