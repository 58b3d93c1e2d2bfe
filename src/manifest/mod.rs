//! Kubernetes objects as data: their identity, their YAML, and how they are selected and masked.

mod digest;
mod id;
mod meta;
mod names;
mod object;
mod patch;
mod redact;
mod selector;
mod text;
pub mod yaml;

use serde_json::Value;
pub use text::{printable, shell_quoted};

pub use digest::Digest;
pub use id::{NamespacedName, ObjectId, some_of, split_api_version};
pub use meta::Meta;
pub use names::{LABEL_LIMIT, is_label_key, is_label_value, is_object_name};
pub use object::{InvalidManifest, Manifest};
pub use patch::merge_patch;
pub use redact::{Redactor, without_admission_verdict};
pub use selector::LabelSelector;

/// The annotations that make a hook of an object.
pub const HELM_HOOK: &str = "helm.sh/hook";
pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";

/// The string in a value, or "".
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none.
pub fn items(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
}
