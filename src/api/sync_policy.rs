//! `SyncPolicy` of `holdfast.dev/v1alpha1`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Interval, Kind, Selector};

/// The condition of a Kustomization that names the drift which its policy only reports.
pub const DRIFTED: &str = "Drifted";
/// The condition of an owner or a set whose new revision waits for a window or an approval.
pub const WAITING: &str = "Waiting";
pub const APPROVAL_NEEDED: &str = "ApprovalNeeded";
/// The condition of an owner that is pinned. It is false where an automatic rollback was refused.
pub const ROLLED_BACK: &str = "RolledBack";

pub struct SyncPolicy;

impl Kind for SyncPolicy {
    const GROUP: &str = "holdfast.dev";
    const VERSION: &str = "v1alpha1";
    const KIND: &str = "SyncPolicy";
    const PLURAL: &str = "syncpolicies";
    type Spec = Spec;
    type Status = Status;
}

/// When and how the selected Kustomizations and HelmReleases sync. Where several policies select one, the oldest wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    /// Kustomizations and HelmReleases of this namespace, by their labels. The default is all.
    pub selector: Selector,
    /// What to do about changes that did not come from Git. The default is Correct, and Report for a HelmRelease.
    pub drift: Option<Drift>,
    /// Apply every object again from time to time, changed or not.
    pub resync: bool,
    pub resync_policy: ResyncPolicy,
    /// When a new revision may be applied. The default is at any time.
    pub windows: Vec<Window>,
    pub prune: Prune,
    /// Pin a revision that turns out unhealthy back to the one before. It implies wait.
    pub rollback: Option<Rollback>,
    /// Which changes wait for holdfast approve. The default is Never.
    pub approval: Approval,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollback {
    /// For how long after its apply a healthy revision is still rolled back. The default is 10m.
    pub within: Option<Interval>,
    /// Roll back even where a hook has run.
    pub after_hooks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    #[default]
    Never,
    Deletions,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Drift {
    Correct,
    Report,
    Ignore,
}

/// How often to resync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ResyncPolicy {
    /// How many resyncs come before each backoffDelay. The default, -1, is without end.
    pub max_retries: Option<i64>,
    /// The time between two resyncs. The default is 5m.
    pub resync_delay: Option<Interval>,
    /// The pause after maxRetries resyncs. The default is resyncDelay.
    pub backoff_delay: Option<Interval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// Deny wins over Allow. Where there is an Allow, other times are closed.
    pub kind: WindowKind,
    /// When it begins, in five-field cron.
    pub schedule: String,
    /// How long it lasts.
    pub duration: Interval,
    /// A name such as Europe/Berlin. The default is UTC.
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum WindowKind {
    Allow,
    Deny,
}

/// When deletions need approval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Prune {
    /// Let an empty build delete all objects.
    pub allow_empty: bool,
    /// Hold the deletions of a revision that has more than this many.
    pub max_deletions: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub conditions: Conditions,
    /// The Kustomizations that this policy selects.
    pub selected: Vec<String>,
    /// Those among them for which an older policy wins.
    pub overridden: Vec<Overridden>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overridden {
    /// The Kustomization.
    pub name: String,
    /// The policy that wins.
    pub by: String,
}
