//! What a Kustomization adds to the kustomization at its path.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The namespace for every namespaced object, in place of the one that it has.
    #[schemars(length(min = 1, max = 63))]
    pub target_namespace: Option<String>,
    /// Put before the name of every object.
    #[schemars(length(min = 1, max = 200))]
    pub name_prefix: Option<String>,
    /// Put after the name of every object.
    #[schemars(length(min = 1, max = 200))]
    pub name_suffix: Option<String>,
    /// Labels and annotations for the metadata of every object.
    pub common_metadata: Option<CommonMetadata>,
    /// Strategic merge or JSON 6902 patches, run after the path's own.
    #[serde(default)]
    pub patches: Vec<Patch>,
    /// New names, tags or digests for container images.
    #[serde(default)]
    pub images: Vec<Image>,
    /// Folders of kustomize Components, relative to the path.
    #[serde(default)]
    pub components: Vec<String>,
    /// Leave out a component whose folder does not exist, instead of failing.
    #[serde(default)]
    pub ignore_missing_components: bool,
    /// Annotations that say where each object came from, or what changed it.
    #[serde(default)]
    pub build_metadata: Vec<BuildMetadata>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommonMetadata {
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// The patch, as YAML or JSON.
    pub patch: String,
    /// The objects to patch. Without it, the patch names its object.
    pub target: Option<Selector>,
}

/// Selects objects. The group, version, kind, name and namespace are regular expressions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    pub group: Option<String>,
    pub version: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub label_selector: Option<String>,
    pub annotation_selector: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// The image to change, without its tag.
    pub name: String,
    pub new_name: Option<String>,
    pub new_tag: Option<String>,
    pub digest: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum BuildMetadata {
    OriginAnnotations,
    TransformerAnnotations,
}

impl CommonMetadata {
    /// To the object's own metadata, and not to that of a template in it.
    pub fn add_to(&self, object: &mut Value) {
        let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return };
        for (field, pairs) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if !pairs.is_empty() {
                let mut all =
                    metadata.get(field).and_then(Value::as_object).cloned().unwrap_or_default();
                all.extend(pairs.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
                metadata.insert(field.to_owned(), all.into());
            }
        }
    }
}
