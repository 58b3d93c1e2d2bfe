//! The one rule for deleting: **only on current proof that nobody wants the object, or anything
//! that goes with it. A missing answer holds.**
//!
//! The client deletes nothing without a [`Permit`], and only this module makes one: [`decide`] for
//! a prune, [`recreation`] for `force`, and [`Permit::unless_protected`] for all else.

mod approval;
mod candidate;
mod contents;
mod permit;
mod recreation;
mod risk;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use approval::{APPROVE_PRUNE, Approvals};
pub use candidate::Candidate;
use compact_str::CompactString;
pub use contents::{Contained, ContainedOwner, Contents};
pub use permit::{Permit, Protected};
pub use recreation::recreation;

use super::peers::{Objection, PeerSet};
use super::volume::is_volume;
use super::{Action, Hold, Policy, Unmanaged};
use crate::manifest::ObjectId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    Revision,
    EmptyRevision,
    /// The owner is being deleted.
    Finalize,
    /// The same, under a deletion policy that says to delete.
    FinalizeByPolicy,
}

pub struct Facts {
    pub trigger: Trigger,
    pub candidates: Vec<Candidate>,
    /// The UIDs of the objects that Git still has.
    pub wanted_uids: BTreeSet<CompactString>,
    /// As the last decision left them.
    pub approvals: Approvals,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Delete(Permit),
    Hold(Hold),
    Unmanage(Unmanaged),
}

pub struct Decision {
    /// One for each candidate, in the same order. Only the next step has permits.
    pub verdicts: Vec<Verdict>,
    pub approvals: Approvals,
    /// Whether a deleted object stays in the inventory until it has gone, since something waits for that.
    pub awaits_termination: bool,
}

impl Trigger {
    pub fn is_finalize(self) -> bool {
        matches!(self, Self::Finalize | Self::FinalizeByPolicy)
    }
}

impl Verdict {
    /// What becomes of the object once all steps are taken.
    pub fn in_the_end(self) -> Action {
        if let Self::Hold(Hold::AfterDeletion(_)) = self { Action::Delete } else { self.into() }
    }
}

impl From<Verdict> for Action {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Delete(_) => Self::Delete,
            Verdict::Hold(why) => Self::Hold(why),
            Verdict::Unmanage(why) => Self::Unmanage(why),
        }
    }
}

/// What to do with the objects that are in the inventory and no longer in Git.
pub fn decide(facts: &Facts, peers: &PeerSet, policy: &Policy) -> Decision {
    let first = |one: &Candidate| match guard(one, &facts.wanted_uids, policy) {
        Verdict::Delete(permit) => {
            wanted_by_peer(one, peers).map_or(Verdict::Delete(permit), Verdict::Hold)
        }
        verdict => verdict,
    };
    let mut verdicts: Vec<_> = facts.candidates.iter().map(first).collect();
    let steps = steps::Steps::of(&facts.candidates);
    let risks = risk::assess(facts, &verdicts, &steps, peers, policy);
    let approvals = approval::settle(risks, &mut verdicts, &facts.approvals, policy);
    let awaits_termination = steps.hold_later_ones(facts, &mut verdicts, peers, policy);
    Decision { verdicts, approvals, awaits_termination }
}

/// What the object itself, and its owner's settings, say about deleting it.
pub fn guard(
    candidate: &Candidate,
    wanted_uids: &BTreeSet<CompactString>,
    policy: &Policy,
) -> Verdict {
    let Some(live) = &candidate.live else {
        return match candidate.is_unserved && policy.prune {
            true => Verdict::Hold(Hold::Unserved),
            false => Verdict::Unmanage(Unmanaged::Gone),
        };
    };
    let is_ours = live.is_owned_by(&policy.owner);
    Verdict::Unmanage(match Permit::checked(live, &candidate.protection(), policy.now) {
        _ if live.terminating && is_ours => return Verdict::Hold(Hold::Terminating),
        _ if live.terminating => Unmanaged::Terminating,
        _ if let Some(owner) = &candidate.unaware_owner => {
            return Verdict::Hold(Hold::ListedBy(owner.clone()));
        }
        _ if !is_ours => Unmanaged::NotOurs,
        // Flux lists and labels the CRDs of a chart's `crds` folder, which are in no release.
        _ if policy.owner.is_helm_release() && live.helm_release.is_none() => Unmanaged::NotOurs,
        _ if wanted_uids.contains(&live.uid) => Unmanaged::Alias,
        Err(Protected::Paused(pause)) => return Verdict::Hold(Hold::Paused(pause)),
        Err(Protected::Ignored) => Unmanaged::Ignored,
        Err(_) => Unmanaged::Kept,
        Ok(_) if live.markers.hook && !policy.owner.is_helm_release() => Unmanaged::Hook,
        Ok(_) if let Some(release) = &candidate.helm_release => Unmanaged::InHelm(release.clone()),
        Ok(_) if !policy.prune => Unmanaged::PruneOff,
        Ok(_) if policy.is_own_installation(&candidate.id) => Unmanaged::OwnInstallation,
        Ok(_) if is_permanent(&candidate.id) => Unmanaged::Permanent,
        Ok(permit) => return Verdict::Delete(permit),
    })
}

/// What the API server refuses to delete, whoever asks.
fn is_permanent(id: &ObjectId) -> bool {
    let name = id.name.as_str();
    (id.is_namespace() && matches!(name, "default" | "kube-system" | "kube-public"))
        || (id.is("scheduling.k8s.io", "PriorityClass")
            && matches!(name, "system-cluster-critical" | "system-node-critical"))
}

/// The objections that no approval lifts.
pub fn wanted_by_peer(candidate: &Candidate, peers: &PeerSet) -> Option<Hold> {
    match peers.objection(&candidate.id)? {
        Objection::Renders(peer) => Some(Hold::RenderedBy(peer)),
        Objection::Lists(peer) => Some(Hold::ListedBy(peer)),
        Objection::Unknown(doubt) if doubt.ends_by_itself() => Some(Hold::Pending(doubt)),
        Objection::Unknown(_) | Objection::Record(_) => None,
    }
}
