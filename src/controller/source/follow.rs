//! Sources whose status another controller writes: holdfast takes the artifact that it announces.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::fault::{Cause, Fault};
use super::poll::Reach;
use super::server::ArtifactStorage;
use super::{Snapshot, SourceKey, Sources, Unavailable, blocking, describe};
use crate::api::git_repository::ArtifactStatus;
use crate::api::kustomization::SourceKind;
use crate::api::{GitRepository, Kind, Object};
use crate::artifact;
use crate::cluster::{Cache, Filter, Resource};
use crate::controller::queue::Priority;
use crate::git::Deadline;

pub const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a source is read while its kind cannot be watched, as when its CRD is yet to come.
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(10);

pub fn resource(kind: SourceKind) -> Resource {
    let (kind, plural) = match kind {
        SourceKind::GitRepository => (GitRepository::KIND, GitRepository::PLURAL),
        SourceKind::OciRepository => ("OCIRepository", "ocirepositories"),
        SourceKind::Bucket => ("Bucket", "buckets"),
        SourceKind::ExternalArtifact => ("ExternalArtifact", "externalartifacts"),
    };
    Resource::namespaced(GitRepository::GROUP, GitRepository::VERSION, kind, plural)
}

pub fn announced(source: &Value) -> Option<ArtifactStatus> {
    ArtifactStatus::deserialize(&source["status"]["artifact"]).ok()
}

impl Sources {
    /// A GitRepository of source-controller's, or of another shard's.
    pub(super) async fn follow_repository(
        &self,
        key: &SourceKey,
        repository: &Arc<Object<GitRepository>>,
        cancel: &CancellationToken,
    ) -> Option<Duration> {
        let artifact = self.wanted(key, repository.status.artifact.clone())?;
        let snapshot = match ArtifactStorage::is_unserved(&artifact.url) {
            true => self
                .restore(key, repository, Reach::Server, cancel)
                .await
                .map(|it| it.snapshot.clone()),
            false => self.download(artifact, cancel).await,
        };
        self.settle(key, snapshot)
    }

    /// An OCIRepository, Bucket or ExternalArtifact.
    pub(super) async fn follow_other(
        &self,
        key: &SourceKey,
        cancel: &CancellationToken,
    ) -> Option<Duration> {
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
                    return self.settle(key, self.download(artifact, cancel).await).or(again);
                }
            }
            Err(error) if error.is_transient() => {}
            Err(error) => self.answers.set(
                key,
                Err(Unavailable::Failed(format!("cannot read {}: {error}", describe(key)))),
            ),
        }
        again
    }

    fn watch(&self, kind: SourceKind) -> Arc<Cache<Option<ArtifactStatus>>> {
        let start = || {
            let decode = |source: &Value| Some(announced(source));
            let cache =
                Cache::start(&self.context.client, &resource(kind), Filter::default(), decode);
            let queue = self.queue.clone();
            cache.on_change(move |name, old, new| {
                if old != new {
                    queue.wake(&SourceKey { kind, name: name.clone() }, Priority::Urgent);
                }
            });
            Arc::new(cache)
        };
        self.others.lock().entry(kind).or_insert_with(start).clone()
    }

    /// Notes what the status announces, and returns it if it is asked for and not here yet.
    fn wanted(&self, key: &SourceKey, artifact: Option<ArtifactStatus>) -> Option<ArtifactStatus> {
        let before =
            self.with_state(key, |state| std::mem::replace(&mut state.announced, artifact.clone()));
        let Some(artifact) = artifact else {
            let message = format!("{} has no artifact yet", describe(key));
            self.answers.set(key, Err(Unavailable::Failed(message)));
            return None;
        };
        let is_same = |other: &ArtifactStatus| {
            (&other.revision, &other.digest) == (&artifact.revision, &artifact.digest)
        };
        if !before.as_ref().is_some_and(is_same) {
            self.with_state(key, |state| state.failures = 0);
            self.answers.set(key, Err(Unavailable::Pending));
        }
        (self.answers.is_wanted(key) && self.answers.snapshot(key).is_none()).then_some(artifact)
    }

    async fn download(
        &self,
        artifact: ArtifactStatus,
        cancel: &CancellationToken,
    ) -> Result<Arc<Snapshot>, Fault> {
        let deadline = Deadline::after(DOWNLOAD_TIMEOUT).or_when(cancel.clone());
        let folder = self.context.cache_dir.clone();
        blocking(move || {
            let files = artifact::download(&artifact.url, &artifact.digest, &folder, &deadline)?;
            Ok(Snapshot::new(artifact, files, None))
        })
        .await
    }

    /// A failure goes to the Kustomizations, since the source's status is not ours to write.
    fn settle(&self, key: &SourceKey, snapshot: Result<Arc<Snapshot>, Fault>) -> Option<Duration> {
        match snapshot {
            Ok(snapshot) => self.answers.set(key, Ok(snapshot)),
            Err(fault) if fault.cause == Cause::Postponed => {}
            Err(Fault { message, .. }) => {
                let message = format!("cannot get the artifact of {}: {message}", describe(key));
                self.answers.set(key, Err(Unavailable::Failed(message)));
                return Some(self.back_off(key));
            }
        }
        None
    }
}
