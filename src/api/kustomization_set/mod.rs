//! `KustomizationSet` of `holdfast.dev/v1alpha1`.

pub mod clusters;
pub mod members;
pub mod stages;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Conditions, Kind, Selector};
use crate::manifest::{Meta, NamespacedName};
use crate::rollout::stages::Progress;

/// On a kubeconfig Secret: the name of its cluster.
pub const CLUSTER_LABEL: &str = "holdfast.dev/cluster";
/// On a Kustomization: the set that made it.
pub const SET_LABEL: &str = "holdfast.dev/set";
/// The annotation on a Kustomization of a set: the name of its cluster, or of its target.
pub const TARGET: &str = "holdfast.dev/target";

/// On a kept or paused Kustomization of a set: that set's name, in place of an owner reference.
pub const MEMBER_OF: &str = "holdfast.dev/member-of";

pub struct KustomizationSet;

impl Kind for KustomizationSet {
    const GROUP: &str = "holdfast.dev";
    const VERSION: &str = "v1alpha1";
    const KIND: &str = "KustomizationSet";
    const PLURAL: &str = "kustomizationsets";
    const SHORT_NAMES: &[&str] = &["ksset"];
    type Spec = Spec;
    type Status = Status;
}

/// The set that controls a Kustomization.
pub fn set_of(child: &Meta) -> Option<NamespacedName> {
    let name = owning_set(child).or(child.annotation(MEMBER_OF))?;
    Some(NamespacedName::new(&child.namespace, name))
}

/// The set whose deletion the garbage collector would pass on to a Kustomization.
pub fn owning_set(child: &Meta) -> Option<&str> {
    let owner = child.owner_references.iter().find(|owner| owner.controller)?;
    (owner.kind == KustomizationSet::KIND && owner.api_version.starts_with(KustomizationSet::GROUP))
        .then_some(&owner.name)
}

/// One Kustomization for each target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub template: Template,
    /// A cluster that several targets match belongs to the first.
    pub targets: Vec<Target>,
    /// What happens to a target's objects when it stops matching. The default is Orphan.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// The order in which targets get a revision, or a change to the template. The default is all at once.
    #[serde(default)]
    pub stages: Vec<stages::Stage>,
}

/// The Kustomization to make. Its strings may use the target's variables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    #[serde(default)]
    pub metadata: TemplateMetadata,
    /// The spec of a Kustomization.
    pub spec: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TemplateMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Target {
    /// Required where there is no clusterSelector.
    pub name: Option<String>,
    /// Clusters by their labels. Without it, the target is this cluster.
    pub cluster_selector: Option<Selector>,
    pub variables: BTreeMap<String, String>,
    /// For each variable, the cluster's label that gives its value. It wins over variables.
    pub variables_from_labels: BTreeMap<String, String>,
    /// Required where there are stages.
    pub stage: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Orphan,
    Delete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub conditions: Conditions,
    /// How many targets there are, counting each matched cluster.
    pub targets: Option<i64>,
    /// How many of them are ready.
    pub ready_targets: Option<i64>,
    /// The others.
    pub not_ready: Vec<UnreadyTarget>,
    /// How far each stage has come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Progress>,
    /// Those that a stage refers to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<stages::Rollout>,
    /// Those that a rollout refers to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<stages::NamedTemplate>,
}

impl Status {
    pub fn rollout(&self, name: Option<&String>) -> Option<&stages::Rollout> {
        self.rollouts.iter().find(|it| Some(&it.name) == name)
    }

    /// The rollout that waits to enter a stage, as a person knows it.
    pub fn describe_next(&self, stage: &Progress) -> Option<String> {
        Some(self.rollout(stage.next.as_ref())?.describe(self.rollout(stage.rollout.as_ref())))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnreadyTarget {
    /// The name of the cluster, or of the target.
    pub name: String,
    pub reason: String,
    pub message: String,
}
