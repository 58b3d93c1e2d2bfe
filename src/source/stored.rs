//! One revision of a source, as a delivery sees it and as the source keeps it.

use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, TimeDelta, Utc};

use super::package::Content;
use crate::api::{ArtifactStatus, Commit};
use crate::artifact::Files;
use crate::helm::index::Index;
use crate::tree::Tree;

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
    pub status: ArtifactStatus,
    content: Content,
    artifact: Result<Arc<Artifact>, String>,
}

impl Artifact {
    /// Files that no source has, such as those of a working copy.
    pub fn new(revision: String, tree: Arc<dyn Tree>) -> Self {
        let (now, fetched) = (Utc::now(), Instant::now());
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
    pub(super) fn new(
        status: ArtifactStatus,
        content: Content,
        committed: Option<DateTime<Utc>>,
    ) -> Arc<Self> {
        let artifact = |files: &Files| Artifact {
            origin_revision: status.origin_revision().cloned(),
            commit: Commit::in_metadata(status.metadata.as_ref()),
            committed: committed.unwrap_or(status.last_update_time),
            known_since: end_of_second(status.last_update_time),
            ..Artifact::new(status.revision.clone(), Arc::new(files.clone()))
        };
        let artifact = content.files().map(artifact).map(Arc::new);
        Arc::new(Self { status, content, artifact })
    }

    /// Fails for one that has no files, which must not pass for one whose files were all removed.
    pub fn artifact(&self) -> Result<Arc<Artifact>, String> {
        self.artifact.clone()
    }

    pub(super) fn files(&self) -> Result<&Files, String> {
        self.content.files()
    }

    pub(super) fn index(&self) -> Option<&Index> {
        self.content.index()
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
