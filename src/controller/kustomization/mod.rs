//! The Kustomization controller: what wakes a Kustomization, and what is kept between its runs.

mod clusters;
mod environment;
mod events;
mod finalize;
mod metrics;
mod migration;
mod migration_watch;
mod reconcile;
mod standby;
mod status;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use clusters::Clusters;
use migration_watch::MigrationWatch;
use parking_lot::Mutex;
use standby::Standby;
use tokio::sync::OnceCell;

use super::Context;
use super::runtime::{self, Priority, Queue};
use super::source::Sources;
use crate::cluster::store::was_edited;
use crate::delivery::{Actor, Caches, Options, OwnerObject, Session};
use crate::manifest::NamespacedName;
use crate::render::{self, BuildCache, World};
use crate::source::{Artifact, SourceRef};

pub struct Controller {
    context: Arc<Context>,
    options: Options,
    sources: Arc<Sources>,
    caches: Arc<Caches>,
    queue: Arc<Queue<NamespacedName>>,
    builds: BuildCache,
    clusters: Clusters,
    standby: OnceCell<Standby>,
    /// One is taken out for as long as its Kustomization runs.
    states: Mutex<HashMap<NamespacedName, State>>,
    /// Who is to be woken, once, when a Kustomization or its record changes in any way.
    waiting_on: Arc<Mutex<HashMap<NamespacedName, HashSet<NamespacedName>>>>,
}

/// What is kept of one Kustomization between its runs.
#[derive(Default)]
struct State {
    uid: String,
    session: Session,
    /// Keeps its cluster's watch of migrations running.
    migrations: Option<Arc<MigrationWatch>>,
    /// The Helm releases that it would take over, and that do not exist.
    absent_releases: HashSet<NamespacedName>,
    /// As of the last run.
    is_paused: Option<bool>,
    finalizing_since: Option<Instant>,
    /// When a run last failed for a reason that may pass by itself.
    last_outage: Option<Instant>,
}

impl Controller {
    pub fn new(context: Arc<Context>, caches: Arc<Caches>, sources: Arc<Sources>) -> Arc<Self> {
        let (flags, queue) = (&context.options, Arc::<Queue<_>>::default());
        let world = World::new(
            context.cache_dir.join("remote"),
            render::Allowed {
                remote_bases: !flags.no_remote_bases,
                helm: flags.enable_helm,
                memory_mib: flags.build_memory,
            },
        );
        Arc::new(Self {
            options: Options {
                actor: Actor::Controller,
                home_namespace: context.home_namespace.clone(),
                default_service_account: flags.default_service_account.clone(),
                no_cross_namespace_refs: flags.no_cross_namespace_refs,
                strict_substitutions: flags.strict_substitutions,
            },
            builds: BuildCache::new(world),
            clusters: Clusters::new(
                &context.client,
                queue.clone(),
                flags.kubeconfig_verification(),
            ),
            standby: OnceCell::new(),
            states: Mutex::default(),
            waiting_on: Arc::default(),
            queue,
            caches,
            sources,
            context,
        })
    }

    /// Runs until it is dropped.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        // Ownership and moves are decided on all Kustomizations, so none may be missing.
        if let Err(error) = self.caches.kustomizations.health().await {
            tracing::warn!(%error, "waiting until Kustomizations can be listed; is holdfast installed?");
            self.caches.kustomizations.synced().await;
        }
        self.follow_kustomizations();
        self.follow_sources();
        self.follow_policies();
        self.context.metrics.measure(&self);
        let workers = self.context.options.concurrency.get().into();
        let standby = self.standby.get_or_init(|| Standby::observe(&self.context)).await;
        let work =
            runtime::run(self.clone(), self.queue.clone(), workers, self.context.metrics.clone());
        tokio::join!(work, standby.run(|| self.wake_all()));
        Ok(())
    }

    fn wake_all(&self) {
        for object in self.caches.kustomizations.all() {
            self.queue.wake(&object.meta.key(), Priority::Routine);
        }
    }

    fn follow_kustomizations(&self) {
        let (queue, waiting_on) = (self.queue.clone(), self.waiting_on.clone());
        let wake_waiters = move |key: &NamespacedName| {
            let waiters = waiting_on.lock().remove(key);
            waiters.iter().flatten().for_each(|waiter| queue.wake(waiter, Priority::Urgent));
        };
        let (queue, wake) = (self.queue.clone(), wake_waiters.clone());
        self.caches.kustomizations.on_change(move |key, old, new| {
            if was_edited(old, new) {
                queue.wake(key, Priority::Urgent);
            }
            wake(key);
        });
        self.caches.records.on_change(move |_, old, new| {
            let record = new.or(old).and_then(|stored| stored.as_ref().ok()?.with_owner());
            record.inspect(|(owner, _)| wake_waiters(&owner.key));
        });
    }

    fn follow_policies(&self) {
        let (queue, caches) = (self.queue.clone(), Arc::downgrade(&self.caches));
        self.caches.policies.on_change(move |key, old, new| {
            let Some(caches) = caches.upgrade().filter(|_| was_edited(old, new)) else { return };
            for object in caches.kustomizations.within(&key.namespace) {
                queue.wake(&object.meta.key(), Priority::Urgent);
            }
        });
    }

    fn follow_sources(self: &Arc<Self>) {
        let (controller, runtime) = (Arc::downgrade(self), tokio::runtime::Handle::current());
        self.sources.on_change(move |source| {
            if let Some(controller) = controller.upgrade() {
                let source = source.clone();
                runtime.spawn_blocking(move || controller.wake_users_of(&source));
            }
        });
    }

    /// Those whose files changed go before those that only have a new revision to report.
    /// It blocks on reading the tree.
    fn wake_users_of(&self, source: &SourceRef) {
        let mut users = self.caches.kustomizations.all();
        users.retain(|object| {
            self.context.is_mine(&object.meta)
                && OwnerObject::from(object.clone()).source().as_ref() == Some(source)
        });
        if users.is_empty() {
            return;
        }
        let (artifact, mut untouched) = (self.sources.artifact(source).ok(), Vec::new());
        for key in users.iter().map(|object| object.meta.key()) {
            if artifact.as_ref().is_some_and(|artifact| self.carry_over(&key, artifact)) {
                untouched.push(key);
            } else {
                self.queue.wake(&key, Priority::Urgent);
            }
        }
        untouched.iter().for_each(|key| self.queue.wake(key, Priority::Routine));
    }

    /// Whether a Kustomization's build is the same at `artifact`.
    fn carry_over(&self, key: &NamespacedName, artifact: &Arc<Artifact>) -> bool {
        let slot = self.states.lock().get(key).and_then(|state| state.session.slot.clone());
        let Some(build) = slot.and_then(|slot| self.builds.carry_over(&slot, &artifact.tree))
        else {
            return false;
        };
        if let Some(state) = self.states.lock().get_mut(key) {
            state.session.carry_over(artifact, build);
        }
        true
    }
}
