//! An owner's stored state: the inventory in its status, and its record. Nothing else writes them.
//!
//! The order of writes makes any instant a safe one to die: an object is in one of the two
//! inventories until the other has it, and a remembered keep outlasts its object's place there.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::Utc;
use parking_lot::Mutex;

use super::{Caches, OwnerObject, StatusMut};
use crate::api::{self, kustomization};
use crate::changeset::{APPROVE_PRUNE, Inventory, Owner};
use crate::cluster::{Client, Error, retrying, store};
use crate::rollout::Pin;
use crate::sync::record::{self, Stored};
use crate::sync::{Record, State};

/// Who writes, and so what makes sure that nobody else does.
#[derive(Clone, Copy)]
pub enum Writer<'a> {
    /// The owner is as the run found it, and not paused.
    Controller(&'a Caches),
    /// The owner is paused, or is a mere name, whose inventory is then kept in its record.
    Apply,
    /// Beside a controller that may be running: it only adds, to whatever is stored by then.
    Migration,
}

pub struct InventoryStore<'a> {
    client: &'a Client,
    writer: Writer<'a>,
    owner: Owner,
    began_with: Option<OwnerObject>,
    /// The same, after our latest write.
    object: Mutex<Option<OwnerObject>>,
    stored: Mutex<Stored>,
    superseded: AtomicBool,
}

impl<'a> InventoryStore<'a> {
    /// The record is read by [`InventoryStore::load`].
    pub fn cached(client: &'a Client, caches: &'a Caches, object: OwnerObject) -> Self {
        Self::new(
            client,
            Writer::Controller(caches),
            object.owner(),
            Some(object),
            Stored::default(),
        )
    }

    pub async fn open(
        client: &'a Client,
        owner: &Owner,
        writer: Writer<'a>,
    ) -> Result<Self, Error> {
        let object = OwnerObject::read(client, owner).await?;
        let stored = match Stored::read(client, owner).await {
            // Only a migration to another cluster writes it.
            Err(error) if error.is_forbidden() && matches!(writer, Writer::Migration) => {
                Stored::default()
            }
            Err(error) if error.is_forbidden() => {
                return Err(Error::Invalid(format!(
                    "the record of {} cannot be read: {error}",
                    owner.key
                )));
            }
            stored => stored?,
        };
        Ok(Self::new(client, writer, owner.clone(), object, stored))
    }

    fn new(
        client: &'a Client,
        writer: Writer<'a>,
        owner: Owner,
        object: Option<OwnerObject>,
        stored: Stored,
    ) -> Self {
        Self {
            client,
            writer,
            owner,
            began_with: object.clone(),
            object: Mutex::new(object),
            stored: Mutex::new(stored),
            superseded: false.into(),
        }
    }

    /// Changes what is stored by then, beside a controller. It does nothing if the owner is gone.
    pub async fn edit(
        client: &Client,
        owner: &Owner,
        change: impl Fn(&mut State),
    ) -> Result<(), Error> {
        retrying(|| async {
            let store = InventoryStore::open(client, owner, Writer::Migration).await?;
            if store.object().is_none() {
                return Ok(());
            }
            let mut state = store.load().await?;
            change(&mut state);
            store.write(&state, |_| ()).await
        })
        .await
    }

    pub fn object(&self) -> Option<OwnerObject> {
        self.object.lock().clone()
    }

    pub fn record(&self) -> Arc<Record> {
        self.stored.lock().record.clone()
    }

    /// The value of [`APPROVE_PRUNE`].
    pub fn approval(&self) -> Option<String> {
        match &self.began_with {
            Some(object) => object.meta().annotation(APPROVE_PRUNE).map(String::from),
            None => self.stored.lock().approval().map(String::from),
        }
    }

