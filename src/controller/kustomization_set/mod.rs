//! The KustomizationSet controller: one Kustomization per target. It never talks to a target.

mod children;
mod fleet;
mod rollouts;
mod stages;
mod status;
mod targets;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crate::api::kustomization_set::clusters::Cluster;
use crate::api::kustomization_set::members::{self, Member, members};
use crate::changeset::deletion::Protected;
use crate::delivery::Caches;
use chrono::Utc;
use fleet::Fleet;
use futures::{StreamExt, stream};

use parking_lot::Mutex;
use serde_json::Value;

use super::metrics::{Measured, Sample, Subject};
use super::runtime::{self, Next, Priority, Queue, Reconciler, SOON};
use super::source::Sources;
use super::{Context, owner};
use crate::api::kustomization_set::stages as stages_api;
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

type Set = Arc<Object<KustomizationSet>>;

/// A member, and what its Kustomization is to be now. `None` leaves that as it is, until its turn comes.
struct Wanted<'a> {
    member: &'a Member,
    manifest: Result<Option<Value>, String>,
}

pub struct Controller {
    context: Arc<Context>,
    caches: Arc<Caches>,
    sources: Arc<Sources>,
    owners: Arc<owner::Controller>,
    /// Of the sets that have stages.
    sessions: Mutex<HashMap<NamespacedName, stages::Session>>,
    /// Nothing is watched until a set has a selector.
    fleet: OnceLock<Fleet>,
    queue: Arc<Queue<NamespacedName>>,
}

/// Runs until it is dropped.
pub async fn run(
    context: Arc<Context>,
    caches: Arc<Caches>,
    sources: Arc<Sources>,
    owners: Arc<owner::Controller>,
) -> anyhow::Result<()> {
    caches.kustomizations.synced().await;
    let (metrics, queue) = (context.metrics.clone(), Arc::<Queue<_>>::default());
    let waking = queue.clone();
    caches.sets.on_change(move |key, old, new| {
        if was_edited(old, new) {
            waking.wake(key, Priority::Urgent);
        }
    });
    let controller = Arc::new(Controller {
        context,
        caches,
        sources,
        owners,
        sessions: Mutex::default(),
        fleet: OnceLock::new(),
        queue: queue.clone(),
    });
    controller.follow_kustomizations();
    controller.follow_sources();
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
            self.sessions.lock().remove(&key);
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
            Sample::new(set, &set.status.conditions, paused).in_stages(&set.status.stages)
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

    fn follow_sources(self: &Arc<Self>) {
        let controller = Arc::downgrade(self);
        self.sources.on_change(move |source| {
            let Some(this) = controller.upgrade() else { return };
            for (set, _) in
                this.sessions.lock().iter().filter(|(_, it)| it.sources.contains(source))
            {
                this.queue.wake(set, Priority::Urgent);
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
        let (stored, status, retry) = self.bring_about(set).await?;
        let (events, details) = (&self.context.events, Default::default());
        for event in status::of_stages(&set.status, &status) {
            events.publish(set, event).await;
        }
        if let Some(event) = status::event(&status) {
            match status::event(&set.status).is_some_and(|it| it.reason == event.reason) {
                true if event.severity == Severity::Warning => {
                    events.repeat(set, &event, &details, false)
                }
                true => {}
                false if event.reason == stages_api::HALTED => events.publish(set, event).await,
                false => events.forward(set, &event, &details),
            }
        }
        if status != stored.status {
            self.caches.sets.write_status(&stored, &status).await?;
            tokio::time::sleep(STATUS_PAUSE).await;
        }
        // The end of a member's pause lets it be deleted, or owned again.
        let pauses = self
            .children(&set.meta.key())
            .into_iter()
            .filter_map(|it| Pause::at(&it.meta, Utc::now())?.until);
        Ok(retry.or_at(pauses.min()))
    }

    /// The set as it is stored by then, and the status that it is to have.
    async fn bring_about(self: &Arc<Self>, set: &Set) -> Result<(Set, Status, Next), Error> {
        let failed = |why: &str, next| Ok((set.clone(), status::failed(set, why), next));
        let (spec, stages) = match set
            .spec
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|it| Ok((it, stages_api::read(it)?)))
        {
            Ok(read) => read,
            Err(why) => return failed(&why, Next::default()),
        };
        let clusters = match self.clusters(set, spec).await {
            Ok(clusters) => clusters,
            Err(error) => {
                return failed(
                    &format!("the clusters cannot be listed: {error}"),
                    Next::retry(SOON),
                );
            }
        };
        match members(&set.meta, spec, &clusters) {
            Err(why) => failed(&why, Next::default()),
            Ok(members) if stages.is_empty() => {
                self.sessions.lock().remove(&set.meta.key());
                let wanted =
                    Vec::from_iter(members.iter().map(|member| Wanted {
                        member,
                        manifest: member.manifest.clone().map(Some),
                    }));
                let (counted, next, _) = self.converge(set, spec, &wanted).await;
                Ok((set.clone(), status::with_stages(&set.meta, counted, Status::default()), next))
            }
            Ok(members) => self.roll_out(set, (spec, &stages), &clusters, &members).await,
        }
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
    /// It also returns the members whose Kustomization could not be written.
    async fn converge<'a>(
        &self,
        set: &Object<KustomizationSet>,
        spec: &Spec,
        wanted: &[Wanted<'a>],
    ) -> (Status, Next, Vec<(&'a Member, Error)>) {
        let provisions: Vec<_> = wanted.iter().map(|one| self.provide(&set.meta, one)).collect();
        let provided: Vec<_> = stream::iter(provisions).buffered(IN_FLIGHT).collect().await;
        let (mut others, mut errors, mut may_remove) = (Vec::new(), Vec::new(), true);
        for (Wanted { member, manifest }, child) in wanted.iter().zip(provided) {
            others.extend(status::unready(member, child.as_ref().map(Option::as_deref)));
            // A member that has failed, or waits, may be the successor of one that is to go.
            may_remove &= matches!(child, Ok(Some(_)))
                || !(member.is_local || child.as_ref().is_err_and(Error::is_transient));
            errors.extend(child.err().filter(|_| manifest.is_ok()).map(|error| (*member, error)));
        }
        let removed = self.tend_others(set, spec, wanted, may_remove).await;
        let status = match &removed {
            Err(error) if !error.is_conflict() => {
                status::failed(set, &format!("a target cannot be removed: {error}"))
            }
            _ => status::counted(set, wanted.len(), others),
        };
        let worst = errors
            .iter()
            .map(|it| &it.1)
            .chain(removed.as_ref().err())
            .max_by_key(|it| it.is_transient());
        (status, worst.map(Next::after_error).unwrap_or_default(), errors)
    }

    /// Sees to the Kustomizations that have no manifest now, or no target any more.
    async fn tend_others(
        &self,
        set: &Object<KustomizationSet>,
        spec: &Spec,
        wanted: &[Wanted<'_>],
        may_remove: bool,
    ) -> Result<(), Error> {
        for child in self.children(&set.meta.key()) {
            let found =
                wanted.binary_search_by(|one| one.member.name.as_str().cmp(&child.meta.name));
            match found.ok().and_then(|index| wanted.get(index)) {
                Some(Wanted { manifest: Ok(Some(_)), .. }) => {}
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
