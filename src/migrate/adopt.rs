//! Applying Git to the release's objects, through the engine, and removing what is left of Helm.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::plan::{Adoption, Plan};
use super::{Destination, Error, Migration, retrying};
use crate::changeset::Live;
use crate::changeset::handover::{strip_helm_metadata, without_helm_manager};
use crate::cluster::{self, Address};
use crate::delivery;
use crate::manifest::{ObjectId, merge_patch, some_of};
use crate::sync::record::Note;
use crate::sync::{Cluster, Connection, concurrently};

/// The manifest that Git has for an object.
pub fn in_git(selection: &delivery::Adoption, id: &ObjectId) -> Value {
    selection.build.find(id).map(|rendered| rendered.value()).unwrap_or_default()
}

impl Migration<'_> {
    /// The part of a build that a plan adopts or creates.
    pub(super) fn selection<'a>(
        &self,
        destination: &Destination<'a>,
        plan: &Plan,
    ) -> delivery::Adoption<'a> {
        let adopted = plan.adopted.iter().map(|adoption| adoption.address.id());
        let ids: Vec<_> = adopted.chain(plan.new.iter().cloned()).collect();
        let written: BTreeSet<_> =
            ids.iter().filter_map(|id| Some(&destination.build.find(id)?.id)).collect();
        delivery::Adoption {
            delivery: destination.delivery,
            connection: Connection::new(Cluster::new(self.target.clone(), None), None, None),
            build: destination.build.only(|rendered| written.contains(&rendered.id)),
        }
    }

    pub(super) async fn adopt(
        &self,
        destination: &mut Destination<'_>,
        plan: &Plan,
    ) -> Result<(), Error> {
        let selection = self.selection(destination, plan);
        destination.state.inventory.extend(plan.inventory.iter().cloned());
        let left = plan.left.iter().filter(|(id, _)| destination.build.find(id).is_none());
        let notes = left.map(|(id, _)| Note::left_by_migration(id.clone(), &self.subject.release));
        destination.state.record.add_notes(notes);
        destination.store.save(destination.state).await?;
        let report = selection.apply().await;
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
    async fn clean_up(
        &self,
        adoption: &Adoption,
        selection: &delivery::Adoption<'_>,
    ) -> Result<(), Error> {
        let Adoption { address, uid, .. } = adoption;
        let in_git = in_git(selection, &address.id());
        let cleaned = retrying(|| async {
            let object = self.target.get_metadata(address).await?.unwrap_or_default();
            let live = Live::parse(&object);
            if live.uid != uid || !live.is_owned_by(&self.owner()) {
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
