//! The custom resources that own objects, as the delivery path sees any of them.
//! A new kind is a variant here, and a way from its spec to a [`super::Delivery`].

use std::borrow::Cow;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::reason::{FAILED, SUCCEEDED, UNHEALTHY};
use super::spec::{ClusterRef, source_of};
use super::{Actor, Delivery, Options, Problem};
use crate::api::kustomization::{self, Dependency, KubeConfig, Snapshot};
use crate::api::kustomization_set::stages::Staged;
use crate::api::{
    self, ConditionStatus, Conditions, HelmRelease, Kustomization, Object, helm_release,
};
use crate::changeset::{Inventory, Owner, OwnerKind, Pause};
use crate::cluster::events::Involved;
use crate::cluster::{Client, Error, Resource};
use crate::manifest::{Digest, Meta, NamespacedName};
use crate::rollout::Pin;
use crate::source::SourceRef;

#[derive(Clone)]
pub enum OwnerObject {
    Kustomization(Arc<Object<Kustomization>>),
    HelmRelease(Arc<Object<HelmRelease>>),
}

/// For what reads the same for every kind.
macro_rules! either {
    ($owner:expr, $object:ident => $result:expr) => {
        match $owner {
            OwnerObject::Kustomization($object) => $result,
            OwnerObject::HelmRelease($object) => $result,
        }
    };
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
    pub history: Cow<'a, [Snapshot]>,
}

