//! The SyncPolicy controller. It only writes status: each Kustomization reads its own policy.

mod choice;
mod rules;

use std::sync::Arc;
use std::time::Duration;

use choice::{Policy, selects, winner};
pub use choice::{governing, look_up_rules};
use futures::FutureExt;
pub use rules::Rules;

use super::Context;
use super::queue::{Priority, Queue};
use super::store::{Store, was_edited};
use crate::api::ConditionStatus::{False, True};
use crate::api::sync_policy::{Overridden, Status};
use crate::api::{Conditions, Kind, Kustomization, Object, SyncPolicy};
use crate::manifest::{NamespacedName, some_of};

/// The reason of a policy that cannot be read, and of the Kustomizations that it stops.
pub const INVALID_POLICY: &str = "InvalidPolicy";
const WORKERS: usize = 2;
const RETRY: Duration = Duration::from_secs(5);
const MOST_NAMED: usize = 10;

struct Controller {
    context: Arc<Context>,
    policies: Arc<Store<SyncPolicy>>,
    kustomizations: Arc<Store<Kustomization>>,
    queue: Arc<Queue<NamespacedName>>,
}

/// Runs until it is dropped.
pub async fn run(
    context: Arc<Context>,
    policies: Arc<Store<SyncPolicy>>,
    kustomizations: Arc<Store<Kustomization>>,
) -> anyhow::Result<()> {
    tokio::join!(policies.synced(), kustomizations.synced());
    let controller =
        Arc::new(Controller { context, policies, kustomizations, queue: Arc::default() });
    controller.follow(&controller.policies);
    controller.follow(&controller.kustomizations);
    controller.queue.clone().run(WORKERS, |key| controller.clone().reconcile(key).boxed()).await;
    Ok(())
}

impl Controller {
    /// An edit of either kind can change what any policy of its namespace governs.
    fn follow<K: Kind>(self: &Arc<Self>, store: &Store<K>) {
        let controller = Arc::downgrade(self);
        store.on_change(move |key, old, new| {
            let Some(this) = controller.upgrade().filter(|_| was_edited(old, new)) else { return };
            for policy in this.policies.within(&key.namespace) {
                this.queue.wake(&policy.meta.key(), Priority::Routine);
            }
        });
    }

    async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Option<Duration> {
        let policy = self.policies.get(&key).filter(|one| self.context.is_mine(&one.meta))?;
        let namespace = &key.namespace;
        let status = status(
            &policy,
            &self.policies.within(namespace),
            &self.kustomizations.within(namespace),
        );
        let error = self.policies.write_status(&policy, &status).await.err()?;
        if !error.is_conflict() && !error.is_not_found() {
            tracing::warn!(object = %policy.id(), %error, "the status cannot be written");
        }
        Some(RETRY)
    }
}

fn status(
    policy: &Policy,
    all: &[Policy],
    kustomizations: &[Arc<Object<Kustomization>>],
) -> Status {
    let (mut selected, mut overridden) = (Vec::new(), Vec::new());
    for meta in kustomizations.iter().map(|one| &one.meta).filter(|meta| selects(policy, meta)) {
        selected.push(meta.name.to_string());
        if let Some(older) = winner(all, meta).filter(|one| one.meta.name != policy.meta.name) {
            overridden
                .push(Overridden { name: meta.name.to_string(), by: older.meta.name.to_string() });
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
