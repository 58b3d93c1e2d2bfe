//! The clusters that sets select from: kubeconfig Secrets, Cluster API's included.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::CLUSTER_LABEL;
use crate::manifest::Meta;

pub const CAPI_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const CAPI_GROUP: &str = "cluster.x-k8s.io";

pub struct Cluster {
    pub name: String,
    /// The Secret that holds its kubeconfig.
    pub secret: String,
    pub labels: BTreeMap<String, String>,
}

/// `secrets` and `capi_clusters` are those of one namespace. A Secret may be there twice.
pub fn clusters(mut secrets: Vec<Arc<Meta>>, capi_clusters: &[Arc<Meta>]) -> Vec<Cluster> {
    secrets.sort_by(|a, b| a.name.cmp(&b.name));
    secrets.dedup_by(|a, b| a.name == b.name);
    let objects: BTreeMap<_, _> = capi_clusters.iter().map(|it| (it.name.as_str(), it)).collect();
    let cluster = |secret: &Arc<Meta>| {
        let own_name = secret.label(CLUSTER_LABEL);
        let own_name = own_name.map(|name| if name.is_empty() { &secret.name } else { name });
        let object = capi_name(secret).and_then(|name| objects.get(name));
        let mut labels = secret.labels.clone();
        labels.extend(object.iter().flat_map(|object| object.labels.clone()));
        let name = own_name.or(capi_name(secret))?.into();
        Some(Cluster { name, secret: secret.name.to_string(), labels })
    };
    secrets.iter().filter_map(cluster).collect()
}

/// The Cluster whose admin kubeconfig this is, by Cluster API's naming.
pub fn capi_name(secret: &Meta) -> Option<&str> {
    secret.label(CAPI_LABEL).filter(|name| secret.name.strip_suffix("-kubeconfig") == Some(name))
}
