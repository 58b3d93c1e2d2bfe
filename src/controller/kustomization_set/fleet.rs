//! The watches on the clusters that sets select from.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::api::kustomization_set::CLUSTER_LABEL;
use crate::api::kustomization_set::clusters::{
    CAPI_GROUP, CAPI_LABEL, Cluster, capi_name, clusters,
};
use crate::cluster::{Cache, Client, Error, Filter, Resource};
use crate::manifest::Meta;

const CAPI_CLUSTER: Resource = Resource::namespaced(CAPI_GROUP, "", "Cluster", "clusters");

/// Is given the namespace in which a cluster changed, or nothing where that may be any.
pub type Listener = Arc<dyn Fn(Option<&str>) + Send + Sync>;

type Labels = Arc<Cache<Meta>>;

/// Watches metadata alone, so it holds no credential.
pub struct Fleet {
    client: Client,
    listener: Listener,
    labelled: Labels,
    /// Cluster API's Secrets, among which are certificates and keys too.
    capi_secrets: Labels,
    /// The version in which Cluster objects are served, if they are.
    capi_version: Cache<String>,
    capi_clusters: Mutex<Option<(Arc<String>, Labels)>>,
}

impl Fleet {
    pub fn watch(client: &Client, listener: Listener) -> Self {
        let secrets = |selector: &str| watch_labels(client, &Resource::SECRET, selector, &listener);
        let definition = Filter::named(&CAPI_CLUSTER.crd_name());
        let capi_version = Cache::start(client, &Resource::CRD, definition, stored_version);
        let wake = listener.clone();
        capi_version.on_change(move |_, _, _| wake(None));
        Self {
            labelled: secrets(CLUSTER_LABEL),
            capi_secrets: secrets(CAPI_LABEL),
            capi_version,
            capi_clusters: Mutex::default(),
            client: client.clone(),
            listener,
        }
    }

    /// Fails rather than give a part: a cluster that is left out loses its Kustomization.
    pub async fn clusters(&self, namespace: &str) -> Result<Vec<Cluster>, Error> {
        let mut secrets = Vec::new();
        for cache in [&self.labelled, &self.capi_secrets] {
            cache.health().await?;
            secrets.extend(cache.within(namespace));
        }
        let objects = match secrets.iter().any(|secret| capi_name(secret).is_some()) {
            true => self.capi_clusters().await?,
            false => None,
        };
        Ok(clusters(secrets, &objects.map(|all| all.within(namespace)).unwrap_or_default()))
    }

    async fn capi_clusters(&self) -> Result<Option<Labels>, Error> {
        self.capi_version.health().await?;
        let cache = {
            let mut watched = self.capi_clusters.lock();
            let version = self.capi_version.all().pop();
            if watched.as_ref().map(|(version, _)| version) != version.as_ref() {
                *watched = version.map(|version| {
                    let resource = Resource { version: version.as_str().into(), ..CAPI_CLUSTER };
                    (version, watch_labels(&self.client, &resource, "", &self.listener))
                });
            }
            watched.as_ref().map(|(_, cache)| cache.clone())
        };
        if let Some(cache) = &cache {
            cache.health().await?;
        }
        Ok(cache)
    }
}

fn watch_labels(
    client: &Client,
    resource: &Resource,
    selector: &str,
    listener: &Listener,
) -> Labels {
    // The annotations go: kubectl keeps a copy of a Secret's data in one.
    let decode = |object: &Value| {
        let Meta { name, namespace, labels, .. } = Meta::deserialize(&object["metadata"]).ok()?;
        Some(Meta { name, namespace, labels, ..Meta::default() })
    };
    let cache = Cache::start(client, resource, Filter::labelled(selector).metadata(), decode);
    let listener = listener.clone();
    cache.on_change(move |key, old, new| {
        if old != new {
            listener(Some(&key.namespace));
        }
    });
    Arc::new(cache)
}

fn stored_version(crd: &Value) -> Option<String> {
    let served = crd["spec"]["versions"].as_array()?.iter().filter(|one| one["served"] == true);
    served.max_by_key(|one| one["storage"] == true)?["name"].as_str().map(String::from)
}
