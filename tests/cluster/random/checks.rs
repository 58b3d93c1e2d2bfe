//! What must hold at any time, and what must hold at rest.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Marked, Model};
use crate::support::*;

/// The objects in the cluster, by name.
pub struct Live {
    config_maps: BTreeMap<String, Value>,
    kustomizations: BTreeMap<String, Value>,
}

impl Live {
    pub fn read(t: &Scenario) -> Self {
        let list = |kind| {
            let objects = t.api.list(kind, &t.ns).into_iter();
            objects.map(|it| (text(&it["metadata"]["name"]).to_owned(), it)).collect()
        };
        let mut live =
            Self { kustomizations: list("Kustomization"), config_maps: list("ConfigMap") };
        live.config_maps.remove("kube-root-ca.crt");
        live
    }
}

/// What was first seen of each object.
#[derive(Default)]
pub struct Seen {
    uids: BTreeMap<String, Value>,
    paused_data: BTreeMap<String, Value>,
}

impl Seen {
    pub fn forget(&mut self, name: &str) {
        self.uids.remove(name);
    }

    /// What is in Git, kept or paused has the UID that it had, and what is paused is not written.
    pub fn assert_nothing_lost(&mut self, model: &Model, live: &Live) {
        for owner in &model.owners {
            self.assert_same(&owner.name, live.kustomizations.get(&owner.name));
        }
        for (name, object) in &model.objects {
            let found = live.config_maps.get(name);
            if object.is_in_git() || object.is_protected() {
                self.assert_same(name, found);
            }
            match found.filter(|_| object.pause == Some(Marked::ByHand)) {
                Some(found) => {
                    let data =
                        self.paused_data.entry(name.clone()).or_insert(found["data"].clone());
                    assert_eq!(*data, found["data"], "{name} was written while it was paused");
                }
                None => drop(self.paused_data.remove(name)),
            }
        }
    }

    fn assert_same(&mut self, name: &str, found: Option<&Value>) {
        match found.map(|it| &it["metadata"]).filter(|it| it["deletionTimestamp"].is_null()) {
            Some(metadata) => {
                let uid = self.uids.entry(name.into()).or_insert(metadata["uid"].clone());
                assert_eq!(*uid, metadata["uid"], "{name} was deleted and made again");
            }
            None => assert!(!self.uids.contains_key(name), "{name} was deleted"),
        }
    }
}

/// Whether each Kustomization of a source that can act has tried the revision.
pub fn attempted(t: &Scenario, source: &str, revision: &str) -> Result<(), String> {
    let behind = t.api.list("Kustomization", &t.ns).into_iter().find(|it| {
        it["spec"]["sourceRef"]["name"] == source
            && it["spec"]["suspend"] != true
            && it["metadata"]["deletionTimestamp"].is_null()
            && it["status"]["lastAttemptedRevision"] != revision
    });
    behind.map_or(Ok(()), |it| Err(format!("{}: {}", it["metadata"]["name"], it["status"])))
}

/// Fails with the first difference. `revisions` has the newest of each source.
pub fn equals_git(model: &Model, live: &Live, revisions: &[String]) -> Result<(), String> {
    let names: BTreeSet<_> = model.owners.iter().map(|owner| &owner.name).collect();
    if !live.kustomizations.keys().eq(names.iter().copied()) {
        return Err(format!("Git has {names:?}, and the cluster {:?}", live.kustomizations.keys()));
    }
    for (index, owner) in model.owners.iter().enumerate() {
        let found = &live.kustomizations[&owner.name];
        let (status, ready) = (&found["status"], condition(found, "Ready"));
        if ready["status"] != "True"
            || ready["observedGeneration"] != found["metadata"]["generation"]
            || status["lastAppliedRevision"] != revisions[owner.source]
        {
            return Err(format!("{} is not Ready at the newest commit: {status}", owner.name));
        }
        // A paused object cannot change hands, so both its old and its new owner may list it.
        let is_unpaused =
            |name: &&str| model.objects.get(*name).is_none_or(|it| it.pause.is_none());
        let entries = status["inventory"]["entries"].as_array().into_iter().flatten();
        let listed = entries.filter_map(|entry| text(&entry["id"]).split('_').nth(1));
        let objects = model.objects.iter().filter(|(_, object)| object.owners.contains(&index));
        let children = model.children(index).map(|child| child.name.as_str());
        let wanted = objects.map(|(name, _)| name.as_str()).chain(children);
        let listed: BTreeSet<_> = listed.filter(is_unpaused).collect();
        let wanted: BTreeSet<_> = wanted.filter(is_unpaused).collect();
        if listed != wanted {
            return Err(format!("{} renders {wanted:?}, and lists {listed:?}", owner.name));
        }
    }
    for (name, object) in model.objects.iter().filter(|(_, object)| object.pause.is_none()) {
        let found = live.config_maps.get(name).unwrap_or(&Value::Null);
        let label = text(&found["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"]);
        let is_right = match object.owners.first() {
            Some(owner) => {
                found["data"] == json!({"value": object.value.to_string()})
                    && label == model.owners[*owner].name
            }
            None if found.is_null() || object.keep.is_some() => true,
            None => object.may_lack_owner && !live.kustomizations.contains_key(label),
        };
        if !is_right {
            let (owners, value) = (&object.owners, object.value);
            return Err(format!("Git has {name} in {owners:?} as {value}, and found is {found}"));
        }
    }
    Ok(())
}
