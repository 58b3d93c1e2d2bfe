//! The watched copies of what a controller's deliveries read. They hold the objects of every
//! shard: another shard's owner is a peer like any other.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::sync_policy::Policy;
use super::{OwnerObject, Owners};
use crate::api::{Kustomization, KustomizationSet, SyncPolicy};
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::store::{self, Store};
use crate::cluster::{Cache, Client, Error, Filter, Resource};
use crate::sync::record::{self, Stored};

pub struct Caches {
    client: Client,
    pub kustomizations: Store<Kustomization>,
    pub sets: Store<KustomizationSet>,
    pub policies: Store<SyncPolicy>,
    pub records: Cache<Result<Stored, Error>>,
}

impl Caches {
    pub fn start(client: &Client) -> Arc<Self> {
        let decode = |secret: &Value| Some(Stored::decode(secret));
        Arc::new(Self {
            client: client.clone(),
            kustomizations: Store::start(client, Filter::default()),
            sets: Store::start(client, Filter::default()),
            policies: Store::start(client, Filter::default()),
            records: Cache::start(
                client,
                &Resource::SECRET,
                Filter::labelled(record::LABEL),
                decode,
            ),
        })
    }

    pub fn owner(&self, owner: &Owner) -> Option<OwnerObject> {
        match owner.kind {
            OwnerKind::Kustomization => self.kustomizations.get(&owner.key).map(OwnerObject::from),
            OwnerKind::HelmRelease => None,
        }
    }

    /// It asks the server while the watch is down.
    pub async fn record(&self, owner: &Owner) -> Result<Stored, Error> {
        match self.records.health().await {
            Ok(()) => self.watched_record(owner),
            Err(_) => Stored::read(&self.client, owner).await,
        }
    }

    pub fn watched_record(&self, owner: &Owner) -> Result<Stored, Error> {
        let watched = self.records.get(&record::address(owner).id().namespaced_name());
        watched.map_or_else(|| Ok(Stored::default()), |stored| (*stored).clone())
    }

    pub async fn owners(&self, since: Instant) -> Result<Owners, Error> {
        tokio::try_join!(
            self.kustomizations.verify(since),
            self.sets.verify(since),
            self.records.verify(since)
        )?;
        let records = self.records.all();
        let records =
            records.iter().filter_map(|stored| stored.as_ref().as_ref().ok()?.with_owner());
        Ok(Owners {
            objects: self.kustomizations.all().into_iter().map(OwnerObject::from).collect(),
            sets: self.sets.all(),
            records: records.collect(),
        })
    }

    /// Waits for the first listing, and fails rather than miss a policy.
    pub async fn policies(&self, namespace: &str) -> Result<Vec<Policy>, Error> {
        match self.policies.health().await {
            Err(error) if !error.is_not_found() => {
                store::list(&self.client, &Filter::default().within(namespace)).await
            }
            _ => Ok(self.policies.within(namespace)),
        }
    }
}
