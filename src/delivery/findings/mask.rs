//! Shows which values of a Secret change, and never the values.

use serde_json::{Value, json};

use crate::manifest::{ObjectId, Redactor};
use crate::sync::Versions;

const VALUES: [&str; 2] = ["data", "stringData"];
/// It holds a copy of the Secret as it once was.
const LAST_APPLIED: &str =
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

fn secret(Versions { before, after }: &mut Versions) {
    let (was, will_be) = (before.clone().unwrap_or_default(), after.clone().unwrap_or_default());
    let mut redactor = Redactor::default();
    redactor.add_secret(&was);
    redactor.add_secret(&will_be);
    for (object, other, side) in [(before, &will_be, "before"), (after, &was, "after")] {
        let Some(object) = object else { continue };
        let mask = |value: &mut Value, other: &Value| {
            let changes = !other.is_null() && other != value;
            *value = if changes { format!("*** ({side})") } else { "***".into() }.into();
        };
        for field in VALUES {
            match object.get_mut(field) {
                Some(Value::Object(values)) => {
                    values.iter_mut().for_each(|(key, value)| mask(value, &other[field][key]));
                }
                Some(malformed) => mask(malformed, &other[field]),
                None => {}
            }
        }
        object.pointer_mut(LAST_APPLIED).into_iter().for_each(|copy| mask(copy, &Value::Null));
        let annotations =
            object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
        for value in annotations.into_iter().flat_map(|map| map.values_mut()) {
            *value = redactor.redact(value.as_str().unwrap_or_default()).into();
        }
    }
}

/// Masks all that is secret in a change. `secrets` has what went into the build.
pub fn versions(id: &ObjectId, versions: &mut Versions, secrets: &Redactor) {
    if id.is_secret() {
        secret(versions);
    }
    let Versions { before, after } = versions;
    if let Some(before) = before.as_mut().filter(|_| !id.is_secret() && !secrets.is_empty()) {
        let identity = json!({"apiVersion": before["apiVersion"], "kind": id.kind, "metadata": {"name": id.name, "namespace": id.namespace}});
        former_values(before, after.as_ref().unwrap_or(&identity), secrets);
    }
    before.iter_mut().chain(after).for_each(|object| secrets.redact_object(object));
}

/// A Secret may have been rotated since the object was applied, and its old values are not known.
/// So a value is hidden where a secret one is about to stand, and where it goes altogether.
fn former_values(before: &mut Value, after: &Value, secrets: &Redactor) {
    match (before, after) {
        (Value::Object(fields), _) => {
            fields.iter_mut().for_each(|(key, field)| former_values(field, &after[key], secrets));
        }
        (Value::Array(items), _) => {
            let later = after.as_array().map_or(&[][..], Vec::as_slice);
            let earlier = items.clone();
            for (index, item) in items.iter_mut().enumerate() {
                let same = later.iter().find(|it| {
                    *it == item || (it["name"].is_string() && it["name"] == item["name"])
                });
                // What has only moved up says nothing of the item whose place it takes.
                let in_place = later.get(index).filter(|it| {
                    later.len() == earlier.len() && !earlier.contains(it) && it["name"].is_null()
                });
                former_values(item, same.or(in_place).unwrap_or(&Value::Null), secrets);
            }
        }
        (old @ (Value::String(_) | Value::Number(_)), new) if old != new => {
            let mut shown = new.clone();
            secrets.redact_object(&mut shown);
            if new.is_null() || shown != *new {
                *old = "*** (before)".into();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn the_former_value_of_a_rotated_variable_is_not_shown() {
        let mut secrets = Redactor::default();
        secrets.add(b"new-password");
        let variable = |name: &str, value: &str| json!({"name": name, "value": value});
        let mut before =
            json!({"env": [variable("PASSWORD", "old-password"), variable("MODE", "slow")]});
        let after =
            json!({"env": [variable("MODE", "fast"), variable("PASSWORD", "new-password")]});
        former_values(&mut before, &after, &secrets);
        assert_eq!(
            before,
            json!({"env": [variable("PASSWORD", "*** (before)"), variable("MODE", "slow")]})
        );
    }

    #[test]
    fn a_changed_value_is_told_from_an_unchanged_one_and_neither_is_shown() {
        let copies = json!({"kubectl.kubernetes.io/last-applied-configuration": "older", "copy": "is aHVudGVyMg=="});
        let mut versions = Versions {
            before: Some(
                json!({"metadata": {"annotations": copies}, "data": {"a": "aHVudGVyMg==", "b": "Yg==", "gone": "Yw=="}}),
            ),
            after: Some(json!({"data": {"a": "bmV3", "b": "Yg=="}, "stringData": "malformed"})),
        };
        secret(&mut versions);
        let copies =
            json!({"kubectl.kubernetes.io/last-applied-configuration": "***", "copy": "is ***"});
        let before = json!({"metadata": {"annotations": copies}, "data": {"a": "*** (before)", "b": "***", "gone": "***"}});
        assert_eq!(versions.before, Some(before));
        assert_eq!(
            versions.after,
            Some(json!({"data": {"a": "*** (after)", "b": "***"}, "stringData": "***"}))
        );
    }
}
