//! In which order objects are applied. They are pruned in reverse.

use std::collections::BTreeMap;

use crate::manifest::ObjectId;

/// A refusal in one stage stops it and the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// CRDs, Namespaces and ClusterRoles.
    Definitions,
    Classes,
    Resources,
}

/// Objects of one rank don't depend on each other, and are applied at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Definition,
    Class,
    Limit,
    Account,
    Binding,
    Configuration,
    Service,
    Workload,
    Other,
    /// Admission goes last, when what answers it exists.
    Admission,
}

pub fn rank(id: &ObjectId) -> Rank {
    const RBAC: &str = "rbac.authorization.k8s.io";
    match (id.group.as_str(), id.kind.as_str()) {
        _ if id.is_crd() => Rank::Definition,
        ("", "Namespace") | (RBAC, "ClusterRole") => Rank::Definition,
        (_, kind) if kind.ends_with("Class") => Rank::Class,
        ("", "ResourceQuota" | "LimitRange") | ("holdfast.dev", "SyncPolicy") => Rank::Limit,
        ("", "ServiceAccount") | (RBAC, "Role") => Rank::Account,
        (RBAC, _) => Rank::Binding,
        ("", "ConfigMap" | "Secret" | "PersistentVolume" | "PersistentVolumeClaim") => {
            Rank::Configuration
        }
        ("", "Service") => Rank::Service,
        ("apps" | "batch" | "policy", _) => Rank::Workload,
        ("admissionregistration.k8s.io", _) => Rank::Admission,
        _ => Rank::Other,
    }
}

pub fn stage(id: &ObjectId) -> Stage {
    match rank(id) {
        Rank::Definition => Stage::Definitions,
        Rank::Class => Stage::Classes,
        _ => Stage::Resources,
    }
}

/// Groups `items` by `key`, lowest first, and keeps their order within each group.
pub fn grouped<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups.into_values().collect()
}
