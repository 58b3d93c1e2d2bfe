//! The controller of Kustomizations and HelmReleases: what wakes an owner, and what is kept between its runs.

mod clusters;
mod environment;
mod events;
mod finalize;
mod helm_chart;
mod metrics;
mod migration;
mod migration_watch;
mod queues;
mod reconcile;
mod release_status;
mod standby;
mod status;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clusters::Clusters;
use migration_watch::MigrationWatch;
use parking_lot::Mutex;
use queues::{Queues, Waiters};
use standby::Standby;
use tokio::sync::OnceCell;

use super::Context;
use super::runtime::{self, Priority};
use super::source::Sources;
use crate::api::{Kind, Object, SourceKind};
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::store::{Store, was_edited};
use crate::delivery::{Actor, Caches, Options, OwnerObject, Session, SharedPeers};
use crate::manifest::NamespacedName;
use crate::render::{self, BuildCache, World};
use crate::rollout::Pin;
use crate::source::{Artifact, SourceRef};

pub struct Controller {
    context: Arc<Context>,
    options: Options,
    sources: Arc<Sources>,
    caches: Arc<Caches>,
    queues: Arc<Queues>,
    builds: BuildCache,
    shared_peers: SharedPeers,
    clusters: Clusters,
    kustomize_controller: OnceCell<Standby>,
    helm_controller: OnceCell<Standby>,
    /// One is taken out for as long as its owner runs. Boxed, since up to half of a map is empty.
    states: Mutex<HashMap<Owner, Box<State>>>,
    /// The members of stages whose health this process has reported.
    checked: Mutex<HashSet<Owner>>,
    /// For any change of an owner or of its record.
    waiting_on: Arc<Waiters<Owner>>,
    /// For any change of the source that is a release's chart.
    waiting_on_chart: Arc<Waiters<SourceRef>>,
}

/// What is kept of one owner between its runs.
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
    has_reported: bool,
    finalizing_since: Option<Instant>,
    /// When a run last failed for a reason that may pass by itself.
    last_outage: Option<Instant>,
}

