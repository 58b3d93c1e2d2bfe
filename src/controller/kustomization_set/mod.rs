//! The KustomizationSet controller: one Kustomization per target. It never talks to a target.

mod children;
mod fleet;

mod status;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crate::api::kustomization_set::clusters::Cluster;
use crate::api::kustomization_set::members::{self, Member, members};
use crate::changeset::deletion::Protected;
use crate::delivery::Caches;
use chrono::Utc;
use fleet::Fleet;
use futures::{StreamExt, stream};

use super::Context;
use super::metrics::{Measured, Sample, Subject};
use super::runtime::{self, Next, Priority, Queue, Reconciler, SOON};
use crate::api::kustomization_set::{Spec, Status, owning_set, set_of};
use crate::api::{KustomizationSet, Object};
use crate::changeset::Pause;
use crate::cluster::events::{Event, Severity};
use crate::cluster::store::was_edited;
use crate::cluster::{Error, Resource};
use crate::manifest::NamespacedName;

const WORKERS: usize = 4;
const IN_FLIGHT: usize = 8;
/// Lets the news of many targets gather, so that a rollout costs few writes of the status.
const STATUS_PAUSE: Duration = Duration::from_millis(200);

pub struct Controller {
    context: Arc<Context>,
    caches: Arc<Caches>,
    /// Nothing is watched until a set has a selector.
    fleet: OnceLock<Fleet>,
    queue: Arc<Queue<NamespacedName>>,
}

/// Runs until it is dropped.
pub async fn run(context: Arc<Context>, caches: Arc<Caches>) -> anyhow::Result<()> {
    caches.kustomizations.synced().await;
    let (metrics, queue) = (context.metrics.clone(), Arc::<Queue<_>>::default());
    let waking = queue.clone();
    caches.sets.on_change(move |key, old, new| {
        if was_edited(old, new) {
            waking.wake(key, Priority::Urgent);
        }
    });
    let controller =
        Arc::new(Controller { context, caches, fleet: OnceLock::new(), queue: queue.clone() });
    controller.follow_kustomizations();
    metrics.measure(&controller);
    runtime::run(controller, queue, WORKERS, metrics).await;
    Ok(())
}

impl Reconciler for Controller {
    type Key = NamespacedName;

    fn subject(key: &NamespacedName) -> Subject {
        Subject::of::<KustomizationSet>(key)
    }

    fn is_mine(&self, key: &NamespacedName) -> bool {
        self.context.mine(&self.caches.sets, key).is_some()
    }

    async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Result<Next, Error> {
        let Some(set) = self.caches.sets.get(&key) else {
            return self.delete_members_of(&key).await.map(|()| Next::default());
        };
        if !self.context.is_mine(&set.meta) {
            return Ok(Next::default());
        }
        self.protect(&key).await?;
        match Pause::at(&set.meta, Utc::now()) {
            _ if set.meta.is_terminating() => self.finalize(&set).await.map(|()| Next::default()),
            Some(pause) => Ok(Next::at(pause.until)),
            None => self.keep_in_step(&set).await,
        }
    }
}

impl Measured for Controller {
    fn samples(&self) -> Vec<Sample> {
        let all = self.caches.sets.all();
        let mine = all.iter().filter(|set| self.context.is_mine(&set.meta));
        mine.map(|set| {
            let paused = Pause::at(&set.meta, Utc::now()).is_some();
            Sample::new(set, &set.status.conditions, paused)
        })
        .collect()
    }
}

impl Controller {
    fn follow_kustomizations(self: &Arc<Self>) {
        let controller = Arc::downgrade(self);
        self.caches.kustomizations.on_change(move |key, old, new| {
            let Some(this) = controller.upgrade() else { return };
            for set in [old, new].into_iter().filter_map(|one| set_of(&one?.meta)) {
                this.queue.wake(&set, Priority::Routine);
            }
            // It may have stood in a member's way.
            if new.is_none() {
                this.wake_sets(Some(&key.namespace));
            }
        });
    }

    fn wake_sets(&self, namespace: Option<&str>) {
        for set in self.caches.sets.all() {
            if namespace.is_none_or(|namespace| set.meta.namespace == namespace) {
                self.queue.wake(&set.meta.key(), Priority::Urgent);
            }
        }
    }

    async fn keep_in_step(
        self: &Arc<Self>,
        set: &Arc<Object<KustomizationSet>>,
    ) -> Result<Next, Error> {
        let deletes =
            set.spec.as_ref().is_ok_and(|spec| members::deletion_policy(spec) != "Orphan");
        let set = &if deletes { self.caches.sets.add_finalizer(set).await? } else { set.clone() };
        let (status, retry) = match &set.spec {
            Err(why) => (status::failed(set, why), Next::default()),
            Ok(spec) => match self.clusters(set, spec).await {
                Err(error) => {
                    let why = format!("the clusters cannot be listed: {error}");
                    (status::failed(set, &why), Next::retry(SOON))
                }
                Ok(clusters) => match members(&set.meta, spec, &clusters) {
                    Err(why) => (status::failed(set, &why), Next::default()),
                    Ok(members) => self.converge(set, spec, &members).await,
                },
            },
        };
        if let Some(event) = status::event(&status) {
            let (events, details) = (&self.context.events, Default::default());
            match status::event(&set.status).is_some_and(|it| it.reason == event.reason) {
                true if event.severity == Severity::Warning => {
                    events.repeat(set, &event, &details, false)
                }
                true => {}
                false => events.forward(set, &event, &details),
            }
        }
        if status != set.status {
            self.caches.sets.write_status(set, &status).await?;
            tokio::time::sleep(STATUS_PAUSE).await;
        }
        // The end of a member's pause lets it be deleted, or owned again.
        let pauses = self
            .children(&set.meta.key())
            .into_iter()
            .filter_map(|it| Pause::at(&it.meta, Utc::now())?.until);
        Ok(retry.or_at(pauses.min()))
    }

