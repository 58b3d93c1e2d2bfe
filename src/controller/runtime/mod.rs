//! What the controllers of all kinds share: a queue, a span and a timing for each reconcile, and
//! retries with jitter. Status and finalizers are written through [`crate::cluster::store`].

mod queue;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use futures::FutureExt;
use parking_lot::Mutex;
pub use queue::{Priority, Queue};
use tracing::Instrument;

use super::metrics::{Metrics, Subject};
use crate::cluster::{Backoff, Error};

/// For a failure that may pass by itself.
pub const SOON: Backoff =
    Backoff::Doubling { first: Duration::from_millis(200), longest: Duration::from_secs(15) };
const AFTER_REFUSAL: Backoff =
    Backoff::Doubling { first: Duration::from_secs(2), longest: Duration::from_secs(60) };

pub trait Reconciler: Send + Sync + 'static {
    type Key: Clone + Eq + Hash + Send + Sync + 'static;

    /// Names the object in logs and metrics.
    fn subject(key: &Self::Key) -> Subject;
    /// Whether the object exists and is this shard's. If not, its series end.
    fn is_mine(&self, key: &Self::Key) -> bool;
    /// An error is one that no status tells. It is logged, and tried again.
    fn reconcile(
        self: Arc<Self>,
        key: Self::Key,
    ) -> impl Future<Output = Result<Next, Error>> + Send;
}

/// When to reconcile again, unless something wakes the object sooner. The default is never.
#[derive(Clone, Copy, Default)]
pub struct Next {
    /// Its delay grows for as long as each reconcile asks for one.
    retry: Option<Backoff>,
    due: Option<Duration>,
}

impl Next {
    pub fn after(due: impl Into<Option<Duration>>) -> Self {
        Self { retry: None, due: due.into() }
    }

    pub fn at(time: Option<DateTime<Utc>>) -> Self {
        Self::default().or_at(time)
    }

    pub fn retry(backoff: Backoff) -> Self {
        Self { retry: Some(backoff), due: None }
    }

    pub fn after_error(error: &Error) -> Self {
        Self::retry(if error.is_transient() { SOON } else { AFTER_REFUSAL })
    }

    /// Whichever comes first.
    pub fn or_after(self, due: impl Into<Option<Duration>>) -> Self {
        Self { due: self.due.into_iter().chain(due.into()).min(), ..self }
    }

    pub fn or_at(self, time: Option<DateTime<Utc>>) -> Self {
        self.or_after(time.map(|time| (time - Utc::now()).to_std().unwrap_or_default()))
    }
}

struct Runtime<R: Reconciler> {
    reconciler: Arc<R>,
    metrics: Arc<Metrics>,
    /// How many retries in a row each object has had.
    retries: Mutex<HashMap<R::Key, u32>>,
}

/// Works the queue until this future is dropped.
pub async fn run<R: Reconciler>(
    reconciler: Arc<R>,
    queue: Arc<Queue<R::Key>>,
    workers: usize,
    metrics: Arc<Metrics>,
) {
    let runtime = Arc::new(Runtime { reconciler, metrics, retries: Mutex::default() });
    let work = |key| {
        let subject = R::subject(&key);
        let span = subject.span();
        runtime.clone().reconcile(key, subject).instrument(span).boxed()
    };
    queue.run(workers, work).await;
}

impl<R: Reconciler> Runtime<R> {
    async fn reconcile(self: Arc<Self>, key: R::Key, subject: Subject) -> Option<Duration> {
        let began = Instant::now();
        let next = self.reconciler.clone().reconcile(key.clone()).await.unwrap_or_else(|error| {
            if !error.is_conflict() && !error.is_not_found() {
                tracing::warn!(object = %subject, %error, "the reconcile failed, and is tried again");
            }
            Next::after_error(&error)
        });
        self.metrics.reconciled(&subject, self.reconciler.is_mine(&key).then(|| began.elapsed()));
        let mut retries = self.retries.lock();
        let earlier = retries.remove(&key).unwrap_or(0);
        if let Some(Backoff::Doubling { .. }) = next.retry {
            retries.insert(key, earlier.saturating_add(1));
        }
        let delay = next.or_after(next.retry.map(|backoff| backoff.delay(earlier))).due;
        tracing::debug!(object = %subject, next = ?delay, "reconciled");
        delay
    }
}
