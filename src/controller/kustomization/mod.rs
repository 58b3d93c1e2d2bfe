//! The Kustomization controller: what wakes a Kustomization, and what is kept between its runs.

mod checks;
mod clusters;
mod dependencies;
mod doubt;
mod journal;
mod lockout;
mod lookout;
mod metrics;
mod migration;
mod migration_watch;
mod order;
mod peers;
mod policy;
mod reconcile;
mod removal;
mod session;
mod settings;
mod standalone;
mod standby;
mod status;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use clusters::Clusters;
use futures::FutureExt;
use parking_lot::Mutex;
use session::Session;
pub use standalone::{Rendering, Standalone, Unbuilt};
use standby::Standby;

use super::Context;
use super::queue::{Priority, Queue};
use super::references::Waker;
use super::source::{Snapshot, SourceKey, Sources};
use super::store::{Store, was_edited};
use crate::api::{Kustomization, Object, SyncPolicy};
use crate::cluster::{Cache, Error, Filter, Resource};
use crate::manifest::NamespacedName;
use crate::outside::{self, World};
use crate::sync::references::source_name;
use crate::sync::{Builder, record};

pub struct Controller {
    context: Arc<Context>,
    sources: Arc<Sources>,
    /// Those of every shard: another shard's Kustomization is a peer like any other.
    pub store: Arc<Store<Kustomization>>,
    pub policies: Arc<Store<SyncPolicy>>,
    records: Cache<Result<record::Stored, Error>>,
    queue: Arc<Queue<NamespacedName>>,
    builder: Builder,
    clusters: Clusters,
    /// A session is taken out for as long as its Kustomization runs.
    sessions: Mutex<HashMap<NamespacedName, Session>>,
    /// Who is to be woken, once, when a Kustomization changes in any way.
    waiting_on: Arc<Mutex<HashMap<NamespacedName, HashSet<NamespacedName>>>>,
}

impl Controller {
    pub fn new(context: Arc<Context>, sources: Arc<Sources>) -> Arc<Self> {
        let (client, options, queue) =
            (&context.client, &context.options, Arc::<Queue<_>>::default());
        let world = World::new(outside::Options {
            cache_dir: context.cache_dir.join("remote"),
            remote_bases: !options.no_remote_bases,
            helm: options.enable_helm,
        });
        let decode = |secret: &serde_json::Value| Some(record::Stored::decode(secret));
        Arc::new(Self {
            store: Arc::new(Store::start(client, Filter::default())),
            policies: Arc::new(Store::start(client, Filter::default())),
            records: Cache::start(
                client,
                &Resource::SECRET,
                Filter::labelled(record::LABEL),
                decode,
            ),
            builder: Builder::new(world),
            clusters: Clusters::new(client, queue.clone()),
            sessions: Mutex::default(),
            waiting_on: Arc::default(),
            queue,
            sources,
            context,
        })
    }

    /// Runs until it is dropped.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        // Ownership and moves are decided on all Kustomizations, so none may be missing.
        if let Err(error) = self.store.health().await {
            tracing::warn!(%error, "waiting until Kustomizations can be listed; is holdfast installed?");
            self.store.synced().await;
        }
        self.follow_kustomizations();
        self.follow_sources();
        self.context.metrics.measure(&self);
        self.follow_policies();
        let workers = self.context.options.concurrency.get().into();
        let standby = Standby::observe(&self.context).await;
        let work = self.queue.clone().run(workers, |key| match standby.may_work() {
            true => self.clone().reconcile_timed(key).boxed(),
            false => std::future::ready(None).boxed(),
        });
        tokio::join!(work, standby.run(|| self.wake_all()));
        Ok(())
    }

    fn wake_all(&self) {
        for object in self.store.all() {
            self.queue.wake(&object.meta.key(), Priority::Routine);
        }
    }

    fn follow_kustomizations(&self) {
        let (queue, waiting_on) = (self.queue.clone(), self.waiting_on.clone());
        self.store.on_change(move |key, old, new| {
            if was_edited(old, new) {
                queue.wake(key, Priority::Urgent);
            }
            let waiters = waiting_on.lock().remove(key);
            waiters.iter().flatten().for_each(|waiter| queue.wake(waiter, Priority::Urgent));
        });
    }

    fn follow_sources(self: &Arc<Self>) {
        let (controller, runtime) = (Arc::downgrade(self), tokio::runtime::Handle::current());
        self.sources.on_change(move |source| {
            if let Some(controller) = controller.upgrade() {
                runtime.spawn(controller.wake_users_of(source.clone()));
            }
        });
    }

    /// Those whose files changed go before those that only have a new revision to report.
    async fn wake_users_of(self: Arc<Self>, source: SourceKey) {
        let mut users = self.store.all();
        users.retain(|object| {
            self.context.is_mine(&object.meta) && source_of(object).as_ref() == Some(&source)
        });
        if users.is_empty() {
            return;
        }
        let snapshot = self.sources.snapshot(&source).await.ok();
        tokio::task::spawn_blocking(move || {
            let mut untouched = Vec::new();
            for key in users.iter().map(|object| object.meta.key()) {
                if snapshot.as_ref().is_some_and(|snapshot| self.carry_over(&key, snapshot)) {
                    untouched.push(key);
                } else {
                    self.queue.wake(&key, Priority::Urgent);
                }
            }
            untouched.iter().for_each(|key| self.queue.wake(key, Priority::Routine));
        });
    }

    /// Whether a Kustomization's build is the same at `snapshot`. It blocks on reading the tree.
    fn carry_over(&self, key: &NamespacedName, snapshot: &Arc<Snapshot>) -> bool {
        let slot = self.sessions.lock().get(key).and_then(|session| session.slot.clone());
        let Some(build) = slot.and_then(|slot| self.builder.carry_over(&slot, &snapshot.tree))
        else {
            return false;
        };
        // Its turn may be long in coming, and its baseline would keep an old revision in memory.
        if let Some(session) = self.sessions.lock().get_mut(key)
            && session.settled.as_ref().is_some_and(|baseline| baseline.build == Some(build))
        {
            session.settle(snapshot, Some(build));
        }
        true
    }

    fn wait_on(&self, awaited: &NamespacedName, waiter: &NamespacedName) {
        if awaited != waiter {
            self.waiting_on.lock().entry(awaited.clone()).or_default().insert(waiter.clone());
        }
    }

    fn waker(&self, object: &Object<Kustomization>) -> Waker {
        let (queue, key) = (self.queue.clone(), object.meta.key());
        Box::new(move || queue.wake(&key, Priority::Urgent))
    }
}

fn source_of(object: &Object<Kustomization>) -> Option<SourceKey> {
    let spec = object.spec.as_ref().ok()?;
    Some(SourceKey { kind: spec.source_ref.kind, name: source_name(spec, &object.meta.namespace) })
}
