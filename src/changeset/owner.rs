//! Who manages an object, and the labels that say so.

use std::fmt;

use serde_json::Value;

use crate::manifest::{Meta, NamespacedName, ObjectId};

pub const OWNER_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
pub const OWNER_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub key: NamespacedName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OwnerKind {
    /// Also a name given to `holdfast apply`, since a namesake inherits its inventory.
    Kustomization,
    HelmRelease,
}

impl OwnerKind {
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
        write!(f, "{} {}", self.kind.group_and_kind().1, self.key)
    }
}
