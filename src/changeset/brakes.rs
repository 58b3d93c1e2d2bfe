//! The deletions that are too likely a mistake, or too costly, to go ahead unasked.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use serde_json::Value;

use super::prune::{Departed, Facts, Trigger};
use super::{Brake, Policy, Protection};
use crate::manifest::ObjectId;

/// What deleting a Namespace or a CRD takes along.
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
    /// Its kind was listed, so if it is no contained it is gone.
    pub listed: bool,
}

/// The brake on each of the objects that would otherwise be deleted, by UID.
pub fn pull<'a>(
    candidates: &[&'a Departed],
    facts: &Facts,
    policy: &Policy,
) -> BTreeMap<&'a str, Brake> {
    let unbraked = candidates.iter().filter(|one| volume(one).is_none());
    let going: BTreeSet<&str> = unbraked.map(|one| one.uid()).collect();
    let brake = |one: &Departed| {
        let costly = contents(one, &going, facts, policy).or_else(|| volume(one));
        let costly = costly
            .filter(|brake| facts.trigger != Trigger::OrderedRemoval || !brake.can_be_approved());
        let doubt = || facts.broken_peer.clone().map(Brake::BrokenPeer);
        costly
            .or_else(doubt)
            .or_else(|| empty_build(facts, policy))
            .or_else(|| count(candidates.len(), facts, policy))
    };
    candidates.iter().filter_map(|one| Some((one.uid(), brake(one)?))).collect()
}

fn empty_build(facts: &Facts, policy: &Policy) -> Option<Brake> {
    (facts.trigger == Trigger::EmptyRevision && !policy.allow_empty).then_some(Brake::EmptyBuild)
}

fn count(deletions: usize, facts: &Facts, policy: &Policy) -> Option<Brake> {
    let limit =
        policy.max_deletions.filter(|limit| deletions > *limit && !facts.trigger.is_removal())?;
    Some(Brake::TooMany { deletions, limit })
}

fn volume(departed: &Departed) -> Option<Brake> {
    (is_volume(&departed.id) || departed.deletes_claims).then_some(Brake::Volume)
}

pub fn is_volume(id: &ObjectId) -> bool {
    id.is("", "PersistentVolumeClaim") || id.is("", "PersistentVolume")
}

/// Whether `object` is a StatefulSet whose claims are deleted with it.
pub fn deletes_its_claims(id: &ObjectId, object: &Value) -> bool {
    id.kind == "StatefulSet"
        && object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
}

fn contents(
    departed: &Departed,
    going: &BTreeSet<&str>,
    facts: &Facts,
    policy: &Policy,
) -> Option<Brake> {
    let objects = &departed.contents.objects;
    let deleted = deleted(objects, going);
    // What goes with its owners anyway may only have copied their markers.
    let is_protected = |one: &&Contained| {
        one.protection.protects_at(policy.now)
            && !one.terminating
            && (!deleted.contains(one.uid.as_str()) || is_volume(&one.id))
    };
    if let Some(protected) = objects
        .iter()
        .filter(is_protected)
        .min_by_key(|one| (is_namespace_default(&one.id), one.owners.len()))
    {
        return Some(Brake::Protects(protected.id.clone()));
    }
    let lost = departed.contents.lost_with(&departed.id, going, &facts.wanted_uids);
    (!lost.is_empty()).then_some(Brake::Contains(lost))
}

impl Contents {
    /// What deleting `container` would delete, other than the UIDs that are `going` anyway.
    pub fn lost_with(
        &self,
        container: &ObjectId,
        going: &BTreeSet<&str>,
        wanted: &BTreeSet<CompactString>,
    ) -> Vec<String> {
        let deleted = deleted(&self.objects, going);
        let counts = |one: &&Contained| {
            is_volume(&one.id)
                || wanted.contains(one.uid.as_str())
                || !(deleted.contains(one.uid.as_str())
                    || (container.is_namespace() && is_namespace_default(&one.id)))
        };
        let lost = self.objects.iter().filter(counts).map(|one| one.id.to_string());
        let unknown =
            self.unlisted.iter().map(|kind| format!("any {kind}, which cannot be listed"));
        lost.chain(unknown).collect()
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