    async fn clusters(
        self: &Arc<Self>,
        set: &Object<KustomizationSet>,
        spec: &Spec,
    ) -> Result<Vec<Cluster>, Error> {
        if spec.targets.iter().all(|target| target.cluster_selector.is_none()) {
            return Ok(Vec::new());
        }
        let controller: Weak<Self> = Arc::downgrade(self);
        let wake = move |namespace: Option<&str>| {
            controller.upgrade().inspect(|this| this.wake_sets(namespace));
        };
        let fleet = self.fleet.get_or_init(|| Fleet::watch(&self.context.client, Arc::new(wake)));
        fleet.clusters(&set.meta.namespace).await
    }

    /// Adds before it removes, so that a renamed target's objects find their new owner.
    async fn converge(
        &self,
        set: &Object<KustomizationSet>,
        spec: &Spec,
        members: &[Member],
    ) -> (Status, Next) {
        let provisions: Vec<_> = members.iter().map(|one| self.provide(&set.meta, one)).collect();
        let provided: Vec<_> = stream::iter(provisions).buffered(IN_FLIGHT).collect().await;
        let (mut others, mut errors) = (Vec::new(), Vec::new());
        for (member, child) in members.iter().zip(&provided) {
            others.extend(status::unready(&member.target, child.as_deref()));
            errors.extend(child.as_ref().err().filter(|_| member.manifest.is_ok()).cloned());
        }
        // A member that failed may be the successor of one that is to go.
        let may_remove = members.iter().zip(&provided).all(|(member, child)| {
            child.as_ref().err().is_none_or(|error| !member.is_local && !error.is_transient())
        });
        let removed = self.tend_others(set, spec, members, may_remove).await;
        let status = match &removed {
            Err(error) if !error.is_conflict() => {
                status::failed(set, &format!("a target cannot be removed: {error}"))
            }
            _ => status::counted(set, members.len(), others),
        };
        errors.extend(removed.err());
        (
            status,
            errors
                .iter()
                .max_by_key(|it| it.is_transient())
                .map(Next::after_error)
                .unwrap_or_default(),
        )
    }

    /// Sees to the Kustomizations that have no manifest, or no target any more.
    async fn tend_others(
        &self,
        set: &Object<KustomizationSet>,
        spec: &Spec,
        members: &[Member],
        may_remove: bool,
    ) -> Result<(), Error> {
        for child in self.children(&set.meta.key()) {
            let member = members.binary_search_by(|one| one.name.as_str().cmp(&child.meta.name));
            match member.ok().and_then(|index| members.get(index)) {
                Some(Member { manifest: Ok(_), .. }) => {}
                None if may_remove => {
                    self.remove(set, spec, self.align(child, spec).await?).await?
                }
                _ => drop(self.align(child, spec).await?),
            }
        }
        Ok(())
    }

    /// Deletes the Kustomization of a target that is gone, unless a marker forbids that.
    async fn remove(
        &self,
        set: &Object<KustomizationSet>,
        spec: &Spec,
        child: children::Child,
    ) -> Result<(), Error> {
        let outcome = match children::permit(&child) {
            Ok(permit) => {
                self.delete(&child, &permit).await?;
                format!("is deleted with deletionPolicy {}", members::deletion_policy(spec))
            }
            // It is deleted when its pause ends.
            Err(Protected::Paused(_)) => return Ok(()),
            Err(why) => {
                self.detach(&child, None).await?;
                format!("is no longer managed: {why}")
            }
        };
        let message =
            format!("Kustomization {} is no longer a target, and {outcome}", child.meta.name);
        let event =
            Event { severity: Severity::Normal, reason: "TargetRemoved", message, revision: None };
        self.context.events.publish(set, event).await;
        Ok(())
    }

    /// Members go under their own `deletionPolicy`, so a change to `Orphan` must reach them first.
    async fn finalize(&self, set: &Object<KustomizationSet>) -> Result<(), Error> {
        if let Ok(spec) = &set.spec {
            for child in self.children(&set.meta.key()) {
                self.align(child, spec).await?;
            }
        }
        self.caches.sets.remove_finalizer(set).await
    }

    /// Does at once what the garbage collector does for a deleted set when it gets round to it.
    async fn delete_members_of(&self, set: &NamespacedName) -> Result<(), Error> {
        let mut children = self.children(set);
        children.retain(|child| self.context.is_mine(&child.meta));
        let address = Resource::of::<KustomizationSet>().named(set);
        if children.is_empty() || self.context.client.get_metadata(&address).await?.is_some() {
            return Ok(());
        }
        for child in children {
            match children::permit(&child) {
                Ok(permit) if owning_set(&child.meta).is_some() => {
                    self.delete(&child, &permit).await?
                }
                _ => self.detach(&child, None).await?,
            }
        }
        Ok(())
    }
}
