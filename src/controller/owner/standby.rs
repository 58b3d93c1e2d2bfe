//! Never two controllers for one owner: holdfast works on a kind only once the Lease of Flux's
//! controller of it is its own, and keeps it so that a Flux which comes back stays on standby.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use crate::changeset::OwnerKind;
use crate::cluster::leader_election::HeldLease;
use crate::cluster::lease::{FluxLease, HOLDER_PREFIX, LEASE, LeaseSpec};
use crate::cluster::{Cache, Client, Filter, Task};
use crate::controller::Context;
use crate::install::DEPLOYMENT;
use crate::manifest::{NamespacedName, items, text};

/// The Lease is never released, and lasts this long, so that Flux does not win a restart of holdfast.
const LEASE_DURATION: Duration = Duration::from_secs(120);
/// How often the watched copy of Flux's Lease is compared with the clock.
const GLANCE: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Standby {
    kind: OwnerKind,
    client: Client,
    /// With a shard, only that of the same shard: Flux needs its others for the other owners.
    leases: Arc<Cache<Lease>>,
    shard: Option<String>,
}

struct Lease {
    key: NamespacedName,
    spec: LeaseSpec,
    object: Value,
}

impl Standby {
    /// Returns once the Leases are known.
    pub async fn observe(context: &Context, kind: OwnerKind) -> Self {
        let client = context.client.clone();
        let filter = match context.options.shard() {
            Some(shard) => Filter::named(&FluxLease::of(kind).of_shard(&shard.text)),
            None => FluxLease::of(kind).filter(&client).await,
        };
        let leases = Cache::start(&client, &LEASE, filter, move |it| decode(kind, it));
        // A shard may have rights to its own Lease only.
        if let Err(error) = leases.health().await
            && !(error.is_forbidden() && context.options.shard().is_some())
        {
            tracing::warn!(%error, "waiting until Leases can be listed, to see whether Flux runs");
            leases.synced().await;
        }
        let shard = context.options.shard().map(|it| it.text.clone());
        Self { kind, client, leases: Arc::new(leases), shard }
    }

    pub fn may_work(&self) -> bool {
        self.obstacle().is_none()
    }

    /// Takes each Lease when it is free, and calls `resume` whenever work may begin again.
    pub async fn run(&self, resume: impl Fn()) {
        let (leases, kind, flux) = (&self.leases, self.kind.name(), self.kind.manager());
        let changed = Arc::new(Notify::new());
        let wake = changed.clone();
        leases.on_change(move |_, _, _| wake.notify_one());
        let (mut holders, mut stood_by) = (HashMap::new(), false);
        loop {
            holders.retain(|key, _| leases.get(key).is_some());
            for lease in leases.all() {
                let holding = || self.clone().hold(lease.key.clone());
                holders.entry(lease.key.clone()).or_insert_with(|| Task::spawn(holding()));
            }
            let obstacle = self.obstacle();
            match &obstacle {
                Some(lease) if !stood_by => tracing::warn!(
                    lease = %lease.key,
                    holder = lease.spec.holder_identity,
                    "leaving every {kind} to {flux} until its Lease is free: \
                     stop it, or give holdfast a shard of its own with --watch-label-selector"
                ),
                None if stood_by => {
                    tracing::info!("taking the {kind}s over from {flux}");
                    resume();
                }
                _ => {}
            }
            stood_by = obstacle.is_some();
            changed.notified().await;
        }
    }

    fn obstacle(&self) -> Option<Arc<Lease>> {
        let mut leases = self.leases.all().into_iter();
        leases.find(|lease| !lease.spec.holder_identity.starts_with(HOLDER_PREFIX))
    }

    /// An earlier holdfast's Lease is taken at once: waiting for it to run out would be a race with Flux.
    async fn hold(self, key: NamespacedName) {
        let is_free = |lease: &Arc<Lease>| lease.spec.held_by_other_until() < Some(Utc::now());
        let (flux, mut has_told) = (self.kind.manager(), false);
        loop {
            if let Some(lease) = self.leases.get(&key).filter(is_free) {
                if self.is_restarting(&lease).await {
                    if !std::mem::replace(&mut has_told, true) {
                        tracing::warn!(lease = %key, "the Lease is free, and is left to {flux} until its Deployment is scaled to zero");
                    }
                    tokio::time::sleep(AFTER_FAILURE).await;
                    continue;
                }
                match HeldLease::take(&self.client, &key, Some(&lease.object), LEASE_DURATION).await
                {
                    Ok(mut held) => {
                        let loss = held.keep().await;
                        tracing::warn!(lease = %key, %loss, "lost the Lease of {flux}");
                    }
                    Err(error) if error.is_conflict() => {}
                    Err(error) => {
                        tracing::warn!(lease = %key, %error, "the Lease of {flux} cannot be taken");
                        tokio::time::sleep(AFTER_FAILURE).await;
                    }
                }
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    /// helm-controller may be meant to stay beside holdfast, and gives its Lease up at each restart.
    async fn is_restarting(&self, lease: &Lease) -> bool {
        if self.kind != OwnerKind::HelmRelease
            || lease.spec.holder_identity.starts_with(HOLDER_PREFIX)
        {
            return false;
        }
        let is_wanted = |deployment: &Value| {
            let spec = &deployment["spec"];
            let mut flags = items(&spec["template"]["spec"]["containers"][0]["args"]).map(text);
            text(&deployment["metadata"]["name"]).contains(self.kind.manager())
                && spec["replicas"] != 0
                && self.shard.as_ref().is_none_or(|shard| {
                    flags.any(|flag| {
                        flag.strip_prefix("--watch-label-selector=").unwrap_or(flag) == shard
                    })
                })
        };
        let beside = Filter::default().within(&lease.key.namespace);
        self.client
            .list(&DEPLOYMENT, &beside)
            .await
            .map_or_else(|error| error.is_transient(), |all| all.iter().any(is_wanted))
    }
}

fn decode(kind: OwnerKind, object: &Value) -> Option<Lease> {
    let name = object["metadata"]["name"].as_str().filter(|it| FluxLease::of(kind).is_named(it))?;
    Some(Lease {
        key: NamespacedName::new(object["metadata"]["namespace"].as_str()?, name),
        spec: LeaseSpec::deserialize(&object["spec"]).unwrap_or_default(),
        object: object.clone(),
    })
}
