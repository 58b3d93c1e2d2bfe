//! The KustomizationSet controller: one Kustomization per target. It never talks to a target.

mod children;
mod fleet;
mod members;
mod status;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use chrono::Utc;
use fleet::Fleet;
use futures::{FutureExt, StreamExt, stream};
use members::{Member, members};
pub use members::{is_set, local_members};

use super::Context;
use super::metrics::{Measured, Sample};
use super::queue::{Priority, Queue};
use super::store::{Store, was_edited};
use crate::api::kustomization_set::{Spec, Status, set_of};
use crate::api::{Kustomization, KustomizationSet, Object};
use crate::changeset::Pause;
use crate::cluster::events::{Event, Severity};
use crate::cluster::{Error, Filter, Resource};
use crate::manifest::NamespacedName;

const WORKERS: usize = 4;
const IN_FLIGHT: usize = 8;
const TRANSIENT_RETRY: Duration = Duration::from_secs(2);
const REFUSAL_RETRY: Duration = Duration::from_secs(60);
/// Lets the news of many targets gather, so that a rollout costs few writes of the status.
const STATUS_PAUSE: Duration = Duration::from_millis(200);

pub struct Controller {
    context: Arc<Context>,
    sets: Store<KustomizationSet>,
    kustomizations: Arc<Store<Kustomization>>,
    /// Nothing is watched until a set has a selector.
    fleet: OnceLock<Fleet>,
    queue: Arc<Queue<NamespacedName>>,
}

/// Runs until it is dropped.
pub async fn run(
    context: Arc<Context>,
    kustomizations: Arc<Store<Kustomization>>,
) -> anyhow::Result<()> {
    let (sets, queue) =
        (Store::start(&context.client, Filter::default()), Arc::<Queue<_>>::default());
    kustomizations.synced().await;
    let waking = queue.clone();
    sets.on_change(move |key, old, new| {
        if was_edited(old, new) {
            waking.wake(key, Priority::Urgent);
        }
    });
    let controller = Arc::new(Controller {
        context,
        sets,
        kustomizations,
        fleet: OnceLock::new(),
        queue: queue.clone(),
    });
    controller.follow_kustomizations();
    controller.context.metrics.measure(&controller);
    queue.run(WORKERS, |key| controller.clone().reconcile(key).boxed()).await;
    Ok(())
}

impl Measured for Controller {
    fn samples(&self) -> Vec<Sample> {
        let all = self.sets.all();
        let mine = all.iter().filter(|set| self.context.is_mine(&set.meta));
        mine.map(|set| {
            let paused = Pause::of(&set.meta).is_some_and(|pause| pause.is_active(Utc::now()));
            Sample::new(set, &set.status.conditions, paused)
        })
        .collect()
    }
}

