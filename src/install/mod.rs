//! Puts holdfast itself into a cluster, from the manifests of `config/`.

mod shape;

use std::time::Duration;

use serde_json::{Value, json};
pub use shape::{Shape, arguments, container};

use crate::api::{CRD_SIGNATURE, GitRepository, Kind, Kustomization};
use crate::changeset::Live;
use crate::changeset::managers::MANAGER;
use crate::cluster::{self, Client, Mode, Resource};
use crate::manifest::{
    InvalidManifest, Manifest, NamespacedName, ObjectId, split_api_version, text, yaml,
};

pub const NAMESPACE: &str = "holdfast-system";
/// The name of the installation's objects, and the value of their label [`PART_OF`].
pub const NAME: &str = "holdfast";
pub const PART_OF: &str = "app.kubernetes.io/part-of";
/// The ConfigMap in which each leader records its version.
pub const VERSION_MARK: &str = "holdfast-version";

pub const DEPLOYMENT: Resource = Resource::namespaced("apps", "v1", "Deployment", "deployments");
pub const CLUSTER_ROLE_BINDING: Resource = Resource::cluster_scoped(
    "rbac.authorization.k8s.io",
    "v1",
    "ClusterRoleBinding",
    "clusterrolebindings",
);

const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const ESTABLISH_POLL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the built-in manifests cannot be read: {0}")]
    Yaml(#[from] yaml::Error),
    #[error("a built-in manifest is invalid: {0}")]
    Manifest(#[from] InvalidManifest),
    #[error("{0}: {1}")]
    Cluster(ObjectId, Box<cluster::Error>),
    #[error(
        "{0} was installed by someone else and does not serve {1}, which holdfast needs: \
         upgrade it first"
    )]
    VersionNotServed(ObjectId, String),
    #[error("{0} was not established within {seconds}s: see its conditions", seconds = ESTABLISH_TIMEOUT.as_secs())]
    NotEstablished(ObjectId),
    #[error("{0} is being deleted: run this again when it is gone")]
    Terminating(ObjectId),
    #[error("holdfast is installed in the namespace {0}: leave out --namespace")]
    Elsewhere(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Created,
    Configured,
    Unchanged,
    /// A CRD or a Namespace that someone else made, and that stays as it is.
    Foreign,
    /// The same for a CRD that lacks the version which holdfast serves, and can do without.
    Outdated,
}

/// What becomes of an object of the installation that exists already.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Update,
    Leave,
}

/// Where holdfast is installed, or else is to be. One cluster has one installation, since its
/// ClusterRoleBinding has one name.
pub async fn home(client: &Client, asked: Option<&str>) -> Result<String, Error> {
    let failed = |id| |error| Error::Cluster(id, Box::new(error));
    let binding = CLUSTER_ROLE_BINDING.at("", NAME).id();
    let bound = read_bound_namespace(client).await.map_err(failed(binding))?;
    // A binding with no Deployment behind it is a mistake, which an install fixes.
    if let Some(bound) = bound.as_deref().filter(|bound| asked.is_some_and(|it| it != *bound)) {
        let deployment = DEPLOYMENT.at(bound, NAME);
        if client.get_metadata(&deployment).await.map_err(failed(deployment.id()))?.is_some() {
            return Err(Error::Elsewhere(bound.into()));
        }
    }
    Ok(asked.or(bound.as_deref()).unwrap_or(NAMESPACE).into())
}

/// Where holdfast is installed, as far as can be seen.
pub async fn presumed_home(client: &Client) -> Result<String, cluster::Error> {
    Ok(bound_namespace(client).await?.unwrap_or(NAMESPACE.into()))
}

/// That of the account which holdfast's role is bound to. `None` too for one who may not look.
pub async fn bound_namespace(client: &Client) -> Result<Option<String>, cluster::Error> {
    match read_bound_namespace(client).await {
        Err(error) if error.is_forbidden() => Ok(None),
        bound => bound,
    }
}

async fn read_bound_namespace(client: &Client) -> Result<Option<String>, cluster::Error> {
    let binding = client.get(&CLUSTER_ROLE_BINDING.at("", NAME)).await?;
    Ok(binding.and_then(|it| it["subjects"][0]["namespace"].as_str().map(String::from)))
}

/// The Helm release that installed holdfast, if one did.
pub async fn helm_release(
    client: &Client,
    home: &str,
) -> Result<Option<NamespacedName>, cluster::Error> {
    let deployment = client.get_metadata(&DEPLOYMENT.at(home, NAME)).await?;
    Ok(deployment.and_then(|live| Live::parse(&live).helm_release))
}

