//! How Flux's own controllers are set up, as far as that bears on a takeover.

use chrono::Utc;
use serde::Deserialize;
use serde_json::Value;

use super::flags::{ACCOUNT, Flags, STRICT, image_of};
use super::{Finding, Verdict};
use crate::changeset::OwnerKind;
use crate::cluster::lease::{FluxLease, LEASE, LeaseSpec};
use crate::cluster::{Client, Error, Filter};
use crate::install::DEPLOYMENT;
use crate::manifest::{NamespacedName, ObjectId};

pub struct Installation {
    /// The Deployments of kustomize-controller and helm-controller, one for each shard.
    controllers: Vec<(OwnerKind, ObjectId, Flags)>,
    /// Those that one of them holds.
    leases: Vec<(OwnerKind, NamespacedName)>,
    deployments: Vec<Value>,
}

impl Installation {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let deployments = client.list(&DEPLOYMENT, &Filter::default()).await?;
        let (mut controllers, mut leases) = (Vec::new(), Vec::new());
        for kind in OwnerKind::ALL {
            let running = deployments.iter().filter(|it| runs(it, kind.manager()));
            controllers.extend(
                running.map(|it| (kind, DEPLOYMENT.named(&key_of(it)).id(), Flags::of(it, kind))),
            );
            let all = client.list(&LEASE, &FluxLease::of(kind).filter(client).await).await?;
            let held = all.iter().filter(|lease| {
                LeaseSpec::deserialize(&lease["spec"])
                    .is_ok_and(|spec| spec.held_by_other_until() > Some(Utc::now()))
            });
            let own = held.map(key_of).filter(|key| FluxLease::of(kind).is_named(&key.name));
            leases.extend(own.map(|key| (kind, key)));
        }
        Ok(Self { controllers, leases, deployments })
    }

    pub fn deployment_of(&self, program: &str) -> Option<&Value> {
        self.deployments.iter().find(|it| runs(it, program))
    }

    /// The value that holdfast should be given for a flag.
    fn flag(&self, kind: OwnerKind, name: &str) -> Option<&str> {
        let (.., flags) = self.controllers.iter().find(|(of, ..)| *of == kind)?;
        flags.shared.iter().rev().find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn default_account(&self, kind: OwnerKind) -> Option<&str> {
        self.flag(kind, ACCOUNT)
    }

    pub fn substitutes_strictly(&self) -> bool {
        self.flag(OwnerKind::Kustomization, STRICT) != Some("false")
    }

    /// holdfast has one such flag for both kinds.
    fn differing_accounts(&self) -> Option<Finding> {
        let first = |kind| self.controllers.iter().find(|(of, ..)| *of == kind);
        let (_, id, _) = first(OwnerKind::Kustomization).and(first(OwnerKind::HelmRelease))?;
        let why = format!(
            "its {ACCOUNT} differs from that of kustomize-controller, and holdfast has one for both: give them the same first"
        );
        let [ours, theirs] = OwnerKind::ALL.map(|kind| self.default_account(kind));
        (ours != theirs).then(|| Finding::new(id.clone(), Verdict::Unsupported, why))
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        self.controllers
            .iter()
            .flat_map(|(_, id, Flags { lacking, gates, .. })| {
                let finding = |verdict, why| Finding::new(id.clone(), verdict, why);
                let gates = (!gates.is_empty())
                    .then(|| format!("holdfast has no feature gates: {}", gates.join(", ")));
                let lacking = (!lacking.is_empty())
                    .then(|| finding(Verdict::Unsupported, lacking.join("\n")));
                lacking.into_iter().chain(gates.map(|why| finding(Verdict::Unchecked, why)))
            })
            .chain(self.differing_accounts())
    }

    pub fn advice(&self) -> impl Iterator<Item = String> {
        let mut lines = Vec::new();
        for (_, ObjectId { name, .. }, Flags { shared, selector, .. }) in &self.controllers {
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
        lines.into_iter().chain(self.leases.iter().map(|(kind, lease)| {
            format!(
                "{} holds its Lease {lease}: holdfast begins when it has stopped.",
                kind.manager()
            )
        }))
    }
}

fn runs(deployment: &Value, program: &str) -> bool {
    deployment["metadata"]["name"] == program || image_of(deployment).0 == program
}

fn key_of(object: &Value) -> NamespacedName {
    let field = |name| object["metadata"][name].as_str().unwrap_or_default();
    NamespacedName::new(field("namespace"), field("name"))
}
