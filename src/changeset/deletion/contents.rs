//! What deleting a Namespace, a CRD or a StatefulSet takes along.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};
use compact_str::CompactString;

use super::{Candidate, Verdict, is_volume};
use crate::changeset::peers::PeerSet;
use crate::changeset::{Hold, Protection};
use crate::manifest::ObjectId;

#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub objects: Vec<Contained>,
    /// The kinds, or API groups, that could not be listed.
    pub unlisted: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Contained {
    pub id: ObjectId,
    pub uid: String,
    pub owners: Vec<ContainedOwner>,
    pub protection: Protection,
    pub terminating: bool,
}

#[derive(Clone, Debug)]
pub struct ContainedOwner {
    pub uid: String,
    /// Its kind was listed, so if it is not among the contents it is gone.
    pub listed: bool,
}

/// What would be lost with a container, other than what is being deleted anyway.
pub struct Loss<'a> {
    contents: &'a Contents,
    pub objects: Vec<&'a Contained>,
}

impl Contained {
    /// False for what comes and goes by itself, such as a Pod. `inside` has the UIDs beside it.
    pub fn can_hold_its_container(&self, inside: &BTreeSet<String>) -> bool {
        is_volume(&self.id)
            || self.protection != Protection::default()
            || !(is_namespace_default(&self.id)
                || self.owners.iter().any(|it| inside.contains(&it.uid)))
    }
}

impl Contents {
    /// A kept or paused object inside. `going` has the UIDs that are deleted anyway.
    pub(super) fn protected(
        &self,
        going: &BTreeSet<&str>,
        peers: &PeerSet,
        now: DateTime<Utc>,
    ) -> Option<&ObjectId> {
        let deleted = deleted(&self.objects, going);
        // What goes with its owners anyway may only have copied their markers.
        let is_protected = |one: &&Contained| {
            one.protection.with(&peers.protection(&one.id)).protects_at(now)
                && !one.terminating
                && (!deleted.contains(one.uid.as_str()) || is_volume(&one.id))
        };
        let protected = self.objects.iter().filter(is_protected);
        Some(&protected.min_by_key(|one| (is_namespace_default(&one.id), one.owners.len()))?.id)
    }

    /// What some Git still has counts, whoever made it or owns it.
    pub fn lost_with(
        &self,
        container: &ObjectId,
        going: &BTreeSet<&str>,
        is_wanted: impl Fn(&Contained) -> bool,
    ) -> Loss<'_> {
        let deleted = deleted(&self.objects, going);
        let counts = |one: &&Contained| {
            is_volume(&one.id)
                || is_wanted(one)
                || !(deleted.contains(one.uid.as_str())
                    || (container.is_namespace() && is_namespace_default(&one.id)))
        };
        Loss { contents: self, objects: self.objects.iter().filter(counts).collect() }
    }
}

impl Loss<'_> {
    pub fn names(&self) -> Vec<String> {
        let unlisted = self.contents.unlisted.iter();
        let unknown = unlisted.map(|kind| format!("any {kind}, which cannot be listed"));
        self.objects.iter().map(|one| one.id.to_string()).chain(unknown).collect()
    }

    /// What an approval must cover. Objects with an owner inside, such as Pods, come and go with it.
    pub(super) fn approval_keys(&self) -> Vec<CompactString> {
        let inside: BTreeSet<_> = self.contents.objects.iter().map(|one| &one.uid).collect();
        let counts = |one: &&&Contained| {
            is_volume(&one.id) || !one.owners.iter().any(|owner| inside.contains(&owner.uid))
        };
        let uids = self.objects.iter().filter(counts).map(|one| &one.uid);
        uids.chain(&self.contents.unlisted).map(CompactString::from).collect()
    }
}

/// The candidates that are held. A container must not take them along, even with an approval.
pub(super) struct Staying<'a>(HashMap<&'a ObjectId, Hold>);

impl<'a> Staying<'a> {
    pub fn of(candidates: &'a [Candidate], verdicts: &[Verdict]) -> Self {
        let held = candidates.iter().zip(verdicts).filter_map(|(one, verdict)| match verdict {
            Verdict::Hold(hold) if *hold != Hold::Terminating => Some((&one.id, hold.clone())),
            _ => None,
        });
        Self(held.collect())
    }

    /// Why `container` stays too.
    pub fn inside(&self, container: &Candidate) -> Option<Hold> {
        container.contents.objects.iter().find_map(|inside| match self.0.get(&inside.id)? {
            Hold::RenderedBy(peer) | Hold::ListedBy(peer) => {
                Some(Hold::HoldsWanted(inside.id.clone(), peer.clone()))
            }
            Hold::Pending(doubt) => Some(Hold::Pending(doubt.clone())),
            _ => Some(Hold::AfterHeld(inside.id.clone())),
        })
    }
}

/// The objects that are being deleted anyway, themselves or through all their owners.
fn deleted<'a>(objects: &'a [Contained], going: &BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    let present: BTreeSet<&str> = objects.iter().map(|one| one.uid.as_str()).collect();
    let mut deleted = going.clone();
    loop {
        let is_going = |owner: &ContainedOwner| {
            deleted.contains(owner.uid.as_str())
                || (owner.listed && !present.contains(owner.uid.as_str()))
        };
        let follows = |one: &&Contained| {
            one.terminating || (!one.owners.is_empty() && one.owners.iter().all(is_going))
        };
        let more: Vec<&str> = objects
            .iter()
            .filter(follows)
            .map(|one| one.uid.as_str())
            .filter(|uid| !deleted.contains(uid))
            .collect();
        if more.is_empty() {
            return deleted;
        }
        deleted.extend(more);
    }
}

/// What Kubernetes puts into a namespace by itself.
fn is_namespace_default(id: &ObjectId) -> bool {
    matches!(
        (id.group.as_str(), id.kind.as_str(), id.name.as_str()),
        ("", "ServiceAccount", "default")
            | ("", "ConfigMap", "kube-root-ca.crt")
            | ("" | "events.k8s.io", "Event", _)
            | ("", "Endpoints", _)
            | ("discovery.k8s.io", "EndpointSlice", _)
            | ("coordination.k8s.io", "Lease", _)
    )
}
