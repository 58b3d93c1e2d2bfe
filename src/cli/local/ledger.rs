//! Where a name's state is kept: with its Kustomization if it has one, and else in the record alone.

use std::sync::Arc;

use anyhow::Context as _;
use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;

use crate::api::{Kustomization, Object};
use crate::changeset::{APPROVE_PRUNE, Inventory};
use crate::cluster::{Client, Error, Resource};
use crate::manifest::NamespacedName;
use crate::sync::record::{self, Stored};
use crate::sync::{Ledger, Record, State};

pub struct Books {
    pub client: Client,
    pub owner: NamespacedName,
    /// The value of [`APPROVE_PRUNE`].
    pub approval: Option<String>,
    kustomization: Mutex<Option<Arc<Object<Kustomization>>>>,
    stored: Mutex<Stored>,
}

impl Books {
    pub async fn open(client: &Client, owner: NamespacedName) -> anyhow::Result<Self> {
        let kustomization = read_kustomization(client, &owner).await?;
        let secret = client.get(&record::address(&owner)).await;
        let secret = secret.with_context(|| format!("the record of {owner} cannot be read"))?;
        let approval = match (&kustomization, &secret) {
            (Some(kustomization), _) => kustomization.meta.annotation(APPROVE_PRUNE),
            (None, Some(secret)) => secret["metadata"]["annotations"][APPROVE_PRUNE].as_str(),
            (None, None) => None,
        };
        Ok(Self {
            client: client.clone(),
            owner,
            approval: approval.map(String::from),
            kustomization: Mutex::new(kustomization.map(Arc::new)),
            stored: Mutex::new(
                secret.as_ref().map(Stored::decode).transpose()?.unwrap_or_default(),
            ),
        })
    }

    pub fn kustomization(&self) -> Option<Arc<Object<Kustomization>>> {
        self.kustomization.lock().clone()
    }

    pub fn state(&self) -> Result<State, Error> {
        let listed = self.kustomization().map(|live| live.status.parse_inventory()).transpose();
        let inventory = listed.map_err(Error::invalid)?.unwrap_or_default();
        let mut state = State { inventory, record: self.stored.lock().record.clone() };
        state.record.yield_inventory(&mut state.inventory)?;
        Ok(state)
    }

    /// Stores the end of a sync. A remembered keep outlasts its object's place in the inventory.
    pub async fn commit(&self, state: &State) -> Result<(), Error> {
        self.write_inventory(&state.inventory).await?;
        self.write_record(state).await
    }

    async fn write_record(&self, state: &State) -> Result<(), Error> {
        let entries = state.inventory.entries().filter(|_| self.kustomization().is_none());
        let inventory = entries.map(|(id, version)| (id, version.into())).collect();
        let (record, stored) =
            (Record { inventory, ..state.record.clone() }, self.stored.lock().clone());
        if record != stored.record {
            let written = stored.replace(&self.client, &self.owner, &record).await;
            let written = written.map_err(|error| self.unwritten(error))?;
            *self.stored.lock() =
                written.as_ref().map(Stored::decode).transpose()?.unwrap_or_default();
        }
        Ok(())
    }

    fn unwritten(&self, error: Error) -> Error {
        let (secret, owner) = (record::address(&self.owner).id(), &self.owner);
        Error::invalid(match error.is_conflict() {
            true => format!("something else is applying {owner}: try again when it has ended"),
            false => format!("the record cannot be written to {secret}: {error}"),
        })
    }

    async fn write_inventory(&self, inventory: &Inventory) -> Result<(), Error> {
        let Some(mut status) = self.kustomization().map(|ours| ours.status.clone()) else {
            return Ok(());
        };
        if !status.set_inventory(inventory) {
            return Ok(());
        }
        let version = self.still_paused().await?.map(|current| current.meta.resource_version);
        let patch = json!({"metadata": {"resourceVersion": version}, "status": {"inventory": status.inventory}});
        let address = Resource::of::<Kustomization>().named(&self.owner);
        let written = Object::decode(&self.client.patch_status(&address, &patch).await?)?;
        *self.kustomization.lock() = Some(Arc::new(written));
        Ok(())
    }

    /// The Kustomization as it is now, as long as no controller can have acted on it.
    async fn still_paused(&self) -> Result<Option<Object<Kustomization>>, Error> {
        let current = read_kustomization(&self.client, &self.owner).await?;
        let stands = match (&current, self.kustomization()) {
            (Some(current), Some(ours)) => {
                (&current.meta.uid, &current.status.inventory)
                    == (&ours.meta.uid, &ours.status.inventory)
                    && current.pause(Utc::now()).is_some()
            }
            (current, ours) => current.is_none() && ours.is_none(),
        };
        let changed = || {
            Error::invalid(format!("Kustomization {} was resumed or changed meanwhile", self.owner))
        };
        stands.then_some(current).ok_or_else(changed)
    }
}

impl Ledger for Books {
    fn save<'a>(&'a self, state: &'a State) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            self.write_record(state).await?;
            self.write_inventory(&state.inventory).await
        }
        .boxed()
    }

    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        async move {
            self.still_paused().await?;
            let current = Stored::read(&self.client, &self.owner).await?;
            let stands = current.is_same_version(&self.stored.lock());
            stands.then_some(()).ok_or_else(|| self.unwritten(Error::conflict(String::new())))
        }
        .boxed()
    }
}

/// Discovery goes first: where there is no CRD, a user has no right to read the kind either.
pub async fn serves_kustomizations(client: &Client) -> Result<bool, Error> {
    let Resource { group, kind, .. } = Resource::of::<Kustomization>();
    Ok(!matches!(client.catalog().await?.find(&group, &kind, None), Err(Error::UnknownKind(_))))
}

async fn read_kustomization(
    client: &Client,
    key: &NamespacedName,
) -> Result<Option<Object<Kustomization>>, Error> {
    if !serves_kustomizations(client).await? {
        return Ok(None);
    }
    let found = client.get(&Resource::of::<Kustomization>().named(key)).await?;
    Ok(found.as_ref().map(Object::decode).transpose()?)
}