impl Controller {
    fn follow_kustomizations(self: &Arc<Self>) {
        let controller = Arc::downgrade(self);
        self.kustomizations.on_change(move |key, old, new| {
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
        for set in self.sets.all() {
            if namespace.is_none_or(|namespace| set.meta.namespace == namespace) {
                self.queue.wake(&set.meta.key(), Priority::Urgent);
            }
        }
    }

    async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Option<Duration> {
        let result = match self.sets.get(&key) {
            Some(set) if !self.context.is_mine(&set.meta) => Ok(None),
            Some(set) if set.meta.is_terminating() => self.let_go(&set).await.map(|()| None),
            Some(set) => match Pause::of(&set.meta).filter(|pause| pause.is_active(Utc::now())) {
                Some(pause) => Ok(pause.until.map(super::time_until)),
                None => self.keep_in_step(&set).await,
            },
            None => self.clear_away(&key).await.map(|()| None),
        };
        result.unwrap_or_else(|error| {
            if !error.is_conflict() {
                tracing::warn!(set = %key, %error, "the set cannot be reconciled");
            }
            Some(retry_after(&error))
        })
    }

    async fn keep_in_step(
        self: &Arc<Self>,
        set: &Arc<Object<KustomizationSet>>,
    ) -> Result<Option<Duration>, Error> {
        let deletes =
            set.spec.as_ref().is_ok_and(|spec| members::deletion_policy(spec) != "Orphan");
        let set = &if deletes { self.sets.add_finalizer(set).await? } else { set.clone() };
        let (status, retry) = match &set.spec {
            Err(why) => (status::failed(set, why), None),
            Ok(spec) => match self.clusters(set, spec).await {
                Err(error) => {
                    let why = format!("the clusters cannot be listed: {error}");
                    (status::failed(set, &why), Some(TRANSIENT_RETRY))
                }
                Ok(clusters) => match members(&set.meta, spec, &clusters) {
                    Err(why) => (status::failed(set, &why), None),
                    Ok(members) => self.converge(set, spec, &members).await,
                },
            },
        };
        if status != set.status {
            self.sets.write_status(set, &status).await?;
            tokio::time::sleep(STATUS_PAUSE).await;
        }
        Ok(retry)
    }

    async fn clusters(
        self: &Arc<Self>,
        set: &Object<KustomizationSet>,
        spec: &Spec,
    ) -> Result<Vec<members::Cluster>, Error> {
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
    ) -> (Status, Option<Duration>) {
        let provisions: Vec<_> = members.iter().map(|one| self.provide(&set.meta, one)).collect();
        let provided: Vec<_> = stream::iter(provisions).buffered(IN_FLIGHT).collect().await;
        let (mut others, mut retries) = (Vec::new(), Vec::new());
        for (member, child) in members.iter().zip(&provided) {
            others.extend(status::unready(&member.target, child.as_deref()));
            retries
                .extend(child.as_ref().err().filter(|_| member.manifest.is_ok()).map(retry_after));
        }
        // A member that failed may be the heir of one that is to go.
        let may_remove = members.iter().zip(&provided).all(|(member, child)| {
            child.as_ref().err().is_none_or(|error| !member.is_local && !error.is_transient())
        });
        if let Err(error) = self.tend_others(set, spec, members, may_remove).await {
            retries.push(retry_after(&error));
            if !error.is_conflict() {
                let why = format!("a target cannot be removed: {error}");
                return (status::failed(set, &why), retries.into_iter().min());
            }
        }
        (status::counted(set, members.len(), others), retries.into_iter().min())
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
                    self.delete(&self.align(child.clone(), spec).await?).await?;
                    let message = format!(
                        "Kustomization {} is no longer a target, and is deleted with deletionPolicy {}",
                        child.meta.name,
                        members::deletion_policy(spec)
                    );
                    let (severity, reason) = (Severity::Normal, "TargetRemoved");
                    let event = Event { severity, reason, message, revision: None };
                    self.context.events.publish(set, event).await;
                }
                _ => drop(self.align(child, spec).await?),
            }
        }
        Ok(())
    }

    /// Members go under their own `deletionPolicy`, so a change to `Orphan` must reach them first.
    async fn let_go(&self, set: &Object<KustomizationSet>) -> Result<(), Error> {
        if let Ok(spec) = &set.spec {
            for child in self.children(&set.meta.key()) {
                self.align(child, spec).await?;
            }
        }
        self.sets.remove_finalizer(set).await
    }

    /// Does at once what the garbage collector does for a deleted set when it gets round to it.
    async fn clear_away(&self, set: &NamespacedName) -> Result<(), Error> {
        let mut children = self.children(set);
        children.retain(|child| self.context.is_mine(&child.meta));
        let address = Resource::of::<KustomizationSet>().named(set);
        if children.is_empty() || self.context.client.get_metadata(&address).await?.is_some() {
            return Ok(());
        }
        for child in children {
            self.delete(&child).await?;
        }
        Ok(())
    }
}

fn retry_after(error: &Error) -> Duration {
    if error.is_transient() { TRANSIENT_RETRY } else { REFUSAL_RETRY }
}
