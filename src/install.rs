//! Puts holdfast itself into a cluster, from the manifests of `config/`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::api::CRD_SIGNATURE;
use crate::cluster::{self, Client, Mode, OWN_MANAGER};
use crate::manifest::{InvalidManifest, Manifest, ObjectId, split_api_version, yaml};

/// The resources of `config/kustomization.yaml`, in the order in which they can be applied.
const FILES: [&str; 4] = [
    include_str!("../config/crds.yaml"),
    include_str!("../config/namespace.yaml"),
    include_str!("../config/rbac.yaml"),
    include_str!("../config/deployment.yaml"),
];

pub const NAMESPACE: &str = "holdfast-system";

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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Created,
    Configured,
    Unchanged,
    /// A CRD that someone else installed, and that stays as it is.
    Foreign,
}

/// Everything that an installation consists of. `image` replaces the Deployment's.
pub fn manifests(image: Option<&str>) -> Result<Vec<Manifest>, Error> {
    let mut manifests = Vec::new();
    for file in FILES {
        for mut value in yaml::parse(file.as_bytes())? {
            let field = value.pointer_mut("/spec/template/spec/containers/0/image");
            if let Some((field, image)) = field.zip(image) {
                *field = image.into();
            }
            manifests.push(Manifest::new(value)?);
        }
    }
    Ok(manifests)
}

/// Applies `manifests` in order, tells `report` of each, and returns once the CRDs can be used.
pub async fn install(
    client: &Client,
    manifests: &[Manifest],
    mut report: impl FnMut(&ObjectId, Outcome),
) -> Result<(), Error> {
    for manifest in manifests {
        report(&manifest.id(), apply(client, manifest).await?);
    }
    for crd in manifests.iter().filter(|manifest| manifest.id().is_crd()) {
        tokio::time::timeout(ESTABLISH_TIMEOUT, wait_until_served(client, crd))
            .await
            .map_err(|_| Error::NotEstablished(crd.id()))?;
    }
    Ok(())
}

async fn apply(client: &Client, manifest: &Manifest) -> Result<Outcome, Error> {
    let id = manifest.id();
    let failed = |error| Error::Cluster(id.clone(), Box::new(error));
    let (group, version) = split_api_version(manifest.api_version());
    let resource = client.resource(group, &id.kind, Some(version)).await.map_err(failed)?;
    let address = resource.at(&id.namespace, &id.name);
    let live = client.get(&address).await.map_err(failed)?;
    if let Some(live) = live.as_ref().filter(|live| id.is_crd() && !is_ours(live)) {
        let needed = served_version(manifest);
        return match versions(live).any(|has| has["name"] == needed && has["served"] == true) {
            true => Ok(Outcome::Foreign),
            false => Err(Error::VersionNotServed(id, needed.into())),
        };
    }
    let applied = client.apply(&address, manifest.value(), OWN_MANAGER, Mode::Write).await;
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

fn is_ours(crd: &Value) -> bool {
    versions(crd)
        .all(|version| version["schema"]["openAPIV3Schema"]["description"] == CRD_SIGNATURE)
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
