//! Whether another controller is at work, judged by its leader-election Lease.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use tokio::sync::{Notify, watch};

use super::{Client, Filter, Mirror, Resource, Task};

pub const LEASE: Resource = Resource::namespaced("coordination.k8s.io", "v1", "Lease", "leases");

pub const SOURCE_CONTROLLER: &str = "source-controller-leader-election";
pub const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller-leader-election";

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
    pub fn held_by_rival_until(&self) -> Option<DateTime<Utc>> {
        if self.holder_identity.is_empty() || self.holder_identity.starts_with(HOLDER_PREFIX) {
            return None;
        }
        self.renew_time?.checked_add_signed(TimeDelta::seconds(self.lease_duration_seconds.into()))
    }
}

/// Follows the Leases of one name, in whichever namespace.
pub struct Rival {
    active: watch::Receiver<bool>,
    _task: Task,
}

impl Rival {
    /// Returns once it is known whether the rival is active.
    pub async fn observe(client: &Client, lease_name: &str) -> Self {
        let decode = |lease: &serde_json::Value| LeaseSpec::deserialize(&lease["spec"]).ok();
        let leases = Mirror::start(client, &LEASE, Filter::named(lease_name), decode);
        let changed = Arc::new(Notify::new());
        let wake = changed.clone();
        leases.on_change(move |_, _, _| wake.notify_one());
        leases.synced().await;

        let time_left = move || {
            let until =
                leases.all().iter().filter_map(|lease| lease.held_by_rival_until()).max()?;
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

    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.active.clone()
    }
}
