//! The artifacts that are kept for other Pods to download.

use std::collections::HashMap;
use std::sync::OnceLock;

use chrono::{SubsecRound, Utc};
use parking_lot::Mutex;

use super::SourceRef;
use crate::api::{ArtifactStatus, SourceKind};
use crate::artifact::Blob;
use crate::cluster::Resource;

/// The scheme of an artifact's URL while there is no server. The field must not be empty.
const UNSERVED: &str = "unserved:";
/// The one before the newest is kept for whoever has just read the old status.
const KEPT_PER_SOURCE: usize = 2;

#[derive(Default)]
pub struct ArtifactStorage {
    base_url: OnceLock<String>,
    /// By the folder of their paths, and with their file names.
    blobs: Mutex<HashMap<String, Vec<(String, Blob)>>>,
}

impl ArtifactStorage {
    pub fn is_unserved(url: &str) -> bool {
        url.starts_with(UNSERVED)
    }

    pub fn is_open(&self) -> bool {
        self.base_url.get().is_some()
    }

    /// Whether another process serves what is at that URL.
    pub fn is_elsewhere(&self, url: &str) -> bool {
        !Self::is_unserved(url)
            && !self.base_url.get().is_some_and(|own| url.starts_with(&format!("{own}/")))
    }

    /// Serves `blob`, if there is a server, and gives the status that tells of it.
    pub(super) fn announce(
        &self,
        source: &SourceRef,
        revision: String,
        digest: String,
        blob: Option<Blob>,
        previous: Option<&ArtifactStatus>,
    ) -> ArtifactStatus {
        let extension = match source.kind {
            SourceKind::HelmRepository => "yaml",
            SourceKind::HelmChart => "tgz",
            _ => "tar.gz",
        };
        let name = format!("{}.{extension}", digest.trim_start_matches("sha256:"));
        let path = format!("{}/{name}", folder(source));
        let size = blob.as_ref().map(|blob| blob.size as i64);
        let url = match self.base_url.get().zip(blob) {
            Some((base_url, blob)) => {
                self.put(source, name, blob);
                format!("{base_url}/{path}")
            }
            None => format!("{UNSERVED}{path}"),
        };
        let unchanged = previous.filter(|old| old.revision == revision && old.digest == digest);
        let last_update_time =
            unchanged.map_or_else(|| Utc::now().trunc_subsecs(0), |old| old.last_update_time);
        ArtifactStatus { revision, digest, path, url, last_update_time, size, metadata: None }
    }

    fn put(&self, source: &SourceRef, name: String, blob: Blob) {
        let mut blobs = self.blobs.lock();
        let kept = blobs.entry(folder(source)).or_default();
        kept.retain(|(other, _)| *other != name);
        kept.insert(0, (name, blob));
        kept.truncate(KEPT_PER_SOURCE);
    }

    pub fn clear(&self, source: &SourceRef) {
        self.blobs.lock().remove(&folder(source));
    }

    /// Artifacts are served from now on, and named under that URL.
    pub fn open(&self, base_url: impl FnOnce() -> String) -> &str {
        self.base_url.get_or_init(base_url)
    }

    pub fn find(&self, path: &str) -> Option<Blob> {
        let ((folder, name), blobs) = (path.rsplit_once('/')?, self.blobs.lock());
        blobs.get(folder)?.iter().find(|(kept, _)| kept == name).map(|(_, blob)| blob.clone())
    }
}

fn folder(source: &SourceRef) -> String {
    format!("{}/{}", Resource::from(source.kind).kind.to_lowercase(), source.name)
}
