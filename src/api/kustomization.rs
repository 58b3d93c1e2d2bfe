//! `Kustomization` of `kustomize.toolkit.fluxcd.io/v1`.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Interval, Inventory, Kind, LocalRef, SourceKind, Suspendable};
use crate::health::HealthCheckExpr;
use crate::kustomize;

/// The condition that names the deletions which are held.
pub const PRUNE_HELD: &str = "PruneHeld";

pub struct Kustomization;

impl Kind for Kustomization {
    const GROUP: &str = "kustomize.toolkit.fluxcd.io";
    const VERSION: &str = "v1";
    const KIND: &str = "Kustomization";
    const PLURAL: &str = "kustomizations";
    const SHORT_NAMES: &[&str] = &["ks"];
    type Spec = Spec;
    type Status = Status;

    fn inventory(status: &mut Status) -> Option<&mut Option<Inventory>> {
        Some(&mut status.inventory)
    }
}

impl Suspendable for Kustomization {
    fn is_suspended(spec: &Spec) -> bool {
        spec.suspend
    }
}

/// A path of a source, and how to keep a cluster equal to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Where the files come from.
    pub source_ref: SourceRef,
    /// The folder to build. The default is the source's root.
    pub path: Option<String>,
    /// How often to check what no watch reports.
    pub interval: Interval,
    /// How soon to try again after a failure. The default is the interval.
    pub retry_interval: Option<Interval>,
    /// How long the apply and the health checks may take.
    pub timeout: Option<Interval>,
    /// Delete the objects that leave the source.
    pub prune: bool,
    /// Recreate an object whose change the server accepts only as a create.
    #[serde(default)]
    pub force: bool,
    /// Neither apply nor prune.
    #[serde(default)]
    pub suspend: bool,
    /// What happens to the objects when this Kustomization is deleted.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Kustomizations that must be ready first.
    #[serde(default)]
    pub depends_on: Vec<Dependency>,
    /// Wait until every applied object is healthy.
    #[serde(default)]
    pub wait: bool,
    /// Objects to wait for, where wait is off.
    #[serde(default)]
    pub health_checks: Vec<HealthCheck>,
    /// CEL expressions that decide the health of a kind.
    #[serde(default)]
    pub health_check_exprs: Vec<HealthCheckExpr>,
    /// The account to act as.
    pub service_account_name: Option<String>,
    /// Another cluster to apply to.
    pub kube_config: Option<KubeConfig>,
    /// How to decrypt the source's secrets.
    pub decryption: Option<Decryption>,
    /// Variables to substitute after the build.
    pub post_build: Option<PostBuild>,
    /// Fields that others may change.
    #[serde(default)]
    pub ignore: Vec<IgnoreRule>,
    #[serde(flatten)]
    pub build: kustomize::Settings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceRef {
    pub api_version: Option<String>,
    pub kind: SourceKind,
    pub name: String,
    /// The default is the Kustomization's own.
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    MirrorPrune,
    Delete,
    WaitForTermination,
    Orphan,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    pub name: String,
    pub namespace: Option<String>,
    /// A CEL expression over self and dep that replaces the check of Ready.
    pub ready_expr: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KubeConfig {
    /// The Secret that holds a kubeconfig.
    pub secret_ref: Option<SecretKeyRef>,
    /// The ConfigMap that describes a cluster reached by workload identity.
    pub config_map_ref: Option<LocalRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    pub name: String,
    /// The default is value, or else value.yaml.
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decryption {
    pub provider: DecryptionProvider,
    /// The Secret that holds age or OpenPGP private keys.
    pub secret_ref: Option<LocalRef>,
    /// The account for a cloud's key service.
    pub service_account_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DecryptionProvider {
    Sops,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PostBuild {
    /// Variables, which win over those of substituteFrom.
    #[serde(default)]
    pub substitute: BTreeMap<String, String>,
    /// ConfigMaps and Secrets whose keys are variables. A later one wins.
    #[serde(default)]
    pub substitute_from: Vec<VariableSource>,
    /// Whether to substitute when no variable is given.
    pub substitute_strategy: Option<SubstituteStrategy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VariableSource {
    pub kind: VariableSourceKind,
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Count a missing object as empty.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum VariableSourceKind {
    Secret,
    ConfigMap,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum SubstituteStrategy {
    WithVariables,
    Always,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IgnoreRule {
    /// JSON pointers, such as /spec/replicas.
    pub paths: Vec<String>,
    /// The objects that the rule is for. Without it, all.
    pub target: Option<kustomize::Selector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub conditions: Conditions,
    /// The objects that this Kustomization manages.
    pub inventory: Option<Inventory>,
    /// The last revision that was applied in full.
    pub last_applied_revision: Option<String>,
    /// Where that revision came from, if its source says so.
    pub last_applied_origin_revision: Option<String>,
    /// The last revision that was tried.
    pub last_attempted_revision: Option<String>,
    /// The last value of reconcile.fluxcd.io/requestedAt that was acted on.
    pub last_handled_reconcile_at: Option<String>,
    /// The latest distinct builds and outcomes, newest first.
    pub history: Option<Vec<Snapshot>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The digest of the built objects.
    pub digest: String,
    pub first_reconciled: DateTime<Utc>,
    pub last_reconciled: DateTime<Utc>,
    pub last_reconciled_duration: String,
    pub last_reconciled_status: String,
    pub total_reconciliations: i64,
    pub metadata: Option<BTreeMap<String, String>>,
}
