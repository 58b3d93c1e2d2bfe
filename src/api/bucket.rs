//! `Bucket` of `source.toolkit.fluxcd.io/v1`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::{GROUP, Provider, Status};
use super::{Interval, Kind, LocalRef};

pub struct Bucket;

impl Kind for Bucket {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1";
    const KIND: &str = "Bucket";
    const PLURAL: &str = "buckets";
    type Spec = Spec;
    type Status = Status;
}

/// The objects of a bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub bucket_name: String,
    /// The server's host and port, with no scheme.
    pub endpoint: String,
    /// Use plain HTTP.
    #[serde(default)]
    pub insecure: bool,
    pub region: Option<String>,
    /// Take only the keys that begin with this.
    pub prefix: Option<String>,
    /// The Secret that holds accesskey and secretkey.
    pub secret_ref: Option<LocalRef>,
    /// The account for a cloud's workload identity.
    pub service_account_name: Option<String>,
    pub sts: Option<Sts>,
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

/// A service that issues temporary credentials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sts {
    pub provider: StsProvider,
    #[schemars(regex(pattern = "^(http|https)://.*$"))]
    pub endpoint: String,
    pub secret_ref: Option<LocalRef>,
    pub cert_secret_ref: Option<LocalRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StsProvider {
    Aws,
    Ldap,
}
