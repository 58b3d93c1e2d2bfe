use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DriftPolicy, Owner, Risk};
use crate::manifest::{NamespacedName, ObjectId};

/// Who decides, under which settings, and when.
#[derive(Clone, Debug)]
pub struct Policy {
    pub owner: Owner,
    pub prune: bool,
    pub force: bool,
    pub allow_empty: bool,
    pub max_deletions: Option<usize>,
    /// The only objects that may go unasked, and what deleting any other would risk.
    pub deletable: Option<(Arc<BTreeSet<ObjectId>>, Risk)>,
    pub drift_policy: DriftPolicy,
    /// The value of [`super::APPROVE_PRUNE`].
    pub approval: Option<String>,
    /// The longest that the correction of drift is put off.
    pub interval: Duration,
    /// How long a step, a hook or an object that is being deleted is waited for.
    pub timeout: Duration,
    /// What this owner depends on must outlive its objects, so they are followed until they have gone.
    pub awaits_termination: bool,
    /// Where holdfast itself is installed.
    pub home_namespace: String,
    /// That of a HelmRelease.
    pub release: Option<ReleasePolicy>,
    pub now: DateTime<Utc>,
}

#[derive(Clone, Debug)]
pub struct ReleasePolicy {
    /// As Helm's annotations give it, with the target namespace.
    pub name: NamespacedName,
    /// Whether it takes an object that exists and has no owner.
    pub takes_ownership: bool,
    pub propagation: Propagation,
}

/// What becomes of the objects that a deleted one owns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

impl Policy {
    /// Prune is on, and every other setting off.
    pub fn new(owner: Owner, now: DateTime<Utc>) -> Self {
        Self {
            owner,
            prune: true,
            force: false,
            allow_empty: false,
            max_deletions: None,
            deletable: None,
            drift_policy: DriftPolicy::default(),
            approval: None,
            interval: Duration::ZERO,
            timeout: Duration::ZERO,
            awaits_termination: false,
            home_namespace: String::new(),
            release: None,
            now,
        }
    }

    /// It is applied after all else, since its change ends the process that applies it.
    pub fn is_own_deployment(&self, id: &ObjectId) -> bool {
        id.is("apps", "Deployment") && self.is_own_installation(id)
    }

    /// Whether holdfast needs this object to run, and so to undo a mistake.
    pub fn is_own_installation(&self, id: &ObjectId) -> bool {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let at_home = id.namespace == self.home_namespace;
        match (id.group.as_str(), id.kind.as_str()) {
            ("", "Namespace") => id.name == self.home_namespace,
            ("", "ServiceAccount")
            | ("apps", "Deployment")
            | (RBAC, "Role" | "RoleBinding")
            | ("source.toolkit.fluxcd.io", "GitRepository" | "OCIRepository")
            | ("kustomize.toolkit.fluxcd.io", "Kustomization") => at_home && id.name == "holdfast",
            (RBAC, "ClusterRole" | "ClusterRoleBinding") => id.name == "holdfast",
            _ if id.is_crd() => {
                id.name.ends_with(".holdfast.dev")
                    || id.name.ends_with(".source.toolkit.fluxcd.io")
                    || id.name == "artifactgenerators.source.extensions.fluxcd.io"
                    || id.name == "kustomizations.kustomize.toolkit.fluxcd.io"
                    || id.name == "helmreleases.helm.toolkit.fluxcd.io"
                    || id.name == "plans.upgrade.cattle.io"
            }
            _ => false,
        }
    }
}
