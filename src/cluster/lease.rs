//! Whether another controller is at work, judged by its leader-election Lease.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use tokio::sync::{Notify, watch};

use super::{Cache, Client, Filter, Resource, Task};
use crate::manifest::NamespacedName;

pub const LEASE: Resource = Resource::namespaced("coordination.k8s.io", "v1", "Lease", "leases");

pub const SOURCE_CONTROLLER: &str = "source-controller-leader-election";
pub const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller-leader-election";

pub const UPGRADE_CONTROLLER: &str = "system-upgrade-controller";
/// Begins the identity of every Lease that holdfast holds.
pub const HOLDER_PREFIX: &str = "holdfast_";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LeaseSpec {
    pub holder_identity: String,
    pub lease_duration_seconds: i32,
    pub renew_time: Option<DateTime<Utc>>,
}

impl LeaseSpec {
    /// When the Lease runs out, if something other than holdfast has it.
    pub fn held_by_other_until(&self) -> Option<DateTime<Utc>> {
        self.held_until().filter(|_| !self.holder_identity.starts_with(HOLDER_PREFIX))
    }

    fn held_until(&self) -> Option<DateTime<Utc>> {
        if self.holder_identity.is_empty() {
            return None;
        }
        self.renew_time?.checked_add_signed(TimeDelta::seconds(self.lease_duration_seconds.into()))
    }
}

/// Follows the Leases of one name, in whichever namespace.
pub struct OtherController {
    active: watch::Receiver<bool>,
    _task: Task,
}

impl OtherController {
    /// Returns once it is known whether the other controller is active.
    pub async fn observe(client: &Client, lease_name: &str) -> Self {
        Self::follow(client, Filter::named(lease_name), LeaseSpec::held_by_other_until).await
    }

    /// The same for whoever holds one Lease, be it another holdfast.
    pub async fn holder_of(client: &Client, lease: &NamespacedName) -> Self {
        let filter = Filter::named(&lease.name).within(&lease.namespace);
        Self::follow(client, filter, LeaseSpec::held_until).await
    }

    async fn follow(
        client: &Client,
        filter: Filter,
        held_until: fn(&LeaseSpec) -> Option<DateTime<Utc>>,
    ) -> Self {
        let decode = |lease: &serde_json::Value| LeaseSpec::deserialize(&lease["spec"]).ok();
        let leases = Cache::start(client, &LEASE, filter, decode);
        let changed = Arc::new(Notify::new());
        let wake = changed.clone();
        leases.on_change(move |_, _, _| wake.notify_one());
        leases.synced().await;

        let time_left = move || {
            let until = leases.all().iter().filter_map(|lease| held_until(lease)).max()?;
            (until - Utc::now()).to_std().ok()
        };
        let (sender, active) = watch::channel(time_left().is_some());
        let task = Task::spawn(async move {
            loop {
                let left = time_left();
                sender.send_if_modified(|active| {
                    std::mem::replace(active, left.is_some()) != left.is_some()
                });
                match left {
                    Some(left) => drop(tokio::time::timeout(left, changed.notified()).await),
                    None => changed.notified().await,
                }
            }
        });
        Self { active, _task: task }
    }

    pub fn is_active(&self) -> bool {
        *self.active.borrow()
    }

    pub async fn wait_until_active_is(&self, wanted: bool) {
        // The sender lives as long as `self`, so the wait cannot fail.
        let _ = self.subscribe().wait_for(|active| *active == wanted).await;
    }

    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.active.clone()
    }
}
