//! Serves the tarball that each GitRepository's status names.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use ::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use ::http::{StatusCode, Uri};
use anyhow::Context as _;
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use parking_lot::Mutex;

use crate::artifact::Tarball;
use crate::cluster::Task;
use crate::controller::{Options, http};
use crate::manifest::NamespacedName;

/// The scheme of an artifact's URL while there is no server. The field must not be empty.
const UNSERVED: &str = "unserved:";
/// The one before the newest is kept for whoever has just read the old status.
const KEPT_PER_SOURCE: usize = 2;

type Tarballs = Vec<(String, Arc<Tarball>)>;

#[derive(Default)]
pub struct ArtifactStorage {
    base_url: OnceLock<String>,
    tarballs: Mutex<HashMap<NamespacedName, Tarballs>>,
}

impl ArtifactStorage {
    pub fn path(source: &NamespacedName, digest: &str) -> String {
        format!("gitrepository/{source}/{}.tar.gz", digest.trim_start_matches("sha256:"))
    }

    pub fn is_unserved(url: &str) -> bool {
        url.starts_with(UNSERVED)
    }

    pub fn is_open(&self) -> bool {
        self.base_url.get().is_some()
    }

    /// Returns the URL of `path`.
    pub fn put(&self, source: &NamespacedName, path: &str, tarball: Option<Tarball>) -> String {
        let Some((base_url, tarball)) = self.base_url.get().zip(tarball) else {
            return format!("{UNSERVED}{path}");
        };
        let mut tarballs = self.tarballs.lock();
        let kept = tarballs.entry(source.clone()).or_default();
        kept.retain(|(other, _)| other != path);
        kept.insert(0, (path.into(), Arc::new(tarball)));
        kept.truncate(KEPT_PER_SOURCE);
        format!("{base_url}/{path}")
    }

    pub fn clear(&self, source: &NamespacedName) {
        self.tarballs.lock().remove(source);
    }

    pub async fn serve(self: &Arc<Self>, options: &Options) -> anyhow::Result<Option<Task>> {
        let Some(listen) = options.artifact_listen else { return Ok(None) };
        let router = Router::new().fallback_service(get(download).with_state(self.clone()));
        let (address, task) = http::serve(listen, router)
            .await
            .with_context(|| format!("--artifact-listen {listen}"))?;
        let url = self.base_url.get_or_init(|| match &options.artifact_url {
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

    fn find(&self, path: &str) -> Option<Arc<Tarball>> {
        let mut names = path.split('/').skip(1);
        let source = NamespacedName::new(names.next()?, names.next()?);
        let tarballs = self.tarballs.lock();
        tarballs.get(&source)?.iter().find(|(kept, _)| kept == path).map(|(_, it)| it.clone())
    }
}

async fn download(State(storage): State<Arc<ArtifactStorage>>, uri: Uri) -> Response {
    let Some(tarball) = storage.find(uri.path().trim_start_matches('/')) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers =
        [(CONTENT_LENGTH, tarball.size.to_string()), (CONTENT_TYPE, "application/gzip".into())];
    let chunks = tarball.offsets().map(move |offset| tarball.chunk(offset));
    (headers, Body::from_stream(futures::stream::iter(chunks))).into_response()
}