/// Applies `manifests` in order, tells `report` of each, and returns once the CRDs can be used.
pub async fn install(
    client: &Client,
    manifests: &[Manifest],
    existing: Existing,
    mut report: impl FnMut(&ObjectId, Outcome),
) -> Result<(), Error> {
    let mut crds = Vec::new();
    for manifest in manifests {
        let outcome = apply(client, manifest, existing).await?;
        report(&manifest.id(), outcome);
        crds.extend((manifest.id().is_crd() && outcome != Outcome::Outdated).then_some(manifest));
    }
    for crd in crds {
        tokio::time::timeout(ESTABLISH_TIMEOUT, wait_until_served(client, crd))
            .await
            .map_err(|_| Error::NotEstablished(crd.id()))?;
    }
    Ok(())
}

async fn apply(client: &Client, manifest: &Manifest, existing: Existing) -> Result<Outcome, Error> {
    let id = manifest.id();
    let failed = |error| Error::Cluster(id.clone(), Box::new(error));
    let (group, version) = split_api_version(manifest.api_version());
    let resource = client.resource(group, &id.kind, Some(version)).await.map_err(failed)?;
    let address = resource.at(&id.namespace, &id.name);
    // An uninstall leaves the Namespace and the CRDs terminating for some seconds.
    let settled = tokio::time::timeout(ESTABLISH_TIMEOUT, client.get_settled(&address)).await;
    let live = settled.map_err(|_| Error::Terminating(id.clone()))?.map_err(failed)?;
    if let Some(live) = live.as_ref().filter(|live| id.is_crd() && is_foreign_crd(live)) {
        let needed = served_version(manifest);
        return match versions(live).any(|has| has["name"] == needed && has["served"] == true) {
            true => Ok(Outcome::Foreign),
            false if is_optional(manifest) => Ok(Outcome::Outdated),
            false => Err(Error::VersionNotServed(id, needed.into())),
        };
    }
    match &live {
        Some(live) if is_foreign(&id, live) => return Ok(Outcome::Foreign),
        Some(_) if existing == Existing::Leave => return Ok(Outcome::Unchanged),
        _ => {}
    }
    // As the manager of what comes from Git, so that a later commit can remove any of these fields.
    let applied = client.apply(&address, manifest.value(), MANAGER, Mode::Write).await;
    let applied = applied.map_err(failed)?;
    Ok(match live {
        None => Outcome::Created,
        Some(live) if settings(&live) == settings(&applied) => Outcome::Unchanged,
        Some(_) => Outcome::Configured,
    })
}

/// What moves when an object's settings change, and stays when only its status does.
fn settings(object: &Value) -> Value {
    let meta = &object["metadata"];
    json!([meta.get("generation").unwrap_or(&meta["resourceVersion"]), meta["labels"]])
}

/// Whether someone else made this CRD or Namespace. Our Pod Security level could stop their Pods.
pub fn is_foreign(id: &ObjectId, live: &Value) -> bool {
    let is_labelled = live["metadata"]["labels"][PART_OF] == NAME;
    (id.is_crd() && is_foreign_crd(live))
        || (id.is_namespace() && id.name != NAMESPACE && !is_labelled)
}

/// An older Flux has most kinds in other versions, and serves them itself.
fn is_optional(crd: &Manifest) -> bool {
    let spec = &crd.value()["spec"];
    let kind = text(&spec["names"]["kind"]);
    text(&spec["group"]).ends_with(".fluxcd.io")
        && ![GitRepository::KIND, Kustomization::KIND].contains(&kind)
}

fn is_foreign_crd(crd: &Value) -> bool {
    versions(crd)
        .any(|version| version["schema"]["openAPIV3Schema"]["description"] != CRD_SIGNATURE)
}

fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

fn served_version(crd: &Manifest) -> &str {
    crd.value()["spec"]["versions"][0]["name"].as_str().unwrap_or_default()
}

/// Discovery lists a kind only once its CRD is established, and it is what clients go by.
async fn wait_until_served(client: &Client, crd: &Manifest) {
    let spec = &crd.value()["spec"];
    let [group, kind] =
        [&spec["group"], &spec["names"]["kind"]].map(|it| it.as_str().unwrap_or_default());
    while client.resource(group, kind, Some(served_version(crd))).await.is_err() {
        tokio::time::sleep(ESTABLISH_POLL).await;
    }
}
