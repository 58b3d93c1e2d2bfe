//! Sources whose status another controller writes: holdfast takes the artifact that it announces.

use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::poll::Outcome;
use super::restore::Reach;
use super::{AFTER_FAULT, Sources};
use crate::api::{ArtifactStatus, Source};
use crate::controller::runtime::Next;
use crate::net::Deadline;
use crate::source::{Announced, Cause, Fault, SourceRef, Unavailable};

impl Sources {
    /// That controller is one of Flux's, another shard, or whatever makes an ExternalArtifact.
    pub(super) async fn follow(
        &self,
        key: &SourceRef,
        source: &Arc<Source>,
        cancel: &CancellationToken,
    ) -> Next {
        let Some(artifact) = self.wanted(key, source.status.artifact.clone()) else {
            return Next::default();
        };
        let fetched = match self.shared.storage.is_elsewhere(&artifact.url) {
            true => self.download(source, artifact, cancel).await,
            false => self.restore(key, source, Reach::Server, cancel).await,
        };
        self.settle(key, fetched)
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

    pub(super) async fn download(
        &self,
        source: &Arc<Source>,
        artifact: ArtifactStatus,
        cancel: &CancellationToken,
    ) -> Outcome {
        let deadline = Deadline::after(Announced::TIMEOUT).or_when(cancel.clone());
        self.run_fetcher(source, Box::new(Announced(artifact)), Instant::now(), deadline).await
    }

    /// A failure goes to the Kustomizations, since the source's status is not ours to write.
    fn settle(&self, key: &SourceRef, fetched: Outcome) -> Next {
        match fetched {
            Ok(fetched) => self.answers.set(key, Ok(fetched.stored)),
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