/// The status of an owner, to be changed.
pub enum StatusMut<'a> {
    Kustomization(&'a mut kustomization::Status),
    HelmRelease(&'a mut helm_release::Status),
}

impl From<Arc<Object<Kustomization>>> for OwnerObject {
    fn from(object: Arc<Object<Kustomization>>) -> Self {
        Self::Kustomization(object)
    }
}

impl From<Arc<Object<HelmRelease>>> for OwnerObject {
    fn from(object: Arc<Object<HelmRelease>>) -> Self {
        Self::HelmRelease(object)
    }
}

impl OwnerObject {
    /// `None` for a manifest of any other kind.
    pub fn decode(manifest: &Value) -> Option<Self> {
        let kind = OwnerKind::ALL.into_iter().find(|kind| manifest["kind"] == kind.name())?;
        Self::decode_as(kind, manifest).ok()
    }

    pub fn decode_as(kind: OwnerKind, value: &Value) -> Result<Self, Error> {
        Ok(match kind {
            OwnerKind::Kustomization => Self::Kustomization(Arc::new(Object::decode(value)?)),
            OwnerKind::HelmRelease => Self::HelmRelease(Arc::new(Object::decode(value)?)),
        })
    }

    pub async fn read(client: &Client, owner: &Owner) -> Result<Option<Self>, Error> {
        let resource = Resource::from(owner.kind);
        if !client.serves(&resource).await? {
            return Ok(None);
        }
        let found = client.get(&resource.named(&owner.key)).await?;
        found.map(|it| Self::decode_as(owner.kind, &it)).transpose()
    }

    pub fn meta(&self) -> &Meta {
        either!(self, object => &object.meta)
    }

    pub fn kind(&self) -> OwnerKind {
        match self {
            Self::Kustomization(_) => OwnerKind::Kustomization,
            Self::HelmRelease(_) => OwnerKind::HelmRelease,
        }
    }

    pub fn owner(&self) -> Owner {
        Owner { kind: self.kind(), key: self.meta().key() }
    }

    /// Whether the cluster has it, and not only some build.
    pub fn is_live(&self) -> bool {
        !self.meta().uid.is_empty()
    }

    pub fn pause(&self, now: DateTime<Utc>) -> Option<Pause> {
        either!(self, object => object.pause(now))
    }

    pub fn requested_at(&self) -> Option<String> {
        either!(self, object => object.requested_at())
    }

    pub fn settling_its_pause(&self) -> Option<Value> {
        either!(self, object => object.settling_its_pause())
    }

    pub fn digest_without_suspend(&self) -> String {
        either!(self, object => object.digest_without_suspend())
    }

    pub fn delivery(&self, options: &Options) -> Result<Delivery, Problem> {
        let mut delivery = match self {
            Self::Kustomization(object) => {
                let spec = object.spec.as_ref().map_err(|why| Problem::invalid(why.clone()))?;
                Delivery::of_kustomization(object.meta.key(), spec, Some(self.clone()), options)
            }
            Self::HelmRelease(object) => Delivery::of_helm_release(object, options),
        }?;
        // A command has the files that a person has chosen.
        if options.actor == Actor::Controller {
            (delivery.pin, delivery.stage) = (Pin::of(self.meta()), self.stage());
            delivery.health.is_wait_implied = delivery.stage.is_some();
        }
        Ok(delivery)
    }

    pub fn stage(&self) -> Option<Staged> {
        Staged::of(self.meta()).filter(|_| self.kind() == OwnerKind::Kustomization)
    }

    pub fn source(&self) -> Option<SourceRef> {
        match self {
            Self::Kustomization(object) => {
                Some(source_of(object.spec.as_ref().ok()?, &object.meta.namespace))
            }
            Self::HelmRelease(object) => {
                let (kind, name) = object.spec.as_ref().ok()?.source(&object.meta.key())?;
                Some(SourceRef { kind, name })
            }
        }
    }

    /// The manifest of its source, where that is made from its own spec.
    pub fn helm_chart(&self) -> Option<Value> {
        let Self::HelmRelease(object) = self else { return None };
        object.spec.as_ref().ok()?.helm_chart(&object.meta)
    }

    /// Its `kubeConfig` and its `serviceAccountName`.
    fn identity(&self) -> Option<(Option<&KubeConfig>, Option<&String>)> {
        either!(self, object => {
            let spec = object.spec.as_ref().ok()?;
            Some((spec.kube_config.as_ref(), spec.service_account_name.as_ref()))
        })
    }

    /// It is known even where the rest of the spec is refused.
    pub fn cluster(&self, options: &Options) -> Option<Result<ClusterRef, Problem>> {
        let (kubeconfig, account) = self.identity()?;
        Some(ClusterRef::of(kubeconfig, account, &self.owner(), options))
    }

    /// The folder of its source that it builds.
    pub fn path(&self) -> &str {
        let Self::Kustomization(object) = self else { return "" };
        object.spec.as_ref().ok().and_then(|spec| spec.path.as_deref()).unwrap_or_default()
    }

    pub fn is_remote(&self) -> bool {
        self.identity().is_some_and(|(kubeconfig, _)| kubeconfig.is_some())
    }

    pub fn prunes(&self) -> bool {
        match self {
            Self::Kustomization(object) => object.spec.as_ref().is_ok_and(|spec| spec.prune),
            Self::HelmRelease(object) => object.spec.is_ok(),
        }
    }

    pub fn depends_on(&self) -> Vec<Owner> {
        let all = either!(self, object => object.spec.as_ref().map(|spec| &spec.depends_on));
        all.into_iter()
            .flatten()
            .map(|dependency| dependency_of(dependency, &self.owner()))
            .collect()
    }

    /// The dependency that its status says it waits for.
    pub fn awaited_dependency(&self) -> Option<Owner> {
        let ready = self.status().conditions.get(Conditions::READY)?;
        let is_named = |it: &Owner| ready.message.starts_with(&format!("dependency '{}'", it.key));
        self.depends_on().into_iter().find(is_named)
    }

    /// Whether the two specs put the same objects into the same cluster.
    pub fn renders_like(&self, other: &Self) -> bool {
        let is_alike = match (self, other) {
            (Self::Kustomization(a), Self::Kustomization(b)) => {
                let (Ok(a), Ok(b)) = (&a.spec, &b.spec) else { return false };
                (&a.path, &a.build, &a.post_build, &a.decryption)
                    == (&b.path, &b.build, &b.post_build, &b.decryption)
            }
            (Self::HelmRelease(a), Self::HelmRelease(b)) => {
                let (Ok(a), Ok(b)) = (&a.spec, &b.spec) else { return false };
                self.helm_chart() == other.helm_chart()
                    && (&a.values, &a.values_from, &a.post_renderers)
                        == (&b.values, &b.values_from, &b.post_renderers)
                    && (&a.release_name, &a.target_namespace)
                        == (&b.release_name, &b.target_namespace)
            }
            _ => false,
        };
        is_alike && (self.source(), self.identity()) == (other.source(), other.identity())
    }

    /// As its status lists it.
    pub fn listed(&self) -> Option<&api::Inventory> {
        either!(self, object => object.status.inventory.as_ref())
    }

    pub fn inventory(&self) -> Result<Inventory, String> {
        self.listed().map_or_else(|| Ok(Inventory::default()), api::Inventory::parsed)
    }

    pub fn status(&self) -> OwnerStatus<'_> {
        let (applied_revision, history) = match self {
            Self::Kustomization(object) => {
                let status = &object.status;
                (
                    status.last_applied_revision.as_deref(),
                    status.history.as_deref().unwrap_or_default().into(),
                )
            }
            Self::HelmRelease(object) => {
                let mut history = object.status.history.iter().flatten();
                let latest = Vec::from_iter(history.clone().next().map(as_build));
                (
                    history.find(|it| it.status == "deployed").map(|it| &*it.chart_version),
                    latest.into(),
                )
            }
        };
        let request = self.requested_at();
        either!(self, object => OwnerStatus {
            conditions: &object.status.conditions,
            applied_revision,
            attempted_revision: object.status.last_attempted_revision.as_deref(),
            is_observed: object.status.observed_generation == object.meta.generation,
            is_requested: request.is_some() && request != object.status.last_handled_reconcile_at,
            history,
        })
    }

    /// With no spec, to be compared with what it was.
    pub fn with_status(&self, status: &StatusMut) -> Self {
        let (meta, spec) = (self.meta().clone(), String::new());
        match status {
            StatusMut::Kustomization(it) => Self::Kustomization(Arc::new(Object {
                meta,
                spec: Err(spec),
                status: (*it).clone(),
            })),
            StatusMut::HelmRelease(it) => {
                Self::HelmRelease(Arc::new(Object { meta, spec: Err(spec), status: (*it).clone() }))
            }
        }
    }

    /// Whether it is Ready under its present spec.
    pub fn is_ready(&self) -> bool {
        self.status().conditions.is_true_at(Conditions::READY, self.meta().generation)
    }

    /// The object as Flux shows it to an expression.
    pub fn as_variable(&self) -> Value {
        let (meta, resource) = (self.meta(), Resource::from(self.kind()));
        let (spec, status) =
            either!(self, object => (json!(object.spec.as_ref().ok()), json!(object.status)));
        json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "metadata": {
                "name": meta.name, "namespace": meta.namespace, "uid": meta.uid,
                "generation": meta.generation, "resourceVersion": meta.resource_version,
                "labels": meta.labels, "annotations": meta.annotations, "finalizers": meta.finalizers,
                "creationTimestamp": meta.creation_timestamp,
                "deletionTimestamp": meta.deletion_timestamp,
            },
            "spec": spec,
            "status": status,
        })
    }
}

