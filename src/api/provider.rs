//! `Provider` of `notification.toolkit.fluxcd.io/v1beta3`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::alert::{GROUP, NoStatus};
use super::{Interval, Kind, LocalRef};

pub struct Provider;

impl Kind for Provider {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1beta3";
    const KIND: &str = "Provider";
    const PLURAL: &str = "providers";
    type Spec = Spec;
    type Status = NoStatus;
}

/// Where notifications are sent, and in which format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "type")]
    pub kind: String,
    /// The URL of a webhook, a server or a repository. The Secret's address comes first.
    #[schemars(length(max = 2048))]
    pub address: Option<String>,
    /// A channel, a chat, a room or a routing key.
    #[schemars(length(max = 2048))]
    pub channel: Option<String>,
    /// The name to post under.
    #[schemars(length(max = 2048))]
    pub username: Option<String>,
    /// The Secret that holds the address, a token, a login or headers.
    pub secret_ref: Option<LocalRef>,
    /// The Secret that holds an authority to trust, or a client certificate.
    pub cert_secret_ref: Option<LocalRef>,
    /// The Secret that holds a proxy's address and credentials.
    pub proxy_secret_ref: Option<LocalRef>,
    /// A proxy's address.
    #[schemars(length(max = 2048), regex(pattern = "^(http|https)://.*$"))]
    pub proxy: Option<String>,
    /// A CEL expression over event, alert and provider, which names a commit status.
    pub commit_status_expr: Option<String>,
    /// How long one request may take.
    pub timeout: Option<Interval>,
    /// It has no effect, as in Flux.
    pub interval: Option<Interval>,
    /// It is for the types that use a cloud's workload identity.
    pub service_account_name: Option<String>,
    /// Drop all events.
    #[serde(default)]
    pub suspend: bool,
}
