//! What to do with the objects that are in the inventory and no longer in Git.
//!
//! An object is deleted only when no guard here and no brake speaks against it.

use std::collections::BTreeSet;

use compact_str::CompactString;

use super::{Action, Change, Contents, Hold, Live, Policy, Protection, Release, brakes};
use crate::manifest::{Digest, NamespacedName, ObjectId};

#[derive(Clone, Debug)]
pub struct Departed {
    pub id: ObjectId,
    pub live: Option<Live>,
    /// What Git asked for last, where that never reached the object.
    pub remembered: Protection,
    pub wanted_by: Option<NamespacedName>,
    /// The Helm release that it belongs to, if that is still installed.
    pub helm_release: Option<NamespacedName>,
    /// A StatefulSet whose claims go with it.
    pub deletes_claims: bool,
    /// What goes with a Namespace or a CRD.
    pub contents: Contents,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    Revision,
    EmptyRevision,
    /// The Kustomization is being deleted.
    Removal,
    /// The same, under a deletion policy that says to delete.
    OrderedRemoval,
}

pub struct Facts {
    pub trigger: Trigger,
    pub departed: Vec<Departed>,
    /// The UIDs of the objects that Git still has.
    pub wanted_uids: BTreeSet<CompactString>,
    /// The UIDs whose deletion was approved and has not happened yet.
    pub approved_uids: BTreeSet<CompactString>,
    pub broken_peer: Option<NamespacedName>,
}

pub struct Pruning {
    /// One for each departed object, in the same order.
    pub changes: Vec<Change>,
    /// The value that approves the deletions which are held.
    pub approval: Option<String>,
    /// The UIDs that are deleted only because of an approval.
    pub approved_uids: BTreeSet<CompactString>,
}

impl Trigger {
    pub fn is_removal(self) -> bool {
        matches!(self, Self::Removal | Self::OrderedRemoval)
    }
}

pub fn decide(facts: &Facts, policy: &Policy) -> Pruning {
    let guarded: Vec<_> =
        facts.departed.iter().map(|one| guard(one, &facts.wanted_uids, policy)).collect();
    let candidates = facts
        .departed
        .iter()
        .zip(&guarded)
        .filter(|(_, guard)| guard.is_none())
        .map(|(one, _)| one);
    let mut brakes = brakes::pull(&candidates.collect::<Vec<_>>(), facts, policy);

    let is_approved = |uid: &str| facts.approved_uids.contains(uid);
    let pending = brakes.iter().filter(|(uid, brake)| brake.can_be_approved() && !is_approved(uid));
    // UIDs are part of it, so an approval that stays behind never covers a later namesake.
    let pending: Vec<&str> = pending.map(|(uid, _)| *uid).collect();
    let mut approval = (!pending.is_empty()).then(|| Digest::of_parts(&pending).short());
    let all_approved = approval
        .take_if(|digest| policy.approval.as_deref().map(str::trim) == Some(digest))
        .is_some();
    let lifted = brakes
        .extract_if(.., |uid, brake| brake.can_be_approved() && (all_approved || is_approved(uid)));
    let approved_uids = lifted.map(|(uid, _)| uid.into()).collect();

    let changes = facts.departed.iter().zip(guarded).map(|(one, guard)| {
        let brake = || brakes.get(one.uid()).map(|brake| Action::Hold(Hold::Braked(brake.clone())));
        Change { id: one.id.clone(), action: guard.or_else(brake).unwrap_or(Action::Delete) }
    });
    Pruning { changes: changes.collect(), approval, approved_uids }
}

/// What speaks against deleting this object, brakes aside.
pub fn guard(
    departed: &Departed,
    wanted_uids: &BTreeSet<CompactString>,
    policy: &Policy,
) -> Option<Action> {
    let Some(live) = &departed.live else { return Some(Action::Release(Release::Gone)) };
    let protections = [&live.markers.protection, &departed.remembered];
    let pause = protections.iter().find_map(|protection| protection.pause_at(policy.now));
    Some(if live.terminating {
        Action::Release(Release::Terminating)
    } else if !live.is_owned_by(&policy.owner) {
        Action::Release(Release::NotOurs)
    } else if wanted_uids.contains(&live.uid) {
        Action::Release(Release::Alias)
    } else if let Some(pause) = pause {
        Action::Hold(Hold::Paused(pause.clone()))
    } else if protections.iter().any(|protection| protection.keep) {
        Action::Release(Release::Kept)
    } else if protections.iter().any(|protection| protection.ignore) {
        Action::Release(Release::Ignored)
    } else if live.markers.hook {
        Action::Release(Release::Hook)
    } else if let Some(release) = &departed.helm_release {
        Action::Release(Release::InHelm(release.clone()))
    } else if !policy.prune {
        Action::Release(Release::PruneOff)
    } else if policy.is_own_installation(&departed.id) {
        Action::Release(Release::OwnInstallation)
    } else {
        Action::Hold(Hold::HandingOver(departed.wanted_by.clone()?))
    })
}

impl Departed {
    pub fn uid(&self) -> &str {
        self.live.as_ref().map_or("", |live| &live.uid)
    }
}
