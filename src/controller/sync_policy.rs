//! The SyncPolicy controller. It only writes status: each owner reads its own policy.

use std::sync::Arc;

use super::Context;
use super::metrics::Subject;
use super::runtime::{self, Next, Priority, Queue, Reconciler};
use crate::api::ConditionStatus::{False, True};
use crate::api::sync_policy::{Overridden, Status};
use crate::api::{Conditions, Kind, SyncPolicy};
use crate::changeset::OwnerKind;
use crate::cluster::Error;
use crate::cluster::store::{Store, was_edited};
use crate::delivery::sync_policy::{INVALID_POLICY, Policy, Rules, selects, winner};
use crate::delivery::{Caches, OwnerObject};
use crate::manifest::{NamespacedName, some_of};

const WORKERS: usize = 2;
const MOST_NAMED: usize = 10;

struct Controller {
    context: Arc<Context>,
    caches: Arc<Caches>,
    queue: Arc<Queue<NamespacedName>>,
}

/// Runs until it is dropped.
pub async fn run(context: Arc<Context>, caches: Arc<Caches>) -> anyhow::Result<()> {
    tokio::join!(caches.policies.synced(), caches.kustomizations.synced());
    let (metrics, queue) = (context.metrics.clone(), Arc::<Queue<_>>::default());
    let controller = Arc::new(Controller { context, caches: caches.clone(), queue: queue.clone() });
    controller.follow(&caches.policies);
    controller.follow(&caches.kustomizations);
    controller.follow(&caches.releases);
    runtime::run(controller, queue, WORKERS, metrics).await;
    Ok(())
}

impl Controller {
    /// An edit of either kind can change what any policy of its namespace governs.
    fn follow<K: Kind>(self: &Arc<Self>, store: &Store<K>) {
        let controller = Arc::downgrade(self);
        store.on_change(move |key, old, new| {
            let Some(this) = controller.upgrade().filter(|_| was_edited(old, new)) else { return };
            for policy in this.caches.policies.within(&key.namespace) {
                this.queue.wake(&policy.meta.key(), Priority::Routine);
            }
        });
    }
}

impl Reconciler for Controller {
    type Key = NamespacedName;

    fn subject(key: &NamespacedName) -> Subject {
        Subject::of::<SyncPolicy>(key)
    }

    fn is_mine(&self, key: &NamespacedName) -> bool {
        self.context.mine(&self.caches.policies, key).is_some()
    }

    async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Result<Next, Error> {
        let policies = &self.caches.policies;
        if let Some(policy) = self.context.mine(policies, &key) {
            let namespace = &key.namespace;
            let owners = OwnerKind::ALL.map(|kind| self.caches.all(kind, Some(namespace))).concat();
            let status = status(&policy, &policies.within(namespace), &owners);
            policies.write_status(&policy, &status).await?;
        }
        Ok(Next::default())
    }
}

fn status(policy: &Policy, all: &[Policy], owners: &[OwnerObject]) -> Status {
    let (mut selected, mut overridden) = (Vec::new(), Vec::new());
    for owner in owners.iter().filter(|it| selects(policy, it.meta())) {
        let (name, meta) = (owner.owner().argument(), owner.meta());
        selected.push(name.clone());
        if let Some(older) = winner(all, meta).filter(|one| one.meta.name != policy.meta.name) {
            overridden.push(Overridden { name, by: older.meta.name.to_string() });
        }
    }
    let (ready, reason, message) = match Rules::read(policy) {
        Ok(_) => (True, "ReconciliationSucceeded", summary(&selected, &overridden)),
        Err(why) => (False, INVALID_POLICY, why),
    };
    let (mut conditions, generation) = (policy.status.conditions.clone(), policy.meta.generation);
    conditions.set(Conditions::READY, ready, reason, &message, generation);
    Status { observed_generation: generation, conditions, selected, overridden }
}

fn summary(selected: &[String], overridden: &[Overridden]) -> String {
    let lost: Vec<_> =
        overridden.iter().map(|Overridden { name, by }| format!("{name} ({by})")).collect();
    match (some_of(selected, MOST_NAMED), some_of(&lost, MOST_NAMED)) {
        (selected, _) if selected.is_empty() => "selects no Kustomization".into(),
        (selected, lost) if lost.is_empty() => format!("selects {selected}"),
        (selected, lost) => format!("selects {selected}; an older policy wins for {lost}"),
    }
}
