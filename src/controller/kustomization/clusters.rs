//! Which cluster a Kustomization applies to, and as whom.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Controller;
use super::migration_watch::MigrationWatch;
use super::order::problem;
use super::status::Problem;
use crate::api::kustomization::Spec;
use crate::api::{Kustomization, Object};
use crate::cluster::{Client, Error};
use crate::controller::queue::{Priority, Queue};
use crate::manifest::{Digest, NamespacedName};
use crate::sync::{ClusterId, Target, Tracker};

pub struct Clusters {
    queue: Arc<Queue<NamespacedName>>,
    local: Arc<Cluster>,
    /// By the digest of their kubeconfig. One lives while a Kustomization uses it.
    remote: Mutex<HashMap<Digest, Weak<Cluster>>>,
}

/// One credential at one cluster, with the watches that it shares.
struct Cluster {
    client: Client,
    tracker: Arc<Tracker>,
    migrations: MigrationWatch,
    id: OnceCell<ClusterId>,
}

#[derive(Clone)]
pub struct Connection {
    cluster: Arc<Cluster>,
    pub target: Target,
    pub is_remote: bool,
    /// The ServiceAccount that is impersonated.
    pub account: Option<NamespacedName>,
}

impl Clusters {
    pub fn new(client: &Client, queue: Arc<Queue<NamespacedName>>) -> Self {
        Self {
            local: Cluster::new(client.clone(), tracker(client, &queue), &queue),
            queue,
            remote: Mutex::default(),
        }
    }

    pub async fn local_id(&self) -> Result<&ClusterId, Error> {
        self.local.id().await
    }

    pub fn local_migrations(&self) -> &MigrationWatch {
        &self.local.migrations
    }

    async fn remote(&self, kubeconfig: &[u8]) -> Result<Arc<Cluster>, String> {
        let key = Digest::of(kubeconfig);
        if let Some(cluster) = self.remote.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(cluster);
        }
        let client = Client::from_untrusted(kubeconfig).await.map_err(|error| error.to_string())?;
        let mut remote = self.remote.lock();
        remote.retain(|_, cluster| cluster.strong_count() > 0);
        let cluster = remote.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            Cluster::new(
                client.clone(),
                tracker(&client, &self.queue).waking_on_outage(),
                &self.queue,
            )
        });
        remote.insert(key, Arc::downgrade(&cluster));
        Ok(cluster)
    }
}

fn tracker(client: &Client, queue: &Arc<Queue<NamespacedName>>) -> Tracker {
    let queue = queue.clone();
    Tracker::new(client.clone(), move |owner| queue.wake(owner, Priority::Urgent))
}

impl Cluster {
    fn new(client: Client, tracker: Tracker, queue: &Arc<Queue<NamespacedName>>) -> Arc<Self> {
        let migrations = MigrationWatch::start(&client, queue.clone());
        Arc::new(Self { client, tracker: Arc::new(tracker), migrations, id: OnceCell::new() })
    }

    async fn id(&self) -> Result<&ClusterId, Error> {
        self.id.get_or_try_init(|| ClusterId::read(&self.client)).await
    }
}

impl Connection {
    pub async fn cluster_id(&self) -> Result<&ClusterId, Error> {
        self.cluster.id().await
    }

    /// The cluster's client, with no ServiceAccount impersonated.
    pub fn own_client(&self) -> &Client {
        &self.cluster.client
    }

    pub fn migrations(&self) -> &MigrationWatch {
        &self.cluster.migrations
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cluster, &other.cluster) && self.account == other.account
    }
}

impl Controller {
    pub(super) async fn connect(
        &self,
        object: &Object<Kustomization>,
        spec: &Spec,
    ) -> Result<Connection, Problem> {
        let kubeconfig = spec.kube_config.as_ref().and_then(|config| config.secret_ref.as_ref());
        let cluster = match kubeconfig {
            None if spec.kube_config.is_some() => {
                return Err(Problem::invalid("spec.kubeConfig needs a secretRef".into()));
            }
            None => self.clusters.local.clone(),
            Some(secret) => {
                let reader = self.reader(object);
                let references = reader.references(spec);
                let cluster = async {
                    let text = references.kubeconfig(secret).await?;
                    let cluster = self.clusters.remote(&text).await;
                    cluster.map_err(|why| references.bad_kubeconfig(secret, why))
                };
                cluster.await.map_err(|error| problem(error, Problem::failed))?
            }
        };
        let names = [&spec.service_account_name, &self.context.options.default_service_account];
        let account = names.into_iter().flatten().find(|name| !name.is_empty());
        let account = account.map(|name| NamespacedName::new(&object.meta.namespace, name));
        let client = match &account {
            Some(account) => cluster.client.as_service_account(&account.namespace, &account.name),
            None => cluster.client.clone(),
        };
        let target = Target { client, tracker: Some(cluster.tracker.clone()) };
        Ok(Connection { cluster, target, is_remote: kubeconfig.is_some(), account })
    }
}