impl Controller {
    pub fn new(context: Arc<Context>, caches: Arc<Caches>, sources: Arc<Sources>) -> Arc<Self> {
        let (flags, queues) = (&context.options, Arc::<Queues>::default());
        let world = World::new(
            context.cache_dir.join("remote"),
            render::Allowed {
                remote_bases: !flags.no_remote_bases,
                helm: flags.enable_helm,
                memory_mib: flags.build_memory,
            },
        );
        // A process that was killed has left values there.
        let _ = std::fs::remove_dir_all(world.scratch_dir());
        Arc::new(Self {
            options: Options {
                actor: Actor::Controller,
                home_namespace: context.home_namespace.clone(),
                default_service_account: flags.default_service_account.clone(),
                no_cross_namespace_refs: flags.no_cross_namespace_refs,
                strict_substitutions: flags.strict_substitutions,
            },
            builds: BuildCache::new(world),
            shared_peers: SharedPeers::default(),
            clusters: Clusters::new(
                &context.client,
                queues.clone(),
                flags.kubeconfig_verification(),
            ),
            kustomize_controller: OnceCell::new(),
            helm_controller: OnceCell::new(),
            states: Mutex::default(),
            checked: Mutex::default(),
            waiting_on: Waiters::new(&queues),
            waiting_on_chart: Waiters::new(&queues),
            queues,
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
        // The same for HelmReleases, where the cluster has them.
        while self.caches.releases.health().await.is_err_and(|error| error.is_transient()) {
            tokio::time::timeout(Duration::from_secs(1), self.caches.releases.synced()).await.ok();
        }
        self.follow(&self.caches.kustomizations, OwnerKind::Kustomization);
        self.follow(&self.caches.releases, OwnerKind::HelmRelease);
        self.follow_records();
        self.follow_sources();
        self.follow_policies();
        self.context.metrics.measure(&self);
        // A prune asks who serves its peers, so both must be known before any work.
        let this = &self;
        let observe =
            |kind| this.standby(kind).get_or_init(move || Standby::observe(&this.context, kind));
        let standbys = futures::future::join_all(OwnerKind::ALL.map(observe)).await;
        let serve = async |(kind, standby): (OwnerKind, &Standby)| {
            let workers = self.context.options.concurrency.get().into();
            let work = runtime::run(
                self.clone(),
                self.queues.of(kind).clone(),
                workers,
                self.context.metrics.clone(),
            );
            tokio::join!(work, standby.run(|| self.wake_all(kind)));
        };
        futures::future::join_all(OwnerKind::ALL.into_iter().zip(standbys).map(serve)).await;
        Ok(())
    }

    /// Whether the status of a stage's member may still be that of an earlier process.
    pub fn is_unchecked(&self, member: &Owner) -> bool {
        self.mine(member).is_some() && !self.checked.lock().contains(member)
    }

    fn standby(&self, kind: OwnerKind) -> &OnceCell<Standby> {
        match kind {
            OwnerKind::Kustomization => &self.kustomize_controller,
            OwnerKind::HelmRelease => &self.helm_controller,
        }
    }

    /// Whether Flux leaves that kind to us.
    fn may_work(&self, kind: OwnerKind) -> bool {
        self.standby(kind).get().is_some_and(Standby::may_work)
    }

    /// The object, if it is this shard's.
    fn mine(&self, owner: &Owner) -> Option<OwnerObject> {
        self.caches.owner(owner).filter(|object| self.context.is_mine(object.meta()))
    }

    fn wake_all(&self, kind: OwnerKind) {
        for object in self.caches.all(kind, None) {
            self.queues.wake(&object.owner(), Priority::Routine);
        }
    }

    fn follow<K: Kind>(&self, store: &Store<K>, kind: OwnerKind) {
        let (queues, waiting_on) = (self.queues.clone(), self.waiting_on.clone());
        store.on_change(move |key, old: Option<&Object<K>>, new| {
            let owner = Owner { kind, key: key.clone() };
            if was_edited(old, new) {
                queues.wake(&owner, Priority::Urgent);
            }
            waiting_on.wake(&owner);
        });
    }

    fn follow_records(&self) {
        let waiting_on = self.waiting_on.clone();
        self.caches.records.on_change(move |_, old, new| {
            let record = new.or(old).and_then(|stored| stored.as_ref().ok()?.with_owner());
            record.inspect(|(owner, _)| waiting_on.wake(owner));
        });
    }

    fn follow_policies(&self) {
        let (queues, caches) = (self.queues.clone(), Arc::downgrade(&self.caches));
        self.caches.policies.on_change(move |key, old, new| {
            let Some(caches) = caches.upgrade().filter(|_| was_edited(old, new)) else { return };
            for object in
                OwnerKind::ALL.into_iter().flat_map(|kind| caches.all(kind, Some(&key.namespace)))
            {
                queues.wake(&object.owner(), Priority::Urgent);
            }
        });
    }

    fn follow_sources(self: &Arc<Self>) {
        let (controller, runtime) = (Arc::downgrade(self), tokio::runtime::Handle::current());
        self.sources.on_change(move |source| {
            let Some(controller) = controller.upgrade() else { return };
            controller.waiting_on_chart.wake(source);
            if SourceKind::OF_MANIFESTS.contains(&source.kind) {
                let source = source.clone();
                runtime.spawn_blocking(move || controller.wake_users_of(&source));
            }
        });
        let waiters = self.waiting_on_chart.clone();
        self.sources.on_edit_or_status(&SourceKind::OF_CHARTS, move |source| waiters.wake(source));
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
        for object in users.into_iter().map(OwnerObject::from) {
            let (key, is_pinned) = (object.owner(), Pin::of(object.meta()).is_some());
            if object.stage().is_some()
                || (!is_pinned && artifact.as_ref().is_some_and(|it| self.carry_over(&key, it)))
            {
                untouched.push(key);
            } else {
                self.queues.wake(&key, Priority::Urgent);
            }
        }
        untouched.iter().for_each(|key| self.queues.wake(key, Priority::Routine));
    }

    /// Whether a Kustomization's build is the same at `artifact`.
    fn carry_over(&self, key: &Owner, artifact: &Arc<Artifact>) -> bool {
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
