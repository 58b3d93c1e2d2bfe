//! Deleting an object in order to create it again, as `force` does.

use std::collections::BTreeSet;

use super::{Candidate, Permit, is_volume};
use crate::changeset::peers::PeerSet;
use crate::changeset::{Desired, Policy, Protection, Strategy, force};

/// The permit for `original`, or why it must not be recreated although force is on.
pub fn recreation(
    desired: &Desired,
    original: &Candidate,
    policy: &Policy,
) -> Result<Permit, String> {
    let (id, live) = (&desired.id, original.live.as_ref().ok_or("it is gone")?);
    let markers = [&desired.rendered.markers, &live.markers];
    if policy.is_own_installation(id) {
        return Err("it is part of holdfast's own installation".into());
    }
    let is_merged = markers.iter().any(|one| one.strategy == Strategy::Merge);
    if let Some(release) = live.helm_release.as_ref().filter(|_| is_merged) {
        return Err(format!("it belongs to Helm release {release}"));
    }
    if let Some(inside) =
        original.contents.protected(&BTreeSet::new(), &PeerSet::default(), policy.now)
    {
        return Err(format!("that would delete {inside}, which is kept or paused"));
    }
    let protection = live.markers.protection.with(&desired.rendered.markers.protection);
    if let Some(cost) =
        cost(original, &protection).filter(|_| force::marker(desired, live) != Some(true))
    {
        return Err(format!(
            "{cost}; set kustomize.toolkit.fluxcd.io/force: enabled on the object to recreate it all the same"
        ));
    }
    // That marker is the object's own word against its keep.
    Permit::checked(live, &Protection { keep: false, ..protection }, policy.now)
        .map_err(|why| why.to_string())
}

fn cost(original: &Candidate, protection: &Protection) -> Option<&'static str> {
    let id = &original.id;
    if protection.keep {
        Some("it is marked to be kept")
    } else if protection.confirm {
        Some("it is marked Prune=confirm or Delete=confirm")
    } else if is_volume(id) || original.deletes_claims {
        Some("that can destroy the data of a volume")
    } else {
        (id.is_namespace() || id.is_crd()).then_some("that would delete everything in it")
    }
}
