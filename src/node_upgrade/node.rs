//! A Node as a rollout sees it, and the mark that a Plan keeps on it while it is under way.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Distribution;
use crate::manifest::Meta;

const MARK_PREFIX: &str = "plan.holdfast.dev/";
const SERVER_ROLES: [&str; 3] = ["control-plane", "etcd", "master"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub kubelet_version: String,
    pub ready: bool,
    pub cordoned: bool,
    /// By the name of their Plan.
    pub marks: BTreeMap<String, Mark>,
}

/// Written before the Job is made. It outlives the Job, which expires, and the Plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub format: u8,
    /// The Plan's namespace.
    pub namespace: String,
    pub version: String,
    pub hash: String,
    pub attempt: String,
    pub exclusive: bool,
    /// The node was schedulable before, so its cordon is ours to undo.
    pub uncordon: bool,
    pub outcome: Option<Outcome>,
}

/// How a Job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Succeeded(DateTime<Utc>),
    Failed(String),
}

/// The label that holds a Plan's hash on a finished node, or `disabled`.
pub fn plan_label(plan: &str) -> String {
    format!("plan.upgrade.cattle.io/{plan}")
}

/// The condition of that type, if it is true.
pub(super) fn true_condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    conditions.find(|condition| condition["type"] == kind && condition["status"] == "True")
}

impl Mark {
    pub const FORMAT: u8 = 1;
}

impl Node {
    pub fn parse(node: &Value) -> Option<Self> {
        let meta = Meta::deserialize(&node["metadata"]).ok()?;
        let marks = meta.annotations.iter().filter_map(|(key, text)| {
            let plan = key.strip_prefix(MARK_PREFIX)?;
            let mark: Mark = serde_json::from_str(text).ok()?;
            (mark.format == Mark::FORMAT).then(|| (plan.to_owned(), mark))
        });
        let kubelet_version = node["status"]["nodeInfo"]["kubeletVersion"].as_str();
        Some(Self {
            marks: marks.collect(),
            name: meta.name.into(),
            labels: meta.labels,
            kubelet_version: kubelet_version.unwrap_or_default().into(),
            ready: true_condition(node, "Ready").is_some(),
            cordoned: node["spec"]["unschedulable"] == true,
        })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn hostname(&self) -> Option<&str> {
        self.label("kubernetes.io/hostname")
    }

    pub fn is_server(&self) -> bool {
        let has_role = |role| self.label(&format!("node-role.kubernetes.io/{role}")).is_some();
        SERVER_ROLES.into_iter().any(has_role)
    }

    /// Whether `version` is a release of the distribution that this node runs.
    pub fn runs_distribution_of(&self, version: &str) -> bool {
        Distribution::of(version)
            .is_some_and(|it| Distribution::of(&self.kubelet_version) == Some(it))
    }

    /// Whether the node would be schedulable if no Plan were at work on it.
    pub fn is_meant_to_be_schedulable(&self) -> bool {
        !self.cordoned || self.marks.values().any(|mark| mark.uncordon)
    }

    /// The merge patch that sets or removes a Plan's mark. The last Plan to give up its claim to
    /// the cordon undoes it.
    pub fn patch(&self, plan: &str, mark: Option<&Mark>) -> Value {
        let text = mark.map(|mark| json!(mark).to_string());
        let mut patch =
            json!({"metadata": {"annotations": {format!("{MARK_PREFIX}{plan}"): text}}});
        let claimants = self.marks.iter().filter(|(_, mark)| mark.uncordon).map(|(name, _)| name);
        if claimants.eq([plan]) && !mark.is_some_and(|mark| mark.uncordon) {
            patch["spec"] = json!({"unschedulable": null});
        }
        patch
    }
}
