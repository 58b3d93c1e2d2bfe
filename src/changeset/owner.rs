//! Who manages an object, and the labels that say so.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::manifest::{Meta, NamespacedName, ObjectId};

pub const OWNER_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
pub const OWNER_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub key: NamespacedName,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum OwnerKind {
    /// Also a name given to `holdfast apply`, since a namesake inherits its inventory.
    #[default]
    Kustomization,
    HelmRelease,
}

impl OwnerKind {
    pub const ALL: [Self; 2] = [Self::Kustomization, Self::HelmRelease];

    pub fn of(id: &ObjectId) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.group_and_kind() == (&*id.group, &*id.kind))
    }

    /// Whether the object is an owner, or a set that makes some.
    pub fn is_owner_or_set(id: &ObjectId) -> bool {
        Self::of(id).is_some() || id.is_kustomization_set()
    }

    pub fn name(self) -> &'static str {
        self.group_and_kind().1
    }

    pub fn other(self) -> Self {
        match self {
            Self::Kustomization => Self::HelmRelease,
            Self::HelmRelease => Self::Kustomization,
        }
    }

    /// The field manager of its applies. It is Flux's, so that a takeover changes no object.
    pub const fn manager(self) -> &'static str {
        match self {
            Self::Kustomization => "kustomize-controller",
            Self::HelmRelease => "helm-controller",
        }
    }
    /// The keys of the labels with an owner's namespace and name.
    pub fn label_keys(self) -> [&'static str; 2] {
        match self {
            Self::Kustomization => [OWNER_NAMESPACE, OWNER_NAME],
            Self::HelmRelease => {
                ["helm.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name"]
            }
        }
    }

    fn group_and_kind(self) -> (&'static str, &'static str) {
        match self {
            Self::Kustomization => ("kustomize.toolkit.fluxcd.io", "Kustomization"),
            Self::HelmRelease => ("helm.toolkit.fluxcd.io", "HelmRelease"),
        }
    }

    /// The owner of this kind that an object's labels name.
    pub fn in_labels(self, labels: &Value) -> Option<Owner> {
        let [namespace, name] = self.label_keys().map(|key| labels[key].as_str());
        Some(Owner { kind: self, key: NamespacedName::new(namespace?, name?) })
    }
}

impl Owner {
    pub fn kustomization(key: NamespacedName) -> Self {
        Self { kind: OwnerKind::Kustomization, key }
    }

    pub fn helm_release(key: NamespacedName) -> Self {
        Self { kind: OwnerKind::HelmRelease, key }
    }

    /// The owner that a custom resource stands for.
    pub fn of(id: &ObjectId) -> Option<Self> {
        Some(Self { kind: OwnerKind::of(id)?, key: id.namespaced_name() })
    }

    pub fn is_helm_release(&self) -> bool {
        self.kind == OwnerKind::HelmRelease
    }

    /// Its name as a command takes it, without the namespace.
    pub fn argument(&self) -> String {
        match self.kind {
            OwnerKind::Kustomization => self.key.name.to_string(),
            OwnerKind::HelmRelease => format!("helmrelease/{}", self.key.name),
        }
    }

    /// The Kustomization that applies the object with this metadata.
    pub fn parent_of(meta: &Meta) -> Option<Self> {
        let key = NamespacedName::new(meta.label(OWNER_NAMESPACE)?, meta.label(OWNER_NAME)?);
        Some(Self::kustomization(key))
    }

    pub fn labels(&self) -> [(&'static str, &str); 2] {
        let [namespace, name] = self.kind.label_keys();
        [(namespace, &self.key.namespace), (name, &self.key.name)]
    }

    /// The id of the custom resource that stands for it.
    pub fn id(&self) -> ObjectId {
        let (group, kind) = self.kind.group_and_kind();
        ObjectId::new(group, kind, &self.key.namespace, &self.key.name)
    }
}

/// `Kustomization namespace/name`
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.key)
    }
}
