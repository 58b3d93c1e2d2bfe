//! The value of a Plan's label on a finished node. It equals system-upgrade-controller's, so that
//! changing from one controller to the other upgrades no node again.

use serde_json::{Map, Value, json};
use sha2::{Digest as _, Sha224};

use crate::kustomize::content_hash;

/// The fields whose false, 0 or "" Go writes out. It leaves out that of any other.
const ZERO_IS_KEPT: &[&str] = &[
    "allowPrivilegeEscalation",
    "defaultMode",
    "deleteEmptydirData",
    "deleteLocalData",
    "gracePeriod",
    "hostProcess",
    "ignoreDaemonSets",
    "jobActiveDeadlineSecs",
    "optional",
    "path",
    "privileged",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "timeout",
    "tolerationSeconds",
];
/// The fields that are maps of the user's own keys.
const MAPS: &[&str] = &["annotations", "labels", "matchLabels", "postCompleteLabels"];

/// `fields` holds dotted paths into `plan`, with commas between them.
pub fn plan_hash(version: &str, plan: &Value, fields: &str, secret_hashes: &[String]) -> String {
    let plan = as_go_encodes(plan);
    let mut hasher = Sha224::new_with_prefix(version);
    hasher.update(plan["spec"]["serviceAccountName"].as_str().unwrap_or_default());
    for path in fields.split(',') {
        let field = path.split('.').fold(&plan, |parent, name| &parent[name]);
        // Of a list, only the first item counts.
        let counted = if field.is_array() { &field[0] } else { field };
        hasher.update(as_go_prints(counted).trim());
    }
    secret_hashes.iter().for_each(|hash| hasher.update(hash));
    hex::encode(hasher.finalize())
}

#[derive(Clone, PartialEq)]
pub struct SecretHash {
    /// The suffix that `kubectl create secret --append-hash` gives.
    pub current: String,
    /// What holdfast 0.1.0 made of it, and so may have labelled nodes with.
    pub without_immutable: String,
}

pub fn secret_hash(secret: &Value) -> SecretHash {
    let (name, kind, data) = (&secret["metadata"]["name"], &secret["type"], &secret["data"]);
    let immutable = &secret["immutable"];
    let without_immutable =
        content_hash(&json!({"data": data, "kind": "Secret", "name": name, "type": kind}));
    let current = match immutable {
        Value::Null => without_immutable.clone(),
        _ => content_hash(
            &json!({"data": data, "immutable": immutable, "kind": "Secret", "name": name, "type": kind}),
        ),
    };
    SecretHash { current, without_immutable }
}

fn as_go_encodes(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| {
        let is_map = MAPS.contains(&name.as_str());
        let is_zero = *value == false || *value == 0 || *value == "";
        let is_left_out = match value {
            Value::Null => true,
            Value::Array(items) => items.is_empty(),
            Value::Object(entries) => is_map && entries.is_empty(),
            _ => is_zero && !ZERO_IS_KEPT.contains(&name.as_str()),
        };
        let mut encoded = if is_map { value.clone() } else { as_go_encodes(value) };
        if let ("resourceFieldRef", Some(fields)) = (name.as_str(), encoded.as_object_mut()) {
            fields.entry("divisor").or_insert("0".into());
        }
        (!is_left_out).then(|| (name.clone(), encoded))
    };
    match value {
        Value::Object(fields) => fields.iter().filter_map(field).collect::<Map<_, _>>().into(),
        Value::Array(items) => items.iter().map(as_go_encodes).collect(),
        scalar => scalar.clone(),
    }
}

fn as_go_prints(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(as_go_prints).collect::<Vec<_>>().join(" "))
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| format!("{key}:{}", as_go_prints(value)));
            format!("map[{}]", fields.collect::<Vec<_>>().join(" "))
        }
        scalar => scalar.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_covers_the_named_fields_as_go_prints_them() {
        let plan = json!({"spec": {
            "serviceAccountName": "sa", "concurrency": 2, "cordon": false, "window": null,
            "nodeSelector": {"matchLabels": {"role": ""}},
            "drain": {"force": false, "gracePeriod": 0, "ignoreDaemonSets": false},
            "upgrade": {
                "image": "up", "args": [" a ", "b"], "command": [],
                "envs": [{"name": "A", "value": "1"}, {"name": "B", "value": ""}],
            },
        }});
        for (fields, text) in [
            ("", ""),
            ("spec.cordon,spec.window,spec.missing.deeper,spec.upgrade.command", ""),
            ("spec.concurrency,spec.upgrade.image", "2up"),
            ("spec.upgrade.args", "a"),
            ("spec.upgrade.envs", "map[name:A value:1]"),
            ("spec.drain", "map[gracePeriod:0 ignoreDaemonSets:false]"),
            ("spec.nodeSelector", "map[matchLabels:map[role:]]"),
            ("spec.upgrade", "map[args:[ a  b] envs:[map[name:A value:1] map[name:B]] image:up]"),
        ] {
            let expected = hex::encode(Sha224::digest(format!("v1sa{text}secret")));
            assert_eq!(plan_hash("v1", &plan, fields, &["secret".into()]), expected, "{fields}");
        }
    }

    #[test]
    fn immutable_counts_whenever_it_is_set() {
        for (immutable, hash) in
            [(json!(true), "m2827fdcf5"), (json!(false), "94g69hhbhm"), (Value::Null, "hft88d9fbb")]
        {
            let secret = json!({"metadata": {"name": "s"}, "type": "Opaque", "data": {"a": "Yg=="}, "immutable": immutable});
            assert_eq!(secret_hash(&secret).current, hash);
        }
    }
}
