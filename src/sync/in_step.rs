//! Lets a sync pass over the objects that an earlier one found in step, until their manifests or
//! the objects change. So a commit or a drift costs little more than the objects that it concerns.
//!
//! It holds only for a build with the same objects, in an inventory that has no others. A sync
//! that may have anything to prune looks at every object.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use super::item::{Item, Progress};
use super::{Engine, Record, Run, State};
use crate::changeset::{Action, Build, Inventory, OnDrift, Protection, Rendered, Skip};
use crate::cluster::{Catalog, Unchanged};

pub struct InStep {
    catalog: Weak<Catalog>,
    inventory: Inventory,
    /// Those of the build, in its order. One that lacks the proof is decided on again.
    objects: Vec<(Arc<Rendered>, Option<Unchanged>)>,
}

impl InStep {
    /// The same for `build`, without the proofs that have ended. `None` if all must be looked at.
    pub fn carried_to(mut self, build: &Build, state: &State, now: &Arc<Catalog>) -> Option<Self> {
        if !std::ptr::eq(self.catalog.as_ptr(), &**now)
            || self.inventory != state.inventory
            || self.objects.len() != build.objects().len()
        {
            return None;
        }
        let recorded = names_in(&state.record);
        for ((known, proof), rendered) in self.objects.iter_mut().zip(build.objects()) {
            if !Arc::ptr_eq(known, rendered) {
                if known.id != rendered.id || rendered.wave.is_some() {
                    return None;
                }
                proof.take_if(|_| known.digest != rendered.digest);
                *known = rendered.clone();
            }
            proof.take_if(|it| !it.holds() || recorded.contains(rendered.id.name.as_str()));
        }
        Some(self)
    }

    /// The objects that a sync must decide on.
    pub fn open(&self) -> Vec<Arc<Rendered>> {
        let open = self.objects.iter().filter(|(_, proof)| proof.is_none());
        open.map(|(rendered, _)| rendered.clone()).collect()
    }
}

/// What the record says of an object is kept true only by a decision on it.
fn names_in(record: &Record) -> HashSet<&str> {
    let noted = record.notes.iter().chain(&record.waiting).map(|note| &note.object);
    noted.chain(record.remembered.keys()).map(|id| id.name.as_str()).collect()
}

impl Engine<'_> {
    /// Hooks, approvals, a resync and drift that is left alone each need all the objects.
    pub(super) fn may_pass_over(&self, build: &Build, record: &Record) -> bool {
        let drift_policy = self.policy.drift_policy;
        build.hooks().is_empty()
            && record.hooks.is_none()
            && self.policy.release.is_none()
            && record.approvals.approved.is_empty()
            && drift_policy.drift == OnDrift::Correct
            && !drift_policy.resync
    }

    /// For an object that needs no write, and of which there is nothing to report.
    fn proof(&self, item: &Item) -> Option<Unchanged> {
        let (live, watch) = (item.live.as_ref()?, item.served.as_ref()?.watch.as_ref()?);
        let markers = [&live.markers, &item.desired.rendered.markers];
        let is_in_step = matches!(item.progress, Progress::Decided)
            && item.action == Action::Skip(Skip::Unchanged)
            && item.applied.as_ref().is_some_and(|it| it.contention.is_none())
            && markers.iter().all(|it| it.protection == Protection::default())
            && live.helm_release.is_none()
            && !self.may_be_claimed(item);
        is_in_step.then(|| watch.unchanged(&item.desired.id.namespaced_name(), live))?
    }
}

impl Run<'_> {
    /// What the next sync may go by, now that this one has pruned. It began with `earlier`.
    pub(super) fn found_in_step(
        &self,
        earlier: Option<InStep>,
        build: &Build,
        catalog: &Arc<Catalog>,
    ) -> Option<InStep> {
        let State { inventory, record } = &self.report.state;
        let mut objects = match earlier {
            Some(earlier) => earlier.objects,
            None => build.objects().iter().map(|it| (it.clone(), None)).collect(),
        };
        let open = Vec::from_iter(objects.iter_mut().filter(|(_, proof)| proof.is_none()));
        // An object that is there twice has one item, and a wave waits for all before it.
        if open.len() != self.items.len()
            || open.iter().any(|(rendered, _)| rendered.wave.is_some())
            || !self.engine.may_pass_over(build, record)
            || !self.candidate_ids().is_empty()
        {
            return None;
        }
        for ((_, proof), item) in open.into_iter().zip(&self.items) {
            *proof = self.engine.proof(item);
        }
        let (catalog, inventory) = (Arc::downgrade(catalog), inventory.clone());
        objects.iter().any(|it| it.1.is_some()).then_some(InStep { catalog, inventory, objects })
    }
}
