//! How Flux's own controllers are set up, as far as that bears on a takeover.

use chrono::Utc;
use serde::Deserialize;
use serde_json::Value;

use super::flags::{ACCOUNT, Flags};
use super::{Finding, Verdict};
use crate::cluster::lease::{KUSTOMIZE_CONTROLLER, LEASE, LeaseSpec};
use crate::cluster::{Client, Error, Filter, Resource};

const DEPLOYMENT: Resource = Resource::namespaced("apps", "v1", "Deployment", "deployments");

pub struct Installation {
    /// Those of kustomize-controller, and the namespace of its Deployment.
    flags: Flags,
    namespace: String,
    is_running: bool,
    /// The Deployments of source-controller.
    pub source_controllers: Vec<Value>,
}

impl Installation {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let named = async |resource, name| client.list(resource, &Filter::named(name)).await;
        let (deployment, lease) = (DEPLOYMENT, LEASE);
        let leases = named(&lease, KUSTOMIZE_CONTROLLER).await?;
        let mut leases = leases.iter().filter_map(|it| LeaseSpec::deserialize(&it["spec"]).ok());
        let controllers = named(&deployment, "kustomize-controller").await?;
        let controller = controllers.first().unwrap_or(&Value::Null);
        Ok(Self {
            flags: Flags::of(controller),
            namespace: controller["metadata"]["namespace"].as_str().unwrap_or_default().into(),
            is_running: leases.any(|lease| lease.held_by_other_until() > Some(Utc::now())),
            source_controllers: named(&deployment, "source-controller").await?,
        })
    }

    pub fn default_account(&self) -> Option<&str> {
        self.flags
            .shared
            .iter()
            .rev()
            .find_map(|flag| flag.strip_prefix(ACCOUNT)?.strip_prefix('='))
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        let Flags { lacking, gates, .. } = &self.flags;
        let finding = |verdict, why| {
            Finding::new(DEPLOYMENT.at(&self.namespace, "kustomize-controller").id(), verdict, why)
        };
        let gates = (!gates.is_empty())
            .then(|| format!("holdfast has no feature gates: {}", gates.join(", ")));
        let lacking =
            (!lacking.is_empty()).then(|| finding(Verdict::Unsupported, lacking.join("\n")));
        lacking.into_iter().chain(gates.map(|why| finding(Verdict::Unchecked, why)))
    }

    pub fn advice(&self) -> impl Iterator<Item = String> {
        let flags = (!self.flags.shared.is_empty()).then(|| {
            format!(
                "Give holdfast run the flags that kustomize-controller has: {}",
                self.flags.shared.join(" ")
            )
        });
        let lease = "kustomize-controller holds its Lease: holdfast begins when it has stopped.";
        flags.into_iter().chain(self.is_running.then(|| lease.into()))
    }
}
