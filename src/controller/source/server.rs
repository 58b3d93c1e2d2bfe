//! Serves the artifact that each source's status names.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context as _;
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{StatusCode, Uri};

use crate::controller::Options;
use crate::net::server::{self, Serving};
use crate::source::ArtifactStorage;

pub async fn serve(
    storage: &Arc<ArtifactStorage>,
    options: &Options,
) -> anyhow::Result<Option<Serving>> {
    let Some(listen) = options.artifact_listen else { return Ok(None) };
    let router = Router::new().fallback_service(get(download).with_state(storage.clone()));
    let (address, task) = server::serve(listen, router)
        .await
        .with_context(|| format!("--artifact-listen {listen}"))?;
    let url = storage.open(|| match &options.artifact_url {
        Some(url) => url.as_str().trim_end_matches('/').into(),
        None if address.ip().is_unspecified() => {
            tracing::warn!("artifact URLs name the loopback address: set --artifact-url");
            format!("http://{}", SocketAddr::from((Ipv4Addr::LOCALHOST, address.port())))
        }
        None => format!("http://{address}"),
    });
    tracing::info!(%address, url, "serving artifacts");
    Ok(Some(task))
}

async fn download(State(storage): State<Arc<ArtifactStorage>>, uri: Uri) -> Response {
    let Some(tarball) = storage.find(uri.path().trim_start_matches('/')) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let sort = if uri.path().ends_with(".yaml") { "application/yaml" } else { "application/gzip" };
    let headers = [(CONTENT_LENGTH, tarball.size.to_string()), (CONTENT_TYPE, sort.into())];
    let chunks = tarball.offsets().map(move |offset| tarball.chunk(offset));
    (headers, Body::from_stream(futures::stream::iter(chunks))).into_response()
}
