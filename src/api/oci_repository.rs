//! `OCIRepository` of `source.toolkit.fluxcd.io/v1`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::{GROUP, Provider, Status, Verify};
use super::{Interval, Kind, LocalRef};

pub struct OciRepository;

impl Kind for OciRepository {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1";
    const KIND: &str = "OCIRepository";
    const PLURAL: &str = "ocirepositories";
    const SHORT_NAMES: &[&str] = &["ocirepo"];
    type Spec = Spec;
    type Status = Status;
}

/// An artifact in a registry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The repository's address, with no tag.
    #[schemars(regex(pattern = "^oci://.*$"))]
    pub url: String,
    /// The revision to follow. The default is the tag latest.
    #[serde(rename = "ref")]
    pub reference: Option<Reference>,
    pub layer_selector: Option<LayerSelector>,
    /// The Secret that holds a Docker config.
    pub secret_ref: Option<LocalRef>,
    /// The account whose imagePullSecrets hold more.
    pub service_account_name: Option<String>,
    /// Allow plain HTTP and, without certSecretRef, any certificate.
    #[serde(default)]
    pub insecure: bool,
    pub verify: Option<Verify>,
    /// How long one poll and fetch may take.
    pub timeout: Option<Interval>,
    /// Stay at the current revision.
    #[serde(default)]
    pub suspend: bool,
    /// Who issues the credentials.
    pub provider: Option<Provider>,
    /// The Secret that holds an authority to trust, or a client certificate.
    pub cert_secret_ref: Option<LocalRef>,
    /// The Secret that holds a proxy's address and credentials.
    pub proxy_secret_ref: Option<LocalRef>,
    /// Files to leave out, in the form of .gitignore.
    pub ignore: Option<String>,
    /// How often to ask for a new revision.
    pub interval: Interval,
}

/// The first of digest, semver and tag that is set decides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub digest: Option<String>,
    /// A range of versions: the highest tag in it is used.
    pub semver: Option<String>,
    /// A regular expression that those tags must match.
    pub semver_filter: Option<String>,
    pub tag: Option<String>,
}

/// Which layer is the artifact. The default is the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LayerSelector {
    pub media_type: Option<String>,
    /// Whether to unpack it and leave out ignored files, which is the default, or to keep its bytes.
    pub operation: Option<Operation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Extract,
    Copy,
}
