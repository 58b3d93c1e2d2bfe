//! Whether a peer that does not build may have gained the objects that we are about to delete.
//!
//! One that was broken all along must not hold every deletion on its source for ever, so the
//! question is always what has changed, and since when.

use chrono::{DateTime, TimeDelta, Utc};

use super::peers::{Neighbourhood, Output};
use super::session::Baseline;
use crate::api::{ConditionStatus, Conditions, Kustomization, Object};
use crate::changeset::OWNER_NAME;
use crate::controller::source::Snapshot;
use crate::tree::compare::same_files;

/// What happened this shortly before a parent deleted us may have come with the same commit.
const SAME_COMMIT: TimeDelta = TimeDelta::minutes(10);

type Peer = Object<Kustomization>;

impl Neighbourhood<'_> {
    pub(super) fn may_have_gained(&self, peer: &Peer, output: &Output, same_source: bool) -> bool {
        if matches!(output, Output::Renders(_)) {
            return false;
        }
        let us = &self.settings.object.meta;
        if let Some(deleted) = us.deletion_timestamp.filter(|_| us.label(OWNER_NAME).is_some()) {
            return self.may_be_our_successor(peer, output, same_source, deleted - SAME_COMMIT);
        }
        match &self.baseline {
            _ if !same_source => false,
            _ if is_unborn(peer) => true,
            Some(Baseline { snapshot, at, .. }) => {
                is_child_made_since(peer, *at) || self.has_changed_since(snapshot, peer, output)
            }
            None => is_child_made_since(peer, DateTime::UNIX_EPOCH) || !is_unstarted(peer, output),
        }
    }

    /// A parent's commit deletes us while our own path stays the same, so our baseline may have
    /// moved on to that very commit.
    fn may_be_our_successor(
        &self,
        peer: &Peer,
        output: &Output,
        same_source: bool,
        lately: DateTime<Utc>,
    ) -> bool {
        if is_unborn(peer) || is_child_made_since(peer, lately) {
            return true;
        }
        let revisions = self.baseline.iter().flat_map(|baseline| {
            let before = baseline.before.iter().filter(|(_, until)| *until > lately);
            before.map(|(snapshot, _)| snapshot).chain([&baseline.snapshot])
        });
        let mut revisions = revisions.peekable();
        same_source
            && (broke_since(peer, lately)
                || (revisions.peek().is_none() && !is_unstarted(peer, output))
                || revisions.any(|before| self.has_changed_since(before, peer, output)))
    }

    fn has_changed_since(&self, before: &Snapshot, peer: &Peer, output: &Output) -> bool {
        let Some(now) = self.snapshot else { return false };
        let built_then = peer.status.last_applied_revision.as_ref() == Some(&before.revision);
        let path = peer.spec.as_ref().ok().and_then(|spec| spec.path.as_deref());
        let read_other_files = matches!(output, Output::Broken(built) if !self.controller.builder.holds_for(built, &*before.tree));
        // A failed build stops early, so it has not read all that may have changed.
        let has_other_files = || !same_files(&*before.tree, &*now.tree, path.unwrap_or_default());
        (built_then && before.revision != now.revision) || read_other_files || has_other_files()
    }
}

/// It is only in some Kustomization's output so far.
pub(super) fn is_unborn(peer: &Peer) -> bool {
    peer.meta.uid.is_empty()
}

/// It has never applied anything, and its folder is not there yet.
fn is_unstarted(peer: &Peer, output: &Output) -> bool {
    peer.status.last_applied_revision.is_none() && output.lacks_its_path()
}

fn is_child_made_since(peer: &Peer, time: DateTime<Utc>) -> bool {
    // The server rounds the time of creation down to the second.
    let is_new =
        peer.meta.creation_timestamp.is_none_or(|made| made + TimeDelta::seconds(1) >= time);
    is_new && peer.status.last_applied_revision.is_none() && peer.meta.label(OWNER_NAME).is_some()
}

/// By its own status, which says nothing while it is paused.
fn broke_since(peer: &Peer, time: DateTime<Utc>) -> bool {
    let failing = peer
        .status
        .conditions
        .get(Conditions::READY)
        .filter(|ready| ready.status == ConditionStatus::False);
    peer.pause(Utc::now()).is_none()
        && failing.is_none_or(|ready| ready.last_transition_time > time)
}
