//! `HelmRepository` of `source.toolkit.fluxcd.io/v1`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::{GROUP, Provider, Status};
use super::{Interval, Kind, LocalRef};

pub struct HelmRepository;

impl Kind for HelmRepository {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1";
    const KIND: &str = "HelmRepository";
    const PLURAL: &str = "helmrepositories";
    const SHORT_NAMES: &[&str] = &["helmrepo"];
    type Spec = Spec;
    type Status = Status;
}

/// A repository of charts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[schemars(regex(pattern = "^(http|https|oci)://.*$"))]
    pub url: String,
    /// With oci, it is only an address and a login, and has no artifact.
    #[serde(rename = "type")]
    pub kind: Option<Type>,
    /// How often to ask for a new index.
    pub interval: Option<Interval>,
    /// The Secret that holds the credentials.
    pub secret_ref: Option<LocalRef>,
    /// Send them also to another host that the index names.
    #[serde(default)]
    pub pass_credentials: bool,
    /// Allow plain HTTP to a registry.
    #[serde(default)]
    pub insecure: bool,
    /// It has no effect.
    pub access_from: Option<AccessFrom>,
    /// How long one poll and fetch may take.
    pub timeout: Option<Interval>,
    /// Stay at the current revision.
    #[serde(default)]
    pub suspend: bool,
    /// Who issues the credentials.
    pub provider: Option<Provider>,
    /// The Secret that holds an authority to trust, or a client certificate.
    pub cert_secret_ref: Option<LocalRef>,
}

impl Spec {
    pub fn is_oci(&self) -> bool {
        self.kind == Some(Type::Oci)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Default,
    Oci,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessFrom {
    pub namespace_selectors: Vec<NamespaceSelector>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceSelector {
    pub match_labels: Option<BTreeMap<String, String>>,
}
