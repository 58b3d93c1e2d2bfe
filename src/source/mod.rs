//! From a source to the files of one of its revisions. A [`Fetcher`] does that for each kind.

mod announced;
mod fault;
pub mod git;
mod login;
pub mod once;
mod recipe;
mod settings;
mod storage;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

pub use announced::{Announced, announced};
use chrono::{DateTime, TimeDelta, Utc};
pub use fault::{Cause, Fault};
pub use login::{Login, Secret};
pub use recipe::Recipe;
pub use settings::{DEFAULT_TIMEOUT, Settings};
pub use storage::ArtifactStorage;
use tokio::sync::oneshot;

use crate::api::git_repository::ArtifactStatus;
use crate::api::kustomization::SourceKind;
use crate::api::{Commit, GitRepository, Kind};
use crate::artifact::Files;
use crate::cluster::{Address, Resource};
use crate::manifest::NamespacedName;
use crate::net::Deadline;
use crate::tree::Tree;

/// One source, with all that it takes to reach it. Both calls block.
pub trait Fetcher: Send {
    /// The newest revision. It costs one look, and no download.
    fn resolve(&mut self, deadline: &Deadline) -> Result<String, Fault>;
    fn fetch(&mut self, deadline: &Deadline) -> Result<Arc<StoredArtifact>, Fault>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceRef {
    pub kind: SourceKind,
    pub name: NamespacedName,
}

/// The files of one revision.
pub struct Artifact {
    pub revision: String,
    pub origin_revision: Option<String>,
    pub commit: Option<Commit>,
    /// When it was committed, or else when it was stored.
    pub committed: DateTime<Utc>,
    /// The source has had it since then at the latest.
    pub known_since: DateTime<Utc>,
    /// When this process came to have it.
    pub fetched: Instant,
    pub tree: Arc<dyn Tree>,
}

/// An artifact, as its source keeps and announces it.
pub struct StoredArtifact {
    pub artifact: Arc<Artifact>,
    pub status: ArtifactStatus,
    files: Files,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unavailable {
    /// A change follows.
    #[error("its source has yet to be fetched")]
    Pending,
    #[error("{0}")]
    Failed(String),
}

impl SourceRef {
    pub fn git(name: NamespacedName) -> Self {
        Self { kind: SourceKind::GitRepository, name }
    }

    pub fn address(&self) -> Address {
        resource(self.kind).named(&self.name)
    }
}

impl fmt::Display for SourceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", resource(self.kind).kind, self.name)
    }
}

pub fn resource(kind: SourceKind) -> Resource {
    let (kind, plural) = match kind {
        SourceKind::GitRepository => (GitRepository::KIND, GitRepository::PLURAL),
        SourceKind::OciRepository => ("OCIRepository", "ocirepositories"),
        SourceKind::Bucket => ("Bucket", "buckets"),
        SourceKind::ExternalArtifact => ("ExternalArtifact", "externalartifacts"),
    };
    Resource::namespaced(GitRepository::GROUP, GitRepository::VERSION, kind, plural)
}

impl Artifact {
    /// Files that no source has, such as those of a working copy.
    pub fn new(revision: String, tree: Arc<dyn Tree>) -> Self {
        let now = Utc::now();
        let fetched = Instant::now();
        Self {
            revision,
            origin_revision: None,
            commit: None,
            committed: now,
            known_since: now,
            fetched,
            tree,
        }
    }
}

impl StoredArtifact {
    fn new(status: ArtifactStatus, files: Files, committed: Option<DateTime<Utc>>) -> Arc<Self> {
        let origin =
            status.metadata.as_ref().and_then(|all| all.get("org.opencontainers.image.revision"));
        let artifact = Artifact {
            origin_revision: origin.cloned(),
            commit: Commit::in_metadata(status.metadata.as_ref()),
            committed: committed.unwrap_or(status.last_update_time),
            known_since: end_of_second(status.last_update_time),
            ..Artifact::new(status.revision.clone(), Arc::new(files.clone()))
        };
        Arc::new(Self { artifact: Arc::new(artifact), status, files })
    }
}

/// By identity: a revision that was fetched again replaces a copy that may be damaged.
impl PartialEq for StoredArtifact {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// The latest that a past time can have been, which a status has rounded down to the second.
pub fn end_of_second(time: DateTime<Utc>) -> DateTime<Utc> {
    time.checked_add_signed(TimeDelta::seconds(1)).unwrap_or(time).min(Utc::now())
}

/// Runs `work` on a thread of its own. Silent servers could fill a shared pool.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let (sender, result) = oneshot::channel();
    let failed = |error: &dyn std::error::Error| {
        Cause::Storage.because(format!("the fetch did not run: {error}"))
    };
    let thread = std::thread::Builder::new().name("source".into());
    thread.spawn(move || drop(sender.send(work()))).map_err(|error| failed(&error))?;
    result.await.map_err(|error| failed(&error))?
}