    /// Whether the run was cut short because its owner had changed.
    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Ordering::Relaxed)
    }

    pub async fn load(&self) -> Result<State, Error> {
        if let Writer::Controller(caches) = self.writer {
            let stored = caches.record(&self.owner).await?;
            *self.stored.lock() = stored;
        }
        let listed = self.object().map(|object| object.inventory()).transpose();
        let (mut inventory, record) =
            (listed.map_err(Error::Invalid)?.unwrap_or_default(), self.record());
        inventory.extend(record.own_inventory()?.iter().cloned());
        Ok(State { inventory, record: Record { inventory: Vec::new(), ..Record::clone(&record) } })
    }

    /// Stores the state ahead of the writes that it announces.
    pub async fn save(&self, state: &State) -> Result<(), Error> {
        if let Writer::Migration = self.writer {
            let add = |stored: &mut State| {
                stored.inventory.extend(state.inventory.iter().cloned());
                stored.record.target = stored.record.target.take().or(state.record.target.clone());
                let left = state.record.notes.iter().filter(|note| note.is_left_by_migration());
                stored.record.add_notes(left.cloned());
            };
            return Self::edit(self.client, &self.owner, add).await;
        }
        let generation = self.began_with.as_ref().map_or(0, |object| object.meta().generation);
        self.write_ahead(state).await?;
        self.write_status(|status| {
            if status.set_inventory(&state.inventory)
                && matches!(self.writer, Writer::Controller(_))
            {
                status.conditions().set_progressing("Reconciliation in progress", generation);
            }
        })
        .await
    }

    /// Stores the end of a run, with what `conclude` makes of the status. Whoever sees that status
    /// finds the record's notes to match.
    pub async fn write(
        &self,
        state: &State,
        conclude: impl FnOnce(&mut StatusMut),
    ) -> Result<(), Error> {
        let noted = self.write_ahead(state).await;
        let written = self.write_status(|status| {
            status.set_inventory(&state.inventory);
            conclude(status);
        });
        written.await.and(noted)?;
        match self.began_with {
            Some(_) => self.write_record(&state.record).await,
            None => Ok(()),
        }
    }

    /// The record of `state`, with all of the stored one that the status still relies on.
    pub(super) async fn write_ahead(&self, state: &State) -> Result<(), Error> {
        let (mut record, stored) = (state.record.clone(), self.record());
        if self.began_with.is_none() {
            record.inventory =
                state.inventory.entries().map(|(id, version)| (id, version.into())).collect();
        } else {
            record.inventory.clone_from(&stored.inventory);
            let dropped = stored.remembered.iter().filter(|(id, _)| !state.inventory.contains(id));
            record
                .remembered
                .extend(dropped.map(|(id, protection)| (id.clone(), protection.clone())));
        }
        self.write_record(&record).await
    }

    /// Drops the inventory, and then the record, so that no object outlasts what was remembered about it.
    pub async fn clear(&self, conclude: impl FnOnce(&mut StatusMut)) -> Result<(), Error> {
        self.write_status(|status| {
            status.set_inventory(&Inventory::default());
            conclude(status);
        })
        .await?;
        self.write_record(&Record::default()).await
    }

    pub async fn write_status(&self, change: impl FnOnce(&mut StatusMut)) -> Result<(), Error> {
        let (client, caches) = (self.client, self.caches());
        let written = match self.object() {
            None => return Ok(()),
            Some(OwnerObject::Kustomization(mut object)) => {
                let mut status = object.status.clone();
                change(&mut StatusMut::Kustomization(&mut status));
                // The controller goes on acknowledging requests while the owner is paused.
                if matches!(self.writer, Writer::Apply)
                    && status != object.status
                    && let Some(OwnerObject::Kustomization(current)) = self.current().await?
                {
                    status = kustomization::Status {
                        inventory: status.inventory,
                        ..current.status.clone()
                    };
                    object = current;
                }
                let written = store::write_status(
                    client,
                    caches.map(|it| &it.kustomizations),
                    &object,
                    &status,
                )
                .await;
                written.map_err(|error| self.too_large(error, status.inventory))?.into()
            }
            Some(OwnerObject::HelmRelease(object)) => {
                let mut status = object.status.clone();
                change(&mut StatusMut::HelmRelease(&mut status));
                let written =
                    store::write_status(client, caches.map(|it| &it.releases), &object, &status)
                        .await;
                written.map_err(|error| self.too_large(error, status.inventory))?.into()
            }
        };
        *self.object.lock() = Some(written);
        Ok(())
    }

    /// Sends the owner a merge patch, on condition that it is as this run has it.
    pub async fn amend(&self, patch: serde_json::Value) -> Result<(), Error> {
        match self.caches().zip(self.object()) {
            Some((caches, object)) => caches.amend(object, patch).await,
            None => Ok(()),
        }
    }

    fn too_large(&self, error: Error, inventory: Option<api::Inventory>) -> Error {
        let Some(inventory) = inventory.filter(|_| error.is_too_large()) else { return error };
        let part = if self.owner.is_helm_release() { "chart" } else { "path" };
        Error::Invalid(format!(
            "the inventory of {} objects is too large for the {}'s status: split the {part} among several ({error})",
            inventory.len(),
            self.owner.kind.name()
        ))
    }

    pub async fn write_record(&self, record: &Record) -> Result<(), Error> {
        let stored = self.stored.lock().clone();
        if *stored.record == *record {
            return Ok(());
        }
        let written = stored.replace(self.client, &self.owner, record).await;
        let written = written.map_err(|error| self.unwritten(&error))?;
        match (self.caches(), &written) {
            (Some(caches), Some(secret)) => caches.records.note(secret),
            (Some(caches), None) => {
                caches.records.forget(&record::address(&self.owner).id().namespaced_name())
            }
            (None, _) => {}
        }
        *self.stored.lock() = written.as_ref().map(Stored::decode).transpose()?.unwrap_or_default();
        Ok(())
    }

    fn unwritten(&self, error: &Error) -> Error {
        let secret = record::address(&self.owner).id();
        match self.writer {
            Writer::Apply if error.is_conflict() => self.changed_meanwhile(),
            Writer::Apply => {
                Error::Invalid(format!("the record cannot be written to {secret}: {error}"))
            }
            _ => Error::Stale(format!("the record cannot be written: {error}")),
        }
    }

    /// Fails unless the owner and its state are still as this run has them.
    pub async fn confirm(&self) -> Result<(), Error> {
        let (_, record) = tokio::try_join!(self.current(), Stored::read(self.client, &self.owner))?;
        let is_same = record.is_same_version(&self.stored.lock());
        is_same.then_some(()).ok_or_else(|| self.changed_meanwhile())
    }

    /// The owner as it is now, as long as this writer may still act for it.
    async fn current(&self) -> Result<Option<OwnerObject>, Error> {
        let (Some(began_with), Some(ours)) = (&self.began_with, self.object()) else {
            let appeared = OwnerObject::read(self.client, &self.owner).await?;
            return appeared.map_or(Ok(None), |_| Err(self.changed_meanwhile()));
        };
        let (client, caches) = (self.client, self.caches());
        let current: Option<OwnerObject> = match &ours {
            OwnerObject::Kustomization(it) => {
                store::reread(client, caches.map(|all| &all.kustomizations), it)
                    .await?
                    .map(Into::into)
            }
            OwnerObject::HelmRelease(it) => {
                store::reread(client, caches.map(|all| &all.releases), it).await?.map(Into::into)
            }
        };
        let wanted = |it: &OwnerObject| (it.meta().generation, Pin::of(it.meta()), it.stage());
        let current = current.filter(|current| {
            let is_paused = current.pause(Utc::now()).is_some();
            current.listed() == ours.listed()
                && match self.writer {
                    Writer::Apply => is_paused,
                    _ => !is_paused && wanted(current) == wanted(began_with),
                }
        });
        current.map(Some).ok_or_else(|| self.changed_meanwhile())
    }

    fn changed_meanwhile(&self) -> Error {
        self.superseded.store(true, Ordering::Relaxed);
        match self.writer {
            Writer::Apply => Error::Invalid(format!(
                "{} was resumed or changed meanwhile, or something else is applying it: try again when that has ended",
                self.owner
            )),
            _ => Error::Stale(format!("{} changed before anything was deleted", self.owner)),
        }
    }

    fn caches(&self) -> Option<&'a Caches> {
        match self.writer {
            Writer::Controller(caches) => Some(caches),
            Writer::Apply | Writer::Migration => None,
        }
    }
}
