//! Sources whose status another controller writes: holdfast takes the artifact that it announces.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::poll::Reach;
use super::{AFTER_FAULT, Sources};
use crate::api::git_repository::ArtifactStatus;
use crate::api::kustomization::SourceKind;
use crate::api::{GitRepository, Object};
use crate::cluster::{Cache, Filter};
use crate::controller::runtime::{Next, Priority};
use crate::net::Deadline;
use crate::source::{
    Announced, ArtifactStorage, Cause, Fault, Fetcher, SourceRef, StoredArtifact, Unavailable,
    announced, blocking, resource,
};

/// How often a source is read while its kind cannot be watched, as when its CRD is yet to come.
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(10);

impl Sources {
    /// A GitRepository of source-controller's, or of another shard's.
    pub(super) async fn follow_repository(
        &self,
        key: &SourceRef,
        repository: &Arc<Object<GitRepository>>,
        cancel: &CancellationToken,
    ) -> Next {
        let Some(artifact) = self.wanted(key, repository.status.artifact.clone()) else {
            return Next::default();
        };
        let stored = match ArtifactStorage::is_unserved(&artifact.url) {
            true => self
                .restore(key, repository, Reach::Server, cancel)
                .await
                .map(|it| it.stored.clone()),
            false => self.download(artifact, cancel).await,
        };
        self.settle(key, stored)
    }

    /// An OCIRepository, Bucket or ExternalArtifact.
    pub(super) async fn follow_other(&self, key: &SourceRef, cancel: &CancellationToken) -> Next {
        let watched = self.watch(key.kind);
        let (source, again) = match watched.health().await {
            Ok(()) => (Ok(watched.get(&key.name).map(|it| (*it).clone())), None),
            Err(_) => {
                let source = self.context.client.get(&resource(key.kind).named(&key.name)).await;
                (source.map(|found| found.as_ref().map(announced)), Some(UNWATCHED_INTERVAL))
            }
        };
        match source {
            Ok(None) => self.forget(key),
            Ok(Some(artifact)) => {
                if let Some(artifact) = self.wanted(key, artifact) {
                    return self.settle(key, self.download(artifact, cancel).await).or_after(again);
                }
            }
            Err(error) if error.is_transient() => {}
            Err(error) => self
                .answers
                .set(key, Err(Unavailable::Failed(format!("cannot read {key}: {error}")))),
        }
        Next::after(again)
    }

    pub(super) fn watch(&self, kind: SourceKind) -> Arc<Cache<Option<ArtifactStatus>>> {
        let start = || {
            let decode = |source: &Value| Some(announced(source));
            let cache =
                Cache::start(&self.context.client, &resource(kind), Filter::default(), decode);
            let queue = self.queue.clone();
            cache.on_change(move |name, old, new| {
                if old != new {
                    queue.wake(&SourceRef { kind, name: name.clone() }, Priority::Urgent);
                }
            });
            Arc::new(cache)
        };
        self.others.lock().entry(kind).or_insert_with(start).clone()
    }

    /// Notes what the status announces, and returns it if it is asked for and not here yet.
    fn wanted(&self, key: &SourceRef, artifact: Option<ArtifactStatus>) -> Option<ArtifactStatus> {
        let before =
            self.with_state(key, |state| std::mem::replace(&mut state.announced, artifact.clone()));
        let Some(artifact) = artifact else {
            let message = format!("{key} has no artifact yet");
            self.answers.set(key, Err(Unavailable::Failed(message)));
            return None;
        };
        let is_same = |other: &ArtifactStatus| {
            (&other.revision, &other.digest) == (&artifact.revision, &artifact.digest)
        };
        if !before.as_ref().is_some_and(is_same) {
            self.answers.set(key, Err(Unavailable::Pending));
        }
        (self.answers.is_wanted(key) && self.answers.stored(key).is_none()).then_some(artifact)
    }

    async fn download(
        &self,
        artifact: ArtifactStatus,
        cancel: &CancellationToken,
    ) -> Result<Arc<StoredArtifact>, Fault> {
        let deadline = Deadline::after(Announced::TIMEOUT).or_when(cancel.clone());
        let mut fetcher = Announced { status: artifact, folder: self.context.cache_dir.clone() };
        blocking(move || fetcher.fetch(&deadline)).await
    }

    /// A failure goes to the Kustomizations, since the source's status is not ours to write.
    fn settle(&self, key: &SourceRef, stored: Result<Arc<StoredArtifact>, Fault>) -> Next {
        match stored {
            Ok(stored) => self.answers.set(key, Ok(stored)),
            Err(fault) if fault.cause == Cause::Postponed => {}
            Err(Fault { message, .. }) => {
                let message = format!("cannot get the artifact of {key}: {message}");
                self.answers.set(key, Err(Unavailable::Failed(message)));
                return Next::retry(AFTER_FAULT);
            }
        }
        Next::default()
    }
}
