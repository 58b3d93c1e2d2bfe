//! Sources: which revision each one is at, and its files.
//!
//! holdfast polls a source and writes its status (`poll`), unless another controller does. Then it
//! takes what the status announces (`follow`). An ExternalArtifact is polled like any source, once
//! `generator` has created it.

mod answers;
mod earlier;
mod follow;
mod generator;
mod inputs;
mod metrics;
mod newest;
mod poll;
mod restore;
mod server;
mod status;
mod stores;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use answers::Answers;
use chrono::{DateTime, Utc};
use generator::Generators;
use parking_lot::Mutex;
use stores::Stores;
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;

use super::Context;
use super::metrics::Subject;
use super::references::References;
use super::runtime::{self, Next, Priority, Queue, Reconciler};
use crate::api::{ArtifactStatus, Conditions, Source, SourceKind};
use crate::changeset::Pause;
use crate::cluster::events::Event;
use crate::cluster::lease::{OtherController, SOURCE_CONTROLLER, SOURCE_WATCHER};
use crate::cluster::store::{Objects, was_edited};
use crate::cluster::{Backoff, Error, Resource};
use crate::source::{self, Artifact, Shared, SourceCache, SourceRef, Unavailable};

/// Polls wait on the network, and the queue lets a slow one go on without its worker.
const WORKERS: usize = 64;
const AFTER_FAULT: Backoff =
    Backoff::Doubling { first: Duration::from_millis(400), longest: Duration::from_secs(60) };
/// How often a source is read whose kind may not be watched.
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(10);

/// What is kept of a source from one reconcile to the next.
#[derive(Default)]
struct State {
    /// With the UID that it belongs to.
    cache: Option<(String, Arc<Mutex<SourceCache>>)>,
    /// Ends the fetch under way.
    cancel: CancellationToken,
    polls: newest::Polls,
    earlier: earlier::Turn,
    /// When its interval ends. A poll before then was asked for.
    due: Option<Instant>,
    /// The artifact that was last seen in a status which another controller writes.
    announced: Option<ArtifactStatus>,
}

/// Those of Flux's controllers that holdfast stands by for.
struct Flux {
    source_controller: OtherController,
    source_watcher: OtherController,
}

pub struct Sources {
    context: Arc<Context>,
    stores: Stores,
    accounts: References,
    flux: OnceCell<Flux>,
    queue: Arc<Queue<SourceRef>>,
    answers: Answers,
    states: Mutex<HashMap<SourceRef, State>>,
    shared: Arc<Shared>,
    /// Tells of the end of each reconcile.
    reconciled: Notify,
}

