//! The clusters that owners apply to, each with the watches that they share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::migration_watch::MigrationWatch;
use super::queues::Queues;
use crate::cluster::{Client, Verification};
use crate::controller::runtime::Priority;
use crate::manifest::Digest;
use crate::sync::{Cluster, Tracker};

pub struct Clusters {
    queue: Arc<Queues>,
    tls: Verification,
    pub home: Arc<Cluster>,
    pub home_migrations: Arc<MigrationWatch>,
    /// By the digest of their kubeconfig. One lives while an owner uses it.
    remote: Mutex<HashMap<Digest, Remote>>,
}

#[derive(Default)]
struct Remote {
    cluster: Weak<Cluster>,
    migrations: Weak<MigrationWatch>,
}

impl Clusters {
    pub fn new(client: &Client, queue: Arc<Queues>, tls: Verification) -> Self {
        Self {
            home: Cluster::new(client.clone(), Some(tracker(client, &queue))),
            home_migrations: Arc::new(MigrationWatch::start(client, queue.clone())),
            queue,
            tls,
            remote: Mutex::default(),
        }
    }

    pub async fn remote(&self, kubeconfig: &[u8]) -> Result<Arc<Cluster>, String> {
        let key = Digest::of(kubeconfig);
        if let Some(cluster) = self.remote.lock().get(&key).and_then(|it| it.cluster.upgrade()) {
            return Ok(cluster);
        }
        let client = Client::from_untrusted(kubeconfig, self.tls)
            .await
            .map_err(|error| error.to_string())?;
        let mut all = self.remote.lock();
        all.retain(|_, remote| remote.cluster.strong_count() > 0);
        let remote = all.entry(key).or_default();
        let cluster = remote.cluster.upgrade().unwrap_or_else(|| {
            Cluster::new(client.clone(), Some(tracker(&client, &self.queue).waking_on_outage()))
        });
        remote.cluster = Arc::downgrade(&cluster);
        Ok(cluster)
    }

    pub fn migrations(&self, cluster: &Arc<Cluster>) -> Arc<MigrationWatch> {
        let mut all = self.remote.lock();
        let Some(remote) = all.values_mut().find(|it| it.cluster.as_ptr() == Arc::as_ptr(cluster))
        else {
            return self.home_migrations.clone();
        };
        let start = || Arc::new(MigrationWatch::start(&cluster.client, self.queue.clone()));
        let watch = remote.migrations.upgrade().unwrap_or_else(start);
        remote.migrations = Arc::downgrade(&watch);
        watch
    }
}

fn tracker(client: &Client, queue: &Arc<Queues>) -> Tracker {
    let queue = queue.clone();
    Tracker::new(client.clone(), move |owner| queue.wake(owner, Priority::Urgent))
}
