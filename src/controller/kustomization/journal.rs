//! A Kustomization's stored state: the inventory in its status, and its record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::clusters::Connection;
use super::{Controller, status};
use crate::api::kustomization::Status;
use crate::api::{Conditions, Kustomization, Object};
use crate::changeset::Inventory;
use crate::cluster::Error;
use crate::sync::record::{self, Stored};
use crate::sync::{ClusterId, Ledger, Record, State};

pub struct Journal<'a> {
    controller: &'a Controller,
    /// The object that this run acts on.
    began_with: Arc<Object<Kustomization>>,
    /// The same, after our latest write.
    object: Mutex<Arc<Object<Kustomization>>>,
    stored: Mutex<Stored>,
    superseded: AtomicBool,
}

impl<'a> Journal<'a> {
    pub fn new(controller: &'a Controller, object: Arc<Object<Kustomization>>) -> Self {
        Self {
            controller,
            began_with: object.clone(),
            object: Mutex::new(object),
            stored: Mutex::default(),
            superseded: false.into(),
        }
    }

    pub fn object(&self) -> Arc<Object<Kustomization>> {
        self.object.lock().clone()
    }

    pub fn record(&self) -> Record {
        self.stored.lock().record.clone()
    }

    /// Whether the run was cut short because its Kustomization had changed.
    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Ordering::Relaxed)
    }

    pub async fn load(&self) -> Result<State, Error> {
        let (controller, key) = (self.controller, self.began_with.meta.key());
        let stored = match controller.records.health().await {
            Ok(()) => controller.watched_record(&self.began_with)?,
            Err(_) => Stored::read(&controller.context.client, &key).await?,
        };
        let mut state = State {
            inventory: self.began_with.status.parse_inventory().map_err(Error::invalid)?,
            record: stored.record.clone(),
        };
        state.record.yield_inventory(&mut state.inventory)?;
        *self.stored.lock() = stored;
        Ok(state)
    }

    /// Makes `state` describe the cluster of `connection`: an inventory of another one is released.
    /// Returns how many objects that leaves behind.
    pub async fn retarget(
        &self,
        state: &mut State,
        connection: &Connection,
    ) -> Result<usize, Error> {
        if !connection.is_remote && state.record.target.is_none() {
            return Ok(0);
        }
        let now = connection.cluster_id().await?;
        let mut left_behind = 0;
        if !self.describes(state, now).await? {
            left_behind = state.inventory.0.len();
            *state = State::default();
            // In this order, no instant has the old inventory under the new cluster's name.
            if left_behind > 0 {
                let mut status = self.object().status.clone();
                (status.history, status.last_applied_revision) = (None, None);
                status.set_inventory(&Inventory::default());
                self.write_status(&status).await?;
            }
        }
        state.record.target = connection.is_remote.then(|| now.clone());
        self.write_record(&state.record).await?;
        Ok(left_behind)
    }

    /// Whether the inventory of `state` is about `cluster`.
    pub async fn describes(&self, state: &State, cluster: &ClusterId) -> Result<bool, Error> {
        if let Some(recorded) = &state.record.target {
            return Ok(recorded.is_same(cluster));
        }
        // Flux keeps no record, but an inventory that it finished under this very spec is about it.
        let Object { meta, status, .. } = &*self.began_with;
        let ready = status
            .conditions
            .get(Conditions::READY)
            .filter(|_| status.conditions.is_true(Conditions::READY));
        Ok(ready.is_some_and(|ready| ready.observed_generation == meta.generation)
            || self.controller.clusters.local_id().await?.is_same(cluster))
    }

    pub async fn write_status(&self, status: &Status) -> Result<(), Error> {
        let written = self.controller.store.write_status(&self.object(), status).await?;
        *self.object.lock() = written;
        Ok(())
    }

    pub async fn write_record(&self, record: &Record) -> Result<(), Error> {
        let stored = self.stored.lock().clone();
        if stored.record == *record {
            return Ok(());
        }
        let (controller, owner) = (self.controller, self.began_with.meta.key());
        let written = stored.replace(&controller.context.client, &owner, record).await;
        let stale =
            |error: Error| Error::conflict(format!("the record cannot be written: {error}"));
        *self.stored.lock() = match written.map_err(stale)? {
            Some(secret) => {
                controller.records.note(&secret);
                Stored::decode(&secret)?
            }
            None => {
                controller.records.forget(&record::address(&owner).id().namespaced_name());
                Stored::default()
            }
        };
        Ok(())
    }

    /// Stores the end of a run. Whoever sees the status finds the record's notes to match, and a
    /// remembered keep outlasts its object's place in the inventory.
    pub async fn commit(&self, status: &Status, record: &Record) -> Result<(), Error> {
        let mut cautious = record.clone();
        for (id, protection) in self.record().remembered {
            cautious.remembered.entry(id).or_insert(protection);
        }
        let noted = self.write_record(&cautious).await;
        self.write_status(status).await?;
        noted?;
        self.write_record(record).await
    }
}

impl Ledger for Journal<'_> {
    fn save<'a>(&'a self, state: &'a State) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            self.write_record(&state.record).await?;
            let mut status = self.object().status.clone();
            if status.set_inventory(&state.inventory) {
                status::mark_progressing(&mut status, self.began_with.meta.generation);
            }
            self.write_status(&status).await
        }
        .boxed()
    }

    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        async move {
            let (ours, key) = (self.object(), self.began_with.meta.key());
            let (current, record) = tokio::try_join!(
                self.controller.store.reread(&ours),
                Stored::read(&self.controller.context.client, &key)
            )?;
            let stands = current.is_some_and(|current| {
                current.meta.generation == self.began_with.meta.generation
                    && current.status.inventory == ours.status.inventory
                    && current.pause(Utc::now()).is_none()
            });
            if stands && record.is_same_version(&self.stored.lock()) {
                return Ok(());
            }
            self.superseded.store(true, Ordering::Relaxed);
            Err(Error::conflict("the Kustomization changed before anything was deleted".into()))
        }
        .boxed()
    }
}

impl Controller {
    pub(super) fn watched_record(&self, object: &Object<Kustomization>) -> Result<Stored, Error> {
        let watched = self.records.get(&record::address(&object.meta.key()).id().namespaced_name());
        watched.map_or_else(|| Ok(Stored::default()), |stored| (*stored).clone())
    }
}
