//! `ExternalArtifact` of `source.toolkit.fluxcd.io/v1`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Kind;
use super::source::{GROUP, Status};

pub struct ExternalArtifact;

impl Kind for ExternalArtifact {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1";
    const KIND: &str = "ExternalArtifact";
    const PLURAL: &str = "externalartifacts";
    const SHORT_NAMES: &[&str] = &["ea"];
    type Spec = Spec;
    type Status = Status;
}

/// An artifact that an ArtifactGenerator or some other controller makes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The object that it is made for.
    pub source_ref: Option<Producer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Producer {
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}
