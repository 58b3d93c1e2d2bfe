//! An object that is in the inventory and no longer in Git.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::Contents;
use crate::changeset::volume::deletes_its_claims;
use crate::changeset::{Live, Owner, OwnerKind, Policy, Protection, hooks};
use crate::manifest::{NamespacedName, ObjectId};

#[derive(Clone, Debug)]
pub struct Candidate {
    pub id: ObjectId,
    pub live: Option<Live>,
    /// Its CRD exists and serves no version, so it may well exist too.
    pub is_unserved: bool,
    /// What Git asked for last, where that never reached the object.
    pub remembered: Protection,
    /// The owner that its labels name, if that one has yet to learn of what we remember.
    pub unaware_owner: Option<Owner>,
    /// The Helm release that it belongs to, if that is still installed.
    pub helm_release: Option<NamespacedName>,
    /// A StatefulSet whose claims go with it.
    pub deletes_claims: bool,
    /// What goes with a Namespace, a CRD or such a StatefulSet.
    pub contents: Contents,
    pub(super) wave: Option<i64>,
    /// Its `spec.dependsOn`, if it is an owner itself.
    pub(super) depends_on: Vec<ObjectId>,
    pub(super) deleted_at: Option<DateTime<Utc>>,
}

impl Candidate {
    /// `object` is the whole live object, if there is one.
    pub fn new(id: ObjectId, object: Option<&Value>) -> Self {
        Self::of(OwnerKind::Kustomization, id, object)
    }

    /// The same for an owner of any kind. Helm knows no waves.
    pub fn of(us: OwnerKind, id: ObjectId, object: Option<&Value>) -> Self {
        let whole = object.unwrap_or(&Value::Null);
        let dependency = |named: &Value| {
            let namespace = named["namespace"].as_str().filter(|name| !name.is_empty());
            let namespace = namespace.unwrap_or(&id.namespace);
            Some(ObjectId::new(&id.group, &id.kind, namespace, named["name"].as_str()?))
        };
        let dependencies = whole["spec"]["dependsOn"].as_array().filter(|_| is_owner(&id));
        Self {
            live: object.map(|it| Live::parse_for(us, it)),
            is_unserved: false,
            remembered: Protection::default(),
            unaware_owner: None,
            helm_release: None,
            deletes_claims: deletes_its_claims(&id, whole),
            contents: Contents::default(),
            wave: hooks::wave(&whole["metadata"])
                .ok()
                .flatten()
                .filter(|_| us == OwnerKind::Kustomization),
            depends_on: dependencies.into_iter().flatten().filter_map(dependency).collect(),
            deleted_at: whole["metadata"]["deletionTimestamp"]
                .as_str()
                .and_then(|it| it.parse().ok()),
            id,
        }
    }

    pub fn uid(&self) -> &str {
        self.live.as_ref().map_or("", |live| &live.uid)
    }

    /// The markers on the object together with those that Git had.
    pub(super) fn protection(&self) -> Protection {
        let on_object = self.live.as_ref().map(|live| &live.markers.protection);
        on_object.map_or_else(|| self.remembered.clone(), |it| it.with(&self.remembered))
    }

    pub(super) fn is_owner(&self) -> bool {
        is_owner(&self.id)
    }

    /// Until when it is waited for, once it is being deleted.
    pub fn deadline(&self, policy: &Policy) -> Option<DateTime<Utc>> {
        self.deleted_at?.checked_add_signed(TimeDelta::from_std(policy.timeout).ok()?)
    }

    /// Whether the two would be decided alike, as when only the status has changed.
    pub fn is_like(&self, other: &Self) -> bool {
        let facts = |one: &Self| (one.deletes_claims, one.protection().confirm, one.wave);
        self.uid() == other.uid() && facts(self) == facts(other)
    }
}

fn is_owner(id: &ObjectId) -> bool {
    OwnerKind::of(id).is_some()
}
