//! The stages of a set: their spec, what its status stores of a rollout, and how a member is told.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Spec, Template};
use crate::api::{Conditions, Interval};
use crate::manifest::{Digest, LABEL_LIMIT, Meta, is_object_name, some_of};
use crate::rollout::revision::short;
use crate::rollout::stages;

/// On a member: its stage, the revision that it is to have, and the rollout which that came with.
const STAGE: &str = "holdfast.dev/stage";
const REVISION: &str = "holdfast.dev/stage-revision";
pub const ROLLOUT: &str = "holdfast.dev/rollout";
/// The condition by which a member says which of those its status is about.
pub const STAGED: &str = "Staged";
/// The reason of a set that is not Ready since a stage has too many failures.
pub const HALTED: &str = "RolloutHalted";
const MOST_STAGES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub name: String,
    /// For how long its targets must be healthy on a revision before that goes on. The default is 0s.
    pub soak: Option<Interval>,
    /// A revision enters it only after holdfast approve.
    #[serde(default)]
    pub approval: bool,
    /// How many targets change at once. The default is all.
    pub max_parallel: Option<i64>,
    /// How many may fail before the rollout halts. The default is 0.
    pub max_unavailable: Option<i64>,
}

/// What goes through the stages as one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rollout {
    /// A digest of the rest.
    pub name: String,
    /// The name of an entry of status.templates.
    pub template: String,
    /// The revision of each source.
    pub revisions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamedTemplate {
    /// Its digest.
    pub name: String,
    pub template: Template,
}

/// What a set has chosen for one of its members.
#[derive(Clone, Debug, PartialEq)]
pub struct Staged {
    pub name: String,
    pub revision: String,
}

/// The error names the field.
pub fn read(spec: &Spec) -> Result<Vec<stages::Stage>, String> {
    if spec.stages.len() > MOST_STAGES {
        return Err(format!("spec.stages: there may be at most {MOST_STAGES}"));
    }
    let names = Vec::from_iter(spec.stages.iter().map(|it| &it.name));
    let known = if names.is_empty() {
        "there is no spec.stages".into()
    } else {
        format!("the stages are {}", some_of(&names, MOST_STAGES))
    };
    for (index, target) in spec.targets.iter().enumerate() {
        match &target.stage {
            Some(name) if !names.contains(&name) => {
                return Err(format!(
                    "spec.targets[{index}].stage: {name:?} is not a stage; {known}"
                ));
            }
            None if !names.is_empty() => {
                return Err(format!("spec.targets[{index}].stage is required; {known}"));
            }
            _ => {}
        }
    }
    let mut seen = BTreeSet::new();
    let read = |(index, stage): (usize, &Stage)| {
        let (field, name) = (format!("spec.stages[{index}]"), &stage.name);
        if name.len() > LABEL_LIMIT || !is_object_name(name) {
            return Err(format!(
                "{field}.name takes up to {LABEL_LIMIT} lower-case letters, digits, hyphens and dots"
            ));
        } else if !seen.insert(name.clone()) {
            return Err(format!("{field}.name: two stages are named {name:?}"));
        } else if spec.targets.iter().all(|it| it.stage.as_ref() != Some(name)) {
            return Err(format!(
                "{field}: no target has stage: {name}; give it one, or remove the stage"
            ));
        }
        let count = |given: Option<i64>, what: &str, least: usize, default: usize| {
            let Some(given) = given else { return Ok(default) };
            usize::try_from(given)
                .ok()
                .filter(|it| *it >= least)
                .ok_or(format!("{field}.{what}: {given} is below {least}"))
        };
        Ok(stages::Stage {
            name: name.clone(),
            soak: stage
                .soak
                .as_ref()
                .map(|it| it.parse(&format!("{field}.soak")))
                .transpose()?
                .unwrap_or_default(),
            needs_approval: stage.approval,
            max_parallel: count(stage.max_parallel, "maxParallel", 1, usize::MAX)?,
            max_unavailable: count(stage.max_unavailable, "maxUnavailable", 0, 0)?,
        })
    };
    spec.stages.iter().enumerate().map(read).collect()
}