impl Involved for OwnerObject {
    fn parts(&self) -> (&Meta, Resource) {
        (self.meta(), self.kind().into())
    }
}

/// A revision of a release, as an entry in the history of a Kustomization.
fn as_build(revision: &helm_release::Snapshot) -> Snapshot {
    Snapshot {
        digest: revision.digest.clone(),
        first_reconciled: revision.last_deployed,
        last_reconciled: revision.last_deployed,
        last_reconciled_duration: String::new(),
        last_reconciled_status: if revision.status == "deployed" { SUCCEEDED } else { FAILED }
            .into(),
        total_reconciliations: 1,
        metadata: None,
    }
}

impl StatusMut<'_> {
    pub fn conditions(&mut self) -> &mut Conditions {
        match self {
            Self::Kustomization(status) => &mut status.conditions,
            Self::HelmRelease(status) => &mut status.conditions,
        }
    }

    pub fn listed(&mut self) -> &mut Option<api::Inventory> {
        match self {
            Self::Kustomization(status) => &mut status.inventory,
            Self::HelmRelease(status) => &mut status.inventory,
        }
    }

    /// Tells whether that changed anything.
    pub fn set_inventory(&mut self, inventory: &Inventory) -> bool {
        let listed = Some(inventory.clone().into());
        std::mem::replace(self.listed(), listed) != *self.listed()
    }

    /// Says that the spec and the latest `flux reconcile` were seen.
    pub fn acknowledge(&mut self, object: &OwnerObject) {
        let (generation, handled) = match self {
            Self::Kustomization(it) => {
                (&mut it.observed_generation, &mut it.last_handled_reconcile_at)
            }
            Self::HelmRelease(it) => {
                (&mut it.observed_generation, &mut it.last_handled_reconcile_at)
            }
        };
        (*generation, *handled) =
            (object.meta().generation, object.requested_at().or(handled.take()));
    }

    /// For an owner that has moved to another cluster.
    pub fn forget_history(&mut self) {
        match self {
            Self::Kustomization(it) => (it.history, it.last_applied_revision) = (None, None),
            Self::HelmRelease(it) => it.history = None,
        }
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
