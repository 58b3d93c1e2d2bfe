//! Applying Git to the release's objects, through the engine, and removing what is left of Helm.

use std::collections::BTreeSet;

use chrono::Utc;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use serde_json::{Value, json};

use super::plan::{Adoption, Plan};
use super::{APPLY_TIMEOUT, Destination, Error, Migration, retrying};
use crate::changeset::apply::Claim;
use crate::changeset::handover::{strip_helm_metadata, without_helm_manager};
use crate::changeset::{Live, Policy};
use crate::cluster::{self, Address};
use crate::health::Rules;
use crate::manifest::{NamespacedName, ObjectId, merge_patch, some_of};
use crate::sync::{
    Build, Engine, HookSettings, IgnoredFields, Ledger, Memory, Peers, Preview, State, Target,
    Wants, concurrently,
};

/// The part of a build that a plan adopts or creates.
pub struct Selection<'a> {
    build: Build,
    target: Target,
    owner: &'a NamespacedName,
    ignored: &'a IgnoredFields,
    health: Rules,
}

/// Stands in for the ledger and the peers: the plan has settled what they would be asked.
pub struct Handover;

impl<'a> Selection<'a> {
    pub fn new(migration: &'a Migration, destination: &Destination<'a>, plan: &Plan) -> Self {
        let adopted = plan.adopted.iter().map(|adoption| adoption.address.id());
        let ids: Vec<_> = adopted.chain(plan.new.iter().cloned()).collect();
        let written: BTreeSet<_> =
            ids.iter().filter_map(|id| Some(&destination.build.find(id)?.id)).collect();
        Self {
            build: destination.build.only(|rendered| written.contains(&rendered.id)),
            target: Target { client: migration.target.clone(), tracker: None },
            owner: &migration.to,
            ignored: destination.ignored,
            health: Rules::default(),
        }
    }

    pub fn in_git(&self, id: &ObjectId) -> Value {
        self.build.find(id).map(|rendered| rendered.value()).unwrap_or_default()
    }

    pub async fn preview(&self) -> Preview {
        self.engine().preview(&self.build, State::default(), &mut Memory::default()).await
    }

    fn engine(&self) -> Engine<'_> {
        Engine {
            target: &self.target,
            policy: Policy::new(self.owner.clone(), Utc::now()),
            ignored: self.ignored,
            default_namespace: None,
            build_was_applied: false,
            timeout: APPLY_TIMEOUT,
            hook_settings: HookSettings {
                retry_after: APPLY_TIMEOUT,
                asked_at: None,
                health: &self.health,
                has_history: true,
            },
            ledger: &Handover,
            peers: &Handover,
        }
    }
}

impl Migration<'_> {
    pub(super) async fn adopt(
        &self,
        destination: &mut Destination<'_>,
        plan: &Plan,
    ) -> Result<(), Error> {
        let selection = Selection::new(self, destination, plan);
        destination.state.inventory.0.extend(plan.inventory.0.clone());
        destination.ledger.save(destination.state).await?;
        let report = selection.engine().adopt(&selection.build).await;
        if !report.failures.is_empty() {
            let is_transient = report.failures.iter().all(|failure| failure.transient);
            let failures = some_of(&report.failures, 5);
            return Err(if is_transient {
                Error::Busy(failures)
            } else {
                Error::Refused(failures)
            });
        }
        let clean_ups = plan.adopted.iter().map(|adoption| self.clean_up(adoption, &selection));
        concurrently(clean_ups.collect::<Vec<_>>()).await.into_iter().collect()
    }

    /// Checks that the object is the same one and ours, and takes Helm's name off it.
    async fn clean_up(&self, adoption: &Adoption, selection: &Selection<'_>) -> Result<(), Error> {
        let Adoption { address, uid, .. } = adoption;
        let in_git = selection.in_git(&address.id());
        let cleaned = retrying(|| async {
            let object = self.target.get_metadata(address).await?.unwrap_or_default();
            let live = Live::parse(&object);
            if live.uid != uid || !live.is_owned_by(&self.to) {
                return Ok(false);
            }
            let mut clean = object.clone();
            strip_helm_metadata(&mut clean, &in_git);
            if let Some(entries) = without_helm_manager(&object, &in_git) {
                clean["metadata"]["managedFields"] = entries;
            }
            if clean != object {
                self.patch_seen(address, &object, merge_patch(&object, clean)).await?;
            }
            Ok(true)
        });
        let changed =
            || Error::Busy(format!("someone replaced or claimed {} meanwhile", address.id()));
        cleaned.await?.then_some(()).ok_or_else(changed)
    }

    /// A merge patch, on condition that the object is still as it was `seen`.
    pub(super) async fn patch_seen(
        &self,
        address: &Address,
        seen: &Value,
        mut patch: Value,
    ) -> Result<Value, cluster::Error> {
        let version = json!({"metadata": {"resourceVersion": seen["metadata"]["resourceVersion"]}});
        json_patch::merge(&mut patch, &version);
        self.target.patch(address, &patch).await
    }
}

impl Ledger for Handover {
    fn save<'a>(&'a self, _: &'a State) -> BoxFuture<'a, Result<(), cluster::Error>> {
        ready(Ok(())).boxed()
    }

    fn confirm(&self) -> BoxFuture<'_, Result<(), cluster::Error>> {
        ready(Err(cluster::Error::invalid("a migration deletes nothing".into()))).boxed()
    }
}

impl Peers for Handover {
    fn claim<'a>(
        &'a self,
        owner: &'a NamespacedName,
        _: &'a ObjectId,
    ) -> BoxFuture<'a, Result<Claim, cluster::Error>> {
        ready(Ok(Claim::Kustomization(owner.clone(), None))).boxed()
    }

    fn wants<'a>(&'a self, _: &'a [Address]) -> BoxFuture<'a, Result<Wants, cluster::Error>> {
        ready(Ok(Wants::default())).boxed()
    }

    fn helm_hands_over(&self) -> bool {
        true
    }
}
