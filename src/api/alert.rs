//! `Alert` of `notification.toolkit.fluxcd.io/v1beta3`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kind, LocalRef};

pub const GROUP: &str = "notification.toolkit.fluxcd.io";

pub struct Alert;

impl Kind for Alert {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1beta3";
    const KIND: &str = "Alert";
    const PLURAL: &str = "alerts";
    type Spec = Spec;
    type Status = NoStatus;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NoStatus {}

/// Which events go to a Provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub provider_ref: LocalRef,
    /// With info, errors are sent too.
    pub event_severity: Option<Severity>,
    pub event_sources: Vec<ObjectRef>,
    /// Regular expressions, of which the message must match one.
    #[serde(default)]
    pub inclusion_list: Vec<String>,
    /// Regular expressions, of which the message must match none.
    #[serde(default)]
    pub exclusion_list: Vec<String>,
    /// Added to the metadata of each event.
    #[serde(default)]
    pub event_metadata: BTreeMap<String, String>,
    /// The same as eventMetadata.summary.
    #[schemars(length(max = 255))]
    pub summary: Option<String>,
    /// Drop all events.
    #[serde(default)]
    pub suspend: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Error,
}

/// One object, or all of a kind in a namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: Option<String>,
    pub kind: String,
    /// A name, or * for all.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The default is this object's own.
    #[schemars(length(min = 1, max = 253))]
    pub namespace: Option<String>,
    /// The labels that it must have.
    pub match_labels: Option<BTreeMap<String, String>>,
}

impl ObjectRef {
    /// Fails where `--no-cross-namespace-refs` forbids it. `own` is that of the object that has it.
    pub fn namespace<'a>(&'a self, own: &'a str, is_confined: bool) -> Result<&'a str, String> {
        match self.namespace.as_deref().unwrap_or(own) {
            other if is_confined && other != own => Err(format!(
                "{}/{other}/{} is in another namespace, which --no-cross-namespace-refs forbids",
                self.kind, self.name
            )),
            namespace => Ok(namespace),
        }
    }
}
