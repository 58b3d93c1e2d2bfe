//! Changes that did not come from Git: what to do about them, and how to describe one.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::{fields, managers};
use crate::manifest::some_of;

const MOST_FIELDS: usize = 10;

/// What happens to the objects whose manifests have been applied already.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DriftPolicy {
    pub drift: OnDrift,
    /// This sync applies them all again, whatever `drift` says.
    pub resync: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnDrift {
    #[default]
    Correct,
    Report,
    Ignore,
}

/// It names fields and never their values, which may be secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Drift {
    Deleted,
    Changed(Vec<String>),
}

impl Drift {
    /// The fields in which `actual` differs from `wanted`, each with the managers that hold it in
    /// the `whole` live object.
    pub fn between(actual: &Value, wanted: &Value, whole: &Value) -> Option<Self> {
        let mut found = Vec::new();
        differences(actual, wanted, &mut Vec::new(), &mut found);
        let fields: Vec<_> = found.iter().map(|path| describe(path, actual, whole)).collect();
        (!fields.is_empty()).then_some(Self::Changed(fields))
    }
}

/// The depth is bounded by that of the JSON parser.
fn differences(a: &Value, b: &Value, path: &mut Vec<String>, found: &mut Vec<Vec<String>>) {
    let children: Vec<_> = match (a, b) {
        _ if a == b => return,
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let maps = [a, b].into_iter().filter_map(Value::as_object);
            let keys: BTreeSet<_> = maps.flat_map(|map| map.keys()).collect();
            keys.into_iter().map(|key| (key.clone(), &a[key], &b[key])).collect()
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).enumerate().map(|(index, (a, b))| (index.to_string(), a, b)).collect()
        }
        _ => return found.push(path.clone()),
    };
    for (step, a, b) in children {
        path.push(step);
        differences(a, b, path, found);
        path.pop();
    }
}

/// `spec.containers[0].image (by kubectl-set)`. Nothing records who removed a field.
fn describe(path: &[String], actual: &Value, whole: &Value) -> String {
    let (mut text, mut value) = (String::new(), actual);
    for step in path {
        match step.parse::<usize>().ok().filter(|_| value.is_array()) {
            Some(index) => (text, value) = (format!("{text}[{index}]"), &value[index]),
            None => (text, value) = (format!("{text}.{step}"), &value[step]),
        }
    }
    let holders = |path: &[String]| -> BTreeSet<_> {
        let holds = |entry: &managers::Entry| {
            !entry.is_of_an_owner()
                && entry.fields().is_some_and(|set| fields::holds(set, whole, path))
        };
        managers::entries(whole).filter(holds).map(|it| it.manager()).collect()
    };
    // Whoever made a map and has lost all its keys seems to hold any of them.
    let beside = [&path[..path.len().saturating_sub(1)], &[String::new()]].concat();
    let (all, of_any) = (holders(path), holders(&beside));
    let names = if all.is_subset(&of_any) { all } else { &all - &of_any };
    let field = text.strip_prefix('.').unwrap_or(&text);
    match Vec::from_iter(names).join(", ") {
        _ if value.is_null() => format!("{field} (removed)"),
        names if names.is_empty() => field.into(),
        names => format!("{field} (by {names})"),
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("it was deleted"),
            Self::Changed(fields) => {
                write!(f, "it differs from Git in {}", some_of(fields, MOST_FIELDS))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn drift_names_each_field_and_who_holds_it() {
        let spec = |replicas, image| json!({"replicas": replicas, "containers": [{"name": "a", "image": image}]});
        let wanted = json!({"spec": spec(1, "old"), "data": {"0": "x"}});
        let actual = json!({"spec": spec(5, "new")});
        let image = json!({"f:containers": {r#"k:{"name":"a"}"#: {"f:image": {}}}});
        let mut whole = actual.clone();
        whole["metadata"] = json!({"managedFields": [
            {"manager": "scaler", "fieldsV1": {"f:spec": {"f:replicas": {}}}},
            {"manager": "kubectl-set", "fieldsV1": {"f:spec": image}},
        ]});
        assert_eq!(
            Drift::between(&actual, &wanted, &whole).unwrap().to_string(),
            "it differs from Git in data.0 (removed), spec.containers[0].image (by kubectl-set), \
             spec.replicas (by scaler)"
        );
        assert_eq!(Drift::between(&actual, &actual, &whole), None);
    }
}
