//! Sources: which revision each one is at, and its files.
//!
//! holdfast polls a GitRepository and writes its status (`poll`), unless another controller does.
//! Then, and for the other kinds, it takes what the status announces (`follow`).

mod answers;
mod fault;
mod follow;
mod login;
mod metrics;
mod once;
mod poll;
mod recipe;
mod server;
mod settings;
mod status;
mod webhook;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use answers::Answers;
use chrono::{DateTime, Utc};
use futures::FutureExt;
pub use once::{check, fetch, fetch_unborn};
use parking_lot::Mutex;
use server::ArtifactStorage;
use tokio::sync::{OnceCell, oneshot};
use tokio_util::sync::CancellationToken;
use worker::Worker;

use super::Context;
use super::queue::{Priority, Queue};
use super::store::{Store, was_edited};
use crate::api::git_repository::ArtifactStatus;
use crate::api::kustomization::SourceKind;
use crate::api::{GitRepository, Object};
use crate::changeset::Pause;
use crate::cluster::lease::{OtherController, SOURCE_CONTROLLER};
use crate::cluster::{Cache, Filter};
use crate::git::Files;
use crate::manifest::NamespacedName;
use crate::tree::Tree;

/// Polls wait on the network, and the queue lets a slow one go on without its worker.
const WORKERS: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceKey {
    pub kind: SourceKind,
    pub name: NamespacedName,
}

impl SourceKey {
    fn git(name: NamespacedName) -> Self {
        Self { kind: SourceKind::GitRepository, name }
    }
}

/// The files of one revision.
pub struct Snapshot {
    pub revision: String,
    pub origin_revision: Option<String>,
    pub digest: String,
    /// When it was committed, or else when its artifact was made.
    pub committed: DateTime<Utc>,
    pub tree: Arc<dyn Tree>,
    files: Files,
    artifact: ArtifactStatus,
}

impl Snapshot {
    fn new(artifact: ArtifactStatus, files: Files, committed: Option<DateTime<Utc>>) -> Arc<Self> {
        let origin =
            artifact.metadata.as_ref().and_then(|all| all.get("org.opencontainers.image.revision"));
        Arc::new(Self {
            revision: artifact.revision.clone(),
            origin_revision: origin.cloned(),
            digest: artifact.digest.clone(),
            committed: committed.unwrap_or(artifact.last_update_time),
            tree: Arc::new(files.clone()),
            files,
            artifact,
        })
    }
}

/// By identity: a revision that was fetched again replaces a copy that may be damaged.
impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unavailable {
    /// Not known yet. A change follows.
    Pending,
    Failed(String),
}

/// What is kept of a source from one reconcile to the next.
#[derive(Default)]
struct State {
    worker: Option<(String, Arc<Mutex<Worker>>)>,
    /// Ends the fetch under way.
    cancel: CancellationToken,
    failures: u32,
    /// The artifact that was last seen in a status which another controller writes.
    announced: Option<ArtifactStatus>,
}

pub struct Sources {
    context: Arc<Context>,
    repositories: Store<GitRepository>,
    /// The kinds that only Flux serves. Each is watched from when a Kustomization first names it.
    others: Mutex<HashMap<SourceKind, Arc<Cache<Option<ArtifactStatus>>>>>,
    source_controller: OnceCell<OtherController>,
    queue: Arc<Queue<SourceKey>>,
    answers: Answers,
    states: Mutex<HashMap<SourceKey, State>>,
    storage: Arc<ArtifactStorage>,
}

