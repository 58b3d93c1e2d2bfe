//! The status of a HelmRelease.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Conditions;
use crate::api::Inventory;

/// The conditions that tell of the last install or upgrade, its tests, and its remediation.
pub const RELEASED: &str = "Released";
pub const TEST_SUCCESS: &str = "TestSuccess";
pub const REMEDIATED: &str = "Remediated";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub conditions: Conditions,
    /// The objects that this HelmRelease manages.
    pub inventory: Option<Inventory>,
    /// The HelmChart that was made for it, as namespace/name.
    pub helm_chart: Option<String>,
    /// Where Helm's records are.
    #[schemars(length(min = 1, max = 63))]
    pub storage_namespace: Option<String>,
    /// The latest revisions, newest first.
    pub history: Option<Vec<Snapshot>>,
    /// The sum of installFailures and upgradeFailures.
    pub failures: Option<i64>,
    pub install_failures: Option<i64>,
    pub upgrade_failures: Option<i64>,
    pub last_attempted_generation: Option<i64>,
    /// The version of the chart that was last tried.
    pub last_attempted_revision: Option<String>,
    /// The digest of that chart in its registry.
    pub last_attempted_revision_digest: Option<String>,
    /// The digest of the values that were last tried.
    pub last_attempted_config_digest: Option<String>,
    pub last_attempted_release_action: Option<ReleaseAction>,
    pub last_attempted_release_action_duration: Option<String>,
    /// Only an old helm-controller sets it.
    pub last_attempted_values_checksum: Option<String>,
    /// Only an old helm-controller sets it.
    pub last_release_revision: Option<i64>,
    /// The last value of reconcile.fluxcd.io/requestedAt that was acted on.
    pub last_handled_reconcile_at: Option<String>,
    pub last_handled_force_at: Option<String>,
    pub last_handled_reset_at: Option<String>,
    /// The digest of the post-renderers of the deployed revision.
    pub observed_post_renderers_digest: Option<String>,
    /// The same for commonMetadata.
    pub observed_common_metadata_digest: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReleaseAction {
    Install,
    Upgrade,
}

/// One revision of the release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// Only helm-controller sets it, and then checks the digest in its own way.
    pub api_version: Option<String>,
    /// The digest of the manifest and the hooks.
    pub digest: String,
    pub name: String,
    pub namespace: String,
    pub version: u64,
    pub status: String,
    pub action: Option<String>,
    pub chart_name: String,
    pub chart_version: String,
    pub app_version: Option<String>,
    /// The digest of the values.
    pub config_digest: String,
    pub oci_digest: Option<String>,
    pub first_deployed: DateTime<Utc>,
    pub last_deployed: DateTime<Utc>,
    pub deleted: Option<DateTime<Utc>>,
    /// It is there once the revision has been tested.
    pub test_hooks: Option<BTreeMap<String, TestHook>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestHook {
    pub last_started: Option<DateTime<Utc>>,
    pub last_completed: Option<DateTime<Utc>>,
    pub phase: Option<String>,
}
