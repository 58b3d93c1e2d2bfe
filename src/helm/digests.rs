//! The digests in the status of a HelmRelease. They equal helm-controller's, so that neither it
//! nor holdfast sees a change where the other has left off.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::helm_release::PostRenderer;
use crate::kustomize::CommonMetadata;
use crate::manifest::{Digest, yaml};

/// The fields of a post-renderer, in the order in which Go writes them.
const FIELDS: [&str; 15] = [
    "kustomize",
    "patches",
    "images",
    "patch",
    "target",
    "group",
    "version",
    "kind",
    "namespace",
    "name",
    "newName",
    "newTag",
    "digest",
    "annotationSelector",
    "labelSelector",
];

pub fn of_values(values: &Value) -> Digest {
    match values.as_object().is_none_or(|fields| fields.is_empty()) {
        true => Digest::of(""),
        false => Digest::of(yaml::print_with_keys_as_bytes(values)),
    }
}

pub fn of_post_renderers(all: &[PostRenderer]) -> Option<String> {
    (!all.is_empty()).then(|| of_json(&in_order(&json!(all))))
}

/// helm-controller tells `postRenderers: []` from none.
pub fn is_of_empty_list(digest: &str) -> bool {
    digest == of_json("[]")
}

pub fn of_common_metadata(common: Option<&CommonMetadata>) -> Option<String> {
    let CommonMetadata { labels, annotations } = common?;
    let mut maps = BTreeMap::from([("annotations", annotations), ("labels", labels)]);
    maps.retain(|_, map| !map.is_empty());
    Some(of_json(&json!(maps).to_string()))
}

fn of_json(json: &str) -> String {
    Digest::of(yaml::go_json(json) + "\n").to_string()
}

/// Without the fields that are unset or empty.
fn in_order(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(in_order)).join(","))
        }
        Value::Object(_) => {
            let is_set =
                |name: &&&str| ![Value::Null, json!(""), json!([])].contains(&value[**name]);
            let fields = FIELDS
                .iter()
                .filter(is_set)
                .map(|name| format!("\"{name}\":{}", in_order(&value[*name])));
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        scalar => scalar.to_string(),
    }
}
