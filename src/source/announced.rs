//! A source that another controller fetches: its status says where the artifact is.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::cache::Attempt;
use super::package::Package;
use super::{Fault, Fetched, Fetcher};
use crate::api::ArtifactStatus;
use crate::artifact::{Blob, MOST_MIB_PACKED};
use crate::net::{self, Access, Remote};

pub struct Announced(pub ArtifactStatus);

impl Announced {
    pub const TIMEOUT: Duration = Duration::from_secs(60);
}

pub fn announced(source: &Value) -> Option<ArtifactStatus> {
    ArtifactStatus::deserialize(&source["status"]["artifact"]).ok()
}

impl Fetcher for Announced {
    fn resolve(&self, _: &mut Attempt) -> Result<String, Fault> {
        Ok(self.0.revision.clone())
    }

    fn fetch(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        let (ArtifactStatus { url, digest, .. }, folder) = (&self.0, attempt.folder);
        let answer = net::download(&Remote::new(url, Access::default())?, attempt.deadline)?;
        let blob = Blob::copy(answer, "the artifact", MOST_MIB_PACKED, folder)?
            .checked("the artifact", digest)?;
        let package = Package::open(attempt.source.kind, blob, folder, attempt.deadline)?;
        Ok(attempt.as_announced(&self.0, package))
    }
}
