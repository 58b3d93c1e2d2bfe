//! `Receiver` of `notification.toolkit.fluxcd.io/v1`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::alert::{GROUP, ObjectRef};
use super::{Conditions, Interval, Kind, LocalRef, Suspendable};

pub struct Receiver;

impl Kind for Receiver {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1";
    const KIND: &str = "Receiver";
    const PLURAL: &str = "receivers";
    type Spec = Spec;
    type Status = Status;
}

impl Suspendable for Receiver {
    fn is_suspended(spec: &Spec) -> bool {
        spec.suspend
    }
}

/// A webhook that asks for objects to be reconciled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Who sends it, and so how it is checked.
    #[serde(rename = "type")]
    pub kind: String,
    /// The sender's events to take. The default is all.
    #[serde(default)]
    pub events: Vec<String>,
    pub resources: Vec<Target>,
    /// A CEL expression over req and res, which each resource must meet.
    pub resource_filter: Option<String>,
    /// The Secret that holds the token.
    pub secret_ref: Option<LocalRef>,
    /// It has no effect: a change of the Secret counts at once.
    pub interval: Option<Interval>,
    /// They are for the type generic-oidc.
    #[serde(default)]
    pub oidc_providers: Vec<OidcProvider>,
    /// Refuse every request.
    #[serde(default)]
    pub suspend: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Like resourceFilter, for this entry alone.
    pub filter: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OidcProvider {
    #[serde(rename = "issuerURL")]
    #[schemars(regex(pattern = "^https?://"))]
    pub issuer_url: String,
    pub audience: Option<String>,
    #[schemars(length(min = 1))]
    pub validations: Vec<Validation>,
    #[serde(default)]
    pub variables: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    pub expression: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Variable {
    pub expression: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub conditions: Conditions,
    pub last_handled_reconcile_at: Option<String>,
    /// The path to send requests to.
    pub webhook_path: Option<String>,
}
