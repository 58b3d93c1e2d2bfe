//! Whether another controller is at work, judged by its leader-election Lease.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use tokio::sync::{Notify, watch};

use super::{Cache, Client, Filter, Resource, Task};
use crate::changeset::OwnerKind;
use crate::manifest::{Digest, NamespacedName};

pub const LEASE: Resource = Resource::namespaced("coordination.k8s.io", "v1", "Lease", "leases");

pub const SOURCE_CONTROLLER: FluxLease = FluxLease("source-controller-leader-election");
pub const SOURCE_WATCHER: FluxLease = FluxLease("source-watcher-leader-election");
pub const KUSTOMIZE_CONTROLLER: FluxLease = FluxLease("kustomize-controller-leader-election");

pub const HELM_CONTROLLER: FluxLease = FluxLease("helm-controller-leader-election");
pub const NOTIFICATION_CONTROLLER: FluxLease = FluxLease("notification-controller-leader-election");
pub const UPGRADE_CONTROLLER: &str = "system-upgrade-controller";
/// Begins the identity of every Lease that holdfast holds.
pub const HOLDER_PREFIX: &str = "holdfast_";

/// Keeps a field selector within the length of a URL.
const MOST_EXCLUDED: usize = 100;

/// The name of a Flux controller's Lease. With `--watch-label-selector`, it gets a suffix.
#[derive(Clone, Copy)]
pub struct FluxLease(pub &'static str);

impl FluxLease {
    /// That of the controller which serves a kind of owner.
    pub fn of(kind: OwnerKind) -> Self {
        match kind {
            OwnerKind::Kustomization => KUSTOMIZE_CONTROLLER,
            OwnerKind::HelmRelease => HELM_CONTROLLER,
        }
    }
    /// The suffix is a digest of the selector as it was written.
    pub fn of_shard(self, selector: &str) -> String {
        format!("{}-{:.8}", self.0, Digest::of(selector).hex())
    }

    /// With or without a shard.
    pub fn is_named(self, name: &str) -> bool {
        let is_digest = |it: &str| it.len() == 8 && it.bytes().all(|it| it.is_ascii_hexdigit());
        name.strip_prefix(self.0)
            .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_digest))
    }

    /// Admits those of any shard. The server cannot select by the start of a name, so this names
    /// the other Leases that there are now, whose renewals would else all be sent.
    pub async fn filter(self, client: &Client) -> Filter {
        let mut filter =
            Filter { fields: "metadata.namespace!=kube-node-lease".into(), ..Filter::default() };
        let all = client.list(&LEASE, &filter.clone().metadata()).await.unwrap_or_default();
        let names = all.iter().filter_map(|lease| lease["metadata"]["name"].as_str());
        let others: BTreeSet<_> = names.filter(|name| !self.is_named(name)).collect();
        for name in others.into_iter().take(MOST_EXCLUDED) {
            filter.fields += &format!(",metadata.name!={name}");
        }
        filter
    }
}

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

/// Follows the Leases of one controller, in whichever namespace.
pub struct OtherController {
    active: watch::Receiver<bool>,
    _task: Task,
}

impl OtherController {
    /// Returns once it is known whether the other controller is active.
    pub async fn observe(client: &Client, lease_name: &str) -> Self {
        Self::follow(client, Filter::named(lease_name), |_| true, LeaseSpec::held_by_other_until)
            .await
    }

    /// The same for a Flux controller. With a `shard`, one that has another shard does not count.
    pub async fn observe_flux(client: &Client, lease: FluxLease, shard: Option<&str>) -> Self {
        let of_shard = shard.map(|selector| lease.of_shard(selector));
        let counts = move |name: &str| match &of_shard {
            Some(of_shard) => name == lease.0 || name == of_shard,
            None => lease.is_named(name),
        };
        Self::follow(client, lease.filter(client).await, counts, LeaseSpec::held_by_other_until)
            .await
    }

    /// The same for whoever holds one Lease, be it another holdfast.
    pub async fn holder_of(client: &Client, lease: &NamespacedName) -> Self {
        let filter = Filter::named(&lease.name).within(&lease.namespace);
        Self::follow(client, filter, |_| true, LeaseSpec::held_until).await
    }

    async fn follow(
        client: &Client,
        filter: Filter,
        counts: impl Fn(&str) -> bool + Send + Sync + 'static,
        held_until: fn(&LeaseSpec) -> Option<DateTime<Utc>>,
    ) -> Self {
        let decode = move |lease: &serde_json::Value| {
            counts(lease["metadata"]["name"].as_str()?).then_some(())?;
            LeaseSpec::deserialize(&lease["spec"]).ok()
        };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_adds_a_digest_of_its_selector() {
        let name = SOURCE_CONTROLLER.of_shard("!sharding.fluxcd.io/key");
        assert_eq!(name, "source-controller-leader-election-42da7484");
        assert!(SOURCE_CONTROLLER.is_named(&name) && !KUSTOMIZE_CONTROLLER.is_named(&name));
        assert!(!SOURCE_CONTROLLER.is_named("source-controller-leader-election-old"));
    }
}
