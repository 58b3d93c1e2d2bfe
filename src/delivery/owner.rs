//! The custom resources that own objects, as the delivery path sees any of them.
//! A new kind is a variant here, and a way from its spec to a [`super::Delivery`].

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::reason::{SUCCEEDED, UNHEALTHY};
use super::spec::{ClusterRef, source_of};
use super::{Delivery, Options, Problem};
use crate::api::kustomization::{Dependency, Snapshot};
use crate::api::{ConditionStatus, Conditions, Kind, Kustomization, Object};
use crate::changeset::{Inventory, Owner, OwnerKind, Pause};
use crate::cluster::{Client, Error, Resource};
use crate::manifest::{Digest, Meta, NamespacedName};
use crate::source::SourceRef;

#[derive(Clone)]
pub enum OwnerObject {
    Kustomization(Arc<Object<Kustomization>>),
}

/// What the status of every kind of owner says.
pub struct OwnerStatus<'a> {
    pub conditions: &'a Conditions,
    pub applied_revision: Option<&'a str>,
    pub attempted_revision: Option<&'a str>,
    /// It describes the present spec.
    pub is_observed: bool,
    /// `flux reconcile` has asked for a run that has yet to end.
    pub is_requested: bool,
    /// The latest builds and their outcomes, newest first.
    pub history: &'a [Snapshot],
}

impl From<Arc<Object<Kustomization>>> for OwnerObject {
    fn from(object: Arc<Object<Kustomization>>) -> Self {
        Self::Kustomization(object)
    }
}

impl OwnerObject {
    /// `None` for a manifest of any other kind.
    pub fn decode(manifest: &Value) -> Option<Self> {
        let object = Object::<Kustomization>::decode(manifest).ok()?;
        (manifest["kind"] == Kustomization::KIND).then(|| Arc::new(object).into())
    }

    pub async fn read(client: &Client, owner: &Owner) -> Result<Option<Self>, Error> {
        let resource = match owner.kind {
            OwnerKind::Kustomization => Resource::of::<Kustomization>(),
            OwnerKind::HelmRelease => return Ok(None),
        };
        if !client.serves(&resource).await? {
            return Ok(None);
        }
        let found = client.get(&resource.named(&owner.key)).await?;
        Ok(found
            .as_ref()
            .map(Object::<Kustomization>::decode)
            .transpose()?
            .map(|it| Arc::new(it).into()))
    }

    pub fn meta(&self) -> &Meta {
        let Self::Kustomization(object) = self;
        &object.meta
    }

    pub fn owner(&self) -> Owner {
        let Self::Kustomization(object) = self;
        Owner::kustomization(object.meta.key())
    }

    /// Whether the cluster has it, and not only some build.
    pub fn is_live(&self) -> bool {
        !self.meta().uid.is_empty()
    }

    pub fn pause(&self, now: DateTime<Utc>) -> Option<Pause> {
        let Self::Kustomization(object) = self;
        object.pause(now)
    }

    pub fn delivery(&self, options: &Options) -> Result<Delivery, Problem> {
        let Self::Kustomization(object) = self;
        let spec = object.spec.as_ref().map_err(|why| Problem::invalid(why.clone()))?;
        Delivery::of_kustomization(object.meta.key(), spec, Some(self.clone()), options)
    }

    pub fn source(&self) -> Option<SourceRef> {
        let Self::Kustomization(object) = self;
        Some(source_of(object.spec.as_ref().ok()?, &object.meta.namespace))
    }

    /// It is known even where the rest of the spec is refused.
    pub fn cluster(&self, options: &Options) -> Option<Result<ClusterRef, Problem>> {
        let Self::Kustomization(object) = self;
        Some(ClusterRef::of(object.spec.as_ref().ok()?, &object.meta.key(), options))
    }

    /// The folder of its source that it builds.
    pub fn path(&self) -> &str {
        let Self::Kustomization(object) = self;
        object.spec.as_ref().ok().and_then(|spec| spec.path.as_deref()).unwrap_or_default()
    }

    pub fn is_remote(&self) -> bool {
        let Self::Kustomization(object) = self;
        object.spec.as_ref().is_ok_and(|spec| spec.kube_config.is_some())
    }

    pub fn prunes(&self) -> bool {
        let Self::Kustomization(object) = self;
        object.spec.as_ref().is_ok_and(|spec| spec.prune)
    }

