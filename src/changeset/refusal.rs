//! Reading the server's refusal of an apply.

use serde_json::{Value, json};

use super::fields;
use super::managers::{self, Entry};
use crate::manifest::ObjectId;

const UNDECLARED: &str = ": field not declared in schema";

/// Whether the refusal may be for want of `missing`, which has yet to be created.
pub fn is_for_want_of(missing: &ObjectId, refused: &ObjectId, code: u16, message: &str) -> bool {
    if missing == refused {
        return false;
    }
    // A binding to a role that is not there is reported as the binding itself not being found.
    if code == 404 && refused.kind.ends_with("RoleBinding") && missing.kind.ends_with("Role") {
        return true;
    }
    // A policy that lacks its parameters names neither their kind nor their name.
    if message.contains("no params found for policy binding") {
        return true;
    }
    let message = message.to_ascii_lowercase();
    let mut words = message.split(|c: char| !(c.is_ascii_alphanumeric() || "-.".contains(c)));
    ["not found", "not exist", "was found", "missing"].iter().any(|phrase| message.contains(phrase))
        && message.replace(' ', "").contains(missing.kind.to_ascii_lowercase().as_str())
        && words.any(|word| word.trim_end_matches('.') == missing.name)
}

/// Whether Flux drops the unknown fields of this kind, as it does for all that are built in.
pub fn is_built_in(id: &ObjectId) -> bool {
    const GROUPS: [&str; 14] = [
        "admissionregistration",
        "apiextensions",
        "certificates",
        "coordination",
        "discovery",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "scheduling",
        "storage",
        "storagemigration",
        "events",
        "resource",
    ];
    !id.group.contains('.')
        || id.group.strip_suffix(".k8s.io").is_some_and(|group| GROUPS.contains(&group))
}

/// Whether the server has tripped over the live object, in the older version of another manager.
pub fn is_about_an_older_version(message: &str) -> bool {
    message.contains(UNDECLARED) && !message.contains("typed patch object")
}

/// Those of the refused `fields` that Git does not set, such as the `rollingUpdate` that the server
/// filled in, once the strategy is `Recreate`. In a custom resource, only those that nobody has set.
pub fn blocking_defaults<'a>(
    id: &ObjectId,
    fields: impl Iterator<Item = &'a str>,
    in_git: &Value,
    live: &Value,
) -> Vec<Vec<String>> {
    let has = |object: &Value, path: &[String]| {
        !path.iter().fold(object, |value, step| &value[step]).is_null()
    };
    let is_held = |path: &[String]| {
        let others = managers::entries(live).filter(|entry| !entry.is_anonymous());
        others.filter_map(Entry::fields).any(|set| fields::holds(set, live, path))
    };
    let (mut blocking, split) =
        (Vec::new(), |field: &str| field.split('.').map(String::from).collect::<Vec<_>>());
    for field in fields {
        match field.split_once('[') {
            Some((list, _)) if is_built_in(id) => {
                blocking.extend(default_choices(&split(list), in_git, live))
            }
            _ => blocking.extend(Some(split(field)).filter(|path| {
                has(live, path) && !has(in_git, path) && (is_built_in(id) || !is_held(path))
            })),
        }
    }
    blocking
}

/// What the server chose for the items of a list that chose nothing, such as a volume's `emptyDir: {}`.
fn default_choices(list: &[String], in_git: &Value, live: &Value) -> Vec<Vec<String>> {
    let items = |object: &Value| {
        list.iter().fold(object, |value, step| &value[step]).as_array().cloned().unwrap_or_default()
    };
    let (wanted, mut paths) = (items(in_git), Vec::new());
    for item in items(live).iter().filter(|item| item["name"].is_string()) {
        let Some(ours) = wanted.iter().find(|it| it["name"] == item["name"]) else { continue };
        let chosen = item
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, value)| **value == json!({}) && ours[name].is_null());
        let key = format!("k:{}", json!({"name": item["name"]}));
        paths.extend(chosen.map(|(name, _)| [list, &[key.clone(), name.clone()]].concat()));
    }
    paths
}

/// Removes the fields that the refusal calls undeclared, and returns their paths.
pub fn drop_undeclared(body: &mut Value, message: &str) -> Vec<String> {
    let paths = message.lines().filter_map(|line| {
        let line = line.strip_suffix(UNDECLARED)?.trim_start();
        Some(line.rsplit_once("): ").map_or(line, |(_, path)| path))
    });
    paths.filter(|path| drop_field(body, path)).map(String::from).collect()
}

/// Follows a path such as `.spec.containers[name="app"].colour`, whose keys can hold dots.
fn drop_field(value: &mut Value, path: &str) -> bool {
    match value {
        Value::Object(map) => path.strip_prefix('.').is_some_and(|path| {
            map.remove(path).is_some()
                || map.iter_mut().any(|(key, below)| {
                    path.strip_prefix(key.as_str()).is_some_and(|rest| drop_field(below, rest))
                })
        }),
        Value::Array(items) => path
            .strip_prefix('[')
            .and_then(|path| path.split_once(']'))
            .is_some_and(|(which, rest)| {
                let mut chosen = items
                    .iter_mut()
                    .enumerate()
                    .filter(|(index, item)| selects(which, *index, item));
                chosen.any(|(_, item)| drop_field(item, rest))
            }),
        _ => false,
    }
}

fn selects(which: &str, index: usize, item: &Value) -> bool {
    let has = |pair: &str| {
        pair.split_once('=')
            .is_some_and(|(key, text)| serde_json::from_str(text).ok().as_ref() == item.get(key))
    };
    which.parse() == Ok(index) || which.split(',').all(has)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undeclared_fields_are_dropped_wherever_they_stand() {
        let mut body = json!({"spec": {"a.b": 1, "pods": [{"name": "x", "z": 1}, {"name": "y", "z": 1}], "rules": [{"z": 1}]}});
        let message = "failed to create typed patch object (n/x; /v1, Kind=Pod): errors:\n  \
            .spec.a.b: field not declared in schema\n  .spec.pods[name=\"y\"].z: field not declared in schema\n  \
            .spec.rules[0].z: field not declared in schema";
        assert_eq!(drop_undeclared(&mut body, message).len(), 3);
        assert_eq!(
            body,
            json!({"spec": {"pods": [{"name": "x", "z": 1}, {"name": "y"}], "rules": [{}]}})
        );
    }

    #[test]
    fn only_a_refusal_that_names_the_missing_object_waits_for_it() {
        let (pod, account) =
            (ObjectId::new("", "Pod", "n", "app"), ObjectId::new("", "ServiceAccount", "n", "app"));
        for (message, waits) in [
            (
                r#"pods "app" is forbidden: error looking up service account n/app: serviceaccount "app" not found"#,
                true,
            ),
            (
                r#"Pod "app" is invalid: spec.containers[0].volumeMounts[0].name: Not found: "app""#,
                false,
            ),
            (r#"Pod "app" is invalid: spec.serviceAccountName: Invalid value"#, false),
        ] {
            assert_eq!(is_for_want_of(&account, &pod, 403, message), waits, "{message}");
        }
    }
}
