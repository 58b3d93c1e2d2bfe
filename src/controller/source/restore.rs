//! The revision in the status, while no poll gives a newer one.

use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::poll::Outcome;
use super::{AFTER_FAULT, Sources, status};
use crate::api::Source;
use crate::cluster;
use crate::controller::runtime::Next;
use crate::source::{Cause, Fault, SourceRef, Unavailable, Wanted};

/// Where the revision in a status may be had from.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Cache,
    Server,
}

impl Sources {
    /// Goes on giving out the revision in the status. Returns when to try again, if it cannot.
    pub(super) async fn keep_revision(
        &self,
        key: &SourceRef,
        source: &Arc<Source>,
        why: &str,
        cancel: &CancellationToken,
    ) -> Result<Next, cluster::Error> {
        let fail = |message| self.answers.set(key, Err(Unavailable::Failed(message)));
        let (mut retry, mut restored) = (Next::default(), None);
        match &source.status.artifact {
            None => fail(format!("{key} has no revision yet: {why}")),
            Some(artifact) => match self.restore(key, source, Reach::Server, cancel).await {
                Ok(fetched) => self.answers.set(key, Ok(restored.insert(fetched).stored.clone())),
                Err(fault) if fault.cause == Cause::Postponed => {}
                Err(Fault { cause, message }) => {
                    let is_held = || {
                        self.answers
                            .stored(key)
                            .is_some_and(|it| it.status.revision == artifact.revision)
                    };
                    // The controller that was there before may still serve it.
                    if !is_held() && self.shared.storage.is_elsewhere(&artifact.url) {
                        let downloaded = self.download(source, artifact.clone(), cancel).await;
                        downloaded
                            .into_iter()
                            .for_each(|fetched| self.answers.set(key, Ok(fetched.stored)));
                    }
                    if !is_held() {
                        fail(format!("{key} cannot get {} again: {message}", artifact.revision));
                    }
                    if cause != Cause::Content {
                        retry = Next::retry(AFTER_FAULT);
                    }
                }
            },
        }
        if self.polls(source) {
            self.stores
                .of(key.kind)
                .write_status(source, &status::kept(source, restored.as_ref()))
                .await?;
        }
        Ok(retry)
    }

    /// The revision in the status, made as the status says that it was.
    pub(super) async fn restore(
        &self,
        key: &SourceRef,
        source: &Arc<Source>,
        reach: Reach,
        cancel: &CancellationToken,
    ) -> Outcome {
        let artifact = source
            .status
            .artifact
            .clone()
            .ok_or_else(|| Cause::Fetch.because("it has no revision"))?;
        let held = self.cache(key, source).lock().fetched();
        if let Some(fetched) = held.filter(|fetched| fetched.stored.status == artifact) {
            return Ok(fetched);
        }
        let fetch = |wanted| self.fetch(key, source, wanted, Instant::now(), cancel);
        match fetch(Wanted::Cached(artifact.clone())).await {
            Err(_) if reach == Reach::Server => fetch(Wanted::Stored(artifact)).await,
            outcome => outcome,
        }
    }
}