    pub fn depends_on(&self) -> Vec<Owner> {
        let Self::Kustomization(object) = self;
        let all = object.spec.iter().flat_map(|spec| &spec.depends_on);
        all.map(|dependency| dependency_of(dependency, &self.owner())).collect()
    }

    /// The dependency that its status says it waits for.
    pub fn awaited_dependency(&self) -> Option<Owner> {
        let ready = self.status().conditions.get(Conditions::READY)?;
        let is_named = |it: &Owner| ready.message.starts_with(&format!("dependency '{}'", it.key));
        self.depends_on().into_iter().find(is_named)
    }

    /// Whether the two specs put the same objects into the same cluster.
    pub fn renders_like(&self, other: &Self) -> bool {
        let (Self::Kustomization(a), Self::Kustomization(b)) = (self, other);
        let (Ok(a), Ok(b)) = (&a.spec, &b.spec) else { return false };
        self.source() == other.source()
            && (&a.path, &a.build, &a.post_build, &a.decryption)
                == (&b.path, &b.build, &b.post_build, &b.decryption)
            && (&a.kube_config, &a.service_account_name)
                == (&b.kube_config, &b.service_account_name)
    }

    pub fn inventory(&self) -> Result<Inventory, String> {
        let Self::Kustomization(object) = self;
        object.status.parse_inventory()
    }

    pub fn status(&self) -> OwnerStatus<'_> {
        let Self::Kustomization(object) = self;
        let (status, request) = (&object.status, object.requested_at());
        OwnerStatus {
            conditions: &status.conditions,
            applied_revision: status.last_applied_revision.as_deref(),
            attempted_revision: status.last_attempted_revision.as_deref(),
            is_observed: status.observed_generation == object.meta.generation,
            is_requested: request.is_some() && request != status.last_handled_reconcile_at,
            history: status.history.as_deref().unwrap_or_default(),
        }
    }

    /// Whether it is Ready under its present spec.
    pub fn is_ready(&self) -> bool {
        self.status().conditions.is_true_at(Conditions::READY, self.meta().generation)
    }

    /// The object as Flux shows it to an expression.
    pub fn as_variable(&self) -> Value {
        let Self::Kustomization(object) = self;
        let Object { meta, spec, status } = &**object;
        json!({
            "apiVersion": Kustomization::api_version(),
            "kind": Kustomization::KIND,
            "metadata": {
                "name": meta.name, "namespace": meta.namespace, "uid": meta.uid,
                "generation": meta.generation, "resourceVersion": meta.resource_version,
                "labels": meta.labels, "annotations": meta.annotations, "finalizers": meta.finalizers,
                "creationTimestamp": meta.creation_timestamp,
                "deletionTimestamp": meta.deletion_timestamp,
            },
            "spec": spec.as_ref().ok(),
            "status": status,
        })
    }
}

impl OwnerStatus<'_> {
    /// Whether the build was applied with success, and nothing else has happened since.
    pub fn was_applied(&self, build: Digest) -> bool {
        self.history.first().is_some_and(|latest| {
            latest.digest == build.to_string() && latest.last_reconciled_status == SUCCEEDED
        })
    }

    /// Whether all of the build was applied, and no other since. It may have failed in other ways.
    pub fn is_latest_applied(&self, build: Digest) -> bool {
        let digest = build.to_string();
        let mut latest = self.history.iter().take_while(|entry| entry.digest == digest);
        latest.any(|entry| [SUCCEEDED, UNHEALTHY].contains(&entry.last_reconciled_status.as_str()))
    }

    /// Since when it has not been Ready, and for which reason it is not now.
    pub fn failure(&self) -> Option<(DateTime<Utc>, &str)> {
        let ready = self.conditions.get(Conditions::READY)?;
        (ready.status == ConditionStatus::False)
            .then_some((ready.last_transition_time, &ready.reason))
    }
}

/// A dependency is of its dependant's kind.
pub fn dependency_of(dependency: &Dependency, dependant: &Owner) -> Owner {
    let namespace = dependency.namespace.as_deref().filter(|name| !name.is_empty());
    let key = NamespacedName::new(namespace.unwrap_or(&dependant.key.namespace), &dependency.name);
    Owner { kind: dependant.kind, key }
}
