//! How a HelmRelease is installed, upgraded, tested, rolled back and uninstalled.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Interval;
use crate::changeset::Propagation;

/// What an install, an upgrade and a rollback have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollout {
    /// The default is spec.timeout.
    pub timeout: Option<Interval>,
    pub disable_hooks: bool,
    /// Do not wait until the objects are healthy.
    pub disable_wait: bool,
    pub disable_wait_for_jobs: bool,
}

/// What an install and an upgrade have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempt {
    #[serde(flatten)]
    pub rollout: Rollout,
    /// What to do with the chart's crds folder. The default is Create.
    pub crds: Option<CrdPolicy>,
    /// It has no effect: the API server validates.
    #[serde(rename = "disableOpenAPIValidation")]
    pub disable_open_api_validation: bool,
    /// Do not check the values against values.schema.json.
    pub disable_schema_validation: bool,
    /// Fail on an object that exists and has no owner.
    pub disable_take_ownership: bool,
    pub strategy: Option<Strategy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Install {
    #[serde(flatten)]
    pub attempt: Attempt,
    /// Create the target namespace. It is never deleted.
    pub create_namespace: bool,
    pub remediation: Remediation,
    /// It has no effect: the name of an uninstalled release is always free.
    pub replace: bool,
    /// It has no effect: every apply is on the server's side.
    pub server_side_apply: Option<bool>,
    /// The same as crds: Skip.
    #[serde(rename = "skipCRDs")]
    pub skip_crds: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Upgrade {
    #[serde(flatten)]
    pub attempt: Attempt,
    /// Reinstall is refused: a chart of another name is an upgrade in place.
    pub chart_name_change_strategy: Option<ChartNameChange>,
    /// Prune what a failed upgrade has added.
    pub cleanup_on_fail: bool,
    /// It has no effect, as with any apply on the server's side.
    pub force: bool,
    /// Lay the values over those of the last release.
    pub preserve_values: bool,
    pub remediation: UpgradeRemediation,
    /// It has no effect: every apply is on the server's side.
    pub server_side_apply: Option<ServerSideApply>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollback {
    #[serde(flatten)]
    pub rollout: Rollout,
    /// Prune what a failed rollback has brought back.
    pub cleanup_on_fail: bool,
    /// It has no effect, as with any apply on the server's side.
    pub force: bool,
    /// It has no effect, as in Flux.
    pub recreate: bool,
    /// It has no effect: every apply is on the server's side.
    pub server_side_apply: Option<ServerSideApply>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Test {
    /// Run the test hooks once for each revision.
    pub enable: bool,
    /// The default is spec.timeout.
    pub timeout: Option<Interval>,
    /// A failed test does not fail the release.
    pub ignore_failures: bool,
    pub filters: Vec<TestFilter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestFilter {
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    #[serde(default)]
    pub exclude: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Uninstall {
    /// The default is spec.timeout.
    pub timeout: Option<Interval>,
    pub disable_hooks: bool,
    /// Do not wait until the objects have gone.
    pub disable_wait: bool,
    /// Leave Helm's records.
    pub keep_history: bool,
    pub deletion_propagation: Option<Propagation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Remediation {
    /// How often to try again after a failure. Below zero means for ever.
    pub retries: i64,
    /// Remediate even when no retry is left.
    pub remediate_last_failure: Option<bool>,
    /// The default is spec.test.ignoreFailures.
    pub ignore_test_failures: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UpgradeRemediation {
    #[serde(flatten)]
    pub common: Remediation,
    /// The default is rollback.
    pub strategy: Option<Remedy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Remedy {
    Rollback,
    Uninstall,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    pub name: StrategyName,
    /// The default is 5m.
    pub retry_interval: Option<Interval>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum StrategyName {
    RemediateOnFailure,
    RetryOnFailure,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum CrdPolicy {
    Skip,
    Create,
    CreateReplace,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ChartNameChange {
    InPlaceUpdate,
    Reinstall,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServerSideApply {
    Enabled,
    Disabled,
    Auto,
}

impl Test {
    /// Whether the filters let the test hook of that name run.
    pub fn admits(&self, name: &str) -> bool {
        let mut included = self.filters.iter().filter(|it| !it.exclude).peekable();
        !self.filters.iter().any(|it| it.exclude && it.name == name)
            && (included.peek().is_none() || included.any(|it| it.name == name))
    }
}
