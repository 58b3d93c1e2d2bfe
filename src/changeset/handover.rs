//! The traces of Helm on an object: how the last of them go, and how a rollback restores them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields::{self, FieldSet};
use super::managers::{self, Entry};
use super::markers::Section;

/// Holds what Helm set, Git lacks and must stay: a keep, a finalizer, a count of replicas.
const MIGRATION_MANAGER: &str = "holdfast-migration";

/// The field manager under which Helm wrote an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HelmManager {
    manager: String,
    operation: String,
}

/// Whether a label or annotation only says that Helm manages the object.
fn is_helms(key: &str, value: &Value) -> bool {
    match key {
        "app.kubernetes.io/managed-by" | "heritage" => value == "Helm",
        "helm.sh/chart" | "helm.toolkit.fluxcd.io/name" | "helm.toolkit.fluxcd.io/namespace" => {
            true
        }
        _ => key.starts_with("meta.helm.sh/"),
    }
}

/// Removes Helm's labels and annotations from `object`, except those that Git has itself.
pub fn strip_helm_metadata(object: &mut Value, in_git: &Value) {
    for field in Section::BOTH.map(Section::field) {
        if let Some(Value::Object(map)) = object.pointer_mut(&format!("/metadata/{field}")) {
            let wanted = &in_git["metadata"][field];
            map.retain(|key, value| !is_helms(key, value) || !wanted[key].is_null());
        }
    }
}

impl HelmManager {
    /// Helm 4 applies, and takes over what Helm 3 wrote as updates.
    pub fn of(object: &Value) -> Option<Self> {
        let entries = managers::entries(object).filter(|entry| entry.is_helm());
        Self::deserialize(entries.max_by_key(|entry| entry.0["operation"] == "Apply")?.0).ok()
    }
}

/// The `managedFields` of an applied object with no entry of Helm's, if it still has one.
pub fn without_helm_manager(object: &Value, in_git: &Value) -> Option<Value> {
    managers::entries(object).find(|entry| entry.is_helm())?;
    let is_left_over = |entry: Entry| entry.is_helm() || entry.manager() == MIGRATION_MANAGER;
    // Shared with Git, the count would linger when Git drops it.
    let shared = (!in_git["spec"]["replicas"].is_null()).then(managers::replicas);
    Some(folded(object, is_left_over, MIGRATION_MANAGER, "Update", shared))
}

/// The `managedFields` in which Helm holds all that we, and `own_manager`, hold now.
pub fn returned_to(helm: &HelmManager, object: &Value, own_manager: &str) -> Value {
    let returns = |entry: Entry| {
        entry.is_of(super::OwnerKind::Kustomization)
            || entry.is_helm()
            || [MIGRATION_MANAGER, own_manager].contains(&entry.manager())
    };
    folded(object, returns, &helm.manager, &helm.operation, None)
}

/// The entries of `object`, with the chosen ones made into one.
fn folded(
    object: &Value,
    chosen: impl Fn(Entry) -> bool,
    manager: &str,
    operation: &str,
    dropped: Option<Vec<String>>,
) -> Value {
    let all = object["metadata"]["managedFields"].as_array().into_iter().flatten().map(Entry);
    let (chosen, others): (Vec<_>, Vec<_>) =
        all.partition(|entry| entry.0["subresource"].is_null() && chosen(*entry));
    let mut set = FieldSet::new();
    chosen
        .iter()
        .filter_map(|entry| entry.fields())
        .for_each(|one| fields::union(&mut set, one.clone()));
    if let Some(path) = dropped {
        fields::take(&mut set, &path);
    }
    let one = chosen.first().filter(|_| !set.is_empty()).map(|first| {
        json!({
            "manager": manager, "operation": operation, "apiVersion": first.0["apiVersion"],
            "time": first.0["time"], "fieldsType": "FieldsV1", "fieldsV1": set,
        })
    });
    one.into_iter().chain(others.into_iter().map(|entry| entry.0.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(entries: &[(&str, &str, &str)]) -> Value {
        let entry = |(manager, operation, field): &(&str, &str, &str)| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {*field: {}}}});
        json!({"metadata": {"managedFields": entries.iter().map(entry).collect::<Value>()}})
    }

    fn holders(entries: &Value) -> Vec<String> {
        let line = |entry: &Value| {
            let fields = entry["fieldsV1"]["f:spec"].as_object().unwrap().keys();
            let fields = fields.cloned().collect::<Vec<_>>().join(" ");
            format!("{} {fields}", Entry(entry).manager())
        };
        entries.as_array().unwrap().iter().map(line).collect()
    }

    #[test]
    fn the_count_of_replicas_outlives_helm_only_where_git_has_none() {
        let live = object(&[(managers::MANAGER, "Apply", "f:a"), ("helm", "Update", "f:replicas")]);
        let after = |in_git| holders(&without_helm_manager(&live, &in_git).unwrap());
        assert_eq!(after(json!({})), ["holdfast-migration f:replicas", "kustomize-controller f:a"]);
        assert_eq!(after(json!({"spec": {"replicas": 2}})), ["kustomize-controller f:a"]);
    }

    #[test]
    fn a_rollback_gives_helm_our_fields_and_no_one_elses() {
        let helm = HelmManager::of(&object(&[("helm", "Apply", "f:a"), ("helm", "Update", "f:b")]));
        let live = object(&[
            (managers::MANAGER, "Apply", "f:a"),
            (MIGRATION_MANAGER, "Update", "f:b"),
            ("autoscaler", "Update", "f:c"),
            ("holdfast", "Update", "f:d"),
        ]);
        let returned = returned_to(&helm.unwrap(), &live, "holdfast");
        assert_eq!(holders(&returned), ["helm f:a f:b f:d", "autoscaler f:c"]);
        assert_eq!(returned[0]["operation"], "Apply");
    }
}
