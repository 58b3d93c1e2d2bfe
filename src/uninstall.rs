//! Takes holdfast out of a cluster, and nothing else with it.
//!
//! No custom resource is deleted, so even a holdfast that still runs has nothing to prune.

use std::collections::BTreeSet;
use std::fmt;

use chrono::Utc;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{ArtifactGenerator, FINALIZER, HelmRelease, Kind, Kustomization, alert, source};
use crate::changeset::deletion::Candidate;
use crate::changeset::{Live, Permit};
use crate::cluster::lease::{
    HELM_CONTROLLER, HOLDER_PREFIX, KUSTOMIZE_CONTROLLER, LEASE, NOTIFICATION_CONTROLLER,
    OtherController, SOURCE_CONTROLLER, SOURCE_WATCHER,
};
use crate::cluster::{Address, Catalog, Client, Error, Filter, Resource};
use crate::install::{DEPLOYMENT, NAME, PART_OF, VERSION_MARK, is_foreign};
use crate::manifest::{Manifest, Meta, ObjectId, some_of};
use crate::node_upgrade::Node;
use crate::sync;

const OWN_FINALIZERS: &str = "holdfast.dev/";
const GUARDS: &str = "holdfast.dev/migration-guard";
const ADMISSION: &str = "admissionregistration.k8s.io";

/// What is left to do, in order, and what stays.
#[derive(Default)]
pub struct Removal {
    pub steps: Vec<Step>,
    pub kept: Vec<(ObjectId, String)>,
}

pub struct Step {
    address: Address,
    seen: Meta,
    action: Action,
}

enum Action {
    Delete(Permit),
    /// Leave only these finalizers on the object.
    Unfinalize(Vec<String>),
}

struct Planner<'a> {
    client: &'a Client,
    catalog: &'a Catalog,
    removal: Removal,
}

/// Reads the cluster, and changes nothing. `installation` is what `install` applies in `home`.
pub async fn plan(
    client: &Client,
    home: &str,
    installation: &[Manifest],
) -> Result<Removal, Error> {
    let catalog = client.fresh_catalog().await?;
    let mut planner = Planner { client, catalog: &catalog, removal: Removal::default() };
    let (containers, mut parts): (Vec<_>, Vec<_>) =
        installation.iter().map(Manifest::id).partition(|id| id.is_crd() || id.is_namespace());
    // Its rights go first: a holdfast that manages itself would put the rest back.
    parts.sort_by_key(|id| id.kind != "ClusterRoleBinding");
    parts.push(Resource::CONFIG_MAP.at(home, VERSION_MARK).id());
    for id in &parts {
        planner.delete_all(&id.group, &id.kind, Filter::named(&id.name).within(home)).await?;
    }
    planner.leases(home).await?;
    for crd in containers.iter().filter(|id| id.is_crd()) {
        planner.finalizers(catalog.find_by_name(&crd.name)).await?;
    }
    for (group, hook) in [("batch", "Job"), ("", "Pod"), ("argoproj.io", "Workflow")] {
        planner.finalizers(catalog.find(group, hook, None).ok()).await?;
    }
    for kind in ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"] {
        planner
            .delete_all(ADMISSION, kind, Filter::labelled(format!("{GUARDS},{PART_OF}={NAME}")))
            .await?;
    }
    planner.cordons().await?;
    planner.shards(home).await?;
    for id in &containers {
        planner.delete_if_empty(id).await?;
    }
    Ok(planner.removal)
}