impl Sources {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        let queue = Arc::<Queue<SourceRef>>::default();
        Arc::new(Self {
            stores: Stores::start(&context.client),
            accounts: References::service_accounts(&context.client),
            flux: OnceCell::new(),
            answers: Answers::new(queue.clone()),
            states: Mutex::default(),
            shared: Shared::new(context.cache_dir.clone()),
            reconciled: Notify::new(),
            queue,
            context,
        })
    }

    pub fn get(&self, key: &SourceRef) -> Option<Arc<Source>> {
        self.stores.get(key)
    }

    /// The last good revision, also while the source is paused or its polls fail.
    pub fn artifact(&self, key: &SourceRef) -> Result<Arc<Artifact>, Unavailable> {
        self.answers
            .ask(key, None)?
            .artifact()
            .map_err(|why| Unavailable::Failed(format!("{key}: {why}")))
    }

    /// Calls `listener`, which must not block, whenever [`Sources::artifact`] has a new answer.
    pub fn on_change(&self, listener: impl Fn(&SourceRef) + Send + Sync + 'static) {
        self.answers.on_change(listener);
    }

    /// The same for any change to the object of a source of those kinds.
    pub fn on_edit_or_status(
        &self,
        kinds: &[SourceKind],
        listener: impl Fn(&SourceRef) + Clone + Send + Sync + 'static,
    ) {
        for &kind in kinds {
            let listener = listener.clone();
            self.stores
                .of(kind)
                .on_change(move |name, _, _| listener(&SourceRef { kind, name: name.clone() }));
        }
    }

    /// The watched objects of one kind.
    pub fn store(&self, kind: SourceKind) -> &Objects<Source> {
        self.stores.of(kind)
    }

    /// Runs the source controllers until dropped.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        // Each source holds files open, and a shell's usual limit is 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "the limit of open files could not be raised");
        }
        let _artifacts = server::serve(&self.shared.storage, &self.context.options).await?;

        let shard = self.context.options.shard().map(|shard| shard.text.as_str());
        let observe = |lease| OtherController::observe_flux(&self.context.client, lease, shard);
        let (source_controller, source_watcher) =
            tokio::join!(observe(SOURCE_CONTROLLER), observe(SOURCE_WATCHER));
        let flux = self.flux.get_or_init(async || Flux { source_controller, source_watcher }).await;
        self.stores.listed().await;
        self.shared.sweep(&Vec::from_iter(self.stores.all().iter().map(|it| &*it.meta.uid)));
        for kind in SourceKind::ALL {
            let sources = Arc::downgrade(&self);
            self.stores.of(kind).on_change(move |name, old, new| {
                sources
                    .upgrade()
                    .inspect(|it| it.notice(&SourceRef { kind, name: name.clone() }, old, new));
            });
        }
        let generators = Generators::new(&self);
        self.context.metrics.measure(&self);
        tokio::join!(
            runtime::run(self.clone(), self.queue.clone(), WORKERS, self.context.metrics.clone()),
            generators.clone().run(),
            self.stand_by("source-controller", &flux.source_controller, || ()),
            self.stand_by("source-watcher", &flux.source_watcher, || generators.wake_all()),
        );
        Ok(())
    }

    async fn stand_by(&self, name: &str, other: &OtherController, changed: impl Fn()) {
        let mut active = other.subscribe();
        if other.is_active() {
            active.mark_changed();
        }
        while active.changed().await.is_ok() {
            match other.is_active() {
                true => tracing::info!("{name} holds its Lease: using its artifacts"),
                false => tracing::info!("{name} has left its Lease: taking over its sources"),
            }
            self.stores.all().iter().for_each(|source| self.interrupt(&SourceRef::of(source)));
            changed();
        }
    }

    fn notice(&self, key: &SourceRef, old: Option<&Source>, new: Option<&Source>) {
        let settings =
            |it: &Source| (it.meta.generation, it.meta.is_terminating(), Pause::of(&it.meta));
        let announces = |new: &Source| {
            let is_theirs = |it: &ArtifactStatus| self.shared.storage.is_elsewhere(&it.url);
            old.is_some_and(|old| old.status.artifact != new.status.artifact)
                && (!self.polls(new) || new.status.artifact.as_ref().is_some_and(is_theirs))
        };
        if let Some((old, new)) = old.zip(new).filter(|(_, new)| self.context.is_mine(&new.meta)) {
            // One that has run out is told of when its annotations are removed.
            let [was, is] = [old, new].map(|it| it.pause(DateTime::UNIX_EPOCH));
            if was.is_some() != is.is_some() {
                self.context.events.forward(
                    new,
                    &Event::of_pause(is.as_ref(), None),
                    &Default::default(),
                );
            }
        }
        if old.map(settings) != new.map(settings) {
            self.interrupt(key);
            if key.kind == SourceKind::HelmRepository {
                self.wake_charts_of(key);
            }
        } else if was_edited(old, new) || new.is_some_and(announces) {
            self.queue.wake(key, Priority::Urgent);
        }
    }

    /// They use its address and its login, and one that fails may need it for a dependency.
    fn wake_charts_of(&self, repository: &SourceRef) {
        for chart in self.stores.of(SourceKind::HelmChart).within(&repository.name.namespace) {
            if self.upstream(&chart).contains(repository)
                || !chart.status.conditions.is_true(Conditions::READY)
            {
                self.queue.wake(&SourceRef::of(&chart), Priority::Urgent);
            }
        }
    }

    /// Starts over, so that a fixed URL need not wait for the old one to time out.
    fn interrupt(&self, key: &SourceRef) {
        self.states.lock().get(key).inspect(|state| state.cancel.cancel());
        self.queue.wake(key, Priority::Urgent);
    }

    /// Whether this process polls the source and writes its status.
    pub fn polls(&self, source: &Source) -> bool {
        match source.kind {
            kind if self.stores.of(kind).is_forbidden() => false,
            SourceKind::ExternalArtifact => self
                .stores
                .generator_of(source)
                .is_some_and(|it| self.generates(&it) && !it.meta.is_terminating()),
            _ => {
                self.context.is_mine(&source.meta)
                    && self.flux.get().is_some_and(|it| !it.source_controller.is_active())
            }
        }
    }

    fn generates(&self, generator: &generator::Generator) -> bool {
        self.context.is_mine(&generator.meta)
            && self.flux.get().is_some_and(|it| !it.source_watcher.is_active())
    }

    /// Its own, or that of its generator.
    fn pause_of(&self, source: &Source) -> Option<Pause> {
        source.pause(Utc::now()).or_else(|| self.stores.generator_of(source)?.pause(Utc::now()))
    }

    /// The sources that it is made from.
    fn upstream(&self, source: &Source) -> Vec<SourceRef> {
        source::upstream(source, self.stores.generator_of(source).as_deref())
    }

    async fn advance_source(
        &self,
        key: &SourceRef,
        cancel: &CancellationToken,
    ) -> Result<Next, Error> {
        let store = self.stores.of(key.kind);
        let again = store.is_forbidden().then_some(UNWATCHED_INTERVAL);
        if again.is_some() {
            match self.context.client.get(&key.address()).await {
                Ok(Some(found)) => store.note(&found),
                Ok(None) => store.forget(&key.name),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => {
                    self.answers
                        .set(key, Err(Unavailable::Failed(format!("cannot read {key}: {error}"))));
                    return Ok(Next::after(again));
                }
            }
        }
        let Some(source) = store.get(&key.name) else {
            self.forget(key);
            return Ok(Next::after(again));
        };
        let settling = source.settling_its_pause().filter(|_| self.context.is_mine(&source.meta));
        let source = store.amend(source, settling).await?;
        if !self.polls(&source) {
            return Ok(self.follow(key, &source, cancel).await.or_after(again));
        }
        self.with_state(key, |state| state.announced = None);
        self.poll(key, source, cancel).await
    }

    fn with_state<T>(&self, key: &SourceRef, change: impl FnOnce(&mut State) -> T) -> T {
        change(self.states.lock().entry(key.clone()).or_default())
    }

    /// Drops a source that is gone. What was applied from it stays.
    fn forget(&self, key: &SourceRef) {
        if let Some((uid, _)) = self.states.lock().remove(key).and_then(|state| state.cache) {
            self.shared.discard(&uid);
            self.shared.storage.clear(key);
        }
        let advice = match self.stores.of(key.kind).is_obsolete() {
            true => ", nor does its kind: holdfast install adds the CRD",
            false => "",
        };
        self.answers.withdraw(key, format!("{key} does not exist{advice}"));
    }
}

impl Reconciler for Sources {
    type Key = SourceRef;

    fn subject(key: &SourceRef) -> Subject {
        Subject::new(&Resource::from(key.kind).kind, &key.name)
    }

    fn is_mine(&self, key: &SourceRef) -> bool {
        self.get(key).is_some_and(|source| self.context.is_mine(&source.meta))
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
