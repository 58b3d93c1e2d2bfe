//! Sources: which revision each one is at, and its files.
//!
//! holdfast polls a GitRepository and writes its status (`poll`), unless another controller does.
//! Then, and for the other kinds, it takes what the status announces (`follow`).

mod answers;
mod follow;
mod metrics;
mod newest;
mod poll;
mod server;
mod status;
mod webhook;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use answers::Answers;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;

use super::Context;
use super::metrics::Subject;
use super::runtime::{self, Next, Priority, Queue, Reconciler};
use crate::api::git_repository::ArtifactStatus;
use crate::api::kustomization::SourceKind;
use crate::api::{GitRepository, Object};
use crate::changeset::Pause;
use crate::cluster::lease::{OtherController, SOURCE_CONTROLLER};
use crate::cluster::store::{Store, was_edited};
use crate::cluster::{Backoff, Cache, Error, Filter};
use crate::manifest::NamespacedName;
use crate::source::git::{self, GitCache};
use crate::source::{Artifact, ArtifactStorage, SourceRef, Unavailable, resource};

/// Polls wait on the network, and the queue lets a slow one go on without its worker.
const WORKERS: usize = 64;
const AFTER_FAULT: Backoff =
    Backoff::Doubling { first: Duration::from_millis(400), longest: Duration::from_secs(60) };

/// What is kept of a source from one reconcile to the next.
#[derive(Default)]
struct State {
    cache: Option<(String, Arc<Mutex<GitCache>>)>,
    /// Ends the fetch under way.
    cancel: CancellationToken,
    polls: newest::Polls,
    /// The artifact that was last seen in a status which another controller writes.
    announced: Option<ArtifactStatus>,
}

pub struct Sources {
    context: Arc<Context>,
    repositories: Store<GitRepository>,
    /// The kinds that only Flux serves. Each is watched from when a Kustomization first names it.
    others: Mutex<HashMap<SourceKind, Arc<Cache<Option<ArtifactStatus>>>>>,
    source_controller: OnceCell<OtherController>,
    queue: Arc<Queue<SourceRef>>,
    answers: Answers,
    states: Mutex<HashMap<SourceRef, State>>,
    storage: Arc<ArtifactStorage>,
    /// Tells of the end of each reconcile.
    reconciled: Notify,
}

impl Sources {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        let queue = Arc::<Queue<SourceRef>>::default();
        Arc::new(Self {
            repositories: Store::start(&context.client, Filter::default()),
            others: Mutex::default(),
            source_controller: OnceCell::new(),
            answers: Answers::new(queue.clone()),
            states: Mutex::default(),
            storage: Arc::default(),
            reconciled: Notify::new(),
            queue,
            context,
        })
    }

    /// The last good revision, also while the source is paused or its polls fail.
    pub fn artifact(&self, key: &SourceRef) -> Result<Arc<Artifact>, Unavailable> {
        self.answers.ask(key, None).map(|stored| stored.artifact.clone())
    }

    /// Calls `listener`, which must not block, whenever [`Sources::artifact`] has a new answer.
    pub fn on_change(&self, listener: impl Fn(&SourceRef) + Send + Sync + 'static) {
        self.answers.on_change(listener);
    }

    /// Runs the source controllers until dropped.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        // Each source holds a file open, and a shell's usual limit is 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "the limit of open files was not raised");
        }
        let _artifacts = server::serve(&self.storage, &self.context.options).await?;
        let _webhook = self.take_webhooks().await?;
        let shard = self.context.options.shard().map(|shard| shard.text.as_str());
        let source_controller = self
            .source_controller
            .get_or_init(|| {
                OtherController::observe_flux(&self.context.client, SOURCE_CONTROLLER, shard)
            })
            .await;
        self.repositories.synced().await;
        git::sweep(&self.context.cache_dir, self.repositories.all().iter().map(|it| &*it.meta.uid));
        let sources = Arc::downgrade(&self);
        self.repositories.on_change(move |name, old, new| {
            sources.upgrade().inspect(|sources| sources.notice(name, old, new));
        });
        self.context.metrics.measure(&self);
        let work =
            runtime::run(self.clone(), self.queue.clone(), WORKERS, self.context.metrics.clone());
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
                self.interrupt(&SourceRef::git(repository.meta.key()));
            }
        }
    }

    fn notice(
        &self,
        name: &NamespacedName,
        old: Option<&Object<GitRepository>>,
        new: Option<&Object<GitRepository>>,
    ) {
        let key = SourceRef::git(name.clone());
        let settings = |object: &Object<GitRepository>| {
            (object.meta.generation, object.meta.is_terminating(), Pause::of(&object.meta))
        };
        let announces = |new: &Object<GitRepository>| {
            !self.polls(new) && old.is_some_and(|old| old.status.artifact != new.status.artifact)
        };
        if old.map(settings) != new.map(settings) {
            self.interrupt(&key);
        } else if was_edited(old, new) || new.is_some_and(announces) {
            self.queue.wake(&key, Priority::Urgent);
        }
    }

    /// Starts over, so that a fixed URL need not wait for the old one to time out.
    fn interrupt(&self, key: &SourceRef) {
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

    async fn advance_source(
        &self,
        key: &SourceRef,
        cancel: &CancellationToken,
    ) -> Result<Next, Error> {
        if key.kind != SourceKind::GitRepository {
            return Ok(self.follow_other(key, cancel).await);
        }
        let Some(repository) = self.repositories.get(&key.name) else {
            self.forget(key);
            return Ok(Next::default());
        };
        let settling =
            repository.settling_its_pause().filter(|_| self.context.is_mine(&repository.meta));
        let repository = self.repositories.amend(repository, settling).await?;
        if !self.polls(&repository) {
            return Ok(self.follow_repository(key, &repository, cancel).await);
        }
        self.with_state(key, |state| state.announced = None);
        self.poll(key, repository, cancel).await
    }

    fn with_state<T>(&self, key: &SourceRef, change: impl FnOnce(&mut State) -> T) -> T {
        change(self.states.lock().entry(key.clone()).or_default())
    }

    /// Drops a source that is gone. What was applied from it stays.
    fn forget(&self, key: &SourceRef) {
        if let Some((uid, _)) = self.states.lock().remove(key).and_then(|state| state.cache) {
            git::discard(&self.context.cache_dir, &uid);
            self.storage.clear(&key.name);
        }
        self.answers.withdraw(key, format!("{key} does not exist"));
    }
}

impl Reconciler for Sources {
    type Key = SourceRef;

    fn subject(key: &SourceRef) -> Subject {
        Subject::new(&resource(key.kind).kind, &key.name)
    }

    fn is_mine(&self, key: &SourceRef) -> bool {
        key.kind == SourceKind::GitRepository
            && self.context.mine(&self.repositories, &key.name).is_some()
    }

    async fn reconcile(self: Arc<Self>, key: SourceRef) -> Result<Next, Error> {
        let cancel = CancellationToken::new();
        self.with_state(&key, |state| {
            state.cancel = cancel.clone();
            state.polls.begin();
        });
        let _ends_with_this = cancel.clone().drop_guard();
        let next = self.advance_source(&key, &cancel).await;
        self.reconciled.notify_waiters();
        next
    }
}
