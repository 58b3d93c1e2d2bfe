//! What the live object of a hook says: whether it has ended, and whether it may be deleted.

use serde_json::Value;

use crate::changeset::volume::{deletes_its_claims, is_volume};
use crate::changeset::{Live, Permit, Policy};
use crate::manifest::ObjectId;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Running,
    Succeeded,
    Failed(String),
}

/// What becomes of an object that has a hook's name.
#[derive(Clone, Debug, PartialEq)]
pub enum Existing {
    Delete(Permit),
    /// It is too precious to delete, and an apply does the hook's work.
    Update,
    Leave,
    /// The hook cannot run, for this reason.
    Obstacle(String),
}

/// Any other kind has done its work by existing.
pub fn runs_to_an_end(id: &ObjectId) -> bool {
    id.is("batch", "Job") || id.is("", "Pod") || id.is("argoproj.io", "Workflow")
}

pub fn verdict(id: &ObjectId, object: &Value) -> Verdict {
    let status = &object["status"];
    let condition = |kind: &str| {
        let mut all = status["conditions"].as_array().into_iter().flatten();
        all.find(|one| one["type"] == kind && one["status"] == "True")
    };
    if !runs_to_an_end(id) {
        let is_served = !id.is_crd() || condition("Established").is_some();
        return if is_served { Verdict::Succeeded } else { Verdict::Running };
    }
    if condition("Complete").is_some() || status["phase"] == "Succeeded" {
        Verdict::Succeeded
    } else if let Some(failed) = condition("Failed") {
        Verdict::Failed(explain(failed))
    } else if status["phase"] == "Failed" || status["phase"] == "Error" {
        Verdict::Failed(exit_code(status).unwrap_or_else(|| explain(status)))
    } else if !object["metadata"]["deletionTimestamp"].is_null() {
        Verdict::Failed("it was deleted before it ended".into())
    } else {
        Verdict::Running
    }
}

fn explain(report: &Value) -> String {
    let parts: Vec<_> =
        ["reason", "message"].iter().filter_map(|key| report[key].as_str()).collect();
    if parts.is_empty() { "it gives no reason".into() } else { parts.join(": ") }
}

fn exit_code(status: &Value) -> Option<String> {
    let lists = ["initContainerStatuses", "containerStatuses"].map(|list| status[list].as_array());
    lists.into_iter().flatten().flatten().find_map(|container| {
        let code =
            container["state"]["terminated"]["exitCode"].as_i64().filter(|code| *code != 0)?;
        Some(format!("container {} exited with {code}", container["name"].as_str()?))
    })
}

/// A hook deletes only what a hook or this Kustomization made, and nothing that a prune would spare.
pub fn existing(id: &ObjectId, object: &Value, policy: &Policy) -> Existing {
    let live = Live::parse_for(policy.owner.kind, object);
    let protection = &live.markers.protection;
    let is_paused = protection.ignore || protection.pause_at(policy.now).is_some();
    let is_precious = protection.keep
        || protection.confirm
        || is_volume(id)
        || deletes_its_claims(id, object)
        || id.is_namespace()
        || id.is_crd()
        || policy.is_own_installation(id);
    let obstacle = |why: &str| Existing::Obstacle(format!("an object of that name {why}"));
    match &live.owner {
        Some(owner) if *owner != policy.owner && !live.markers.hook => {
            obstacle(&format!("belongs to {owner}"))
        }
        Some(owner)
            if *owner != policy.owner
                && runs_to_an_end(id)
                && verdict(id, object) == Verdict::Running =>
        {
            obstacle(&format!("is running for {owner}"))
        }
        _ if runs_to_an_end(id) && (is_paused || is_precious) => {
            obstacle("is kept or paused: delete it by hand, or remove that marker")
        }
        _ if is_paused => Existing::Leave,
        _ if is_precious => Existing::Update,
        None if !live.markers.hook => obstacle("exists and is not a hook: rename one of them"),
        _ => Permit::unless_protected(&live, policy.now).map_or(Existing::Leave, Existing::Delete),
    }
}
