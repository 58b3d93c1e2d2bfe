//! A source that another controller fetches: its status says where the artifact is.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{Fault, Fetcher, StoredArtifact};
use crate::api::git_repository::ArtifactStatus;
use crate::artifact;
use crate::net::Deadline;

pub struct Announced {
    pub status: ArtifactStatus,
    /// Where to unpack it.
    pub folder: PathBuf,
}

impl Announced {
    pub const TIMEOUT: Duration = Duration::from_secs(60);
}

pub fn announced(source: &Value) -> Option<ArtifactStatus> {
    ArtifactStatus::deserialize(&source["status"]["artifact"]).ok()
}

impl Fetcher for Announced {
    fn resolve(&mut self, _: &Deadline) -> Result<String, Fault> {
        Ok(self.status.revision.clone())
    }

    fn fetch(&mut self, deadline: &Deadline) -> Result<Arc<StoredArtifact>, Fault> {
        let ArtifactStatus { url, digest, .. } = &self.status;
        let files = artifact::download(url, digest, &self.folder, deadline)?;
        Ok(StoredArtifact::new(self.status.clone(), files, None))
    }
}
