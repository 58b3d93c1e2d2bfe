//! A dependant deletes before what it depends on, so that an operator outlives its resources.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::Utc;

use super::family::Family;
use super::{Found, Peers};
use crate::api::FINALIZER;
use crate::api::kustomization::PRUNE_HELD;
use crate::changeset::Owner;
use crate::changeset::deletion::Approvals;
use crate::delivery::reason::DEPENDENCY_NOT_READY;
use crate::source::end_of_second;
use crate::sync::record::NoteState;

impl Peers<'_> {
    /// An owner that depends on us, directly or not, and has objects to delete.
    pub(super) fn dependant<'a>(
        &self,
        found: &'a [Arc<Found>],
        family: &Family<'a>,
    ) -> Option<Owner> {
        let live: Vec<_> = found.iter().map(Arc::as_ref).filter(|it| it.object.is_live()).collect();
        let mut dependants = HashMap::<_, Vec<_>>::new();
        for peer in &live {
            for dependency in peer.object.depends_on() {
                dependants.entry(dependency).or_default().push(peer.object.owner());
            }
        }
        let (mut reached, mut open) = (HashSet::new(), vec![self.us().clone()]);
        while let Some(owner) = open.pop() {
            open.extend(
                dependants
                    .remove(&owner)
                    .into_iter()
                    .flatten()
                    .filter(|it| reached.insert(it.clone())),
            );
        }
        // In a cycle each would wait for the other.
        if self.run.delivery.object.as_ref()?.depends_on().iter().any(|it| reached.contains(it)) {
            return None;
        }
        let waits = |peer: &&'a Found| {
            reached.contains(&peer.object.owner())
                && !family.goes_with_us(peer)
                && (has_deletions(peer, family) || self.has_newly_held(peer))
        };
        live.into_iter().find(waits).map(|peer| peer.object.owner())
    }

    /// A deletion that has waited for approval since before our previous revision is no part of this one.
    fn has_newly_held(&self, peer: &Found) -> bool {
        let held = peer.object.status().conditions.get(PRUNE_HELD);
        let is_new = held.is_none_or(|it| !self.is_old(end_of_second(it.last_transition_time)));
        let Approvals { pending, approved, .. } = &peer.record.approvals;
        let is_due = (is_new && pending.is_some()) || !approved.is_empty();
        is_due && peer.object.pause(Utc::now()).is_none()
    }
}

fn has_deletions<'a>(peer: &'a Found, family: &Family<'a>) -> bool {
    let (meta, inventory) = (peer.object.meta(), peer.object.inventory().unwrap_or_default());
    if inventory.is_empty() || peer.object.pause(Utc::now()).is_some() {
        return false;
    }
    if meta.is_terminating() || family.is_dropped(peer) {
        return meta.has_finalizer(FINALIZER);
    }
    let Some(build) = peer.output.build().filter(|_| peer.object.prunes() && !has_failed(peer))
    else {
        return false;
    };
    let stays = [NoteState::Held, NoteState::Moving, NoteState::Paused];
    let notes = stays.into_iter().flat_map(|state| peer.record.notes_in(state));
    let staying: HashSet<_> = notes.map(|note| &note.object).collect();
    inventory.ids().any(|id| build.find(id).is_none() && !staying.contains(id))
}

/// At its newest revision, so that it prunes nothing.
fn has_failed(peer: &Found) -> bool {
    let (status, artifact) =
        (peer.object.status(), peer.source.as_ref().and_then(|it| it.artifact.as_ref()));
    status.failure().is_some_and(|(_, reason)| reason != DEPENDENCY_NOT_READY)
        && status.attempted_revision == artifact.map(|it| it.revision.as_str())
}
