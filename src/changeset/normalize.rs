//! Brings a manifest into the form that the server stores, so that applying it twice changes nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::manifest::ObjectId;

/// What `kubectl get -o yaml` leaves in a manifest, and the namespace, which travels in the id.
const SERVER_METADATA: [&str; 9] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "namespace",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub fn normalize(id: &ObjectId, object: &mut Value) -> Result<(), String> {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|key, value| !value.is_null() && !SERVER_METADATA.contains(&key.as_str()));
    }
    let pod_spec = match (id.group.as_str(), id.kind.as_str()) {
        ("", "Pod") => Some("/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        ("apps", _) | ("batch", "Job") => Some("/spec/template/spec"),
        _ => None,
    };
    if let Some(spec) = pod_spec.and_then(|path| object.pointer_mut(path)) {
        for list in ["containers", "initContainers"] {
            items(spec.get_mut(list)).for_each(default_protocols);
        }
    }
    if let Some(spec) = object.get_mut("spec").filter(|_| id.is("", "Service")) {
        default_protocols(spec);
    }
    let Value::Object(fields) = object else { return Ok(()) };
    // A controller fills in these rules, and an empty list would take them back each time.
    if id.is("rbac.authorization.k8s.io", "ClusterRole")
        && fields.get("aggregationRule").is_some_and(Value::is_object)
        && fields.get("rules").and_then(Value::as_array).is_none_or(Vec::is_empty)
    {
        fields.remove("rules");
    }
    if id.is_secret() { fold_string_data(fields) } else { Ok(()) }
}

fn items(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// The protocol is part of a port's key, so a port without one would be owned under two keys.
fn default_protocols(holder: &mut Value) {
    for port in items(holder.get_mut("ports")).filter_map(Value::as_object_mut) {
        port.entry("protocol").or_insert("TCP".into());
    }
}

/// The server stores `stringData` as `data`, and a key removed from the former would stay for ever.
fn fold_string_data(secret: &mut Map<String, Value>) -> Result<(), String> {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let entries = match secret.get(field) {
            None | Some(Value::Null) => continue,
            Some(Value::Object(entries)) => entries,
            Some(_) => return Err(format!("{field} must be a map of strings")),
        };
        for (key, value) in entries {
            let text = match value {
                Value::String(text) => text,
                Value::Null => "",
                _ => {
                    return Err(format!("{field}.{key} must be a string: put its value in quotes"));
                }
            };
            let encoded = match field {
                "data" => text.replace(['\r', '\n'], ""),
                _ => BASE64_STANDARD.encode(text),
            };
            data.insert(key.clone(), encoded.into());
        }
    }
    secret.remove("stringData");
    secret.remove("data");
    if !data.is_empty() {
        secret.insert("data".into(), data.into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(group: &str, kind: &str, mut object: Value) -> Result<Value, String> {
        normalize(&ObjectId::new(group, kind, "", "x"), &mut object).map(|()| object)
    }

    #[test]
    fn manifests_take_the_form_that_the_server_stores() {
        for (group, kind, written, stored) in [
            (
                "",
                "Secret",
                json!({"data": {"a": "Y\nQ==", "b": "YQ=="}, "stringData": {"b": "b"}}),
                json!({"data": {"a": "YQ==", "b": "Yg=="}}),
            ),
            (
                "",
                "Service",
                json!({"metadata": {"uid": "1", "labels": null}, "spec": {"ports": [{}, {"protocol": "UDP"}]}}),
                json!({"metadata": {}, "spec": {"ports": [{"protocol": "TCP"}, {"protocol": "UDP"}]}}),
            ),
            (
                "rbac.authorization.k8s.io",
                "ClusterRole",
                json!({"aggregationRule": {}, "rules": []}),
                json!({"aggregationRule": {}}),
            ),
        ] {
            assert_eq!(normalized(group, kind, written), Ok(stored));
        }
    }

    #[test]
    fn a_secret_value_that_is_no_string_is_refused_without_being_quoted() {
        let refused = normalized("", "Secret", json!({"stringData": {"p": 918273}}));
        assert_eq!(refused, Err("stringData.p must be a string: put its value in quotes".into()));
    }
}