impl Sources {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        let queue = Arc::<Queue<SourceKey>>::default();
        Arc::new(Self {
            repositories: Store::start(&context.client, Filter::default()),
            others: Mutex::default(),
            source_controller: OnceCell::new(),
            answers: Answers::new(queue.clone()),
            states: Mutex::default(),
            storage: Arc::default(),
            queue,
            context,
        })
    }

    /// The last good revision, also while the source is paused or its polls fail.
    pub async fn snapshot(&self, key: &SourceKey) -> Result<Arc<Snapshot>, Unavailable> {
        self.answers.ask(key, None)
    }

    /// Calls `listener`, which must not block, whenever [`Sources::snapshot`] has a new answer.
    pub fn on_change(&self, listener: impl Fn(&SourceKey) + Send + Sync + 'static) {
        self.answers.on_change(listener);
    }

    /// Runs the source controllers until dropped.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        // Each source holds a file open, and a shell's usual limit is 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "the limit of open files was not raised");
        }
        let _artifacts = self.storage.serve(&self.context.options).await?;
        let _webhook = self.take_webhooks().await?;
        let source_controller = self
            .source_controller
            .get_or_init(|| OtherController::observe(&self.context.client, SOURCE_CONTROLLER))
            .await;
        self.repositories.synced().await;
        worker::sweep(
            &self.context.cache_dir,
            self.repositories.all().iter().map(|it| &*it.meta.uid),
        );
        let sources = Arc::downgrade(&self);
        self.repositories.on_change(move |name, old, new| {
            sources.upgrade().inspect(|sources| sources.notice(name, old, new));
        });
        self.context.metrics.measure(&self);
        let sources = self.clone();
        let work = self
            .queue
            .clone()
            .run(WORKERS, move |key| sources.clone().reconcile_timed(key).boxed());
        tokio::join!(work, self.watch_source_controller(source_controller));
        Ok(())
    }

    async fn watch_source_controller(&self, source_controller: &OtherController) {
        let mut active = source_controller.subscribe();
        if source_controller.is_active() {
            active.mark_changed();
        }
        while active.changed().await.is_ok() {
            match source_controller.is_active() {
                true => tracing::info!("source-controller holds its Lease: using its artifacts"),
                false => tracing::info!("source-controller has left its Lease: polling Git"),
            }
            for repository in self.repositories.all() {
                self.interrupt(&SourceKey::git(repository.meta.key()));
            }
        }
    }

    fn notice(
        &self,
        name: &NamespacedName,
        old: Option<&Object<GitRepository>>,
        new: Option<&Object<GitRepository>>,
    ) {
        let key = SourceKey::git(name.clone());
        let orders = |object: &Object<GitRepository>| {
            (object.meta.generation, object.meta.is_terminating(), Pause::of(&object.meta))
        };
        let announces = |new: &Object<GitRepository>| {
            !self.polls(new) && old.is_some_and(|old| old.status.artifact != new.status.artifact)
        };
        if old.map(orders) != new.map(orders) {
            self.interrupt(&key);
        } else if was_edited(old, new) || new.is_some_and(announces) {
            self.queue.wake(&key, Priority::Urgent);
        }
    }

    /// Starts over, so that a fixed URL need not wait for the old one to time out.
    fn interrupt(&self, key: &SourceKey) {
        self.states.lock().get(key).inspect(|state| state.cancel.cancel());
        self.queue.wake(key, Priority::Urgent);
    }

    /// Whether this process polls the repository and writes its status.
    fn polls(&self, repository: &Object<GitRepository>) -> bool {
        self.context.is_mine(&repository.meta)
            && self
                .source_controller
                .get()
                .is_some_and(|source_controller| !source_controller.is_active())
    }

    async fn reconcile(self: Arc<Self>, key: SourceKey) -> Option<Duration> {
        let cancel = CancellationToken::new();
        self.with_state(&key, |state| state.cancel = cancel.clone());
        let _ends_with_this = cancel.clone().drop_guard();
        if key.kind != SourceKind::GitRepository {
            return self.follow_other(&key, &cancel).await;
        }
        let Some(repository) = self.repositories.get(&key.name) else {
            self.forget(&key);
            return None;
        };
        if !self.polls(&repository) {
            return self.follow_repository(&key, &repository, &cancel).await;
        }
        self.with_state(&key, |state| state.announced = None);
        self.poll(&key, repository, &cancel).await.unwrap_or_else(|error| {
            tracing::debug!(source = %key.name, %error, "the GitRepository was not updated");
            Some(self.back_off(&key))
        })
    }

    fn with_state<T>(&self, key: &SourceKey, change: impl FnOnce(&mut State) -> T) -> T {
        change(self.states.lock().entry(key.clone()).or_default())
    }

    /// Counts a failure, and tells when to try again.
    fn back_off(&self, key: &SourceKey) -> Duration {
        let failures = self.with_state(key, |state| {
            state.failures = state.failures.saturating_add(1);
            state.failures
        });
        FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures - 1)).min(LONGEST_RETRY)
    }

    /// Drops a source that is gone. What was applied from it stays.
    fn forget(&self, key: &SourceKey) {
        if let Some((uid, _)) = self.states.lock().remove(key).and_then(|state| state.worker) {
            worker::discard(&self.context.cache_dir, &uid);
            self.storage.clear(&key.name);
        }
        self.answers.withdraw(key, format!("{} does not exist", describe(key)));
    }
}

fn describe(key: &SourceKey) -> String {
    format!("{} {}", follow::resource(key.kind).kind, key.name)
}

/// Runs `work` on a thread of its own. Silent servers could fill a shared pool.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, fault::Fault> + Send + 'static,
) -> Result<T, fault::Fault> {
    let (sender, result) = oneshot::channel();
    let failed = |error: &dyn std::error::Error| {
        fault::Cause::Storage.because(format!("the fetch did not run: {error}"))
    };
    let thread = std::thread::Builder::new().name("source".into());
    thread.spawn(move || drop(sender.send(work()))).map_err(|error| failed(&error))?;
    result.await.map_err(|error| failed(&error))?
}
