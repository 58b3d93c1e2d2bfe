//! `Plan` of `upgrade.cattle.io/v1`.

pub mod rules;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Kind, Selector};
use crate::node_upgrade::DAY_NAMES;

/// Names a Plan that must be complete before this one starts a node.
pub const AFTER: &str = "holdfast.dev/after";
pub const ALLOW_DOWNGRADE: &str = "holdfast.dev/allow-downgrade";
/// Lists, with commas, further fields whose change upgrades every node again.
pub const DIGEST: &str = "upgrade.cattle.io/digest";

pub struct Plan;

impl Kind for Plan {
    const GROUP: &str = "upgrade.cattle.io";
    const VERSION: &str = "v1";
    const KIND: &str = "Plan";
    const PLURAL: &str = "plans";
    type Spec = Spec;
    type Status = Status;
}

/// A privileged Job to run on each selected node, once for each version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The version to bring the nodes to. It wins over channel.
    #[serde(default)]
    pub version: String,
    /// A URL that answers 302 with a Location whose last segment is the version.
    #[serde(default)]
    pub channel: String,
    /// How many nodes may be out of service at once. Zero starts none.
    #[serde(default)]
    pub concurrency: i64,
    /// The nodes to upgrade. Without it there are none.
    pub node_selector: Option<Selector>,
    /// Never share a node with another exclusive Plan.
    #[serde(default)]
    pub exclusive: bool,
    /// When nodes may be started.
    pub window: Option<Window>,
    /// Runs first, before the node is cordoned.
    pub prepare: Option<Container>,
    /// Cordon the node for the time of its upgrade.
    #[serde(default)]
    pub cordon: bool,
    /// Cordon the node and evict its Pods.
    pub drain: Option<Drain>,
    /// Does the upgrade, with the host's root at /host.
    pub upgrade: Container,
    /// The ServiceAccount of the Job.
    #[serde(default)]
    pub service_account_name: String,
    /// Secrets to mount. A change to one upgrades every node again.
    #[serde(default)]
    pub secrets: Vec<Secret>,
    /// The taints that the Job tolerates besides a cordon.
    #[serde(default)]
    #[schemars(schema_with = "built_in::<Vec<core::Toleration>>")]
    pub tolerations: Vec<Value>,
    /// The Secrets for pulling the Job's images.
    #[serde(default)]
    #[schemars(schema_with = "built_in::<Vec<core::LocalObjectReference>>")]
    pub image_pull_secrets: Vec<Value>,
    /// The PriorityClass of the Job.
    #[serde(default)]
    pub priority_class_name: String,
    /// How many seconds one Job may take. The default is 900, and 0 means no limit.
    pub job_active_deadline_secs: Option<i64>,
    /// How long after a Job has ended its node still counts as being upgraded.
    pub post_complete_delay: Option<String>,
    /// Labels for a finished node. A value may hold $(LATEST_VERSION) and $(LATEST_HASH).
    #[serde(default)]
    pub post_complete_labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    /// An image without a tag gets the version as its tag.
    pub image: String,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    #[schemars(schema_with = "built_in::<Vec<core::EnvVar>>")]
    pub envs: Vec<Value>,
    #[serde(default)]
    #[schemars(schema_with = "built_in::<Vec<core::EnvFromSource>>")]
    pub env_from: Vec<Value>,
    /// Paths of the host to mount.
    #[serde(default)]
    pub volumes: Vec<Volume>,
    #[serde(default)]
    #[schemars(schema_with = "built_in::<core::SecurityContext>")]
    pub security_context: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Volume {
    pub name: String,
    /// The path on the host.
    pub source: String,
    /// The path in the container.
    pub destination: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Secret {
    pub name: String,
    /// Where to mount it. A relative path begins at /run/system-upgrade/secrets.
    pub path: String,
    /// The Secret may change, or be missing, to no effect.
    #[serde(default)]
    pub ignore_updates: bool,
    /// The mode of its files.
    pub default_mode: Option<i32>,
}

/// The options of kubectl drain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Drain {
    /// A duration such as 5m, or a number of nanoseconds.
    #[schemars(schema_with = "integer_or_string")]
    pub timeout: Option<Value>,
    pub grace_period: Option<i32>,
    /// The default is true.
    pub delete_emptydir_data: Option<bool>,
    /// An older name of deleteEmptydirData.
    pub delete_local_data: Option<bool>,
    /// The default is true.
    pub ignore_daemon_sets: Option<bool>,
    pub force: bool,
    /// Delete Pods without regard to PodDisruptionBudgets.
    pub disable_eviction: bool,
    pub skip_wait_for_delete_timeout: i64,
    pub pod_selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Window {
    #[schemars(schema_with = "days")]
    pub days: Vec<String>,
    /// A time such as 22:00 or 10pm.
    pub start_time: String,
    /// It may be before startTime, for a window that spans midnight.
    pub end_time: String,
    /// A name such as Europe/Berlin. The default is UTC.
    pub time_zone: String,
}

/// How far the rollout has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// Validated, LatestResolved and Complete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The version that is being rolled out, with a - for each +.
    pub latest_version: Option<String>,
    /// The value of the Plan's label on a finished node.
    pub latest_hash: Option<String>,
    /// The nodes that are being upgraded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub applying: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub last_transition_time: Option<String>,
    pub last_update_time: Option<String>,
}

impl Status {
    pub const VALIDATED: &str = "Validated";
    pub const RESOLVED: &str = "LatestResolved";
    pub const COMPLETE: &str = "Complete";

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_complete(&self) -> bool {
        self.condition(Self::COMPLETE).is_some_and(|condition| condition.status == "True")
    }
}

/// The schema of one of Kubernetes' own types, whose fields Kubernetes documents.
fn built_in<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = T::json_schema(generator);
    RecursiveTransform(|schema: &mut Schema| drop(schema.remove("description")))
        .transform(&mut schema);
    schema
}

fn integer_or_string(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true})
}

fn days(_: &mut SchemaGenerator) -> Schema {
    let names = DAY_NAMES.as_flattened();
    json_schema!({"type": "array", "minItems": 1, "items": {"type": "string", "enum": names}})
}