impl NamedTemplate {
    pub fn of(template: &Template) -> Self {
        Self { name: Digest::of(json!(template).to_string()).short(), template: template.clone() }
    }
}

impl Rollout {
    pub fn new(template: String, revisions: BTreeMap<String, String>) -> Self {
        Self {
            name: Digest::of(json!([template, revisions]).to_string()).short(),
            template,
            revisions,
        }
    }

    /// Its revisions in short, and its template where that is not the one of `other`.
    pub fn describe(&self, other: Option<&Self>) -> String {
        let revisions =
            Vec::from_iter(BTreeSet::from_iter(self.revisions.values().map(|it| short(it))));
        let is_new = other.is_some_and(|it| it.template != self.template);
        let template =
            if is_new { format!(" with the template {:.8}", self.template) } else { String::new() };
        format!(
            "{}{template}",
            if revisions.is_empty() { "no revision".into() } else { some_of(&revisions, 3) }
        )
    }
}

impl Staged {
    pub fn of(member: &Meta) -> Option<Self> {
        Some(Self {
            name: member.annotation(STAGE)?.into(),
            revision: member.annotation(REVISION)?.into(),
        })
    }

    /// The merge patch that tells a member, or that leaves it to follow its source.
    pub fn patch(staged: Option<&Self>, rollout: Option<&str>) -> Value {
        let (name, revision) = staged.map(|it| (&it.name, &it.revision)).unzip();
        json!({"metadata": {"annotations": {STAGE: name, REVISION: revision, ROLLOUT: rollout}}})
    }

    /// Whether a member's status is about its present spec and stage.
    pub fn is_seen(member: &Meta, conditions: &Conditions) -> bool {
        let seen = conditions.get(STAGED).filter(|it| it.observed_generation == member.generation);
        seen.map(|it| it.message.clone()) == Self::of(member).map(|it| it.to_string())
    }
}

impl std::fmt::Display for Staged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the stage {} has given it {}", self.name, self.revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stages_and_targets_that_do_not_match_are_refused_by_field() {
        for (stages, of_targets, expected) in [
            (
                json!([]),
                json!(["a"]),
                "spec.targets[0].stage: \"a\" is not a stage; there is no spec.stages",
            ),
            (
                json!([{"name": "a"}]),
                json!(["a", "b"]),
                "spec.targets[1].stage: \"b\" is not a stage; the stages are a",
            ),
            (json!([{"name": "a"}]), json!(["a", null]), "spec.targets[1].stage is required"),
            (
                json!([{"name": "a"}, {"name": "b"}]),
                json!(["a"]),
                "spec.stages[1]: no target has stage: b",
            ),
            (
                json!([{"name": "a"}, {"name": "a"}]),
                json!(["a"]),
                "spec.stages[1].name: two stages",
            ),
            (json!([{"name": "A b"}]), json!(["A b"]), "spec.stages[0].name takes"),
            (json!([{"name": "a", "soak": "1d"}]), json!(["a"]), "spec.stages[0].soak: \"1d\""),
            (
                json!([{"name": "a", "maxParallel": 0}]),
                json!(["a"]),
                "spec.stages[0].maxParallel: 0 is below 1",
            ),
            (
                json!([{"name": "a", "maxUnavailable": -1}]),
                json!(["a"]),
                "spec.stages[0].maxUnavailable: -1 is below 0",
            ),
        ] {
            let targets = Value::from_iter(
                of_targets.as_array().unwrap().iter().map(|stage| json!({"stage": stage})),
            );
            let spec = json!({"template": {"spec": {}}, "stages": stages, "targets": targets});
            let error = read(&serde_json::from_value(spec).unwrap()).err().unwrap();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
