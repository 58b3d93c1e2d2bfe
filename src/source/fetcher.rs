//! What each kind of source has to provide.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::cache::Attempt;
use super::{Cause, Fault, StoredArtifact};
use crate::api::source::Observed;
use crate::api::{ArtifactStatus, Source};
use crate::rollout::revision::in_full;

/// One source, with all that it takes to reach it. Both calls block.
pub trait Fetcher: Send {
    /// Where nothing has changed, that costs one look and no download.
    fn fetch(&self, attempt: &mut Attempt) -> Result<Fetched, Fault>;

    /// The newest revision, with no download where the kind allows that.
    fn resolve(&self, attempt: &mut Attempt) -> Result<String, Fault> {
        Ok(self.fetch(attempt)?.stored.status.revision.clone())
    }
}

/// Which revision a fetcher is for.
#[derive(Clone, PartialEq)]
pub enum Wanted {
    Newest,
    /// Only the name of the newest.
    Name,
    /// The one in the status, made as the status says that it was, from the cache alone.
    Cached(ArtifactStatus),
    /// The same from the server, if that still has it.
    Stored(ArtifactStatus),
    /// An earlier one, under the present spec. The source stays at its own.
    Earlier(ArtifactStatus),
}

/// A good revision.
#[derive(Clone)]
pub struct Fetched {
    pub stored: Arc<StoredArtifact>,
    pub observed: Observed,
    /// Who signed it, if that was checked.
    pub signers: Option<String>,
}

impl Wanted {
    /// Any revision of `source`, which must have had one.
    pub fn earlier(source: &Source, revision: &str) -> Result<Self, Fault> {
        let revision = in_full(revision).map_err(|why| Cause::Content.because(why))?;
        let newest = source.status.artifact.clone();
        let newest =
            newest.ok_or_else(|| Cause::Fetch.because("the source has no revision yet"))?;
        Ok(Self::Earlier(ArtifactStatus { revision, ..newest }))
    }

    /// The revision in the status has passed `spec.verify` already. A pin can name any other.
    pub(super) fn is_verified(&self) -> bool {
        matches!(self, Self::Newest | Self::Earlier(_))
    }
    /// The artifact, where it is not the newest.
    pub fn pinned(&self) -> Option<&ArtifactStatus> {
        match self {
            Self::Newest | Self::Name => None,
            Self::Cached(artifact) | Self::Stored(artifact) | Self::Earlier(artifact) => {
                Some(artifact)
            }
        }
    }

    /// For a kind whose server has only the newest.
    pub(super) fn require(&self, is_it: impl FnOnce(&ArtifactStatus) -> bool) -> Result<(), Fault> {
        match self.pinned().is_none_or(is_it) {
            true => Ok(()),
            false => Err(Cause::Content.because("what it was made from has changed since")),
        }
    }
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
