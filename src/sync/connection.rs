//! The cluster that a sync applies to, and the identity that it uses there.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::Tracker;
use crate::cluster::{Client, Error, Resource};
use crate::manifest::NamespacedName;

/// One credential at one cluster, with the watches that all its users share.
pub struct Cluster {
    pub client: Client,
    /// Without it, each sync reads its objects.
    tracker: Option<Tracker>,
    id: OnceCell<ClusterId>,
}

#[derive(Clone)]
pub struct Connection {
    pub cluster: Arc<Cluster>,
    /// The cluster's client, as `account` if there is one.
    pub client: Client,
    /// The same as no account.
    own: Client,
    /// It is reached through a kubeconfig Secret.
    pub is_remote: bool,
    /// The ServiceAccount that is impersonated.
    pub account: Option<NamespacedName>,
}

impl Cluster {
    pub fn new(client: Client, tracker: Option<Tracker>) -> Arc<Self> {
        Arc::new(Self { client, tracker, id: OnceCell::new() })
    }

    pub async fn id(&self) -> Result<&ClusterId, Error> {
        self.id.get_or_try_init(|| ClusterId::read(&self.client)).await
    }
}

impl Connection {
    pub fn new(
        cluster: Arc<Cluster>,
        kubeconfig: Option<&NamespacedName>,
        account: Option<NamespacedName>,
    ) -> Self {
        let own = cluster.client.with_origin(kubeconfig.map(|key| format!("Secret {key}")));
        let client = match &account {
            Some(account) => own.as_service_account(&account.namespace, &account.name),
            None => own.clone(),
        };
        Self { cluster, client, own, is_remote: kubeconfig.is_some(), account }
    }

    pub async fn cluster_id(&self) -> Result<&ClusterId, Error> {
        self.cluster.id.get_or_try_init(|| ClusterId::read(&self.own)).await
    }

    pub fn tracker(&self) -> Option<&Tracker> {
        self.cluster.tracker.as_ref()
    }

    /// Whether what was applied through one is known to the other. A command connects anew for each run.
    pub fn is_like(&self, other: &Self) -> bool {
        let place =
            |it: &Self| (it.tracker().is_none(), it.client.server().to_owned(), it.account.clone());
        self.is_same(other) || (self.tracker().is_none() && place(self) == place(other))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cluster, &other.cluster) && self.account == other.account
    }
}

/// Tells one cluster from another, though one may have several addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterId {
    pub server: String,
    /// The UID of the namespace `kube-system`, where it may be read.
    pub uid: Option<String>,
}

impl ClusterId {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let uid = match client.get_metadata(&Resource::NAMESPACE.at("", "kube-system")).await {
            Ok(namespace) => {
                namespace.and_then(|found| found["metadata"]["uid"].as_str().map(String::from))
            }
            Err(error) if error.is_forbidden() => None,
            Err(error) => return Err(error),
        };
        Ok(Self { server: client.server().into(), uid })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.server == other.server,
        }
    }
}
