//! Whether a peer that does not build, or whose source does not answer, may have gained the
//! objects that we are about to delete.
//!
//! One that was broken all along must not hold every deletion for ever, so the question is always
//! what has changed, and since when.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};

use super::family::Family;
use super::{Found, Output, Peers};
use crate::changeset::Owner;
use crate::changeset::peers::Doubt;
use crate::delivery::SourceState;
use crate::delivery::reason::{ARTIFACT_FAILED, SOURCE_NOT_READY};
use crate::delivery::session::Baseline;
use crate::source::Artifact;
use crate::tree::compare::same_files;

/// What happened this shortly before a parent deleted us may have come with the same commit.
const SAME_COMMIT: TimeDelta = TimeDelta::minutes(10);

impl Peers<'_> {
    pub(super) fn doubt<'a>(
        &self,
        peer: &'a Found,
        family: &Family<'a>,
        found: &[Arc<Found>],
    ) -> Option<Doubt> {
        let is_unknown = match peer.source_state()? {
            SourceState::Failing(since) => {
                // A chart that is fetched ahead fails anew each time.
                let is_stuck = peer.object.owner().is_helm_release()
                    && !peer.object.is_live()
                    && self.has_long_been_stopped(peer.driver(found));
                !self.is_old(since) && !self.has_long_lacked_an_artifact(peer) && !is_stuck
            }
            state => state == SourceState::Awaited,
        };
        if is_unknown {
            return Some(Doubt::SourceUnknown(peer.object.owner()));
        }
        // Its folder went with the commit that moves or removes it, and a successor is a peer itself.
        let is_replaced =
            peer.output.lacks_its_path() && (family.has_successor(peer) || family.is_dropped(peer));
        if peer.output.build().is_some() || is_replaced {
            return None;
        }
        let is_new = !peer.object.is_live() && !self.has_long_been_stopped(peer.driver(found));
        self.may_have_gained(peer, is_new).then(|| Doubt::DoesNotBuild(peer.object.owner()))
    }

    /// Whether a live owner gets nowhere, with the same files as at our previous revision.
    pub(super) fn has_long_been_stopped(&self, peer: &Found) -> bool {
        peer.is_stopped() && peer.object.is_live() && !self.may_have_gained(peer, false)
    }

    /// Whether that was before our previous revision.
    pub(super) fn is_old(&self, time: DateTime<Utc>) -> bool {
        self.previous_revision_at
            .is_some_and(|at| time <= at.min(self.deleted_by_parent_since().unwrap_or(at)))
    }

    /// A parent's commit deletes us while our own path stays the same, so our baseline may have
    /// moved on to that very commit. This is the earliest that it can have come.
    fn deleted_by_parent_since(&self) -> Option<DateTime<Utc>> {
        Owner::parent_of(self.run.delivery.object.as_ref()?.meta())?;
        Some(self.deleted_at()? - SAME_COMMIT)
    }

    fn has_long_lacked_an_artifact(&self, peer: &Found) -> bool {
        let status = peer.object.status();
        artifact(peer).is_none()
            && status.failure().is_some_and(|(since, why)| {
                [ARTIFACT_FAILED, SOURCE_NOT_READY].contains(&why) && self.is_old(since)
            })
    }

    /// `is_new` for a spec that a build may have gained only now.
    fn may_have_gained(&self, peer: &Found, is_new: bool) -> bool {
        // What a release has does not follow from the revision of its chart.
        let is_ours = !self.us().is_helm_release()
            && !peer.object.owner().is_helm_release()
            && peer.source_ref.as_ref() == Some(&self.run.delivery.source);
        if let Some(lately) = self.deleted_by_parent_since() {
            if is_new || is_child_made_since(peer, lately) {
                return true;
            }
            if is_ours {
                return self.may_be_our_successor(peer, lately);
            }
        }
        match &self.baseline {
            _ if !is_ours => {
                self.has_changed_on_its_source(peer, !peer.object.is_live() && !is_new)
            }
            _ if is_new => true,
            Some(Baseline { artifact, at, .. }) => {
                is_child_made_since(peer, *at) || self.has_changed_since(artifact, peer)
            }
            None if self.has_failed_unchanged(peer) => false,
            None => is_child_made_since(peer, DateTime::UNIX_EPOCH) || !is_unstarted(peer),
        }
    }

    /// We have no earlier revision of another source to compare with.
    fn has_changed_on_its_source(&self, peer: &Found, has_stopped_parent: bool) -> bool {
        let (status, Some(artifact)) = (peer.object.status(), artifact(peer)) else { return false };
        let has_long_failed =
            status.is_observed && status.failure().is_some_and(|(since, _)| self.is_old(since));
        let is_stopped =
            has_stopped_parent || has_long_failed || peer.object.pause(Utc::now()).is_some();
        peer.source_state() != Some(SourceState::Stopped)
            && !(is_stopped && self.is_old(artifact.known_since))
    }

    fn has_failed_unchanged(&self, peer: &Found) -> bool {
        let status = peer.object.status();
        let attempted = status.attempted_revision.filter(|_| status.failure().is_some());
        attempted.is_some_and(|revision| self.env().is_unchanged(peer.object.path(), revision))
    }

    fn may_be_our_successor(&self, peer: &Found, lately: DateTime<Utc>) -> bool {
        let revisions = self.baseline.iter().flat_map(|baseline| {
            let before = baseline.before.iter().filter(|(_, until)| *until > lately);
            before.map(|(artifact, _)| artifact).chain([&baseline.artifact])
        });
        let mut revisions = revisions.peekable();
        broke_since(peer, lately)
            || (revisions.peek().is_none() && !is_unstarted(peer))
            || revisions.any(|before| self.has_changed_since(before, peer))
    }

    fn has_changed_since(&self, before: &Artifact, peer: &Found) -> bool {
        let Some(now) = artifact(peer) else { return false };
        let built_then = peer.object.status().applied_revision == Some(&before.revision);
        let read_other_files = matches!(&peer.output, Output::Broken(built) if !self.env().builds().holds_for(built, &*before.tree));
        // A failed build stops early, so it has not read all that may have changed.
        let has_other_files = || !same_files(&*before.tree, &*now.tree, peer.object.path());
        (built_then && before.revision != now.revision) || read_other_files || has_other_files()
    }
}

fn artifact(peer: &Found) -> Option<&Artifact> {
    peer.source.as_ref()?.artifact.as_deref()
}

/// It has never applied anything, and its folder is not there yet.
fn is_unstarted(peer: &Found) -> bool {
    peer.object.status().applied_revision.is_none() && peer.output.lacks_its_path()
}

fn is_child_made_since(peer: &Found, time: DateTime<Utc>) -> bool {
    let meta = peer.object.meta();
    // The server rounds the time of creation down to the second.
    let is_new = meta.creation_timestamp.is_none_or(|made| made + TimeDelta::seconds(1) >= time);
    is_new && peer.object.status().applied_revision.is_none() && Owner::parent_of(meta).is_some()
}

/// By its own status, which says nothing while it is paused.
fn broke_since(peer: &Found, time: DateTime<Utc>) -> bool {
    peer.object.pause(Utc::now()).is_none()
        && peer.object.status().failure().is_none_or(|(since, _)| since > time)
}
