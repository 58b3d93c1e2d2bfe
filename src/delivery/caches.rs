//! The watched copies of what a controller's deliveries read. They hold the objects of every
//! shard: another shard's owner is a peer like any other.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::sync_policy::Policy;
use super::{OwnerObject, Owners};
use crate::api::{HelmRelease, Kustomization, KustomizationSet, SyncPolicy};
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::store::{self, Store};
use crate::cluster::{Cache, Client, Error, Filter, Resource};
use crate::sync::record::{self, Stored};

pub struct Caches {
    client: Client,
    pub kustomizations: Store<Kustomization>,
    pub releases: Store<HelmRelease>,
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
            releases: Store::start(client, Filter::default()),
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
            OwnerKind::HelmRelease => self.releases.get(&owner.key).map(OwnerObject::from),
        }
    }

    /// Those of one kind, in one namespace or in all.
    pub fn all(&self, kind: OwnerKind, namespace: Option<&str>) -> Vec<OwnerObject> {
        fn of<T: Send + Sync + 'static>(
            cache: &Cache<T>,
            namespace: Option<&str>,
        ) -> Vec<OwnerObject>
        where
            Arc<T>: Into<OwnerObject>,
        {
            namespace
                .map_or_else(|| cache.all(), |it| cache.within(it))
                .into_iter()
                .map(Into::into)
                .collect()
        }
        match kind {
            OwnerKind::Kustomization => of(&self.kustomizations, namespace),
            OwnerKind::HelmRelease => of(&self.releases, namespace),
        }
    }

    /// Sends a merge patch, on condition that the owner is as it was.
    pub async fn amend(&self, object: OwnerObject, patch: Value) -> Result<(), Error> {
        match object {
            OwnerObject::Kustomization(it) => {
                self.kustomizations.amend(it, Some(patch)).await.map(drop)
            }
            OwnerObject::HelmRelease(it) => self.releases.amend(it, Some(patch)).await.map(drop),
        }
    }

    pub async fn add_finalizer(&self, object: &OwnerObject) -> Result<OwnerObject, Error> {
        Ok(match object {
            OwnerObject::Kustomization(it) => self.kustomizations.add_finalizer(it).await?.into(),
            OwnerObject::HelmRelease(it) => self.releases.add_finalizer(it).await?.into(),
        })
    }

    pub async fn remove_finalizer(&self, object: &OwnerObject) -> Result<(), Error> {
        match object {
            OwnerObject::Kustomization(it) => self.kustomizations.remove_finalizer(it).await,
            OwnerObject::HelmRelease(it) => self.releases.remove_finalizer(it).await,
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
        // Rights that were given before holdfast served HelmReleases must not hold every deletion.
        let releases = async {
            self.releases
                .verify(since)
                .await
                .or_else(|it| if it.is_forbidden() { Ok(()) } else { Err(it) })
        };
        tokio::try_join!(
            releases,
            self.kustomizations.verify(since),
            self.sets.verify(since),
            self.records.verify(since)
        )?;
        let records = self.records.all();
        let records =
            records.iter().filter_map(|stored| stored.as_ref().as_ref().ok()?.with_owner());
        Ok(Owners {
            objects: OwnerKind::ALL.into_iter().flat_map(|kind| self.all(kind, None)).collect(),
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
