use serde_json::{Map, Value};

/// The merge patch from `old` to `new`, in which a null is the same as an absent field.
pub fn merge_patch(old: &Value, new: Value) -> Value {
    match new {
        Value::Object(new) => {
            let removed =
                old.as_object().into_iter().flatten().filter(|(key, _)| !new.contains_key(*key));
            let mut patch: Map<_, _> = removed.map(|(key, _)| (key.clone(), Value::Null)).collect();
            let changed = new.into_iter().filter(|(key, value)| old[key] != *value);
            patch.extend(changed.map(|(key, value)| (key.clone(), merge_patch(&old[key], value))));
            Value::Object(patch)
        }
        Value::Array(items) => {
            items.into_iter().map(|item| merge_patch(&Value::Null, item)).collect()
        }
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let old = json!({"same": [1], "cleared": "x", "map": {"gone": 1, "kept": 2}, "list": []});
        let new = json!({"same": [1], "cleared": null, "map": {"kept": 2}, "list": [{"a": 1, "unset": null}]});
        assert_eq!(
            merge_patch(&old, new),
            json!({"cleared": null, "map": {"gone": null}, "list": [{"a": 1}]})
        );
    }
}
