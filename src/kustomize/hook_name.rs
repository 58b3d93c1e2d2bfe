//! The name of a hook with `generateName`. A random one would be another after a restart, so it
//! comes from the hook's content.

use serde_json::Value;

use super::Result;
use super::resource::Resource;
use crate::manifest::{ARGO_HOOK, Digest, HELM_HOOK};

/// Encloses the part of a name that only tells objects apart during the build.
const PLACEHOLDER: &str = "0holdfast0";

/// Gives it a name that transformers and substitution can work on.
pub fn begin(resource: &mut Resource) -> Result<()> {
    let is_hook =
        [ARGO_HOOK, HELM_HOOK].iter().any(|key| resource.meta("annotations", key).is_some());
    if is_hook && resource.name().is_empty() && !resource.generate_name().is_empty() {
        let digest = Digest::of(resource.node.clone().into_json()?.to_string()).short();
        let name = format!("{}{PLACEHOLDER}{digest}{PLACEHOLDER}", resource.generate_name());
        resource.set_meta("name", &name);
    }
    Ok(())
}

/// A name of the length that the API server would give.
pub fn generated_name(prefix: &str, object: &Value) -> String {
    format!("{prefix:.58}{:.5}", Digest::of(object.to_string()).hex())
}

/// Gives the finished object its name.
pub fn finish(object: &mut Value) {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if let Some((start, rest)) = name.split_once(PLACEHOLDER)
        && let Some((_, suffix)) = rest.split_once(PLACEHOLDER)
    {
        let name = generated_name(&format!("{start}{suffix}"), object);
        object["metadata"]["name"] = name.into();
    }
}
