//! One shape for every custom resource, in which a bad spec fails its own object only.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Inventory;
use crate::changeset::Pause;
use crate::manifest::{Digest, Meta, ObjectId};

/// A namespaced custom resource with a status subresource.
pub trait Kind: Send + Sync + 'static {
    const GROUP: &str;
    const VERSION: &str;
    const KIND: &str;
    const PLURAL: &str;
    const SHORT_NAMES: &[&str] = &[];
    const FINALIZER: &str = super::FINALIZER;
    type Spec: Clone + PartialEq + Serialize + DeserializeOwned + JsonSchema + Send + Sync;
    type Status: Clone
        + Default
        + PartialEq
        + Serialize
        + DeserializeOwned
        + JsonSchema
        + Send
        + Sync;

    /// The one part of a status that can be large, if the kind has it.
    fn inventory(_: &mut Self::Status) -> Option<&mut Option<Inventory>> {
        None
    }

    fn api_version() -> String {
        format!("{}/{}", Self::GROUP, Self::VERSION)
    }
}

/// A kind with `spec.suspend`.
pub trait Suspendable: Kind {
    fn is_suspended(spec: &Self::Spec) -> bool;
}

pub struct Object<K: Kind> {
    pub meta: Meta,
    /// The spec, or why holdfast cannot act on it.
    pub spec: Result<K::Spec, String>,
    pub status: K::Status,
}

/// Names an object in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LocalRef {
    pub name: String,
}

impl<K: Kind> Object<K> {
    /// Fails only when the metadata is unreadable. An unreadable status spoils the spec too, so
    /// that nothing acts on an inventory it could not read.
    pub fn decode(value: &Value) -> serde_json::Result<Self> {
        let meta = Meta::deserialize(&value["metadata"])?;
        Ok(match Option::<K::Status>::deserialize(&value["status"]) {
            Ok(status) => Self {
                meta,
                spec: decode_spec(value.get("spec").unwrap_or(&serde_json::json!({}))),
                status: status.unwrap_or_default(),
            },
            Err(error) => {
                Self { meta, spec: Err(format!("status: {error}")), status: K::Status::default() }
            }
        })
    }

    /// What `flux reconcile` last asked for. The status echoes it.
    pub fn requested_at(&self) -> Option<String> {
        self.meta.annotation(super::REQUESTED_AT).map(String::from)
    }

    pub fn digest_without_suspend(&self) -> String {
        digest_without_suspend(&self.spec)
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(K::GROUP, K::KIND, &self.meta.namespace, &self.meta.name)
    }
}

impl<K: Suspendable> Object<K> {
    /// The pause that is in force, by `spec.suspend` or by annotation.
    pub fn pause(&self, now: DateTime<Utc>) -> Option<Pause> {
        Pause::or_suspension(&self.meta, self.is_suspended(), now)
    }

    pub fn settling_its_pause(&self) -> Option<Value> {
        Pause::settling(&self.meta, self.is_suspended(), || self.digest_without_suspend())
    }

    fn is_suspended(&self) -> bool {
        self.spec.as_ref().is_ok_and(K::is_suspended)
    }
}

pub(super) fn digest_without_suspend(spec: &Result<impl Serialize, String>) -> String {
    let mut spec = serde_json::json!(spec.as_ref().ok());
    spec.as_object_mut().map(|fields| fields.remove("suspend"));
    Digest::of(spec.to_string()).short()
}

/// A newer CRD can carry fields that this release does not know: they are refused, never ignored.
fn decode_spec<S: Serialize + DeserializeOwned>(written: &Value) -> Result<S, String> {
    let spec = S::deserialize(written).map_err(|error| format!("spec: {error}"))?;
    let understood = serde_json::to_value(&spec).map_err(|error| format!("spec: {error}"))?;
    match first_unknown_field(written, &understood) {
        Some(path) => Err(format!("spec{path} is not supported by this release of holdfast")),
        None => Ok(spec),
    }
}

fn first_unknown_field(written: &Value, understood: &Value) -> Option<String> {
    match written {
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            let rest = match understood.get(key) {
                Some(known) => first_unknown_field(value, known)?,
                None if value.is_null() => return None,
                None => String::new(),
            };
            Some(format!(".{key}{rest}"))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            Some(format!("[{index}]{}", first_unknown_field(item, &understood[index])?))
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Kustomization;

    #[test]
    fn a_field_that_this_release_lacks_is_refused_by_name() {
        let object = Object::<Kustomization>::decode(&json!({
            "metadata": {"name": "apps"},
            "spec": {
                "interval": "5m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "git"},
                "images": [{"name": "a"}, {"name": "b", "platform": "arm"}],
            },
        }));
        assert_eq!(
            object.unwrap().spec.unwrap_err(),
            "spec.images[1].platform is not supported by this release of holdfast"
        );
    }
}
