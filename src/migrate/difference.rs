//! The fields in which an adopted object would differ from the one that Helm made.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::changeset::handover::strip_helm_metadata;
use crate::changeset::{OWNER_NAME, OWNER_NAMESPACE};

/// Maps whose keys are shown one by one even where the whole map comes or goes.
const SPELLED_OUT: [&str; 5] = ["annotations", "binaryData", "data", "labels", "metadata"];

/// Null stands for an absent field.
#[derive(Debug, PartialEq)]
pub struct Difference {
    pub path: String,
    pub before: Value,
    pub after: Value,
    /// What Helm set goes because Git lacks it, be it that a default takes its place.
    pub is_removal: bool,
}

/// Leaves out the labels and annotations that only say who manages the object.
pub fn between(before: &Value, after: &Value, in_git: &Value) -> Vec<Difference> {
    let [before, after] = [before, after].map(|object| {
        let mut object = object.clone();
        strip_helm_metadata(&mut object, &Value::Null);
        if let Some(Value::Object(labels)) = object.pointer_mut("/metadata/labels") {
            labels.retain(|key, _| key != OWNER_NAME && key != OWNER_NAMESPACE);
        }
        object
    });
    let mut found = Vec::new();
    compare(String::new(), [&before, &after, in_git], &mut found);
    found
}

fn compare(path: String, [before, after, in_git]: [&Value; 3], found: &mut Vec<Difference>) {
    if before == after {
        return;
    }
    let is_map = |value: &Value| {
        let is_spelled_out = SPELLED_OUT.iter().any(|name| path.rsplit('.').next() == Some(name));
        value.is_object() || (value.is_null() && is_spelled_out)
    };
    if is_map(before) && is_map(after) {
        let keys =
            [before, after].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
        for key in keys.collect::<BTreeSet<_>>() {
            let below = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            compare(below, [&before[key], &after[key], &in_git[key]], found);
        }
    } else if let Some((old, new)) = names(before).zip(names(after)) {
        for name in old.iter().chain(new.iter().filter(|name| !old.contains(name))) {
            let items = [before, after, in_git].map(|list| item(list, name));
            compare(format!("{path}[{name}]"), items, found);
        }
        let (was, is) = (shared(&old, &new), shared(&new, &old));
        if was != is {
            found.push(Difference { path, before: was, after: is, is_removal: false });
        }
    } else if let Some(length) = length(before).filter(|old| Some(*old) == length(after)) {
        for index in 0..length {
            let items = [&before[index], &after[index], &in_git[index]];
            compare(format!("{path}[{index}]"), items, found);
        }
    } else {
        let is_lost = after.is_null() || in_git.is_null() || length(after) < length(before);
        let (before, after) = (before.clone(), after.clone());
        found.push(Difference { path, is_removal: is_lost && !before.is_null(), before, after });
    }
}

fn length(list: &Value) -> Option<usize> {
    list.as_array().map(Vec::len)
}

/// The names of a list's items, if each has one of its own.
fn names(list: &Value) -> Option<Vec<&str>> {
    let names: Vec<_> =
        list.as_array()?.iter().map(|it| it["name"].as_str()).collect::<Option<_>>()?;
    (names.iter().collect::<BTreeSet<_>>().len() == names.len()).then_some(names)
}

fn item<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().into_iter().flatten().find(|item| item["name"] == name).unwrap_or(&Value::Null)
}

fn shared(names: &[&str], others: &[&str]) -> Value {
    names.iter().filter(|name| others.contains(name)).copied().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listed(before: Value, after: Value, in_git: Value) -> Vec<String> {
        let line = |it: Difference| format!("{}{}", if it.is_removal { '-' } else { '~' }, it.path);
        between(&before, &after, &in_git).into_iter().map(line).collect()
    }

    #[test]
    fn what_git_lacks_is_a_removal_and_what_it_sets_is_not() {
        let env = |names: &[&str]| json!({"env": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
        for (before, after, expected) in [
            (json!({"a": 1}), json!({"a": 2}), "~a"),
            (json!({}), json!({"a": 2}), "~a"),
            (json!({"a": {"b": 1, "c": 2}}), json!({}), "-a"),
            (json!({"data": {"b": "1"}}), json!({}), "-data.b"),
            (env(&["A", "B"]), env(&["B"]), "-env[A]"),
            (env(&["A", "B"]), env(&["B", "A"]), "~env"),
            (json!({"args": ["a", "b"]}), json!({"args": ["a"]}), "-args"),
            (json!({"args": ["a", "b"]}), json!({"args": ["a", "c"]}), "~args[1]"),
        ] {
            assert_eq!(listed(before, after.clone(), after), [expected]);
        }
    }

    #[test]
    fn a_field_that_falls_back_to_its_default_is_a_removal() {
        assert_eq!(listed(json!({"limit": 3}), json!({"limit": 10}), json!({})), ["-limit"]);
    }

    #[test]
    fn helms_labels_count_on_a_pod_template_and_not_on_the_object() {
        let metadata = json!({"labels": {"helm.sh/chart": "web-1"}});
        let before = json!({"metadata": metadata, "template": {"metadata": metadata}});
        let after = json!({"metadata": {"labels": {OWNER_NAME: "web"}}, "template": {}});
        assert_eq!(listed(before, after, json!({})), ["-template.metadata.labels.helm.sh/chart"]);
    }
}
