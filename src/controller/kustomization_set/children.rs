//! Creating, updating and deleting the Kustomizations of a set.

use std::sync::Arc;

use chrono::Utc;
use serde_json::{Value, json};

use super::{Controller, Wanted};
use crate::api::kustomization_set::members::{deletion_policy, dns_label, is_current};
use crate::api::kustomization_set::stages::Staged;
use crate::api::kustomization_set::{MEMBER_OF, SET_LABEL, Spec, owning_set, set_of};
use crate::api::{Kustomization, Object};
use crate::changeset::deletion::Protected;
use crate::changeset::{Live, Permit, body};
use crate::cluster::{Address, Error, Mode, OWN_MANAGER, Resource};
use crate::manifest::{Meta, NamespacedName};

pub type Child = Arc<Object<Kustomization>>;

impl Controller {
    /// The Kustomizations that name the set as their owner.
    pub(super) fn children(&self, set: &NamespacedName) -> Vec<Child> {
        let mut all = self.caches.kustomizations.within(&set.namespace);
        all.retain(|one| set_of(&one.meta).as_ref() == Some(set) && !one.meta.is_terminating());
        all
    }

    /// The member's Kustomization, made equal to its manifest if it has one now.
    pub(super) async fn provide(
        &self,
        set: &Meta,
        Wanted { member, manifest }: &Wanted<'_>,
    ) -> Result<Option<Child>, Error> {
        let key = NamespacedName::new(&set.namespace, &member.name);
        let Some(manifest) = manifest.clone().map_err(Error::Invalid)? else {
            return Ok(self.caches.kustomizations.get(&key).filter(|it| belongs_to(&it.meta, set)));
        };
        let child = self.apply(set, &key, manifest).await?;
        match member.stage.is_none() && Staged::of(&child.meta).is_some() {
            true => self.stage(&child, None).await.map(Some),
            false => Ok(Some(child)),
        }
    }

    pub(super) async fn stage(
        &self,
        child: &Child,
        staged: Option<&Staged>,
    ) -> Result<Child, Error> {
        let patched = self
            .context
            .client
            .patch(&address(&child.meta.key()), &Staged::patch(staged, None))
            .await?;
        self.caches.kustomizations.take_in(&patched)
    }

    async fn apply(
        &self,
        set: &Meta,
        key: &NamespacedName,
        mut manifest: Value,
    ) -> Result<Child, Error> {
        let child = self.caches.kustomizations.get(key);
        // With an owner reference, the garbage collector would delete it along with the set.
        let lives = [Some(Live::parse(&manifest)), child.as_ref().map(|it| Live::from(&it.meta))];
        let is_protected =
            lives.iter().flatten().any(|it| Permit::unless_protected(it, Utc::now()).is_err());
        if is_protected {
            let metadata = json!({"ownerReferences": null, "annotations": {MEMBER_OF: set.name}});
            json_patch::merge(&mut manifest, &json!({"metadata": metadata}));
        }
        match child {
            None => body::require(&mut manifest, None),
            Some(other) if !belongs_to(&other.meta, set) => {
                return Err(Error::Invalid(format!(
                    "Kustomization {key} exists and is not this set's: delete it, or rename the target"
                )));
            }
            Some(child) if child.meta.is_terminating() => return Ok(child),
            Some(child)
                if set_of(&child.meta).is_some()
                    && owning_set(&child.meta).is_none() == is_protected
                    && is_current(&child, &manifest) =>
            {
                return Ok(child);
            }
            Some(child) => body::set(&mut manifest, &["metadata", "uid"], json!(child.meta.uid)),
        }
        let (client, address) = (&self.context.client, address(key));
        self.caches
            .kustomizations
            .take_in(&client.apply(&address, &manifest, OWN_MANAGER, Mode::Write).await?)
    }

    /// Brings the set's deletion policy to a Kustomization that the template no longer reaches.
    pub(super) async fn align(&self, child: Child, spec: &Spec) -> Result<Child, Error> {
        let wanted = deletion_policy(spec);
        if child.spec.as_ref().is_ok_and(|spec| json!(spec.deletion_policy) == wanted) {
            return Ok(child);
        }
        let patch =
            json!({"metadata": {"uid": child.meta.uid}, "spec": {"deletionPolicy": wanted}});
        self.caches
            .kustomizations
            .take_in(&self.context.client.patch(&address(&child.meta.key()), &patch).await?)
    }

    /// Takes the owner reference off each kept or paused Kustomization, which the garbage
    /// collector would delete along with the set. That is done whatever state the set is in.
    pub(super) async fn protect(&self, set: &NamespacedName) -> Result<(), Error> {
        for child in self.children(set) {
            if owning_set(&child.meta).is_some() && permit(&child).is_err() {
                self.detach(&child, Some(&set.name)).await?;
            }
        }
        Ok(())
    }

    /// Without `member_of`, the Kustomization has nothing more to do with its set.
    pub(super) async fn detach(&self, child: &Child, member_of: Option<&str>) -> Result<(), Error> {
        let others: Vec<_> =
            child.meta.owner_references.iter().filter(|it| !it.controller).collect();
        let metadata = json!({
            "resourceVersion": child.meta.resource_version, "annotations": {MEMBER_OF: member_of},
            "ownerReferences": others,
        });
        let mut patch = json!({"metadata": metadata});
        if member_of.is_none() {
            patch["metadata"]["annotations"] =
                Staged::patch(None, None)["metadata"]["annotations"].take();
            patch["metadata"]["annotations"][MEMBER_OF] = Value::Null;
        }
        let patched = self.context.client.patch(&address(&child.meta.key()), &patch).await;
        self.caches.kustomizations.take_in(&patched?).map(drop)
    }

    pub(super) async fn delete(&self, child: &Child, permit: &Permit) -> Result<(), Error> {
        self.context.client.delete(&address(&child.meta.key()), permit).await.map(drop)
    }
}

pub fn permit(child: &Child) -> Result<Permit, Protected> {
    Permit::unless_protected(&Live::from(&child.meta), Utc::now())
}

/// A restore from backup, or `--cascade=orphan`, takes the owner away and leaves the label.
fn belongs_to(child: &Meta, set: &Meta) -> bool {
    match child.owner_references.iter().any(|owner| owner.controller) {
        true => set_of(child) == Some(set.key()),
        false => child.label(SET_LABEL) == Some(&dns_label(&set.name)),
    }
}

fn address(key: &NamespacedName) -> Address {
    Resource::of::<Kustomization>().named(key)
}
