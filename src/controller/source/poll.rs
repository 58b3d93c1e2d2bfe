//! The reconcile of a source that holdfast polls itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::inputs::Cached;
use super::restore::Reach;
use super::{AFTER_FAULT, Sources, status};
use crate::api::Commit;
use crate::api::source::Status;
use crate::api::{Conditions, REQUESTED_AT, Source, SourceKind};
use crate::cluster;
use crate::cluster::events::{Details, Event};
use crate::controller::runtime::Next;
use crate::install::NAME;
use crate::manifest::NamespacedName;
use crate::net::Deadline;
use crate::source::{
    self, Cause, DEFAULT_TIMEOUT, Fault, Fetched, Fetcher, SourceCache, SourceRef, Unavailable,
    Wanted, blocking,
};

pub type Outcome = Result<Fetched, Fault>;

impl Sources {
    /// Returns when the next poll is due.
    pub(super) async fn poll(
        &self,
        key: &SourceRef,
        source: Arc<Source>,
        cancel: &CancellationToken,
    ) -> Result<Next, cluster::Error> {
        let store = self.stores.of(key.kind);
        if source.meta.is_terminating() {
            store.remove_finalizer(&source).await?;
            self.forget(key);
            return Ok(Next::default());
        }
        if source.is_static() {
            // The flux CLI waits for ever on the status that the schema gives a new object.
            store.write_status(&source, &Status::default()).await?;
            self.answers.set(
                key,
                Err(Unavailable::Failed(format!("{key} is of the type oci, and has no artifact"))),
            );
            return Ok(Next::default());
        }
        let source = if key.kind == SourceKind::ExternalArtifact {
            source
        } else {
            store.add_finalizer(&source).await?
        };
        if let Some(pause) = self.pause_of(&source) {
            return Ok(self
                .keep_revision(key, &source, "it is paused", cancel)
                .await?
                .or_at(pause.until));
        }
        // After a restart, Kustomizations need not wait for the server. holdfast's own does: the
        // stored revision may be what broke the installation, and has since been reverted.
        if self.answers.stored(key).is_none()
            && key.name != NamespacedName::new(&self.context.home_namespace, NAME)
            && let Ok(fetched) = self.restore(key, &source, Reach::Cache, cancel).await
        {
            self.answers.set(key, Ok(fetched.stored));
        }
        let (interval, outcome) = match source::check(&source) {
            Ok(timing) => {
                let since = self.recent_enough(key, &source, timing.interval);
                (
                    Some(timing.interval),
                    self.fetch(key, &source, Wanted::Newest, since, cancel).await,
                )
            }
            Err(fault) => (None, Err(fault)),
        };
        if cancel.is_cancelled() || outcome.as_ref().is_err_and(|it| it.cause == Cause::Postponed) {
            return Ok(Next::after(interval));
        }
        let asked = self
            .cache(key, &source)
            .try_lock()
            .and_then(|cache| cache.asked())
            .filter(|_| outcome.is_ok());
        let written = self.report(key, &source, &outcome).await?;
        // Those who share an answer count their intervals from it, and so go on sharing.
        let wait = interval.map(|interval| {
            interval
                .saturating_sub(asked.map_or(Duration::ZERO, |it| it.elapsed()).min(interval / 2))
        });
        self.with_state(key, |state| {
            state.polls.end(&source, outcome.is_ok(), asked);
            state.due = wait.and_then(|wait| Instant::now().checked_add(wait));
        });
        let Err(fault) = outcome else { return Ok(Next::after(wait)) };
        self.reconciled.notify_waiters();
        let next = self.keep_revision(key, &written, &fault.message, cancel).await?;
        Ok(interval.map_or(next, |interval| Next::retry(AFTER_FAULT).or_after(interval)))
    }

    /// Since when an answer that another source got will do. Whoever asks for a poll gets a new one.
    fn recent_enough(&self, key: &SourceRef, source: &Source, interval: Duration) -> Instant {
        let (now, status) = (Instant::now(), &source.status);
        let is_handled = source
            .meta
            .annotation(REQUESTED_AT)
            .is_none_or(|it| Some(it) == status.last_handled_reconcile_at.as_deref());
        let is_routine = is_handled
            && status.conditions.is_true_at(Conditions::READY, source.meta.generation)
            && self.with_state(key, |state| state.due.is_none_or(|due| due <= now));
        now.checked_sub(interval / 2).filter(|_| is_routine).unwrap_or(now)
    }

    pub(super) async fn fetch(
        &self,
        key: &SourceRef,
        source: &Arc<Source>,
        wanted: Wanted,
        since: Instant,
        cancel: &CancellationToken,
    ) -> Outcome {
        let fetcher =
            source::fetcher(source, &Cached { sources: self, reader: Some(key) }, wanted).await?;
        let timeout = source::check(source).map_or(DEFAULT_TIMEOUT, |timing| timing.timeout);
        self.run_fetcher(source, fetcher, since, Deadline::after(timeout).or_when(cancel.clone()))
            .await
    }

    pub(super) async fn run_fetcher(
        &self,
        source: &Arc<Source>,
        fetcher: Box<dyn Fetcher>,
        since: Instant,
        deadline: Deadline,
    ) -> Outcome {
        let (cache, source) = (self.cache(&SourceRef::of(source), source), source.clone());
        blocking(move || {
            cache.lock().attempt(&source, since, &deadline, |attempt| fetcher.fetch(attempt))
        })
        .await
    }

    /// The status comes first, so a restart never goes back behind what was applied.
    async fn report(
        &self,
        key: &SourceRef,
        source: &Arc<Source>,
        outcome: &Outcome,
    ) -> Result<Arc<Source>, cluster::Error> {
        let new = status::after(source, outcome);
        let written = self.stores.of(key.kind).write_status(source, &new).await?;
        if let Ok(fetched) = outcome {
            self.answers.set(key, Ok(fetched.stored.clone()));
        }
        let (events, fault) = (&self.context.events, outcome.as_ref().err());
        let commit = outcome
            .as_ref()
            .ok()
            .and_then(|it| Commit::in_metadata(it.stored.status.metadata.as_ref()));
        let details = Details { commit, ..Details::default() };
        if let Some(event) = status::event(source, &new, fault) {
            events.publish_with(&written, event, &details).await;
        } else if let Some(Fault { cause, message }) = fault {
            events.repeat(
                &written,
                &Event::warning(cause.reason(source.kind), message.clone()),
                &details,
                false,
            );
        }
        Ok(written)
    }

    pub(super) fn cache(&self, key: &SourceRef, source: &Source) -> Arc<Mutex<SourceCache>> {
        let uid = &source.meta.uid;
        self.with_state(key, |state| {
            if let Some((replaced, _)) = state.cache.take_if(|(owner, _)| owner != uid) {
                self.shared.discard(&replaced);
            }
            let new = || {
                (uid.clone(), Arc::new(Mutex::new(SourceCache::new(source, self.shared.clone()))))
            };
            state.cache.get_or_insert_with(new).1.clone()
        })
    }
}
