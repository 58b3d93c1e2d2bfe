//! Creating, updating and deleting the Kustomizations of a set.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Controller;
use super::members::{Member, deletion_policy, dns_label, is_current};
use crate::api::kustomization_set::{SET_LABEL, Spec, set_of};
use crate::api::{Kustomization, Object};
use crate::changeset::body;
use crate::cluster::{Address, Error, Mode, OWN_MANAGER, Resource};
use crate::manifest::{Meta, NamespacedName};

pub type Child = Arc<Object<Kustomization>>;

impl Controller {
    /// The Kustomizations that name the set as their owner.
    pub(super) fn children(&self, set: &NamespacedName) -> Vec<Child> {
        let mut all = self.kustomizations.within(&set.namespace);
        all.retain(|one| set_of(&one.meta).as_ref() == Some(set) && !one.meta.is_terminating());
        all
    }

    /// The member's Kustomization, made equal to its manifest.
    pub(super) async fn provide(&self, set: &Meta, member: &Member) -> Result<Child, Error> {
        let mut manifest = member.manifest.clone().map_err(Error::invalid)?;
        let key = NamespacedName::new(&set.namespace, &member.name);
        match self.kustomizations.get(&key) {
            None => body::require(&mut manifest, None),
            Some(other) if !belongs_to(&other.meta, set) => {
                return Err(Error::invalid(format!(
                    "Kustomization {key} exists and is not this set's: delete it, or rename the target"
                )));
            }
            Some(child) if child.meta.is_terminating() => return Ok(child),
            Some(child) if set_of(&child.meta).is_some() && is_current(&child, &manifest) => {
                return Ok(child);
            }
            Some(child) => body::set(&mut manifest, &["metadata", "uid"], json!(child.meta.uid)),
        }
        let (client, address) = (&self.context.client, address(&key));
        self.take_in(&client.apply(&address, &manifest, OWN_MANAGER, Mode::Write).await?)
    }

    /// Brings the set's deletion policy to a Kustomization that the template no longer reaches.
    pub(super) async fn align(&self, child: Child, spec: &Spec) -> Result<Child, Error> {
        let wanted = deletion_policy(spec);
        if child.spec.as_ref().is_ok_and(|spec| json!(spec.deletion_policy) == wanted) {
            return Ok(child);
        }
        let patch =
            json!({"metadata": {"uid": child.meta.uid}, "spec": {"deletionPolicy": wanted}});
        self.take_in(&self.context.client.patch(&address(&child.meta.key()), &patch).await?)
    }

    pub(super) async fn delete(&self, child: &Child) -> Result<(), Error> {
        self.context.client.delete(&address(&child.meta.key()), &child.meta).await
    }

    fn take_in(&self, answer: &Value) -> Result<Child, Error> {
        self.kustomizations.note(answer);
        Ok(Arc::new(Object::decode(answer)?))
    }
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
