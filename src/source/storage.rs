//! The tarballs that are kept for other Pods to download.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::artifact::Tarball;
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

    /// Tarballs are made from now on, and named under that URL.
    pub fn open(&self, base_url: impl FnOnce() -> String) -> &str {
        self.base_url.get_or_init(base_url)
    }

    pub fn find(&self, path: &str) -> Option<Arc<Tarball>> {
        let mut names = path.split('/').skip(1);
        let source = NamespacedName::new(names.next()?, names.next()?);
        let tarballs = self.tarballs.lock();
        tarballs.get(&source)?.iter().find(|(kept, _)| kept == path).map(|(_, it)| it.clone())
    }
}
