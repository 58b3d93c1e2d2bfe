//! How Flux's own controllers are set up, as far as that bears on a takeover.

use chrono::Utc;
use serde::Deserialize;
use serde_json::Value;

use super::flags::{ACCOUNT, Flags, STRICT, image_of};
use super::{Finding, Verdict};
use crate::cluster::lease::{KUSTOMIZE_CONTROLLER, LEASE, LeaseSpec};
use crate::cluster::{Client, Error, Filter};
use crate::install::DEPLOYMENT;
use crate::manifest::{NamespacedName, ObjectId};

pub struct Installation {
    /// The Deployments of kustomize-controller, one for each shard.
    controllers: Vec<(ObjectId, Flags)>,
    /// Those that one of them holds.
    leases: Vec<NamespacedName>,
    /// The Deployments of source-controller.
    pub source_controllers: Vec<Value>,
}

impl Installation {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let leases = client.list(&LEASE, &KUSTOMIZE_CONTROLLER.filter(client).await).await?;
        let held = leases.iter().filter(|lease| {
            LeaseSpec::deserialize(&lease["spec"])
                .is_ok_and(|spec| spec.held_by_other_until() > Some(Utc::now()))
        });
        let deployments = client.list(&DEPLOYMENT, &Filter::default()).await?;
        let running = |program: &'static str| {
            let runs =
                move |it: &&Value| it["metadata"]["name"] == program || image_of(it).0 == program;
            deployments.iter().filter(runs)
        };
        Ok(Self {
            controllers: running("kustomize-controller")
                .map(|it| (DEPLOYMENT.named(&key_of(it)).id(), Flags::of(it)))
                .collect(),
            leases: held
                .map(key_of)
                .filter(|key| KUSTOMIZE_CONTROLLER.is_named(&key.name))
                .collect(),
            source_controllers: running("source-controller").cloned().collect(),
        })
    }

    /// The value that holdfast should be given for a flag.
    fn flag(&self, name: &str) -> Option<&str> {
        let shared = &self.controllers.first()?.1.shared;
        shared.iter().rev().find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn default_account(&self) -> Option<&str> {
        self.flag(ACCOUNT)
    }

    pub fn substitutes_strictly(&self) -> bool {
        self.flag(STRICT) != Some("false")
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        self.controllers.iter().flat_map(|(id, Flags { lacking, gates, .. })| {
            let finding = |verdict, why| Finding::new(id.clone(), verdict, why);
            let gates = (!gates.is_empty())
                .then(|| format!("holdfast has no feature gates: {}", gates.join(", ")));
            let lacking =
                (!lacking.is_empty()).then(|| finding(Verdict::Unsupported, lacking.join("\n")));
            lacking.into_iter().chain(gates.map(|why| finding(Verdict::Unchecked, why)))
        })
    }

    pub fn advice(&self) -> impl Iterator<Item = String> {
        let mut lines = Vec::new();
        for (ObjectId { name, .. }, Flags { shared, selector, .. }) in &self.controllers {
            if !shared.is_empty() {
                lines.push(format!(
                    "Give holdfast run the flags that {name} has: {}",
                    shared.join(" ")
                ));
            }
            lines.extend(selector.iter().map(|selector| {
                format!(
                    "{name} serves only the shard {selector:?}. Without --watch-label-selector, holdfast \
                     replaces all shards at once. With that same text, it replaces this one."
                )
            }));
        }
        lines.into_iter().chain(self.leases.iter().map(|lease| {
            format!(
                "kustomize-controller holds its Lease {lease}: holdfast begins when it has stopped."
            )
        }))
    }
}

fn key_of(object: &Value) -> NamespacedName {
    let field = |name| object["metadata"][name].as_str().unwrap_or_default();
    NamespacedName::new(field("namespace"), field("name"))
}