impl Planner<'_> {
    async fn delete_all(&mut self, group: &str, kind: &str, filter: Filter) -> Result<(), Error> {
        let resource = match self.catalog.find(group, kind, None) {
            Err(Error::UnknownKind(_)) => return Ok(()),
            resource => resource?,
        };
        let found = self.client.list(resource, &filter.metadata()).await?;
        found.iter().try_for_each(|object| self.delete(resource, object))
    }

    /// Those of every shard.
    async fn leases(&mut self, home: &str) -> Result<(), Error> {
        let leases = self.client.list(&LEASE, &Filter::default().within(home)).await?;
        let is_ours = |lease: &&Value| match lease["spec"]["holderIdentity"].as_str() {
            None | Some("") => lease["metadata"]["name"]
                .as_str()
                .is_some_and(|it| it.split('-').next() == Some(NAME)),
            Some(holder) => holder.starts_with(HOLDER_PREFIX),
        };
        leases.iter().filter(is_ours).try_for_each(|lease| self.delete(&LEASE, lease))
    }

    async fn finalizers(&mut self, resource: Option<&Resource>) -> Result<(), Error> {
        let Some(resource) = resource else { return Ok(()) };
        let is_fluxs = self.flux_serves(resource).await;
        let objects = match self.client.list(resource, &Filter::default().metadata()).await {
            // The pass before deleted its CRD, and discovery lags.
            Err(error) if error.is_not_found() => Vec::new(),
            objects => objects?,
        };
        for object in objects {
            let seen = Meta::deserialize(&object["metadata"])?;
            let mut others = seen.finalizers.clone();
            others.retain(|name| {
                !name.starts_with(OWN_FINALIZERS)
                    && (is_fluxs
                        || ![FINALIZER, ArtifactGenerator::FINALIZER].contains(&name.as_str()))
            });
            if others != seen.finalizers {
                self.push(resource, seen, Action::Unfinalize(others));
            }
        }
        Ok(())
    }

    /// Flux's finalizer has the same name as ours.
    async fn flux_serves(&self, resource: &Resource) -> bool {
        let lease = match resource.group.as_str() {
            source::GROUP => SOURCE_CONTROLLER,
            ArtifactGenerator::GROUP => SOURCE_WATCHER,
            Kustomization::GROUP => KUSTOMIZE_CONTROLLER,
            HelmRelease::GROUP => HELM_CONTROLLER,
            alert::GROUP => NOTIFICATION_CONTROLLER,
            _ => return false,
        };
        OtherController::observe_flux(self.client, lease, None).await.is_active()
    }

    /// An upgrade may be running on such a node, so it is not for us to put it back into service.
    async fn cordons(&mut self) -> Result<(), Error> {
        let nodes = match self.client.list(&Resource::NODE, &Filter::default().metadata()).await {
            Err(error) if error.is_forbidden() => return Ok(()),
            nodes => nodes?,
        };
        for Node { name, marks, .. } in nodes.iter().filter_map(Node::parse) {
            if let Some((plan, _)) = marks.iter().find(|(_, mark)| mark.uncordon) {
                let why = format!(
                    "Plan {plan} has cordoned it; once its upgrade is over, run kubectl uncordon {name}"
                );
                self.removal.kept.push((Resource::NODE.at("", &name).id(), why));
            }
        }
        Ok(())
    }

    /// Their Deployments are the user's to remove.
    async fn shards(&mut self, home: &str) -> Result<(), Error> {
        for deployment in self.client.list(&DEPLOYMENT, &Filter::default().within(home)).await? {
            let name = deployment["metadata"]["name"].as_str().unwrap_or_default();
            let account = &deployment["spec"]["template"]["spec"]["serviceAccountName"];
            if name != NAME && account == NAME {
                let why = "it runs under holdfast's account, which goes: delete it too";
                self.removal.kept.push((DEPLOYMENT.at(home, name).id(), why.into()));
            }
        }
        Ok(())
    }

    async fn delete_if_empty(&mut self, id: &ObjectId) -> Result<(), Error> {
        let resource = self.catalog.find(&id.group, &id.kind, None)?;
        let Some(live) = self.client.get(&resource.at("", &id.name)).await? else { return Ok(()) };
        let why = if is_foreign(id, &live) {
            "someone else installed it".into()
        } else if let Err(why) = Permit::unless_protected(&Live::parse(&live), Utc::now()) {
            why.to_string()
        } else if !live["metadata"]["deletionTimestamp"].is_null() {
            return Ok(());
        } else {
            let deletions =
                self.removal.steps.iter().filter(|it| matches!(it.action, Action::Delete(_)));
            let going: BTreeSet<_> = deletions.map(|step| step.seen.uid.as_str()).collect();
            let contents =
                sync::contents(self.client, &Candidate::new(id.clone(), Some(&live)), self.catalog)
                    .await?;
            let lost = contents.lost_with(id, &going, |_| false).names();
            if lost.is_empty() {
                return self.delete(resource, &live);
            }
            format!("deleting it would delete {}", some_of(&lost, 3))
        };
        self.removal.kept.push((id.clone(), why));
        Ok(())
    }

    fn delete(&mut self, resource: &Resource, object: &Value) -> Result<(), Error> {
        let seen = Meta::deserialize(&object["metadata"])?;
        match Permit::unless_protected(&Live::from(&seen), Utc::now()) {
            _ if seen.is_terminating() => {}
            Ok(permit) => self.push(resource, seen, Action::Delete(permit)),
            Err(why) => self.removal.kept.push((resource.named(&seen.key()).id(), why.to_string())),
        }
        Ok(())
    }

    fn push(&mut self, resource: &Resource, seen: Meta, action: Action) {
        self.removal.steps.push(Step { address: resource.named(&seen.key()), seen, action });
    }
}

impl Step {
    /// Conflicts if the object has changed since the planner.
    pub async fn take(&self, client: &Client) -> Result<(), Error> {
        match &self.action {
            Action::Delete(permit) => client.delete(&self.address, permit).await.map(drop),
            Action::Unfinalize(others) => {
                let version = &self.seen.resource_version;
                let metadata = json!({"resourceVersion": version, "finalizers": others});
                client.patch(&self.address, &json!({"metadata": metadata})).await.map(drop)
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.action {
            Action::Delete(_) => write!(f, "delete {}", self.address.id()),
            Action::Unfinalize(_) => write!(f, "remove the finalizer of {}", self.address.id()),
        }
    }
}
