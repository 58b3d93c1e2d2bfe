use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::{ObjectId, split_api_version};

/// One object as it is sent to a cluster. It always has an `apiVersion`, a `kind` and a name.
#[derive(Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Manifest(Value);

#[derive(Debug, thiserror::Error)]
#[error("the object has no {0}")]
pub struct InvalidManifest(&'static str);

impl Manifest {
    pub fn new(value: Value) -> Result<Self, InvalidManifest> {
        let manifest = Self(value);
        let required = [
            ("apiVersion", manifest.api_version()),
            ("kind", manifest.kind()),
            ("metadata.name", manifest.name()),
        ];
        match required.iter().find(|(_, text)| text.is_empty()) {
            Some(&(field, _)) => Err(InvalidManifest(field)),
            None => Ok(manifest),
        }
    }

    pub fn api_version(&self) -> &str {
        self.0["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.0["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// The id as written. Only a cluster's discovery can tell whether the namespace counts.
    pub fn id(&self) -> ObjectId {
        let (group, _) = split_api_version(self.api_version());
        ObjectId::new(group, self.kind(), self.namespace(), self.name())
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    pub fn into_value(self) -> Value {
        self.0
    }
}

/// Shows the id alone, because the body can hold secrets.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Manifest({})", self.id())
    }
}
